//! The files that an interpreter sees while it replays its earlier cells.
//!
//! A replay repeats old writes, so they must reach neither the real workspace nor `/tmp`, which
//! commands and other contexts are using. The interpreter starts in a mount namespace in which those
//! are covered, and afterwards the covers are taken off.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rung_wire::Mount;
use rustix::mount::{UnmountFlags, mount_bind, unmount};

use super::router::{FileCalls, Router, replay_entry};
use super::{forget, hosted, tmp};
use crate::error::{Doing, Result};
use crate::init::hosted::landlock;
use crate::mount_namespace::MountNamespace;
use crate::requests::thread::as_user;

const TMP: &str = "/tmp";
/// The folder in a replay's `/tmp` that holds the host's files while they are copied.
const INCOMING: &str = ".rung-incoming";

/// One replay's covers. Dropping it removes their files.
pub struct ReplayView {
    router: Router,
    number: u64,
    trees: Vec<Mount>,
    namespace: MountNamespace,
    /// Whether the host has changed the replay's files since the kernel saw them.
    is_stale: AtomicBool,
}

impl ReplayView {
    /// Covers `trees` and `/tmp`, in a new namespace. The host must be answering `calls`.
    pub(super) async fn new(router: Router, trees: Vec<Mount>, calls: FileCalls) -> Result<Self> {
        let namespace = MountNamespace::new().await?;
        let number = router.add_replay(calls);
        let view = Self { router, number, trees, namespace, is_stale: AtomicBool::new(false) };
        let trees = view.trees.clone();
        let work = move || hosted::without_devices(None, || cover(&trees, number));
        view.namespace.run(work).await.doing("cover the workspace")??;
        Ok(view)
    }

    pub fn namespace(&self) -> &MountNamespace {
        &self.namespace
    }

    /// Has the next program look at the replay's files afresh.
    pub fn mark_stale(&self) {
        self.is_stale.store(true, Relaxed);
    }

    /// Takes in what the host has changed in the replay's files, if it has changed any.
    pub async fn catch_up(&self) -> Result<()> {
        if !self.is_stale.swap(false, Relaxed) {
            return Ok(());
        }
        let trees = self.trees.clone();
        let number = self.number;
        let forget_all = move || trees.iter().try_for_each(|tree| forget(tree, &top(tree, number)));
        let work = tokio::task::spawn_blocking(|| hosted::without_devices(None, forget_all));
        work.await.doing("forget the replay's files")??;
        self.import_tmp().await
    }

    /// Copies what the host has put in the `/tmp` of the replay's workspace over the replay's own.
    async fn import_tmp(&self) -> Result<()> {
        let router = self.router.clone();
        let number = self.number;
        let target = PathBuf::from(format!("{}{TMP}", own_folder(number)));
        let copy = move || {
            // Landlock lets the user write nowhere else in the replay's folder.
            let incoming = target.join(INCOMING);
            fs::create_dir(&incoming)?;
            // The host finds out what a replay has missed, and mends or reports that.
            let _ = tmp::import(&incoming, |request| router.ask_replay(number, request))
                .and_then(|()| move_entries(&incoming, &target));
            fs::remove_dir_all(&incoming)
        };
        as_user(false, copy).await.doing("copy files to the replay's /tmp")
    }

    /// Shows the real files in the namespace.
    pub async fn uncover(&self) -> Result<()> {
        let trees = self.trees.clone();
        let work = move || hosted::without_devices(None, || uncover(&trees));
        self.namespace.run(work).await.doing("uncover the workspace")?
    }
}

impl Drop for ReplayView {
    fn drop(&mut self) {
        self.router.remove_replay(self.number);
        let folder = own_folder(self.number);
        // What cannot be removed only takes up room.
        tokio::task::spawn_blocking(|| fs::remove_dir_all(folder));
    }
}

/// Returns the path that leads through a real tree to the top of the replay's.
fn top(tree: &Mount, number: u64) -> String {
    format!("{}/{}", tree.path, replay_entry(number))
}

/// Returns the folder that holds the replay's `/tmp`, and the mounts that are on their way.
fn own_folder(number: u64) -> String {
    format!("/run/rung/replay-{number}")
}

fn cover(trees: &[Mount], number: u64) -> Result<()> {
    let folder = own_folder(number);
    // One cover can hide the way to the next, so each is first mounted aside.
    let aside = |index| format!("{folder}/tree-{index}");
    for (index, tree) in trees.iter().enumerate() {
        bind(&top(tree, number), &aside(index))?;
    }
    let tmp = format!("{folder}{TMP}");
    fs::create_dir_all(&tmp)
        .and_then(|()| fs::set_permissions(&tmp, PermissionsExt::from_mode(0o1777)))
        .doing(format_args!("create {tmp}"))?;
    bind(&tmp, TMP)?;
    landlock::allow_all(TMP)?;
    for (index, tree) in trees.iter().enumerate() {
        bind(&aside(index), &tree.path)?;
        detach(&aside(index))?;
        landlock::allow_all(&tree.path)?;
    }
    Ok(())
}

/// Moves all that is in `from` into `to`. Two folders of one name are merged.
fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let source = entry.path();
        let target = to.join(entry.file_name());
        let is_folder = entry.file_type()?.is_dir();
        match fs::symlink_metadata(&target).map(|found| found.is_dir()) {
            Ok(true) if is_folder => {
                move_entries(&source, &target)?;
                fs::remove_dir(&source)?;
                continue;
            }
            Ok(true) => fs::remove_dir_all(&target)?,
            Ok(false) if is_folder => fs::remove_file(&target)?,
            _ => {}
        }
        fs::rename(&source, &target)?;
    }
    Ok(())
}

fn uncover(trees: &[Mount]) -> Result<()> {
    for tree in trees.iter().rev() {
        detach(&tree.path)?;
    }
    detach(TMP)
}

fn bind(from: &str, to: &str) -> Result<()> {
    fs::create_dir_all(to).doing(format_args!("create {to}"))?;
    mount_bind(from, to).doing(format_args!("show {from} at {to}"))
}

fn detach(path: &str) -> Result<()> {
    unmount(path, UnmountFlags::DETACH).doing(format_args!("unmount {path}"))
}
