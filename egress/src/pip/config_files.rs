//! pip's configuration files, for a host that has no pip to read them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::host::HostQuery;
use crate::text;

/// Returns the files' settings by `section.option`, as `pip config list` would show them.
pub(super) fn read(query: &mut HostQuery<'_>) -> BTreeMap<String, String> {
    let mut configuration = BTreeMap::new();
    // A relative path would lead into the current folder, which may hold a job's files.
    for path in paths(query).into_iter().filter(|path| path.is_absolute()) {
        parse(&text::read_setting_file(&path), &mut configuration);
        query.watch(path);
    }
    configuration
}

/// Returns the files in pip's order, in which a later one overrides an earlier.
fn paths(query: &HostQuery<'_>) -> Vec<PathBuf> {
    let settings = query.settings;
    let named = settings.get("PIP_CONFIG_FILE").map(PathBuf::from);
    if named.as_ref().is_some_and(|path| path.as_os_str() == "/dev/null") {
        return Vec::new();
    }
    let folders = settings.text("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    let mut paths: Vec<_> =
        std::env::split_paths(&folders).map(|folder| folder.join("pip/pip.conf")).collect();
    paths.push("/etc/pip.conf".into());
    if !named.as_ref().is_some_and(|path| path.exists()) {
        let home = settings.text("XDG_CONFIG_HOME").unwrap_or_else(|| "~/.config".into());
        paths.push(settings.expand_home("~/.pip/pip.conf"));
        paths.push(settings.expand_home(home).join("pip/pip.conf"));
    }
    paths.extend(named);
    paths
}

fn parse(text: &str, configuration: &mut BTreeMap<String, String>) {
    let mut section = "";
    let mut last_key = None;
    for line in text.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let is_indented = line.starts_with([' ', '\t']);
        if let Some(value) = last_key.as_ref().and_then(|key| configuration.get_mut(key))
            && is_indented
        {
            *value = format!("{value} {content}").trim().to_owned();
        } else if let Some(name) = content.strip_prefix('[') {
            section = name.trim_end_matches(']');
            last_key = None;
        } else if let Some((option, value)) = content.split_once(['=', ':']) {
            let option = option.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
            let key = format!("{section}.{option}");
            configuration.insert(key.clone(), value.trim().to_owned());
            last_key = (!is_indented).then_some(key);
        }
    }
}
