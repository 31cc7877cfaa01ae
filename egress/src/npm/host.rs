//! Asking the host's own npm how it is set up.

use std::collections::BTreeMap;

use serde_json::Value;

use super::npmrc::Npmrc;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::host::HostQuery;
use crate::location::{Credentials, Location, NetworkSettings, Roots, Server};

const LINE: &str = "npm config list --json";

/// Finds the registries that `npm install` would use on the host, outside any project. `own` takes
/// the place of the general one, and of no scope's.
pub(crate) async fn locate(
    query: &mut HostQuery<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    let shown = ask(query).await;
    let shown = query.tolerate_failure(shown)?;
    let has_npm = shown.is_some();
    let npmrc = settings(query, shown.unwrap_or_default());

    let opted_in = query.settings.opted_in(Ecosystem::Npm);
    let with_token = |mut server: Server| {
        if server.credentials == Credentials::None {
            server.credentials = npmrc.credentials(&server.url).only_if(opted_in);
        }
        server
    };
    let registry = match (own, npmrc.get("registry")) {
        (Some(own), _) => own,
        (None, Some(text)) => query.server("npm's registry", text)?,
        (None, None) if has_npm => return Err(query.failed(LINE, "it shows no registry")),
        (None, None) => query.recorded(|public| public.npm).ok_or_else(|| query.not_recorded())?,
    };
    let mut location = Location::new(with_token(registry), network_settings(&npmrc));
    // Without these, a private package's name would be asked of the public registry.
    for key in npmrc.0.keys().filter(|key| key.starts_with('@')) {
        if let Some((scope, text)) = key.strip_suffix(":registry").zip(npmrc.get(key)) {
            let registry = query.other_server(&format!("npm's {key}"), text)?;
            location.scopes.insert(scope.into(), with_token(registry));
        }
    }
    Ok(location)
}

/// Returns the settings that npm shows, or `None` if the host has no npm.
async fn ask(query: &mut HostQuery<'_>) -> Result<Option<BTreeMap<String, String>>, Failure> {
    let Some(npm) = query.find("npm") else { return Ok(None) };
    // Where node is decides where npm's global file is.
    query.find("node");
    query.watch_variables(&["PREFIX", "DESTDIR"]);
    let scratch = query.scratch()?;
    let mut command = query.command(&npm);
    // `--global` keeps any project's file out, and the notifier would call the registry.
    command.args(["config", "list", "--json", "--global", "--no-update-notifier"]);
    command.arg("--cache").arg(scratch.path()).arg("--logs-dir").arg(scratch.path());
    let listing = query.run(LINE, &mut command).await.stdout?;
    let listing: BTreeMap<String, Value> =
        serde_json::from_str(&listing).map_err(|_| query.failed(LINE, "it printed no JSON"))?;

    let entry = |(key, value): (String, Value)| match value {
        Value::String(text) => Some((key, text)),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            let text = items.join(if key == "ca" { "\n" } else { "," });
            Some((key, text))
        }
        _ => None,
    };
    Ok(Some(listing.into_iter().filter_map(entry).collect()))
}

/// Returns npm's settings: those that it has `shown`, over those that only its variables and files
/// have.
fn settings(query: &mut HostQuery<'_>, shown: BTreeMap<String, String>) -> Npmrc {
    let mut npmrc = Npmrc::from_variables(query);
    npmrc.0.extend(shown);
    let user = query.settings.expand_home(npmrc.get("userconfig").unwrap_or("~/.npmrc"));
    let global = npmrc.get("globalconfig").map(|path| query.settings.expand_home(path));
    // The program is a link to `bin/npm-cli.js` in npm's own folder.
    let program = query.find("npm").and_then(|npm| npm.canonicalize().ok());
    let built_in = program.and_then(|program| Some(program.parent()?.with_file_name("npmrc")));
    // A relative path would lead into the current folder, which may hold a job's files.
    for path in [Some(user), global, built_in].into_iter().flatten().filter(|p| p.is_absolute()) {
        npmrc.read(query, path);
    }
    npmrc
}

fn network_settings(npmrc: &Npmrc) -> NetworkSettings {
    let get = |key| npmrc.get(key).map(str::to_owned);
    let mut network = NetworkSettings::through(get("https-proxy").or(get("proxy")));
    network.direct.extend(get("noproxy"));
    let file = get("cafile").map(|path| ("npm's cafile".into(), Roots::Path(path.into())));
    let text = get("ca").map(|text| ("npm's ca".into(), Roots::Pem(text)));
    network.authorities.extend(file.or(text));
    network
}
