//! `RUNG_LOG`: which events are logged.

use tracing::level_filters::{LevelFilter, ParseLevelFilterError};
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{Targets, filter_fn};

/// The prefix of the targets of all of rung's crates.
const OWN_TARGETS: &str = "rung";

/// A level for each target. Libraries are silent unless they are named, since they may log a
/// request's body or credentials.
pub struct LogFilter(Targets);

impl LogFilter {
    /// Parses a list of `LEVEL`, which is for rung's own crates, and `TARGET=LEVEL`.
    pub fn parse(directives: &str, default: LevelFilter) -> Result<Self, ParseLevelFilterError> {
        let mut targets = Targets::new().with_target(OWN_TARGETS, default);
        for directive in directives.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            let (target, level) = directive.split_once('=').unwrap_or((OWN_TARGETS, directive));
            targets = targets.with_target(target, level.parse::<LevelFilter>()?);
        }
        Ok(Self(targets))
    }

    pub fn is_off(&self) -> bool {
        self.0.iter().all(|(_, level)| level == LevelFilter::OFF)
    }

    pub fn into_layer<S: Subscriber>(self) -> impl Layer<S> {
        let most = self.0.iter().map(|(_, level)| level).fold(LevelFilter::INFO, Ord::max);
        filter_fn(move |metadata| self.enables(metadata)).with_max_level_hint(most)
    }

    /// The spans that hold a request's and a job's id stay on, so that a warning has those too.
    fn enables(&self, metadata: &Metadata<'_>) -> bool {
        let has_id = metadata.is_span()
            && *metadata.level() <= Level::INFO
            && metadata.target().starts_with(OWN_TARGETS);
        has_id || self.0.would_enable(metadata.target(), metadata.level())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_replaces_the_default() {
        assert!(LogFilter::parse("", LevelFilter::OFF).unwrap().is_off());
        assert!(LogFilter::parse("off", LevelFilter::INFO).unwrap().is_off());
        assert!(LogFilter::parse("verbose", LevelFilter::INFO).is_err());
        let LogFilter(targets) =
            LogFilter::parse("warn, rung_server=debug", LevelFilter::INFO).unwrap();
        assert!(targets.would_enable("rung_server::request", &Level::DEBUG));
        assert!(!targets.would_enable("rung_scheduler", &Level::INFO));
    }
}
