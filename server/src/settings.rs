//! What a caller may ask of a job's policy.

use std::collections::BTreeMap;
use std::time::Duration;

use rung_scheduler::{ByteSize, parse_duration};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::Fault;

/// Each setting is named as in a policy file. One that is left out is the key's own.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Policy)]
pub struct Settings {
    /// Where to run. A named tier never climbs.
    pub tier: Option<TierChoice>,
    /// The wall time of the job, or of each cell and foreground command.
    pub timeout: Option<Time>,
    /// The processor time, likewise.
    pub cpu_time: Option<Time>,
    /// How long a session lasts, from when it is started or resumed.
    pub lifetime: Option<Time>,
    /// How long a session waits for its next request.
    pub idle_timeout: Option<Time>,
    /// The job's own memory.
    pub memory: Option<Size>,
    /// What it may write to files.
    pub disk: Option<Size>,
    /// What is kept of each output stream.
    pub max_output: Option<Size>,
    /// Its processes and threads.
    pub pids: Option<u32>,
    /// Its VM's processors.
    pub cpus: Option<u8>,
    /// Its variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Python packages to install first.
    #[serde(default)]
    pub pip: Vec<String>,
    /// npm packages, likewise.
    #[serde(default)]
    pub npm: Vec<String>,
    /// Debian packages, likewise.
    #[serde(default)]
    pub apt: Vec<String>,
    /// One of the server's templates.
    pub template: Option<String>,
    /// What it may install.
    pub packages: Option<Access>,
    /// The hosts that it may reach, in place of those that the key grants.
    pub allow_net: Option<Vec<String>>,
    /// Values that the job never sees, and that are sent for it.
    #[serde(default)]
    pub secrets: Vec<Secret>,
    /// Whether a new host or package is refused, or put to the caller.
    pub approve: Option<Approve>,
}

impl Settings {
    /// A session keeps several copies of them, and each package's name is compared with many.
    pub(crate) fn check_size(&self) -> Result<(), Fault> {
        let lists = [&self.pip, &self.npm, &self.apt].into_iter().chain(&self.allow_net);
        let secrets = self.secrets.iter().flat_map(|it| [&it.name, &it.host, &it.value]);
        let variables = self.env.iter().flat_map(|(name, value)| [name, value]);
        let texts = lists.clone().flatten().chain(secrets).chain(variables);
        let longest = lists.map(Vec::len).fold(self.secrets.len(), usize::max);
        match longest > 256
            || texts.map(|text| text.len() + size_of::<String>()).sum::<usize>() > 128 << 10
        {
            true => {
                Err(Fault::too_large("a policy can have 256 entries in each list, and 128K in all"))
            }
            false => Ok(()),
        }
    }
}

/// Where to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TierChoice {
    /// In wasm until it needs more.
    Auto,
    /// Only in wasm.
    Wasm,
    /// In the tier that the key climbs to, which is usually a VM.
    Vm,
}

/// What a job may install.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Anything.
    Allow,
    /// What its policy names.
    Declared,
    /// Nothing.
    Deny,
}

/// Who grants more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approve {
    /// Nobody.
    Strict,
    /// The caller, as far as its key's ceiling.
    Ask,
}

/// The job sees a placeholder in the variable `name`, and requests to `host` get `value` for it.
#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    /// The variable.
    pub name: String,
    /// `HOST` or `HOST:PORT`.
    pub host: String,
    /// It is never stored.
    pub value: String,
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.host)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Amount {
    Number(f64),
    Text(String),
}

impl Amount {
    fn text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

/// Seconds, or a string such as `2m`.
#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "Amount")]
#[schema(value_type = Amount)]
pub struct Time(pub Duration);

/// Bytes, or a string such as `512M`.
#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "Amount")]
#[schema(value_type = Amount)]
pub struct Size(pub ByteSize);

impl TryFrom<Amount> for Time {
    type Error = &'static str;

    fn try_from(amount: Amount) -> Result<Self, Self::Error> {
        parse_duration(&amount.text()).map(Self)
    }
}

impl TryFrom<Amount> for Size {
    type Error = String;

    fn try_from(amount: Amount) -> Result<Self, Self::Error> {
        amount.text().parse::<ByteSize>().map(Self).map_err(|why| why.to_string())
    }
}
