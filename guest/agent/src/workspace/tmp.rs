//! Copying the workspace's `/tmp`, which wasm has been using, into the sandbox's own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rung_wire::file::{Entry, Kind, NodeId, Reply, Request, Timestamp};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::convert::TRANSFER;

/// Copies all that is below [`NodeId::TMP`] into `target`, with its modes, times and hard links.
/// `ask` makes a request of the host.
pub fn import(target: &Path, ask: impl Fn(Request) -> io::Result<Reply>) -> io::Result<()> {
    let mut folders = vec![(NodeId::TMP, target.to_owned())];
    let mut first_names = BTreeMap::<NodeId, PathBuf>::new();
    let mut created = Vec::new();
    while let Some((folder, folder_path)) = folders.pop() {
        for entry in list(folder, &ask)? {
            let path = folder_path.join(OsStr::from_bytes(&entry.name));
            let Reply::Attr(attr) = ask(Request::GetAttr(entry.node))? else {
                return Err(unexpected());
            };
            // A mount inside `/tmp` is there already.
            if attr.root != NodeId::TMP {
                continue;
            }
            match (attr.kind, first_names.get(&attr.node)) {
                (Kind::Directory, _) => {
                    folders.push((attr.node, path.clone()));
                    match fs::create_dir(&path) {
                        // It is on the way to such a mount.
                        Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                        made => made?,
                    }
                }
                (Kind::Fifo | Kind::Socket, _) => return Err(unexpected()),
                (_, Some(first)) => fs::hard_link(first, &path)?,
                (Kind::Symlink, None) => {
                    let link = data(ask(Request::ReadLink(attr.node))?)?;
                    symlink(OsStr::from_bytes(&link), &path)?;
                }
                (Kind::File, None) => copy_file(attr.node, &path, &ask)?,
            }
            first_names.entry(attr.node).or_insert_with(|| path.clone());
            created.push((path, attr));
        }
    }
    // Filling a folder moves its time, and its mode may forbid that. So these come last.
    created
        .iter()
        .rev()
        .try_for_each(|(path, attr)| set_attributes(path, attr.kind, attr.mode, attr.modified))
}

fn list(node: NodeId, ask: impl Fn(Request) -> io::Result<Reply>) -> io::Result<Vec<Entry>> {
    let mut all = Vec::<Entry>::new();
    loop {
        let cursor = all.last().map_or(0, |entry| entry.cursor);
        match ask(Request::List { node, cursor })? {
            Reply::Entries(entries) if entries.is_empty() => return Ok(all),
            Reply::Entries(entries) => all.extend(entries),
            _ => return Err(unexpected()),
        }
    }
}

fn copy_file(
    node: NodeId,
    path: &Path,
    ask: impl Fn(Request) -> io::Result<Reply>,
) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    let mut offset = 0;
    loop {
        let piece = data(ask(Request::Read { node, offset, length: TRANSFER })?)?;
        file.write_all(&piece)?;
        offset += piece.len() as u64;
        if piece.len() < TRANSFER as usize {
            return Ok(());
        }
    }
}

/// Gives a copy the mode and the time of its original.
pub fn set_attributes(path: &Path, kind: Kind, mode: u16, modified: Timestamp) -> io::Result<()> {
    const SECOND: i64 = 1_000_000_000;
    let nanoseconds = modified.0;
    let time = Timespec {
        tv_sec: nanoseconds.div_euclid(SECOND),
        tv_nsec: nanoseconds.rem_euclid(SECOND),
    };
    let times = Timestamps { last_access: time, last_modification: time };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    if kind != Kind::Symlink {
        fs::set_permissions(path, PermissionsExt::from_mode(mode.into()))?;
    }
    Ok(())
}

fn data(reply: Reply) -> io::Result<Vec<u8>> {
    match reply {
        Reply::Data(bytes) => Ok(bytes),
        _ => Err(unexpected()),
    }
}

fn unexpected() -> io::Error {
    io::Error::other("the host's answer is of the wrong kind")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use rung_wire::file::Attr;

    use super::*;
    use crate::workspace::convert::ABSENT;

    const FOLDER: NodeId = NodeId(10);
    const FILE: NodeId = NodeId(11);
    const LINK: NodeId = NodeId(12);
    const MOUNT: NodeId = NodeId(3);

    fn host(request: Request) -> io::Result<Reply> {
        let kind = |node| match node {
            FILE => Kind::File,
            LINK => Kind::Symlink,
            _ => Kind::Directory,
        };
        let entry = |(name, node): (&str, NodeId)| Entry {
            name: name.into(),
            node,
            kind: kind(node),
            cursor: 1,
        };
        Ok(match request {
            Request::List { cursor: 1.., .. } => Reply::Entries(Vec::new()),
            Request::List { node: FOLDER, .. } => Reply::Entries(vec![entry(("again", FILE))]),
            Request::List { .. } => Reply::Entries(
                [("folder", FOLDER), ("file", FILE), ("link", LINK), ("mount", MOUNT)]
                    .map(entry)
                    .into(),
            ),
            Request::GetAttr(node) => Reply::Attr(Attr {
                node,
                root: if node == MOUNT { MOUNT } else { NodeId::TMP },
                kind: kind(node),
                mode: 0o750,
                modified: Timestamp(5_000_000_007),
                ..ABSENT
            }),
            Request::Read { offset: 0, length, .. } => Reply::Data(vec![7; length as usize]),
            _ => Reply::Data(b"file".into()),
        })
    }

    #[test]
    fn files_keep_their_bytes_links_modes_and_times() {
        let target = tempfile::tempdir().unwrap();
        import(target.path(), host).unwrap();
        let status = |name| target.path().join(name).metadata().unwrap();
        assert_eq!(status("link").len(), u64::from(TRANSFER) + 4);
        assert_eq!(status("folder/again").ino(), status("file").ino());
        for name in ["folder", "file"] {
            let status = status(name);
            assert_eq!(
                (status.mode() & 0o7777, status.mtime(), status.mtime_nsec()),
                (0o750, 5, 7)
            );
        }
        assert!(!target.path().join("mount").exists());
    }
}
