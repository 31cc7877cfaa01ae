//! Which command lines show inode numbers.
//!
//! The VM's overlay numbers a folder as it is first looked up, and ext4 numbers a new file by where it
//! finds room. Programs only compare such numbers, unless they are asked to print them.

use rung_wire::Need;

use super::ProcessFiles;
use crate::kernel::{Error, Result};

impl ProcessFiles {
    /// Notes the command line of the process's new program, whose real path is `program`.
    pub fn note_command_line(&mut self, program: &[u8], arguments: &[Vec<u8>]) {
        self.shows_inodes = shows_inodes(program, arguments.get(1..).unwrap_or_default());
    }

    /// Climbs if the program would show an inode number that only the VM knows.
    pub(super) fn check_hides_inodes(&self) -> Result<()> {
        if self.shows_inodes {
            return Err(Error::needs(Need::Files, "this inode number needs the VM's files"));
        }
        Ok(())
    }
}

fn shows_inodes(program: &[u8], arguments: &[Vec<u8>]) -> bool {
    let any = |test: fn(&[u8]) -> bool| arguments.iter().any(|word| test(word));
    match program {
        b"/usr/bin/find" => {
            any(|word| matches!(word, b"-ls" | b"-fls" | b"-inum")) || any(has_format)
        }
        b"/usr/bin/ls" | b"/usr/bin/dir" | b"/usr/bin/vdir" => {
            any(|word| has_option(word, b'i') || word.starts_with(b"--ino"))
        }
        b"/usr/bin/stat" => any(has_format) || !any(|word| word.contains(&b'%')),
        b"/usr/bin/tree" => any(|word| word == b"--inodes"),
        _ => false,
    }
}

fn has_option(word: &[u8], letter: u8) -> bool {
    word.starts_with(b"-") && !word.starts_with(b"--") && word.contains(&letter)
}

/// Whether `word` has `%i`, with any flags and width.
fn has_format(word: &[u8]) -> bool {
    let mut directives = word.split(|byte| *byte == b'%').skip(1);
    directives.any(|rest| rest.iter().find(|byte| byte.is_ascii_alphabetic()) == Some(&b'i'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_asks_for_inode_numbers_shows_them() {
        for (line, shows) in [
            ("find . -ls", true),
            ("find . -printf %-9i", true),
            ("find . -iname a -printf %p", false),
            ("ls -lai", true),
            ("ls -R --time=birth file", false),
            ("stat a", true),
            ("stat -c %i a", true),
            ("stat -c %s a", false),
            ("grep -i a", false),
        ] {
            let (program, rest) = line.split_once(' ').unwrap();
            let arguments: Vec<_> = rest.split(' ').map(Vec::from).collect();
            let program = format!("/usr/bin/{program}");
            assert_eq!(shows_inodes(program.as_bytes(), &arguments), shows, "{line}");
        }
    }
}
