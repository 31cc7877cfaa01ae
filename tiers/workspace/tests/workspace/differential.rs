//! Random operations give the same results in a workspace and in a real folder, through forks,
//! pauses and applies.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use fastrand::Rng;
use rung_wire::file::{Entry, Errno, Kind, NodeId, Reply, Request};
use rung_workspace::ChangeKind;
use rustix::fs::{CWD, RenameFlags};

use crate::guest::{Guest, populate};

/// Each path's kind, mode, bytes and, unless it is a folder, link count.
type Tree = BTreeMap<String, (Kind, u32, Vec<u8>, u64)>;

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn host_tree(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).unwrap().map(Result::unwrap) {
            let path = join(&folder, entry.file_name().to_str().unwrap());
            let metadata = entry.metadata().unwrap();
            let mode = metadata.mode() & 0o777;
            let links = metadata.nlink();
            let item = if metadata.is_dir() {
                folders.push(path.clone());
                (Kind::Directory, 0, Vec::new(), 0)
            } else if let Ok(target) = fs::read_link(entry.path()) {
                (Kind::Symlink, mode, target.into_os_string().into_vec(), links)
            } else {
                (Kind::File, mode, fs::read(entry.path()).unwrap(), links)
            };
            tree.insert(path, item);
        }
    }
    tree
}

fn guest_tree(guest: &mut Guest) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for name in guest.list(&folder) {
            let path = join(&folder, &name);
            let attr = guest.stat(&path).unwrap();
            let item = if attr.kind == Kind::Directory {
                folders.push(path.clone());
                (Kind::Directory, 0, Vec::new(), 0)
            } else {
                let bytes = match guest.ask(Request::ReadLink(attr.node)) {
                    Ok(Reply::Data(target)) => target,
                    _ => guest.read(&path).unwrap(),
                };
                assert_eq!(attr.size, bytes.len() as u64);
                (attr.kind, attr.mode.into(), bytes, attr.links.into())
            };
            assert!(tree.insert(path, item).is_none(), "listed twice");
        }
    }
    tree
}

/// Returns a random path. Links are only ever named `l`, and `l` is never a folder on the way, so
/// none is followed.
fn random_path(rng: &mut Rng) -> String {
    let depth = [1, 1, 2, 2, 3][rng.usize(..5)];
    (0..depth).map(|_| ["a", "b", "c"][rng.usize(..3)]).collect::<Vec<_>>().join("/")
}

fn random_link(rng: &mut Rng) -> String {
    let mut path = random_path(rng);
    path.replace_range(path.len() - 1.., "l");
    path
}

/// Does one random thing on both sides, and describes it.
fn step(
    rng: &mut Rng,
    guest: &mut Guest,
    real: &Path,
) -> (String, Result<(), Errno>, io::Result<()>) {
    let verb = rng.usize(..14);
    let pick =
        if verb == 13 || (verb >= 9 && rng.u8(..5) == 0) { random_link } else { random_path };
    let one = pick(rng);
    let two = pick(rng);
    let first = real.join(&one);
    let second = real.join(&two);
    let number = [0, 1, 4095, 4096, 4097, 8192, rng.u64(..20_000)][rng.usize(..7)];
    let open = || OpenOptions::new().write(true).open(&first);
    let chmod = |mode| fs::set_permissions(&first, PermissionsExt::from_mode(mode));
    let (script, expected) = match verb {
        0 | 1 => (format!("create {one}"), File::create_new(&first).and_then(|_| chmod(0o644))),
        2 | 3 => (format!("mkdir {one}"), fs::create_dir(&first)),
        4 => (format!("rmdir {one}"), fs::remove_dir(&first)),
        5 => (format!("truncate {one} {number}"), open().and_then(|file| file.set_len(number))),
        6 => (format!("chmod {one} 750"), chmod(0o750)),
        7 | 8 => {
            let data: Vec<u8> = (0..rng.usize(1..10_000)).map(|_| rng.u8(..)).collect();
            let expected = open().and_then(|file| file.write_all_at(&data, number));
            let what = format!("write {one} {number} {}", data.len());
            return (what, guest.write(&one, number, &data).map(drop), expected);
        }
        9 => (format!("rm {one}"), fs::remove_file(&first)),
        10 => (format!("link {one} {two}"), fs::hard_link(&first, &second)),
        11 => (format!("mv {one} {two}"), fs::rename(&first, &second)),
        12 => {
            let moved =
                rustix::fs::renameat_with(CWD, &first, CWD, &second, RenameFlags::NOREPLACE);
            (format!("mv-new {one} {two}"), moved.map_err(Into::into))
        }
        _ => (
            format!("symlink {one} t{number}"),
            std::os::unix::fs::symlink(format!("t{number}"), &first),
        ),
    };
    let mut got = guest.run(&script);
    // Linux finds the first path's folder wanting before it walks the second; a guest's own
    // resolver decides that, not the workspace.
    if let Some((above, _)) = one.rsplit_once('/')
        && guest.stat(above).is_ok_and(|attr| attr.kind != Kind::Directory)
        && (10..=12).contains(&verb)
        && got == Err(Errno::NotFound)
    {
        got = Err(Errno::NotDirectory);
    }
    (script, got, expected)
}

