//! Asking the host's own pip how it is set up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::host::{Inquiry, Said};
use crate::location::{Location, Roots, Server, Transit};

/// Ways to start pip. `-I` keeps Python from importing anything from the current folder.
const LAUNCHERS: [(&str, &[&str]); 3] =
    [("python3", &["-I", "-m", "pip"]), ("pip3", &[]), ("pip", &[])];

/// A pip that runs, and its configuration.
struct HostPip {
    launcher: Launcher,
    configuration: BTreeMap<String, String>,
}

struct Launcher {
    program: PathBuf,
    arguments: &'static [&'static str],
}

/// The index that `pip install` would use on the host, or else `own`.
pub(crate) async fn locate(
    inquiry: &mut Inquiry<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    inquiry.watch_variables(&["PIP_", "XDG_CONFIG_", "VIRTUAL_ENV", "PYTHONHOME"]);
    let pip = HostPip::find(inquiry).await;
    let pip = inquiry.excuse(pip)?;
    let server = match (own, inquiry.settings.text("PIP_INDEX_URL"), &pip) {
        (Some(own), ..) => own,
        (None, Some(text), _) => inquiry.server("PIP_INDEX_URL", &text)?,
        (None, None, Some(pip)) => pip.index(inquiry).await?,
        (None, None, None) => return Err(inquiry.missing("pip", "python3-pip")),
    };
    let get = |option| pip.as_ref()?.get(option);
    let mut access = Transit::through(get("proxy"));
    let cert = get("cert").map(|path| ("pip's cert".into(), Roots::Path(path.into())));
    access.authorities.extend(cert);
    Ok(Location::new(server, access))
}

impl HostPip {
    /// Gives `None` if the host has no pip.
    async fn find(inquiry: &mut Inquiry<'_>) -> Result<Option<Self>, Failure> {
        let mut failure = None;
        for (name, arguments) in LAUNCHERS {
            let Some(program) = inquiry.find(name) else { continue };
            let launcher = Launcher { program, arguments };
            match launcher.run(inquiry, &["config", "list", "-v"], None).await {
                Ok(Some(listing)) => {
                    watch_files(inquiry, &listing);
                    return Ok(Some(Self { launcher, configuration: parse_listing(&listing) }));
                }
                Ok(None) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// The value that `pip install` would use for an option, if one is configured.
    fn get(&self, option: &str) -> Option<String> {
        let value = |section| self.configuration.get(&format!("{section}.{option}"));
        let mut values = [":env:", "install", "global"].into_iter().filter_map(value);
        values.find(|value| !value.is_empty()).cloned()
    }

    async fn index(&self, inquiry: &Inquiry<'_>) -> Result<Server, Failure> {
        let no_index = |cause: &str| Failure::new(cause, Ecosystem::Pip.set_address());
        let is_true = |text: String| matches!(&*text.to_lowercase(), "1" | "true" | "yes" | "on");
        if self.get("no-index").is_some_and(is_true) {
            return Err(no_index("the host's pip is set to use no index"));
        }
        if let Some(text) = self.get("index-url") {
            return inquiry.server("pip's index-url", &text);
        }
        let (arguments, no_files) = (["--isolated", "install", "--help"], Path::new("/dev/null"));
        let help = self.launcher.run(inquiry, &arguments, Some(no_files)).await?;
        let index = help.as_deref().and_then(default_in_help);
        let index = index.ok_or_else(|| no_index("the host's pip names no default index"))?;
        inquiry.server("pip's default index", index)
    }
}

impl Launcher {
    /// Gives what pip prints, or `None` if this Python has no pip.
    async fn run(
        &self,
        inquiry: &Inquiry<'_>,
        arguments: &[&str],
        configuration_file: Option<&Path>,
    ) -> Result<Option<String>, Failure> {
        let mut command = inquiry.command(&self.program);
        command.args(self.arguments).args(arguments).env_remove("PYTHONPATH");
        // Plain, unwrapped output, whatever the operator prefers to see.
        command.envs([("COLUMNS", "1000"), ("PIP_QUIET", "0")]);
        let file = configuration_file.or(inquiry.settings.get("PIP_CONFIG_FILE").map(Path::new));
        if let Some(Ok(file)) = file.map(std::path::absolute) {
            command.env("PIP_CONFIG_FILE", file);
        }
        let line = format!("pip {}", arguments.join(" "));
        let Said { stdout, stderr } = inquiry.run(&line, &mut command).await;
        if stdout.is_err() && stderr.trim_ascii_end().ends_with(b"No module named pip") {
            return Ok(None);
        }
        stdout.map(Some)
    }
}

/// Reads lines such as `For variant 'user', will try loading 'PATH'`.
fn watch_files(inquiry: &mut Inquiry<'_>, listing: &str) {
    for (variant, path) in listing.lines().filter_map(|line| line.split_once(" will try loading "))
    {
        let path = Path::new(path.trim_matches('\''));
        inquiry.watch(path);
        // This file is in Python's own prefix, where a new pip would also replace its script.
        if variant.contains("'site'") {
            inquiry.watch(path.with_file_name("bin/pip3"));
        }
    }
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
