//! The read-only file tree that an interpreter sees, as one file that needs no parsing.
//!
//! The folders of Python's packages are grafted on from a second pack: the default environment's, or
//! else a job's bundle, which lists those folders whole and may inherit entries from the environment.
//! A worker that runs commands also has the [system tree](system), which has a root of its own.

mod bundle;
mod programs;
mod system;
mod tree;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;
use rung_wire::layout::HOME;

pub use self::bundle::{MAX_BUNDLE, pack_bundle};
pub use self::programs::{SystemProgram, SystemPrograms};
use self::system::System;
pub use self::system::{Attributes, SystemTreeWriter, system_fingerprint};
use self::tree::RECORD;
pub use self::tree::{Kind, Tree};

/// The folders where the environment or a bundle shows. The first has a bundle's notes for
/// `rung_wasm/installed.py`.
pub const GRAFTS: [&str; 4] = [
    "/usr/lib/rung/bundle",
    "/usr/lib/python3.13/lib-dynload",
    "/usr/lib/python3/dist-packages",
    "/usr/local/lib/python3.13/dist-packages",
];
/// The folders beside pip's that belong to the job in Linux, so that changing them climbs.
const JOBS_FOLDERS: [&str; 2] = [HOME, "/usr/local/share"];
/// When the files in pip's folder were last modified, in seconds since 1970, as in the VM's image.
pub const INSTALLED_AT: u32 = 1_767_225_600;
/// How many numbers each file has for its records. Saved interpreters hold such numbers.
const SPAN: usize = 1 << 30;
/// The roots of the pack that is grafted on, and of the one that it inherits from.
const GRAFTED: Record = Record(SPAN);
const BELOW: Record = Record(2 * SPAN);

/// A record's place in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, bincode::Encode, bincode::Decode)]
pub(crate) struct Record(pub usize);

impl Record {
    pub const ROOT: Self = Self(0);
}

/// A mapped pack. In a damaged one, what is out of bounds reads as empty.
pub(crate) struct Pack {
    /// The interpreter's own file, and then those of its packages.
    files: Vec<Mmap>,
    /// Each of the pack's own folders that something is grafted onto, and the record of that.
    grafts: Vec<(Record, Record)>,
    /// The environment's record for each [`Kind::Inherited`] one that has such.
    inherited: HashMap<Record, Record>,
    /// The numbers of the records of pip's folder, of [`JOBS_FOLDERS`] and of all inside them.
    installed: Vec<Range<usize>>,
    system: Option<System>,
}

impl Pack {
    /// The first of `packages` is grafted onto `file`, and inherits from the second.
    pub fn map(file: &File, packages: &[File]) -> io::Result<Self> {
        // SAFETY: cache entries are never changed once they are in place.
        let map = |file: &File| unsafe { Mmap::map(file) };
        let files = [file].into_iter().chain(packages).map(map).collect::<io::Result<_>>()?;
        let mut pack = Self {
            files,
            grafts: Vec::new(),
            inherited: HashMap::new(),
            installed: Vec::new(),
            system: None,
        };
        let both = |path| pack.at(Record::ROOT, path).zip(pack.at(GRAFTED, path));
        pack.grafts = GRAFTS.into_iter().filter_map(both).collect();
        pack.inherited = GRAFTS.into_iter().flat_map(|path| pack.inherited_in(path)).collect();
        let [.., site] = GRAFTS;
        let sites = [Record::ROOT, GRAFTED, BELOW].map(|root| pack.at(root, site));
        let others = JOBS_FOLDERS.map(|path| pack.at(Record::ROOT, path));
        let tops = sites.into_iter().chain(others).flatten();
        pack.installed = tops.flat_map(|top| pack.levels(top)).collect();
        Ok(pack)
    }

