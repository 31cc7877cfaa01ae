//! What a wheel or a source archive says of itself, and that it needs to run or to be built.
//!
//! The archive's author is not trusted: nothing in it is run or written out, and all that is read
//! is bounded.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use crate::download::Download;
use crate::failure::{Failure, run_blocking};
use crate::manifest::Manifests;
use crate::text;

/// The largest size of an archive, both compressed and not.
const MAX_ARCHIVE: u64 = 2 << 30;
/// How much is read of a zip in all. Its whole directory is kept in memory.
const MAX_ZIP_READ: usize = 32 << 20;
/// The most bytes that are read of each manifest in an archive.
const MAX_MANIFEST: u64 = 1 << 20;
const MAX_MANIFESTS: usize = 64;

/// The headers of a file's core metadata, by their names in lower case.
pub(crate) struct CoreMetadata(Vec<(String, String)>);

impl CoreMetadata {
    fn parse(text: &str) -> Self {
        let mut headers = Vec::<(String, String)>::new();
        for line in text.lines().take_while(|line| !line.is_empty()) {
            if line.starts_with([' ', '\t']) {
                if let Some((_, value)) = headers.last_mut() {
                    value.push_str(line);
                }
            } else if let Some((name, value)) = line.split_once(':') {
                headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
            }
        }
        Self(headers)
    }

    /// Returns each value of the header `name`.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// The text of an archive's manifests, each after the name to read it under.
type Members = Vec<(PathBuf, String)>;

/// Returns the packages that the file `name` depends on, with all its extras and on every platform.
pub(crate) async fn dependencies(name: &str, download: Download) -> Result<Manifests, Failure> {
    look_into(name, download, |members| {
        let mut found = Manifests::default();
        for (path, text) in members {
            found.add_file(&path, &text);
        }
        found
    })
    .await
}

/// Returns the core metadata in the file `name`, which has no headers if the file has none.
pub(crate) async fn core_metadata(name: &str, download: Download) -> Result<CoreMetadata, Failure> {
    look_into(name, download, |members| {
        let member = members.iter().find(|(path, _)| path == Path::new("PKG-INFO"));
        CoreMetadata::parse(member.map_or("", |(_, text)| text))
    })
    .await
}

async fn look_into<T: Send + 'static>(
    name: &str,
    download: Download,
    parse: fn(Members) -> T,
) -> Result<T, Failure> {
    let file = spool(name, download).await?;
    let name = name.to_owned();
    run_blocking(move || {
        read(&name, file).map(parse).map_err(|error| unreadable(&name, error.kind()))
    })
    .await
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> Failure {
    Failure::with_hint(format!("cannot look into {name}: {why}"), "declare what it depends on")
}

/// Keeps a download in a temporary file that has no name.
async fn spool(name: &str, mut download: Download) -> Result<File, Failure> {
    let failed = |error: io::Error| unreadable(name, error.kind());
    let file = run_blocking(|| Ok(tempfile::tempfile())).await?;
    let mut file = tokio::fs::File::from_std(file.map_err(failed)?);
    let mut size = 0;
    while let Some(frame) = download.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        size += chunk.len() as u64;
        if size > MAX_ARCHIVE {
            return Err(unreadable(name, "it is over 2 GiB"));
        }
        file.write_all(&chunk).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)?;
    Ok(file.into_std().await)
}

fn read(name: &str, mut file: File) -> io::Result<Members> {
    file.rewind()?;
    let file = BufReader::new(file);
    let mut found = Members::new();
    if name.ends_with(".metadata") {
        add(&mut found, Path::new("PKG-INFO"), file)?;
    } else if name.ends_with(".whl") {
        read_zip(&mut found, file, in_wheel)?;
    } else if name.ends_with(".zip") {
        read_zip(&mut found, file, in_source)?;
    } else if name.ends_with(".tar.gz") || name.ends_with(".tgz") {
        read_tar(&mut found, MultiGzDecoder::new(file).take(MAX_ARCHIVE))?;
    } else {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(found)
}

fn add(found: &mut Members, path: &Path, contents: impl Read) -> io::Result<()> {
    let mut bytes = Vec::new();
    contents.take(MAX_MANIFEST).read_to_end(&mut bytes)?;
    found.push((path.to_owned(), text::decode(&bytes).into_owned()));
    Ok(())
}

/// Returns the name to read a wheel's member under, if the member is the wheel's metadata.
fn in_wheel(path: &str) -> Option<PathBuf> {
    let (folder, name) = path.split_once('/')?;
    (folder.ends_with(".dist-info") && name == "METADATA").then(|| "PKG-INFO".into())
}

/// Returns the name to read a source archive's member under, if a build takes requirements from it.
fn in_source(path: &str) -> Option<PathBuf> {
    const AT_TOP: [&str; 5] =
        ["PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py", "requirements.txt"];
    let (_, inside) = path.trim_start_matches("./").split_once('/')?;
    let is_own_list = inside.ends_with(".egg-info/requires.txt") && inside.split('/').count() <= 3;
    (AT_TOP.contains(&inside) || is_own_list).then(|| inside.into())
}

/// A file of which only so many more bytes may be read.
struct Limited<R> {
    file: R,
    left: usize,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(bytes)?;
        self.left = self.left.checked_sub(count).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

impl<R: Seek> Seek for Limited<R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

fn read_zip(
    found: &mut Members,
    file: impl Read + Seek,
    wanted: fn(&str) -> Option<PathBuf>,
) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(Limited { file, left: MAX_ZIP_READ })?;
    let members = archive.file_names().enumerate();
    let members = members.filter_map(|(number, member)| Some((number, wanted(member)?)));
    for (number, path) in members.take(MAX_MANIFESTS).collect::<Vec<_>>() {
        add(found, &path, archive.by_index(number)?)?;
    }
    Ok(())
}

fn read_tar(found: &mut Members, archive: impl Read) -> io::Result<()> {
    let mut archive = tar::Archive::new(archive);
    let mut count = 0;
    // Entries are read raw, since a long name could otherwise take any amount of memory. A
    // manifest's name is short.
    for entry in archive.entries()?.raw(true) {
        let entry = entry?;
        let path = in_source(&String::from_utf8_lossy(&entry.path_bytes()));
        if let Some(path) = path.filter(|_| entry.header().entry_type().is_file()) {
            add(found, &path, entry)?;
            count += 1;
        }
        if count == MAX_MANIFESTS {
            break;
        }
    }
    Ok(())
}
