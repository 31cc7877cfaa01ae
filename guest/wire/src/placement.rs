//! What guests tell the host, so that it can place work: what wasm lacks, and what Linux has.

use bincode::{Decode, Encode};

/// What a wasm program lacks.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Need {
    /// Another process.
    Process,
    /// A socket.
    Socket,
    /// Another thread.
    Thread,
    /// More memory than wasm can address.
    Memory,
    /// Files that only Linux has.
    Files,
    /// The package of this name.
    Package(String),
}

/// What a Linux sandbox has beyond its image and the workspace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct LinuxState {
    /// The absolute paths outside the workspace that differ from the image. A folder stands for all
    /// that is below it.
    pub changed_paths: Vec<Vec<u8>>,
    /// Whether a process is alive that could notice a change to the workspace. An interpreter that
    /// waits for a cell counts only if it listens on a port, or has a file of the workspace open.
    pub has_processes: bool,
}

impl LinuxState {
    /// The most paths that are listed. Beyond that, `/` stands for them all.
    pub const MAX_PATHS: usize = 1000;
    /// Linux's `PATH_MAX`.
    const MAX_PATH: usize = 4096;

    /// The state of a sandbox that cannot tell: anything may differ, and anything may be running.
    pub fn unknown() -> Self {
        Self { changed_paths: vec![b"/".into()], has_processes: true }
    }

    /// Replaces the paths with `/` if there are too many, or if one is too long or not absolute.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        let is_valid = |path: &Vec<u8>| path.starts_with(b"/") && path.len() <= Self::MAX_PATH;
        if self.changed_paths.len() > Self::MAX_PATHS || !self.changed_paths.iter().all(is_valid) {
            self.changed_paths = vec![b"/".into()];
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_beyond_the_bounds_become_the_root() {
        let bounded = |changed_paths| {
            LinuxState { changed_paths, has_processes: false }.bounded().changed_paths
        };
        assert_eq!(bounded(vec![b"/a".into()]), [b"/a"]);
        assert_eq!(bounded(vec![b"/a".into(), b"b".into()]), [b"/"]);
        assert_eq!(bounded(vec![vec![b'/'; 5000]]), [b"/"]);
        assert_eq!(bounded(vec![b"/a".into(); LinuxState::MAX_PATHS + 1]), [b"/"]);
    }
}
