//! From how a program ended to the status, the error and the hint that the caller sees.

use rung_tiers::{Backend, Ending, Error, JobError, Outcome, Policy, Ran, Record, Status};

/// Modules whose package is certain, as `module` or `module=package`. A guessed name is never
/// offered: it may be a squatter's.
const WELL_KNOWN: &str = "Bio=biopython Crypto=pycryptodome aiohttp altair boto3 bs4=beautifulsoup4 \
    click cryptography cv2=opencv-python-headless docx=python-docx dotenv=python-dotenv duckdb \
    fastapi fitz=pymupdf flask httpx jinja2 jwt=pyjwt markdown networkx nltk numba openpyxl plotly \
    polars pptx=python-pptx psutil pyarrow pydantic pypdf pytest reportlab requests rich seaborn \
    shapely skimage=scikit-image sklearn=scikit-learn sqlalchemy statsmodels tabulate toml torch \
    tqdm xgboost xlrd xlsxwriter yaml=pyyaml";

const UNSEEN_FIGURE: &str =
    "a figure was not drawn; --json gives it as PNG, and so does savefig with --out";

pub struct Circumstances<'a> {
    pub policy: &'a Policy,
    pub backend: Backend,
    pub is_life_over: bool,
    /// It gets the limits that the ending shows.
    pub record: &'a mut Record,
    pub scratch_failure: Option<&'a str>,
    pub index_failure: Option<Error>,
}

/// Fills in how the job's own code ended.
pub fn judge(mut ran: Ran, circumstances: Circumstances<'_>, outcome: &mut Outcome) {
    let Circumstances { policy, backend, is_life_over, record, scratch_failure, index_failure } =
        circumstances;
    let more_memory = || format!("raise --memory, which is {}", policy.memory);
    outcome.outputs = std::mem::take(&mut ran.report.outputs);
    let says = |key| ran.report.get(key).is_some();
    let (out_of_memory, unseen_figure) = (says("out_of_memory"), says("unseen_figure"));
    record.limits_hit.extend(says("hit_pids").then_some("pids"));
    record.limits_hit.extend(says("hit_disk").then_some("disk"));
    outcome.truncated |= says("outputs_cut");
    if let Some(failure) = scratch_failure {
        let hint = "free some space there, or set RUNG_HOME to a folder on another disk";
        return outcome.fail(Error::failed(failure).hint(hint));
    }
    let code = match if ran.timed_out { Ending::Stopped } else { ran.ending } {
        Ending::Code(code) | Ending::Returned(code) => code,
        Ending::Signal(signal) => signal.saturating_add(128),
        Ending::Stopped => {
            let (limit, what, time) = match (ran.out_of_cpu, is_life_over) {
                (true, _) => ("cpu-time", "job ran out of CPU time", policy.cpu_time_on(backend)),
                (_, true) => ("lifetime", "session's life ended", policy.lifetime),
                _ => ("timeout", "job ran out of time", policy.timeout_on(backend)),
            };
            record.limits_hit.insert(limit);
            // A job that retries a refused host for ever ends so.
            let denial = record.last_denial.iter().map(|why| format!("; {why}"));
            let hint = [format!("raise --{limit}")].into_iter().chain(denial).collect();
            return outcome.explain(
                Status::Timeout,
                format!("the {what} after {time:?}"),
                Some(hint),
            );
        }
        Ending::OutOfMemory => {
            record.limits_hit.insert("memory");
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
    record.limits_hit.extend(out_of_memory.then_some("memory"));
    let out_of_files =
        outcome.error.as_ref().is_some_and(|it| it.message.starts_with("[Errno 24]"));
    record.limits_hit.extend(out_of_files.then_some("open-files"));
    let quota = record.limits_hit.iter().find_map(|name| describe_quota(name, policy));
    (outcome.status, outcome.hint) = match code {
        // A job may carry on after its installer has failed, and pip never says why.
        0 => {
            let figure = unseen_figure.then(|| UNSEEN_FIGURE.into());
            (Status::Ok, record.last_package_denial.clone().or(figure))
        }
        _ if out_of_memory => (Status::OutOfMemory, Some(more_memory())),
        _ if quota.is_some() => (Status::Quota, quota),
        _ if out_of_files => (Status::Error, Some(open_files(policy))),
        _ => {
            let index =
                index_failure.map(|why| format!("{why}; {}", why.hint.as_deref().unwrap_or("")));
            let refusal = record.last_package_denial.clone().or(index);
            let hint = refusal.or_else(|| missing_package(outcome.error.as_ref()?));
            (Status::Error, hint.or_else(|| record.last_denial.clone()))
        }
    };
}

/// For a limit that gives the status `quota`.
fn describe_quota(name: &str, policy: &Policy) -> Option<String> {
    let limit = match name {
        "disk" => policy.disk.to_string(),
        "inodes" => format!("{} files", policy.inodes),
        "pids" => format!("{} processes and threads", policy.pids),
        "max-requests" => format!("{} requests", policy.network.max_requests),
        "max-traffic" => format!("{} of traffic", policy.network.max_traffic),
        _ => return None,
    };
    Some(format!("the job hit its limit of {limit} (--{name})"))
}

fn open_files(policy: &Policy) -> String {
    format!("the job hit a limit on open files; --open-files is {}", policy.open_files)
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
            let (timed_out, interrupted, readings, cpu, peak_memory, report) = Default::default();
            let out_of_cpu = false;
            let ran = Ran {
                ending,
                timed_out,
                out_of_cpu,
                interrupted,
                readings,
                calls: Default::default(),
                cpu,
                peak_memory,
                report,
            };
            let (mut outcome, mut record) = (Outcome::new(Status::Denied), Record::default());
            record.limits_hit.extend(hit_quota.then_some("disk"));
            let circumstances = Circumstances {
                policy: &Policy::default(),
                backend: Backend::Kvm,
                is_life_over: false,
                record: &mut record,
                scratch_failure: None,
                index_failure: None,
            };
            judge(ran, circumstances, &mut outcome);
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
        assert_eq!(hint("tqdm").as_deref(), Some("install it with --pip tqdm"));
        assert_eq!(hint("numpyy"), None);
    }
}
