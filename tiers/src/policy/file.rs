//! Policy files: TOML whose keys are the command's options. This is version 1 of a stored format.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::Policy;
use crate::packages::read_text;
use crate::{Error, Packages, Result, TierName};

const VERSION: u32 = 1;

/// What a policy file says. Its paths have been resolved from its own folder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyFile {
    /// The default policy, with the file's settings.
    pub policy: Policy,
    /// `pip`, `npm` and `apt`.
    pub packages: Packages,
    /// `tier`, unless that is `auto`.
    pub tier: Option<TierName>,
    /// `native`.
    pub native: Option<TierName>,
    /// `template`.
    pub template: Option<String>,
    /// `file`.
    pub files: Vec<PathBuf>,
    /// `dir`.
    pub dir: Option<PathBuf>,
    /// `mount`, each still as `HOST:GUEST[:ro|rw]`.
    pub mounts: Vec<PathBuf>,
    /// `out`.
    pub out: Option<PathBuf>,
    /// `hide`.
    pub hide: Vec<String>,
    /// `show`.
    pub show: Vec<String>,
    /// `audit`.
    pub audit: Option<PathBuf>,
    /// Whether it sets `max-output`, without which the command does not cut what it streams.
    pub has_max_output: bool,
}

type Read<T> = std::result::Result<T, String>;

/// A key's value, and the folder that a path in it starts from.
struct Value<'a>(&'a DeValue<'a>, &'a Path);

type Setter = fn(&mut PolicyFile, Value<'_>) -> Read<()>;

#[rustfmt::skip]
const KEYS: &[(&str, Setter)] = &[
    ("version", |_, value| value.version()),
    ("tier", |file, value| value.tier().map(|it| file.tier = it)),
    ("native", |file, value| value.native().map(|it| file.native = Some(it))),
    ("require-kvm", |file, value| value.one().map(|it| file.policy.require_kvm = it)),
    ("file", |file, value| value.paths().map(|it| file.files = it)),
    ("dir", |file, value| value.path().map(|it| file.dir = Some(it))),
    ("mount", |file, value| value.paths().map(|it| file.mounts = it)),
    ("out", |file, value| value.path().map(|it| file.out = Some(it))),
    ("hide", |file, value| value.many().map(|it| file.hide = it)),
    ("show", |file, value| value.many().map(|it| file.show = it)),
    ("env", |file, value| value.variables().map(|it| file.policy.env.extend(it))),
    ("timeout", |file, value| value.time().map(|it| file.policy.timeout = Some(it))),
    ("cpu-time", |file, value| value.time().map(|it| file.policy.cpu_time = Some(it))),
    ("memory", |file, value| value.one().map(|it| file.policy.memory = it)),
    ("disk", |file, value| value.one().map(|it| file.policy.disk = it)),
    ("inodes", |file, value| value.one().map(|it| file.policy.inodes = it)),
    ("max-output", |file, value| value.one().map(|it| (file.policy.max_output, file.has_max_output) = (it, true))),
    ("pids", |file, value| value.one().map(|it| file.policy.pids = it)),
    ("open-files", |file, value| value.one().map(|it| file.policy.open_files = it)),
    ("cpus", |file, value| value.one().map(|it| file.policy.cpus = it)),
    ("lifetime", |file, value| value.time().map(|it| file.policy.lifetime = it)),
    ("idle-timeout", |file, value| value.time().map(|it| file.policy.idle_timeout = it)),
    ("allow-net", |file, value| value.many().map(|it| file.policy.network.allow = it)),
    ("secret", |file, value| value.many().map(|it| file.policy.network.secrets = it)),
    ("max-requests", |file, value| value.one().map(|it| file.policy.network.max_requests = it)),
    ("max-traffic", |file, value| value.one().map(|it| file.policy.network.max_traffic = it)),
    ("pip", |file, value| value.many().map(|it| file.packages.pip = it)),
    ("npm", |file, value| value.many().map(|it| file.packages.npm = it)),
    ("apt", |file, value| value.many().map(|it| file.packages.apt = it)),
    ("template", |file, value| value.one().map(|it| file.template = Some(it))),
    ("packages", |file, value| value.word().map(|it| file.policy.packages = it)),
    ("allow-package", |file, value| value.many().map(|it| file.policy.package_rules.allow = it)),
    ("deny-package", |file, value| value.many().map(|it| file.policy.package_rules.deny = it)),
    ("min-release-age", |file, value| value.time().map(|it| file.policy.package_rules.min_age = Some(it))),
    ("approve", |file, value| value.word().map(|it| file.policy.approval.mode = it)),
    ("ceiling-net", |file, value| value.many().map(|it| file.policy.approval.ceiling_net = it)),
    ("ceiling-package", |file, value| value.many().map(|it| file.policy.approval.ceiling_packages = it)),
    ("audit", |file, value| value.path().map(|it| file.audit = Some(it))),
];

impl PolicyFile {
    /// Reads one. An error names the line.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&Self::text(path)?, path.parent().unwrap_or(path))
            .map_err(|error| Error { message: format!("{}, {error}", path.display()), ..error })
    }

    /// The text of one, in whichever encoding it was saved.
    pub fn text(path: &Path) -> Result<String> {
        read_text(path).map_err(|error| {
            Error::denied(format!("cannot read {}: {error}", path.display()))
                .hint("give --policy a TOML file")
        })
    }

    /// Like [`read`](Self::read), for a file in `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        Self::parse_over(Policy::default(), text, folder)
    }

    /// Like [`parse`](Self::parse), with `policy` for what the text leaves out.
    pub fn parse_over(policy: Policy, text: &str, folder: &Path) -> Result<Self> {
        // TOML has no lone carriage return, which old Macs end a line with.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let at = |offset: usize, error: Error| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            Error { message: format!("line {line}: {error}"), ..error }
        };
        let table = DeTable::parse(&text).map_err(|error| {
            let hint = r#"a policy is TOML, such as memory = "1G" or allow-net = ["example.com"]"#;
            at(error.span().map_or(0, |it| it.start), Error::denied(error.message()).hint(hint))
        })?;
        let mut entries: Vec<_> = table.get_ref().iter().collect();
        // A later version's keys would only be reported as unknown.
        entries.sort_by_key(|(key, _)| (key.get_ref() != "version", key.span().start));
        let (mut file, mut seen) = (Self { policy, ..Self::default() }, Vec::new());
        for (key, value) in entries {
            let name = key.get_ref().replace('_', "-");
            let set = match seen.contains(&name) {
                true => Err(Error::denied(format!("{name} is set twice"))),
                false => file.set(&name, Value(value.get_ref(), folder)),
            };
            set.map_err(|error| at(key.span().start, error))?;
            seen.push(name);
        }
        Ok(file)
    }

    fn set(&mut self, name: &str, value: Value<'_>) -> Result<()> {
        let Some((_, set)) = KEYS.iter().find(|(key, _)| *key == name) else {
            return Err(Error::denied(format!("unknown key {name:?}")).hint(
                match nearest(name, 0.8) {
                    Some(key) => format!("did you mean {key}?"),
                    None => {
                        "the keys are the options of `rung run --help`, with no sections".into()
                    }
                },
            ));
        };
        set(self, value).map_err(|why| Error::denied(format!("{name}: {why}")))?;
        self.policy.check().and_then(|()| self.packages.check())
    }
}

