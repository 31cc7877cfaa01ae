//! Whether a guest's symbolic link, once saved, could lead out of the folder.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;

use crate::beneath::{self, as_path};

/// The most names that are followed for one link. A loop of links runs into it.
const MAX_STEPS: usize = 128;

/// Follows `link` as the kernel will, through both the links that exist in `folder` and those that
/// are `planned` for it. Any doubt counts as leaving.
pub(crate) fn stays_inside(
    folder: &Dir,
    planned: &BTreeMap<PathBuf, Vec<u8>>,
    link: &Path,
    target: &[u8],
) -> bool {
    let mut at = link.to_owned();
    let mut ahead = Vec::new();
    if !jump(&mut at, target, &mut ahead) {
        return false;
    }
    for _ in 0..MAX_STEPS {
        let Some(name) = ahead.pop() else { return true };
        at.push(name);
        let Ok(on_host) = beneath::inspect(folder, &at) else { return false };
        let target = match (planned.get(&at), on_host) {
            // The planned link may not get saved, and then the existing entry decides where the
            // path leads.
            (Some(new), Some(old))
                if !old.metadata.is_file() && old.target.as_ref() != Some(new) =>
            {
                return false;
            }
            (Some(new), _) => Some(new.clone()),
            (None, on_host) => on_host.and_then(|old| old.target),
        };
        if target.is_some_and(|target| !jump(&mut at, &target, &mut ahead)) {
            return false;
        }
    }
    false
}

/// Moves `at` from a link to the folder where its target's names begin, and stacks those names.
/// A `..` after a name is refused, as its meaning would depend on what that name later becomes.
fn jump(at: &mut PathBuf, target: &[u8], ahead: &mut Vec<PathBuf>) -> bool {
    at.pop();
    let mut names = Vec::new();
    for component in as_path(target).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name) => names.push(PathBuf::from(name)),
            Component::ParentDir if names.is_empty() && at.pop() => {}
            _ => return false,
        }
    }
    ahead.extend(names.into_iter().rev());
    true
}
