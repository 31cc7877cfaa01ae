//! What rung itself prints.

use std::fmt::Display;
use std::io::{self, Write};

use rung_scheduler::{Outcome, When};

/// One line of talk, on stderr.
pub fn say(words: impl Display) {
    let _ = io::stderr().write_all(format!("rung: {words}\n").as_bytes());
}

/// One line of data, on stdout. Gives whether it was written.
pub fn print(data: impl Display) -> bool {
    match io::stdout().write_all(format!("{data}\n").as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            say(format_args!("cannot write the result: {error}"));
            false
        }
        _ => true,
    }
}

/// Like [`print`], as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> bool {
    serde_json::to_string(value).is_ok_and(print)
}

/// The whole outcome as JSON, or else what the job's own output does not tell. Gives whether that
/// was written.
pub fn conclude(outcome: &Outcome, json: bool) -> bool {
    if json {
        return print_json(outcome);
    }
    // Python has printed its own traceback.
    if let Some(error) = outcome.error.as_ref().filter(|error| error.traceback.is_none()) {
        say(&error.message);
    }
    if let Some(hint) = &outcome.hint {
        say(format_args!("hint: {hint}"));
    }
    true
}

/// Where a job ran, why, and for how long.
pub fn summarise(outcome: &Outcome) {
    let Some(backend) = outcome.backend else { return };
    let reason = match &outcome.escalation {
        Some(climb) if climb.when == When::During => format!("it climbed because {}", climb.reason),
        Some(climb) => climb.reason.clone(),
        None => "it did not climb".into(),
    };
    let (tier, time) = (backend.tier().as_str(), outcome.usage.wall);
    say(format_args!("tier {tier} ({}), {time:.1?}: {reason}", backend.as_str()));
}
