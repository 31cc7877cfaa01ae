//! pip's requirements files.

use std::fs;
use std::path::{Path, PathBuf};

use rung_egress::Ecosystem;

use super::{Packages, check, is_pip_option, lines};
use crate::text_file::read_text;
use crate::{CommandHint, Error, Result};

const MAX_FILES: usize = 32;

struct Reader<'a> {
    packages: &'a mut Packages,
    /// The folders that an included file may be in. A job's author may have written the file, and
    /// must not have just any file of the host's read out.
    allowed: Vec<PathBuf>,
    seen: Vec<(PathBuf, bool)>,
}

impl Packages {
    /// Adds the lines of a requirements file, and of those that it includes with `-r` and `-c`.
    pub fn add_requirements(&mut self, path: &Path) -> Result<()> {
        let folders = [path.parent().unwrap_or(path), Path::new(".")];
        let allowed = folders.into_iter().flat_map(fs::canonicalize).collect();
        Reader { packages: self, allowed, seen: Vec::new() }.read(path, false)
    }
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, is_constraints: bool) -> Result<()> {
        let text = read_text(path).map_err(|error| {
            Error::denied(format!("cannot read {}: {error}", path.display()))
                .hint(CommandHint::NameRequirementsFile)
        })?;
        for (number, line) in logical_lines(&text) {
            self.take(&line, path, is_constraints)
                .map_err(|error| error.about(format!("{}, line {number}", path.display())))?;
        }
        Ok(())
    }

    fn take(&mut self, line: &str, from: &Path, is_constraints: bool) -> Result<()> {
        for (option, constrains) in [
            ("--requirement", is_constraints),
            ("--constraint", true),
            ("-r", is_constraints),
            ("-c", true),
        ] {
            if let Some(name) = line.strip_prefix(option) {
                let name = name.trim_start_matches([' ', '=']).trim_matches(['"', '\'']);
                return self.include(&from.with_file_name(name), constrains);
            }
        }
        if let Some(options) = lines::index_options(line) {
            options.iter().try_for_each(|option| lines::check(option))?;
            self.packages.indexes.extend(options);
            return Ok(());
        }
        if lines::is_direct(line) {
            lines::check(line)?;
            if !is_constraints {
                self.packages.direct.push(line.into());
                return Ok(());
            }
        }
        let is_option = is_pip_option(line);
        if !is_option {
            check(Ecosystem::Pip, line)?;
        }
        let Packages { pip, constraints, .. } = self.packages;
        let list = if is_constraints && !is_option { constraints } else { pip };
        list.push(line.into());
        Ok(())
    }

    fn include(&mut self, path: &Path, is_constraints: bool) -> Result<()> {
        let Ok(real) = fs::canonicalize(path) else { return self.read(path, is_constraints) };
        let is_list =
            real.extension().is_some_and(|extension| extension == "txt" || extension == "in");
        if !is_list || !self.allowed.iter().any(|folder| real.starts_with(folder)) {
            return Err(Error::denied(format!("{} may not be included", path.display()))
                .hint(CommandHint::NameNestedRequirements));
        } else if self.seen.contains(&(real.clone(), is_constraints)) {
            return Ok(());
        } else if self.seen.len() == MAX_FILES {
            return Err(Error::denied(format!("more than {MAX_FILES} files are included")));
        }
        self.seen.push((real, is_constraints));
        self.read(path, is_constraints)
    }
}

/// Returns each line that says something, with its continuations and without its comment, after its number.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::<(usize, String)>::new();
    let mut goes_on = false;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let words: Vec<_> =
            line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let line = words.join(" ");
        let own = line.trim_end_matches('\\').trim_end();
        match lines.last_mut().filter(|_| goes_on) {
            Some((_, last)) => *last = format!("{last} {own}").trim().into(),
            None => lines.push((number, own.into())),
        }
        goes_on = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.is_empty());
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &[u8])]) -> Result<Packages> {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        for (name, bytes) in files.iter() {
            fs::write(folder.path().join(name), bytes).unwrap();
        }
        let mut packages = Packages::default();
        packages.add_requirements(&folder.path().join(files[0].0)).map(|()| packages)
    }

    #[test]
    fn files_are_read_as_people_save_them() {
        let top =
            b"\xef\xbb\xbf# all\r\na==1 \\\r\n\t--hash=sha256:0  # why\r\n\r\n-r in/b.txt\r--pre";
        let wide: Vec<_> = "\u{feff}b>=2\r\n-c ../c.txt\n-r b.txt".encode_utf16().collect();
        let wide: Vec<_> = wide.into_iter().flat_map(u16::to_le_bytes).collect();
        let packages = read(&[("a.txt", top), ("in/b.txt", &wide), ("c.txt", b"c<3")]).unwrap();
        assert_eq!(packages.pip, ["a==1 --hash=sha256:0", "b>=2", "--pre"]);
        assert_eq!(packages.constraints, ["c<3"]);
    }

    #[test]
    fn places_are_kept_apart_from_names() {
        let top = b"-i http://a/simple\nsix\n-e .\nb @ git+https://c/b#egg=b # why";
        let packages = read(&[("a.txt", top)]).unwrap();
        assert_eq!(packages.pip, ["six"]);
        assert_eq!(packages.indexes, ["--index-url http://a/simple"]);
        assert_eq!(packages.direct, ["-e .", "b @ git+https://c/b#egg=b"]);
        assert!(!packages.are_pips() && packages.check().is_ok());
    }

    #[test]
    fn a_line_that_rung_cannot_follow_is_named() {
        for (line, why) in [
            ("--proxy http://a", "not a requirement"),
            ("git+ssh://a/b", "the proxy cannot follow"),
            ("-i https://me:password@a", "credentials"),
            ("-r absent.txt", "cannot read"),
            ("-r ../outside.txt", "may not be included"),
            ("-r .env", "may not be included"),
        ] {
            let top = format!("a\n{line}");
            let files = [("in/a.txt", top.as_bytes()), ("outside.txt", b"b"), ("in/.env", b"c")];
            let message = read(&files).unwrap_err().message;
            assert!(message.contains("a.txt, line 2: ") && message.contains(why), "{message}");
        }
    }
}
