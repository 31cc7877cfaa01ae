//! Giving the host a copy of `/tmp`, and taking in what commands in wasm have done to that.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rung_wire::agent::tmp::{Changes, Entry, MAX_BYTES, MAX_ENTRIES, MAX_PATH, Version, is_plain};
use rung_wire::file::{Kind, Timestamp};
use rustix::fs::llistxattr;
use rustix::process::{getegid, geteuid};

use super::paths;
use super::thread::as_user;
use crate::program::Sandbox;
use crate::workspace::tmp::set_attributes;

const TMP: &str = "/tmp";
/// More than one tick of the clock that files get their times from.
const TICK: Duration = Duration::from_millis(20);

type Versions = BTreeMap<Vec<u8>, Version>;

pub async fn serve_read(
    sandbox: &Sandbox,
    known: Vec<(Vec<u8>, Version)>,
) -> io::Result<Option<Vec<Entry>>> {
    if sandbox.has_process_below(Path::new(TMP))? {
        return Ok(None);
    }
    as_user(false, move || read(Path::new(TMP), &Versions::from_iter(known))).await
}

pub async fn serve_write(changes: Changes) -> io::Result<()> {
    as_user(false, move || write(Path::new(TMP), &changes)).await
}

/// Returns all that is below `top`, if that is small and plain.
fn read(top: &Path, known: &Versions) -> io::Result<Option<Vec<Entry>>> {
    let settled = SystemTime::now().duration_since(UNIX_EPOCH + TICK).unwrap_or_default();
    let Some(found) = list(top)? else { return Ok(None) };
    let mut entries = Vec::new();
    for (relative, kind, status) in found {
        let whole_path = top.join(&relative);
        let path = relative.into_os_string().into_vec();
        let changed = timestamp(status.ctime(), status.ctime_nsec());
        let is_settled = u128::try_from(changed.0).is_ok_and(|time| time < settled.as_nanos());
        let version = is_settled.then_some(Version { inode: status.ino(), changed });
        let contents = match kind {
            _ if version.is_some() && version.as_ref() == known.get(&path) => None,
            Kind::Symlink => Some(whole_path.read_link()?.into_os_string().into_vec()),
            Kind::File => Some(read_file(&whole_path, status.len())?),
            _ => None,
        };
        let modified = timestamp(status.mtime(), status.mtime_nsec());
        entries.push(Entry { path, kind, mode: mode(&status), modified, version, contents });
    }
    Ok(Some(entries))
}

fn read_file(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    paths::open(path, File::options().read(true))?.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the paths from `top` of all that is below it, each after its folder.
fn list(top: &Path) -> io::Result<Option<Vec<(PathBuf, Kind, Metadata)>>> {
    let mut found = Vec::new();
    let mut size = 0_u64;
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(top.join(&folder))? {
            let entry = entry?;
            let status = entry.metadata()?;
            let Some(kind) = plain_kind(&entry.path(), &status) else { return Ok(None) };
            let path = folder.join(entry.file_name());
            if kind == Kind::Directory {
                folders.push(path.clone());
            } else {
                size = size.saturating_add(status.len());
            }
            if found.len() >= MAX_ENTRIES || size > MAX_BYTES || path.as_os_str().len() > MAX_PATH {
                return Ok(None);
            }
            found.push((path, kind, status));
        }
    }
    Ok(Some(found))
}

/// Returns what an entry is, unless a copy of it would differ.
fn plain_kind(path: &Path, status: &Metadata) -> Option<Kind> {
    let kind = match status.file_type() {
        kind if kind.is_dir() => Kind::Directory,
        kind if kind.is_file() && status.nlink() == 1 => Kind::File,
        kind if kind.is_symlink() && status.nlink() == 1 => Kind::Symlink,
        _ => return None,
    };
    let is_own = status.uid() == geteuid().as_raw() && status.gid() == getegid().as_raw();
    let mut names = [0_u8; 1024];
    let length = llistxattr(path, &mut names).unwrap_or(0);
    // A host's security module labels every file.
    let is_label = |name: &[u8]| name.is_empty() || name.starts_with(b"security.");
    let has_attributes = !names[..length].split(|byte| *byte == 0).all(is_label);
    (is_own && !has_attributes && is_plain(kind, mode(status))).then_some(kind)
}

fn mode(status: &Metadata) -> u16 {
    (status.mode() & 0o7777) as u16
}

