//! What a job's settings can ask for that an interpreter in wasm cannot give, whatever the code does.

use rung_tiers::{ByteSize, JobSettings, Need, Packages, UnmetNeed};
use rung_wasm_recipes::Engine;
use rung_wasm_runtimes::MAX_MEMORY;
use rung_wire::layout::is_read_at_start;

const TEMPLATE: &str = "a template needs a VM";

/// Returns the first thing in `settings` that rules `engine` out.
pub fn unmet_need(engine: Engine, settings: &JobSettings) -> Option<UnmetNeed> {
    let takes_pip = engine == Engine::Python;
    let may_be_pure = takes_pip && settings.packages.are_pips();
    if !may_be_pure && settings.needs_install() {
        return Some(installer(&settings.packages));
    }
    if let Some(template) = &settings.template {
        let reason = if takes_pip { template.linux_only_reason() } else { Some(TEMPLATE) };
        if let Some(reason) = reason {
            return Some(UnmetNeed::new(Need::Installer, reason));
        }
    }
    if engine == Engine::JavaScript && settings.terminal.is_some() {
        return Some(UnmetNeed::new(Need::Terminal, "a terminal needs node"));
    }
    if let Some(unmet) = memory(settings) {
        return Some(unmet);
    }
    // The interpreter in wasm had started before the job's environment variables were known.
    let (is_read, interpreter): (fn(&str) -> bool, _) = match engine {
        Engine::Python => (is_read_at_start, "Python"),
        Engine::JavaScript => (is_read_by_node, "node"),
    };
    let name = settings.policy.env.keys().find(|name| is_read(name))?;
    let reason = format!("the variable {name} needs a newly started {interpreter}");
    Some(UnmetNeed::new(Need::Other, reason))
}

/// Returns the need of a job that may have more memory than wasm can address.
pub fn memory(settings: &JobSettings) -> Option<UnmetNeed> {
    let memory = settings.policy.memory;
    let reason = || format!("{memory} of memory needs 64-bit addresses");
    (memory > ByteSize(MAX_MEMORY)).then(|| UnmetNeed::new(Need::Memory, reason()))
}

/// Returns the need of a job whose packages only a Linux tier can install.
pub fn installer(packages: &Packages) -> UnmetNeed {
    let installers = packages.installers().join(" and ");
    UnmetNeed::new(Need::Installer, format!("installing {packages} needs {installers}"))
}

/// Whether node reads this environment variable as it starts.
fn is_read_by_node(name: &str) -> bool {
    ["TZ", "FORCE_COLOR"].contains(&name)
        || ["NODE_", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(settings: &mut JobSettings, name: &str) {
        settings.policy.env.insert(name.into(), "1".into());
    }

    #[test]
    fn settings_alone_can_rule_wasm_out() {
        use Engine::{JavaScript, Python};
        type Change = fn(&mut JobSettings);
        let npm: Change = |settings| settings.packages.npm = vec!["lodash".into()];
        let pip: Change = |settings| settings.packages.pip = vec!["rich".into()];
        let cases: [(_, Change, _); 9] = [
            (Python, npm, Some((Need::Installer, "installing lodash needs npm"))),
            (Python, pip, None),
            (JavaScript, pip, Some((Need::Installer, "installing rich needs pip"))),
            (
                Python,
                |settings| settings.policy.memory = ByteSize::mib(8192),
                Some((Need::Memory, "8G of memory needs 64-bit addresses")),
            ),
            (
                Python,
                |settings| set(settings, "TZ"),
                Some((Need::Other, "the variable TZ needs a newly started Python")),
            ),
            (
                JavaScript,
                |settings| set(settings, "NODE_ENV"),
                Some((Need::Other, "the variable NODE_ENV needs a newly started node")),
            ),
            (Python, |settings| set(settings, "NODE_ENV"), None),
            (Python, |settings| set(settings, "TZAR"), None),
            (Python, |_| {}, None),
        ];
        for (engine, change, expected) in cases {
            let mut settings = JobSettings::default();
            change(&mut settings);
            let expected = expected.map(|(need, reason)| UnmetNeed::new(need, reason));
            assert_eq!(unmet_need(engine, &settings), expected);
        }
    }
}
