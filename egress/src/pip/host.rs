//! Asking the host's own pip how it is set up.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::failure::{Failure, SET_INDEX};
use crate::settings::Settings;

/// Ways to start pip. `-I` keeps Python from importing anything from the current folder.
const LAUNCHERS: [(&str, &[&str]); 3] =
    [("python3", &["-I", "-m", "pip"]), ("pip3", &[]), ("pip", &[])];
const DEADLINE: Duration = Duration::from_secs(60);

/// A pip that runs, and its configuration.
pub(crate) struct HostPip<'a> {
    launcher: Launcher<'a>,
    configuration: BTreeMap<String, String>,
}

struct Launcher<'a> {
    settings: &'a Settings,
    program: PathBuf,
    arguments: &'static [&'static str],
}

impl<'a> HostPip<'a> {
    /// Gives `None` if the host has no pip. One that fails is an error: going on without its
    /// settings could send package names to an index that the operator did not mean.
    pub async fn find(settings: &'a Settings) -> Result<Option<Self>, Failure> {
        let mut failure = None;
        for (name, arguments) in LAUNCHERS {
            let Some(program) = search_path(settings, name) else { continue };
            let launcher = Launcher { settings, program, arguments };
            match launcher.run(&["config", "list"], None).await {
                Ok(Some(listing)) => {
                    return Ok(Some(Self { launcher, configuration: parse_listing(&listing) }));
                }
                Ok(None) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// The value that `pip install` would use for an option, if one is configured.
    pub fn get(&self, option: &str) -> Option<String> {
        let value = |section| self.configuration.get(&format!("{section}.{option}"));
        let mut values = [":env:", "install", "global"].into_iter().filter_map(value);
        values.find(|value| !value.is_empty()).cloned()
    }

    /// The index that pip uses when nothing is configured.
    pub async fn built_in_index(&self) -> Result<String, Failure> {
        let no_files = Some(Path::new("/dev/null"));
        let help = self.launcher.run(&["--isolated", "install", "--help"], no_files).await?;
        let index = help.as_deref().and_then(default_in_help).map(str::to_owned);
        index.ok_or_else(|| Failure::new("the host's pip names no default index", SET_INDEX))
    }
}

impl Launcher<'_> {
    /// Gives what pip prints, or `None` if this Python has no pip.
    async fn run(
        &self,
        arguments: &[&str],
        configuration_file: Option<&Path>,
    ) -> Result<Option<String>, Failure> {
        let mut command = Command::new(&self.program);
        command.args(self.arguments).args(arguments);
        command.env_clear().envs(&self.settings.variables).env_remove("PYTHONPATH");
        // Plain, unwrapped output, whatever the operator prefers to see.
        command.envs([("COLUMNS", "1000"), ("NO_COLOR", "1"), ("PIP_QUIET", "0")]);
        let file = configuration_file.or(self.settings.get("PIP_CONFIG_FILE").map(Path::new));
        if let Some(Ok(file)) = file.map(std::path::absolute) {
            command.env("PIP_CONFIG_FILE", file);
        }
        // The current folder may hold a job's files.
        command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true);

        let line = format!("pip {}", arguments.join(" "));
        let problem = match tokio::time::timeout(DEADLINE, command.output()).await {
            Ok(Ok(output)) if output.status.success() => {
                return Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()));
            }
            Ok(Ok(output)) if output.stderr.trim_ascii_end().ends_with(b"No module named pip") => {
                return Ok(None);
            }
            Ok(Ok(output)) => output.status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {DEADLINE:?}"),
        };
        let hint = format!("run `{line}` to see why, or {SET_INDEX}");
        Err(Failure::new(format!("`{line}` failed on the host: {problem}"), &hint))
    }
}

/// Finds a program, passing over the relative folders in `PATH`.
fn search_path(settings: &Settings, name: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(settings.get("PATH")?).filter(|path| path.is_absolute());
    folders.map(|folder| folder.join(name)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}

/// Reads lines such as `global.timeout='60'`, whose values are Python string literals.
fn parse_listing(listing: &str) -> BTreeMap<String, String> {
    let entry = |line: &str| {
        let (key, literal) = line.split_once('=')?;
        let quoted = literal.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
        let (mut value, mut characters) = (String::new(), quoted.chars());
        while let Some(character) = characters.next() {
            value.push(match character {
                '\\' => match characters.next()? {
                    'n' | 'r' | 't' => ' ',
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        Some((key.to_owned(), value.trim().to_owned()))
    };
    listing.lines().filter_map(entry).collect()
}

/// Finds the URL in `--index-url <url>  Base URL of the index (default URL).`
fn default_in_help(help: &str) -> Option<&str> {
    let (_, description) = help.split_once("--index-url <")?;
    let mut words = description.split_whitespace().take_while(|word| !word.starts_with("--"));
    Some(words.find(|word| word.contains("://"))?.trim_end_matches([')', '.']))
}
