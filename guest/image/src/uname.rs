//! What `uname` says of the guest's kernel, for the tier that does not run it.

use std::fs;

use rung_store::{Build, Part, PathContext, Recipe, Result, Silent, Store};

use crate::Kernel;

const FILE: &str = "version";
/// The bytes of each field of Linux's `new_utsname`.
const FIELD: usize = 65;

/// Returns the cached kernel's release and version, if there is a kernel. It downloads nothing.
pub fn find_kernel_names(store: &Store) -> Result<Option<[String; 2]>> {
    let Some(kernel) = Kernel::find(store)? else { return Ok(None) };
    let release = kernel.release()?;
    let make = |build: &Build<'_>| {
        let elf = fs::read(kernel.elf()).at("read", kernel.elf())?;
        let missing = || std::io::Error::other("it has no version");
        let version = version(&elf, &release).ok_or_else(missing).at("read", kernel.elf())?;
        build.write(build.out().join(FILE), version)
    };
    let path = store.ensure(&recipe(&kernel)?, &Silent, make)?.join(FILE);
    let version = fs::read_to_string(&path).at("read", &path)?;
    Ok(Some([release, version]))
}

pub(crate) fn recipe(kernel: &Kernel) -> Result<Recipe> {
    Ok(Recipe::new("uname", "the kernel's version", 1).input(Part::open(kernel.elf())?.id()))
}

/// Returns the field after the release in the kernel's `new_utsname`. A stand-in for that structure,
/// which the kernel's build leaves behind, has no number after its `#`.
fn version<'a>(elf: &'a [u8], release: &str) -> Option<&'a [u8]> {
    let mut start = format!("{release:\0<FIELD$}").into_bytes();
    start.push(b'#');
    elf.windows(2 * FIELD)
        .find(|fields| fields.starts_with(&start) && fields[FIELD + 1].is_ascii_digit())
        .and_then(|fields| fields[FIELD..].split(|byte| *byte == 0).next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_numbered_one_after_the_release() {
        let fields = ["6.1", "# SMP", "6.1", "#1 SMP today", "x86_64"];
        let elf = fields.map(|field| format!("{field:\0<FIELD$}")).concat();
        assert_eq!(version(elf.as_bytes(), "6.1"), Some(&b"#1 SMP today"[..]));
        assert_eq!(version(elf.as_bytes(), "6.2"), None);
    }
}
