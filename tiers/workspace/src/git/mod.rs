//! Special handling of git's own files in a granted folder.
//!
//! On the way to the job (`shown`), credentials in the settings are masked, and git is told to
//! leave alone hidden files and those granted by themselves. On the way back (`screen`), both are
//! undone, and whatever would make the host's git run a program or use another repository is left
//! out.

mod config;
mod credentials;
mod excluded;
mod index;
mod layout;
mod rebuilt;
mod refreshed;
mod safe_settings;
mod screen;
mod shown;
mod undoable;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use cap_std::fs::Dir;
use rung_wire::file::NodeId;

use self::refreshed::RefreshedIndex;
pub(crate) use self::shown::FilterCache;
pub(crate) use self::undoable::stages_no_later_work;
use crate::beneath;
use crate::store::BLOCK;
use crate::tree::Workspace;

/// The largest index or file of settings that is read. An index of this size lists two million
/// files.
const MAX_FILE: u64 = 256 << 20;

/// A workspace's state for git's files.
#[derive(Clone, Default)]
pub(crate) struct Git {
    allows_settings: bool,
    /// While changes are screened, how many more bytes of the job's files may be read.
    room: Option<u64>,
    refreshed_indexes: BTreeMap<NodeId, RefreshedIndex>,
}

impl Workspace {
    /// Sets whether saving and applying write the job's changes to git's hooks and settings, which
    /// can run programs on the host. By default they do not. A pause does not store this choice.
    pub fn allow_git_settings(&mut self, is_allowed: bool) {
        self.git.allows_settings = is_allowed;
    }

    /// Returns the bytes of one of the job's files or links. A file with holes is refused, since
    /// holes cost a job nothing.
    fn read_git_node(&mut self, id: NodeId) -> Option<Vec<u8>> {
        let content =
            self.nodes.get(&id)?.content().filter(|content| content.size() <= MAX_FILE)?;
        if content.size() > content.base_size + content.blocks.len() as u64 * BLOCK {
            return None;
        }
        if let Some(room) = &mut self.git.room {
            *room = room.checked_sub(content.size())?;
        }
        content.read(&mut self.disk, 0, content.size()).ok()
    }
}

/// Whether what is written to the host at `path` may differ from the job's file.
pub(crate) fn may_be_rewritten(path: &Path) -> bool {
    is_index_name(path)
        || excluded::is_exclude_file(path)
        || layout::is_config_name(&layout::name_of(path))
}

pub(crate) fn is_index_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "index")
}

/// Returns the bytes of a regular file of the host's.
fn read_host_file(folder: &Dir, path: &Path) -> Option<Vec<u8>> {
    beneath::entry_at(folder, path).ok()?.filter(|found| found.metadata.is_file())?;
    let mut bytes = Vec::new();
    beneath::file(folder, path).ok()?.take(MAX_FILE + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= MAX_FILE).then_some(bytes)
}
