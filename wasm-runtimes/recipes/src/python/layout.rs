//! How the interpreter's file tree relates to the VM's. A path that only the VM can answer for climbs.

use rung_wasm_runtimes::pack::{GRAFTS, Kind, Tree};
use rung_wire::layout::WORKSPACE;

const LAYOUT: [(Kind, &str); 11] = [
    (Kind::Workspace, WORKSPACE),
    (Kind::Tmp, "/tmp"),
    (Kind::PartialFolder, "/etc"),
    (
        Kind::Device,
        "/dev/null /dev/random /dev/stderr /dev/stdin /dev/stdout /dev/urandom /dev/zero",
    ),
    (
        Kind::VmOnly,
        "/bin /boot /lib /lib64 /media /mnt /node_modules /opt /proc /root /run /sbin /srv /sys /var \
         /usr/lib/python3.13/ensurepip /usr/lib/python3.13/test /usr/lib/python3.13/tkinter",
    ),
    (
        Kind::PartialFolder,
        "/etc /usr /usr/lib /usr/lib/python3 /usr/local /usr/local/lib /usr/local/lib/python3.13 \
         /usr/share",
    ),
    // matplotlib's settings and its list of fonts, which come with its entry.
    (
        Kind::PartialFolder,
        "/home /home/user /home/user/.cache /home/user/.cache/matplotlib /home/user/.config \
         /home/user/.config/matplotlib",
    ),
    // Where matplotlib, Pillow and libxml2 look for more styles, fonts and catalogues.
    (
        Kind::Absent,
        "/etc/xml /home/user/.config/matplotlib/stylelib /home/user/.local \
         /usr/local/lib/python3.13/.matplotlib-repo",
    ),
    (Kind::Folder, "/usr/local/share/fonts"),
    // gettext, and through it argparse, looks for translations here.
    (Kind::Folder, "/usr/share/locale"),
    // Where the standard library, or pypdf, looks and finds nothing.
    (
        Kind::Absent,
        "/etc/apache /etc/apache2 /etc/httpd /etc/zoneinfo /home/user/.netrc /home/user/.pdbrc \
         /usr/lib/python313.zip /usr/lib/zoneinfo /usr/local/etc/httpd /usr/local/etc/mime.types \
         /usr/local/lib/netscape /usr/share/lib /usr/share/locale-langpack /usr/bin/jbig2dec",
    ),
];

/// The image's links to its time zone, which the packages that the tree is made from leave dangling.
const LINKS: [(&str, &str); 2] = [
    ("/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"),
    ("/usr/share/zoneinfo/localtime", "/etc/localtime"),
];

pub fn apply(tree: &mut Tree) {
    let [notes, others @ ..] = GRAFTS;
    tree.set(notes, Kind::Folder, b"");
    for path in others.iter() {
        tree.set(path, Kind::PartialFolder, b"");
    }
    for (kind, paths) in LAYOUT {
        for path in paths.split_whitespace() {
            tree.set(path, kind, b"");
        }
    }
    for (path, target) in LINKS {
        tree.set(path, Kind::Symlink, target.as_bytes());
    }
}