fn expected_changes(before: &Tree, after: &Tree) -> Vec<(String, ChangeKind)> {
    let mut paths: Vec<_> = before.keys().chain(after.keys()).collect();
    paths.sort();
    paths.dedup();
    let change = |path: &String| {
        let leaf = |tree: &Tree| {
            let item = tree.get(path).filter(|item| item.0 != Kind::Directory)?;
            Some((item.0, item.1, item.2.clone()))
        };
        let kind = match (leaf(before), leaf(after)) {
            (old, new) if old == new => return None,
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        Some((path.clone(), kind))
    };
    paths.into_iter().filter_map(change).collect()
}

/// Returns every folder's entries, with their ids and cursors.
fn listings(guest: &mut Guest) -> Vec<Entry> {
    let mut all = Vec::new();
    let mut folders = vec![NodeId::WORKSPACE];
    while let Some(folder) = folders.pop() {
        let entries = guest.entries(folder);
        folders.extend(
            entries.iter().filter(|entry| entry.kind == Kind::Directory).map(|entry| entry.node),
        );
        all.extend(entries);
    }
    all
}

/// Does what a job must not notice. Looking first hides faults in what is not yet looked up, so
/// it looks only now and then.
fn unnoticed(rng: &mut Rng, guest: &mut Guest, what: impl FnOnce(&mut Guest)) {
    let look = |guest: &mut Guest| {
        let listings = listings(guest);
        let attr = |entry: &Entry| guest.ask(Request::GetAttr(entry.node));
        let leaves = listings.iter().filter(|entry| entry.kind != Kind::Directory);
        (leaves.map(attr).collect::<Vec<_>>(), listings, guest.space())
    };
    let before = (rng.u8(..3) == 0).then(|| look(guest));
    what(guest);
    if let Some(before) = before {
        assert_eq!(look(guest), before);
    }
}

/// Takes one step on both sides, and returns whether it did anything.
fn agree(seed: u64, rng: &mut Rng, guest: &mut Guest, real: &Path) -> bool {
    let (what, got, expected) = step(rng, guest, real);
    let expected = expected.map_err(|error| error.raw_os_error().unwrap());
    assert_eq!(got.map_err(Errno::linux), expected, "seed {seed}: {what}");
    got.is_ok()
}

fn layout() -> String {
    let long = "0123456789".repeat(1000);
    format!("a/ a/a/ a/a/a={long} a/a/b=x a/b={long} a/l->b b/ c={long}")
}

/// Drops the link counts, since an apply does not link a new name to a file that it has no need to
/// write.
fn without_link_counts(tree: Tree) -> Tree {
    tree.into_iter().map(|(path, (kind, mode, bytes, _))| (path, (kind, mode, bytes, 0))).collect()
}

#[test]
fn a_mount_follows_a_real_folder_through_a_session_in_which_the_host_edits_too() {
    let mut edits = 0;
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let mut guest = Guest::mounted(&layout());
        let real = guest.host("real");
        let granted = guest.host("granted");
        fs::create_dir(&real).unwrap();
        populate(&real, &layout());
        for _ in 0..8 {
            for _ in 0..rng.usize(..40) {
                agree(seed, &mut rng, &mut guest, &real);
                if rng.u8(..30) == 0 {
                    guest.pause_for(|_| ());
                }
            }
            unnoticed(&mut rng, &mut guest, |guest| drop(guest.apply()));
            let expected = host_tree(&real);
            let applied = without_link_counts(host_tree(&granted));
            assert!(applied == without_link_counts(expected.clone()), "seed {seed}");
            assert!(
                guest.save("out").failures.iter().all(|failure| failure.path != Path::new("."))
            );
            if rng.bool() {
                continue;
            }
            let single = expected.iter().filter(|(_, item)| item.0 == Kind::File && item.3 == 1);
            let Some((path, item)) = rng.choice(single.collect::<Vec<_>>()) else { continue };
            let verb = rng.u8(..3);
            let bytes = vec![rng.u8(..); item.2.len()];
            let edit = |root: &Path| match verb {
                0 => fs::remove_file(root.join(path)).unwrap(),
                1 => fs::write(root.join(path), &bytes).unwrap(),
                _ => fs::write(root.join(path), "the user's").unwrap(),
            };
            edit(&real);
            guest.pause_for(edit);
            assert_eq!(guest.apply(), [] as [&Path; 0], "seed {seed}");
            edits += 1;
        }
        assert!(guest_tree(&mut guest) == host_tree(&real), "seed {seed}: the trees differ");
    }
    assert!(edits > 100, "the host made only {edits} edits");
}

