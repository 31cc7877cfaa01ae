//! Keeps a job's changes to git's hooks and settings from reaching the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::{Kind, NodeId};

use super::layout::{self, host_has, is_config_name, names_of};
use super::{MAX_FILE, credentials, excluded, read_host_file, safe_settings};
use crate::beneath;
use crate::changes::Difference;
use crate::content::Content;
use crate::leaf::Leaf;
use crate::lower::Origin;
use crate::tree::Workspace;

/// What [`Workspace::screen_git`] decided.
#[derive(Default)]
pub(crate) struct Screened {
    /// The paths whose changes are left out, wholly or in part, sorted.
    pub left_out: Vec<PathBuf>,
    /// What is to be written in place of the job's bytes, and any mode that must stay.
    texts: BTreeMap<PathBuf, (Vec<u8>, Option<u16>)>,
}

impl Screened {
    pub fn rewrite(&self, leaves: &mut [(PathBuf, Leaf)]) {
        for (position, (path, leaf)) in (0..).zip(leaves) {
            let Some((text, mode)) = self.texts.get(path) else { continue };
            leaf.content = Content::granted(Arc::new(Origin::of_bytes(path.clone(), text.clone())));
            leaf.attributes.mode = mode.unwrap_or(leaf.attributes.mode);
            // The rewritten file must not become a hard link to another name of the job's file.
            leaf.number = u64::MAX - position;
        }
    }
}

/// What becomes of the job's change to one of git's files.
struct FileVerdict {
    /// Whether anything is written at the file's path.
    is_written: bool,
    /// Whether the host ends up with all of the job's change.
    is_whole: bool,
}

const WRITTEN: FileVerdict = FileVerdict { is_written: true, is_whole: true };
const LEFT_OUT: FileVerdict = FileVerdict { is_written: false, is_whole: false };

/// What a path is to git, the most harmless first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// A path outside every git folder.
    Ordinary,
    /// Objects, references and the like.
    Data,
    Index,
    /// The steps that a rebase has left, which can be commands.
    Steps,
    /// The name of a merge strategy, which can be a program's path.
    Strategy,
    /// A repository's `config`.
    Config,
    /// A hook, any other settings, or a pointer to another folder.
    Setting,
    /// A path that would turn a folder in which the host has hooks or settings into a repository.
    CreatesRepository,
}

/// The role of the folded names that lead from a git folder to a file.
fn role_within(names: &[&str]) -> Role {
    match names {
        ["config"] => Role::Config,
        ["index"] => Role::Index,
        ["hooks", name] if name.ends_with(".sample") => Role::Data,
        ["hooks" | "commondir" | "gitdir" | "remotes" | "branches", ..]
        | ["info", "attributes"]
        | ["objects", "info", "alternates" | "http-alternates"] => Role::Setting,
        ["rebase-merge", "git-rebase-todo"] | ["sequencer", "todo"] => Role::Steps,
        ["rebase-merge" | "rebase-apply", "strategy"] | ["sequencer", "opts"] => Role::Strategy,
        [name, ..] if is_config_name(name) => Role::Setting,
        _ => Role::Data,
    }
}

/// What one folder is to git, once the job's changes are in it.
#[derive(Default)]
struct Folder {
    is_git: bool,
    /// Whether the folder holds host settings, and only the job's changes make it a git folder.
    is_adopted: bool,
    /// For a working tree, the folded paths of the hooks and settings that it has elsewhere.
    configured: Vec<Vec<String>>,
}

/// The git folders of a host's folder and a job's changes together.
struct Repositories<'a> {
    host: &'a Dir,
    /// The folded paths at which the job has made a name that marks a git folder, and whether each
    /// is a folder.
    marks: BTreeMap<Vec<String>, bool>,
    folders: BTreeMap<PathBuf, Folder>,
}

fn is_mark(name: &str) -> bool {
    matches!(name, "head" | "objects" | "refs" | "commondir")
}

impl<'a> Repositories<'a> {
    fn new(host: &'a Dir, difference: &Difference) -> Self {
        let folders = difference.folders.iter().map(|(path, _)| (path, true));
        let files = difference.changes.iter().filter(|(_, node)| node.is_some());
        let made = folders.chain(files.map(|(change, _)| (&change.path, false)));
        let marks = made.filter(|(path, _)| is_mark(&layout::name_of(path)));
        let mut marks: BTreeMap<_, _> =
            marks.map(|(path, is_folder)| (names_of(path), is_folder)).collect();
        // Saving also makes the granted folders on the way to a file.
        for (change, _) in difference.changes.iter().filter(|(_, node)| node.is_some()) {
            for above in beneath::folders_above(&change.path)
                .filter(|above| is_mark(&layout::name_of(above)))
            {
                marks.entry(names_of(above)).or_insert(true);
            }
        }
        Self { host, marks, folders: BTreeMap::new() }
    }

