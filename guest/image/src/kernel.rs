//! Debian's stock cloud kernel, and the modules that rung loads into it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rung_api::Hint;
use rung_store::{Build, Debian, Error, PathContext, Progress, Recipe, Result, SUITE, Store};

const METAPACKAGE: &str = "linux-image-cloud-amd64";

/// What the entry keeps, with all that these depend on. The last three are for the test lab.
const KEPT: &[&str] = &[
    "virtio_mmio",
    "virtio_blk",
    "virtio_console",
    "virtio_rng",
    "ext4",
    "overlay",
    "fuse",
    "kvm_amd",
    "virtio_pci",
    "squashfs",
];

/// A cached kernel.
#[derive(Debug, Clone)]
pub struct Kernel {
    entry: PathBuf,
}

impl Kernel {
    /// The cached kernel, which is downloaded first if it is absent.
    pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<Self> {
        store.ensure(&Self::recipe(), progress, make).map(|entry| Self { entry })
    }

    /// The cached kernel, if there is one.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        Ok(store.find(&Self::recipe())?.map(|entry| Self { entry }))
    }

    /// The kernel as an uncompressed ELF file with a PVH entry point.
    pub fn elf(&self) -> PathBuf {
        self.entry.join("vmlinux")
    }

    /// The kernel's release, as `uname -r` prints it.
    pub fn release(&self) -> Result<String> {
        let path = self.entry.join("release");
        fs::read_to_string(&path).at("read", &path)
    }

    /// The uncompressed `.ko` files that provide `names`, each after those that it depends on. A
    /// module that is built in needs no file. As in the kernel, `-` and `_` are alike.
    pub fn modules(&self, names: &[&str]) -> Result<Vec<PathBuf>> {
        let path = self.entry.join("modules/index");
        let index = fs::read_to_string(&path).at("read", &path)?;
        let files = load_order(&index, names)?;
        Ok(files.iter().map(|name| self.entry.join(format!("modules/{name}.ko"))).collect())
    }

    pub(crate) fn recipe() -> Recipe {
        // The number stands for the layout of the entry, and for the sources that it is taken from.
        Recipe::new("kernel", "the guest's kernel", 400)
            .input("3")
            .input(SUITE)
            .input(METAPACKAGE)
            .input(KEPT.join(" "))
    }
}

/// Each line of `index` is a module's name, then every file that it needs, in load order.
fn load_order<'a>(index: &'a str, names: &[&str]) -> Result<Vec<&'a str>> {
    let mut order = Vec::new();
    for name in names {
        let name = name.replace('-', "_");
        let mut lines = index.lines().map(str::split_whitespace);
        let files = lines.find_map(|mut words| (words.next() == Some(&name)).then_some(words));
        let files = files.ok_or_else(|| Error::Recipe {
            message: format!("the cached kernel does not keep the module {name}"),
            hint: Hint::operator(format!("it keeps {}", KEPT.join(", "))),
        })?;
        for file in files {
            if !order.contains(&file) {
                order.push(file);
            }
        }
    }
    Ok(order)
}

fn make(build: &Build<'_>) -> Result<()> {
    let debian = Debian::open(build, false)?;
    let record = debian.show(METAPACKAGE)?;
    let release = release(&record)
        .ok_or_else(|| unexpected(format!("{METAPACKAGE} depends on no kernel")))?;
    let tree = build.work().join("tree");
    let package = format!("linux-image-{release}");
    debian.unpack(&format!("downloading Linux {release}"), &[&package], false, &tree)?;

    build.step("unpacking the kernel")?;
    let path = tree.join(format!("boot/vmlinuz-{release}"));
    build.write(build.out().join("vmlinux"), extract_elf(&fs::read(&path).at("read", &path)?)?)?;
    build.write(build.out().join("release"), release)?;
    keep_modules(build, &tree.join("usr/lib/modules").join(release))
}

/// The kernel release that the metapackage's record depends on.
fn release(record: &str) -> Option<&str> {
    let depends = record.lines().find_map(|line| line.strip_prefix("Depends:"))?;
    depends.split([' ', ',']).find_map(|word| word.strip_prefix("linux-image-"))
}

fn extract_elf(bz_image: &[u8]) -> Result<Vec<u8>> {
    let payload = payload(bz_image).ok_or_else(|| unexpected("the kernel is not a bzImage"))?;
    let mut elf = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(payload)
        .map_err(std::io::Error::other)
        .and_then(|mut decoder| decoder.read_to_end(&mut elf))
        .map_err(|error| unexpected(format!("the kernel does not unpack as zstd: {error}")))?;
    if elf.starts_with(b"\x7fELF") {
        Ok(elf)
    } else {
        Err(unexpected("the kernel's payload is not an ELF file"))
    }
}

