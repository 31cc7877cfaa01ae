//! The list of changes.

use std::os::unix::ffi::OsStrExt;

use rung_wire::file::{NodeId, Place, Request};
use rung_workspace::ChangeKind;

use crate::guest::Guest;

#[test]
fn changes_compare_the_end_with_the_start() {
    let cases = [
        ("cat f; stat d/x", ""),
        ("put /a x; mkdir new", ""),
        ("put a x; rm a", ""),
        ("put f one", ""),
        ("put a one; mv a f", ""),
        ("mv d e; mv e d", ""),
        ("rm l; symlink l f", ""),
        ("mv d old; mkdir d; mv old/x d/x; mv old/sub d/sub", ""),
        ("put f two", "~f:3"),
        ("chmod f 700", "~f:3"),
        ("truncate f 0; truncate f 3", "~f:3"),
        ("rm l; put l f", "~l:1"),
        ("link f h; append h !", "~f:4 +h:4"),
        ("mv f g", "-f:0 +g:3"),
        ("mv d e", "-d/sub/y:0 -d/x:0 +e/sub/y:2 +e/x:1"),
        ("rm f; mkdir f; put f/a x", "-f:0 +f/a:1"),
        ("rm d/sub/y; rmdir d/sub; put d/sub x", "+d/sub:1 -d/sub/y:0"),
        ("put d/z x; put d.txt x; symlink a f", "+a:1 +d.txt:1 +d/z:1"),
    ];
    for (script, expected) in cases {
        let mut guest = Guest::over("f=one d/ d/x=x d/sub/ d/sub/y=yy l->f");
        // The job's new files have this mode, whatever the test's umask is.
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        std::fs::set_permissions(guest.host("granted/f"), mode).unwrap();
        guest.run(script).unwrap();
        let changes = guest.workspace.changes().into_iter().map(|change| {
            let sign = match change.kind {
                ChangeKind::Created => '+',
                ChangeKind::Modified => '~',
                ChangeKind::Deleted => '-',
            };
            format!("{sign}{}:{}", change.path.display(), change.size)
        });
        assert_eq!(changes.collect::<Vec<_>>().join(" "), expected, "{script}");
    }
}

#[test]
fn a_name_that_is_not_utf8_keeps_its_bytes() {
    let mut guest = Guest::over("");
    let place = Place { parent: NodeId::WORKSPACE, name: b"caf\xe9".into() };
    guest.ask(Request::Create { place, mode: 0o644 }).unwrap();
    let path = guest.workspace.changes().remove(0).path;
    assert_eq!(path.as_os_str().as_bytes(), b"caf\xe9");
    guest.save("out");
    assert!(guest.host("out").join(path).is_file());
}
