//! A registry's page for a package, with links that the gateway answers.
//!
//! Only the way to each version's `dist` is taken apart; the rest is copied as it stands. A version
//! that makes no sense is left out and does not spoil its page.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rung_wire::layout::GATEWAY_PORT;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use time::OffsetDateTime;
use url::Url;

use super::name::{Name, REGISTRY_PATH};
use super::tags;
use crate::hash::{BadHash, Hash};
use crate::listing::{Listed, ListedBy, Listing, is_file_name};
use crate::manifest::Dependencies;
use crate::package::{Fetched, Form, Page, View};
use crate::registry::Links;
use crate::vetting::date;

pub(crate) const ABBREVIATED: &str = "application/vnd.npm.install-v1+json";
const FULL: &str = "application/json";

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// The parts of a version's `dist` that a guest sees. Others can hold upstream links.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Dist {
    tarball: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    integrity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shasum: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_count: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unpacked_size: Option<Box<RawValue>>,
}

impl Dist {
    /// Returns the best hash in `integrity`, which reads `sha512-BASE64?options ...`, or else
    /// `shasum`.
    fn hash(&self) -> Result<Option<Hash>, BadHash> {
        Hash::best(|algorithm| {
            let mut entries = self.integrity.iter().flat_map(|text| text.split_whitespace());
            match entries.find_map(|entry| entry.strip_prefix(algorithm)?.strip_prefix('-')) {
                Some(entry) => {
                    let base64 = entry.split(['=', '?']).next().unwrap_or_default();
                    Some(hex::encode(BASE64_STANDARD_NO_PAD.decode(base64).unwrap_or_default()))
                }
                None => self.shasum.clone().filter(|sum| algorithm == "sha1" && !sum.is_empty()),
            }
        })
    }
}

pub(crate) fn request(name: &Name, form: Form) -> (String, String) {
    let accept = match form {
        Form::Compact => format!("{ABBREVIATED}; q=1.0, {FULL}; q=0.8, */*"),
        Form::Classic => FULL.into(),
    };
    (name.to_string().replace('/', "%2f"), accept)
}

pub(crate) fn read(name: &Name, fetched: &Fetched, view: &View) -> Result<Page, String> {
    let View { form, cutoff, .. } = *view;
    // serde's message can quote the page, and the guest is not to see upstream links.
    let not_a_packument = |_| "is not a JSON list of versions".to_owned();
    let mut document: Object = serde_json::from_slice(&fetched.body).map_err(not_a_packument)?;
    let versions = match document.get("versions") {
        Some(versions) => versions.get(),
        // A package that was unpublished keeps only its dates.
        None if document.contains_key("time") => "{}",
        None => return Err("lists no versions".into()),
    };
    let versions: Object = serde_json::from_str(versions).map_err(not_a_packument)?;
    let dates = document.get("time").and_then(|dates| serde_json::from_str(dates.get()).ok());
    let dates: Object = dates.unwrap_or_default();

    let mut hidden = 0;
    let mut undated = 0;
    let mut listing = Listing::default();
    let mut kept = BTreeMap::new();
    let mut aliases = Vec::new();
    listing.omits_dates = form == Form::Compact;
    for (version, manifest) in versions {
        let released = dates.get(&version).and_then(|text| date(text.get().trim_matches('"')));
        // Lock files have this name, whatever a mirror calls the file.
        let file = format!("{}-{version}.tgz", name.without_scope());
        let link = |upstream: &Url| link(name, &file, upstream, &view.links);
        let dependencies: Dependencies = serde_json::from_str(manifest.get()).unwrap_or_default();
        for dependency in dependencies.names().filter(|name| Name::parse(name).is_some()) {
            listing.add_dependency(dependency);
        }
        let Some((manifest, listed)) = relink(manifest, link, &fetched.url, released) else {
            continue;
        };
        let own_name = listed.url.path().rsplit('/').next().filter(|own| own.ends_with(".tgz"));
        let alias = own_name.filter(|own| *own != file).map(str::to_owned);
        if listing.add(&file, listed)? {
            if cutoff.excludes(released) {
                hidden += 1;
                undated += usize::from(released.is_none());
            } else {
                kept.insert(version, manifest);
            }
            if let Some(alias) = alias {
                aliases.push((alias, file));
            }
        }
    }
    // A few old tarballs are not named for their versions, and lock files have those names.
    for (alias, file) in aliases {
        if let Some(listed) = listing.find(&file).cloned() {
            listing.add(&alias, listed)?;
        }
    }

    let shown = kept.len();
    let tags = document.get("dist-tags").filter(|_| hidden > 0);
    let tags = tags.map(|tags| to_raw_value(&tags::repair(tags.get(), &kept)));
    let tags = tags.transpose().map_err(not_a_packument)?;
    if let Some(tags) = &tags {
        document.insert("dist-tags".into(), tags);
    }
    let kept = to_raw_value(&kept).map_err(not_a_packument)?;
    document.insert("versions".into(), &kept);
    // Some registries put whole tarballs or their own links in these.
    document.retain(|key, _| !matches!(key.as_str(), "_attachments" | "_distfiles" | "_uplinks"));
    let body = serde_json::to_vec(&document).map_err(not_a_packument)?;
    let content_type = if form == Form::Compact { ABBREVIATED } else { FULL };
    Ok(Page {
        listing: Arc::new(listing),
        content_type,
        body,
        shown,
        hidden,
        undated,
        large_slot: None,
    })
}

/// Returns the address that a guest is given for the tarball `file`, which is really at `upstream`.
fn link(name: &Name, file: &str, upstream: &Url, links: &Links) -> String {
    let Links::Public(public) = links else {
        return format!("http://127.0.0.1:{GATEWAY_PORT}{REGISTRY_PATH}{name}/-/{file}");
    };
    let folder = format!("{}{name}/-/", public.npm);
    // The public registry's own name for a file is the one that works outside the sandbox.
    let own = upstream.as_str().strip_prefix(&folder);
    let own = own.filter(|own| is_file_name(own) && own.ends_with(".tgz"));
    format!("{folder}{}", own.unwrap_or(file))
}

/// Returns a version's manifest with `link` for its tarball, and where that tarball really is.
fn relink(
    manifest: &RawValue,
    link: impl FnOnce(&Url) -> String,
    page: &Url,
    released: Option<OffsetDateTime>,
) -> Option<(Box<RawValue>, Listed)> {
    let mut manifest: Object = serde_json::from_str(manifest.get()).ok()?;
    let dist: Dist = serde_json::from_str(manifest.get("dist")?.get()).ok()?;
    let url = page.join(&dist.tarball).ok()?;
    let hash = dist.hash().ok()?;
    let dist = to_raw_value(&Dist { tarball: link(&url), ..dist }).ok()?;
    manifest.insert("dist".into(), &dist);
    manifest.remove("_resolved");
    let listed = Listed { url, hash, is_metadata: false, released, listed_by: ListedBy::Server };
    Some((to_raw_value(&manifest).ok()?, listed))
}