/// The compressed kernel in a bzImage, by the header that Linux's x86 boot protocol describes.
fn payload(bz_image: &[u8]) -> Option<&[u8]> {
    const SETUP_SECTORS: usize = 0x1f1;
    const MAGIC: usize = 0x202;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    let field = |offset: usize| bz_image.get(offset..)?.first_chunk::<4>().copied();
    let number = |offset| field(offset).map(|bytes| u32::from_le_bytes(bytes) as usize);
    if field(MAGIC)? != *b"HdrS" {
        return None;
    }
    let start = (usize::from(bz_image[SETUP_SECTORS]) + 1) * 512 + number(PAYLOAD_OFFSET)?;
    bz_image.get(start..start + number(PAYLOAD_LENGTH)?)
}

fn keep_modules(build: &Build<'_>, folder: &Path) -> Result<()> {
    let list = |name| {
        let path = folder.join(name);
        let text = fs::read_to_string(&path).at("read", &path)?;
        let named = text.lines().map(|line| (module_name(line), folder.join(format!("{line}.xz"))));
        Ok(named.collect::<BTreeMap<_, _>>())
    };
    let loadable = list("modules.order")?;
    let mut needs = list("modules.builtin")?.into_keys().map(|name| (name, Vec::new())).collect();
    let mut index = String::new();
    for name in KEPT {
        let files = keep_module(build, name, &loadable, &mut needs)?;
        index += &format!("{name} {}\n", files.join(" "));
    }
    build.write(build.out().join("modules/index"), index)
}

/// Unpacks a module and those that it depends on, and names them in load order, some of them twice.
fn keep_module(
    build: &Build<'_>,
    name: &str,
    loadable: &BTreeMap<String, PathBuf>,
    needs: &mut BTreeMap<String, Vec<String>>,
) -> Result<Vec<String>> {
    if let Some(files) = needs.get(name) {
        return Ok(files.clone());
    }
    let path = loadable.get(name).ok_or_else(|| unexpected(format!("module {name} is missing")))?;
    let mut module = Vec::new();
    lzma_rs::xz_decompress(&mut fs::read(path).at("read", path)?.as_slice(), &mut module)
        .map_err(|error| unexpected(format!("module {name} does not unpack as xz: {error}")))?;
    let mut files = Vec::new();
    for dependency in dependencies(&module) {
        files.extend(keep_module(build, &dependency, loadable, needs)?);
    }
    files.push(name.to_owned());
    build.write(build.out().join(format!("modules/{name}.ko")), module)?;
    needs.insert(name.to_owned(), files.clone());
    Ok(files)
}

fn module_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).trim_end_matches(".ko").replace('-', "_")
}

/// The modules that a module's `depends=` string names. The package has no `modules.dep`, which
/// is made on installation from these same strings.
fn dependencies(module: &[u8]) -> Vec<String> {
    let list = module.split(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    let list = String::from_utf8_lossy(list.unwrap_or_default());
    list.split_terminator(',').map(module_name).collect()
}

fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::Recipe {
        message: format!("Debian's kernel package is not as rung expects: {what}"),
        hint: Hint::operator(
            "update rung, or check that RUNG_DEBIAN_MIRROR is a whole Debian mirror",
        ),
    }
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn bz_image(kernel: &[u8]) -> Vec<u8> {
        let mut payload = compress_to_vec(kernel, CompressionLevel::Fastest);
        payload.extend(u32::try_from(kernel.len()).unwrap().to_le_bytes());
        let mut image = vec![0; 3 * 512 + 7];
        image[0x1f1] = 2;
        image[0x202..0x206].copy_from_slice(b"HdrS");
        image[0x248] = 7;
        image[0x24c] = payload.len().try_into().unwrap();
        [image, payload].concat()
    }

    #[test]
    fn the_elf_comes_out_of_a_bz_image() {
        assert_eq!(extract_elf(&bz_image(b"\x7fELF kernel")).unwrap(), b"\x7fELF kernel");
    }

    #[test]
    fn a_damaged_bz_image_is_refused() {
        let whole = bz_image(b"\x7fELF kernel");
        for damaged in [&[][..], &whole[..0x230], &whole[..whole.len() - 1], &bz_image(b"other")] {
            assert!(matches!(extract_elf(damaged), Err(Error::Recipe { .. })));
        }
    }

    #[test]
    fn the_release_is_read_from_the_metapackage() {
        let record = "Package: linux-image-cloud-amd64\nDepends: linux-base (>= 4), \
                      linux-image-6.12.1+deb13-cloud-amd64 (= 6.12.1-1)\n";
        assert_eq!(release(record), Some("6.12.1+deb13-cloud-amd64"));
        assert_eq!(release("Package: linux-image-cloud-amd64\n"), None);
    }

    #[test]
    fn dependencies_are_read_from_a_module() {
        assert_eq!(dependencies(b"\0name=a\0depends=kvm,irq-bypass\0"), ["kvm", "irq_bypass"]);
        assert!(dependencies(b"\0depends=\0").is_empty());
    }

    #[test]
    fn modules_load_once_and_after_their_dependencies() {
        let index = "built_in \nkvm_amd base kvm base kvm_amd\nother base other\n";
        let order = load_order(index, &["kvm-amd", "built_in", "other"]).unwrap();
        assert_eq!(order, ["base", "kvm", "kvm_amd", "other"]);
        assert!(load_order(index, &["kvm"]).unwrap_err().to_string().ends_with("module kvm"));
    }
}
