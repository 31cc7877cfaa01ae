//! A job's changes as a unified diff.
//!
//! What a patch cannot carry is told in lines that start with `#`, which `git apply` and `patch`
//! pass over. Every line of a file's text has a sign before it, so a job cannot forge such a line.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use rung_wire::file::{Kind, NodeId};

use crate::beneath::{as_path, folders_above};
use crate::changes::Difference;
use crate::content::Content;
use crate::hunks::{quoted, write_hunks};
use crate::lower::is_gone;
use crate::tree::Workspace;

/// The largest file whose text is shown. A larger one is summarised.
const MAX_TEXT: u64 = 1 << 20;
/// The most bytes that one diff reads, however many names a job makes for large files.
const READ_BUDGET: u64 = 64 << 20;
/// How long a diff may search for short hunks.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a diff may take before the remaining files are only summarised.
const DIFF_TIMEOUT: Duration = Duration::from_secs(10);

/// A file or link before or after a change.
struct Side {
    is_link: bool,
    mode: u16,
    content: Content,
}

impl Side {
    /// Returns the mode as git writes it, which tells only whether the file is executable.
    fn git_mode(&self) -> &'static str {
        if self.mode & 0o100 == 0 { "100644" } else { "100755" }
    }
}

struct Differ<'a> {
    workspace: &'a mut Workspace,
    out: Vec<u8>,
    limit: usize,
    budget: u64,
    began: Instant,
    /// How many changes were left out because they begin past the limit.
    unshown: usize,
}

impl Workspace {
    /// Returns the unapplied changes to the working directory and the `rw` mounts, in git's style.
    /// Paths start at the root of their tree, and a line that names the host folder opens each
    /// mount. In each tree, what is in a `.git` comes last.
    ///
    /// Past `limit` bytes it is cut after a whole line, and one more line says so. The text of
    /// files is as the job wrote it, so escape it for a terminal.
    pub fn diff(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        self.diff_of(self.grants().access(NodeId::WORKSPACE).is_none(), limit)
    }

    /// Returns a [`diff`](Self::diff) of only what [`apply`](Self::apply) would write.
    pub fn pending_diff(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        self.diff_of(false, limit)
    }

