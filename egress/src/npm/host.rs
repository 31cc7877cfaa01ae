//! Asking the host's own npm how it is set up.

use std::collections::BTreeMap;

use serde_json::Value;

use super::npmrc::Npmrc;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::host::Inquiry;
use crate::location::{Credentials, Location, Roots, Server, Transit};

const LINE: &str = "npm config list --json";

/// The registries that `npm install` would use on the host, outside any project. `own` takes the
/// place of the general one, and of no scope's.
pub(crate) async fn locate(
    inquiry: &mut Inquiry<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    let shown = ask(inquiry).await;
    let shown = inquiry.excuse(shown)?;
    let has_npm = shown.is_some();
    let npmrc = settings(inquiry, shown.unwrap_or_default());

    let opted_in = inquiry.settings.opted_in(Ecosystem::Npm);
    let with_token = |mut server: Server| {
        if server.credentials == Credentials::None {
            server.credentials = npmrc.credentials(&server.url).only_if(opted_in);
        }
        server
    };
    let registry = match (own, npmrc.get("registry")) {
        (Some(own), _) => own,
        (None, Some(text)) => inquiry.server("npm's registry", text)?,
        (None, None) if has_npm => return Err(inquiry.failed(LINE, "it shows no registry")),
        (None, None) => return Err(inquiry.missing("npm", "npm")),
    };
    let mut location = Location::new(with_token(registry), access(&npmrc));
    // Without these, a private package's name would be asked of the public registry.
    for key in npmrc.0.keys().filter(|key| key.starts_with('@')) {
        if let Some((scope, text)) = key.strip_suffix(":registry").zip(npmrc.get(key)) {
            let registry = inquiry.other_server(&format!("npm's {key}"), text)?;
            location.scopes.insert(scope.into(), with_token(registry));
        }
    }
    Ok(location)
}

/// The settings that npm shows, or `None` if the host has no npm.
async fn ask(inquiry: &mut Inquiry<'_>) -> Result<Option<BTreeMap<String, String>>, Failure> {
    let Some(npm) = inquiry.find("npm") else { return Ok(None) };
    // Where node is decides where npm's global file is.
    inquiry.find("node");
    inquiry.watch_variables(&["PREFIX", "DESTDIR"]);
    let scratch = inquiry.scratch()?;
    let mut command = inquiry.command(&npm);
    // `--global` keeps any project's file out, and the notifier would call the registry.
    command.args(["config", "list", "--json", "--global", "--no-update-notifier"]);
    command.arg("--cache").arg(scratch.path()).arg("--logs-dir").arg(scratch.path());
    let listing = inquiry.run(LINE, &mut command).await.stdout?;
    let listing: BTreeMap<String, Value> =
        serde_json::from_str(&listing).map_err(|_| inquiry.failed(LINE, "it printed no JSON"))?;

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

/// What npm has `shown`, and below that what it keeps to itself.
fn settings(inquiry: &mut Inquiry<'_>, shown: BTreeMap<String, String>) -> Npmrc {
    let mut npmrc = Npmrc::from_variables(inquiry);
    npmrc.0.extend(shown);
    let user = inquiry.settings.expand_home(npmrc.get("userconfig").unwrap_or("~/.npmrc"));
    let global = npmrc.get("globalconfig").map(|path| inquiry.settings.expand_home(path));
    // The program is a link to `bin/npm-cli.js` in npm's own folder.
    let program = inquiry.find("npm").and_then(|npm| npm.canonicalize().ok());
    let built_in = program.and_then(|program| Some(program.parent()?.with_file_name("npmrc")));
    // A relative path would lead into the current folder, which may hold a job's files.
    for path in [Some(user), global, built_in].into_iter().flatten().filter(|p| p.is_absolute()) {
        npmrc.read(inquiry, path);
    }
    npmrc
}

fn access(npmrc: &Npmrc) -> Transit {
    let get = |key| npmrc.get(key).map(str::to_owned);
    let mut access = Transit::through(get("https-proxy").or(get("proxy")));
    access.direct.extend(get("noproxy"));
    let file = get("cafile").map(|path| ("npm's cafile".into(), Roots::Path(path.into())));
    let text = get("ca").map(|text| ("npm's ca".into(), Roots::Pem(text)));
    access.authorities.extend(file.or(text));
    access
}
