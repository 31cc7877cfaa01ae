//! A disk cache of what the host's tools said, which is valid while their inputs are unchanged.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::ecosystem::Ecosystem;
use crate::hash::sha256;
use crate::location::Location;
use crate::settings::Settings;

/// How long a cached answer is used. A tool can depend on something that nobody watches, such as a
/// file that a wrapper reads.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// The cache's version. Raise it when the tools are asked something new, so that no earlier answer
/// is used.
const VERSION: u32 = 3;

/// The files and environment variables that an answer depends on.
#[derive(Serialize, Deserialize)]
pub(super) struct QueryInputs {
    asked: SystemTime,
    /// The prefixes of the variables' names, which match in either case.
    pub variables: BTreeSet<String>,
    pub files: BTreeSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CachedLocation {
    #[serde(rename = "grounds")]
    inputs: QueryInputs,
    fingerprint: String,
    pub source: String,
    /// The location, unless it holds a secret. The tool is then asked again, once a guest wants a
    /// package.
    pub location: Option<Location>,
}

/// Returns when a file's contents, name or mode last changed.
fn changed(file: &fs::Metadata) -> Option<SystemTime> {
    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    UNIX_EPOCH.checked_add(since)
}

impl QueryInputs {
    pub fn new() -> Self {
        Self { asked: SystemTime::now(), variables: BTreeSet::new(), files: BTreeSet::new() }
    }

    /// Returns a hash of the state of the variables and files. Returns `None` if a file has changed
    /// since the query, since the tool may have read it before or after the change.
    fn fingerprint(&self, settings: &Settings) -> Option<String> {
        let mut state = format!("{} {VERSION}", env!("CARGO_PKG_VERSION"));
        for (name, value) in &settings.variables {
            let starts = |prefix: &String| {
                let start = name.as_encoded_bytes().get(..prefix.len());
                start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
            };
            if self.variables.iter().any(starts) {
                state += &format!("{name:?}={value:?}\n");
            }
        }
        for path in &self.files {
            if let Ok(file) = path.metadata() {
                let changed = changed(&file).filter(|changed| *changed <= self.asked)?;
                state += &format!("{path:?} {} {} {changed:?}\n", file.ino(), file.size());
            }
        }
        Some(sha256(state))
    }
}

impl CachedLocation {
    fn path(folder: &Path, ecosystem: Ecosystem) -> PathBuf {
        folder.join(format!("{ecosystem}.json"))
    }

    /// Returns the cached location, if there is one that is still valid.
    pub fn read(settings: &Settings, ecosystem: Ecosystem) -> Option<Self> {
        let bytes = fs::read(Self::path(settings.cache_folder.as_ref()?, ecosystem)).ok()?;
        let cached: Self = serde_json::from_slice(&bytes).ok()?;
        let recent = cached.inputs.asked.elapsed().is_ok_and(|age| age < MAX_AGE);
        (recent && cached.inputs.fingerprint(settings)? == cached.fingerprint).then_some(cached)
    }

    pub fn write(settings: &Settings, ecosystem: Ecosystem, inputs: QueryInputs, found: &Location) {
        let Some(folder) = &settings.cache_folder else { return };
        let Some(fingerprint) = inputs.fingerprint(settings) else { return };
        let location = (!found.holds_secrets()).then(|| found.clone());
        // Without a cached answer, the tool is only asked again.
        let cached = Self { inputs, fingerprint, source: found.source(), location };
        if let Err(error) = cached.save(folder, ecosystem) {
            tracing::warn!(%ecosystem, ?folder, %error, "cannot cache the host's package settings");
        }
    }

    fn save(&self, folder: &Path, ecosystem: Ecosystem) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // The temporary file has mode 0600.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.persist(Self::path(folder, ecosystem))?;
        Ok(())
    }
}
