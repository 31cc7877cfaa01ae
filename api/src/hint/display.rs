//! Hints in the words of the `rung` command.

use std::fmt;

use super::Hint;
use crate::Limit;

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Operator(text) => f.write_str(text),
            Self::Command(hint) => hint.fmt(f),
            Self::Both(first, second) => write!(f, "{first}; {second}"),
            Self::RaiseLimit { limit, current: None } => write!(f, "raise --{limit}"),
            Self::RaiseLimit { limit, current: Some(value) } => {
                write!(f, "raise --{limit}, which is {value}")
            }
            Self::LimitReached { limit: Limit::OpenFiles, value } => {
                write!(f, "the job hit a limit on open files; --open-files is {value}")
            }
            Self::LimitReached { limit, value } => {
                write!(f, "the job hit its limit of {} (--{limit})", limit.describe(*value))
            }
            Self::LimitRange { limit, least, most } => {
                write!(f, "give --{limit} a value from {least} to {most}")
            }
            Self::UncapOutput => f.write_str("raise --max-output, or leave it out"),
            Self::InstallPackage(name) => write!(f, "install it with --pip {name}"),
            Self::DeclarePackage { installer, name } => write!(
                f,
                "declare it with --{installer} {name}, or lift the limit with --packages allow"
            ),
            Self::DeclarePackages => f.write_str("declare them, or use --packages allow"),
            Self::AllowDeclaredPackages => {
                f.write_str("--packages declared would allow that, and nothing more")
            }
            Self::UpdateAptIndex => {
                f.write_str("run apt-get update, or lift the limit with --packages allow")
            }
            Self::HostDenied { address, why } => write!(f, "{address} was denied: {why}"),
            Self::AllowHost(rule) => write!(f, "grant it with --allow-net {rule}"),
            Self::AllowAddress(address) => {
                write!(f, "its address is not public; grant that with --allow-net {address}")
            }
            Self::AllowWebSocket => {
                f.write_str("a WebSocket needs an --allow-net rule without methods")
            }
            Self::ApproveWholeHost => {
                f.write_str("approval grants a whole host, so name only that; or use --allow-net")
            }
            Self::KeepSecretOutOfEnv => {
                f.write_str("leave it out of --env, which would show the job its value")
            }
            Self::PassValueAsFile => f.write_str("pass large values with --file"),
            Self::PassDataAsFile => {
                f.write_str("keep data out of the source, and grant it with --file")
            }
            Self::ShrinkProgram => {
                f.write_str("strip its debug information, and grant its data with --file")
            }
            Self::UnpinTier => f.write_str("use --tier auto to let it climb to the VM"),
            Self::UnpinTierToInstall => {
                f.write_str("run it once with --tier auto, or build a template")
            }
            Self::StartInVm => f.write_str("start it with --tier vm"),
            Self::RunOnceInVm => f.write_str("use --tier vm, where it runs only once"),
            Self::AvoidWasm => {
                f.write_str("this is a fault in rung; until it is fixed, use --tier vm")
            }
            Self::UseVmTier => f.write_str("the vm tier can: leave --native and --tier out"),
            Self::BuildDataPack => f.write_str(
                "wasm lacks the data pack, so this job needs Linux; `rung setup --data-pack` builds it",
            ),
            Self::OmitTier => f.write_str("leave --tier out"),
            Self::OmitTemplate => f.write_str("leave --template out"),
            Self::ResumeFilesOnly => f.write_str(
                "resume it where it was paused, or with --restart, which keeps only its files",
            ),
            Self::RunDoctor => f.write_str("`rung doctor` checks this host"),
            Self::RestartContext(packages) => write!(
                f,
                "{}; run `%restart` as a cell of its own, which drops the variables and keeps \
                 files and installs",
                Self::why_restart(packages)
            ),
        }
    }
}
