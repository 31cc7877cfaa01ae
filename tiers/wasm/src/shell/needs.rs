//! What a job's settings can ask for that processes in wasm cannot give, whatever they run.

use rung_tiers::{JobSettings, Need, UnmetNeed};

use crate::interpreter::needs::{installer, memory};

/// What the names of the variables start with that Linux's loader and its C library act on.
const READ_BY_GLIBC: [&str; 5] = ["GCONV_PATH", "GLIBC_", "LD_", "LOCPATH", "MALLOC_"];

/// Returns the first thing in `settings` that rules the shell out.
pub fn unmet_need(settings: &JobSettings) -> Option<UnmetNeed> {
    // An install may add programs, and a template may have any others.
    if settings.needs_install() {
        return Some(installer(&settings.packages));
    }
    if settings.template.is_some() {
        return Some(UnmetNeed::new(Need::Installer, "a template needs a VM"));
    }
    if settings.terminal.is_some() {
        return Some(UnmetNeed::new(Need::Terminal, "a terminal needs Linux"));
    }
    let is_read = |name: &&String| READ_BY_GLIBC.iter().any(|start| name.starts_with(start));
    match settings.policy.env.keys().find(is_read) {
        Some(name) => Some(UnmetNeed::new(Need::Other, format!("the variable {name} needs Linux"))),
        None => memory(settings),
    }
}

#[cfg(test)]
mod tests {
    use rung_tiers::{ByteSize, Window};

    use super::*;

    #[test]
    fn settings_alone_can_rule_the_shell_out() {
        type Change = fn(&mut JobSettings);
        let terminal: Change = |settings| {
            settings.terminal = Some(tokio::sync::watch::channel(Window { rows: 1, columns: 1 }).1);
        };
        let cases: [(Change, _); 5] = [
            (|it| it.packages.pip = vec!["xxhash".into()], Some("installing xxhash needs pip")),
            (terminal, Some("a terminal needs Linux")),
            (
                |it| it.policy.env.extend([("LD_PRELOAD".into(), "a.so".into())]),
                Some("the variable LD_PRELOAD needs Linux"),
            ),
            (
                |it| it.policy.memory = ByteSize::mib(8192),
                Some("8G of memory needs 64-bit addresses"),
            ),
            (|it| it.policy.env.extend([("OLD_PATH".into(), "a".into())]), None),
        ];
        for (change, expected) in cases {
            let mut settings = JobSettings::default();
            change(&mut settings);
            assert_eq!(unmet_need(&settings).map(|unmet| unmet.reason).as_deref(), expected);
        }
    }
}
