//! Asking the host's own apt how it is set up.

use std::fs;
use std::path::Path;

use rung_store::Debian;

use crate::failure::Failure;
use crate::host::HostQuery;
use crate::location::{DIRECT, Location, NetworkSettings, ProxyRule, Roots, Server};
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
    let server = match own {
        Some(own) => own,
        None => match host_mirror(query).await? {
            Some(text) => query.server("apt's Debian mirror", &text)?,
            None => default_mirror(query).await?,
        },
    };
    Ok(Location::new(server, network))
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

async fn host_mirror(query: &mut HostQuery<'_>) -> Result<Option<String>, Failure> {
    let Some(program) = query.find("apt-get") else { return Ok(None) };
    let mut list = query.command(&program);
    list.args(Debian::LIST_MIRRORS);
    let mirrors = query.run("apt-get indextargets", &mut list).await.stdout?;
    let Some(mirror) = mirrors.lines().next() else { return Ok(None) };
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
