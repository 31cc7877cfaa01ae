//! From how a program ended to the status, the error and the hint that the caller sees.

use std::time::Duration;

use rung_tiers::{Ending, Error, JobError, Outcome, Policy, Ran, Status};

/// Modules whose package is certain, as `module` or `module=package`. A guessed name is never
/// offered: it may be a squatter's.
const WELL_KNOWN: &str = "PIL=pillow aiohttp bs4=beautifulsoup4 cv2=opencv-python-headless \
    dateutil=python-dateutil docx=python-docx dotenv=python-dotenv httpx jinja2 lxml matplotlib \
    networkx numpy openpyxl pandas plotly polars pyarrow pydantic pypdf pytest pytz requests scipy \
    seaborn sklearn=scikit-learn sqlalchemy statsmodels sympy tabulate tqdm yaml=pyyaml";

pub struct Circumstances<'a> {
    pub policy: &'a Policy,
    pub timeout: Duration,
    pub hit_quota: bool,
    pub index_failure: Option<Error>,
}

/// Fills in how the job's own code ended.
pub fn judge(ran: Ran, circumstances: Circumstances<'_>, outcome: &mut Outcome) {
    let Circumstances { policy, timeout, hit_quota, index_failure } = circumstances;
    let more_memory = || format!("raise --memory, which is {}", policy.memory);
    let code = match ran.ending {
        Ending::Code(code) => code,
        Ending::Signal(signal) => signal.saturating_add(128),
        Ending::Stopped => {
            let message = format!("the job ran out of time after {timeout:?}");
            return outcome.explain(Status::Timeout, message, Some("raise --timeout".into()));
        }
        Ending::OutOfMemory => {
            return outcome.explain(
                Status::OutOfMemory,
                "the job ran out of memory",
                Some(more_memory()),
            );
        }
        Ending::Failed(cause) | Ending::Escalate(cause) => {
            return outcome.fail(Error::failed(cause));
        }
    };
    outcome.exit_code = Some(code);
    (outcome.value, outcome.error) = (ran.report.value, ran.report.error);
    (outcome.status, outcome.hint) = match code {
        0 => (Status::Ok, None),
        _ if ran.report.out_of_memory => (Status::OutOfMemory, Some(more_memory())),
        _ if hit_quota => {
            let (disk, files) = (policy.disk, policy.quota().nodes);
            (
                Status::Quota,
                Some(format!("the job hit its limit of {disk} (--disk) or {files} files")),
            )
        }
        _ => {
            let index =
                index_failure.map(|why| format!("{why}; {}", why.hint.as_deref().unwrap_or("")));
            (Status::Error, index.or_else(|| missing_package(outcome.error.as_ref()?)))
        }
    };
}

/// Fills in how `what`, an install that the job declared, failed.
pub fn judge_install(ending: Ending, what: &str, limit: Duration, outcome: &mut Outcome) {
    let (status, how, hint) = match ending {
        Ending::Stopped => (Status::Timeout, format!("took more than {limit:?}"), None),
        Ending::OutOfMemory => {
            (Status::OutOfMemory, "ran out of memory".into(), Some("raise --memory"))
        }
        Ending::Failed(cause) | Ending::Escalate(cause) => {
            (Status::Failed, format!("failed: {cause}"), None)
        }
        Ending::Code(_) | Ending::Signal(_) => (Status::Error, "failed".into(), None),
    };
    outcome.explain(status, format!("{what} {how}"), hint.map(Into::into));
}

fn missing_package(error: &JobError) -> Option<String> {
    let module = error.message.strip_prefix("No module named '")?.strip_suffix('\'')?;
    let mut known =
        WELL_KNOWN.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    let (_, package) =
        known.find(|(name, _)| error.name == "ModuleNotFoundError" && *name == module)?;
    Some(format!("install it with --pip {package}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ending_has_the_contracts_status() {
        for (ending, hit_quota, status, exit_code, process_status) in [
            (Ending::Code(0), true, Status::Ok, Some(0), 0),
            (Ending::Code(3), false, Status::Error, Some(3), 3),
            (Ending::Signal(11), false, Status::Error, Some(139), 139),
            (Ending::Code(1), true, Status::Quota, Some(1), 125),
            (Ending::Stopped, true, Status::Timeout, None, 124),
            (Ending::OutOfMemory, false, Status::OutOfMemory, None, 137),
            (Ending::Failed("why".into()), false, Status::Failed, None, 125),
        ] {
            let ran =
                Ran { ending, cpu: Duration::ZERO, peak_memory: 0, report: Default::default() };
            let (policy, timeout) = (&Policy::default(), Duration::ZERO);
            let mut outcome = Outcome::new(Status::Denied);
            judge(
                ran,
                Circumstances { policy, timeout, hit_quota, index_failure: None },
                &mut outcome,
            );
            let seen = (outcome.status, outcome.exit_code, outcome.process_status());
            assert_eq!(seen, (status, exit_code, process_status));
        }
    }

    #[test]
    fn only_a_well_known_package_is_suggested() {
        let hint = |module| {
            let message = format!("No module named '{module}'");
            missing_package(&JobError {
                name: "ModuleNotFoundError".into(),
                message,
                traceback: None,
            })
        };
        assert_eq!(hint("yaml").as_deref(), Some("install it with --pip pyyaml"));
        assert_eq!(hint("numpy").as_deref(), Some("install it with --pip numpy"));
        assert_eq!(hint("numpyy"), None);
    }
}
