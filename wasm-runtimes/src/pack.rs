//! The read-only file tree that an interpreter sees, as one file that needs no parsing.
//!
//! The file is a table of records, then the names and contents that they point to. Record 0 is the
//! root. A record is five little-endian `u32`s: its kind, its name's offset and length, and its
//! contents' offset and length. A folder's contents are a range of records, sorted by name.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use memmap2::Mmap;

const RECORD: usize = 20;

/// What a record is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Symlink,
    /// A folder that holds all that the VM's does.
    Folder,
    /// A folder that holds more in the VM, so that any other name in it is [`Kind::VmOnly`].
    PartialFolder,
    /// Something that only the VM has.
    VmOnly,
    /// A name in a partial folder that the VM lacks too.
    Absent,
    /// Where the workspace's working directory is.
    Workspace,
    /// Where the workspace's `/tmp` is.
    Tmp,
    /// `/dev/null` and its like, told apart by name.
    Device,
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::File,
        Self::Symlink,
        Self::Folder,
        Self::PartialFolder,
        Self::VmOnly,
        Self::Absent,
        Self::Workspace,
        Self::Tmp,
        Self::Device,
    ];
}

/// A tree on its way to becoming a pack.
pub struct Tree {
    kind: Kind,
    contents: Vec<u8>,
    children: BTreeMap<Vec<u8>, Tree>,
}

impl Tree {
    fn new(kind: Kind, contents: Vec<u8>) -> Self {
        Self { kind, contents, children: BTreeMap::new() }
    }

    /// Reads a folder and all that is in it.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let mut tree = Self::new(Kind::Folder, Vec::new());
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            let child = if kind.is_dir() {
                Self::read(&path)?
            } else if kind.is_symlink() {
                Self::new(Kind::Symlink, fs::read_link(&path)?.into_os_string().into_vec())
            } else {
                Self::new(Kind::File, fs::read(&path)?)
            };
            tree.children.insert(entry.file_name().into_vec(), child);
        }
        Ok(tree)
    }

    /// Sets the kind and contents at `path`. Folders that are made on the way are partial.
    pub fn set(&mut self, path: &str, kind: Kind, contents: &[u8]) {
        let node = path.split('/').filter(|name| !name.is_empty()).fold(self, |node, name| {
            let missing = || Self::new(Kind::PartialFolder, Vec::new());
            node.children.entry(name.into()).or_insert_with(missing)
        });
        (node.kind, node.contents) = (kind, contents.into());
    }

    /// The pack's bytes.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let table_size = self.count() * RECORD;
        let (mut table, mut heap) = (Vec::with_capacity(table_size), Vec::new());
        let mut queue = VecDeque::from([(&b""[..], self)]);
        let mut next_record = 1;
        while let Some((name, node)) = queue.pop_front() {
            let mut store = |bytes: &[u8]| {
                heap.extend_from_slice(bytes);
                [table_size + heap.len() - bytes.len(), bytes.len()]
            };
            let name = store(name);
            let contents = match node.kind {
                Kind::Folder | Kind::PartialFolder => [next_record, node.children.len()],
                _ => store(&node.contents),
            };
            next_record += node.children.len();
            queue.extend(node.children.iter().map(|(name, child)| (&name[..], child)));
            for field in [node.kind as usize].into_iter().chain(name).chain(contents) {
                table.extend(u32::try_from(field).map_err(io::Error::other)?.to_le_bytes());
            }
        }
        table.append(&mut heap);
        Ok(table)
    }

    fn count(&self) -> usize {
        1 + self.children.values().map(Self::count).sum::<usize>()
    }
}

/// A record's place in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Record(pub usize);

impl Record {
    pub const ROOT: Self = Self(0);
}

/// A mapped pack. In a damaged one, what is out of bounds reads as empty.
pub struct Pack(Mmap);

impl Pack {
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: cache entries are never changed once they are in place.
        unsafe { Mmap::map(file) }.map(Self)
    }

    fn field(&self, record: Record, index: usize) -> usize {
        let bytes = self.0.get(record.0 * RECORD + index * 4..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize)
    }

    fn range(&self, record: Record, index: usize) -> Range<usize> {
        let start = self.field(record, index);
        start..start + self.field(record, index + 1)
    }

    pub fn kind(&self, record: Record) -> Kind {
        Kind::ALL.get(self.field(record, 0)).copied().unwrap_or(Kind::VmOnly)
    }

    pub fn name(&self, record: Record) -> &[u8] {
        self.0.get(self.range(record, 1)).unwrap_or_default()
    }

    /// A file's bytes or a link's target.
    pub fn contents(&self, record: Record) -> &[u8] {
        self.0.get(self.range(record, 3)).unwrap_or_default()
    }

    pub fn children(&self, folder: Record) -> impl Iterator<Item = Record> + use<> {
        self.range(folder, 3).map(Record)
    }

    pub fn find(&self, folder: Record, name: &[u8]) -> Option<Record> {
        let Range { mut start, mut end } = self.range(folder, 3);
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
    use std::io::Write;

    use super::*;

    #[test]
    fn a_tree_reads_back_from_its_pack() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("lib")).unwrap();
        for name in ["c", "a", "b"] {
            fs::write(folder.path().join("lib").join(name), name.repeat(3)).unwrap();
        }
        std::os::unix::fs::symlink("lib/a", folder.path().join("link")).unwrap();
        let mut tree = Tree::read(folder.path()).unwrap();
        tree.set("/dev/null", Kind::Device, b"");
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&tree.to_bytes().unwrap()).unwrap();

        let pack = Pack::map(&file).unwrap();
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
