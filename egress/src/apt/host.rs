//! Asking the host's own apt how it is set up.

use std::fs;
use std::path::Path;

use rung_store::Debian;

use super::archive::SECURITY_MIRROR;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::host::HostQuery;
use crate::location::{DIRECT, Location, NetworkSettings, ProxyRule, Roots, Server};
use crate::settings::Settings;
use crate::text;

/// The files and folders that decide apt's answers, as `apt-config shell` names them.
const PLACES: [&str; 5] = [
    "Dir::Etc::main/f",
    "Dir::Etc::parts/d",
    "Dir::Etc::sourcelist/f",
    "Dir::Etc::sourceparts/d",
    LISTS,
];
const LISTS: &str = "Dir::State::lists/d";

/// Finds the mirror that the guest's image is built from: `own`, else the host's, else
/// mmdebstrap's.
pub(crate) async fn locate(
    query: &mut HostQuery<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    let network = ask_network_settings(query).await;
    let network = query.tolerate_failure(network)?.unwrap_or_default();
    query.watch_variables(&[SECURITY_MIRROR]);
    if let Some(own) = own {
        return with_security(query.settings, Location::new(own, network));
    }
    let server = match host_mirror(query, Debian::LIST_MIRRORS).await? {
        Some(text) => query.server("apt's Debian mirror", &text)?,
        None => default_mirror(query).await?,
    };
    let mut location = Location::new(server, network);
    if let Some(text) = host_mirror(query, Debian::LIST_SECURITY_MIRRORS).await? {
        location.security = query.server("apt's mirror of security updates", &text).ok();
    }
    with_security(query.settings, location)
}

/// Gives `location` its mirror of security updates: the one that rung's own variable names, else
/// the one that it has, else the one beside its main mirror.
pub(crate) fn with_security(
    settings: &Settings,
    mut location: Location,
) -> Result<Location, Failure> {
    if let Some(text) = settings.text(SECURITY_MIRROR) {
        let named = Server::parse(Ecosystem::Apt, SECURITY_MIRROR, &text, true);
        location.security =
            Some(named.map_err(|failure| Failure::new(failure.cause, "correct it"))?);
    } else if location.security.is_none() {
        let mut beside = location.server.clone();
        let path = format!("{}-security/", beside.url.path().trim_end_matches('/'));
        beside.url.set_path(&path);
        location.security = Some(beside);
    }
    Ok(location)
}

/// Returns apt's proxies and certificates, or `None` if the host has no apt.
async fn ask_network_settings(
    query: &mut HostQuery<'_>,
) -> Result<Option<NetworkSettings>, Failure> {
    let Some(program) = query.find("apt-config") else { return Ok(None) };
    watch_settings(query, &program).await?;
    let mut dump = query.command(&program);
    dump.args(["dump", "--no-empty", "--format", "%f=%v%n", "Acquire::http", "Acquire::https"]);
    Ok(Some(read_network_settings(&query.run("apt-config dump", &mut dump).await.stdout?)))
}

async fn watch_settings(query: &mut HostQuery<'_>, apt_config: &Path) -> Result<(), Failure> {
    query.watch_variables(&["APT_CONFIG"]);
    if let Some(file) = query.settings.get("APT_CONFIG") {
        query.watch(Path::new("/").join(file));
    }
    let mut shell = query.command(apt_config);
    // Each place is printed as `NAME='PATH'`, here with its own key for a name.
    shell.arg("shell").args(PLACES.iter().flat_map(|place| [place, place]));
    let places = query.run("apt-config dump", &mut shell).await.stdout?;
    for (name, quoted) in places.lines().filter_map(|line| line.split_once('=')) {
        let path = Path::new("/").join(quoted.trim_matches('\''));
        // apt replaces its lists and never edits one, so their folder tells enough.
        if name != LISTS {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            for entry in entries {
                query.watch(entry.path());
            }
        }
        query.watch(path);
    }
    Ok(())
}

/// Reads lines such as `Acquire::http::Proxy::HOST=URL`, whose keys may be in either case.
fn read_network_settings(dump: &str) -> NetworkSettings {
    let mut network = NetworkSettings::default();
    for (key, value) in dump.lines().filter_map(|line| line.split_once('=')) {
        let lower = key.to_ascii_lowercase();
        match lower.split("::").collect::<Vec<_>>()[..] {
            [_, scheme, "proxy", ref host @ ..] => {
                let address = if matches!(value, DIRECT | "false") { DIRECT } else { value };
                let host = host.first().map(|host| host.to_string());
                let rule = ProxyRule { scheme: scheme.into(), host, address: address.into() };
                network.proxies.push(rule);
            }
            [.., "cainfo"] => {
                network.authorities.push((format!("apt's {key}"), Roots::Path(value.into())));
            }
            _ => {}
        }
    }
    // A setting for http applies to https too, unless that has its own.
    for rule in network.proxies.clone() {
        if !network.proxies.iter().any(|own| own.scheme == "https" && own.host == rule.host) {
            network.proxies.push(ProxyRule { scheme: "https".into(), ..rule });
        }
    }
    network
}

/// Returns the first mirror on the web that `apt-get` lists when given `arguments`, or else the first.
async fn host_mirror(
    query: &mut HostQuery<'_>,
    arguments: [&str; 5],
) -> Result<Option<String>, Failure> {
    let Some(program) = query.find("apt-get") else { return Ok(None) };
    let mut list = query.command(&program);
    list.args(arguments);
    let mirrors = query.run("apt-get indextargets", &mut list).await.stdout?;
    let is_on_the_web = |uri: &&str| uri.starts_with("http") || uri.starts_with("mirror+file:");
    let mut mirrors = mirrors.lines().filter(|uri| !uri.starts_with("cdrom:"));
    let Some(mirror) = mirrors.clone().find(is_on_the_web).or(mirrors.next()) else {
        return Ok(None);
    };
    // Debian's cloud images name a file that lists mirrors, one a line.
    let Some(file) = mirror.strip_prefix("mirror+file:") else { return Ok(Some(mirror.into())) };
    let file = Path::new("/").join(file.trim_end_matches('/'));
    let listed = text::read_setting_file(&file);
    query.watch(file);
    let mut urls = listed.lines().filter_map(|line| line.split_whitespace().next());
    Ok(Some(urls.find(|url| url.starts_with("http")).unwrap_or(mirror).into()))
}

async fn default_mirror(query: &mut HostQuery<'_>) -> Result<Server, Failure> {
    query.find("mmdebstrap").ok_or_else(|| query.missing("mmdebstrap", "mmdebstrap"))?;
    let scratch = query.scratch()?;
    let mut print = query.command(Path::new("/bin/sh"));
    print.args(Debian::PRINT_DEFAULT_MIRROR).current_dir(scratch.path());
    let mirror = query.run("mmdebstrap", &mut print).await.stdout?;
    query.server("mmdebstrap's default mirror", mirror.trim())
}
