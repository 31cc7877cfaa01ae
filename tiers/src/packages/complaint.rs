//! Saying why an installer failed.

use super::Packages;
use crate::{Error, ErrorCode, Hint, JobContext, Sandbox, printable};

/// The characters of the line that are kept.
const MAX_COMPLAINT: usize = 300;

impl Packages {
    /// Returns the error for a step in `sandbox` that ended with a status and wrote `output`. `what`
    /// is like "installing six". A refusal or failure of the gateway's comes before the step's words.
    pub fn failure(
        what: &str,
        output: &[u8],
        sandbox: &Sandbox,
        job_context: &JobContext,
    ) -> Error {
        let denial = job_context.record().last_package_denial.clone().map(refusal);
        match denial.or_else(|| sandbox.index_failure()) {
            Some(cause) => cause.about(format!("{what} failed")),
            None => {
                let why = complaint(output).map(|line| format!(": {line}")).unwrap_or_default();
                Error::new(ErrorCode::InstallFailed, format!("{what} failed{why}"))
            }
        }
    }
}

/// Turns the gateway's reason for a denial, which may be a cause and its remedy, into an error.
fn refusal(why: Hint) -> Error {
    match why {
        Hint::Both(cause, remedy) => Error::denied(cause).hint(*remedy),
        cause => Error::denied(cause),
    }
}

/// Returns the cause that pip, apt or npm gave, made safe to show.
fn complaint(output: &[u8]) -> Option<String> {
    let output = String::from_utf8_lossy(output);
    let after =
        |prefix: &'static str| output.lines().filter_map(move |line| line.strip_prefix(prefix));
    // pip and apt end with the cause. npm begins with it, after an error code, and ends with advice.
    let line = after("ERROR: ").next_back().or_else(|| after("E: ").next_back()).or_else(|| {
        after("npm error ").chain(after("npm ERR! ")).find(|line| !line.starts_with("code "))
    })?;
    Some(printable(line.trim(), MAX_COMPLAINT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_installers_cause_is_found() {
        for (output, cause) in [
            ("ERROR: Could not find a\nERROR: No matching a\r\n\n", Some("No matching a")),
            (
                "Reading lists...\nE: Unable to locate package a\n",
                Some("Unable to locate package a"),
            ),
            ("npm ERR! code E404\nnpm ERR! 404 Not Found\nnpm ERR! A log\n", Some("404 Not Found")),
            ("ERROR: a\x1b[2Jb", Some("a\u{fffd}[2Jb")),
            ("it went wrong\n", None),
        ] {
            assert_eq!(complaint(output.as_bytes()).as_deref(), cause, "{output:?}");
        }
    }
}
