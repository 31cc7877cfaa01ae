//! From how a program ended to the status, the error and the hint that the caller sees.

use rung_tiers::{
    ActivityRecord, Backend, CommandHint, Ending, Error, Hint, JobError, Limit, Outcome, Policy,
    Ran, Status,
};

/// Modules beyond the default environment whose package is certain, as `module` or `module=package`.
/// A guessed name is never offered: it may be a squatter's.
const WELL_KNOWN: &str = "Bio=biopython Crypto=pycryptodome aiohttp bokeh boto3 dotenv=python-dotenv \
    duckdb fastapi fitz=pymupdf fsspec gensim geopandas h5py html5lib imageio jwt=pyjwt kaleido librosa \
    lightgbm markdown numba odf=odfpy orjson pdfplumber polars pyxlsb reportlab rich shapely \
    skimage=scikit-image soundfile spacy sqlalchemy textblob toml torch tornado wordcloud xarray xgboost";

/// What is known of a program's ending besides its own report.
pub struct Circumstances<'a> {
    pub policy: &'a Policy,
    pub backend: Backend,
    pub is_life_over: bool,
    /// Gets the limits that the ending shows.
    pub record: &'a mut ActivityRecord,
    pub scratch_failure: Option<&'a str>,
    pub index_failure: Option<Error>,
}

/// Fills in how the job's own code ended.
pub fn judge(mut ran: Ran, mut circumstances: Circumstances<'_>, outcome: &mut Outcome) {
    let limits_hit = &mut circumstances.record.limits_hit;
    if ran.report.hit_pids {
        limits_hit.insert(Limit::Pids);
    }
    if ran.report.hit_disk {
        limits_hit.insert(Limit::Disk);
    }
    outcome.outputs = std::mem::take(&mut ran.report.outputs);
    outcome.truncated |= ran.report.outputs_cut;
    if let Some(failure) = circumstances.scratch_failure {
        let hint = "free some space there, or set RUNG_HOME to a folder on another disk";
        return outcome.fail(Error::failed(failure).hint(Hint::operator(hint)));
    }
    let ending = if ran.timed_out { Ending::Stopped } else { ran.ending };
    let exit_code = match ending {
        Ending::Code(code) | Ending::Returned(code) => code,
        Ending::Signal(signal) => signal.saturating_add(128),
        Ending::Stopped => return outcome.fail(circumstances.timeout(ran.out_of_cpu)),
        Ending::OutOfMemory => {
            limits_hit.insert(Limit::Memory);
            let error = Error::new(Status::OutOfMemory, "the job ran out of memory");
            return outcome.fail(error.hint(more_memory(circumstances.policy)));
        }
        Ending::Failed(cause) | Ending::Escalate(cause) => {
            return outcome.fail(Error::failed(cause));
        }
    };
    outcome.exit_code = Some(exit_code);
    outcome.value = ran.report.value;
    outcome.error = ran.report.error;

    let is_out_of_files =
        outcome.error.as_ref().is_some_and(|error| error.message.starts_with("[Errno 24]"));
    if ran.report.out_of_memory {
        limits_hit.insert(Limit::Memory);
    }
    if is_out_of_files {
        limits_hit.insert(Limit::OpenFiles);
    }
    let Circumstances { policy, record, index_failure, .. } = circumstances;
    let quota = record.limits_hit.iter().find_map(|limit| quota_hint(*limit, policy));
    (outcome.status, outcome.hint) = match exit_code {
        // A job may carry on after its installer has failed, and pip never says why.
        0 => {
            let figure = ran.report.unseen_figure.then(|| CommandHint::CollectFigure.into());
            (Status::Ok, record.last_package_denial.clone().or(figure))
        }
        _ if ran.report.out_of_memory => (Status::OutOfMemory, Some(more_memory(policy))),
        _ if quota.is_some() => (Status::Quota, quota),
        _ if is_out_of_files => {
            (Status::Error, Some(Hint::reached(Limit::OpenFiles, policy.open_files)))
        }
        _ => {
            let refusal = record.last_package_denial.clone().or(index_failure.map(as_hint));
            let hint = refusal.or_else(|| missing_package(outcome.error.as_ref()?));
            (Status::Error, hint.or_else(|| record.last_denial.clone()))
        }
    };
    let is_news = ran.report.has_new_stale_package;
    advise_restart(ran.report.stale_packages, is_news, outcome);
}

/// Names the packages that need a restart: when there is a new one, and after that with each error
/// that may come of them.
fn advise_restart(stale: Vec<String>, is_news: bool, outcome: &mut Outcome) {
    let may_be_cause = outcome.error.as_ref().is_some_and(|error| {
        let traceback = error.traceback.as_deref().unwrap_or_default();
        matches!(&*error.name, "ImportError" | "AttributeError") || traceback.contains("-packages/")
    });
    if !stale.is_empty() && (is_news || may_be_cause) {
        let restart = Hint::RestartContext(stale);
        outcome.hint = Some(match outcome.hint.take() {
            Some(other) => other.and(restart),
            None => restart,
        });
    }
}

