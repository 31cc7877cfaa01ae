//! Writing an initramfs: an uncompressed cpio archive in the `newc` format.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cpio::NewcBuilder;
use cpio::newc::ModeFileType;

/// An initramfs being written. Every entry is root's and dated zero, so equal inputs give equal
/// bytes. Paths are the guest's, and the folders that lead to one are added with it.
pub struct Initramfs<W> {
    writer: W,
    folders: BTreeSet<String>,
}

impl<W: Write> Initramfs<W> {
    /// Starts an archive. The kernel itself supplies `/dev/console`.
    pub fn new(writer: W) -> Self {
        Self { writer, folders: BTreeSet::new() }
    }

    /// Adds a folder, unless it is there already.
    pub fn folder(&mut self, path: &str) -> io::Result<()> {
        let path = path.trim_matches('/');
        if path.is_empty() || !self.folders.insert(path.to_owned()) {
            return Ok(());
        }
        self.entry(path, ModeFileType::Directory, 0o755, &[])
    }

    /// Adds a file with the permission bits `mode`.
    pub fn file(&mut self, path: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
        self.entry(path, ModeFileType::Regular, mode, bytes)
    }

    /// Adds a symbolic link.
    pub fn symlink(&mut self, path: &str, target: &str) -> io::Result<()> {
        self.entry(path, ModeFileType::Symlink, 0o777, target.as_bytes())
    }

    /// Ends the archive, flushes it and returns the writer.
    pub fn finish(self) -> io::Result<W> {
        let mut writer = cpio::newc::trailer(self.writer)?;
        writer.flush()?;
        Ok(writer)
    }

    fn entry(&mut self, path: &str, kind: ModeFileType, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let path = path.trim_matches('/');
        if let Some((parent, _)) = path.rsplit_once('/') {
            self.folder(parent)?;
        }
        let size = u32::try_from(bytes.len()).map_err(|_| {
            io::Error::new(io::ErrorKind::FileTooLarge, format!("{path} is over cpio's 4 GiB"))
        })?;
        let header = NewcBuilder::new(path).mode(mode).set_mode_file_type(kind);
        let mut entry = header.write(&mut self.writer, size);
        entry.write_all(bytes)?;
        entry.finish().map(drop)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Read;

    use super::*;

    /// The name, mode and contents of each entry.
    pub(crate) fn entries(mut archive: &[u8]) -> Vec<(String, u32, Vec<u8>)> {
        let mut found = Vec::new();
        loop {
            let mut reader = cpio::NewcReader::new(archive).unwrap();
            if reader.entry().is_trailer() {
                return found;
            }
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).unwrap();
            found.push((reader.entry().name().to_owned(), reader.entry().mode(), bytes));
            archive = reader.finish().unwrap();
        }
    }

    #[test]
    fn folders_come_once_and_before_their_contents() {
        let mut archive = Initramfs::new(Vec::new());
        archive.file("/usr/bin/tool", 0o755, b"odd").unwrap();
        archive.symlink("usr/bin/alias", "tool").unwrap();
        archive.folder("/usr/").unwrap();
        let expected = [
            ("usr", 0o040_755, ""),
            ("usr/bin", 0o040_755, ""),
            ("usr/bin/tool", 0o100_755, "odd"),
            ("usr/bin/alias", 0o120_777, "tool"),
        ];
        let expected = expected.map(|(name, mode, bytes)| (name.into(), mode, bytes.into()));
        assert_eq!(entries(&archive.finish().unwrap()), expected);
    }
}
