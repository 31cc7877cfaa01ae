//! Hints in the words of the HTTP API, which name a request's fields.

use rung_api::{Hint, Limit};

/// Words a hint for a caller of the HTTP API.
pub fn render(hint: &Hint) -> String {
    match hint {
        Hint::Text(text) | Hint::Operator(text) => text.clone(),
        // Only the operator can follow these, with the command.
        Hint::Command(_) | Hint::RunDoctor => hint.to_string(),
        Hint::Both(first, second) => format!("{}; {}", render(first), render(second)),
        Hint::RaiseLimit { limit, current: None } => format!("raise {}", setting(*limit)),
        Hint::RaiseLimit { limit, current: Some(value) } => {
            format!("raise {}, which is {value}", setting(*limit))
        }
        Hint::LimitReached { limit: limit @ Limit::OpenFiles, value } => {
            format!("the job hit a limit on open files; {} is {value}", setting(*limit))
        }
        Hint::LimitReached { limit, value } => {
            format!("the job hit its limit of {} ({})", limit.describe(*value), setting(*limit))
        }
        Hint::LimitRange { limit, least, most } => {
            format!("give {} a value from {least} to {most}", setting(*limit))
        }
        Hint::UncapOutput => "raise policy.max_output".into(),
        Hint::InstallPackage(name) => format!("install it with policy.pip {name}"),
        Hint::DeclarePackage { installer, name } => format!(
            "declare it with policy.{installer} {name}, or lift the limit with policy.packages allow"
        ),
        Hint::DeclarePackages => "declare them, or use policy.packages allow".into(),
        Hint::AllowDeclaredPackages => {
            "policy.packages declared would allow that, and nothing more".into()
        }
        Hint::UpdateAptIndex => {
            "run apt-get update, or lift the limit with policy.packages allow".into()
        }
        Hint::HostDenied { address, why } => format!("{address} was denied: {}", render(why)),
        Hint::AllowHost(rule) => format!("grant it with policy.allow_net {rule}"),
        Hint::AllowAddress(address) => {
            format!("its address is not public; grant that with policy.allow_net {address}")
        }
        Hint::AllowWebSocket => "a WebSocket needs a policy.allow_net rule without methods".into(),
        Hint::ApproveWholeHost => {
            "approval grants a whole host, so name only that; or use policy.allow_net".into()
        }
        Hint::KeepSecretOutOfEnv => {
            "leave it out of policy.env, which would show the job its value".into()
        }
        Hint::PassValueAsFile => "pass large values with files".into(),
        Hint::PassDataAsFile => "keep data out of the source, and grant it with files".into(),
        Hint::ShrinkProgram => "strip its debug information, and grant its data with files".into(),
        Hint::UnpinTier => "use policy.tier auto to let it climb to the VM".into(),
        Hint::UnpinTierToInstall => "run it once with policy.tier auto, or build a template".into(),
        Hint::StartInVm => "start it with policy.tier vm".into(),
        Hint::RunOnceInVm => "use policy.tier vm, where it runs only once".into(),
        Hint::AvoidWasm => "this is a fault in rung; until it is fixed, use policy.tier vm".into(),
        Hint::UseVmTier => {
            "the vm tier can: the operator can leave native and tier out of the key's policy".into()
        }
        Hint::BuildDataPack => {
            "wasm lacks the data pack, so this job needs Linux; the operator can \
                                build it with `rung setup --data-pack`"
                .into()
        }
        Hint::OmitTier => "leave policy.tier out".into(),
        Hint::OmitTemplate => "leave policy.template out".into(),
        Hint::ResumeFilesOnly => {
            "resume it where it was paused, or with `restart`, which keeps only its files".into()
        }
        Hint::RestartContext(packages) => format!(
            "{}; call the session's `restart` for this context, which drops the variables and \
             keeps files and installs",
            Hint::why_restart(packages)
        ),
    }
}

/// Returns where a limit is set: in a request if it can be, or else in the key's policy file.
fn setting(limit: Limit) -> String {
    match limit.request_field() {
        Some(field) => format!("policy.{field}"),
        None => format!("{limit} in the key's policy"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_hint_names_an_option_of_the_command_unless_it_is_about_the_command() {
        let is_about_it = |hint: &Hint| matches!(hint, Hint::Command(_) | Hint::BuildDataPack);
        for hint in Hint::examples().iter().filter(|hint| !is_about_it(hint)) {
            assert!(!render(hint).contains("--"), "{hint:?}");
        }
    }

    #[test]
    fn only_what_a_request_can_set_is_named_as_its_field() {
        let hint = Hint::raise(Limit::MaxOutput).and(Hint::raise(Limit::Inodes));
        assert_eq!(render(&hint), "raise policy.max_output; raise inodes in the key's policy");
    }
}
