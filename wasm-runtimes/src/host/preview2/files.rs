//! `wasi:filesystem`: gives each call to the code that serves preview 1.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::MAX_CHUNK;
use rung_wire::file::AttrChange;
use wasmtime::component::Resource;
use wasmtime_wasi::p1::types::{Fdflags, Filestat, Filetype, Fstflags, Oflags, Rights};
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::streams::Stream;
use super::{Command, File, translate};
use crate::host::descriptors::OpenFile;
use crate::host::paths::At;
use crate::host::tree::{DirEntry, Node};
use crate::host::wasi::{CHUNK, times};

type Descriptor = Resource<types::Descriptor>;
type Entries = Resource<types::DirectoryEntryStream>;

/// The entries that each listing may hold in the host's memory.
const LOOKAHEAD: usize = 64;

struct Listing {
    file: Arc<File>,
    next: VecDeque<DirEntry>,
    cursor: u64,
}

impl Command {
    fn file(&mut self, handle: &Descriptor) -> FsResult<Arc<File>> {
        Ok(self.resource::<Arc<File>>(handle.rep())?.clone())
    }

    fn opened(&mut self, handle: &Descriptor) -> FsResult<&mut OpenFile> {
        let fd = self.file(handle)?.fd;
        self.host.descriptors.get(fd).map_err(translate)
    }

    fn at(&mut self, handle: &Descriptor, path: String) -> FsResult<At> {
        Ok(At { directory: self.file(handle)?.fd, path: path.into() })
    }

    async fn node_at(
        &mut self,
        handle: Descriptor,
        flags: PathFlags,
        path: String,
    ) -> FsResult<Node> {
        let at = self.at(&handle, path)?;
        self.host
            .find(&at, follows(flags))
            .await
            .and_then(|found| found.existing())
            .map_err(translate)
    }

    async fn attributes(&mut self, node: Node) -> FsResult<Filestat> {
        self.host.tree.stat(node).await.map_err(translate)
    }

    fn kind(&self, node: Node) -> DescriptorType {
        kind(self.host.tree.filetype(node))
    }

    fn stream<T: 'static>(
        &mut self,
        handle: Descriptor,
        writes: bool,
        offset: Option<u64>,
    ) -> FsResult<Resource<T>> {
        let OpenFile { node, readable, writable, .. } = *self.opened(&handle)?;
        if !(if writes { writable } else { readable }) {
            return Err(ErrorCode::BadDescriptor.into());
        } else if self.kind(node) == DescriptorType::Directory {
            return Err(ErrorCode::IsDirectory.into());
        }
        let file = self.file(&handle)?;
        let offset = offset.filter(|_| self.host.tell(file.fd).is_ok());
        Ok(self.insert_resource(Stream { file, offset })?)
    }
}

impl preopens::Host for Command {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Descriptor, String)>> {
        let all = self.host.preopens.clone().into_iter();
        all.map(|(fd, name)| Ok((self.insert_resource(File::lasting(fd))?, name))).collect()
    }
}

impl types::Host for Command {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table().get(&error)?.downcast_ref().copied())
    }
}

impl types::HostDescriptor for Command {
    fn read_via_stream(
        &mut self,
        handle: Descriptor,
        offset: u64,
    ) -> FsResult<Resource<DynInputStream>> {
        self.stream(handle, false, Some(offset))
    }

    fn write_via_stream(
        &mut self,
        handle: Descriptor,
        offset: u64,
    ) -> FsResult<Resource<DynOutputStream>> {
        self.stream(handle, true, Some(offset))
    }

    fn append_via_stream(&mut self, handle: Descriptor) -> FsResult<Resource<DynOutputStream>> {
        self.stream(handle, true, None)
    }

    async fn advise(&mut self, _: Descriptor, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, _: Descriptor) -> FsResult<()> {
        Ok(())
    }

    async fn sync(&mut self, _: Descriptor) -> FsResult<()> {
        Ok(())
    }

    async fn get_flags(&mut self, handle: Descriptor) -> FsResult<DescriptorFlags> {
        let asked = self.file(&handle)?.flags;
        let open = self.opened(&handle)?;
        let all = [
            (open.readable, DescriptorFlags::READ),
            (open.writable, DescriptorFlags::WRITE),
            (!open.trail.is_empty(), DescriptorFlags::MUTATE_DIRECTORY),
        ];
        Ok(all.into_iter().filter(|(is_set, _)| *is_set).fold(asked, |all, (_, flag)| all | flag))
    }

    async fn get_type(&mut self, handle: Descriptor) -> FsResult<DescriptorType> {
        let node = self.opened(&handle)?.node;
        Ok(self.kind(node))
    }