fn timestamp(seconds: i64, nanoseconds: i64) -> Timestamp {
    Timestamp(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
}

/// New contents are written aside first, so that a full disk costs no file that is there.
fn write(top: &Path, changes: &Changes) -> io::Result<()> {
    let stamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let drafts: Vec<_> = (0..changes.written.len())
        .map(|index| top.join(format!(".rung-{stamp}-{index}")))
        .collect();
    let result = (changes.written.iter().zip(&drafts))
        .try_for_each(|(entry, draft)| write_draft(entry, draft))
        .and_then(|()| put_in_place(top, changes, &drafts));
    if result.is_err() {
        for draft in drafts {
            let _ = fs::remove_file(draft);
        }
    }
    result
}

fn write_draft(entry: &Entry, draft: &Path) -> io::Result<()> {
    match &entry.contents {
        Some(target) if entry.kind == Kind::Symlink => symlink(OsStr::from_bytes(target), draft),
        Some(contents) => File::create_new(draft)?.write_all(contents),
        None => Ok(()),
    }
}

fn put_in_place(top: &Path, changes: &Changes, drafts: &[PathBuf]) -> io::Result<()> {
    let below = |path: &[u8]| top.join(OsStr::from_bytes(path));
    for path in &changes.removed {
        remove(&below(path))?;
    }
    for (Entry { path, contents, .. }, draft) in changes.written.iter().zip(drafts) {
        let path = below(path);
        if contents.is_none() {
            fs::create_dir_all(&path)?;
            continue;
        }
        remove(&path)?;
        fs::rename(draft, &path)?;
    }
    // Filling a folder moves its time.
    for Entry { path, kind, mode, modified, .. } in changes.written.iter().rev() {
        set_attributes(&below(path), *kind, *mode, *modified)?;
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(status) if status.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(path: &str, kind: Kind, mode: u16, contents: Option<&str>) -> Entry {
        let contents = contents.map(Vec::from);
        Entry { path: path.into(), kind, mode, modified: Timestamp(7), version: None, contents }
    }

    fn read_sorted(top: &Path, known: &Versions) -> Vec<Entry> {
        let mut entries = read(top, known).unwrap().unwrap();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries
    }

    #[test]
    fn what_is_written_is_read_back_and_a_known_version_is_not_sent_again() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("old")).unwrap();
        let written = vec![
            entry("a", Kind::Directory, 0o750, None),
            entry("a/file", Kind::File, 0o444, Some("text")),
            entry("link", Kind::Symlink, 0o777, Some("a/file")),
        ];
        let changes = Changes { removed: vec!["old".into()], written: written.clone() };
        write(top.path(), &changes).unwrap();
        std::thread::sleep(2 * TICK);

        let mut entries = read_sorted(top.path(), &Versions::new());
        let known = entries.iter_mut().map(|it| (it.path.clone(), it.version.take().unwrap()));
        let known = known.collect();
        assert_eq!(entries, written);
        let changes = Changes { written: written[2..].into(), ..Changes::default() };
        write(top.path(), &changes).unwrap();
        let sent = read_sorted(top.path(), &known).into_iter().map(|it| it.contents.is_some());
        assert!(sent.eq([false, false, true]));
    }

    #[test]
    fn contents_that_cannot_be_written_cost_no_old_file() {
        let top = tempfile::tempdir().unwrap();
        for name in ["moved", "replaced"] {
            fs::write(top.path().join(name), "old").unwrap();
        }
        let written = vec![
            entry("replaced", Kind::File, 0o644, Some("new")),
            entry("link", Kind::Symlink, 0o777, Some(&"x".repeat(5000))),
        ];
        write(top.path(), &Changes { removed: vec!["moved".into()], written }).unwrap_err();
        let left = read_sorted(top.path(), &Versions::new()).into_iter().map(|it| it.contents);
        assert!(left.eq([Some("old".into()), Some("old".into())]));
    }

    #[test]
    fn a_hard_link_or_a_large_file_is_not_copied() {
        let top = tempfile::tempdir().unwrap();
        let file = File::create(top.path().join("a")).unwrap();
        file.set_len(MAX_BYTES + 1).unwrap();
        assert_eq!(read(top.path(), &Versions::new()).unwrap(), None);
        file.set_len(1).unwrap();
        assert!(read(top.path(), &Versions::new()).unwrap().is_some());
        fs::hard_link(top.path().join("a"), top.path().join("b")).unwrap();
        assert_eq!(read(top.path(), &Versions::new()).unwrap(), None);
    }
}
