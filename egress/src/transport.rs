//! The HTTP client, with the host's proxies and certificates.

use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, NoProxy, Proxy};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, origin};
use crate::location::{DIRECT, NetworkSettings, Roots};
use crate::settings::Settings;

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

pub(crate) fn https_setup_failure(error: impl std::fmt::Display) -> Failure {
    Failure::bug(format!("cannot set up HTTPS: {error}"))
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = rustls::crypto::ring::default_provider();
    Arc::new(provider)
}

/// Returns TLS settings that trust the system's authorities, those that `variables` name, and
/// `more`. This reads files.
pub(crate) fn tls(
    settings: &Settings,
    variables: &[&str],
    more: &[(String, Roots)],
) -> Result<ClientConfig, Failure> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(https_setup_failure)?
        .with_root_certificates(roots(settings, variables, more)?)
        .with_no_client_auth())
}

/// An HTTP client, and the requests that it must not send.
pub(crate) struct Transport {
    pub client: Client,
    unusable_proxies: Vec<UnusableProxy>,
}

/// A proxy that rung cannot speak to, such as a SOCKS one. No request may go round it.
struct UnusableProxy {
    scheme: &'static str,
    /// Matches the URLs that are behind the proxy.
    behind: Matcher,
    failure: Failure,
}

impl Transport {
    /// Fails if `url` is behind a proxy that cannot be used.
    pub fn check(&self, url: &Url) -> Result<(), Failure> {
        for UnusableProxy { scheme, behind, failure } in &self.unusable_proxies {
            let uri = origin(url).parse().ok();
            if url.scheme() == *scheme && uri.is_none_or(|uri| behind.intercept(&uri).is_some()) {
                return Err(failure.clone());
            }
        }
        Ok(())
    }
}

/// Builds a client that follows no redirect by itself. This reads files.
pub(crate) fn open(
    settings: &Settings,
    ecosystem: Ecosystem,
    network: &NetworkSettings,
) -> Result<Transport, Failure> {
    let tls = tls(settings, ecosystem.terms().authority_variables, &network.authorities)?;
    let mut builder = Client::builder()
        .use_preconfigured_tls(tls)
        .user_agent(concat!("rung/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .read_timeout(settings.limits.index_silence)
        .no_proxy();
    let mut unusable_proxies = Vec::new();
    for scheme in ["http", "https"] {
        let (usable, unusable) = proxies(settings, ecosystem, network, scheme)?;
        unusable_proxies.extend(unusable);
        for proxy in usable {
            builder = builder.proxy(proxy);
        }
    }
    Ok(Transport { client: builder.build().map_err(https_setup_failure)?, unusable_proxies })
}

/// Returns the proxies for one scheme: those for single hosts, then the one for all others, which
/// is returned apart if it cannot be used.
fn proxies(
    settings: &Settings,
    ecosystem: Ecosystem,
    network: &NetworkSettings,
    scheme: &'static str,
) -> Result<(Vec<Proxy>, Option<UnusableProxy>), Failure> {
    let unusable = || {
        let hint = format!("set {} to a URL such as http://proxy:3128", ecosystem.terms().proxy);
        Failure::new(format!("the host's proxy for {scheme} is not an http or https URL"), hint)
    };
    let parse = |address: &str| {
        let prefix = if address.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{prefix}{address}")).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(unusable)
    };
    let mut direct = vec!["localhost,127.0.0.0/8,::1".to_owned()];
    direct.extend(settings.either_case("no_proxy").into_iter().chain(network.direct.clone()));

    let mut proxies = Vec::new();
    let mut general = settings.text("PIP_PROXY").filter(|_| ecosystem == Ecosystem::Pip);
    for rule in network.proxies.iter().filter(|rule| rule.scheme == scheme) {
        match rule.host.clone() {
            None => general = general.or(Some(rule.address.clone())),
            Some(host) if rule.address == DIRECT => direct.push(host),
            Some(host) => {
                let proxy = parse(&rule.address)?;
                proxies.push(Proxy::custom(move |url| {
                    let meant = url.scheme() == scheme && url.host_str() == Some(host.as_str());
                    (meant && !is_loopback(url)).then(|| proxy.clone())
                }));
            }
        }
    }
    let general = general
        .or_else(|| settings.either_case(&format!("{scheme}_proxy")))
        .or_else(|| settings.either_case("all_proxy"));
    if let Some(address) = general.filter(|address| address != DIRECT) {
        let Ok(url) = parse(&address) else {
            // The matcher is only asked which hosts are direct, so any address serves.
            let behind = Matcher::builder().all("http://proxy").no(direct.join(",")).build();
            return Ok((proxies, Some(UnusableProxy { scheme, behind, failure: unusable() })));
        };
        let proxy = if scheme == "http" { Proxy::http(url) } else { Proxy::https(url) };
        let direct = NoProxy::from_string(&direct.join(","));
        proxies.push(proxy.map_err(|_| unusable())?.no_proxy(direct));
    }
    Ok((proxies, None))
}

/// Returns the system's certificate authorities, and those that the operator names.
fn roots(
    settings: &Settings,
    variables: &[&str],
    more: &[(String, Roots)],
) -> Result<RootCertStore, Failure> {
    let mut roots = RootCertStore::empty();
    // A system store may have unreadable entries. If one mattered, the handshake will say so.
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);

    let variable = |name: &&str| Some((name.to_string(), Roots::Path(settings.get(name)?.into())));
    let variables = variables.iter().filter_map(variable);
    for (name, authority) in variables.chain(more.iter().cloned()) {
        let (found, hint) = match authority {
            Roots::Path(path) => {
                let path = settings.expand_home(path);
                let (file, folder) =
                    if path.is_dir() { (None, Some(&*path)) } else { (Some(&*path), None) };
                let hint =
                    format!("point {name} at a PEM file that you can read, not {}", path.display());
                (rustls_native_certs::load_certs_from_paths(file, folder).certs, hint)
            }
            Roots::Pem(text) => {
                let found = CertificateDer::pem_slice_iter(text.as_bytes()).map_while(Result::ok);
                (found.collect(), format!("set {name} to a certificate in PEM"))
            }
        };
        if roots.add_parsable_certificates(found).0 == 0 {
            return Err(Failure::new(format!("{name} on the host holds no certificate"), hint));
        }
    }
    Ok(roots)
}