impl Circumstances<'_> {
    /// Returns the error for a program that was stopped, and notes the limit that stopped it.
    fn timeout(&mut self, is_out_of_cpu: bool) -> Error {
        let policy = self.policy;
        let (limit, what, time) = if is_out_of_cpu {
            (Limit::CpuTime, "job ran out of CPU time", policy.cpu_time_on(self.backend))
        } else if self.is_life_over {
            (Limit::Lifetime, "session's life ended", policy.lifetime)
        } else {
            (Limit::Timeout, "job ran out of time", policy.timeout_on(self.backend))
        };
        self.record.limits_hit.insert(limit);
        let mut hint = Hint::raise(limit);
        // A job that retries a refused host for ever ends in a timeout.
        if let Some(denial) = &self.record.last_denial {
            hint = hint.and(denial.clone());
        }
        Error::new(Status::Timeout, format!("the {what} after {time:?}")).hint(hint)
    }
}

fn more_memory(policy: &Policy) -> Hint {
    Hint::raise_from(Limit::Memory, policy.memory)
}

/// Returns the hint for a limit that ends a job with the status `quota`.
fn quota_hint(limit: Limit, policy: &Policy) -> Option<Hint> {
    Some(match limit {
        Limit::Disk => Hint::reached(limit, policy.disk),
        Limit::Inodes => Hint::reached(limit, policy.inodes),
        Limit::Pids => Hint::reached(limit, policy.pids),
        Limit::MaxRequests => Hint::reached(limit, policy.network.max_requests),
        Limit::MaxTraffic => Hint::reached(limit, policy.network.max_traffic),
        _ => return None,
    })
}

fn as_hint(error: Error) -> Hint {
    let cause = Hint::Text(error.message);
    match error.hint {
        Some(hint) => cause.and(hint),
        None => cause,
    }
}

fn missing_package(error: &JobError) -> Option<Hint> {
    let module = missing_module(error)?;
    // A base image, or an uninstall, leaves a job without the default environment's packages.
    let locked = rung_environment::provider(module).map(|package| package.name);
    let package = locked.or_else(|| Some(well_known().find(|(name, _)| *name == module)?.1))?;
    Some(Hint::InstallPackage(package.into()))
}

/// Returns the module that Python, or pandas in its own words, could not find.
fn missing_module(error: &JobError) -> Option<&str> {
    let start = match &*error.name {
        "ModuleNotFoundError" => "No module named '",
        "ImportError" => "Missing optional dependency '",
        _ => return None,
    };
    Some(error.message.split_once(start)?.1.split_once('\'')?.0)
}

/// Returns each well-known module, with its package.
fn well_known() -> impl Iterator<Item = (&'static str, &'static str)> {
    WELL_KNOWN.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, entry)))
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
            let ran = Ran::new(ending);
            let mut outcome = Outcome::new(Status::Denied);
            let mut record = ActivityRecord::default();
            record.limits_hit.extend(hit_quota.then_some(Limit::Disk));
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
    fn a_restart_is_advised_once_and_then_with_each_error_that_it_may_mend() {
        let in_library = "File \"/usr/local/lib/python3.13/dist-packages/pandas/io/parquet.py\"";
        for (is_news, error, is_advised) in [
            (true, None, true),
            (false, None, false),
            (false, Some(("NameError", "File \"<cell 2>\"")), false),
            (false, Some(("ImportError", "File \"<cell 2>\"")), true),
            (false, Some(("ArrowKeyError", in_library)), true),
        ] {
            let mut outcome = Outcome::new(Status::Ok);
            outcome.error = error.map(|(name, traceback)| JobError {
                name: name.into(),
                traceback: Some(traceback.into()),
                ..JobError::default()
            });
            advise_restart(vec!["pyarrow".into()], is_news, &mut outcome);
            let advice = Hint::RestartContext(vec!["pyarrow".into()]);
            assert_eq!(outcome.hint, is_advised.then_some(advice), "{error:?}");
        }
    }

    #[test]
    fn only_a_well_known_package_is_suggested() {
        let hint = |module| {
            let message = format!("No module named '{module}'");
            missing_package(&JobError {
                name: "ModuleNotFoundError".into(),
                message,
                ..JobError::default()
            })
        };
        assert_eq!(hint("yaml"), Some(Hint::InstallPackage("pyyaml".into())));
        assert_eq!(hint("tqdm"), Some(Hint::InstallPackage("tqdm".into())));
        assert_eq!(hint("fitz"), Some(Hint::InstallPackage("pymupdf".into())));
        assert_eq!(hint("numpyy"), None);
        assert_eq!(hint("yaml.absent"), None);
    }

    #[test]
    fn a_package_that_pandas_misses_is_suggested() {
        let error = JobError {
            name: "ImportError".into(),
            message: "Missing optional dependency 'pyxlsb'.  Use pip or conda to install it."
                .into(),
            ..JobError::default()
        };
        assert_eq!(missing_package(&error), Some(Hint::InstallPackage("pyxlsb".into())));
    }

    #[test]
    fn no_locked_module_is_listed_a_second_time() {
        for (module, _) in well_known() {
            assert_eq!(rung_environment::provider(module), None);
        }
    }
}
