//! Plays a guest that asks a workspace for anything, while the host forks, pauses, rolls back,
//! applies, undoes and saves it. The fuzzer shares this.

mod host;
mod input;

use std::collections::BTreeMap;

use rung_wire::file::{self, Attr, Entry, Kind, NodeId, Place, Reply, Request, Timestamp};
use rung_workspace::{Quota, Workspace};

use self::host::{Host, SECRET};
use self::input::Input;

const QUOTA: Quota = Quota { bytes: 48 << 10, nodes: 16 };
/// The working directory, `/tmp` and the mounts.
const ROOTS: [NodeId; 4] = [NodeId(1), NodeId(2), NodeId(3), NodeId(4)];

type Opens = BTreeMap<NodeId, u32>;

/// Clears the times in a result, since two workspaces read the clock at different moments.
fn without_times(result: file::Result) -> file::Result {
    let zero = Timestamp(0);
    result.map(|reply| match reply {
        Reply::Attr(it) => {
            Reply::Attr(Attr { accessed: zero, modified: zero, changed: zero, ..it })
        }
        other => other,
    })
}

/// Lists a folder, which within the quota fits in one page.
fn entries(workspace: &mut Workspace, node: NodeId) -> Vec<Entry> {
    match workspace.handle(Request::List { node, cursor: 0 }) {
        Ok(Reply::Entries(entries)) => entries,
        _ => Vec::new(),
    }
}

/// Returns all that a guest can see, but for the middle of long files and the attributes of
/// folders, which follow the host's.
fn view(workspace: &mut Workspace, opens: &Opens) -> Vec<file::Result> {
    let mut seen = vec![workspace.handle(Request::Space)];
    let open = opens.iter().filter(|(_, count)| **count > 0).map(|(node, _)| node);
    let mut pending: Vec<_> = ROOTS.iter().chain(open).copied().collect();
    while let Some(node) = pending.pop() {
        match workspace.handle(Request::GetAttr(node)) {
            Ok(Reply::Attr(attr)) if attr.kind != Kind::Directory => {
                // Reading a granted file moves its access time on the host.
                let attr = Attr { accessed: Timestamp(0), ..attr };
                seen.extend([Ok(Reply::Attr(attr)), workspace.handle(Request::ReadLink(node))]);
                for offset in [0, attr.size.saturating_sub(5000)] {
                    let read = workspace.handle(Request::Read { node, offset, length: 12_000 });
                    assert_eq!(read.is_ok(), attr.kind == Kind::File, "{attr:?}: {read:?}");
                    assert!(!matches!(&read, Ok(Reply::Data(it)) if it.starts_with(SECRET)));
                    seen.push(read);
                }
            }
            _ => {
                let entries = entries(workspace, node);
                pending.extend(entries.iter().map(|entry| entry.node));
                seen.push(Ok(Reply::Entries(entries)));
            }
        }
    }
    seen
}

#[track_caller]
fn assert_same(one: Vec<file::Result>, other: Vec<file::Result>) {
    assert_eq!(one.iter().zip(&other).find(|(one, other)| one != other), None);
    assert_eq!(one.len(), other.len());
}

fn empty(workspace: &mut Workspace, parent: NodeId) {
    for entry in entries(workspace, parent) {
        // Where there is one mount less, the last of `ROOTS` is the id of an ordinary file.
        let attr = workspace.handle(Request::GetAttr(entry.node));
        if matches!(attr, Ok(Reply::Attr(it)) if it.root == it.node) {
            continue;
        }
        let place = Place { parent, name: entry.name };
        // A host folder that an apply kept for its hidden files shows again once the link that was
        // to replace it is gone, which takes a second pass.
        for _ in 0..2 {
            empty(workspace, entry.node);
        }
        let request = match entry.kind {
            Kind::Directory => Request::RemoveDirectory(place),
            _ => Request::Unlink(place),
        };
        workspace.handle(request).unwrap();
    }
}

/// Checks that removing and closing everything frees the whole quota, and no more.
fn check_accounting(workspace: &mut Workspace, opens: &Opens) {
    for top in [ROOTS[0], ROOTS[1], ROOTS[3]] {
        empty(workspace, top);
    }
    for (node, count) in opens {
        for _ in 0..*count {
            workspace.handle(Request::Close(*node)).unwrap();
        }
    }
    match workspace.handle(Request::Space) {
        Ok(Reply::Space(it)) => assert_eq!((it.free_bytes, it.free_nodes), (it.bytes, it.nodes)),
        other => panic!("expected the space, got {other:?}"),
    }
}

