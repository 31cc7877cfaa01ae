//! The log: `tracing` events on stderr, one line each, as text or JSON.

mod filter;
mod queue;

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use clap::{Args, ValueEnum};
use rung_api::{Error, Result};
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use self::filter::LogFilter;
use self::queue::LogQueue;
use crate::config::CliConfig;
use crate::console;

/// How long the last lines may wait for a reader when rung exits.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    queue: LogQueue,
    format: LogFormat,
    is_server: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub struct LogOptions {
    /// How the log on stderr is written; RUNG_LOG says what is in it [default: RUNG_LOG_FORMAT, else text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,
}

/// What a subcommand logs, unless `RUNG_LOG` says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum LogProfile {
    /// Nothing, since stderr belongs to the user and the job.
    Command,
    /// Failures, for a server whose stderr is that of the program that started it.
    EmbeddedServer,
    /// Requests and failures.
    Server,
}

/// Installs the process's subscriber, unless nothing is to be logged.
pub fn start(config: &CliConfig, profile: LogProfile, format: Option<LogFormat>) -> Result<()> {
    let level = match profile {
        LogProfile::Command => LevelFilter::OFF,
        LogProfile::EmbeddedServer => LevelFilter::WARN,
        LogProfile::Server => LevelFilter::INFO,
    };
    let directives = config.log_filter.as_deref().unwrap_or_default();
    let filter = LogFilter::parse(directives, level).map_err(|why| {
        Error::denied(format!("RUNG_LOG is {directives:?}: {why}"))
            .hint("set it to a level such as debug, or to a list such as warn,rung_server=info")
    })?;
    if filter.is_off() {
        return Ok(());
    }
    let format = match (format, &config.log_format) {
        (Some(format), _) => format,
        (None, None) => LogFormat::default(),
        (None, Some(name)) => LogFormat::from_str(name, true).map_err(|_| {
            Error::denied(format!("RUNG_LOG_FORMAT is {name:?}: expected text or json"))
        })?,
    };
    let queue = LogQueue::start(io::stderr(), move |count| {
        format.line("WARN", &format!("dropped {count} lines of the log, which was not being read"))
    })
    .map_err(|error| Error::failed(format!("cannot start the log: {error}")))?;
    tracing::subscriber::set_global_default(subscriber(filter, format, queue.clone()))
        .map_err(Error::failed)?;
    let is_server = profile != LogProfile::Command;
    LOG.get_or_init(|| Log { queue, format, is_server });
    if is_server {
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(ToString::to_string);
            tracing::error!(location, cause = panic.payload_as_str(), "a thread panicked");
        }));
    }
    Ok(())
}

/// Queues one of rung's own messages behind a server's log lines, and returns whether it did.
///
/// Log lines can fill a pipe that nobody reads, and a direct write would then hang the server.
pub fn queue_message(message: &str) -> bool {
    let Some(log) = LOG.get().filter(|log| log.is_server) else { return false };
    log.queue.push(&log.format.line("INFO", message));
    true
}

/// Waits briefly for the queued lines to be written.
pub fn flush() {
    if let Some(log) = LOG.get() {
        log.queue.flush(FLUSH_TIMEOUT);
    }
}

impl LogFormat {
    /// Returns the line for a message that does not come through `tracing`.
    fn line(self, level: &str, message: &str) -> String {
        match self {
            Self::Text => console::line(message),
            Self::Json => {
                let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
                let fields = serde_json::json!({
                    "timestamp": timestamp, "level": level, "message": message, "target": "rung",
                });
                one_line(&fields.to_string())
            }
        }
    }
}

fn subscriber(filter: LogFilter, format: LogFormat, queue: LogQueue) -> impl Subscriber {
    let layer = fmt::layer().with_writer(move || EventWriter(queue.clone()));
    let layer = match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_current_span(false).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter.into_layer())
}

/// Takes one formatted event in each write.
struct EventWriter(LogQueue);

impl io::Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.push(&one_line(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns `event` as exactly one line, so that no text in it can forge another or steer a terminal.
/// The escapes are JSON's, so an event in JSON keeps its meaning.
fn one_line(event: &str) -> String {
    let mut line = String::with_capacity(event.len() + 1);
    for character in event.strip_suffix('\n').unwrap_or(event).chars() {
        if character.is_control() || console::is_invisible(character) {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    const FORGERY: &str = "a\n2020-01-01T00:00:00Z  INFO forged\r\u{1b}[2J\u{85}\u{2028}";

    fn log_of(directives: &str, format: LogFormat, work: impl FnOnce()) -> String {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let queue = LogQueue::start(file.reopen().unwrap(), |_| String::new()).unwrap();
        let filter = LogFilter::parse(directives, LevelFilter::OFF).unwrap();
        tracing::subscriber::with_default(subscriber(filter, format, queue.clone()), work);
        queue.flush(Duration::from_secs(60));
        let mut log = String::new();
        file.read_to_string(&mut log).unwrap();
        log
    }

    fn log_a_failure() {
        let _request = tracing::info_span!("request", id = "r1").entered();
        tracing::info!("started");
        tracing::warn!(text = %FORGERY, "failed");
    }

    #[test]
    fn a_field_cannot_forge_a_line() {
        let log = log_of("warn", LogFormat::Text, log_a_failure);
        let line = log.strip_suffix('\n').unwrap();
        assert!(line.contains("forged") && line.is_ascii(), "{log}");
        assert!(!line.contains(char::is_control), "{log}");
    }

    #[test]
    fn a_failure_in_json_has_its_text_and_its_request() {
        let log = log_of("warn", LogFormat::Json, log_a_failure);
        let event: serde_json::Value = serde_json::from_str(&log).unwrap();
        assert!(log.is_ascii(), "{log}");
        assert_eq!(event["text"], FORGERY);
        assert_eq!(event["spans"][0]["id"], "r1");
    }

    #[test]
    fn a_library_is_logged_only_by_name() {
        let work = || tracing::error!(target: "library", "a request's body");
        assert_eq!(log_of("trace", LogFormat::Text, work), "");
        assert_ne!(log_of("library=warn", LogFormat::Text, work), "");
    }
}