#[test]
fn a_workspace_behaves_as_a_real_folder_does() {
    let layout = layout();
    let mut successes = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut guest = Guest::over(&layout);
        let real = guest.host("real");
        fs::create_dir(&real).unwrap();
        populate(&real, &layout);
        let before = host_tree(&real);
        let granted = host_tree(&guest.host("granted"));

        let mut left_behind = Vec::new();
        for _ in 0..rng.usize(1..300) {
            successes += usize::from(agree(seed, &mut rng, &mut guest, &real));
            match rng.u8(..60) {
                0 => unnoticed(&mut rng, &mut guest, |guest| guest.pause_for(|_| ())),
                1 => unnoticed(&mut rng, &mut guest, |guest| drop(guest.fork())),
                2 => left_behind.push((guest.fork(), host_tree(&real))),
                3 => left_behind.push((guest.workspace.fork().unwrap(), host_tree(&real))),
                _ => {}
            }
        }

        // Changes come first, while parts of the granted folder are still unread.
        let after = host_tree(&real);
        let changes = guest.workspace.changes().into_iter();
        let changes: Vec<_> = changes.map(|c| (c.path.display().to_string(), c.kind)).collect();
        assert_eq!(changes, expected_changes(&before, &after), "seed {seed}");
        assert!(guest_tree(&mut guest) == after, "seed {seed}: the trees differ");
        assert!(guest.save("out").failures.is_empty(), "seed {seed}");
        let out = host_tree(&guest.host("out"));
        for (path, _) in changes.iter().filter(|(_, kind)| *kind != ChangeKind::Deleted) {
            assert!(out[path].2 == after[path].2, "seed {seed}: {path} was saved wrongly");
        }
        assert!(host_tree(&guest.host("granted")) == granted, "seed {seed}: the grant changed");
        for (workspace, tree) in left_behind {
            guest.workspace = workspace;
            assert!(guest_tree(&mut guest) == tree, "seed {seed}: a fork changed another");
        }
    }
    assert!(successes > 3000, "only {successes} operations did anything");
}
