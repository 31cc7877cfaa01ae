//! A project's files, and the pages that show them to a guest.

use serde::Serialize;
use serde_json::{Value, json};
use time::OffsetDateTime;
use url::Url;

use super::project::{FILES_PATH, Project};
use crate::hash::Hash;
use crate::listing::{Listed, ListedBy, Listing};
use crate::vetting::Cutoff;

/// The files that the index lists for one project, each under a valid name of its own.
#[derive(Default)]
pub(super) struct Files {
    files: Vec<File>,
    pub listing: Listing,
}

pub(super) struct File {
    pub name: String,
    /// The file's upstream address, which the guest never sees.
    pub url: Url,
    pub hash: Option<Hash>,
    pub requires_python: Option<String>,
    /// If the file was yanked, the reason, which may be empty.
    pub yanked: Option<String>,
    /// Whether the file's metadata can be fetched by itself (PEP 658), and with what hash.
    pub metadata: Option<Option<Hash>>,
    pub released: Option<OffsetDateTime>,
    pub listed_by: ListedBy,
}

impl Files {
    /// Keeps the files that can be served, with their metadata.
    pub fn collect(files: impl Iterator<Item = File>) -> Result<Self, String> {
        let mut kept = Self::default();
        for mut file in files {
            let mut url = file.url.clone();
            let hash = file.hash.clone();
            let released = file.released;
            let listed_by = file.listed_by;
            let listed = Listed { url: url.clone(), hash, is_metadata: false, released, listed_by };
            if !kept.listing.add(&file.name, listed)? {
                continue;
            }
            if let Some(hash) = file.metadata.clone() {
                url.set_path(&format!("{}.metadata", file.url.path()));
                let name = format!("{}.metadata", file.name);
                let listed = Listed { url, hash, is_metadata: true, released, listed_by };
                if !kept.listing.add(&name, listed)? {
                    file.metadata = None;
                }
            }
            kept.files.push(file);
        }
        Ok(kept)
    }

    /// Takes the files that are too young or undated off the page.
    pub fn hide_young(&mut self, cutoff: Cutoff) -> Vec<File> {
        self.files.extract_if(.., |file| cutoff.excludes(file.released)).collect()
    }

    pub fn into_files(self) -> Vec<File> {
        self.files
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// Renders the page as JSON (PEP 691).
    pub fn to_json(&self, project: &Project) -> Vec<u8> {
        #[derive(Serialize)]
        struct Document<'a> {
            meta: Value,
            name: String,
            files: Vec<Entry<'a>>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "kebab-case")]
        struct Entry<'a> {
            filename: &'a str,
            url: String,
            hashes: Value,
            requires_python: Option<&'a str>,
            yanked: Value,
            core_metadata: Value,
        }
        let hashes = |hash: &Hash| json!({ hash.algorithm: hash.digest });
        let files = self.files.iter().map(|file| Entry {
            filename: &file.name,
            url: file.link(project),
            hashes: file.hash.as_ref().map_or(json!({}), hashes),
            requires_python: file.requires_python.as_deref(),
            yanked: match file.yanked.as_deref() {
                Some(reason) if !reason.is_empty() => reason.into(),
                yanked => yanked.is_some().into(),
            },
            core_metadata: match &file.metadata {
                Some(Some(hash)) => hashes(hash),
                offered => offered.is_some().into(),
            },
        });
        let meta = json!({ "api-version": "1.0" });
        let document = Document { meta, name: project.to_string(), files: files.collect() };
        // Strings and JSON values always serialise.
        serde_json::to_vec(&document).unwrap_or_default()
    }

    /// Renders the page as HTML (PEP 503).
    pub fn to_html(&self, project: &Project) -> Vec<u8> {
        let mut html =
            format!("<!DOCTYPE html>\n<html><head><title>{project}</title></head><body>\n");
        for file in &self.files {
            let fragment = file.hash.as_ref().map(|hash| format!("#{hash}")).unwrap_or_default();
            let hash_or_true =
                |hash: &Option<Hash>| hash.as_ref().map_or("true".into(), Hash::to_string);
            let attributes = [
                ("href", Some(file.link(project) + &fragment)),
                ("data-requires-python", file.requires_python.clone()),
                ("data-yanked", file.yanked.clone()),
                ("data-core-metadata", file.metadata.as_ref().map(hash_or_true)),
            ];
            html += "<a";
            for (name, value) in attributes {
                if let Some(value) = value {
                    html += &format!(" {name}=\"{}\"", escape(&value));
                }
            }
            html += &format!(">{}</a><br>\n", file.name);
        }
        (html + "</body></html>\n").into_bytes()
    }
}

impl File {
    fn link(&self, project: &Project) -> String {
        format!("{FILES_PATH}{project}/{}", self.name)
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;").replace('>', "&gt;")
}