/// Panics if an invariant breaks. Returns the number of requests that changed something.
pub fn run(bytes: &[u8]) -> usize {
    let mut input = Input(bytes);
    let (host, grants) = Host::new(input.byte() % 2 == 1);
    let mut workspace = Workspace::new(&grants, QUOTA, host.path("scratch"));
    // The workspace that this one was copied from, for as long as the two must agree.
    let mut twin: Option<Workspace> = None;
    let mut known = vec![NodeId::WORKSPACE];
    let mut opens = Opens::new();
    let mut changes = 0;
    let mut checkpointed = None;
    while !input.0.is_empty() {
        match input.byte() {
            241 => {
                twin = None;
                workspace.save_checkpoint("named").unwrap();
                checkpointed = Some(workspace.changes());
            }
            242 => {
                twin = None;
                if workspace.restore_checkpoint("named").is_ok() {
                    assert_eq!(Some(workspace.changes()), checkpointed);
                    opens.retain(|node, _| workspace.handle(Request::GetAttr(*node)).is_ok());
                }
            }
            243 => {
                twin = None;
                let diff = workspace.diff(usize::MAX).unwrap();
                assert!(!diff.windows(SECRET.len()).any(|bytes| bytes == SECRET));
            }
            step @ 244..250 => {
                let mut copy = if step % 2 == 0 {
                    workspace.fork().unwrap()
                } else {
                    let mut stream = Vec::new();
                    workspace.write_to(&mut stream).unwrap();
                    Workspace::read_from(&stream[..], host.path("scratch")).unwrap()
                };
                if step < 248 {
                    assert_same(view(&mut copy, &opens), view(&mut workspace, &opens));
                    assert_eq!(copy.changes(), workspace.changes());
                    assert_eq!(copy.new_changes(), workspace.new_changes());
                }
                twin = Some(std::mem::replace(&mut workspace, copy));
            }
            step @ 250..253 => {
                twin = None;
                let before = (step == 250).then(|| view(&mut workspace, &opens));
                let Some(first) = host.apply(&mut workspace) else { continue };
                // A link that was left out is tried again. It may be safe by now, and then be
                // written, or meet a hidden file.
                let Some(again) = host.apply(&mut workspace) else {
                    assert!(!first.skipped.is_empty(), "{first:?}");
                    continue;
                };
                let failed = !first.failures.is_empty();
                let is_repeat = |path| !first.skipped.contains(path);
                assert!(failed || !again.written.iter().any(is_repeat), "{first:?}, {again:?}");
                // A folder that stays for its hidden files shows again.
                if let Some(before) = before.filter(|_| !failed && first.kept.is_empty()) {
                    assert_same(before, view(&mut workspace, &opens));
                }
            }
            253 => {
                twin = None;
                host.save(&mut workspace, QUOTA);
            }
            254.. => {
                twin = None;
                let before = view(&mut workspace, &opens);
                workspace.checkpoint();
                for _ in 0..4 {
                    drop(workspace.handle(input.request(&known)));
                }
                workspace.roll_back();
                assert_same(before, view(&mut workspace, &opens));
            }
            _ => {
                let request = input.request(&known);
                let result = without_times(workspace.handle(request.clone()));
                if let Some(twin) = &mut twin {
                    assert_eq!(without_times(twin.handle(request.clone())), result, "{request:?}");
                }
                changes += usize::from(result.is_ok() && request.changes_state());
                match (result, request) {
                    (Ok(Reply::Attr(attr)), request) => {
                        known.push(attr.node);
                        if matches!(request, Request::Create { .. }) {
                            opens.insert(attr.node, 1);
                        }
                    }
                    (Ok(_), Request::Open(node)) => *opens.entry(node).or_default() += 1,
                    (Ok(_), Request::Close(node)) => *opens.entry(node).or_default() -= 1,
                    _ => {}
                }
            }
        }
    }
    host.save(&mut workspace, QUOTA);
    host.apply(&mut workspace);
    check_accounting(&mut workspace, &opens);
    host.check();
    changes
}
