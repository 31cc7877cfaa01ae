//! Asking the host's own apt how it is set up.

use std::fs;
use std::path::Path;

use rung_store::Debian;

use crate::failure::Failure;
use crate::host::Inquiry;
use crate::location::{DIRECT, Location, ProxyRule, Roots, Server, Transit};

/// The files and folders that decide apt's answers, as `apt-config shell` names them.
const PLACES: [&str; 5] = [
    "Dir::Etc::main/f",
    "Dir::Etc::parts/d",
    "Dir::Etc::sourcelist/f",
    "Dir::Etc::sourceparts/d",
    LISTS,
];
const LISTS: &str = "Dir::State::lists/d";

/// The mirror that the guest's image is built from: `own`, else the host's, else mmdebstrap's.
pub(crate) async fn locate(
    inquiry: &mut Inquiry<'_>,
    own: Option<Server>,
) -> Result<Location, Failure> {
    let access = ask_access(inquiry).await;
    let access = inquiry.excuse(access)?.unwrap_or_default();
    let server = match own {
        Some(own) => own,
        None => match host_mirror(inquiry).await? {
            Some(text) => inquiry.server("apt's Debian mirror", &text)?,
            None => default_mirror(inquiry).await?,
        },
    };
    Ok(Location::new(server, access))
}

/// apt's proxies and certificates, or `None` if the host has no apt.
async fn ask_access(inquiry: &mut Inquiry<'_>) -> Result<Option<Transit>, Failure> {
    let Some(program) = inquiry.find("apt-config") else { return Ok(None) };
    watch_settings(inquiry, &program).await?;
    let mut dump = inquiry.command(&program);
    dump.args(["dump", "--no-empty", "--format", "%f=%v%n", "Acquire::http", "Acquire::https"]);
    Ok(Some(read_access(&inquiry.run("apt-config dump", &mut dump).await.stdout?)))
}

async fn watch_settings(inquiry: &mut Inquiry<'_>, apt_config: &Path) -> Result<(), Failure> {
    inquiry.watch_variables(&["APT_CONFIG"]);
    if let Some(file) = inquiry.settings.get("APT_CONFIG") {
        inquiry.watch(Path::new("/").join(file));
    }
    let mut shell = inquiry.command(apt_config);
    // Each place is printed as `NAME='PATH'`, here with its own key for a name.
    shell.arg("shell").args(PLACES.iter().flat_map(|place| [place, place]));
    let places = inquiry.run("apt-config dump", &mut shell).await.stdout?;
    for (name, quoted) in places.lines().filter_map(|line| line.split_once('=')) {
        let path = Path::new("/").join(quoted.trim_matches('\''));
        // apt replaces its lists and never edits one, so their folder tells enough.
        if name != LISTS {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            entries.for_each(|entry| inquiry.watch(entry.path()));
        }
        inquiry.watch(path);
    }
    Ok(())
}

/// Reads lines such as `Acquire::http::Proxy::HOST=URL`, whose keys may be in either case.
fn read_access(dump: &str) -> Transit {
    let mut access = Transit::default();
    for (key, value) in dump.lines().filter_map(|line| line.split_once('=')) {
        let lower = key.to_ascii_lowercase();
        match lower.split("::").collect::<Vec<_>>()[..] {
            [_, scheme, "proxy", ref host @ ..] => {
                let address = if matches!(value, DIRECT | "false") { DIRECT } else { value };
                let host = host.first().map(|host| host.to_string());
                let rule = ProxyRule { scheme: scheme.into(), host, address: address.into() };
                access.proxies.push(rule);
            }
            [.., "cainfo"] => {
                access.authorities.push((format!("apt's {key}"), Roots::Path(value.into())));
            }
            _ => {}
        }
    }
    // A setting for http stands for https too, unless that has its own.
    for rule in access.proxies.clone() {
        if !access.proxies.iter().any(|own| own.scheme == "https" && own.host == rule.host) {
            access.proxies.push(ProxyRule { scheme: "https".into(), ..rule });
        }
    }
    access
}

async fn host_mirror(inquiry: &mut Inquiry<'_>) -> Result<Option<String>, Failure> {
    let Some(program) = inquiry.find("apt-get") else { return Ok(None) };
    let mut list = inquiry.command(&program);
    list.args(Debian::LIST_MIRRORS);
    let mirrors = inquiry.run("apt-get indextargets", &mut list).await.stdout?;
    let Some(mirror) = mirrors.lines().next() else { return Ok(None) };
    // Debian's cloud images name a file that lists mirrors, one a line.
    let Some(file) = mirror.strip_prefix("mirror+file:") else { return Ok(Some(mirror.into())) };
    let file = Path::new("/").join(file.trim_end_matches('/'));
    let listed = fs::read_to_string(&file).unwrap_or_default();
    inquiry.watch(file);
    let mut urls = listed.lines().filter_map(|line| line.split_whitespace().next());
    Ok(Some(urls.find(|url| url.starts_with("http")).unwrap_or(mirror).into()))
}

async fn default_mirror(inquiry: &mut Inquiry<'_>) -> Result<Server, Failure> {
    inquiry.find("mmdebstrap").ok_or_else(|| inquiry.missing("mmdebstrap", "mmdebstrap"))?;
    let scratch = inquiry.scratch()?;
    let mut print = inquiry.command(Path::new("/bin/sh"));
    print.args(Debian::PRINT_DEFAULT_MIRROR).current_dir(scratch.path());
    let mirror = inquiry.run("mmdebstrap", &mut print).await.stdout?;
    inquiry.server("mmdebstrap's default mirror", mirror.trim())
}
