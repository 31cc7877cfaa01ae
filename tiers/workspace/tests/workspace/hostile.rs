//! Random requests, sensible or not, never break the workspace's quota accounting or touch the
//! host.

use std::collections::BTreeMap;

use fastrand::Rng;
use rung_wire::file::{AttrChange, Kind, NodeId, Place, Reply, Request, Timestamp};
use rung_workspace::Quota;

use crate::guest::{Guest, describe};

const QUOTA: Quota = Quota { bytes: 64 << 10, nodes: 24 };

fn number(rng: &mut Rng) -> u64 {
    let edges = [0, 4096, 1 << 30, 1 << 32, 1 << 63, u64::MAX];
    match rng.u8(..3) {
        0 => rng.choice(edges).unwrap().wrapping_add_signed(rng.i64(-2..=2)),
        _ => rng.u64(..10_000),
    }
}

fn request(rng: &mut Rng, known: &[NodeId]) -> Request {
    let node = |rng: &mut Rng| match rng.u8(..10) {
        0 => NodeId(number(rng)),
        1..4 => NodeId(rng.u64(1..=2)),
        _ => known[rng.usize(known.len().saturating_sub(20)..known.len())],
    };
    let name = |rng: &mut Rng| match rng.u8(..10) {
        0 => rng.choice(["", ".", "..", "../out", "a/b", "\0", "/"]).unwrap().into(),
        1 => vec![0xff; rng.usize(254..258)],
        _ => vec![rng.u8(b'a'..b'f')],
    };
    let place = |rng: &mut Rng| Place { parent: node(rng), name: name(rng) };
    match rng.u8(..17) {
        0 => Request::Lookup(place(rng)),
        1 => Request::GetAttr(node(rng)),
        2 => {
            let time = rng.bool().then(|| Timestamp(rng.i64(..)));
            let mode = rng.bool().then(|| rng.u16(..));
            let size = rng.bool().then(|| number(rng));
            Request::SetAttr(node(rng), AttrChange { mode, size, accessed: time, modified: time })
        }
        3 => Request::Create { place: place(rng), mode: rng.u16(..) },
        4 => Request::MakeDirectory { place: place(rng), mode: rng.u16(..) },
        5 => Request::Symlink { place: place(rng), target: name(rng) },
        6 => Request::Link { node: node(rng), place: place(rng) },
        7 => Request::ReadLink(node(rng)),
        8 => Request::Unlink(place(rng)),
        9 => Request::RemoveDirectory(place(rng)),
        10 => Request::Rename { from: place(rng), to: place(rng), replace: rng.bool() },
        11 => Request::Open(node(rng)),
        12 => Request::Close(node(rng)),
        13 => {
            let length = u32::try_from(number(rng)).unwrap_or(u32::MAX);
            Request::Read { node: node(rng), offset: number(rng), length }
        }
        14 | 15 => {
            let offset = rng.bool().then(|| number(rng));
            Request::Write { node: node(rng), offset, data: vec![7; rng.usize(..20_000)] }
        }
        _ => Request::List { node: node(rng), cursor: number(rng) },
    }
}

fn remove_all(guest: &mut Guest, parent: NodeId) {
    for entry in guest.entries(parent) {
        let place = Place { parent, name: entry.name };
        let request = if entry.kind == Kind::Directory {
            remove_all(guest, entry.node);
            Request::RemoveDirectory(place)
        } else {
            Request::Unlink(place)
        };
        guest.ask(request).unwrap();
    }
}

#[test]
fn random_requests_leave_the_books_balanced_and_the_host_alone() {
    let layout = "a/ a/b=one a/c/ b=two c->../out";
    let mut full = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut guest = Guest::with_quota(layout, QUOTA);
        let mut known = vec![NodeId::WORKSPACE];
        let mut opens = BTreeMap::<NodeId, u32>::new();
        for _ in 0..3000 {
            let request = request(&mut rng, &known);
            match (guest.ask(request.clone()), request) {
                (Ok(Reply::Attr(attr)), request) => {
                    assert!(attr.mode <= 0o7777, "seed {seed}");
                    known.push(attr.node);
                    let opened = matches!(request, Request::Create { .. });
                    *opens.entry(attr.node).or_default() += u32::from(opened);
                }
                (Ok(_), Request::Open(node)) => *opens.entry(node).or_default() += 1,
                (Ok(_), Request::Close(node)) => *opens.entry(node).or_default() -= 1,
                _ => {}
            }
        }
        full += usize::from(guest.workspace.hit_quota());
        let failures = guest.save("out").failures;
        assert!(failures.is_empty(), "seed {seed}: {failures:?}");
        assert_eq!(describe(&guest.host("granted")), "a/ a/b=one a/c/ b=two c->../out");
        assert_eq!(std::fs::read_dir(guest.host("")).unwrap().count(), 2, "seed {seed}");

        remove_all(&mut guest, NodeId::WORKSPACE);
        remove_all(&mut guest, NodeId::TMP);
        for (node, count) in opens {
            for _ in 0..count {
                assert_eq!(guest.ask(Request::Close(node)), Ok(Reply::Done));
            }
        }
        let space = guest.space();
        assert_eq!((space.free_bytes, space.free_nodes), (QUOTA.bytes, QUOTA.nodes), "seed {seed}");
    }
    assert!(full > 10, "only {full} runs reached the quota");
}