    fn diff_of(&mut self, working_directory: bool, limit: usize) -> io::Result<Vec<u8>> {
        let mut trees = Vec::new();
        let mounts = self.unapplied();
        if working_directory {
            let heading = (!mounts.is_empty()).then(|| "the working directory".to_owned());
            trees.push((heading, self.difference(NodeId::WORKSPACE)));
        }
        for (mount, difference) in mounts {
            let host = quoted("", &mount.folder.path);
            let guest = quoted("", mount.guest.as_ref());
            trees.push((Some(format!("{host}, mounted at {guest}")), difference));
        }
        let began = Instant::now();
        let mut differ = Differ {
            workspace: self,
            out: Vec::new(),
            limit,
            budget: READ_BUDGET,
            began,
            unshown: 0,
        };
        for (heading, difference) in trees.iter().filter(|(_, difference)| !difference.is_empty()) {
            if let Some(heading) = heading {
                writeln!(differ.out, "# in {heading}")?;
            }
            differ.tree(difference, |path| !is_gits(path))?;
            differ.tree(difference, is_gits)?;
        }
        let Differ { mut out, unshown, .. } = differ;
        if out.len() > limit || unshown > 0 {
            out.truncate(limit);
            out.truncate(out.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            writeln!(
                out,
                "# the diff is cut at {limit} bytes; further changes not shown: {unshown}"
            )?;
        }
        Ok(out)
    }
}

fn is_gits(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

impl Differ<'_> {
    fn has_room(&mut self) -> bool {
        let has_room = self.out.len() < self.limit;
        if !has_room {
            self.unshown += 1;
        }
        has_room
    }

    /// Writes the changes of one tree whose paths are wanted.
    fn tree(&mut self, difference: &Difference, is_wanted: fn(&Path) -> bool) -> io::Result<()> {
        let mut implied = BTreeSet::new();
        for (change, id) in &difference.changes {
            for above in folders_above(&change.path) {
                if !implied.insert(above) {
                    break;
                }
            }
            if !is_wanted(&change.path) || !self.has_room() {
                continue;
            }
            let old = difference.replaced.get(&change.path).map(|origin| Side {
                is_link: origin.kind == Kind::Symlink,
                mode: origin.mode,
                content: Content::granted(origin.clone()),
            });
            let new = id.and_then(|id| self.workspace.nodes.get(&id)).and_then(|node| {
                let is_link = node.kind() == Kind::Symlink;
                Some(Side { is_link, mode: node.mode, content: node.content()?.clone() })
            });
            self.change(&change.path, old.as_ref(), new.as_ref())?;
        }
        let made = difference.folders.iter().map(|(path, _)| (path, "created"));
        for (path, verb) in
            made.chain(difference.removed_folders.iter().map(|path| (path, "deleted")))
        {
            if is_wanted(path) && !implied.contains(path.as_path()) && self.has_room() {
                writeln!(self.out, "# {}: folder {verb}", quoted("", path))?;
            }
        }
        Ok(())
    }

    fn change(&mut self, path: &Path, old: Option<&Side>, new: Option<&Side>) -> io::Result<()> {
        let name = quoted("", path);
        if let (Some(old), Some(new)) = (old, new)
            && old.mode != new.mode
            && !(old.is_link || new.is_link)
        {
            writeln!(self.out, "# {name}: mode {:03o} -> {:03o}", old.mode, new.mode)?;
        }
        match self.texts(path, old, new)? {
            Ok([before, after]) => self.patch(path, old, new, &before, &after),
            Err(why) => {
                let old = self.summary(old)?;
                let new = self.summary(new)?;
                writeln!(self.out, "# {name}: {old} -> {new}{why}")
            }
        }
    }

    /// Returns the text on both sides, or why it is not shown.
    fn texts(
        &mut self,
        path: &Path,
        old: Option<&Side>,
        new: Option<&Side>,
    ) -> io::Result<Result<[Vec<u8>; 2], &'static str>> {
        let sides = || old.into_iter().chain(new);
        let size = sides().map(|side| side.content.size()).fold(0, u64::saturating_add);
        // The job applied this file earlier, and the host may since have put secrets in it.
        let is_from_host =
            |side: &Side| side.content.base.as_ref().is_some_and(|base| base.is_in_folder());
        if sides().any(|side| side.is_link) {
            return Ok(Err(""));
        } else if old.is_some_and(is_from_host)
            && self.workspace.grants().patterns.hides(path, false)
        {
            return Ok(Err(" (hidden)"));
        } else if sides().any(|side| side.content.size() > MAX_TEXT) {
            return Ok(Err(" (too large to show)"));
        } else if size > self.budget || self.began.elapsed() > DIFF_TIMEOUT {
            return Ok(Err(" (too many changes to show)"));
        }
        self.budget -= size;
        let mut texts = [Vec::new(), Vec::new()];
        for (text, side) in texts.iter_mut().zip([old, new]) {
            match side.map(|side| side.content.read(&mut self.workspace.disk, 0, MAX_TEXT)) {
                Some(Err(error)) if is_gone(&error) => {
                    return Ok(Err(" (changed on the host, or unreadable)"));
                }
                Some(bytes) => *text = bytes?,
                None => {}
            }
        }
        Ok(if texts.iter().any(|text| text.contains(&0)) { Err(" (binary)") } else { Ok(texts) })
    }

    fn summary(&mut self, side: Option<&Side>) -> io::Result<String> {
        Ok(match side {
            None => "nothing".into(),
            Some(Side { is_link: false, content, .. }) => {
                format!("file of {} bytes", content.size())
            }
            Some(Side { content, .. }) => {
                let target = content.read(&mut self.workspace.disk, 0, content.size())?;
                format!("link to {}", quoted("", as_path(&target)))
            }
        })
    }

    fn patch(
        &mut self,
        path: &Path,
        old: Option<&Side>,
        new: Option<&Side>,
        before: &[u8],
        after: &[u8],
    ) -> io::Result<()> {
        /// The start of git's name for an empty file, without which `patch` does not delete one.
        const EMPTY: &str = "e69de29";
        let modes = match (old.map(Side::git_mode), new.map(Side::git_mode)) {
            (None, Some(mode)) => format!("new file mode {mode}\n"),
            (Some(mode), None) if before.is_empty() => {
                format!("deleted file mode {mode}\nindex {EMPTY}..0000000\n")
            }
            (Some(mode), None) => format!("deleted file mode {mode}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ if before == after => return Ok(()),
            _ => String::new(),
        };
        let a = quoted("a/", path);
        let b = quoted("b/", path);
        write!(self.out, "diff --git {a} {b}\n{modes}")?;
        if before == after {
            return Ok(());
        }
        let a = old.map_or("/dev/null", |_| &a);
        let b = new.map_or("/dev/null", |_| &b);
        write!(self.out, "--- {a}\n+++ {b}\n")?;
        write_hunks(&mut self.out, before, after, self.began + SEARCH_TIMEOUT)
    }
}
