//! The one log line that each tool call gets. It never has the call's arguments or its output.

use std::time::Instant;

use rung_api::{Error, ErrorCode, Hint, Status, TierName};
use rung_scheduler::{Ending, Outcome};
use rung_server::exit_code;
use rung_server::log::loggable_cause;
use tracing::Level;

use crate::answer::Answer;

/// The characters of a tool's name that are logged.
const MAX_NAME: usize = 32;
/// The characters of a package problem that are logged.
const MAX_PROBLEM: usize = 1000;

/// What a tool has recorded for its call's line.
#[derive(Default, Clone)]
pub struct CallDetails {
    session: Option<String>,
    result: Option<Status>,
    tier: Option<TierName>,
    code: Option<ErrorCode>,
    cause: Option<String>,
    exit_code: Option<u8>,
    /// Why the gateway refused a package, or could not fetch one.
    package_problem: Option<String>,
    /// The installer that failed.
    installer: Option<&'static str>,
}

/// Writes a call's line when it is dropped, however the call has ended.
pub struct CallLog {
    tool: String,
    start: Instant,
    details: CallDetails,
    /// Whether the answer is an error. `None` for a call that was cancelled.
    is_error: Option<bool>,
}

impl CallDetails {
    pub fn set_session(&mut self, id: &str) {
        self.session = Some(id.into());
    }

    /// Records why the call was not carried out.
    pub fn set_error(&mut self, error: &Error) {
        self.set_cause(error.code, &error.message);
    }

    /// Records how the call's cell ended, but not what the cell's own code raised.
    pub fn set_outcome(&mut self, outcome: &Outcome) {
        self.result = Some(outcome.status);
        self.tier = outcome.tier();
        if let Some(error) = &outcome.error
            && error.code != ErrorCode::Exception
        {
            self.set_cause(error.code, &error.message);
        }
    }

    /// Records how the call's command ended.
    pub fn set_command_end(
        &mut self,
        ending: &Ending,
        tier: TierName,
        package_problem: Option<&Hint>,
    ) {
        self.tier = Some(tier);
        self.exit_code = exit_code(ending);
        self.package_problem =
            package_problem.map(|problem| problem.to_string().chars().take(MAX_PROBLEM).collect());
    }

    /// Records that the call's last command was an installer, and failed.
    pub fn set_failed_installer(&mut self, installer: &'static str) {
        self.installer = Some(installer);
    }

    fn set_cause(&mut self, code: ErrorCode, message: &str) {
        self.code = Some(code);
        self.cause = loggable_cause(code, message).map(String::from);
    }

    /// Whether rung or its host broke.
    pub fn has_failed(&self) -> bool {
        self.code == Some(ErrorCode::Failed)
    }
}

impl CallLog {
    pub fn start(tool: &str) -> Self {
        Self {
            tool: tool.chars().take(MAX_NAME).collect(),
            start: Instant::now(),
            details: CallDetails::default(),
            is_error: None,
        }
    }

    /// Writes the line of a call that ended with `answer`.
    pub fn finish(mut self, answer: &Answer) {
        self.details = answer.details.clone();
        self.is_error = Some(answer.is_error);
    }
}

impl Drop for CallLog {
    fn drop(&mut self) {
        let details = &self.details;
        // An event's level must be a constant.
        macro_rules! write_line {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    tool = self.tool,
                    ms = self.start.elapsed().as_micros() as f64 / 1000.0,
                    is_error = self.is_error,
                    session = details.session.as_deref(),
                    result = details.result.map(|status| display(status.as_str())),
                    tier = details.tier.map(|tier| display(tier.as_str())),
                    code = details.code.map(display),
                    error = details.cause.as_deref(),
                    installer = details.installer,
                    exit_code = details.exit_code,
                    package_problem = details.package_problem.as_deref(),
                    cut_short = self.is_error.is_none().then_some(true),
                    "tool call ended"
                )
            };
        }
        if details.has_failed() {
            write_line!(Level::ERROR);
        } else if details.installer.is_some() {
            write_line!(Level::WARN);
        } else {
            write_line!(Level::INFO);
        }
    }
}
