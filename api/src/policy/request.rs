//! The values of a request's `policy`, which has fewer choices than the operator has.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;

use super::{ApprovalMode, PackageAccess, TierChoice};
use crate::{ByteSize, TierName, parse_duration};

/// Reads an optional field in its JSON form, and converts it.
pub(super) fn read<'de, Json, T, D>(field: D) -> Result<Option<T>, D::Error>
where
    Json: Deserialize<'de> + Into<T>,
    D: Deserializer<'de>,
{
    Ok(Option::<Json>::deserialize(field)?.map(Into::into))
}

/// Where to run.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = TierChoice)]
pub(super) enum Tier {
    /// In wasm until the job needs more.
    Auto,
    /// Only in wasm.
    Wasm,
    /// In the tier that the key climbs to, which is usually a VM.
    Vm,
}

impl From<Tier> for TierChoice {
    fn from(tier: Tier) -> Self {
        match tier {
            Tier::Auto => Self::Auto,
            Tier::Wasm => Self::Pinned(TierName::Wasm),
            Tier::Vm => Self::Pinned(TierName::Vm),
        }
    }
}

/// What a job may install.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Access {
    /// Anything.
    Allow,
    /// What its policy names.
    Declared,
    /// Nothing.
    Deny,
}

impl From<Access> for PackageAccess {
    fn from(access: Access) -> Self {
        match access {
            Access::Allow => Self::Allow,
            Access::Declared => Self::Declared,
            Access::Deny => Self::Deny,
        }
    }
}

/// Who grants more.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Approve {
    /// Nobody.
    Strict,
    /// The caller, as far as its key's ceiling.
    Ask,
}

impl From<Approve> for ApprovalMode {
    fn from(approve: Approve) -> Self {
        match approve {
            Approve::Strict => Self::Strict,
            Approve::Ask => Self::Ask,
        }
    }
}

/// The job sees a placeholder in the environment variable `name`, and requests to `host` get `value`
/// in its place.
#[derive(Clone, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    /// The environment variable.
    pub name: String,
    /// `HOST` or `HOST:PORT`.
    pub host: String,
    /// The value, which is never stored.
    pub value: String,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name.escape_debug(), self.host.escape_debug())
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

impl TryFrom<Amount> for Time {
    type Error = &'static str;

    fn try_from(amount: Amount) -> Result<Self, Self::Error> {
        parse_duration(&amount.text()).map(Self)
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        time.0
    }
}

/// Bytes, or a string such as `512M`.
#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "Amount")]
#[schema(value_type = Amount)]
pub struct Size(pub ByteSize);

impl TryFrom<Amount> for Size {
    type Error = &'static str;

    fn try_from(amount: Amount) -> Result<Self, Self::Error> {
        amount.text().parse().map(Self)
    }
}

impl From<Size> for ByteSize {
    fn from(size: Size) -> Self {
        size.0
    }
}
