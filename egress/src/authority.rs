//! The private certificate authority under which the proxy ends a guest's TLS.

use std::fmt::Display;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};

use crate::failure::Failure;
use crate::hash::sha256;
use crate::transport::{https_setup_failure, provider};

const FILE: &str = "authority.json";
const VERSION: u32 = 1;
const LIFETIME: Duration = Duration::days(3650);
/// The authority is replaced when less than this is left, so that it outlasts whatever has loaded
/// it.
const MARGIN: Duration = Duration::days(365);

/// A certificate authority that only guests trust. Its key never leaves the host.
#[derive(Clone)]
pub struct Authority(Arc<Loaded>);

struct Loaded {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
    expires: OffsetDateTime,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// When the certificate expires, in seconds since 1970.
    expires: i64,
    /// The certificate, in PEM.
    certificate: String,
    /// The private key, as PKCS #8 in PEM.
    key: String,
}

impl Authority {
    /// Opens the authority in `folder`. It is made on first use, and again in its last year.
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(FILE);
        let unusable = |problem: &dyn Display, hint: &str| {
            let path = path.display();
            Failure::new(format!("cannot use the certificate authority {path}: {problem}"), hint)
        };
        let io = |error: io::Error| unusable(&error, "check that the folder is yours to write");

        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(io)?;
        // The lock is held to the end, so that two processes never each make an authority.
        let guard = File::open(folder).map_err(io)?;
        guard.lock().map_err(io)?;
        match File::open(&path) {
            Ok(file) => {
                let hint = "delete the file, and rung makes a new one";
                let found = Self::read(file).map_err(|problem| unusable(&problem, hint))?;
                if found.0.expires - OffsetDateTime::now_utc() > MARGIN {
                    return Ok(found);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(io(error)),
        }
        let stored = Stored::generate().map_err(https_setup_failure)?;
        stored.write(folder, &path).and_then(|()| guard.sync_all()).map_err(io)?;
        stored.load().ok_or_else(|| https_setup_failure("a new authority cannot be read"))
    }

    /// Makes an authority that is kept nowhere, and so needs no folder.
    pub fn in_memory() -> Result<Self, Failure> {
        let stored = Stored::generate().map_err(https_setup_failure)?;
        stored.load().ok_or_else(|| https_setup_failure("a new authority cannot be read"))
    }

    fn read(mut file: File) -> Result<Self, String> {
        if file.metadata().map_err(|error| error.to_string())?.mode() & 0o077 != 0 {
            return Err("other users have access to its key".into());
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        // serde's message could quote the key.
        const DAMAGED: &str = "it is damaged";
        let Versioned { version } = serde_json::from_slice(&bytes).map_err(|_| DAMAGED)?;
        if version != VERSION {
            return Err(format!("it has format {version}, and this rung reads format {VERSION}"));
        }
        let stored: Stored = serde_json::from_slice(&bytes).map_err(|_| DAMAGED)?;
        Ok(stored.load().ok_or(DAMAGED)?)
    }

    /// Returns the certificate for a guest's trust store.
    pub fn certificate_pem(&self) -> &str {
        &self.0.certificate
    }

    /// Returns the TLS settings for answering as `host`, which is a name or a bare address.
    pub(crate) fn server(&self, host: String) -> Result<ServerConfig, Failure> {
        let mut params = CertificateParams::new([host]).map_err(https_setup_failure)?;
        params.distinguished_name = named("rung proxy".into());
        params.not_after = self.0.expires;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Strict verifiers want both key identifiers, and these two settings write them.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(https_setup_failure)?;
        let leaf = params.signed_by(&key, &self.0.issuer).map_err(https_setup_failure)?;

        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(https_setup_failure)?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .map_err(https_setup_failure)?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        // The settings serve one connection, so no session could be resumed.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl std::fmt::Debug for Authority {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Authority")
            .field("expires", &self.0.expires)
            .finish_non_exhaustive()
    }
}

fn named(name: String) -> DistinguishedName {
    let mut full = DistinguishedName::new();
    full.push(DnType::CommonName, name);
    full
}

/// Returns the root certificate's parameters. They are part of the stored format, since a leaf
/// names its issuer by them. The start date is left at its default, long ago, since a restored
/// guest's clock can be behind.
fn root(key: &KeyPair) -> CertificateParams {
    let id: String = sha256(key.public_key_raw()).chars().take(16).collect();
    let mut params = CertificateParams::default();
    params.distinguished_name = named(format!("rung authority {id}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

impl Stored {
    fn generate() -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = root(&key);
        params.not_after = OffsetDateTime::now_utc() + LIFETIME;
        Ok(Self {
            version: VERSION,
            expires: params.not_after.unix_timestamp(),
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    fn write(&self, folder: &Path, path: &Path) -> io::Result<()> {
        // The temporary file has mode 0600 from the start.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    }

    fn load(self) -> Option<Authority> {
        let key = KeyPair::from_pem(&self.key).ok()?;
        let der = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
        // A certificate for another key would fail in every guest, with no word of why.
        memchr::memmem::find(&der, key.public_key_raw())?;
        Some(Authority(Arc::new(Loaded {
            certificate: self.certificate,
            issuer: Issuer::new(root(&key), key),
            expires: OffsetDateTime::from_unix_timestamp(self.expires).ok()?,
        })))
    }
}
