//! A packument's `dist-tags`, once some of its versions are hidden.

use std::collections::BTreeMap;

use semver::Version;

const LATEST: &str = "latest";

/// Drops the tags of versions that are gone, but moves `latest` to the best one below it.
pub(super) fn repair<T>(tags: &str, kept: &BTreeMap<String, T>) -> BTreeMap<String, String> {
    let mut tags: BTreeMap<String, String> = serde_json::from_str(tags).unwrap_or_default();
    if let Some(latest) = tags.get_mut(LATEST).filter(|latest| !kept.contains_key(latest.as_str()))
    {
        // A version above it is one that the author chose not to call the latest.
        let ceiling = Version::parse(latest).ok();
        let best = kept
            .keys()
            .filter_map(|text| Some((Version::parse(text).ok()?, text)))
            .filter(|(version, _)| ceiling.as_ref().is_none_or(|ceiling| version < ceiling))
            .max_by_key(|(version, _)| (version.pre.is_empty(), version.clone()));
        if let Some((_, text)) = best {
            latest.clone_from(text);
        }
    }
    tags.retain(|_, version| kept.contains_key(version));
    tags
}
