//! What a model is told of the tools, and of what a key's sandboxes have.

use rung_api::TierName;
use rung_environment::{Kind, Package};
use rung_server::Key;

/// The tools' descriptions, with `{packages}`, `{programs}` and `{root}` for what differs by key.
const TOOLS: &str = include_str!("tools.json");
const PROGRAMS: &str =
    "git, curl, wget, gcc, make, jq, rg, patch, file, tree, zip, unzip, sqlite3, uv, node and npm";
const WASM_PROGRAMS: &str =
    "bash, coreutils, grep, sed, find, diff, awk, patch, tar, gzip, jq, python3 and node";
const TEMPLATE: &str = "The server's template decides what is installed.";

/// Returns the JSON of the tools, as they are for `key`.
pub fn for_key(key: &Key) -> String {
    TOOLS
        .replace("{packages}", &packages(key))
        .replace("{programs}", &programs(key))
        .replace("{root}", root(key))
}

fn packages(key: &Key) -> String {
    if key.has_template() {
        return TEMPLATE.into();
    }
    let is_usable = |package: &&'static Package| {
        key.top_tier() != TierName::Wasm
            || package.closure().iter().all(|required| required.kind() != Kind::Native)
    };
    let usable = rung_environment::wanted().into_iter().filter(is_usable);
    let names: Vec<_> = usable.map(|package| package.name).collect();
    format!("Installed: {}.", names.join(", "))
}

fn programs(key: &Key) -> String {
    if key.top_tier() == TierName::Wasm {
        format!("Only {WASM_PROGRAMS} run here, and nothing in the background.")
    } else if key.has_template() {
        TEMPLATE.into()
    } else {
        format!("{PROGRAMS} are installed.")
    }
}

fn root(key: &Key) -> &'static str {
    match key.top_tier() {
        TierName::Vm if key.has_template() => "install_packages can add Debian's packages.",
        TierName::Vm => "sudo and apt-get work.",
        _ => "There is no root, so no sudo and no Debian packages.",
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::Tool;
    use rung_scheduler::JobSettings;

    use super::*;

    /// The most characters that some models' APIs take in a tool's description.
    const MAX_DESCRIPTION: usize = 1024;

    fn described(tier: TierName) -> String {
        let mut settings = JobSettings::default();
        settings.tier = Some(tier);
        let tools: Vec<Tool> = serde_json::from_str(&for_key(&Key::new("k", settings))).unwrap();
        let texts = tools.into_iter().map(|tool| tool.description.unwrap());
        texts.inspect(|text| assert!(text.len() <= MAX_DESCRIPTION, "{text}")).collect()
    }

    #[test]
    fn the_descriptions_name_only_what_the_keys_tier_has() {
        let in_vm = described(TierName::Vm);
        assert!(rung_environment::wanted().iter().all(|package| in_vm.contains(package.name)));
        assert!(in_vm.contains("sudo and apt-get work") && !in_vm.contains('{'));
        assert!(described(TierName::Process).contains("no sudo"));
        let in_wasm = described(TierName::Wasm);
        assert!(in_wasm.contains("tabulate") && !in_wasm.contains("seaborn"));
    }
}
