//! Words each [`Hint`] for a model, which has the tools and none of rung's options.

use rung_api::{Hint, Limit, LimitValue};

/// Returns `hint` as a note that tells the model what to do next.
pub fn next_step(hint: &Hint) -> String {
    format!("Next: {}.", render(hint))
}

/// Returns `hint` in terms that a model can act on.
pub fn render(hint: &Hint) -> String {
    match hint {
        Hint::Text(text) => text.clone(),
        Hint::Both(first, second) => format!("{}; {}", render(first), render(second)),
        Hint::HostDenied { address, why } => format!("{address} was denied: {}", render(why)),
        Hint::RaiseLimit { limit, current } => stay_within(*limit, *current),
        Hint::LimitReached { limit, value } => format!(
            "the job hit its limit of {}; use less, or free what you no longer need",
            limit.describe(*value)
        ),
        Hint::LimitRange { limit: Limit::Timeout, least, most } => {
            format!("pass a `timeout` from {least} to {most}")
        }
        Hint::UncapOutput => "print less, or write the output to a file".into(),
        Hint::InstallPackage(name) => {
            format!(r#"call install_packages with {{"pip": ["{name}"]}}, and run the code again"#)
        }
        Hint::UpdateAptIndex => "install Debian's packages with install_packages".into(),
        Hint::PassValueAsFile | Hint::PassDataAsFile => {
            "save the data with write_file, and have the code read that file".into()
        }
        Hint::UnpinTier => "this server runs only Python, JavaScript, bash and the common GNU tools, with no \
                            other programs, background processes, threads, sockets or installs; do it \
                            that way"
            .into(),
        Hint::RunOnceInVm => {
            "import socket in a call of its own, and then run the code again".into()
        }
        Hint::RestartContext(packages) => format!(
            "{}; call restart_interpreter, and then define your variables again",
            Hint::why_restart(packages)
        ),
        Hint::BuildDataPack => {
            format!("go on as you are. If the user finds this slow, tell them: {hint}")
        }
        Hint::Operator(_)
        | Hint::Command(_)
        | Hint::LimitRange { .. }
        | Hint::DeclarePackage { .. }
        | Hint::DeclarePackages
        | Hint::AllowDeclaredPackages
        | Hint::AllowHost(_)
        | Hint::AllowAddress(_)
        | Hint::AllowWebSocket
        | Hint::ApproveWholeHost
        | Hint::KeepSecretOutOfEnv
        | Hint::ShrinkProgram
        | Hint::UnpinTierToInstall
        | Hint::StartInVm
        | Hint::AvoidWasm
        | Hint::UseVmTier
        | Hint::OmitTier
        | Hint::OmitTemplate
        | Hint::ResumeFilesOnly
        | Hint::RunDoctor => tell_the_user(hint),
    }
}

/// Returns what a model can do about a limit that it has reached. It can raise only the timeout.
fn stay_within(limit: Limit, current: Option<LimitValue>) -> String {
    let advice = match limit {
        Limit::Timeout => return "pass a larger `timeout`, or do less in one call".into(),
        Limit::Lifetime | Limit::IdleTimeout => return "call again, to get a new session".into(),
        Limit::CpuTime | Limit::Cpus => "do less in one call",
        Limit::Memory => "work on smaller pieces, or delete large variables",
        Limit::Disk | Limit::Inodes => "delete files that you no longer need",
        Limit::MaxOutput => "print less, or write the output to a file",
        Limit::OpenFiles => "close files that you no longer need",
        Limit::Pids => "run fewer processes and threads at once",
        Limit::MaxRequests | Limit::MaxTraffic => return tell_the_user(&Hint::raise(limit)),
    };
    match current {
        Some(value) => format!("the limit is {}, so {advice}", limit.describe(value)),
        None => advice.into(),
    }
}

/// Passes `hint` on in the command's words, which the user who started rung can follow.
fn tell_the_user(hint: &Hint) -> String {
    format!("only the user can change this, in rung's options. Do without, or tell them: {hint}")
}

#[cfg(test)]
mod tests {
    use rung_api::ByteSize;
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn an_option_is_named_only_as_words_for_the_user() {
        for hint in Hint::examples().into_iter().chain(Limit::iter().map(Hint::raise)) {
            let words = render(&hint);
            let for_model = words.split("tell them: ").next().unwrap();
            for foreign in ["--", "`rung ", "RUNG_"] {
                assert!(!for_model.contains(foreign), "{hint:?}: {words}");
            }
        }
    }

    #[test]
    fn a_model_is_told_what_it_can_do_itself() {
        let denied = Hint::HostDenied {
            address: "a:443".into(),
            why: Box::new(Hint::AllowHost("a".into())),
        };
        for (hint, expected) in [
            (Hint::InstallPackage("pyyaml".into()), r#"install_packages with {"pip": ["pyyaml"]}"#),
            (Hint::raise_from(Limit::Memory, ByteSize::mib(512)), "the limit is 512M"),
            (Hint::raise(Limit::Timeout), "a larger `timeout`"),
            (Hint::reached(Limit::Disk, ByteSize::mib(1024)), "limit of 1G; use less"),
            (Hint::UnpinTier, "only Python, JavaScript, bash"),
            (denied.clone(), "a:443 was denied: only the user can"),
            (Hint::raise(Limit::Timeout).and(denied), "tell them: grant it with --allow-net a"),
            ("name a folder".into(), "Next: name a folder."),
        ] {
            let note = next_step(&hint);
            assert!(note.contains(expected), "{note}");
        }
    }
}
