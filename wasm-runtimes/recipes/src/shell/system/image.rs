//! The system tree of a root image.

use std::io;
use std::path::Path;

use rung_wasm_runtimes::pack::{Attributes, Kind, SystemTreeWriter};

use super::ext4::{Image, ROOT};
use super::{contents_to_keep, is_mounted_over};

/// Returns all the files of the image at `path`.
pub fn read(path: &Path) -> io::Result<SystemTreeWriter> {
    let image = Image::open(path)?;
    let mut tree = SystemTreeWriter::default();
    let mut pending = vec![(String::new(), ROOT, 0)];
    while let Some((path, number, position)) = pending.pop() {
        let inode = image.inode(number)?;
        let mut attributes = Attributes { position, ..inode.attributes() };
        let mut kind = inode.kind().unwrap_or(Kind::VmOnly);
        let mut contents = Vec::new();
        match kind {
            Kind::Folder if !is_mounted_over(&path) => {
                for (position, (name, number)) in (0..).zip(image.entries(&inode)?) {
                    match str::from_utf8(&name) {
                        Ok(name) => pending.push((format!("{path}/{name}"), number, position)),
                        Err(_) => kind = Kind::PartialFolder,
                    }
                }
            }
            Kind::Symlink => contents = image.contents(&inode)?,
            Kind::File => {
                let kept = contents_to_keep(&path, attributes.size, || image.contents(&inode))?;
                attributes.has_contents = kept.is_some();
                contents = kept.unwrap_or_default();
            }
            _ => {}
        }
        if number == ROOT {
            // An overlay does not count the subfolders of one that both its layers have.
            attributes.links = 1;
        }
        tree.set(&path, kind, attributes, contents);
    }
    Ok(tree)
}
