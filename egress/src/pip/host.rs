//! Asking the host's own pip how it is set up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::config_files;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::host::{HostQuery, ToolOutput};
use crate::location::{Location, NetworkSettings, Place, Rank, Roots, Server, Source, address};

/// Ways to start pip. `-I` keeps Python from importing anything from the current folder.
const LAUNCHERS: [(&str, &[&str]); 3] =
    [("python3", &["-I", "-m", "pip"]), ("pip3", &[]), ("pip", &[])];

/// The environment variable that lists the places whose packages hide all others of the same name.
const PRIVATE: &str = "RUNG_PIP_PRIVATE_INDEX";

/// The host's configuration for pip, and its pip if it has one.
struct HostPip {
    launcher: Option<Launcher>,
    configuration: BTreeMap<String, String>,
}

struct Launcher {
    program: PathBuf,
    arguments: &'static [&'static str],
}

/// Finds the places where `pip install` would look on the host. `own` replaces its `index-url`.
pub(crate) async fn locate(
    query: &mut HostQuery<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    query.watch_variables(&["PIP_", "XDG_CONFIG_", "VIRTUAL_ENV", "PYTHONHOME", PRIVATE]);
    let pip = HostPip::find(query).await;
    let pip = query.tolerate_failure(pip.map(Some))?;
    let query = &*query;
    let get = |option: &str| pip.as_ref()?.get(option);
    // The variables count even where the host has no pip to read them.
    let setting = |option: &str| {
        let variable = format!("PIP_{}", option.to_uppercase().replace('-', "_"));
        query.settings.text(&variable).or_else(|| get(option))
    };
    let is_true =
        |text: String| matches!(&*text.to_lowercase(), "1" | "true" | "yes" | "on" | "y" | "t");
    if own.is_none() && setting("no-index").is_some_and(is_true) {
        let cause = "the host's pip is set to use no index";
        return Err(Failure::new(cause, Ecosystem::Pip.set_address()));
    }
    let server = match (own, query.settings.text("PIP_INDEX_URL"), &pip) {
        (Some(own), ..) => own,
        (None, Some(text), _) => query.server("PIP_INDEX_URL", &text)?,
        (None, None, Some(pip)) => pip.index(query).await?,
        (None, None, None) => return Err(query.not_recorded()),
    };
    let mut network = NetworkSettings::through(get("proxy"));
    let cert = get("cert").map(|path| ("pip's cert".into(), Roots::Path(path.into())));
    network.authorities.extend(cert);
    let mut location = Location::new(server, network);

    let mut places = vec![Place::Index(location.server.clone())];
    for text in setting("extra-index-url").unwrap_or_default().split_whitespace() {
        places.push(Place::Index(query.other_server("pip's extra-index-url", text)?));
    }
    for text in setting("find-links").unwrap_or_default().split_whitespace() {
        places.push(links(query, "pip's find-links", text)?);
    }
    let public = match &pip {
        Some(pip) => pip.default_index(query).await.ok(),
        None => None,
    };
    location.sources = ranked(private_places(query)?, places, public.as_ref());
    location.public = public.map(|server| server.url);
    Ok(location)
}

/// Reads one value of `find-links`: a page of links, or a folder.
fn links(query: &HostQuery<'_>, setting: &str, text: &str) -> Result<Place, Failure> {
    let path = match Url::parse(text) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().unwrap_or_default(),
        Ok(url) => {
            let mut server = query.other_server(setting, text)?;
            // The URL is of one page, so it gets no final slash.
            server.url.set_path(url.path());
            return Ok(Place::Links(server));
        }
        Err(_) => query.settings.expand_home(text),
    };
    // A relative path would lead into the current folder, which may hold a job's files.
    if !path.is_absolute() {
        let hint = "give it as an absolute path, or take it out of pip's settings";
        return Err(Failure::new(format!("{setting} has a relative path"), hint));
    }
    Ok(Place::Folder(path))
}

/// Returns the places that rung's own environment variable lists. A user and password there are
/// always used.
fn private_places(query: &HostQuery<'_>) -> Result<Vec<Place>, Failure> {
    let text = query.settings.text(PRIVATE).unwrap_or_default();
    let place = |text: &str| {
        if !text.starts_with("http://") && !text.starts_with("https://") {
            return links(query, PRIVATE, text);
        }
        Server::parse(Ecosystem::Pip, PRIVATE, text, true).map(Place::Index)
    };
    text.split_whitespace().map(place).collect()
}

