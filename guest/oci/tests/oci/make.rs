//! Makes layers and images, and lists what comes out of them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::process::{Command, Stdio};

use flate2::write::GzEncoder;
use rung_oci::{Error, Image};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;

pub const TIME: u64 = 1_600_000_000;

/// A tar of `folder/`, `file=content`, `symlink->target`, `hard link=>target`, `fifo|`, `device#`
/// and empty files.
pub fn layer(entries: &[&str]) -> Vec<u8> {
    let mut tar = Builder::new(Vec::new());
    for entry in entries {
        let marks = [
            ("->", EntryType::Symlink),
            ("=>", EntryType::Link),
            ("=", EntryType::Regular),
            ("|", EntryType::Fifo),
            ("#", EntryType::Char),
        ];
        let plain = if entry.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
        let marked = marks.iter().find_map(|(mark, kind)| Some((entry.split_once(mark)?, *kind)));
        let ((path, rest), kind) = marked.unwrap_or(((entry, ""), plain));
        let (target, content) = if kind.is_file() { ("", rest) } else { (rest, "") };
        append(&mut tar, header(kind), path, target, content.as_bytes());
    }
    tar.into_inner().unwrap()
}

pub fn header(kind: EntryType) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_mtime(TIME);
    header
}

/// Names the entry in the PAX way, in which the `tar` crate takes any path.
pub fn append(tar: &mut Builder<Vec<u8>>, mut header: Header, path: &str, to: &str, data: &[u8]) {
    tar.append_pax_extensions([("path", path.as_bytes()), ("linkpath", to.as_bytes())]).unwrap();
    header.set_size(data.len() as u64);
    header.set_cksum();
    tar.append(&header, data).unwrap();
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn blob_name(bytes: &[u8]) -> String {
    format!("blobs/{}", digest(bytes).replace(':', "/"))
}

pub fn config(architecture: &str, layers: &[Vec<u8>]) -> Vec<u8> {
    let ids: Vec<_> = layers.iter().map(|layer| digest(layer)).collect();
    let env = ["PATH=/bin", "EQUATION=a=b", "EMPTY=", "BARE", "=nameless"];
    let config = json!({"os": "linux", "architecture": architecture, "config": {"Env": env},
        "rootfs": {"type": "layers", "diff_ids": ids}});
    config.to_string().into()
}

/// The files of an image, by name.
#[derive(Default)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

impl Files {
    /// An OCI layout of one image, with each layer stored as `pack` returns it.
    pub fn layout(layers: &[Vec<u8>], pack: fn(&[u8]) -> Vec<u8>) -> Self {
        let mut files = Self::default();
        let manifest = files.image("amd64", layers, pack);
        files.index(&[manifest]);
        files
    }

    pub fn add(&mut self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), bytes.into());
    }

    /// Returns the descriptor.
    pub fn blob(&mut self, bytes: &[u8]) -> Value {
        self.add(&blob_name(bytes), bytes);
        json!({"digest": digest(bytes), "size": bytes.len()})
    }

    /// Returns the manifest's descriptor.
    pub fn image(&mut self, cpu: &str, layers: &[Vec<u8>], pack: fn(&[u8]) -> Vec<u8>) -> Value {
        let mut config = self.blob(&config(cpu, layers));
        config["mediaType"] = "application/vnd.oci.image.config.v1+json".into();
        let layers: Vec<_> = layers.iter().map(|layer| self.blob(&pack(layer))).collect();
        self.blob(json!({"config": config, "layers": layers}).to_string().as_bytes())
    }

    pub fn index(&mut self, manifests: &[Value]) {
        self.add("index.json", json!({"manifests": manifests}).to_string());
    }

    pub fn folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in &self.0 {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        folder
    }

    pub fn builder(&self) -> Builder<Vec<u8>> {
        let mut tar = Builder::new(Vec::new());
        for (name, bytes) in &self.0 {
            append(&mut tar, header(EntryType::Regular), &format!("./{name}"), "", bytes);
        }
        tar
    }

    pub fn archive(&self) -> Vec<u8> {
        self.builder().into_inner().unwrap()
    }

    pub fn open(&self) -> Result<Image, Error> {
        open(&self.archive())
    }
}

pub fn open(archive: &[u8]) -> Result<Image, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, archive).unwrap();
    Image::open(file.path())
}

pub fn flat(image: &Image) -> Result<Vec<u8>, Error> {
    let mut tar = Vec::new();
    image.write_flat(&mut tar).map(|()| tar)
}

pub fn flatten(layers: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
    flat(&Files::layout(layers, <[u8]>::to_vec).open()?)
}

/// Unpacks with GNU tar, after checking that every entry follows its folder and stays inside.
pub fn unpack(tar: &[u8]) -> TempDir {
    let mut folders = vec![Path::new("").to_owned()];
    for entry in tar::Archive::new(tar).entries().unwrap().map(Result::unwrap) {
        let path = entry.path().unwrap().into_owned();
        assert!(path.file_name().is_some(), "{path:?}");
        assert!(folders.iter().any(|folder| Some(&**folder) == path.parent()), "{path:?}");
        folders.extend(entry.header().entry_type().is_dir().then_some(path));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("tar");
    command.args(["-xp", "--no-same-owner", "-C"]).arg(folder.path());
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(tar).unwrap();
    let mut complaints = String::new();
    child.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert_eq!((child.wait().unwrap().code(), &*complaints), (Some(0), ""));
    folder
}

/// What GNU tar makes of `tar`, in the notation of [`layer`].
pub fn listing(tar: &[u8]) -> Vec<String> {
    let root = unpack(tar);
    let mut lines = Vec::new();
    let mut inodes = BTreeMap::new();
    let mut waiting = vec![root.path().to_owned()];
    while let Some(path) = waiting.pop() {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let metadata = fs::symlink_metadata(&path).unwrap();
        let first = inodes.entry(metadata.ino()).or_insert(name.clone());
        lines.push(if *first != name {
            format!("{name}=>{first}")
        } else if metadata.is_dir() {
            let mut children: Vec<_> =
                path.read_dir().unwrap().map(|e| e.unwrap().path()).collect();
            children.sort();
            waiting.extend(children.into_iter().rev());
            format!("{name}/")
        } else if metadata.is_symlink() {
            format!("{name}->{}", path.read_link().unwrap().display())
        } else if metadata.file_type().is_fifo() {
            format!("{name}|")
        } else {
            format!("{name}={}", fs::read_to_string(path).unwrap())
        });
    }
    lines.split_off(1)
}
