//! Which command lines show what only the VM knows of a file.
//!
//! The VM's overlay numbers a folder as it is first looked up, ext4 numbers a new file by where it
//! finds room, and a folder there grows with its names. Most programs ask for these with the rest of a
//! file's status, and never print them.

use rung_wire::Need;
use rung_wire::file::NodeId;

use super::ProcessFiles;
use super::attributes::BLOCK;
use crate::host::tree::Tree;
use crate::kernel::{Error, Result};

/// What a program's output may depend on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shown {
    inodes: bool,
    folder_sizes: bool,
}

impl Shown {
    fn by(program: &[u8], arguments: &[Vec<u8>]) -> Self {
        let any = |test: &dyn Fn(&[u8]) -> bool| arguments.iter().any(|word| test(word));
        let has_word =
            |words: &[&str]| any(&|word| words.iter().any(|it| word.starts_with(it.as_bytes())));
        let has_option = |letters: &[u8]| any(&|word| is_option(word, letters));
        let has_format = |letters: &[u8]| any(&|word| has_directive(word, letters));
        let (inodes, folder_sizes) = match program.strip_prefix(b"/usr/bin/").unwrap_or_default() {
            b"du" => (false, true),
            b"find" => (
                has_word(&["-ls", "-fls", "-inum"]) || has_format(b"i"),
                has_word(&["-size"]) || has_format(b"bksS"),
            ),
            name @ (b"ls" | b"dir" | b"vdir") => (
                has_option(b"i") || has_word(&["--ino"]),
                name == b"vdir" || has_option(b"glnosS") || has_word(&["--f", "--n", "--s"]),
            ),
            b"stat" => {
                let is_formatted = has_option(b"c") || has_word(&["--fo", "--p"]);
                (!is_formatted || has_format(b"i"), has_format(b"bs"))
            }
            b"tree" => (has_word(&["--inodes"]), has_option(b"hs") || has_word(&["--du", "--s"])),
            _ => (false, false),
        };
        Self { inodes, folder_sizes }
    }
}

fn is_option(word: &[u8], letters: &[u8]) -> bool {
    word.starts_with(b"-") && !word.starts_with(b"--") && word.iter().any(|it| letters.contains(it))
}

/// Whether `word` has `%` and one of the `letters`, with any flags and width between them.
fn has_directive(word: &[u8], letters: &[u8]) -> bool {
    let directives = word.split(|byte| *byte == b'%').skip(1);
    let mut used = directives.filter_map(|rest| rest.iter().find(|it| it.is_ascii_alphabetic()));
    used.any(|letter| letters.contains(letter))
}

impl ProcessFiles {
    /// Notes the command line of the process's new program, whose real path is `program`.
    pub fn note_command_line(&mut self, program: &[u8], arguments: &[Vec<u8>]) {
        self.shown = Shown::by(program, arguments.get(1..).unwrap_or_default());
    }

    /// Climbs if the program would show an inode number that only the VM knows.
    pub(super) fn check_hides_inodes(&self) -> Result<()> {
        if self.shown.inodes {
            return Err(Error::needs(Need::Files, "this inode number needs the VM's files"));
        }
        Ok(())
    }

    /// Climbs if the program would show the size of a folder in `/tmp` whose names fill over one block.
    pub(super) async fn check_folder_size(&self, tree: &mut Tree, folder: NodeId) -> Result<()> {
        /// The bytes of an ext4 entry before its name, and of `.` and `..`.
        const HEADER: u64 = 8;
        const DOTS: u64 = 24;
        let mut bytes = DOTS;
        let mut cursor = Some(0).filter(|_| self.shown.folder_sizes);
        while let Some(after) = cursor {
            let entries = tree.link.list(folder, after).await?;
            let names = entries.iter().map(|entry| entry.name.len() as u64);
            bytes += names.map(|length| HEADER + length.next_multiple_of(4)).sum::<u64>();
            if bytes > BLOCK {
                let reason = "the size of a large folder in /tmp needs the VM's disk";
                return Err(Error::needs(Need::Files, reason));
            }
            cursor = entries.last().map(|entry| entry.cursor);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_asks_for_inode_numbers_or_sizes_shows_them() {
        for (line, inodes, folder_sizes) in [
            ("find . -ls", true, false),
            ("find . -printf %-9i%k", true, true),
            ("find . -iname a -printf %p", false, false),
            ("ls -lai", true, true),
            ("ls -R --color file", false, false),
            ("stat a%b", true, true),
            ("stat -Lc %i a", true, false),
            ("stat --format=%s a", false, true),
            ("du -s", false, true),
            ("grep -is a", false, false),
        ] {
            let (program, rest) = line.split_once(' ').unwrap();
            let arguments: Vec<_> = rest.split(' ').map(Vec::from).collect();
            let shown = Shown::by(format!("/usr/bin/{program}").as_bytes(), &arguments);
            assert_eq!(shown, Shown { inodes, folder_sizes }, "{line}");
        }
    }
}
