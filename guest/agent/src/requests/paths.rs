//! The host's requests for files, made through the kernel so that its caches and watchers stay true.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rung_wire::agent::{Action, FileInfo, FileKind, MAX_LISTED, MAX_PIECE, PathReply, PathRequest};
use rung_wire::file::Timestamp;
use rustix::fs::{PROC_SUPER_MAGIC, fstatfs};

use super::thread::as_user;
use super::upload;
use crate::init::hosted::settings;

pub async fn serve(request: PathRequest) -> io::Result<PathReply> {
    as_user(request.as_root, move || act(Path::new(&request.path), request.action)).await
}

fn act(path: &Path, action: Action) -> io::Result<PathReply> {
    match action {
        Action::Stat => return describe(path).map(PathReply::Entry),
        Action::List => return list(path).map(PathReply::Entries),
        Action::Read(offset) => {
            let mut file = open(path, File::options().read(true))?;
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(offset))?;
            file.take(MAX_PIECE as u64).read_to_end(&mut bytes)?;
            return Ok(PathReply::Data(bytes));
        }
        Action::Write(0, bytes) => create(path)?.write_all_at(&bytes, 0)?,
        Action::Write(at, bytes) => {
            open(path, File::options().write(true))?.write_all_at(&bytes, at)?
        }
        Action::MakeFolder => make_parents(path).and_then(|()| fs::create_dir(path))?,
        Action::Remove if path.symlink_metadata()?.is_dir() => fs::remove_dir_all(path)?,
        Action::Remove => fs::remove_file(path)?,
        Action::Rename(to) => {
            path.symlink_metadata().and_then(|_| make_parents(Path::new(&to)))?;
            fs::rename(path, to)?;
        }
        Action::Replace => upload::receive(path, 0, &[], || Ok(Vec::new()))?,
    }
    Ok(PathReply::Done)
}

pub fn make_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::Error::from_raw_os_error(libc::ENOTDIR),
        _ => error,
    })
}

fn create(path: &Path) -> io::Result<File> {
    make_parents(path)?;
    let is_new = !path.exists();
    let file = open(path, File::options().write(true).create(true).truncate(!is_new))?;
    if is_new {
        file.set_permissions(Permissions::from_mode(0o644))?;
    }
    Ok(file)
}

/// Opens a regular file. A pipe or a device could keep the thread waiting for ever.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Even opening a FIFO would wake the program that waits at its other end.
    if let Ok(metadata) = path.metadata() {
        check_regular(metadata.file_type())?;
    }
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    // This thread is the agent's, and where it has the job's user id, nothing else keeps it out.
    if settings().is_some() && fstatfs(&file)?.f_type == PROC_SUPER_MAGIC {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    check_regular(file.metadata()?.file_type())?;
    Ok(file)
}

fn check_regular(kind: fs::FileType) -> io::Result<()> {
    match kind {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Whether the kernel makes up the file's bytes, as in `/proc` and `/sys`, so that its size is untrue.
pub fn is_generated(file: &File) -> io::Result<bool> {
    Ok(matches!(file.metadata()?.len(), 0 | 4096) && fstatfs(file)?.f_blocks == 0)
}

fn list(path: &Path) -> io::Result<Vec<FileInfo>> {
    let entries: Vec<_> = fs::read_dir(path)?.take(MAX_LISTED + 1).collect::<io::Result<_>>()?;
    if entries.len() > MAX_LISTED {
        return Err(io::Error::from_raw_os_error(libc::E2BIG));
    }
    // An entry may go meanwhile.
    let mut all: Vec<_> = entries.iter().flat_map(|entry| describe(&entry.path())).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

fn describe(path: &Path) -> io::Result<FileInfo> {
    let own = path.symlink_metadata()?;
    let link = own.is_symlink().then(|| path.read_link()).transpose()?;
    let metadata = link.as_ref().and_then(|_| path.metadata().ok()).unwrap_or(own);
    let nanoseconds = metadata.mtime().saturating_mul(1_000_000_000);
    Ok(FileInfo {
        name: path.file_name().unwrap_or_default().to_string_lossy().into(),
        kind: match metadata.file_type() {
            kind if kind.is_file() => FileKind::File,
            kind if kind.is_dir() => FileKind::Folder,
            _ => FileKind::Other,
        },
        size: metadata.len(),
        mode: (metadata.mode() & 0o7777) as u16,
        modified: Timestamp(nanoseconds.saturating_add(metadata.mtime_nsec())),
        owner: metadata.uid(),
        group: metadata.gid(),
        link: link.map(|target| target.to_string_lossy().into()),
    })
}