    fn folder(&mut self, path: &Path) -> &Folder {
        let Self { host, marks, folders } = self;
        folders.entry(path.into()).or_insert_with(|| {
            let has = |name: &str| {
                let path = path.join(name);
                // If one side has a file and the other a folder, the file counts.
                marks.get(&names_of(&path)).copied().into_iter().chain(host_has(host, &path)).min()
            };
            let is_git = layout::looks_like_git_folder(path, has);
            let has_settings = || {
                let names = ["config", "config.worktree", "hooks", "commondir"];
                names.iter().any(|name| host_has(host, &path.join(name)).is_some())
            };
            let configured = layout::configured_paths(host, path);
            Folder {
                is_git,
                is_adopted: is_git && !layout::is_git_folder(host, path) && has_settings(),
                configured: configured.iter().map(|path| names_of(path)).collect(),
            }
        })
    }

    /// Returns the role of `path`, and the folder whose removal would end that role.
    fn role(&mut self, path: &Path) -> (Role, PathBuf) {
        let folded = names_of(path);
        let names: Vec<_> = folded.iter().map(String::as_str).collect();
        let mut found = (Role::Ordinary, PathBuf::new());
        if names.last() == Some(&".git") || layout::is_user_config(path) {
            found = (Role::Setting, path.into());
        }
        let mut is_innermost = true;
        for (depth, above) in (0..names.len()).rev().zip(path.ancestors().skip(1)) {
            let folder = self.folder(above);
            let rest = &names[depth..];
            if folder
                .configured
                .iter()
                .any(|path| folded.starts_with(path) || path.starts_with(&folded))
            {
                found = found.max((Role::Setting, above.join(".git")));
            }
            if !folder.is_git {
                continue;
            }
            let mut role = role_within(rest);
            if folder.is_adopted && is_mark(rest[0]) {
                role = Role::CreatesRepository;
            } else if is_innermost && matches!(rest[0], "modules" | "worktrees") {
                // Any folder here can become a git folder later.
                let roles = (2..rest.len()).map(|start| role_within(&rest[start..]));
                role = if roles.max() >= Some(Role::Steps) { Role::Setting } else { role };
            }
            found = found.max((role, above.into()));
            is_innermost = false;
        }
        found
    }
}

impl Workspace {
    /// Removes from `difference` the changes that must not reach the host's `folder`, and returns
    /// what to write in place of some others.
    pub(crate) fn screen_git(&mut self, difference: &mut Difference, folder: &Dir) -> Screened {
        let mut repositories = Repositories::new(folder, difference);
        let mut screened = Screened::default();
        self.git.room = Some(2 * MAX_FILE);
        let mut dropped = BTreeSet::new();
        // The host's settings files that the job has moved, and whose new names are left out.
        let mut moved = BTreeSet::new();
        let mut deletions = Vec::new();
        for (change, node) in &difference.changes {
            let path = &change.path;
            let (mut role, owner) = repositories.role(path);
            let Some(id) = *node else {
                if role >= Role::Config {
                    deletions.push((path, owner));
                }
                continue;
            };
            if role < Role::Config && self.is_included_in_grant(id, path) {
                role = Role::Setting;
            }
            if role == Role::Ordinary {
                continue;
            }
            let FileVerdict { is_written, is_whole } =
                self.screen_file(id, path, role, folder, &mut screened);
            if !is_written {
                dropped.insert(path.clone());
            }
            if !is_whole {
                screened.left_out.push(path.clone());
                let origin = self.nodes.get(&id).and_then(|node| node.origin.as_ref());
                moved.extend(origin.map(|origin| origin.path.clone()));
            }
        }
        if !self.git.allows_settings {
            let removed: BTreeSet<_> = difference.removed_folders.iter().collect();
            for (path, owner) in deletions {
                let goes_whole = *path == owner || removed.contains(&owner);
                if !goes_whole || moved.contains(path) {
                    dropped.insert(path.clone());
                    screened.left_out.push(path.clone());
                }
            }
            difference
                .folders
                .retain(|(path, _)| repositories.role(path).0 != Role::CreatesRepository);
        }
        difference.changes.retain(|(change, _)| !dropped.contains(&change.path));
        screened.left_out.sort_unstable();
        self.git.room = None;
        screened
    }

