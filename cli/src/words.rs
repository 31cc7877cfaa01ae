//! What rung itself prints.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use rung_scheduler::{Outcome, When};

/// One line of talk, on stderr.
pub fn say(words: impl Display) {
    let _ = io::stderr().write_all(line(words).as_bytes());
}

/// Such a line. It may quote a job, so nothing in it can steer a terminal.
pub fn line(words: impl Display) -> String {
    format!("rung: {}\n", plain(words.to_string().as_bytes()))
}

/// Text with its control and direction characters spelt out, but for tabs and line ends.
pub fn plain(text: &[u8]) -> String {
    let mut plain = String::new();
    for c in String::from_utf8_lossy(text).chars() {
        let is_hidden = matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match is_hidden || (c.is_control() && !"\t\n".contains(c)) {
            true => plain.extend(c.escape_default()),
            false => plain.push(c),
        }
    }
    plain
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

/// An outcome as `--json` prints it.
pub fn json_line(outcome: &Outcome) -> Vec<u8> {
    let mut line = serde_json::to_vec(outcome).unwrap_or_default();
    line.push(b'\n');
    line
}

/// What the job's own output does not tell.
pub fn explanation(outcome: &Outcome) -> impl Iterator<Item = String> {
    // Python has printed its own traceback.
    let error = outcome.error.iter().filter(|error| error.traceback.is_none());
    let hint = outcome.hint.iter().map(|hint| format!("hint: {hint}"));
    error.map(|error| error.message.clone()).chain(hint)
}

/// Where a job ran, why, and for how long.
pub fn summary(outcome: &Outcome) -> Option<String> {
    let backend = outcome.backend?;
    let reason = match &outcome.escalation {
        Some(climb) if climb.when == When::During => format!("it climbed because {}", climb.reason),
        Some(climb) => climb.reason.clone(),
        None => "it did not climb".into(),
    };
    let (tier, time) = (backend.tier().as_str(), outcome.usage.wall);
    Some(format!("tier {tier} ({}), {time:.1?}: {reason}", backend.as_str()))
}

/// The first few paths, quoted, and how many more there are. `None` if there are none.
pub fn some_of(paths: &[PathBuf]) -> Option<String> {
    const NAMED: usize = 5;
    let first: Vec<_> = paths.iter().take(NAMED).map(|path| format!("{path:?}")).collect();
    match paths.len() {
        0 => None,
        1..=NAMED => Some(first.join(", ")),
        count => Some(format!("{} and {} more", first.join(", "), count - NAMED)),
    }
}

/// A size, rounded for a list.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{}K", bytes.div_ceil(1 << 10)),
        1_000_000..1_000_000_000 => format!("{}M", bytes.div_ceil(1 << 20)),
        _ => format!("{:.1}G", bytes as f64 / f64::from(1 << 30)),
    }
}

/// A time in the past, rounded for a list.
pub fn ago(then: SystemTime) -> String {
    match then.elapsed().unwrap_or_default().as_secs() / 60 {
        ..2 => "just now".into(),
        minutes @ ..120 => format!("{minutes} minutes ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
