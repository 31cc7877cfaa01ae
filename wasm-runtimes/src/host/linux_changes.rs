//! What a session's VM has that the pack does not show, while the interpreter stays in wasm.
//!
//! The pack is a copy of part of the VM's image. Once a command has changed the VM's own files, an
//! answer from the pack about one of them would be stale, so the instance climbs instead.

use std::collections::{HashMap, HashSet};

use rung_wire::LinuxState;

use crate::pack::{Kind, Pack, Record};

/// The folders that Python's packages are installed in.
const PACKAGE_FOLDERS: [&[u8]; 2] = [b"dist-packages", b"site-packages"];
/// Python's search for a module reads this folder's attributes before it gets to any installed
/// package. An import of what is loaded or preloaded does not search.
const STANDARD_LIBRARY: &str = "/usr/lib/python3.13";
/// Python adds the user's packages below this folder to its path, if they are there when it starts.
const USER_LIBRARY: [&[u8]; 4] = [b"home", b"user", b".local", b"lib"];
/// The folders whose packages Python has on its path when it starts.
const SITE_FOLDERS: [&str; 2] =
    ["/usr/lib/python3/dist-packages", "/usr/local/lib/python3.13/dist-packages"];
/// How the names start of the modules that Python imports from a package folder as it starts.
const START_HOOKS: [&[u8]; 3] = [b"sitecustomize", b"usercustomize", b"apport_python_hook"];
/// How the names end that SQLite looks for before each transaction on a file.
pub(super) const SQLITE_SUFFIXES: [&[u8]; 2] = [b"-journal", b"-wal"];

/// A [`LinuxState`], in terms of one pack's records. The default has no changes.
#[derive(Debug, Default)]
pub struct LinuxChanges {
    /// For each folder of the pack, the names in it that have changed.
    entries: HashMap<Record, HashSet<Vec<u8>>>,
    /// The files of the pack that have changed.
    files: HashSet<Record>,
    /// The folders of the pack that have a change anywhere below them.
    folders: HashSet<Record>,
    /// Whether any of the VM's files may have changed.
    is_unknown: bool,
    /// [`STANDARD_LIBRARY`], if Python's packages have changed.
    import_trigger: Option<Record>,
    /// Whether a Python that started now would find other packages than the snapshot did.
    pub affects_start: bool,
    /// Whether a `python3` that starts now would do anything else than the snapshot did, before its
    /// first import.
    pub affects_python_command: bool,
    /// Whether others may hold locks in the workspace, or may start to use it at any time.
    pub shares_workspace: bool,
    /// Whether others are using the workspace already.
    pub has_processes: bool,
    /// Roughly the bytes that all this takes.
    pub size: usize,
    /// Whether `/tmp` is the VM's own by now, so that the workspace's is stale.
    pub owns_tmp: bool,
}

impl LinuxChanges {
    pub fn new(state: &LinuxState, pack: &Pack) -> Self {
        let mut changes =
            Self { shares_workspace: true, has_processes: state.has_processes, ..Self::default() };
        for path in &state.changed_paths {
            changes.add(path, pack);
            changes.size += size_of_val(path) + path.len();
        }
        changes
    }

    fn add(&mut self, path: &[u8], pack: &Pack) {
        let names: Vec<_> =
            path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).collect();
        if names.is_empty() || names.iter().any(|name| PACKAGE_FOLDERS.contains(name)) {
            self.import_trigger = pack.at(Record::ROOT, STANDARD_LIBRARY);
        }
        let is_user_library = names.iter().zip(USER_LIBRARY).all(|(name, own)| *name == own);
        self.affects_start |= self.import_trigger.is_some()
            || (is_user_library && pack.at(Record::ROOT, STANDARD_LIBRARY).is_some());
        self.affects_python_command |= is_user_library || is_read_as_python_starts(&names);
        self.owns_tmp |= names.first().is_none_or(|top| *top == b"tmp");
        for root in [Record::ROOT].into_iter().chain(pack.system_root()) {
            self.add_below(root, &names, pack);
        }
    }

    fn add_below(&mut self, root: Record, names: &[&[u8]], pack: &Pack) {
        let Some((last, folders)) = names.split_last() else {
            self.is_unknown = true;
            return;
        };
        let mut folder = root;
        let mut changed = last;
        for name in folders {
            match pack.find(folder, name).filter(|record| pack.kind(*record).is_folder()) {
                Some(record) => {
                    folder = record;
                    self.folders.insert(record);
                }
                None => {
                    changed = name;
                    break;
                }
            }
        }
        self.files.extend(pack.find(folder, changed));
        self.entries.entry(folder).or_default().insert(changed.to_vec());
    }

    /// Whether only the VM knows what `name` in `folder` is. The pack has it as `kind`.
    pub fn affects_entry(&self, folder: Record, name: &[u8], kind: Option<Kind>) -> bool {
        let is_in_every_tier = matches!(kind, Some(Kind::Workspace | Kind::Device))
            || (folder == Record::ROOT && name == b"dev");
        let has_changed = || self.entries.get(&folder).is_some_and(|names| names.contains(name));
        !is_in_every_tier && (self.is_unknown || has_changed())
    }

    /// Whether only the VM has the contents of a file that is open already.
    pub fn affects_file(&self, file: Record) -> bool {
        self.is_unknown || self.files.contains(&file)
    }

    /// Whether only the VM knows the times and the count of links of a folder other than the root.
    pub fn affects_attributes(&self, folder: Record) -> bool {
        self.folders.contains(&folder)
    }

    /// Whether only the VM can list `folder`.
    pub fn affects_listing(&self, folder: Record) -> bool {
        self.is_unknown || self.entries.contains_key(&folder)
    }

    /// Whether a look at this record's attributes starts a search that could end at a package which
    /// only the VM has.
    pub fn affects_import(&self, record: Record) -> bool {
        self.import_trigger == Some(record)
    }

    /// Whether a look for `name` in the workspace shows SQLite at work beside others. Its locks in
    /// wasm hold only within one instance.
    pub fn needs_locks(&self, name: &[u8]) -> bool {
        self.shares_workspace && SQLITE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    }
}

