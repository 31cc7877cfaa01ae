//! A project's files, and the pages that show them to a guest.

use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::route::{FILES_PATH, Project};

pub(crate) const JSON: &str = "application/vnd.pypi.simple.v1+json";
pub(crate) const HTML: &str = "text/html; charset=utf-8";

/// The files that the index lists for one project, each under a valid name of its own.
pub(crate) struct Page {
    pub files: Vec<File>,
}

pub(crate) struct File {
    pub name: String,
    /// Its upstream address, which the guest never sees.
    pub url: Url,
    pub hash: Option<Hash>,
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    /// Whether its metadata can be had by itself (PEP 658), and with what hash.
    pub metadata: Option<Option<Hash>>,
}

#[derive(Clone)]
pub(crate) struct Hash {
    pub algorithm: &'static str,
    /// Lower-case hex.
    pub digest: String,
}

impl std::fmt::Display for Hash {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}={}", self.algorithm, self.digest)
    }
}

/// Something that the gateway may fetch.
pub(crate) struct Listed {
    pub url: Url,
    pub sha256: Option<String>,
}

impl Page {
    /// Finds a listed file, or the metadata of one.
    pub fn find(&self, name: &str) -> Option<Listed> {
        let named = |name: &str| self.files.iter().find(|file| file.name == name);
        let (url, hash) = match named(name) {
            Some(file) => (file.url.clone(), &file.hash),
            None => {
                let file = named(name.strip_suffix(".metadata")?)?;
                let mut url = file.url.clone();
                url.set_path(&format!("{}.metadata", file.url.path()));
                (url, file.metadata.as_ref()?)
            }
        };
        let sha256 = hash.as_ref().filter(|hash| hash.algorithm == "sha256");
        Some(Listed { url, sha256: sha256.map(|hash| hash.digest.clone()) })
    }

    /// The page as PEP 691 has it.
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

    /// The page as PEP 503 has it.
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
                html.extend(value.map(|value| format!(" {name}=\"{}\"", escape(&value))));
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

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        const HASHES: usize = 256;
        let notes = [&self.requires_python, &self.yanked].into_iter().flatten().map(String::len);
        size_of::<Self>()
            + HASHES
            + self.name.len()
            + self.url.as_str().len()
            + notes.sum::<usize>()
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;").replace('>', "&gt;")
}
