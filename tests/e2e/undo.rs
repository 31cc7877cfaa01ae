//! `rung undo`, and rung being killed while it applies changes.

mod git;
mod out;

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};

use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::rung::{AMPLE_TIME, Run, assert_says, finish, rung};

const GROUPS: usize = 12;
/// `RUNG_TEST_KILLS` sets how often rung is killed, at least.
const KILLS: u32 = 40;

pub fn trials() -> Vec<Trial> {
    let own = crate::trials!("undo::":
        killing_rung_while_it_applies_loses_no_file,
        later_work_stops_an_undo_unless_it_is_forced,
    );
    own.into_iter().chain(git::trials()).chain(out::trials()).collect()
}

/// Each path's type and mode, its bytes or target, and its time unless it is a folder.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>, Option<SystemTime>)>;

/// A folder to mount, and a data folder of its own, so that no other test's record is undone.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        for group in 0..GROUPS {
            for name in ["changed", "deleted", "moved/inner/file", "to-folder", "to-file/file"] {
                let path = host.mounted().join(format!("{group}/{name}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{group} {name}\n").repeat(500)).unwrap();
            }
            symlink("changed", host.mounted().join(format!("{group}/link"))).unwrap();
        }
        for name in [".env", "last"] {
            fs::write(host.mounted().join(name), name).unwrap();
        }
        host
    }

    fn mounted(&self) -> PathBuf {
        self.0.path().join("mounted")
    }

    fn rung(&self, arguments: &[&str]) -> Command {
        let mut command = rung(arguments);
        command.env("RUNG_DATA", self.0.path().join("data")).current_dir(&self.0);
        command
    }

    fn start_job(&self) -> Child {
        let arguments = ["run", "--tier=wasm", AMPLE_TIME, "--mount", "mounted:/m:rw", "-c"];
        self.rung(&arguments).arg(include_str!("undo.py")).spawn().unwrap()
    }

    /// The journal's records and drafts.
    fn records(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.path().join("data/undo")).into_iter().flatten().flatten();
        let is_record = |path: &PathBuf| !path.ends_with("lock") && !path.ends_with("aside");
        entries.map(|entry| entry.path()).filter(is_record).collect()
    }

    fn has_begun(&self) -> bool {
        !self.records().is_empty()
    }

    /// Deletions come first, and from the end.
    fn is_renaming(&self) -> bool {
        !self.mounted().join("last").exists()
    }

    fn has_finished(&self) -> bool {
        self.records().iter().any(|record| record.join("applied").exists())
    }

    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        let mut folders = vec![self.mounted()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let path = entry.path();
                let metadata = entry.metadata().unwrap();
                let bytes = match fs::read_link(&path) {
                    Ok(target) => target.into_os_string().into_encoded_bytes(),
                    Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                    Err(_) => Vec::new(),
                };
                let time = metadata.modified().ok().filter(|_| !metadata.is_dir());
                folders.extend(metadata.is_dir().then(|| path.clone()));
                tree.insert(path, (metadata.mode(), bytes, time));
            }
        }
        tree
    }
}

/// Waits for a sign, or for rung's end.
fn watch(child: &mut Child, sign: impl Fn() -> bool) -> Instant {
    while !sign() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(100));
    }
    Instant::now()
}

/// Fails unless each path is whole, in its old or its new state. Returns whether the two are mixed.
fn is_mixed(mut now: Tree, old: &Tree, new: &Tree) -> bool {
    now.retain(|path, _| !path.file_name().unwrap().as_encoded_bytes().starts_with(b".rung-"));
    let state = |tree: &Tree, path: &Path| tree.get(path).map(|entry| (entry.0, entry.1.clone()));
    let mut is_not_old = false;
    let mut is_not_new = false;
    for path in now.keys().chain(old.keys()).chain(new.keys()) {
        let [now, old, new] = [&now, old, new].map(|tree| state(tree, path));
        // Between a file and a folder, a name is missing for a moment. The journal has it then.
        let is_between =
            now.is_none() && ["to-file", "to-folder"].iter().any(|name| path.ends_with(name));
        assert!(now == old || now == new || is_between, "{path:?} is neither old nor new");
        is_not_old = is_not_old || now != old;
        is_not_new = is_not_new || now != new;
    }
    is_not_old && is_not_new
}

/// A number from 0 to 1 that is the same in every run.
fn share(seed: u32) -> f64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    f64::from(u32::try_from(hasher.finish() >> 32).unwrap()) / f64::from(u32::MAX)
}

fn killing_rung_while_it_applies_loses_no_file() {
    let host = Host::new();
    let old = host.tree();
    let mut child = host.start_job();
    let signs = [Host::has_begun, Host::is_renaming, Host::has_finished];
    let [begun, renaming, finished] = signs.map(|sign| watch(&mut child, || sign(&host)));
    assert_says(&finish(child), 0, &[]);
    let new = host.tree();
    assert_says(&host.rung(&["undo"]).run(), 0, &[]);
    assert!(new != old && host.tree() == old);

    // Most of the time goes into flushing, so every other kill waits until names begin to change.
    let mut lengths =
        [finished - begun, finished - renaming].map(|length| length + Duration::from_millis(1));
    let mut midway = 0;
    let mut mixed = 0;
    let kills = std::env::var("RUNG_TEST_KILLS").map_or(KILLS, |count| count.parse().unwrap());
    for round in 0..kills * 5 {
        if round >= kills && midway > kills / 2 && mixed > kills / 10 {
            break;
        }
        let is_aimed = round % 2 == 1;
        let length = &mut lengths[usize::from(is_aimed)];
        let mut child = host.start_job();
        watch(&mut child, || if is_aimed { host.is_renaming() } else { host.has_begun() });
        std::thread::sleep(length.mul_f64(share(round)));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(host.has_begun(), "round {round}: {output:?}");

        let is_late = host.has_finished();
        let is_mixed = is_mixed(host.tree(), &old, &new);
        midway += u32::from(!is_late);
        mixed += u32::from(is_mixed);
        // The host's speed drifts, so the length follows it.
        let overshot = is_late || (is_aimed && !is_mixed);
        *length = length.mul_f64(if overshot { 0.75 } else { 1.04 });

        // While the record is only a draft, nothing has changed and there is nothing to undo.
        let is_draft = host.records().iter().all(|record| record.extension().is_some());
        let undone = host.rung(&["undo"]).run();
        assert_eq!(undone.status.success(), !is_draft, "round {round}: {undone:?}");
        assert!(host.tree() == old, "round {round}: the undo did not restore the folder");
        assert!(!host.has_begun(), "round {round}: {:?} stayed", host.records());
    }
    assert!(midway > kills / 2, "only {midway} kills landed while rung was applying");
    assert!(mixed > kills / 10, "only {mixed} kills landed among the renames");
}

fn later_work_stops_an_undo_unless_it_is_forced() {
    let host = Host::new();
    let old = host.tree();
    assert_says(&finish(host.start_job()), 0, &[]);
    fs::write(host.mounted().join("3/changed"), "later work").unwrap();
    let edited = host.tree();
    assert_says(&host.rung(&["undo"]).run(), 125, &["3/changed", "--force"]);
    assert!(host.tree() == edited);

    assert_says(&host.rung(&["undo", "--force"]).run(), 0, &[]);
    assert!(host.tree() == old);
    let aside = fs::read_dir(host.0.path().join("data/undo/aside")).unwrap().next().unwrap();
    assert_eq!(fs::read_to_string(aside.unwrap().path().join("3/changed")).unwrap(), "later work");
    assert_says(&host.rung(&["undo"]).run(), 125, &["nothing to undo"]);
}
