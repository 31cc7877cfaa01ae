//! A workspace that a VM and a wasm context use side by side.

use rung_wire::agent::{Action, PathReply};
use rung_wire::file::{NodeId, Reply, Request, Stale, Staleness};
use rung_workspace::{Access, Grants, PathError};

use crate::guest::Guest;

#[test]
fn an_agent_keeps_asking_and_is_told_what_another_tier_changed() {
    let mut guest = Guest::given(&Grants::default());
    assert_eq!(guest.ask(Request::Refresh), Ok(Reply::Done));
    guest.workspace.share_between_tiers();
    assert_eq!(guest.ask(Request::Refresh), Ok(Reply::Stale(Vec::new())));

    guest.workspace.act(&[], "/workspace/file", &Action::Write(0, b"new".into())).unwrap();
    let file = guest.stat("file").unwrap().node;
    let root = NodeId::WORKSPACE;
    for node in [root, file, NodeId(u64::MAX)] {
        guest.workspace.mark_stale(node);
    }
    let expected = vec![
        Stale { root, node: root, how: Staleness::Folder },
        Stale { root, node: file, how: Staleness::File },
    ];
    assert_eq!(guest.ask(Request::Refresh), Ok(Reply::Stale(expected)));
}

#[test]
fn an_older_agent_is_told_to_forget_even_after_a_wasm_cell_has_refreshed() {
    let mut guest = Guest::given(&Grants::default());
    guest.workspace.share_between_tiers();
    guest.workspace.mark_stale(NodeId::WORKSPACE);
    guest.workspace.refresh();
    assert!(guest.workspace.refresh_for_old_agent());
    assert!(!guest.workspace.refresh_for_old_agent());
}

#[test]
fn paths_into_tmp_are_the_vms_but_for_its_mounts() {
    let host = Guest::over("file=1");
    let mut grants = Grants::default();
    grants.add_mount(&host.host("granted"), "/tmp/in/data", Access::ReadOnly).unwrap();
    let mut guest = Guest::given(&grants);
    let mounts = grants.mounts();
    guest.workspace.act(&mounts, "/tmp/own", &Action::Write(0, b"2".into())).unwrap();
    let place = guest.place("link").unwrap();
    guest.ask(Request::Symlink { place, target: b"/tmp/own".into() }).unwrap();

    guest.workspace.give_up_tmp();
    let mut read = |path| guest.workspace.act(&mounts, path, &Action::Read(0));
    for path in ["/tmp", "/tmp/own", "/tmp/in", "/tmp/in/data/../../own", "/workspace/link"] {
        assert_eq!(read(path), Err(PathError::Outside), "{path}");
    }
    assert_eq!(read("/tmp/in/data/file"), Ok(PathReply::Data(b"1".into())));
}
