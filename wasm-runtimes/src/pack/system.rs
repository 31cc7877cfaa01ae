//! The system tree: the image's files as a command sees them, with all that `stat` tells of each.
//!
//! Its file is a pack, then the [`Attributes`] of each of the pack's records, and then their count as
//! a little-endian `u32`. Only the small files that shells and tools read have their contents in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use bincode::{Decode, Encode};
use memmap2::Mmap;

use super::{Kind, Pack, Record, SPAN, Tree};

/// The bytes of one record's attributes.
const ATTRIBUTES: usize = 68;
/// The root of the system tree.
const SYSTEM: Record = Record(3 * SPAN);
/// Where an interpreter's own pack leaves the answer to the system tree: a folder, and a name in it,
/// or any name.
const PROGRAM_PLACES: [(&str, Option<&str>); 8] = [
    ("", Some("bin")),
    ("", Some("sbin")),
    ("/etc", Some("alternatives")),
    ("/usr", Some("bin")),
    ("/usr", Some("sbin")),
    ("/usr/bin", None),
    ("/usr/local", Some("bin")),
    ("/usr/local", Some("sbin")),
];

/// What `stat` tells of a file of the image. Times are nanoseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Attributes {
    /// The permission bits.
    pub mode: u16,
    /// The owner's id.
    pub owner: u32,
    /// The group's id.
    pub group: u32,
    /// The count of hard links.
    pub links: u32,
    /// The inode's number.
    pub inode: u32,
    /// The length in bytes.
    pub size: u64,
    /// The blocks of 512 bytes that the file takes up.
    pub blocks: u32,
    /// The times of the last access, of the last write, of the last change, and of the file's making.
    pub times: [i64; 4],
    /// The entry's place in its folder's listing.
    pub position: u32,
    /// Whether the pack has the file's bytes.
    pub has_contents: bool,
    /// Whether all of this is known. If not, only the mode and the owner are.
    pub is_exact: bool,
}

/// Returns an input for cache keys, which covers how a system tree is written.
pub fn system_fingerprint() -> String {
    [include_str!("tree.rs"), include_str!("system.rs")].map(crate::without_comments).concat()
}

fn encoding() -> impl bincode::config::Config {
    bincode::config::legacy()
}

/// The names that lead to an entry, after their count. This sorts as a pack's records do.
type Key = (usize, Vec<String>);

/// A system tree on its way to becoming a file.
#[derive(Default)]
pub struct SystemTreeWriter {
    entries: BTreeMap<Key, (Kind, Attributes, Vec<u8>)>,
}

impl SystemTreeWriter {
    /// Sets the entry at the absolute `path`. `contents` are a link's target, or a file's bytes.
    pub fn set(&mut self, path: &str, kind: Kind, attributes: Attributes, contents: Vec<u8>) {
        self.entries.insert(key(path), (kind, attributes, contents));
    }

    /// Returns the kind and the attributes of the entry at `path`.
    pub fn get(&self, path: &str) -> Option<(Kind, Attributes)> {
        self.entries.get(&key(path)).map(|(kind, attributes, _)| (*kind, *attributes))
    }

    /// Returns how many entries have been set.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Returns the file's bytes. It fails if an entry is in no folder.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut tree = Tree::empty();
        let mut table = Vec::new();
        for ((depth, names), (kind, attributes, contents)) in &self.entries {
            let path = names.join("/");
            if let Some((_, above)) = names.split_last() {
                let folder = self.entries.get(&(depth - 1, above.into()));
                if !folder.is_some_and(|(kind, ..)| kind.is_folder()) {
                    return Err(io::Error::other(format!("/{path} is in no folder")));
                }
            }
            tree.set(&path, *kind, contents);
            bincode::encode_into_std_write(attributes, &mut table, encoding())
                .map_err(io::Error::other)?;
        }
        let count = u32::try_from(self.entries.len()).map_err(io::Error::other)?;
        Ok([tree.to_bytes()?, table, count.to_le_bytes().into()].concat())
    }
}

fn key(path: &str) -> Key {
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).map(String::from).collect();
    (names.len(), names)
}

/// A mapped system tree.
pub(super) struct System {
    pub file: Mmap,
    /// The [`PROGRAM_PLACES`] that both trees have: the pack's folder, the name, and the system's.
    program_places: Vec<(Record, Option<&'static str>, Record)>,
}

impl Record {
    /// Whether this is a record of the system tree. Their numbers differ from image to image, so no
    /// saved interpreter may hold one.
    pub fn is_system(self) -> bool {
        self.0 >= SYSTEM.0
    }
}

impl Pack {
    /// Adds the system tree in `file`.
    pub fn with_system(mut self, file: &File) -> io::Result<Self> {
        // SAFETY: cache entries are never changed once they are in place.
        let file = unsafe { Mmap::map(file) }?;
        self.system = Some(System { file, program_places: Vec::new() });
        let both =
            |(path, name)| Some((self.at(Record::ROOT, path)?, name, self.at(SYSTEM, path)?));
        let places = PROGRAM_PLACES.into_iter().filter_map(both).collect();
        // A tree that was made without the image knows too little of the programs.
        let is_whole = self.stored_kind(SYSTEM) == Kind::Folder;
        if let Some(system) = self.system.as_mut().filter(|_| is_whole) {
            system.program_places = places;
        }
        Ok(self)
    }

    /// Returns the root of the system tree, if there is one.
    pub fn system_root(&self) -> Option<Record> {
        self.system.as_ref().map(|_| SYSTEM)
    }

    /// Returns the system tree's record for one of the pack's own folders, if `name` in that folder is
    /// a program, or leads to programs.
    pub fn program_folder(&self, folder: Record, name: &[u8]) -> Option<Record> {
        let places = &self.system.as_ref()?.program_places;
        let matches = |own: Option<&str>| own.is_none_or(|own| own.as_bytes() == name);
        places.iter().find(|place| place.0 == folder && matches(place.1)).map(|place| place.2)
    }

    /// Returns the attributes of a record of the system tree.
    pub fn attributes(&self, record: Record) -> Option<Attributes> {
        let (rest, count) = self.system.as_ref()?.file.split_last_chunk()?;
        let index = record.0.checked_sub(SYSTEM.0)?;
        let from_end = (u32::from_le_bytes(*count) as usize).checked_sub(index)?;
        let bytes = rest.get(rest.len().checked_sub(from_end * ATTRIBUTES)?..)?;
        bincode::decode_from_slice(bytes, encoding()).ok().map(|(attributes, _)| attributes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_record_has_its_own_attributes() {
        let paths = ["/", "/a", "/a/z", "/a-b", "/a-b/c", "/b"];
        let mut writer = SystemTreeWriter::default();
        for (inode, path) in (1..).zip(paths) {
            writer.set(path, Kind::Folder, Attributes { inode, ..Attributes::default() }, vec![]);
        }
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&writer.to_bytes().unwrap()).unwrap();
        let pack = Pack::map(&file, &[]).unwrap().with_system(&file).unwrap();
        for (inode, path) in (1..).zip(paths) {
            let record = pack.at(SYSTEM, path.trim_end_matches('/')).unwrap();
            assert_eq!(pack.attributes(record).unwrap().inode, inode, "{path}");
        }
        assert_eq!(pack.attributes(Record::ROOT), None);
        assert_eq!(pack.attributes(Record(SYSTEM.0 + paths.len())), None);

        writer.set("/c/d", Kind::File, Attributes::default(), vec![]);
        assert!(writer.to_bytes().is_err());
    }
}
