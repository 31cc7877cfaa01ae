//! The guest's initramfs: the agent, the cell runner with its spare IPython, and the disks' drivers.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use rung_store::{PathContext, Progress, Recipe, Result, Store};

use crate::{Initramfs, Kernel, spare_ipython};

const ARCHIVE: &str = "initramfs.cpio";

/// The path, mode and contents of each file that `build.rs` gathered.
pub(crate) const EMBEDDED: &[(&str, u32, &[u8])] =
    include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The transport comes first, so that the host names the channel's port while the others load.
const MODULES: &[&str] =
    &["virtio_mmio", "virtio_console", "virtio_rng", "virtio_blk", "ext4", "overlay", "fuse"];

pub(crate) fn ensure(store: &Store, kernel: &Kernel, progress: &dyn Progress) -> Result<PathBuf> {
    let entry = store.ensure(&recipe(kernel)?, progress, |build| {
        let mut modules = Vec::new();
        for path in kernel.modules(MODULES)? {
            let name = path.file_name().unwrap_or_default().display().to_string();
            modules.push((name, fs::read(&path).at("read", &path)?));
        }
        let ipython = spare_ipython::make(build, store, progress)?;
        let path = build.out().join(ARCHIVE);
        File::create(&path)
            .and_then(|file| write(BufWriter::new(file), &ipython, &modules))
            .at("write", &path)
    })?;
    Ok(entry.join(ARCHIVE))
}

pub(crate) fn find(store: &Store, kernel: &Kernel) -> Result<Option<PathBuf>> {
    Ok(store.find(&recipe(kernel)?)?.map(|entry| entry.join(ARCHIVE)))
}

pub(crate) fn recipe(kernel: &Kernel) -> Result<Recipe> {
    let recipe = Recipe::new("initramfs", "the guest's initramfs", 16);
    // Modules fit one release only, and a kernel that is fetched again may be a newer one.
    Ok(spare_ipython::with_inputs(recipe)
        .input(env!("EMBEDDED_DIGEST"))
        .input(MODULES.join(" "))
        .input(kernel.release()?))
}

fn write(writer: impl Write, ipython: &[u8], modules: &[(String, Vec<u8>)]) -> io::Result<()> {
    let mut archive = Initramfs::new(writer);
    for (path, mode, bytes) in EMBEDDED {
        archive.file(path, *mode, bytes)?;
    }
    archive.file(spare_ipython::PATH, 0o644, ipython)?;
    // Init loads them in the order of their names.
    for (index, (name, bytes)) in modules.iter().enumerate() {
        archive.file(&format!("modules/{index:02}-{name}"), 0o644, bytes)?;
    }
    archive.finish().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::tests::entries;

    fn archive(modules: &[(String, Vec<u8>)]) -> Vec<(String, u32, Vec<u8>)> {
        let mut bytes = Vec::new();
        write(&mut bytes, b"", modules).unwrap();
        entries(&bytes)
    }

    #[test]
    fn init_is_an_executable_that_needs_no_loader() {
        let (_, mode, init) = archive(&[]).into_iter().find(|(name, ..)| name == "init").unwrap();
        assert_eq!(mode, 0o100_755);
        assert!(init.starts_with(b"\x7fELF"));
        // A loader's path would follow the program headers.
        assert!(!init[..4096].windows(8).any(|bytes| bytes == b"ld-linux"));
    }

    #[test]
    fn the_cell_runner_is_where_the_agent_looks_for_it() {
        assert!(archive(&[]).iter().any(|(name, ..)| name == "usr/lib/rung/main.py"));
    }

    #[test]
    fn sorting_the_modules_by_name_keeps_their_order() {
        let modules: Vec<_> = (0..12).map(|n| (format!("{}.ko", 99 - n), vec![n])).collect();
        let mut files = archive(&modules);
        files.retain(|(name, ..)| name.starts_with("modules/"));
        files.sort();
        assert!(files.into_iter().map(|(.., bytes)| bytes[0]).eq(0..12));
    }
}
