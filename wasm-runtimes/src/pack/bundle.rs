//! Makes a pack of the Python packages that an installing guest has listed. That guest is hostile.
//!
//! Each entry is a line, `KIND LENGTH PATH`, and then that many bytes.

use super::{GRAFTS, Kind, Tree};

/// The most bytes that a listing may have.
pub const MAX_BUNDLE: u64 = 256 << 20;
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 40;

/// Returns the pack of a listing, or what is wrong with the listing.
pub fn pack_bundle(mut listing: &[u8]) -> Result<Vec<u8>, String> {
    let mut tree = Tree::empty();
    // A folder comes before what is in it, so that one entry makes one record.
    let mut folders = std::collections::HashSet::from(GRAFTS);
    for _ in 0..MAX_ENTRIES {
        if listing.is_empty() {
            return tree.to_bytes().map_err(|error| error.to_string());
        }
        let (kind, path, contents) = next_entry(&mut listing).ok_or("it is malformed")?;
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let is_inside = folders.contains(folder) && !["", ".", ".."].contains(&name);
        if !is_inside && (kind != Kind::Folder || !GRAFTS.contains(&path)) {
            return Err("it has a file outside the folders for packages".into());
        } else if path.split('/').count() > MAX_DEPTH {
            return Err(format!("it is over {MAX_DEPTH} folders deep"));
        }
        folders.extend((kind == Kind::Folder).then_some(path));
        tree.set(path, kind, contents);
    }
    Err(format!("it has {MAX_ENTRIES} files or more"))
}

fn next_entry<'a>(bytes: &mut &'a [u8]) -> Option<(Kind, &'a str, &'a [u8])> {
    let (line, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')?);
    let mut words = str::from_utf8(line).ok()?.splitn(3, ' ');
    let kind = match words.next()? {
        "d" => Kind::Folder,
        "f" => Kind::File,
        "i" => Kind::Inherited,
        "l" => Kind::Symlink,
        "v" => Kind::VmOnly,
        _ => return None,
    };
    let contents;
    (contents, *bytes) = rest[1..].split_at_checked(words.next()?.parse().ok()?)?;
    Some((kind, words.next()?, contents))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_listing_is_refused() {
        let top = GRAFTS[3];
        let deep = (1..50).map(|depth| format!("d 0 {top}{}\n", "/a".repeat(depth))).collect();
        for (listing, why) in [
            (format!("f 9 {top}/a\nshort"), "malformed"),
            (format!("w 0 {top}/a\n"), "malformed"),
            ("f 0 /usr/lib/python3.13/os.py\n".into(), "outside"),
            (format!("l 1 {top}\n/"), "outside"),
            (format!("d 0 {top}/..\n"), "outside"),
            (format!("f 0 {top}/a/b\n"), "outside"),
            (deep, "deep"),
            (format!("f 0 {top}/a\n").repeat(MAX_ENTRIES), "files or more"),
        ] {
            assert!(pack_bundle(listing.as_bytes()).unwrap_err().contains(why), "{why}");
        }
    }
}