    /// Whether the granted repository includes the file in its settings, so that it may be masked.
    fn is_included_in_grant(&self, id: NodeId, path: &Path) -> bool {
        let granted = self.nodes.get(&id).and_then(|node| self.grants().folder_of(node.root));
        granted.is_some_and(|granted| layout::is_included(&granted.dir, path))
    }

    /// Returns the host's settings file from which the job's file at `path` comes, if it is in
    /// `folder`. The job may have moved the repository.
    fn former_settings(&mut self, root: NodeId, path: &Path, folder: &Dir) -> Option<Vec<u8>> {
        self.grants().folder_of(root).filter(|granted| std::ptr::eq(&*granted.dir, folder))?;
        let above = self.resolve_in(root, path.parent()?)?;
        let above = self.nodes.get(&above)?.origin.as_ref()?;
        read_host_file(folder, &above.path.join(path.file_name()?))
    }

    /// Decides what becomes of the job's change to the git file at `path`.
    fn screen_file(
        &mut self,
        id: NodeId,
        path: &Path,
        role: Role,
        folder: &Dir,
        screened: &mut Screened,
    ) -> FileVerdict {
        let Some(node) = self.nodes.get(&id) else { return LEFT_OUT };
        let root = node.root;
        let is_allowed = self.git.allows_settings;
        if node.kind() == Kind::Symlink {
            return if is_allowed { WRITTEN } else { LEFT_OUT };
        }
        match role {
            Role::Ordinary | Role::Data => {
                if excluded::is_exclude_file(path)
                    && let Some(job) = self.read_git_node(id)
                    && let Some(text) = excluded::remove_rules(&job)
                {
                    screened.texts.insert(path.into(), (text, None));
                }
                WRITTEN
            }
            Role::Index => {
                if let Some(granted) = self.grants().folder_of(root).cloned()
                    && let Some(index) = self.parse_index(id, path)
                    && let Some(bytes) = self.grants().unmark_hidden(&granted.dir, path, index)
                {
                    screened.texts.insert(path.into(), (bytes, None));
                }
                WRITTEN
            }
            _ if is_allowed => {
                if !is_config_name(&layout::name_of(path)) && !self.is_included_in_grant(id, path) {
                    return WRITTEN;
                }
                let Some(job) = self.read_git_node(id) else { return LEFT_OUT };
                if credentials::has_mask(&job) {
                    let host = self.former_settings(root, path, folder);
                    let host = host.or_else(|| read_host_file(folder, path)).unwrap_or_default();
                    screened.texts.insert(path.into(), (credentials::unmask(&job, &host), None));
                }
                WRITTEN
            }
            Role::Steps | Role::Strategy => {
                let text = self.read_git_node(id);
                let is_harmless = text.is_some_and(|text| !names_a_program(role, &text));
                if is_harmless { WRITTEN } else { LEFT_OUT }
            }
            Role::Config => {
                let Some(job) = self.read_git_node(id) else { return LEFT_OUT };
                let Ok(on_host) = beneath::entry_at(folder, path) else { return LEFT_OUT };
                let stamp = on_host.map(|found| found.stamp());
                let verdict = match (stamp, read_host_file(folder, path)) {
                    (None, _) => safe_settings::of_new(&job),
                    (Some(stamp), Some(host)) => {
                        let has_seen = self.observations.knows(root, path, &stamp);
                        safe_settings::of_existing(&job, &host, has_seen)
                    }
                    (Some(_), None) => return LEFT_OUT,
                };
                let Some(text) = verdict.text else {
                    return FileVerdict { is_written: false, is_whole: verdict.is_whole };
                };
                screened.texts.insert(path.into(), (text, stamp.map(|stamp| stamp.mode & 0o777)));
                FileVerdict { is_written: true, is_whole: verdict.is_whole }
            }
            Role::Setting | Role::CreatesRepository => LEFT_OUT,
        }
    }
}

fn names_a_program(role: Role, text: &[u8]) -> bool {
    if role == Role::Strategy {
        return text.contains(&b'/');
    }
    let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_start);
    lines.any(|line| line.starts_with(b"exec") || line.starts_with(b"x"))
}
