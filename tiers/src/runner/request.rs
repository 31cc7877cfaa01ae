//! What the host asks of a cell runner.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rung_wire::layout::WORKSPACE;
use strum::IntoStaticStr;

use super::{next_record, write_record};
use crate::{JobSettings, Origin, Program, Script};

/// A request for a cell runner. Without an [`Action`], the runner runs its [`Field::Source`].
#[derive(Debug, Clone, Default)]
pub struct Request(Vec<u8>);

/// What a runner can do besides running code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Import each [`Field::Module`] before a job arrives.
    Preload,
    /// Report the context's variables as its state.
    Pack,
    /// Take an [`ExportStep`].
    Export,
    /// Keep the source, as one piece of the next request's.
    Hold,
    /// Take in a state that another runner has packed.
    Unpack,
    /// Get ready to run a context's earlier cells again.
    Replay,
    /// Let go of the files that the replayed cells have open.
    Release,
    /// Make the replayed variables match their description.
    Mend,
    /// Run exit handlers, flush open files, and exit.
    Close,
    /// Import each [`Field::Module`] before a job arrives, and hide it until the job imports it.
    LoadStack,
}

/// A step in getting a context's state out of its interpreter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ExportStep {
    /// Report the variables.
    Pack,
    /// Report what the variables are like, for a replay to be compared with.
    Describe,
}