/// Returns all the places, each once and the best rank first, or none if there is only the index.
fn ranked(private: Vec<Place>, places: Vec<Place>, public: Option<&Server>) -> Vec<Source> {
    let is_same = |a: &Server, b: &Server| address(&a.url) == address(&b.url);
    let mut sources: Vec<_> =
        private.into_iter().map(|place| Source { rank: Rank::Private, place }).collect();
    for place in places {
        let twin = sources.iter_mut().find(|source| {
            source.place.server().zip(place.server()).is_some_and(|(a, b)| is_same(a, b))
        });
        if let Some(twin) = twin {
            // pip's settings say whether it is a page of links, and may have its password.
            if twin.rank == Rank::Private && !twin.place.server().is_some_and(Server::has_secret) {
                twin.place = place;
            }
            continue;
        }
        let rank = match place.server() {
            None => Rank::Folder,
            Some(server) if public.is_some_and(|public| is_same(public, server)) => Rank::Public,
            Some(_) => Rank::Configured,
        };
        sources.push(Source { rank, place });
    }
    sources.sort_by_key(|source| source.rank);
    if sources.len() == 1 && sources[0].rank != Rank::Private {
        sources.clear();
    }
    sources
}

impl HostPip {
    async fn find(query: &mut HostQuery<'_>) -> Result<Self, Failure> {
        let mut failure = None;
        for (name, arguments) in LAUNCHERS {
            let Some(program) = query.find(name) else { continue };
            let launcher = Launcher { program, arguments };
            match launcher.run(query, &["config", "list", "-v"], None).await {
                Ok(Some(listing)) => {
                    watch_files(query, &listing);
                    let configuration = parse_listing(&listing);
                    return Ok(Self { launcher: Some(launcher), configuration });
                }
                Ok(None) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or_else(
            || Ok(Self { launcher: None, configuration: config_files::read(query) }),
            Err,
        )
    }

    /// Returns the value that `pip install` would use for an option, if one is configured.
    fn get(&self, option: &str) -> Option<String> {
        let value = |section| self.configuration.get(&format!("{section}.{option}"));
        let mut values = [":env:", "install", "global"].into_iter().filter_map(value);
        values.find(|value| !value.is_empty()).cloned()
    }

    async fn index(&self, query: &HostQuery<'_>) -> Result<Server, Failure> {
        match self.get("index-url") {
            Some(text) => query.server("pip's index-url", &text),
            None => self.default_index(query).await,
        }
    }

    /// Returns the public index, which pip uses when it has no settings.
    async fn default_index(&self, query: &HostQuery<'_>) -> Result<Server, Failure> {
        let Some(launcher) = &self.launcher else {
            return query
                .recorded(|public| public.python_index)
                .ok_or_else(|| query.not_recorded());
        };
        let no_index = |cause: &str| Failure::new(cause, Ecosystem::Pip.set_address());
        let arguments = ["--isolated", "install", "--help"];
        let no_files = Path::new("/dev/null");
        let help = launcher.run(query, &arguments, Some(no_files)).await?;
        let index = help.as_deref().and_then(default_in_help);
        let index = index.ok_or_else(|| no_index("the host's pip names no default index"))?;
        query.server("pip's default index", index)
    }
}

impl Launcher {
    /// Runs pip and returns what it prints, or `None` if this Python has no pip.
    async fn run(
        &self,
        query: &HostQuery<'_>,
        arguments: &[&str],
        configuration_file: Option<&Path>,
    ) -> Result<Option<String>, Failure> {
        let mut command = query.command(&self.program);
        command.args(self.arguments).args(arguments).env_remove("PYTHONPATH");
        // Plain, unwrapped output, whatever the operator prefers to see.
        command.envs([("COLUMNS", "1000"), ("PIP_QUIET", "0")]);
        let file = configuration_file.or(query.settings.get("PIP_CONFIG_FILE").map(Path::new));
        if let Some(Ok(file)) = file.map(std::path::absolute) {
            command.env("PIP_CONFIG_FILE", file);
        }
        let line = format!("pip {}", arguments.join(" "));
        let ToolOutput { stdout, stderr } = query.run(&line, &mut command).await;
        if stdout.is_err() && stderr.trim_ascii_end().ends_with(b"No module named pip") {
            return Ok(None);
        }
        stdout.map(Some)
    }
}

/// Reads lines such as `For variant 'user', will try loading 'PATH'`.
fn watch_files(query: &mut HostQuery<'_>, listing: &str) {
    for (variant, path) in listing.lines().filter_map(|line| line.split_once(" will try loading "))
    {
        let path = Path::new(path.trim_matches('\''));
        query.watch(path);
        // This file is in Python's own prefix, where a new pip would also replace its script.
        if variant.contains("'site'") {
            query.watch(path.with_file_name("bin/pip3"));
        }
    }
}

/// Reads lines such as `global.timeout='60'`, whose values are Python string literals.
fn parse_listing(listing: &str) -> BTreeMap<String, String> {
    let entry = |line: &str| {
        let (key, literal) = line.split_once('=')?;
        let quoted = literal.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
        let mut value = String::new();
        let mut characters = quoted.chars();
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
