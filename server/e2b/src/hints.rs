//! Words each [`Hint`] for a user of E2B's SDKs, who has their calls and none of rung's options.

use rung_api::{Hint, Limit, LimitValue};

/// Returns `message`, followed by any hint in brackets, since E2B's errors have no field for one.
pub fn with_hint(message: String, hint: Option<&Hint>) -> String {
    match hint {
        Some(hint) => format!("{message} ({})", render(hint)),
        None => message,
    }
}

/// Returns `hint` in terms of E2B's SDKs.
pub fn render(hint: &Hint) -> String {
    match hint {
        Hint::Text(text) => text.clone(),
        Hint::Both(first, second) => format!("{}; {}", render(first), render(second)),
        Hint::HostDenied { address, why } => format!("{address} was denied: {}", render(why)),
        Hint::RaiseLimit { limit, current } => raise(*limit, *current),
        Hint::LimitReached { limit, value } => {
            format!("the sandbox hit its limit of {}", limit.describe(*value))
        }
        Hint::LimitRange { limit, least, most } => match create_field(*limit) {
            Some(field) => format!("give `{field}` a value from {least} to {most}"),
            None => ask_the_operator(&format!("set the key's `{limit}` from {least} to {most}")),
        },
        Hint::UncapOutput => "print less, or write the output to a file".into(),
        Hint::InstallPackage(name) => format!("install it with the command `pip install {name}`"),
        Hint::DeclarePackage { installer, name } => ask_the_operator(&format!(
            "add {name} to the key's `{installer}`, or set its `packages` to \"allow\""
        )),
        Hint::DeclarePackages | Hint::AllowDeclaredPackages => {
            ask_the_operator("allow those packages in the key's policy")
        }
        Hint::UpdateAptIndex => "run the command `apt-get update` as root first".into(),
        Hint::AllowHost(host) => format!("create the sandbox with {host} in `allow_out`"),
        Hint::AllowAddress(address) => {
            format!("its address is not public; create the sandbox with {address} in `allow_out`")
        }
        Hint::AllowWebSocket => "a WebSocket needs its whole host in `allow_out`".into(),
        Hint::KeepSecretOutOfEnv => {
            "leave it out of `envs`, which would show the sandbox its value".into()
        }
        Hint::PassValueAsFile => "upload large values with `files.write`".into(),
        Hint::PassDataAsFile => {
            "keep data out of the code, and upload it with `files.write`".into()
        }
        Hint::UnpinTier | Hint::UnpinTierToInstall | Hint::OmitTier => {
            ask_the_operator("remove `tier` from the key's policy")
        }
        Hint::StartInVm | Hint::RunOnceInVm | Hint::AvoidWasm => {
            ask_the_operator("set the key's `tier` to \"vm\"")
        }
        Hint::UseVmTier => ask_the_operator("remove `native` and `tier` from the key's policy"),
        Hint::OmitTemplate => "create the sandbox without a template".into(),
        Hint::ResumeFilesOnly => {
            "connect to the server that paused it, or resume it without its memory".into()
        }
        Hint::RestartContext(packages) => format!(
            "{}; call `restart_code_context`, which drops the variables and keeps files and installs",
            Hint::why_restart(packages)
        ),
        Hint::Operator(_)
        | Hint::Command(_)
        | Hint::ApproveWholeHost
        | Hint::ShrinkProgram
        | Hint::BuildDataPack
        | Hint::RunDoctor => format!("for the server's operator: {hint}"),
    }
}

/// Returns the field of a request to create a sandbox that sets `limit`, if there is one.
fn create_field(limit: Limit) -> Option<&'static str> {
    match limit {
        Limit::Memory => Some("memoryMB"),
        Limit::Cpus => Some("cpuCount"),
        // A sandbox's deadline stands in for both.
        Limit::Lifetime | Limit::IdleTimeout => Some("timeout"),
        Limit::CpuTime
        | Limit::Disk
        | Limit::Inodes
        | Limit::MaxOutput
        | Limit::MaxRequests
        | Limit::MaxTraffic
        | Limit::OpenFiles
        | Limit::Pids
        | Limit::Timeout => None,
    }
}

fn raise(limit: Limit, current: Option<LimitValue>) -> String {
    let advice = match create_field(limit) {
        Some(field) => format!("create the sandbox with a larger `{field}`"),
        None => ask_the_operator(&format!("raise the key's `{limit}`")),
    };
    match current {
        Some(value) => format!("the limit is {}; {advice}", limit.describe(value)),
        None => advice,
    }
}

fn ask_the_operator(change: &str) -> String {
    format!("ask the server's operator to {change}")
}

#[cfg(test)]
mod tests {
    use rung_api::ByteSize;
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn an_option_is_named_only_as_words_for_the_operator() {
        for hint in Hint::examples().into_iter().chain(Limit::iter().map(Hint::raise)) {
            let words = render(&hint);
            let for_client = words.split("for the server's operator: ").next().unwrap();
            for foreign in ["--", "`rung ", "RUNG_"] {
                assert!(!for_client.contains(foreign), "{hint:?}: {words}");
            }
        }
    }

    #[test]
    fn a_client_is_told_of_its_own_calls_and_fields() {
        for (hint, expected) in [
            (Hint::InstallPackage("pyyaml".into()), "`pip install pyyaml`"),
            (Hint::raise_from(Limit::Memory, ByteSize::mib(512)), "is 512M; create the sandbox"),
            (Hint::raise(Limit::Timeout), "operator to raise the key's `timeout`"),
            (Hint::from("no").and(Hint::AllowHost("a".into())), "no; create the sandbox with a in"),
            ("name a folder".into(), "it failed (name a folder)"),
        ] {
            let message = with_hint("it failed".into(), Some(&hint));
            assert!(message.contains(expected), "{message}");
        }
    }
}