    async fn set_size(&mut self, handle: Descriptor, size: u64) -> FsResult<()> {
        let fd = self.file(&handle)?.fd;
        self.close_dropped().await.map_err(translate)?;
        self.host.truncate(fd, size).await.map_err(translate)
    }

    async fn set_times(
        &mut self,
        handle: Descriptor,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let node = self.opened(&handle)?.node;
        self.host.change(node, new_times(accessed, modified)?).await.map_err(translate)
    }

    async fn read(
        &mut self,
        handle: Descriptor,
        most: u64,
        offset: u64,
    ) -> FsResult<(Vec<u8>, bool)> {
        let fd = self.file(&handle)?.fd;
        let most = u32::try_from(most).unwrap_or(CHUNK).min(CHUNK);
        let bytes = self.host.read(fd, most, Some(offset)).await.map_err(translate)?;
        let is_at_end = bytes.is_empty() && most > 0;
        Ok((bytes, is_at_end))
    }

    async fn write(&mut self, handle: Descriptor, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let fd = self.file(&handle)?.fd;
        let piece = &bytes[..bytes.len().min(MAX_CHUNK)];
        self.close_dropped().await.map_err(translate)?;
        self.write_at(fd, piece, Some(offset)).await.map_err(translate)?;
        Ok(piece.len() as u64)
    }

    async fn read_directory(&mut self, handle: Descriptor) -> FsResult<Entries> {
        if self.opened(&handle)?.trail.is_empty() {
            return Err(ErrorCode::NotDirectory.into());
        }
        let listing = Listing { file: self.file(&handle)?, next: VecDeque::new(), cursor: 0 };
        Ok(self.insert_resource(listing)?)
    }

    async fn create_directory_at(&mut self, handle: Descriptor, path: String) -> FsResult<()> {
        let at = self.at(&handle, path)?;
        self.close_dropped().await.map_err(translate)?;
        self.host.make_directory(&at).await.map_err(translate)
    }

    async fn stat(&mut self, handle: Descriptor) -> FsResult<DescriptorStat> {
        let node = self.opened(&handle)?.node;
        self.attributes(node).await.map(describe)
    }

    async fn stat_at(
        &mut self,
        handle: Descriptor,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        let node = self.node_at(handle, flags, path).await?;
        self.attributes(node).await.map(describe)
    }

    async fn set_times_at(
        &mut self,
        handle: Descriptor,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let node = self.node_at(handle, flags, path).await?;
        self.host.change(node, new_times(accessed, modified)?).await.map_err(translate)
    }

    async fn link_at(
        &mut self,
        handle: Descriptor,
        flags: PathFlags,
        from: String,
        other: Descriptor,
        to: String,
    ) -> FsResult<()> {
        let from = self.at(&handle, from)?;
        let to = self.at(&other, to)?;
        self.host.link(&from, follows(flags), &to).await.map_err(translate)
    }

    async fn open_at(
        &mut self,
        handle: Descriptor,
        lookup: PathFlags,
        path: String,
        how: OpenFlags,
        access: DescriptorFlags,
    ) -> FsResult<Descriptor> {
        let mut flags = Oflags::empty();
        flags.set(Oflags::CREAT, how.contains(OpenFlags::CREATE));
        flags.set(Oflags::DIRECTORY, how.contains(OpenFlags::DIRECTORY));
        flags.set(Oflags::EXCL, how.contains(OpenFlags::EXCLUSIVE));
        flags.set(Oflags::TRUNC, how.contains(OpenFlags::TRUNCATE));
        let mut rights = Rights::empty();
        let writes = access.contains(DescriptorFlags::WRITE);
        rights.set(Rights::FD_READ, access.contains(DescriptorFlags::READ) || !writes);
        rights.set(Rights::FD_WRITE, writes);
        let at = self.at(&handle, path)?;
        self.close_dropped().await.map_err(translate)?;
        let fd = self.host.open(&at, follows(lookup), flags, rights, Fdflags::empty()).await;
        let file = File {
            fd: fd.map_err(translate)?,
            flags: access,
            closing: Some(self.closing.sender.clone()),
        };
        Ok(self.insert_resource(Arc::new(file))?)
    }

    async fn readlink_at(&mut self, handle: Descriptor, path: String) -> FsResult<String> {
        let node = self.node_at(handle, PathFlags::empty(), path).await?;
        text(self.host.tree.read_link(node).await.map_err(translate)?)
    }

    async fn remove_directory_at(&mut self, handle: Descriptor, path: String) -> FsResult<()> {
        let at = self.at(&handle, path)?;
        self.host.remove_directory(&at).await.map_err(translate)
    }

