//! The hashes that servers promise for their files.

use ring::digest::{self, Context};

/// The algorithms that package managers know, best first, with their lengths in hex. The gateway
/// takes a file's sha256 anyway, so that one costs nothing to check.
const ALGORITHMS: [(&str, usize); 6] =
    [("sha256", 64), ("sha512", 128), ("sha384", 96), ("sha1", 40), ("sha224", 56), ("md5", 32)];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hash {
    pub algorithm: &'static str,
    /// The digest, in lower-case hex.
    pub digest: String,
}

/// A hash that no file can match.
pub(crate) struct BadHash;

impl Hash {
    /// Returns the best hash that `hex_of` has. It is called with each algorithm's name.
    pub fn best<T: AsRef<str>>(
        hex_of: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<Self>, BadHash> {
        for (algorithm, length) in ALGORITHMS {
            if let Some(digest) = hex_of(algorithm) {
                let digest = digest.as_ref().to_ascii_lowercase();
                let valid = digest.len() == length && digest.bytes().all(|b| b.is_ascii_hexdigit());
                return if valid { Ok(Some(Self { algorithm, digest })) } else { Err(BadHash) };
            }
        }
        Ok(None)
    }
}

impl std::fmt::Display for Hash {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}={}", self.algorithm, self.digest)
    }
}

/// Computes a file's sha256, and checks the hash that was promised for it. A sha224 or an md5 is
/// left to the guest's pip.
pub(crate) struct HashCheck {
    promised: Option<Hash>,
    sha256: Context,
    other: Option<Context>,
}

impl HashCheck {
    pub fn new(promised: Option<Hash>) -> Self {
        let other = promised.as_ref().and_then(|hash| match hash.algorithm {
            "sha512" => Some(&digest::SHA512),
            "sha384" => Some(&digest::SHA384),
            "sha1" => Some(&digest::SHA1_FOR_LEGACY_USE_ONLY),
            _ => None,
        });
        let promised = promised.filter(|hash| hash.algorithm == "sha256" || other.is_some());
        Self { promised, sha256: Context::new(&digest::SHA256), other: other.map(Context::new) }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        if let Some(other) = &mut self.other {
            other.update(bytes);
        }
    }

    /// Returns the sha256 in hex, or how the file differs from the promised hash.
    pub fn finish(self) -> Result<String, String> {
        let sha256 = hex::encode(self.sha256.finish());
        let actual = self.other.map_or(sha256.clone(), |other| hex::encode(other.finish()));
        match self.promised {
            Some(Hash { algorithm, digest }) if digest != actual => {
                Err(format!("{algorithm} {actual}, not {digest}"))
            }
            _ => Ok(sha256),
        }
    }
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}
