//! Writes a pack.
//!
//! The file is a table of records, then the names and contents that they point to. Record 0 is the
//! root. A record is five little-endian `u32`s: its kind, its name's offset and length, and its
//! contents' offset and length. A folder's contents are a range of records, sorted by name.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{fs, io};

/// The bytes of one record.
pub(super) const RECORD: usize = 20;

/// What a record is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A symbolic link.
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
    /// In a bundle: the environment's entry of the same name. Its contents name the `.dist-info`
    /// folder of the release that is meant; an environment without that leaves it [`Kind::VmOnly`].
    Inherited,
}

impl Kind {
    /// Every kind, in the order of the numbers that a pack stores.
    pub(super) const ALL: [Self; 10] = [
        Self::File,
        Self::Symlink,
        Self::Folder,
        Self::PartialFolder,
        Self::VmOnly,
        Self::Absent,
        Self::Workspace,
        Self::Tmp,
        Self::Device,
        Self::Inherited,
    ];

    /// Whether a record of this kind has records inside it.
    pub(crate) fn is_folder(self) -> bool {
        matches!(self, Self::Folder | Self::PartialFolder)
    }
}

/// A tree on its way to becoming a pack.
pub struct Tree {
    kind: Kind,
    contents: Vec<u8>,
    children: BTreeMap<Vec<u8>, Tree>,
}

impl Tree {
    /// A root folder with nothing in it.
    pub fn empty() -> Self {
        Self::new(Kind::Folder, Vec::new())
    }

    fn new(kind: Kind, contents: Vec<u8>) -> Self {
        Self { kind, contents, children: BTreeMap::new() }
    }

    /// Adds all that is in `folder`. A folder that the tree has already is merged with its own.
    pub fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let kind = entry.file_type()?;
            let child =
                self.children.entry(entry.file_name().into_vec()).or_insert_with(Self::empty);
            if kind.is_dir() {
                child.add_folder(&path)?;
            } else if kind.is_symlink() {
                *child =
                    Self::new(Kind::Symlink, fs::read_link(&path)?.into_os_string().into_vec());
            } else {
                *child = Self::new(Kind::File, fs::read(&path)?);
            }
        }
        Ok(())
    }

    /// Sets the kind and contents at `path`. Folders that are made on the way are partial.
    pub fn set(&mut self, path: &str, kind: Kind, contents: &[u8]) {
        let node = path.split('/').filter(|name| !name.is_empty()).fold(self, |node, name| {
            let missing = || Self::new(Kind::PartialFolder, Vec::new());
            node.children.entry(name.into()).or_insert_with(missing)
        });
        node.kind = kind;
        node.contents = contents.into();
    }

    /// Returns the pack's bytes.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let table_size = self.count() * RECORD;
        let mut table = Vec::with_capacity(table_size);
        let mut heap = Vec::new();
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
