//! The part of the public index's JSON API that Poetry and Pipenv read.
//!
//! Mirrors seldom have that API, so the answers are made from the page that the guest would be shown,
//! and from a file's own metadata.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::file_name::{FileName, version_key};
use super::{CoreMetadata, Project};

/// The files of a project, or of one of its releases, that have a SHA-256.
#[derive(Default, Deserialize)]
pub(crate) struct Releases {
    files: Vec<ReleaseFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ReleaseFile {
    filename: String,
    url: String,
    hashes: BTreeMap<String, String>,
    requires_python: Option<String>,
    /// A flag, or the reason.
    yanked: Value,
    size: Option<u64>,
    upload_time: Option<String>,
}

impl Releases {
    /// Reads the gateway's own JSON page. With a `version`, only that release is kept.
    pub fn read(page: &[u8], version: Option<&str>) -> Self {
        let mut releases: Self = serde_json::from_slice(page).unwrap_or_default();
        let wanted = version.map(version_key);
        releases.files.retain(|file| {
            let Some(version) = file.version() else { return false };
            file.hashes.contains_key("sha256")
                && wanted.as_ref().is_none_or(|wanted| version_key(version) == *wanted)
        });
        releases
    }

    /// Returns the file whose metadata stands for a release: the smallest wheel, if there is one.
    pub fn representative(&self) -> Option<&str> {
        let file = self.files.iter().min_by_key(|file| (!file.is_wheel(), file.size))?;
        Some(&file.filename)
    }

    /// Renders the list of every release's files.
    pub fn to_project_json(&self, project: &Project) -> Vec<u8> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for file in &self.files {
            releases.entry(file.version().unwrap_or_default()).or_default().push(file.to_json());
        }
        json!({ "info": { "name": project.to_string() }, "releases": releases }).to_string().into()
    }

    /// Renders one release, whose [`representative`](Self::representative) has `metadata`.
    pub fn to_release_json(
        &self,
        project: &Project,
        version: &str,
        metadata: &CoreMetadata,
    ) -> Vec<u8> {
        let requirements: Vec<_> = metadata.values("requires-dist").collect();
        // A source archive may not say what it needs. Without a list, Poetry finds out by itself.
        let is_complete = !requirements.is_empty() || self.files.iter().any(ReleaseFile::is_wheel);
        let requires_python = self.files.iter().find_map(|file| file.requires_python.as_deref());
        let info = json!({
            "name": metadata.values("name").next().unwrap_or(&project.to_string()),
            "version": metadata.values("version").next().unwrap_or(version),
            "summary": metadata.values("summary").next().unwrap_or_default(),
            "requires_dist": is_complete.then_some(requirements),
            "requires_python": requires_python.or(metadata.values("requires-python").next()),
            "yanked": self.files.iter().all(ReleaseFile::is_yanked),
            "yanked_reason": self.files.iter().find_map(|file| file.yanked.as_str()),
        });
        let urls: Vec<_> = self.files.iter().map(ReleaseFile::to_json).collect();
        json!({ "info": info, "urls": urls }).to_string().into()
    }
}

impl ReleaseFile {
    fn version(&self) -> Option<&str> {
        FileName::parse(&self.filename).map(|name| name.version)
    }

    fn is_wheel(&self) -> bool {
        self.filename.ends_with(".whl")
    }

    fn is_yanked(&self) -> bool {
        self.yanked != Value::Bool(false)
    }

    fn to_json(&self) -> Value {
        json!({
            "filename": self.filename,
            "url": self.url,
            "digests": self.hashes,
            "packagetype": if self.is_wheel() { "bdist_wheel" } else { "sdist" },
            "requires_python": self.requires_python,
            "size": self.size,
            "upload_time_iso_8601": self.upload_time,
            "yanked": self.is_yanked(),
            "yanked_reason": self.yanked.as_str(),
        })
    }
}