    async fn unlink_file_at(&mut self, handle: Descriptor, path: String) -> FsResult<()> {
        let at = self.at(&handle, path)?;
        self.host.unlink(&at).await.map_err(translate)
    }

    async fn rename_at(
        &mut self,
        handle: Descriptor,
        from: String,
        other: Descriptor,
        to: String,
    ) -> FsResult<()> {
        let from = self.at(&handle, from)?;
        let to = self.at(&other, to)?;
        self.host.rename(&from, &to).await.map_err(translate)
    }

    async fn symlink_at(
        &mut self,
        handle: Descriptor,
        target: String,
        path: String,
    ) -> FsResult<()> {
        if target.len() > MAX_CHUNK {
            return Err(ErrorCode::NameTooLong.into());
        }
        let at = self.at(&handle, path)?;
        self.close_dropped().await.map_err(translate)?;
        self.host.symlink(target.into(), &at).await.map_err(translate)
    }

    async fn is_same_object(
        &mut self,
        handle: Descriptor,
        other: Descriptor,
    ) -> wasmtime::Result<bool> {
        let node = self.opened(&handle)?.node;
        Ok(node == self.opened(&other)?.node)
    }

    async fn metadata_hash(&mut self, handle: Descriptor) -> FsResult<MetadataHashValue> {
        let node = self.opened(&handle)?.node;
        self.attributes(node).await.map(identify)
    }

    async fn metadata_hash_at(
        &mut self,
        handle: Descriptor,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let node = self.node_at(handle, flags, path).await?;
        self.attributes(node).await.map(identify)
    }

    fn drop(&mut self, handle: Descriptor) -> wasmtime::Result<()> {
        self.remove_resource::<Arc<File>>(handle.rep())
    }
}

impl types::HostDirectoryEntryStream for Command {
    async fn read_directory_entry(&mut self, handle: Entries) -> FsResult<Option<DirectoryEntry>> {
        let listing = self.resource::<Listing>(handle.rep())?;
        if listing.next.is_empty() {
            let fd = listing.file.fd;
            let cursor = listing.cursor;
            let node = self.host.descriptors.get(fd).map_err(translate)?.node;
            let entries = self.host.tree.list(node, cursor).await.map_err(translate)?;
            self.resource::<Listing>(handle.rep())?
                .next
                .extend(entries.into_iter().take(LOOKAHEAD));
        }
        let listing = self.resource::<Listing>(handle.rep())?;
        let Some(DirEntry { name, node, cursor }) = listing.next.pop_front() else {
            return Ok(None);
        };
        listing.cursor = cursor;
        Ok(Some(DirectoryEntry { type_: self.kind(node), name: text(name)? }))
    }

    fn drop(&mut self, handle: Entries) -> wasmtime::Result<()> {
        self.remove_resource::<Listing>(handle.rep())
    }
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

fn text(bytes: Vec<u8>) -> FsResult<String> {
    String::from_utf8(bytes).map_err(|_| ErrorCode::IllegalByteSequence.into())
}

fn kind(filetype: Filetype) -> DescriptorType {
    match filetype {
        Filetype::RegularFile => DescriptorType::RegularFile,
        Filetype::Directory => DescriptorType::Directory,
        Filetype::SymbolicLink => DescriptorType::SymbolicLink,
        Filetype::CharacterDevice => DescriptorType::CharacterDevice,
        _ => DescriptorType::Fifo,
    }
}

fn describe(stat: Filestat) -> DescriptorStat {
    let time = |nanos| {
        let time = Duration::from_nanos(nanos);
        Some(Datetime { seconds: time.as_secs(), nanoseconds: time.subsec_nanos() })
    };
    DescriptorStat {
        type_: kind(stat.filetype),
        link_count: stat.nlink,
        size: stat.size,
        data_access_timestamp: time(stat.atim),
        data_modification_timestamp: time(stat.mtim),
        status_change_timestamp: time(stat.ctim),
    }
}

/// Returns a file's identity. C libraries take the lower half for the inode.
fn identify(stat: Filestat) -> MetadataHashValue {
    MetadataHashValue { lower: stat.ino, upper: stat.dev }
}

fn new_times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<AttrChange> {
    let split = |time, given, now| match time {
        NewTimestamp::NoChange => (0, Fstflags::empty()),
        NewTimestamp::Now => (0, now),
        NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => {
            (seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds.into()), given)
        }
    };
    let accessed = split(accessed, Fstflags::ATIM, Fstflags::ATIM_NOW);
    let modified = split(modified, Fstflags::MTIM, Fstflags::MTIM_NOW);
    times(accessed.0, modified.0, accessed.1 | modified.1).map_err(translate)
}