    /// Returns the numbers of `folder` and of all inside it. The table is in breadth-first order, so
    /// those of one depth lie together.
    fn levels(&self, folder: Record) -> impl Iterator<Item = Range<usize>> {
        std::iter::successors(Some(folder.0..folder.0 + 1), |level| {
            let mut folders = level.clone().map(Record);
            let is_folder = |record: &Record| self.stored_kind(*record).is_folder();
            let first = folders.find(is_folder)?;
            let last = folders.rfind(is_folder).unwrap_or(first);
            let next = self.members(first).start..self.members(last).end;
            (next.start >= level.end).then_some(next)
        })
    }

    /// Pairs the bundle's inherited entries of one folder with the environment's.
    fn inherited_in(&self, path: &str) -> Vec<(Record, Record)> {
        let Some((folder, below)) = self.at(GRAFTED, path).zip(self.at(BELOW, path)) else {
            return Vec::new();
        };
        self.members(folder)
            .map(Record)
            .filter(|record| self.stored_kind(*record) == Kind::Inherited)
            .filter(|record| self.search(below, self.contents(*record)).is_some())
            .filter_map(|record| Some((record, self.search(below, self.name(record))?)))
            .collect()
    }

    /// Returns the record at the absolute `path` below `root`, without a look at any graft.
    pub fn at(&self, root: Record, path: &str) -> Option<Record> {
        path.split('/').skip(1).try_fold(root, |folder, name| self.search(folder, name.as_bytes()))
    }

    fn file(&self, record: Record) -> &[u8] {
        match &self.system {
            Some(system) if record.is_system() => &system.file,
            _ => self.files.get(record.0 / SPAN).map_or(&[], |file| file),
        }
    }

