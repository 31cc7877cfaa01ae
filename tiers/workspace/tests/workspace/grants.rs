//! What a job is given, and what it is not.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rung_wire::file::{Errno, Kind, Reply, Request, Timestamp};
use rung_workspace::Grants;
use tempfile::TempDir;

use crate::guest::{Guest, populate};

fn make_fifo(path: &Path) {
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
}

#[test]
fn a_file_is_opened_at_once_and_keeps_its_mode_and_time() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("tool.sh");
    fs::write(&path, "text").unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o750)).unwrap();
    File::open(&path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(7)).unwrap();
    let mut grants = Grants::default();
    grants.add_file(&path).unwrap();
    fs::remove_file(&path).unwrap();

    let mut guest = Guest::given(&grants);
    let attr = guest.stat("tool.sh").unwrap();
    assert_eq!((attr.mode, attr.modified), (0o750, Timestamp(7_000_000_000)));
    guest.run("append tool.sh !").unwrap();
    assert_eq!(guest.read("tool.sh").unwrap(), b"text!");
    assert_eq!(Guest::given(&grants).read("tool.sh").unwrap(), b"text");
}

#[test]
fn a_pipe_is_copied_for_every_attempt() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"piped").unwrap();
    drop(writer);
    let name = reader.as_raw_fd().to_string();
    let mut grants = Grants::default();
    grants.add_file(&Path::new("/dev/fd").join(&name)).unwrap();
    for _ in 0..2 {
        assert_eq!(Guest::given(&grants).read(&name).unwrap(), b"piped");
    }
}

#[test]
fn errors_name_the_path() {
    let folder = TempDir::new().unwrap();
    populate(folder.path(), "a=1 sub/ sub/a=2 loop->loop");
    let mut grants = Grants::default();
    grants.add_file(&folder.path().join("a")).unwrap();
    let mut messages = Vec::new();
    for name in ["missing", "sub", "sub/a", "loop"] {
        messages.push(grants.add_file(&folder.path().join(name)).unwrap_err().to_string());
    }
    for name in ["missing", "a"] {
        messages.push(grants.set_dir(folder.path().join(name)).unwrap_err().to_string());
    }
    messages.push(grants.add_bytes("../up", "").unwrap_err().to_string());
    let expected = [
        "~/missing does not exist",
        "~/sub is a folder, not a file",
        "cannot add ~/sub/a: the job already has a file named a",
        "cannot read ~/loop: Too many levels of symbolic links",
        "~/missing does not exist",
        "~/a is not a folder",
        "\"../up\" is not a file name",
    ];
    for (message, expected) in messages.iter().zip(expected) {
        let message = message.replace(folder.path().to_str().unwrap(), "~");
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn files_cover_the_folder_and_special_files_are_left_out() {
    let folder = TempDir::new().unwrap();
    populate(folder.path(), "both=folder package/ link->nowhere");
    make_fifo(&folder.path().join("fifo"));
    let _socket = std::os::unix::net::UnixListener::bind(folder.path().join("socket")).unwrap();
    let mut grants = Grants::default();
    grants.set_dir(folder.path()).unwrap();
    grants.add_bytes("both", "file").unwrap();
    grants.add_bytes("helper.py", "").unwrap();

    let expected = ["both", "helper.py", "link", "package"];
    assert_eq!(grants.names(), expected);
    assert!(expected.iter().all(|name| grants.contains(name)));
    assert!(!["fifo", "socket", "..", "", "package/"].iter().any(|name| grants.contains(name)));
    let mut guest = Guest::given(&grants);
    assert_eq!(guest.stat("fifo"), Err(Errno::NotFound));
    assert_eq!(guest.list(""), expected);
    assert_eq!(guest.read("both").unwrap(), b"file");
}

#[test]
fn links_are_shown_and_never_followed() {
    let mut guest = Guest::over("up->../out d/ e/ e/f=other");
    let link = guest.stat("up").unwrap();
    assert_eq!(link.kind, Kind::Symlink);
    assert_eq!(guest.ask(Request::ReadLink(link.node)), Ok(Reply::Data(b"../out".into())));

    guest.stat("d").unwrap();
    fs::remove_dir(guest.host("granted/d")).unwrap();
    symlink("e", guest.host("granted/d")).unwrap();
    assert_eq!(guest.stat("d/f"), Err(Errno::Io));
}

#[test]
fn a_file_that_the_host_swaps_gives_an_error_and_never_blocks() {
    let mut guest = Guest::over("a=1 b=2 c=3 new=4");
    let nodes = ["a", "b", "c"].map(|name| guest.stat(name).unwrap().node);
    make_fifo(&guest.host("granted/fifo"));
    symlink("a", guest.host("granted/link")).unwrap();
    for ((from, to), node) in [("fifo", "a"), ("link", "b"), ("new", "c")].into_iter().zip(nodes) {
        fs::rename(guest.host("granted").join(from), guest.host("granted").join(to)).unwrap();
        assert_eq!(guest.read_node(node), Err(Errno::Io), "{from}");
    }
}

#[test]
fn a_folder_is_read_lazily_and_with_few_descriptors() {
    let mut guest = Guest::over("");
    let layout: String = (0..100).map(|n| format!("{n}/ {n}/f=x ")).collect();
    populate(&guest.host("granted"), &layout);
    for n in 0..100 {
        assert_eq!(guest.read(&format!("{n}/f")).unwrap(), b"x");
    }
    let open = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = open.flat_map(|entry| fs::read_link(entry.path()));
    assert_eq!(targets.filter(|target| target.starts_with(guest.host(""))).count(), 5);
}
