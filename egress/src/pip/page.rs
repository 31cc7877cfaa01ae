//! A project's files, and the pages that show them to a guest.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use time::{OffsetDateTime, UtcOffset};
use url::Url;

use super::file_name::FileName;
use super::project::Project;
use crate::hash::Hash;
use crate::listing::{Listed, ListedBy, Listing};
use crate::registry::Links;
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
    pub size: Option<u64>,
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

    /// Renders the page as JSON (PEP 691), with the sizes and dates that the index gave (PEP 700).
    pub fn to_json(&self, project: &Project, links: &Links) -> Vec<u8> {
        #[derive(Serialize)]
        struct Document<'a> {
            meta: Value,
            name: String,
            files: Vec<Entry<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            versions: Option<BTreeSet<&'a str>>,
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
            #[serde(skip_serializing_if = "Option::is_none")]
            size: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            upload_time: Option<String>,
        }
        let hashes = |hash: &Hash| json!({ hash.algorithm: hash.digest });
        let files = self.files.iter().map(|file| Entry {
            filename: &file.name,
            url: file.link(project, links),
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
            size: file.size,
            upload_time: file.upload_time(),
        });
        // Version 1.1 of the API promises every file's size.
        let has_sizes = self.files.iter().all(|file| file.size.is_some());
        let meta = json!({ "api-version": if has_sizes { "1.1" } else { "1.0" } });
        let names = self.files.iter().filter_map(|file| FileName::parse(&file.name));
        let versions = has_sizes.then(|| names.map(|name| name.version).collect());
        let name = project.to_string();
        let document = Document { meta, name, files: files.collect(), versions };
        // Strings and JSON values always serialise.
        serde_json::to_vec(&document).unwrap_or_default()
    }

    /// Renders the page as HTML (PEP 503).
    pub fn to_html(&self, project: &Project, links: &Links) -> Vec<u8> {
        let mut html =
            format!("<!DOCTYPE html>\n<html><head><title>{project}</title></head><body>\n");
        for file in &self.files {
            let fragment = file.hash.as_ref().map(|hash| format!("#{hash}")).unwrap_or_default();
            let hash_or_true =
                |hash: &Option<Hash>| hash.as_ref().map_or("true".into(), Hash::to_string);
            let attributes = [
                ("href", Some(file.link(project, links) + &fragment)),
                ("data-requires-python", file.requires_python.clone()),
                ("data-yanked", file.yanked.clone()),
                ("data-core-metadata", file.metadata.as_ref().map(hash_or_true)),
                ("data-upload-time", file.upload_time()),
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
    fn upload_time(&self) -> Option<String> {
        let released = self.released?.checked_to_offset(UtcOffset::UTC)?;
        let (hour, minute, second, micro) = released.to_hms_micro();
        Some(format!("{}T{hour:02}:{minute:02}:{second:02}.{micro:06}Z", released.date()))
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;").replace('>', "&gt;")
}
