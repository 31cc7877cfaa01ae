//! A guest that turns paths into requests, and the host folders around it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rung_wire::file::{self, Attr, AttrChange, Entry, Errno, NodeId, Place, Reply, Request};
use rung_workspace::{Access, Applied, ApplyError, Grants, Journal, Quota, Saved, Workspace};
use tempfile::TempDir;

pub use crate::host::{describe, populate};

pub const ROOMY: Quota = Quota { bytes: 64 << 20, nodes: 10_000 };

pub struct Guest {
    pub workspace: Workspace,
    /// The folder that holds `granted`, `out` and, once needed, `scratch` and `undo`.
    home: TempDir,
}

pub fn attr(result: file::Result) -> Result<Attr, Errno> {
    result.map(|reply| match reply {
        Reply::Attr(attr) => attr,
        other => panic!("expected attributes, got {other:?}"),
    })
}

impl Guest {
    pub fn over(layout: &str) -> Self {
        Self::with_quota(layout, ROOMY)
    }

    pub fn with_quota(layout: &str, quota: Quota) -> Self {
        let home = TempDir::new().unwrap();
        populate(home.path(), "granted/ out/");
        populate(&home.path().join("granted"), layout);
        let mut grants = Grants::default();
        grants.set_dir(home.path().join("granted")).unwrap();
        Self { workspace: Workspace::new(&grants, quota, home.path().join("scratch")), home }
    }

    pub fn given(grants: &Grants) -> Self {
        let mut guest = Self::over("");
        guest.workspace = Workspace::new(grants, ROOMY, guest.host("scratch"));
        guest
    }

    /// Returns a guest whose working directory is an `rw` mount.
    pub fn mounted(layout: &str) -> Self {
        let mut guest = Self::over(layout);
        let mut grants = Grants::default();
        grants.add_mount(&guest.host("granted"), "/workspace", Access::ReadWrite).unwrap();
        guest.workspace = Workspace::new(&grants, ROOMY, guest.host("scratch"));
        guest
    }

    /// Continues in a fork, and returns the original workspace.
    pub fn fork(&mut self) -> Workspace {
        let fork = self.workspace.fork().unwrap();
        std::mem::replace(&mut self.workspace, fork)
    }

    pub fn pause(&mut self) -> Vec<u8> {
        let mut stream = Vec::new();
        self.workspace.write_to(&mut stream).unwrap();
        stream
    }

    pub fn resume(&mut self, stream: &[u8]) {
        self.workspace = Workspace::read_from(stream, self.host("scratch")).unwrap();
    }

    /// Lets `host` work in the granted folder during a pause.
    pub fn pause_for(&mut self, host: impl FnOnce(&Path)) {
        let stream = self.pause();
        host(&self.host("granted"));
        self.resume(&stream);
    }

    pub fn journal(&self) -> Journal {
        Journal::new(self.host("undo"))
    }

    pub fn try_apply(&mut self) -> Result<Applied, ApplyError> {
        self.workspace.apply(&self.journal())
    }

    /// Applies the changes, of which none may fail, and returns the paths that were written.
    pub fn apply(&mut self) -> Vec<PathBuf> {
        let saved = self.try_apply().unwrap().mounts.remove(0).1;
        assert!(saved.failures.is_empty(), "{:?}", saved.failures);
        saved.written
    }

