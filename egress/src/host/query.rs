//! Runs the host's package tools, and tracks the files and environment variables that their answers
//! depend on.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rung_store::Registries;
use tempfile::TempDir;
use tokio::process::Command;

use super::cached::QueryInputs;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::location::Server;
use crate::settings::Settings;

const TOOL_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct HostQuery<'a> {
    pub settings: &'a Settings,
    ecosystem: Ecosystem,
    server_is_named: bool,
    inputs: QueryInputs,
    tolerated_a_failure: bool,
}

/// What a tool printed, and how it ended.
pub(crate) struct ToolOutput {
    pub stdout: Result<String, Failure>,
    pub stderr: Vec<u8>,
}

impl<'a> HostQuery<'a> {
    pub(super) fn new(settings: &'a Settings, ecosystem: Ecosystem, server_is_named: bool) -> Self {
        let mut inputs = QueryInputs::new();
        let opt_in = ecosystem.terms().opt_in;
        inputs.variables.extend([ecosystem.terms().address, opt_in, "HOME"].map(String::from));
        Self { settings, ecosystem, server_is_named, inputs, tolerated_a_failure: false }
    }

    /// Returns what the answer depends on, or `None` if the answer must not be cached.
    pub(super) fn inputs(self) -> Option<QueryInputs> {
        (!self.tolerated_a_failure).then_some(self.inputs)
    }

    /// Records that the answer depends on this file or folder, or on its absence.
    pub fn watch(&mut self, path: impl Into<PathBuf>) {
        self.inputs.files.insert(path.into());
    }

    /// Records that the answer depends on the environment variables with these prefixes, in either
    /// case.
    pub fn watch_variables(&mut self, prefixes: &[&str]) {
        self.inputs.variables.extend(prefixes.iter().map(|prefix| prefix.to_string()));
    }

    /// Finds a program on the settings' `PATH`, skipping relative folders. Each place that is tried
    /// is watched, since a program that appears there would change the answer.
    pub fn find(&mut self, name: &str) -> Option<PathBuf> {
        self.watch_variables(&["PATH"]);
        let folders = std::env::split_paths(self.settings.get("PATH")?);
        for folder in folders.filter(|folder| folder.is_absolute()) {
            let path = folder.join(name);
            self.watch(&path);
            if path
                .metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
            {
                if folder.ends_with("shims") {
                    self.watch_version_manager(&folder);
                }
                return Some(path);
            }
        }
        None
    }

    /// Watches a version manager's settings, since its shim stays the same when it chooses another
    /// version.
    fn watch_version_manager(&mut self, shims: &Path) {
        self.watch_variables(&["PYENV_VERSION", "NODENV_VERSION", "ASDF_", "MISE_"]);
        self.watch(shims.with_file_name("version"));
        for name in ["~/.tool-versions", "~/.config/mise/config.toml"] {
            self.watch(self.settings.expand_home(name));
        }
    }

    /// Returns a command that sees the settings' environment variables, and not the current folder,
    /// which may hold a job's files.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.settings.variables).env("NO_COLOR", "1");
        command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Runs a command. A failure names it as `line`.
    pub async fn run(&self, line: &str, command: &mut Command) -> ToolOutput {
        let (problem, stderr) = match tokio::time::timeout(TOOL_TIMEOUT, command.output()).await {
            Ok(Ok(output)) if output.status.success() => {
                let stdout = Ok(String::from_utf8_lossy(&output.stdout).into_owned());
                return ToolOutput { stdout, stderr: output.stderr };
            }
            Ok(Ok(output)) => (output.status.to_string(), output.stderr),
            Ok(Err(error)) => (error.to_string(), Vec::new()),
            Err(_) => (format!("no answer in {TOOL_TIMEOUT:?}"), Vec::new()),
        };
        ToolOutput { stdout: Err(self.failed(line, &problem)), stderr }
    }

    pub fn failed(&self, line: &str, problem: &str) -> Failure {
        let hint = format!("run `{line}` to see why, or {}", self.ecosystem.set_address());
        Failure::new(format!("`{line}` failed on the host: {problem}"), hint)
    }

    /// Ignores a tool's failure if rung's own setting names the server. Otherwise the failure
    /// stands: going on without the tool's settings could send package names to a server that the
    /// operator did not mean.
    pub fn tolerate_failure<T>(
        &mut self,
        answer: Result<Option<T>, Failure>,
    ) -> Result<Option<T>, Failure> {
        if let Err(failure) = &answer
            && self.server_is_named
        {
            tracing::warn!(ecosystem = %self.ecosystem, cause = failure.cause, "going on without the host tool's settings");
            self.tolerated_a_failure = true;
            return Ok(None);
        }
        answer
    }

    /// Returns the failure for having no server, and no `tool` to ask for one. Debian's `package`
    /// has the tool.
    pub fn missing(&self, tool: &str, package: &str) -> Failure {
        let server = self.ecosystem.terms().server;
        let set = self.ecosystem.set_address();
        let hint = format!("{set}, or install {tool}: sudo apt-get install {package}");
        Failure::new(format!("no {server} is set, and the host has no {tool} to ask"), hint)
    }

    /// Returns the public server that set-up has recorded, for a host whose own tool is absent.
    pub fn recorded(&self, address: fn(Registries) -> String) -> Option<Server> {
        let text = address((self.settings.find_registries)()?);
        self.server("the recorded default", &text).ok()
    }

    /// Returns the failure for having no server, no tool to ask for one, and none recorded.
    pub fn not_recorded(&self) -> Failure {
        let tool = self.ecosystem;
        let server = tool.terms().server;
        let hint =
            format!("run `rung setup`, which records {tool}'s default; or {}", tool.set_address());
        Failure::new(format!("no {server} is set, and the host has no {tool} to ask"), hint)
    }

    /// Parses the server that one of the host's settings names.
    pub fn server(&self, setting: &str, text: &str) -> Result<Server, Failure> {
        Server::parse(self.ecosystem, setting, text, self.settings.opted_in(self.ecosystem))
    }

    /// Parses a server that the host's settings name beside the general one, and that no
    /// environment variable replaces.
    pub fn other_server(&self, setting: &str, text: &str) -> Result<Server, Failure> {
        let hint = format!("correct it, or take it out of {}'s settings", self.ecosystem);
        self.server(setting, text).map_err(|failure| Failure::new(failure.cause, hint))
    }

    /// Creates a temporary folder for what a tool insists on writing.
    pub fn scratch(&self) -> Result<TempDir, Failure> {
        TempDir::with_prefix("rung-").map_err(|error| {
            let cause = format!("cannot make a temporary folder on the host: {}", error.kind());
            Failure::new(cause, "set TMPDIR to a folder that you can write to")
        })
    }
}
