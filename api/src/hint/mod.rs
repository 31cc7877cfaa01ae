//! What a user can do about an error, as data that each front end puts into its own words.

mod command;
mod display;

pub use self::command::CommandHint;
use crate::{ByteSize, Limit, LimitValue};

/// What the user can do about an error.
///
/// `Display` words a hint for whoever runs rung, with the names of the command's options. A front
/// end whose users have other controls matches on every variant, so that a new one cannot be missed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::EnumCount))]
pub enum Hint {
    /// Advice that is right in every front end. It never names an option.
    Text(String),
    /// Advice that only whoever runs rung can follow, such as setting an environment variable.
    Operator(String),
    /// Advice about an option or a subcommand that only the `rung` command has.
    Command(CommandHint),
    /// Two hints in order, of which the first may be a cause. See [`Hint::and`].
    Both(Box<Hint>, Box<Hint>),
    /// Raise a limit.
    RaiseLimit {
        /// The limit that was reached.
        limit: Limit,
        /// The limit's present value, where the message does not have it.
        current: Option<LimitValue>,
    },
    /// The job reached a limit, which may be why it failed.
    LimitReached {
        /// The limit that was reached.
        limit: Limit,
        /// The limit's value.
        value: LimitValue,
    },
    /// Give a limit a value within its range.
    LimitRange {
        /// The limit that is out of range.
        limit: Limit,
        /// The lowest value that is allowed.
        least: LimitValue,
        /// The highest value that is allowed.
        most: LimitValue,
    },
    /// Raise or remove the limit that cut streamed output.
    UncapOutput,
    /// Install the Python package with this name, which has the module that was missing.
    InstallPackage(String),
    /// Declare a package that is not well known, or allow every package.
    DeclarePackage {
        /// `pip`, `npm` or `apt`.
        installer: &'static str,
        /// The package that was refused.
        name: String,
    },
    /// Declare the packages that the job installs, or allow every package.
    DeclarePackages,
    /// Let the job have its declared packages, though it may have none.
    AllowDeclaredPackages,
    /// Fetch Debian's index before a package, or allow every package.
    UpdateAptIndex,
    /// The proxy refused a host, which may be why the job failed.
    HostDenied {
        /// The `HOST:PORT` that the proxy refused.
        address: String,
        /// Why it did, and what would grant the host.
        why: Box<Hint>,
    },
    /// Add this rule to the allowlist. It is quoted for a shell, if it needs that.
    AllowHost(String),
    /// Add this address, which is not public, to the allowlist.
    AllowAddress(String),
    /// Allow a host for every method, as a WebSocket needs.
    AllowWebSocket,
    /// Name only a host in a ceiling, with no method or path.
    ApproveWholeHost,
    /// Do not also pass a secret as an environment variable.
    KeepSecretOutOfEnv,
    /// Pass a large value as a file, and not as an environment variable.
    PassValueAsFile,
    /// Move data from the source into a file.
    PassDataAsFile,
    /// Make a WASI program smaller.
    ShrinkProgram,
    /// Let a job that is pinned to a tier climb.
    UnpinTier,
    /// Let a job that is pinned to wasm install its packages once.
    UnpinTierToInstall,
    /// Start in the VM, since the job cannot climb there.
    StartInVm,
    /// Start in the VM, since the job does not repeat its output when it climbs.
    RunOnceInVm,
    /// Start in the VM, to get around a fault in rung's wasm tier.
    AvoidWasm,
    /// Use the VM in place of another Linux tier.
    UseVmTier,
    /// Name no tier.
    OmitTier,
    /// Name no template.
    OmitTemplate,
    /// Resume a session on the host that paused it, or else with only its files.
    ResumeFilesOnly,
    /// Check the host.
    RunDoctor,
    /// Restart the cell's context. It had loaded these Python packages, or a library had looked for
    /// them, before they were installed. They are named as `import` names them.
    RestartContext(Vec<String>),
    /// Build the data pack, for want of which the work could not stay in wasm.
    BuildDataPack,
}