/// Whether a change to the path of these `names` touches a file that Python reads as it starts.
fn is_read_as_python_starts(names: &[&[u8]]) -> bool {
    let split = |path: &'static str| path.split('/').skip(1).map(str::as_bytes).collect::<Vec<_>>();
    let overlaps = |path| names.iter().zip(split(path)).all(|(name, own)| *name == own);
    let is_hook = match names {
        [.., folder, name] if PACKAGE_FOLDERS.contains(folder) => {
            name.ends_with(b".pth") || START_HOOKS.iter().any(|hook| name.starts_with(hook))
        }
        _ => names.last().is_some_and(|name| PACKAGE_FOLDERS.contains(name)),
    };
    is_hook
        || SITE_FOLDERS.into_iter().any(|folder| split(folder).starts_with(names))
        || [STANDARD_LIBRARY, "/etc/python3.13"].into_iter().any(overlaps)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::pack::Tree;

    fn pack() -> Pack {
        let mut tree = Tree::empty();
        tree.set("/workspace", Kind::Workspace, b"");
        tree.set("/tmp", Kind::Tmp, b"");
        tree.set("/dev/null", Kind::Device, b"");
        tree.set("/etc/mime.types", Kind::File, b"");
        tree.set("/usr/lib/python3.13/os.py", Kind::File, b"");
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&tree.to_bytes().unwrap()).unwrap();
        Pack::map(&file, &[]).unwrap()
    }

    fn changes(paths: &[&str], pack: &Pack) -> LinuxChanges {
        let changed_paths = paths.iter().map(|path| path.as_bytes().into()).collect();
        LinuxChanges::new(&LinuxState { changed_paths, has_processes: false }, pack)
    }

    fn affects(changes: &LinuxChanges, pack: &Pack, path: &str) -> bool {
        let mut folder = Record::ROOT;
        for name in path.split('/').skip(1).map(str::as_bytes) {
            let record = pack.find(folder, name);
            if changes.affects_entry(folder, name, record.map(|record| pack.kind(record))) {
                return true;
            }
            let Some(record) = record else { break };
            folder = record;
        }
        false
    }

    #[test]
    fn only_what_has_changed_needs_the_vm() {
        let pack = pack();
        let changes = changes(&["/data/a/b", "/etc/mime.types"], &pack);
        for (path, is_affected) in [
            ("/data", true),
            ("/etc/mime.types", true),
            ("/other", false),
            ("/tmp", false),
            ("/usr/lib/python3.13/os.py", false),
            ("/workspace", false),
        ] {
            assert_eq!(affects(&changes, &pack, path), is_affected, "{path}");
        }
        let library = pack.at(Record::ROOT, STANDARD_LIBRARY).unwrap();
        assert!(changes.affects_file(pack.at(Record::ROOT, "/etc/mime.types").unwrap()));
        assert!(changes.affects_listing(Record::ROOT));
        assert!(!changes.affects_listing(library));
        assert!(!changes.affects_import(library));
        assert!(!changes.affects_start);
    }

    #[test]
    fn an_install_affects_imports_and_not_the_standard_library() {
        let pack = pack();
        let changes = changes(&["/usr/local/lib/python3.13/dist-packages/six.py"], &pack);
        assert!(changes.affects_import(pack.at(Record::ROOT, STANDARD_LIBRARY).unwrap()));
        assert!(!affects(&changes, &pack, "/usr/lib/python3.13/os.py"));
    }

    #[test]
    fn a_python_command_starts_alike_after_an_ordinary_install() {
        let pack = pack();
        let site = SITE_FOLDERS[1];
        for (path, is_affected) in [
            (&format!("{site}/six.py")[..], false),
            ("/usr/local/bin/six", false),
            ("/home/user/.cache/pip", false),
            (&format!("{site}/editable.pth"), true),
            (site, true),
            ("/usr/local/lib", true),
            ("/etc/python3.13/sitecustomize.py", true),
            ("/home/user/.local", true),
            ("/", true),
        ] {
            assert_eq!(changes(&[path], &pack).affects_python_command, is_affected, "{path}");
        }
    }

    #[test]
    fn a_new_interpreter_would_find_the_users_packages() {
        let pack = pack();
        assert!(changes(&["/home/user/.local"], &pack).affects_start);
        assert!(!changes(&["/home/user/.local/share", "/home/user/.cache"], &pack).affects_start);
    }

    #[test]
    fn unknown_changes_spare_only_the_workspace_and_the_devices() {
        let pack = pack();
        let changes = changes(&["/"], &pack);
        assert!(affects(&changes, &pack, "/usr/lib/python3.13/os.py"));
        assert!(affects(&changes, &pack, "/other"));
        assert!(affects(&changes, &pack, "/tmp") && changes.owns_tmp);
        assert!(!affects(&changes, &pack, "/workspace"));
        assert!(!affects(&changes, &pack, "/dev/null"));
    }
}
