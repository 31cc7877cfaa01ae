//! What rung itself prints.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use rung_api::{Hint, RunResult, TierName, When};
use rung_scheduler::Outcome;

use crate::logging;

/// Prints one of rung's own messages on stderr.
pub fn say(message: impl Display) {
    let message = message.to_string();
    if !logging::queue_message(&message) {
        let _ = io::stderr().write_all(line(message).as_bytes());
    }
}

/// Returns the line for one of rung's own messages. It may quote a job, so it is escaped.
pub fn line(message: impl Display) -> String {
    format!("rung: {}\n", plain(message.to_string().as_bytes()))
}

/// Returns `text` with its control and direction characters escaped, but for tabs and line ends.
pub fn plain(text: &[u8]) -> String {
    let mut plain = String::new();
    for character in String::from_utf8_lossy(text).chars() {
        if is_invisible(character) || (character.is_control() && !"\t\n".contains(character)) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// Returns whether `character` has no width, or changes the direction or the line of other text.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints one line of data on stdout, and returns whether it was written.
pub fn print(data: impl Display) -> bool {
    match io::stdout().write_all(format!("{data}\n").as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            say(format_args!("cannot write the result: {error}"));
            false
        }
        _ => true,
    }
}

/// Prints one line of JSON on stdout, and returns whether it was written.
pub fn print_json(value: &impl serde::Serialize) -> bool {
    serde_json::to_string(value).is_ok_and(print)
}

/// Returns an outcome as plain data, with its hint in the command's words.
pub fn result(outcome: &Outcome) -> RunResult {
    outcome.to_result(Hint::to_string)
}

/// Returns the line that `--json` prints for an outcome.
pub fn json_line(outcome: &Outcome) -> Vec<u8> {
    let mut line = serde_json::to_vec(&result(outcome)).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Returns the lines about an outcome that the job's own output does not have.
pub fn explanation(outcome: &Outcome) -> impl Iterator<Item = String> {
    // Python has printed its own traceback.
    let error = outcome.error.iter().filter(|error| error.traceback.is_none());
    let hint = outcome.hint.iter().map(|hint| format!("hint: {hint}"));
    error.map(|error| error.message.clone()).chain(hint)
}

/// Returns where a job ran, why, and for how long. `may_have_climbed` is for a cell of a session that
/// is not pinned to a tier.
pub fn summary(outcome: &Outcome, may_have_climbed: bool) -> Option<String> {
    let backend = outcome.backend?;
    let reason = match &outcome.escalation {
        Some(climb) if climb.when == When::During => format!("it climbed because {}", climb.reason),
        Some(climb) => climb.reason.clone(),
        None if may_have_climbed && backend.tier() != TierName::Wasm => {
            "the session was already there".into()
        }
        None => "it did not climb".into(),
    };
    Some(format!("tier {} ({backend}), {:.1?}: {reason}", backend.tier(), outcome.usage.wall))
}

/// Returns the first few paths, quoted, and how many more there are, unless there are none.
pub fn some_of(paths: &[PathBuf]) -> Option<String> {
    const NAMED: usize = 5;
    let first: Vec<_> = paths.iter().take(NAMED).map(|path| format!("{path:?}")).collect();
    match paths.len() {
        0 => None,
        1..=NAMED => Some(first.join(", ")),
        count => Some(format!("{} and {} more", first.join(", "), count - NAMED)),
    }
}

/// Returns a size, rounded for a list.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{}K", bytes.div_ceil(1 << 10)),
        1_000_000..1_000_000_000 => format!("{}M", bytes.div_ceil(1 << 20)),
        _ => format!("{:.1}G", bytes as f64 / f64::from(1 << 30)),
    }
}

/// Returns a time in the past, rounded for a list.
pub fn ago(then: SystemTime) -> String {
    match then.elapsed().unwrap_or_default().as_secs() / 60 {
        ..2 => "just now".into(),
        minutes @ ..120 => format!("{minutes} minutes ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