/// The key that is most like `name`, if its likeness, out of 1, is above `least`.
fn nearest(name: &str, least: f64) -> Option<&'static str> {
    let scores = KEYS.iter().map(|(key, _)| (strsim::jaro_winkler(key, name), *key));
    scores.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > least).map(|it| it.1)
}

impl Value<'_> {
    /// As it would be written after its option.
    fn text(&self) -> Read<String> {
        match self.0 {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|error| error.to_string()),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            other => Err(format!("expected one value, and not a whole {}", other.type_str())),
        }
    }

    fn one<T: FromStr<Err: Display>>(&self) -> Read<T> {
        let text = self.text()?;
        text.parse().map_err(|why| format!("{text:?} will not do: {why}"))
    }

    fn word<T: DeserializeOwned>(&self) -> Read<T> {
        serde_json::from_value(self.text()?.into()).map_err(|why| why.to_string())
    }

    /// A list, or a value that stands for a list of one.
    fn each<T>(&self, read: impl Fn(&Value<'_>) -> Read<T>) -> Read<Vec<T>> {
        match self.0 {
            DeValue::Array(all) => {
                all.iter().map(|it| read(&Value(it.get_ref(), self.1))).collect()
            }
            _ => read(self).map(|only| vec![only]),
        }
    }

    fn many<T: FromStr<Err: Display>>(&self) -> Read<Vec<T>> {
        self.each(|it| it.one())
    }

    fn path(&self) -> Read<PathBuf> {
        let text = self.text()?;
        match (text.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => Ok(home.join(rest)),
            _ if text.is_empty() => Err("the path is empty".into()),
            _ => Ok(self.1.join(text)),
        }
    }

    fn paths(&self) -> Read<Vec<PathBuf>> {
        self.each(|it| it.path())
    }

    fn time(&self) -> Read<Duration> {
        Ok(parse_duration(&self.text()?)?)
    }

    fn tier(&self) -> Read<Option<TierName>> {
        if self.text()? == "auto" { Ok(None) } else { self.word().map(Some) }
    }

    fn native(&self) -> Read<TierName> {
        let tier = Some(self.word()?).filter(|tier| *tier != TierName::Wasm);
        Ok(tier.ok_or("expected vm, gvisor or process")?)
    }

    /// A table, or a list of `K=V`.
    fn variables(&self) -> Read<Vec<(String, String)>> {
        let DeValue::Table(table) = self.0 else {
            return self.each(|it| {
                let pair = it.text()?.split_once('=').map(|(k, v)| (k.into(), v.into()));
                Ok(pair.ok_or("expected NAME=VALUE")?)
            });
        };
        let pairs = table.iter().map(|(name, value)| (name.get_ref(), value.get_ref()));
        pairs
            .map(|(name, value)| match nearest(&name.replace('_', "-"), 0.93).is_some() {
                // Otherwise a limit that follows the table would silently become a variable.
                true => Err(format!("{name} looks like a setting: move it above the line [env]")),
                false => Ok((name.to_string(), Value(value, self.1).text()?)),
            })
            .collect()
    }

    fn version(&self) -> Read<()> {
        match self.one()? {
            VERSION => Ok(()),
            other => Err(format!("this rung reads version {VERSION}, and not {other}")),
        }
    }
}

/// A time such as `30s` or `2m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.ok_or("expected a time such as 30s, 500ms or 2m")
}

#[cfg(test)]
mod tests;