    pub fn text(&mut self, path: &str) -> Result<String, Errno> {
        self.read(path).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    pub fn host(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub fn ask(&mut self, request: Request) -> file::Result {
        self.workspace.handle(request)
    }

    /// Returns the place of a path. One that starts with `/` is in `/tmp`.
    pub fn place(&mut self, path: &str) -> Result<Place, Errno> {
        let (parent, name) = match path.rsplit_once('/') {
            Some(("", name)) => (NodeId::TMP, name),
            Some((above, name)) => (self.stat(above)?.node, name),
            None => (NodeId::WORKSPACE, path),
        };
        Ok(Place { parent, name: name.into() })
    }

    pub fn stat(&mut self, path: &str) -> Result<Attr, Errno> {
        let request = match path {
            "" => Request::GetAttr(NodeId::WORKSPACE),
            _ => Request::Lookup(self.place(path)?),
        };
        attr(self.ask(request))
    }

    pub fn write(&mut self, path: &str, offset: u64, data: &[u8]) -> Result<Attr, Errno> {
        let node = self.stat(path)?.node;
        attr(self.ask(Request::Write { node, offset: Some(offset), data: data.into() }))
    }

    pub fn set(&mut self, path: &str, change: AttrChange) -> file::Result {
        let node = self.stat(path)?.node;
        self.ask(Request::SetAttr(node, change))
    }

    pub fn read_node(&mut self, node: NodeId) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::new();
        loop {
            // An odd length, so that reads begin and end inside blocks.
            match self.ask(Request::Read { node, offset: bytes.len() as u64, length: 10_007 })? {
                Reply::Data(data) if data.is_empty() => return Ok(bytes),
                Reply::Data(data) => bytes.extend(data),
                other => panic!("expected data, got {other:?}"),
            }
        }
    }

    pub fn read(&mut self, path: &str) -> Result<Vec<u8>, Errno> {
        let node = self.stat(path)?.node;
        self.read_node(node)
    }

    pub fn page(&mut self, node: NodeId, cursor: u64) -> Vec<Entry> {
        match self.ask(Request::List { node, cursor }) {
            Ok(Reply::Entries(entries)) => entries,
            other => panic!("expected entries, got {other:?}"),
        }
    }

    pub fn entries(&mut self, node: NodeId) -> Vec<Entry> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let page = self.page(node, entries.last().map_or(0, |entry| entry.cursor));
            if page.is_empty() {
                return entries;
            }
            entries.extend(page);
        }
    }

    pub fn list(&mut self, path: &str) -> Vec<String> {
        let node = self.stat(path).unwrap().node;
        let name = |entry: Entry| OsStr::from_bytes(&entry.name).display().to_string();
        self.entries(node).into_iter().map(name).collect()
    }

    pub fn space(&mut self) -> file::Space {
        match self.ask(Request::Space) {
            Ok(Reply::Space(space)) => space,
            other => panic!("expected the space, got {other:?}"),
        }
    }

    /// Runs commands that are separated by `;`, up to the first that fails.
    pub fn run(&mut self, script: &str) -> Result<(), Errno> {
        script.split(';').try_for_each(|command| self.command(command).map(drop))
    }

    fn command(&mut self, command: &str) -> file::Result {
        let size = |size| AttrChange { size: Some(size), ..AttrChange::default() };
        let request = match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["create", path] => {
                let place = self.place(path)?;
                Request::Close(attr(self.ask(Request::Create { place, mode: 0o644 }))?.node)
            }
            ["put", path, text] => {
                if self.stat(path).is_err() {
                    self.command(&format!("create {path}"))?;
                }
                self.set(path, size(0))?;
                return self.write(path, 0, text.as_bytes()).map(Reply::Attr);
            }
            ["append", path, text] => {
                Request::Write { node: self.stat(path)?.node, offset: None, data: text.into() }
            }
            ["truncate", path, length] => return self.set(path, size(length.parse().unwrap())),
            ["chmod", path, mode] => {
                let mode = u16::from_str_radix(mode, 8).ok();
                return self.set(path, AttrChange { mode, ..AttrChange::default() });
            }
            ["mkdir", path] => Request::MakeDirectory { place: self.place(path)?, mode: 0o755 },
            ["symlink", path, target] => {
                Request::Symlink { place: self.place(path)?, target: target.into() }
            }
            ["link", old, new] => {
                Request::Link { node: self.stat(old)?.node, place: self.place(new)? }
            }
            [verb @ ("mv" | "mv-new"), from, to] => Request::Rename {
                from: self.place(from)?,
                to: self.place(to)?,
                replace: verb == "mv",
            },
            ["rm", path] => Request::Unlink(self.place(path)?),
            ["rmdir", path] => Request::RemoveDirectory(self.place(path)?),
            ["stat", path] => Request::Lookup(self.place(path)?),
            ["cat", path] => return self.read(path).map(Reply::Data),
            _ => panic!("unknown command {command:?}"),
        };
        self.ask(request)
    }

    pub fn save(&mut self, folder: &str) -> Saved {
        let authority = cap_std::ambient_authority();
        let folder = cap_std::fs::Dir::open_ambient_dir(self.host(folder), authority).unwrap();
        self.workspace.save(&folder).unwrap()
    }
}
