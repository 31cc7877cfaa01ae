//! The HTTP client, with the host's proxies and certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::{Client, NoProxy, Proxy};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::failure::Failure;
use crate::settings::Settings;

/// What pip's own configuration adds to the variables.
#[derive(Default)]
pub(crate) struct PipOptions {
    pub proxy: Option<String>,
    pub cert: Option<String>,
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Builds a client that follows no redirect by itself. This reads files.
pub(crate) fn client(settings: &Settings, pip: &PipOptions) -> Result<Client, Failure> {
    let internal = |error: &dyn std::error::Error| {
        Failure::new(format!("cannot set up HTTPS: {error}"), "report this as a bug in rung")
    };
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| internal(&error))?
        .with_root_certificates(roots(settings, pip)?)
        .with_no_client_auth();
    let mut builder = Client::builder()
        .use_preconfigured_tls(tls)
        .user_agent(concat!("rung/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .read_timeout(settings.limits.index_silence)
        .no_proxy();
    for scheme in ["http", "https"] {
        if let Some(proxy) = proxy(settings, pip, scheme)? {
            builder = builder.proxy(proxy);
        }
    }
    builder.build().map_err(|error| internal(&error))
}

fn proxy(settings: &Settings, pip: &PipOptions, scheme: &str) -> Result<Option<Proxy>, Failure> {
    let either_case = |name: &str| settings.text(name).or(settings.text(&name.to_uppercase()));
    let address = (settings.text("PIP_PROXY").or(pip.proxy.clone()))
        .or_else(|| either_case(&format!("{scheme}_proxy")))
        .or_else(|| either_case("all_proxy"));
    let Some(mut address) = address else { return Ok(None) };
    if !address.contains("://") {
        address.insert_str(0, "http://");
    }
    let unusable = || {
        let hint = "set PIP_PROXY to a URL such as http://proxy:3128";
        Failure::new(format!("the host's proxy for {scheme} is not an http or https URL"), hint)
    };
    let url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(unusable)?;
    let proxy = if scheme == "http" { Proxy::http(url) } else { Proxy::https(url) };
    let direct =
        format!("localhost,127.0.0.0/8,::1,{}", either_case("no_proxy").unwrap_or_default());
    let direct = NoProxy::from_string(direct.trim_end_matches(','));
    Ok(Some(proxy.map_err(|_| unusable())?.no_proxy(direct)))
}

/// The system's certificate authorities, and those that the operator names.
fn roots(settings: &Settings, pip: &PipOptions) -> Result<RootCertStore, Failure> {
    let mut roots = RootCertStore::empty();
    // A system store may have unreadable entries. If one mattered, the handshake will say so.
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);

    let named = ["PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"];
    let named = named.map(|name| (name, settings.get(name).map(PathBuf::from)));
    for (name, path) in named.into_iter().chain([("pip's cert", pip.cert.clone().map(Into::into))])
    {
        let Some(path) = path.map(|path| expand_home(settings, path)) else { continue };
        let (file, folder) =
            if path.is_dir() { (None, Some(&*path)) } else { (Some(&*path), None) };
        let found = rustls_native_certs::load_certs_from_paths(file, folder);
        if roots.add_parsable_certificates(found.certs).0 == 0 {
            let hint =
                format!("point {name} at a PEM file that you can read, not {}", path.display());
            return Err(Failure::new(format!("{name} on the host holds no certificate"), &hint));
        }
    }
    Ok(roots)
}

fn expand_home(settings: &Settings, path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), settings.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => path,
    }
}
