//! Reading an index's page for a project, as JSON (PEP 691) or as HTML (PEP 503).
//!
//! As in pip, an entry that makes no sense is left out and does not spoil its page. An error
//! completes the phrase "a page that".

use std::collections::BTreeMap;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::page::{File, Files};
use crate::hash::{BadHash, Hash};
use crate::listing::ListedBy;
use crate::vetting::date;

/// Reads `sha256=...`, perhaps among other pairs.
fn hash_in_text(text: &str) -> Result<Option<Hash>, BadHash> {
    Hash::best(|name| text.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')))
}

fn hash_in_map(hashes: &BTreeMap<String, String>) -> Result<Option<Hash>, BadHash> {
    Hash::best(|name| hashes.get(name))
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    meta: Meta,
    files: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Meta {
    api_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    filename: Option<String>,
    url: Option<String>,
    hashes: Option<BTreeMap<String, String>>,
    requires_python: Option<String>,
    yanked: Option<FlagOr<String>>,
    /// The release date, from PEP 700.
    upload_time: Option<String>,
    size: Option<serde_json::Value>,
    core_metadata: Option<FlagOr<BTreeMap<String, String>>>,
    /// The name of `core-metadata` before PEP 714.
    dist_info_metadata: Option<FlagOr<BTreeMap<String, String>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FlagOr<T> {
    Flag(bool),
    Detail(T),
}

impl<T: Default> FlagOr<T> {
    fn detail(self) -> Option<T> {
        match self {
            Self::Flag(set) => set.then(T::default),
            Self::Detail(detail) => Some(detail),
        }
    }
}

pub(super) fn json(body: &[u8], url: &Url) -> Result<Files, String> {
    // serde's message can quote the page, and the guest is not to see upstream links.
    let document: Document = serde_json::from_slice(body).map_err(|error| {
        format!("is not a JSON list of files (line {}, column {})", error.line(), error.column())
    })?;
    if document.meta.api_version.is_some_and(|version| !version.starts_with("1.")) {
        return Err("is not in version 1 of the index API".into());
    }
    Files::collect(document.files.into_iter().filter_map(|entry| {
        let metadata = entry.core_metadata.or(entry.dist_info_metadata).and_then(FlagOr::detail);
        Some(File {
            name: entry.filename?,
            url: url.join(&entry.url?).ok()?,
            hash: hash_in_map(&entry.hashes.unwrap_or_default()).ok()?,
            requires_python: entry.requires_python,
            yanked: entry.yanked.and_then(FlagOr::detail),
            metadata: metadata.and_then(|hashes| hash_in_map(&hashes).ok()),
            released: entry.upload_time.as_deref().and_then(date),
            size: entry.size.and_then(|size| size.as_u64()),
            listed_by: ListedBy::Server,
        })
    }))
}

pub(super) fn html(body: &[u8], url: &Url) -> Result<Files, String> {
    let mut emitter = DefaultEmitter::default();
    // Without this, the text of a script would be read as tags.
    emitter.naively_switch_states(true);
    let mut base = None;
    Files::collect(Tokenizer::new_with_emitter(body, emitter).flatten().filter_map(|token| {
        let Token::StartTag(tag) = token else { return None };
        match &tag.name[..] {
            b"a" => anchor(&tag, base.as_ref().unwrap_or(url)),
            b"base" if base.is_none() => {
                base = url.join(&attribute(&tag, "href")?).ok();
                None
            }
            _ => None,
        }
    }))
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned())
}

fn anchor(tag: &StartTag<()>, base: &Url) -> Option<File> {
    let url = base.join(&attribute(tag, "href")?).ok()?;
    let metadata =
        attribute(tag, "data-core-metadata").or(attribute(tag, "data-dist-info-metadata"));
    Some(File {
        name: percent_decode_str(url.path_segments()?.next_back()?).decode_utf8().ok()?.into(),
        hash: hash_in_text(url.fragment().unwrap_or_default()).ok()?,
        requires_python: attribute(tag, "data-requires-python"),
        yanked: attribute(tag, "data-yanked"),
        metadata: metadata.filter(|text| text != "false").and_then(|text| hash_in_text(&text).ok()),
        released: attribute(tag, "data-upload-time").as_deref().and_then(date),
        size: None,
        listed_by: ListedBy::Server,
        url,
    })
}
