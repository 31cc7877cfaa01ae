//! Policy files: TOML whose keys are the command's options. This is version 1 of a stored format.

#[cfg(test)]
mod tests;
mod value;

use std::path::{Path, PathBuf};

use strum::{EnumString, VariantNames};
use toml::de::DeTable;

use self::value::{Parsed, Value};
use crate::text_file::read_text;
use crate::{CommandHint, Error, Hint, JobSettings, PolicyPatch, Result, Rule, SecretGrant};

const VERSION: u32 = 1;

/// What a policy file says. Its paths have been resolved from its own folder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyFile {
    /// The keys that are not about the host's files.
    pub patch: PolicyPatch,
    /// The key `file`.
    pub files: Vec<PathBuf>,
    /// The key `dir`.
    pub dir: Option<PathBuf>,
    /// The key `mount`, each still as `HOST:GUEST[:ro|rw]`.
    pub mounts: Vec<PathBuf>,
    /// The key `out`.
    pub out: Option<PathBuf>,
    /// The key `hide`.
    pub hide: Vec<String>,
    /// The key `show`.
    pub show: Vec<String>,
    /// The key `audit`.
    pub audit: Option<PathBuf>,
}

#[derive(Clone, Copy, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Key {
    Version,
    Tier,
    Native,
    RequireKvm,
    File,
    Dir,
    Mount,
    Out,
    Hide,
    Show,
    Env,
    Timeout,
    CpuTime,
    Memory,
    Disk,
    Inodes,
    MaxOutput,
    Pids,
    OpenFiles,
    Cpus,
    Lifetime,
    IdleTimeout,
    AllowNet,
    Secret,
    MaxRequests,
    MaxTraffic,
    Pip,
    Npm,
    Apt,
    Template,
    Packages,
    AllowPackage,
    DenyPackage,
    MinReleaseAge,
    Approve,
    CeilingNet,
    CeilingPackage,
    Audit,
}

impl PolicyFile {
    /// Reads and parses a policy file. An error names the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&Self::text(path)?, path.parent().unwrap_or(path))
            .map_err(|error| Error { message: format!("{}, {error}", path.display()), ..error })
    }

    /// Returns the text of a policy file.
    pub fn text(path: &Path) -> Result<String> {
        read_text(path).map_err(|error| {
            Error::denied(format!("cannot read {}: {error}", path.display()))
                .hint(CommandHint::NamePolicyFile)
        })
    }

    /// Parses the text of a policy file that is in `folder`. An error names the line.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        // TOML does not take a lone carriage return as the end of a line.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let at = |offset: usize, error: Error| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            error.about(format!("line {line}"))
        };
        let table = DeTable::parse(&text).map_err(|error| {
            let hint = r#"a policy is TOML, such as memory = "1G" or allow-net = ["example.com"]"#;
            at(error.span().map_or(0, |span| span.start), Error::denied(error.message()).hint(hint))
        })?;
        let mut entries: Vec<_> = table.get_ref().iter().collect();
        // A later version's keys would only be reported as unknown.
        entries.sort_by_key(|(key, _)| (key.get_ref() != "version", key.span().start));
        let mut file = Self::default();
        let mut seen = Vec::new();
        for (key, value) in entries {
            let name = key.get_ref().replace('_', "-");
            if seen.contains(&name) {
                return Err(at(key.span().start, Error::denied(format!("{name} is set twice"))));
            }
            let value = Value { toml: value.get_ref(), folder };
            file.set_and_check(&name, &value).map_err(|error| at(key.span().start, error))?;
            seen.push(name);
        }
        Ok(file)
    }

    /// Sets a key, and checks all so far, so that an error can be blamed on that key's line.
    fn set_and_check(&mut self, name: &str, value: &Value<'_>) -> Result<()> {
        let key = name.parse().map_err(|_| unknown_key(name))?;
        self.set(key, value).map_err(|why| Error::denied(why).about(name))?;
        let mut settings = JobSettings::default();
        settings.apply(&self.patch)?;
        settings.policy.check()?;
        settings.packages.check()
    }

    fn set(&mut self, key: Key, value: &Value<'_>) -> Parsed<()> {
        let patch = &mut self.patch;
        match key {
            Key::Version => value.version()?,
            Key::Tier => patch.tier = Some(value.tier()?),
            Key::Native => patch.native = Some(value.native()?),
            Key::RequireKvm => patch.require_kvm = Some(value.one()?),
            Key::File => self.files = value.paths()?,
            Key::Dir => self.dir = Some(value.path()?),
            Key::Mount => self.mounts = value.paths()?,
            Key::Out => self.out = Some(value.path()?),
            Key::Hide => self.hide = value.many()?,
            Key::Show => self.show = value.many()?,
            Key::Env => patch.env.extend(value.variables()?),
            Key::Timeout => patch.timeout = Some(value.time()?),
            Key::CpuTime => patch.cpu_time = Some(value.time()?),
            Key::Memory => patch.memory = Some(value.one()?),
            Key::Disk => patch.disk = Some(value.one()?),
            Key::Inodes => patch.inodes = Some(value.one()?),
            Key::MaxOutput => patch.max_output = Some(value.one()?),
            Key::Pids => patch.pids = Some(value.one()?),
            Key::OpenFiles => patch.open_files = Some(value.one()?),
            Key::Cpus => patch.cpus = Some(value.one()?),
            Key::Lifetime => patch.lifetime = Some(value.time()?),
            Key::IdleTimeout => patch.idle_timeout = Some(value.time()?),
            Key::AllowNet => patch.allow_net = Some(value.texts_of::<Rule>()?),
            Key::Secret => patch.secret_grants = value.texts_of::<SecretGrant>()?,
            Key::MaxRequests => patch.max_requests = Some(value.one()?),
            Key::MaxTraffic => patch.max_traffic = Some(value.one()?),
            Key::Pip => patch.pip = value.many()?,
            Key::Npm => patch.npm = value.many()?,
            Key::Apt => patch.apt = value.many()?,
            Key::Template => patch.template = Some(value.one()?),
            Key::Packages => patch.packages = Some(value.word()?),
            Key::AllowPackage => patch.allow_package = value.many()?,
            Key::DenyPackage => patch.deny_package = value.many()?,
            Key::MinReleaseAge => patch.min_release_age = Some(value.time()?),
            Key::Approve => patch.approve = Some(value.word()?),
            Key::CeilingNet => patch.ceiling_net = value.texts_of::<Rule>()?,
            Key::CeilingPackage => patch.ceiling_package = value.many()?,
            Key::Audit => self.audit = Some(value.path()?),
        }
        Ok(())
    }
}

fn unknown_key(name: &str) -> Error {
    let hint: Hint = match nearest(name, 0.8) {
        Some(key) => format!("did you mean {key}?").into(),
        None => CommandHint::ListPolicyKeys.into(),
    };
    Error::denied(format!("unknown key {name:?}")).hint(hint)
}

/// Returns the key that is most like `name`, if its likeness, out of 1, is above `least`.
fn nearest(name: &str, least: f64) -> Option<&'static str> {
    let scores = Key::VARIANTS.iter().map(|key| (strsim::jaro_winkler(key, name), *key));
    let (score, key) = scores.max_by(|(first, _), (second, _)| first.total_cmp(second))?;
    (score > least).then_some(key)
}