impl Hint {
    /// Returns the hint to raise `limit`.
    pub fn raise(limit: Limit) -> Self {
        Self::RaiseLimit { limit, current: None }
    }

    /// Returns the hint to raise `limit`, which is now `current`.
    pub fn raise_from(limit: Limit, current: impl Into<LimitValue>) -> Self {
        Self::RaiseLimit { limit, current: Some(current.into()) }
    }

    /// Returns the hint that the job reached `limit`, which is `value`.
    pub fn reached(limit: Limit, value: impl Into<LimitValue>) -> Self {
        Self::LimitReached { limit, value: value.into() }
    }

    /// Returns advice that only whoever runs rung can follow.
    pub fn operator(advice: impl Into<String>) -> Self {
        Self::Operator(advice.into())
    }

    /// Returns this hint followed by `next`.
    #[must_use]
    pub fn and(self, next: impl Into<Self>) -> Self {
        Self::Both(Box::new(self), Box::new(next.into()))
    }

    /// Returns why [`RestartContext`](Self::RestartContext) is needed, in words for any front end.
    pub fn why_restart(packages: &[String]) -> String {
        let (was, it) = if packages.len() == 1 { ("was", "it") } else { ("were", "them") };
        let names = packages.join(", ");
        format!("{names} {was} installed after the interpreter had imported or looked for {it}")
    }

    /// Returns this hint, or each of those that it joins.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Both(first, second) => [first.parts(), second.parts()].concat(),
            single => vec![single],
        }
    }

    /// Returns a hint of every variant, for the tests of a front end's wording.
    pub fn examples() -> Vec<Self> {
        vec![
            Self::Text("name a folder".into()),
            Self::Operator("set RUNG_HOME to another folder".into()),
            Self::Command(CommandHint::UseDir),
            Self::from("it failed").and(Self::UnpinTier),
            Self::raise(Limit::Timeout),
            Self::raise_from(Limit::Memory, ByteSize::mib(512)),
            Self::reached(Limit::Disk, ByteSize::mib(1024)),
            Self::reached(Limit::OpenFiles, 4096_u32),
            Self::LimitRange { limit: Limit::Cpus, least: 1_u8.into(), most: 32_u8.into() },
            Self::UncapOutput,
            Self::InstallPackage("pyyaml".into()),
            Self::DeclarePackage { installer: "npm", name: "left-pad".into() },
            Self::DeclarePackages,
            Self::AllowDeclaredPackages,
            Self::UpdateAptIndex,
            Self::HostDenied {
                address: "example.com:443".into(),
                why: Box::new(Self::AllowHost("example.com".into())),
            },
            Self::AllowHost("example.com".into()),
            Self::AllowAddress("192.0.2.1:80".into()),
            Self::AllowWebSocket,
            Self::ApproveWholeHost,
            Self::KeepSecretOutOfEnv,
            Self::PassValueAsFile,
            Self::PassDataAsFile,
            Self::ShrinkProgram,
            Self::UnpinTier,
            Self::UnpinTierToInstall,
            Self::StartInVm,
            Self::RunOnceInVm,
            Self::AvoidWasm,
            Self::UseVmTier,
            Self::OmitTier,
            Self::OmitTemplate,
            Self::ResumeFilesOnly,
            Self::RunDoctor,
            Self::RestartContext(vec!["pandas".into(), "pyarrow".into()]),
            Self::BuildDataPack,
        ]
    }
}

impl From<&str> for Hint {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Hint {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<CommandHint> for Hint {
    fn from(hint: CommandHint) -> Self {
        Self::Command(hint)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use strum::EnumCount;

    use super::*;

    #[test]
    fn every_variant_has_an_example() {
        let variants: HashSet<_> = Hint::examples().iter().map(std::mem::discriminant).collect();
        assert_eq!(variants.len(), Hint::COUNT);
    }
}