/// One record of a [`Request`]. Its key is the variant's name in snake case, unless given.
#[derive(Debug, Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Field<'a> {
    /// What to do in place of running the source.
    Action(Action),
    /// The code to run, or an action's data.
    Source(&'a [u8]),
    /// The source's name in tracebacks.
    Filename(&'a OsStr),
    /// The next word of `argv`.
    Argument(&'a OsStr),
    /// The number of processors that the code is told of.
    Cpus(u8),
    /// The folder in which the interpreter starts. It replaces an earlier one in the request.
    Folder(&'a str),
    /// The name of one of the host's tools.
    Tool(&'a str),
    /// Asks for the value of the last expression.
    WantsValue,
    /// Asks for what is displayed, up to this many bytes.
    OutputRoom(u64),
    /// The cell's number.
    Cell(usize),
    /// The first lines of the cell's file, which may name its encoding.
    Head(&'a [u8]),
    /// The cell's first line in its file, or 0.
    Line(usize),
    /// Says that the interpreter has been restored, with any seed for its random generators.
    #[strum(serialize = "woken")]
    Restored(&'a [u8]),
    /// The name and value of an environment variable, for this cell only.
    Local(&'a str, &'a str),
    /// Asks for the data of each chart that is displayed.
    Charts,
    /// Leaves out the data of each table that is displayed.
    NoTables,
    /// Has a JavaScript cell end as a notebook's does, without waiting for its timers.
    Notebook,
    /// The names of the files beside the script, joined by `/`.
    Neighbours(&'a [u8]),
    /// Says that the source is a TypeScript file's JavaScript.
    Stripped,
    /// The processor time after which JavaScript in wasm climbs.
    #[strum(serialize = "patience")]
    ClimbAfter(Duration),
    /// Has Python in wasm climb when its memory runs out, in place of raising `MemoryError`.
    MayClimb,
    /// The name of a module to preload, or the name and source of one that an export needs.
    Module(&'a str),
    /// The name of some state that a pack could not take.
    Hidden(&'a str),
    /// The inode and the path of a file that the interpreter has open.
    Open(&'a [u8]),
    /// The step of an [`Action::Export`].
    Step(ExportStep),
    /// The digests of the replayed variables.
    Digests(&'a [u8]),
    /// The clock readings and entropy of a cell that is stored for a replay.
    Readings(&'a [u8]),
    /// When a cell that is stored for a replay ended. No runner reads it.
    Ended(SystemTime),
    /// A top-level Python module that an install has changed in the VM.
    Installed(&'a str),
}

impl Field<'_> {
    fn value(&self) -> Cow<'_, [u8]> {
        let text = |text: String| Cow::Owned(text.into_bytes());
        match *self {
            Self::WantsValue
            | Self::Charts
            | Self::NoTables
            | Self::Notebook
            | Self::Stripped
            | Self::MayClimb => Cow::default(),
            Self::Source(bytes)
            | Self::Head(bytes)
            | Self::Restored(bytes)
            | Self::Neighbours(bytes)
            | Self::Open(bytes)
            | Self::Digests(bytes)
            | Self::Readings(bytes) => bytes.into(),
            Self::Folder(name)
            | Self::Tool(name)
            | Self::Module(name)
            | Self::Hidden(name)
            | Self::Installed(name) => name.as_bytes().into(),
            Self::Filename(name) | Self::Argument(name) => name.as_bytes().into(),
            Self::Action(action) => <&str>::from(action).as_bytes().into(),
            Self::Step(step) => <&str>::from(step).as_bytes().into(),
            Self::Cell(number) | Self::Line(number) => text(number.to_string()),
            Self::Cpus(count) => text(count.to_string()),
            Self::OutputRoom(bytes) => text(bytes.to_string()),
            Self::Local(name, value) => text(format!("{name}={value}")),
            Self::ClimbAfter(time) => text(time.as_millis().to_string()),
            Self::Ended(time) => {
                let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                text(format!("{:020}", since_epoch.as_nanos()))
            }
        }
    }
}

impl Request {
    /// Starts a request that names `script`, and asks for what `settings` want reported. It has no
    /// source yet.
    pub fn about(script: &Script, settings: &JobSettings) -> Self {
        let (filename, name) = match &script.origin {
            Origin::Inline => ("<string>".into(), Path::new("-c")),
            Origin::Stdin => ("<stdin>".into(), Path::new("-")),
            Origin::File(path) => (Path::new(WORKSPACE).join(path), path.as_path()),
        };
        let policy = &settings.policy;
        let mut request = Self::default()
            .with(Field::Filename(filename.as_os_str()))
            .with(Field::Argument(name.as_os_str()));
        for argument in &script.args {
            request = request.with(Field::Argument(argument));
        }
        if policy.cpus != 1 {
            request = request.with(Field::Cpus(policy.cpus));
        }
        if policy.at_home {
            request = request.with(Field::Folder(policy.folder()));
        }
        for name in settings.tools.iter().flat_map(|tools| &tools.names) {
            request = request.with(Field::Tool(name));
        }
        if settings.wants_value {
            request = request.with(Field::WantsValue);
        }
        if settings.wants_outputs {
            request = request.with(Field::OutputRoom(policy.max_output.0));
        }
        request
    }

    /// Starts a request for `action`.
    pub fn action(action: Action) -> Self {
        Self::default().with(Field::Action(action))
    }

    /// Makes a request to import `modules` before a job arrives.
    pub fn preload(modules: &[String]) -> Self {
        let fields = modules.iter().map(|name| Field::Module(name));
        fields.fold(Self::action(Action::Preload), Self::with)
    }

    /// Adds a record.
    #[must_use]
    pub fn with(mut self, field: Field<'_>) -> Self {
        // Of two records with one key, Python's runner reads the last and JavaScript's the first.
        if matches!(field, Field::Folder(_)) {
            self.remove(field.into());
        }
        write_record(&mut self.0, field.into(), &field.value());
        self
    }

    fn remove(&mut self, unwanted: &str) {
        let records = std::mem::take(&mut self.0);
        let mut rest = &records[..];
        while let Some((key, value)) = next_record(&mut rest) {
            if key != unwanted {
                write_record(&mut self.0, key, value);
            }
        }
    }

    /// Returns the [`Field::Source`] of an encoded request, if it has one.
    pub fn source_in(mut encoded: &[u8]) -> Option<&[u8]> {
        let mut records = std::iter::from_fn(|| next_record(&mut encoded));
        records.find(|(key, _)| *key == <&str>::from(Field::Source(b""))).map(|(_, value)| value)
    }

    /// Returns the encoded request.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// Puts `readings` at the start of `program`'s request, if it has one.
pub(crate) fn add_readings(program: &mut Program, readings: &[u8]) {
    if let Program::Python(request)
    | Program::Cell(request)
    | Program::JavaScript(_, request)
    | Program::CellOf(_, request) = program
    {
        request.splice(..0, Request::default().with(Field::Readings(readings)).into_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_keep_the_keys_that_paused_runners_know() {
        let request = Request::action(Action::Export)
            .with(Field::Step(ExportStep::Describe))
            .with(Field::Restored(b"s"))
            .with(Field::Local("A", "b"))
            .with(Field::NoTables)
            .with(Field::ClimbAfter(Duration::from_secs(2)))
            .with(Field::Ended(SystemTime::UNIX_EPOCH + Duration::from_nanos(7)));
        let expected = "action 6\nexportstep 8\ndescribewoken 1\nslocal 3\nA=bno_tables 0\n\
                        patience 4\n2000ended 20\n00000000000000000007";
        assert_eq!(String::from_utf8(request.into_bytes()).unwrap(), expected);
    }

    #[test]
    fn a_request_has_only_its_last_folder() {
        let request = Request::default()
            .with(Field::Folder("/a"))
            .with(Field::Charts)
            .with(Field::Folder("/b"));
        assert_eq!(request.into_bytes(), b"charts 0\nfolder 2\n/b");
    }
}