    fn field(&self, record: Record, index: usize) -> usize {
        let bytes = self.file(record).get(record.0 % SPAN * RECORD + index * 4..);
        bytes.and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize)
    }

    fn range(&self, record: Record, index: usize) -> Range<usize> {
        let start = self.field(record, index);
        start..start + self.field(record, index + 1)
    }

    /// Returns the numbers of the records in `folder`, and none if it is no folder.
    fn members(&self, folder: Record) -> Range<usize> {
        if !self.stored_kind(folder).is_folder() {
            return 0..0;
        }
        let first = folder.0 - folder.0 % SPAN;
        let own = self.range(folder, 3);
        first + own.start..first + own.end
    }

    /// Returns the record that is grafted onto `record` or that it inherits, or else `record`.
    fn shown(&self, record: Record) -> Record {
        let graft = self.grafts.iter().find(|(own, _)| *own == record).map(|(_, graft)| graft);
        *graft.or_else(|| self.inherited.get(&record)).unwrap_or(&record)
    }

    fn stored_kind(&self, record: Record) -> Kind {
        Kind::ALL.get(self.field(record, 0)).copied().unwrap_or(Kind::VmOnly)
    }

    pub fn kind(&self, record: Record) -> Kind {
        match self.stored_kind(self.shown(record)) {
            Kind::Inherited => Kind::VmOnly,
            kind => kind,
        }
    }

    /// Whether `record` is in the folder that pip installs in, or in another that is the job's in Linux.
    pub fn is_installed(&self, record: Record) -> bool {
        self.installed.iter().any(|numbers| numbers.contains(&record.0))
    }

    pub fn name(&self, record: Record) -> &[u8] {
        self.file(record).get(self.range(record, 1)).unwrap_or_default()
    }

    /// A file's bytes or a link's target.
    pub fn contents(&self, record: Record) -> &[u8] {
        let record = self.shown(record);
        self.file(record).get(self.range(record, 3)).unwrap_or_default()
    }

    pub fn children(&self, folder: Record) -> impl Iterator<Item = Record> + use<> {
        self.members(self.shown(folder)).map(Record)
    }

    /// Looks `name` up in `folder`. The interpreter's own files come before those of a graft.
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
        let pack = Pack::map(&file_of(&own.to_bytes().unwrap()), &[bundle]).unwrap();
        let folder = pack.at(Record::ROOT, folder).unwrap();
        let read = |name: &[u8]| pack.contents(pack.find(folder, name).unwrap());
        assert_eq!((read(b"a"), read(b"b")), (&b"own"[..], &b"yz"[..]));
        assert_eq!((pack.kind(folder), pack.children(folder).count()), (Kind::Folder, 2));
    }

    #[test]
    fn a_bundle_shows_only_those_of_the_environments_releases_that_it_inherits() {
        let site = GRAFTS[3];
        let mut own = Tree::empty();
        own.set(site, Kind::PartialFolder, b"");
        let mut environment = Tree::empty();
        environment.set(site, Kind::Folder, b"");
        for name in ["kept", "newer", "removed", "replaced"] {
            environment.set(&format!("{site}/{name}/a.py"), Kind::File, b"locked");
            environment.set(&format!("{site}/{name}-2.dist-info"), Kind::Folder, b"");
        }
        let listing = format!(
            "d 0 {site}\ni 16 {site}/kept\nkept-2.dist-infoi 17 {site}/newer\nnewer-1.dist-info\
             d 0 {site}/replaced\nf 3 {site}/replaced/a.py\nown"
        );
        let read = |bundle: Option<&str>, name: &str| {
            let bundle = bundle.map(|listing| pack_bundle(listing.as_bytes()).unwrap());
            let packs = bundle.into_iter().chain([environment.to_bytes().unwrap()]);
            let packages: Vec<_> = packs.map(|bytes| file_of(&bytes)).collect();
            let pack = Pack::map(&file_of(&own.to_bytes().unwrap()), &packages).unwrap();
            let folder = pack.find(pack.at(Record::ROOT, site).unwrap(), name.as_bytes())?;
            assert!(pack.is_installed(folder) && !pack.is_installed(Record::ROOT));
            let file = pack.find(folder, b"a.py");
            Some(file.map(|file| pack.contents(file).to_vec()).ok_or(pack.kind(folder)))
        };
        assert_eq!(read(None, "removed"), Some(Ok(b"locked".into())));
        assert_eq!(read(Some(&listing), "kept"), Some(Ok(b"locked".into())));
        assert_eq!(read(Some(&listing), "replaced"), Some(Ok(b"own".into())));
        assert_eq!(read(Some(&listing), "newer"), Some(Err(Kind::VmOnly)));
        assert_eq!(read(Some(&listing), "removed"), None);
    }

    #[test]
    fn only_what_is_in_pips_folder_or_the_home_counts_as_installed() {
        let [_, _, debian, site] = GRAFTS;
        let paths = [
            (format!("{debian}/a/b/c/d/e.py"), false),
            ("/usr/local/lib/python3.13/a/b/c.py".into(), false),
            ("/usr/local/lib/python3.13/z/b/c.py".into(), false),
            (format!("{site}/a.py"), true),
            (format!("{site}/b/c/d.py"), true),
            (format!("{site}/e/f.py"), true),
            (format!("{site}/g/h/i/j.py"), true),
        ];
        let mut tree = Tree::empty();
        for (path, _) in &paths {
            tree.set(path, Kind::File, b"");
        }
        let settings = format!("{HOME}/.config/matplotlib/matplotlibrc");
        tree.set(&settings, Kind::File, b"");
        let bytes = tree.to_bytes().unwrap();
        let pack = Pack::map(&file_of(&bytes), &[file_of(&bytes)]).unwrap();
        for root in [Record::ROOT, GRAFTED] {
            assert!(pack.is_installed(pack.at(root, site).unwrap()));
            for (path, expected) in &paths {
                assert_eq!(pack.is_installed(pack.at(root, path).unwrap()), *expected, "{path}");
            }
        }
        assert!(pack.is_installed(pack.at(Record::ROOT, &settings).unwrap()));
        assert!(!pack.is_installed(pack.at(Record::ROOT, "/home").unwrap()));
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

        let pack = Pack::map(&file_of(&tree.to_bytes().unwrap()), &[]).unwrap();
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
