//! The system tree without an image: what every image of this rung has, and the shell needs.

use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use rung_wasm_runtimes::pack::{Attributes, Kind, SystemTreeWriter};
use rung_wire::layout::{HOME, HOSTNAME, USER, USER_ID};

use super::contents_to_keep;
use crate::shell::ShellPrograms;

/// The packages that have the accounts, the profile, the time zones and the scripts beside the tools.
pub const PACKAGES: [&str; 8] =
    ["base-files", "base-passwd", "bash", "debianutils", "grep", "gzip", "tzdata", "tzdata-legacy"];
/// What is taken from the packages as it is. A folder is taken with all that is in it.
const COPIED: [&str; 5] =
    ["/etc/bash.bashrc", "/etc/debian_version", "/usr/bin", "/usr/lib/os-release", ZONES];
const ZONES: &str = "/usr/share/zoneinfo";
const INTERPRETERS: [&str; 2] = ["/usr/bin/node", "/usr/bin/python3.13"];
/// The links that the image has, and their targets.
const LINKS: [(&str, &str); 16] = [
    ("/bin", "usr/bin"),
    ("/sbin", "usr/sbin"),
    ("/etc/alternatives/awk", "/usr/bin/mawk"),
    ("/etc/alternatives/nawk", "/usr/bin/mawk"),
    ("/etc/alternatives/which", "/usr/bin/which.debianutils"),
    ("/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"),
    ("/etc/os-release", "../usr/lib/os-release"),
    ("/usr/bin/awk", "/etc/alternatives/awk"),
    ("/usr/bin/nawk", "/etc/alternatives/nawk"),
    ("/usr/bin/nodejs", "node"),
    ("/usr/bin/python", "python3"),
    ("/usr/bin/python3", "python3.13"),
    ("/usr/bin/rbash", "bash"),
    ("/usr/bin/sh", "dash"),
    ("/usr/bin/which", "/etc/alternatives/which"),
    ("/usr/share/zoneinfo/localtime", "/etc/localtime"),
];
const EMPTY_FOLDERS: [&str; 4] = ["/etc/profile.d", "/mnt/data", "/usr/games", "/usr/local/games"];
/// Where shells and tools look and find nothing.
const ABSENT: [&str; 8] = [
    "/etc/bash.bash_logout",
    "/home/user/.bash_login",
    "/home/user/.bash_logout",
    "/home/user/.bash_profile",
    "/home/user/.bashrc",
    "/home/user/.jq",
    "/home/user/.local",
    "/home/user/.profile",
];

/// Returns the tree that has the names of the shell's programs, and no file's contents.
pub fn bare() -> SystemTreeWriter {
    let mut tree = SystemTreeWriter::default();
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    // The VM's root has the time of its start.
    let times = [i64::try_from(since.as_secs()).unwrap_or(0) * 1_000_000_000; 4];
    let root = Attributes {
        mode: 0o755,
        links: 1,
        inode: 2,
        size: 4096,
        blocks: 8,
        times,
        is_exact: true,
        ..Attributes::default()
    };
    tree.set("/", Kind::PartialFolder, root, Vec::new());
    for path in ShellPrograms::paths().chain(INTERPRETERS) {
        add(&mut tree, path, Kind::File, 0o755, None);
    }
    for (path, target) in LINKS {
        add(&mut tree, path, Kind::Symlink, 0o777, Some(target.into()));
    }
    for path in EMPTY_FOLDERS {
        add(&mut tree, path, Kind::Folder, 0o755, None);
    }
    for path in ABSENT {
        add(&mut tree, path, Kind::Absent, 0, None);
    }
    add(&mut tree, "/usr/lib", Kind::PartialFolder, 0o755, None);
    tree
}

/// Returns the [`bare`] tree, with files of the [`PACKAGES`] that are unpacked in `root`.
pub fn from_packages(root: &Path) -> io::Result<SystemTreeWriter> {
    let mut tree = bare();
    let read = |path| fs::read_to_string(root.join("usr/share").join(path));
    let account = format!("{USER}:x:{USER_ID}:{USER_ID}::{HOME}:/bin/bash\n");
    for (path, text) in [
        ("/etc/group", read("base-passwd/group.master")? + &format!("{USER}:x:{USER_ID}:\n")),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        ("/etc/passwd", read("base-passwd/passwd.master")? + &account),
        ("/etc/profile", read("base-files/profile")?),
    ] {
        add(&mut tree, path, Kind::File, 0o644, Some(text.into()));
    }
    let mut pending: Vec<_> = COPIED.map(String::from).into();
    while let Some(path) = pending.pop() {
        let on_host = root.join(&path[1..]);
        let metadata = on_host.symlink_metadata()?;
        if metadata.is_dir() {
            let kind = if path.starts_with(ZONES) { Kind::Folder } else { Kind::PartialFolder };
            add(&mut tree, &path, kind, 0o755, None);
            for entry in fs::read_dir(&on_host)? {
                pending.push(format!("{path}/{}", entry?.file_name().to_string_lossy()));
            }
        } else if metadata.is_symlink() {
            let target = fs::read_link(&on_host)?.into_os_string().into_vec();
            add(&mut tree, &path, Kind::Symlink, 0o777, Some(target));
        } else {
            let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            let contents = contents_to_keep(&path, metadata.len(), || fs::read(&on_host))?;
            add(&mut tree, &path, Kind::File, mode, contents);
        }
    }
    Ok(tree)
}

/// Adds an entry of which only the mode, the owner and any contents are known, and the folders above it.
fn add(tree: &mut SystemTreeWriter, path: &str, kind: Kind, mode: u16, contents: Option<Vec<u8>>) {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    if tree.get(folder).is_none() {
        add(tree, folder, Kind::PartialFolder, 0o755, None);
    }
    let is_users =
        [HOME, "/mnt/data", "/usr/local"].iter().any(|top| Path::new(path).starts_with(top));
    let id = if is_users { USER_ID } else { 0 };
    let attributes = Attributes {
        mode,
        owner: id,
        group: id,
        links: 1,
        inode: u32::try_from(tree.count() + 16).unwrap_or(u32::MAX),
        size: contents.as_ref().map_or(4096, |bytes| bytes.len() as u64),
        has_contents: kind == Kind::File && contents.is_some(),
        ..Attributes::default()
    };
    let known = tree.get(path).map_or(attributes.inode, |(_, known)| known.inode);
    tree.set(path, kind, Attributes { inode: known, ..attributes }, contents.unwrap_or_default());
    if folder == "/usr/bin" {
        // The search for a program passes there first.
        add(tree, &format!("/usr/local/bin/{name}"), Kind::Absent, 0, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_each_program_ends_at_it() {
        let tree = bare();
        for path in ShellPrograms::paths().filter(|path| path.starts_with("/usr/bin/")) {
            assert_eq!(tree.get(path).unwrap().0, Kind::File);
            assert_eq!(tree.get(&path.replace("/usr", "/usr/local")).unwrap().0, Kind::Absent);
        }
        tree.to_bytes().unwrap();
    }
}
