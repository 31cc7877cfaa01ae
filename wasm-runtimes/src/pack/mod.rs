//! The read-only file tree that an interpreter sees, as one file that needs no parsing.
//!
//! A second pack, a bundle of Python packages, can be grafted onto it.

mod bundle;
mod tree;

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;

pub use self::bundle::{MAX_BUNDLE, pack_bundle};
use self::tree::RECORD;
pub use self::tree::{Kind, Tree};

/// The folders where a bundle shows. The first has its notes for `rung_wasm/bundle.py`.
pub const GRAFTS: [&str; 4] = [
    "/usr/lib/rung/bundle",
    "/usr/lib/python3.13/lib-dynload",
    "/usr/lib/python3/dist-packages",
    "/usr/local/lib/python3.13/dist-packages",
];
/// Where the numbers of a bundle's records begin.
const BUNDLE: usize = 1 << 30;

/// A record's place in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, bincode::Encode, bincode::Decode)]
pub(crate) struct Record(pub usize);

impl Record {
    pub const ROOT: Self = Self(0);
}

/// A mapped pack. In a damaged one, what is out of bounds reads as empty.
pub(crate) struct Pack {
    own: Mmap,
    bundle: Option<Mmap>,
    /// Each of the pack's own folders that the bundle has too, and the bundle's record of it.
    grafts: Vec<(Record, Record)>,
}

impl Pack {
    pub fn map(file: &File, bundle: Option<&File>) -> io::Result<Self> {
        // SAFETY: cache entries are never changed once they are in place.
        let map = |file: &File| unsafe { Mmap::map(file) };
        let own = map(file)?;
        let bundle = bundle.map(map).transpose()?;
        let mut pack = Self { own, bundle, grafts: Vec::new() };
        let both = |path| pack.at(Record::ROOT, path).zip(pack.at(Record(BUNDLE), path));
        pack.grafts = GRAFTS.into_iter().filter_map(both).collect();
        Ok(pack)
    }

    /// Returns the record at the absolute `path` below `root`.
    pub fn at(&self, root: Record, path: &str) -> Option<Record> {
        path.split('/').skip(1).try_fold(root, |folder, name| {
            self.search(folder, name.as_bytes()).filter(|_| self.kind(folder).is_folder())
        })
    }

    fn file(&self, record: Record) -> &[u8] {
        if record.0 < BUNDLE { &self.own } else { self.bundle.as_deref().unwrap_or_default() }
    }

    fn field(&self, record: Record, index: usize) -> usize {
        let bytes = self.file(record).get(record.0 % BUNDLE * RECORD + index * 4..);
        bytes.and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize)
    }

    fn range(&self, record: Record, index: usize) -> Range<usize> {
        let start = self.field(record, index);
        start..start + self.field(record, index + 1)
    }

    fn members(&self, folder: Record) -> Range<usize> {
        let first = folder.0 - folder.0 % BUNDLE;
        let own = self.range(folder, 3);
        first + own.start..first + own.end
    }

    /// Returns the bundle's folder that is grafted onto `record`, or else `record`.
    fn shown(&self, record: Record) -> Record {
        self.grafts.iter().find(|(own, _)| *own == record).map_or(record, |(_, graft)| *graft)
    }

    pub fn kind(&self, record: Record) -> Kind {
        Kind::ALL.get(self.field(self.shown(record), 0)).copied().unwrap_or(Kind::VmOnly)
    }

    pub fn name(&self, record: Record) -> &[u8] {
        self.file(record).get(self.range(record, 1)).unwrap_or_default()
    }

    /// A file's bytes or a link's target.
    pub fn contents(&self, record: Record) -> &[u8] {
        self.file(record).get(self.range(record, 3)).unwrap_or_default()
    }

    pub fn children(&self, folder: Record) -> impl Iterator<Item = Record> + use<> {
        self.members(self.shown(folder)).map(Record)
    }

    /// Looks `name` up in `folder`. The interpreter's own files come before the bundle's.
    pub fn find(&self, folder: Record, name: &[u8]) -> Option<Record> {
        self.search(folder, name).or_else(|| self.search(self.shown(folder), name))
    }

    fn search(&self, folder: Record, name: &[u8]) -> Option<Record> {
        let Range { mut start, mut end } = self.members(folder);
        while start < end {
            let middle = Record(start.midpoint(end));
            match self.name(middle).cmp(name) {
                std::cmp::Ordering::Less => start = middle.0 + 1,
                std::cmp::Ordering::Greater => end = middle.0,
                std::cmp::Ordering::Equal => return Some(middle),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    fn file_of(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    #[test]
    fn a_bundle_shows_in_its_folders_and_replaces_nothing() {
        let mut own = Tree::empty();
        let folder = GRAFTS[2];
        own.set(&format!("{folder}/a"), Kind::File, b"own");
        let listing = format!("d 0 {folder}\nf 1 {folder}/a\nxf 2 {folder}/b\nyz");
        let bundle = file_of(&pack_bundle(listing.as_bytes()).unwrap());
        let pack = Pack::map(&file_of(&own.to_bytes().unwrap()), Some(&bundle)).unwrap();
        let folder = pack.at(Record::ROOT, folder).unwrap();
        let read = |name: &[u8]| pack.contents(pack.find(folder, name).unwrap());
        assert_eq!((read(b"a"), read(b"b")), (&b"own"[..], &b"yz"[..]));
        assert_eq!((pack.kind(folder), pack.children(folder).count()), (Kind::Folder, 2));
    }

    #[test]
    fn a_tree_reads_back_from_its_pack() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("lib")).unwrap();
        for name in ["c", "a", "b"] {
            fs::write(folder.path().join("lib").join(name), name.repeat(3)).unwrap();
        }
        std::os::unix::fs::symlink("lib/a", folder.path().join("link")).unwrap();
        let mut tree = Tree::empty();
        tree.add_folder(folder.path()).unwrap();
        tree.set("/dev/null", Kind::Device, b"");

        let pack = Pack::map(&file_of(&tree.to_bytes().unwrap()), None).unwrap();
        let at = |path: &str| {
            path.split('/')
                .try_fold(Record::ROOT, |folder, name| pack.find(folder, name.as_bytes()))
        };
        let names: Vec<_> = pack.children(at("lib").unwrap()).map(|file| pack.name(file)).collect();
        assert_eq!(names, [b"a", b"b", b"c"]);
        assert_eq!(pack.contents(at("lib/c").unwrap()), b"ccc");
        assert_eq!(pack.contents(at("link").unwrap()), b"lib/a");
        assert_eq!(pack.kind(at("dev").unwrap()), Kind::PartialFolder);
        assert_eq!(pack.kind(at("dev/null").unwrap()), Kind::Device);
        assert_eq!(at("lib/d"), None);
    }

    #[test]
    fn kinds_are_stored_by_their_place_in_the_list() {
        assert!(Kind::ALL.iter().enumerate().all(|(place, kind)| *kind as usize == place));
    }
}
