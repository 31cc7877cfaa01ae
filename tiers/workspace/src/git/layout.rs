//! Which paths mean something to git.
//!
//! A *git folder* is a repository's own: a `.git`, a bare repository, or that of a submodule or a
//! linked working tree.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;

use super::config::Config;
use super::read_host_file;
use crate::beneath::{self, as_path};

/// Returns a name as the laxest file system reads it. Apple's ignore case and some invisible
/// characters. Windows's also ignore final dots and blanks, and have short names.
pub fn fold(name: &OsStr) -> String {
    let is_invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name: String = name.to_string_lossy().chars().filter(|c| !is_invisible(c)).collect();
    let name = name.to_uppercase().to_lowercase();
    match name.trim_end_matches(['.', ' ']) {
        "git~1" => ".git".into(),
        "common~1" => "commondir".into(),
        "" => name,
        trimmed => trimmed.into(),
    }
}

/// Returns the folded names of a path.
pub fn names_of(path: &Path) -> Vec<String> {
    path.iter().map(fold).collect()
}

/// Returns the folded last name of a path.
pub fn name_of(path: &Path) -> String {
    fold(path.file_name().unwrap_or_default())
}

/// Whether a file of this folded name in a git folder holds settings, or may be included in them.
pub fn is_config_name(name: &str) -> bool {
    name.contains("config") || name.ends_with(".inc")
}

/// Whether `path` is where git looks for a user's own settings.
pub fn is_user_config(path: &Path) -> bool {
    let name = name_of(path);
    name == ".gitconfig"
        || (name == "config"
            && names_of(path).ends_with(&[".config", "git", "config"].map(String::from)))
}

/// Whether git takes the folder at `path` for a git folder. For a name in it, `has` returns whether
/// that is a folder, or `None` if it is missing.
pub fn looks_like_git_folder(path: &Path, has: impl Fn(&str) -> Option<bool>) -> bool {
    let holds = |name| has(name).is_some();
    name_of(path) == ".git"
        || (has("HEAD") == Some(false)
            && (holds("commondir") || (holds("objects") && holds("refs"))))
}

/// Returns whether the host's entry at `path` is a folder, or `None` if there is no entry.
pub fn host_has(folder: &Dir, path: &Path) -> Option<bool> {
    Some(beneath::entry_at(folder, path).ok()??.is_folder())
}

pub fn is_git_folder(folder: &Dir, path: &Path) -> bool {
    looks_like_git_folder(path, |name| host_has(folder, &path.join(name)))
}

/// Resolves a `path` that git reads in the folder `from`. Returns `None` if it leads out of
/// `folder`.
fn resolve(folder: &Dir, from: &Path, path: &[u8]) -> Option<PathBuf> {
    let mut path = from.join(as_path(path));
    if path.is_absolute() {
        let top = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
        path = path.strip_prefix(top).ok()?.into();
    }
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir if !resolved.pop() => return None,
            _ => {}
        }
    }
    Some(resolved)
}

fn host_config(folder: &Dir, git: &Path) -> Config {
    let read = |name| read_host_file(folder, &git.join(name)).unwrap_or_default();
    Config::parse(&[read("config"), read("config.worktree")].join(&b'\n'))
}

/// Returns the working tree of the host's git folder `git`, or the empty path if that tree is
/// outside `folder`.
pub fn working_tree(folder: &Dir, git: &Path) -> PathBuf {
    let config = host_config(folder, git);
    let named = config.settings.iter().rfind(|setting| setting.key() == ("core", "worktree"));
    let tree = if let Some(setting) = named {
        resolve(folder, git, setting.bytes())
    } else if let Some(pointer) = read_host_file(folder, &git.join("gitdir")) {
        resolve(folder, git, pointer.trim_ascii_end())
            .and_then(|pointer| Some(pointer.parent()?.into()))
    } else {
        git.parent().map(Into::into)
    };
    tree.unwrap_or_default()
}

/// Returns the hooks and further settings that the host's repository in the working tree `tree` has
/// outside its git folder: files, or folders of them.
pub fn configured_paths(folder: &Dir, tree: &Path) -> Vec<PathBuf> {
    let mut git = tree.join(".git");
    match host_has(folder, &git) {
        None => return Vec::new(),
        Some(true) => {}
        Some(false) => {
            let pointer = read_host_file(folder, &git).unwrap_or_default();
            let target = pointer.strip_prefix(b"gitdir:").map(<[u8]>::trim_ascii);
            git = target.and_then(|target| resolve(folder, tree, target)).unwrap_or(git);
        }
    }
    let mut paths = Vec::new();
    for setting in host_config(folder, &git).settings {
        paths.extend(match setting.key() {
            ("core", "hookspath") => resolve(folder, tree, setting.bytes()),
            ("core", "fsmonitor") if setting.bytes().contains(&b'/') => {
                resolve(folder, tree, setting.bytes())
            }
            ("include" | "includeif", "path") => resolve(folder, &git, setting.bytes()),
            _ => None,
        });
    }
    for name in ["hooks", "config"] {
        let link = beneath::entry_at(folder, &git.join(name)).ok().flatten();
        paths.extend(link.and_then(|link| resolve(folder, &git, &link.target?)));
    }
    for hooks in paths.clone().into_iter().chain([git.join("hooks")]) {
        for hook in beneath::children(folder, &hooks).unwrap_or_default() {
            let link = beneath::entry_at(folder, &hook).ok().flatten();
            paths.extend(link.and_then(|link| resolve(folder, &hooks, &link.target?)));
        }
        // Each of husky's hooks runs the file of its name in the folder above.
        if hooks.ends_with("_") {
            paths.extend(hooks.parent().map(Path::to_owned));
        }
    }
    paths.retain(|path| !tree.starts_with(path));
    paths
}

/// Whether `path` is in a `.git` or beside one, and the settings there include it.
pub fn is_included(folder: &Dir, path: &Path) -> bool {
    let Some(parent) = path.parent() else { return false };
    let git = if parent.ends_with(".git") { parent.to_owned() } else { parent.join(".git") };
    host_has(folder, &git) == Some(true)
        && host_config(folder, &git).settings.iter().any(|setting| {
            matches!(setting.key(), ("include" | "includeif", "path"))
                && resolve(folder, &git, setting.bytes()).is_some_and(|included| included == path)
        })
}
