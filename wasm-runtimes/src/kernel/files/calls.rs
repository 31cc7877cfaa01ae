//! Which method serves each system call on files.

use super::attributes::{Subject, permissions};
use super::paths::{At, CWD};
use super::poll::Limit;
use super::{ProcessFiles, table};
use crate::host::tree::Node;
use crate::kernel::{Call, Errno, Error, Process, ProcessMemory, Result, Signals, int};

const NOFOLLOW: i32 = libc::AT_SYMLINK_NOFOLLOW;
const CREATE: i32 = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;

/// Keeps a signal from killing a process, until this is dropped.
struct Unkillable<'a>(&'a Signals);

impl<'a> Unkillable<'a> {
    fn new(signals: &'a Signals) -> Self {
        signals.set_in_file_call(true);
        Self(signals)
    }
}

impl Drop for Unkillable<'_> {
    fn drop(&mut self) {
        self.0.set_in_file_call(false);
    }
}

/// Serves a call on paths or descriptors, and climbs for any other.
pub async fn syscall(
    process: &mut Process,
    memory: &mut ProcessMemory<'_>,
    call: Call,
) -> Result<u64> {
    let [.., d, e, f] = call.arguments;
    let mask = match call.number {
        libc::SYS_ppoll => [d, e],
        libc::SYS_pselect6 if f != 0 => memory.words(f)?,
        _ => [0, 0],
    };
    match mask {
        [0, _] => {}
        [address, 8] => {
            process.signals.mask_during_call(u64::from_le_bytes(memory.array(address)?))
        }
        _ => return Err(Errno::INVAL.into()),
    }
    process.files.open_files_limit = process.limits.open_files().try_into().unwrap_or(u32::MAX);
    // The parent carries out what it has been asked, so the call must get to note that: other
    // processes share a file's offset.
    let _unkillable = (!process.files.may_block(call)).then(|| Unkillable::new(&process.signals));
    process.files.serve(&process.signals, memory, call).await
}

impl ProcessFiles {
    /// Whether `call` may wait for anything but the workspace.
    fn may_block(&self, call: Call) -> bool {
        let node = || self.file(call.arguments[0]).ok()?.node();
        match call.number {
            libc::SYS_poll | libc::SYS_ppoll | libc::SYS_select | libc::SYS_pselect6 => true,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_write
            | libc::SYS_writev => !matches!(node(), Some(Node::Work(..))),
            _ => false,
        }
    }

    pub(super) async fn serve(
        &mut self,
        signals: &Signals,
        memory: &mut ProcessMemory<'_>,
        call: Call,
    ) -> Result<u64> {
        let [a, b, c, d, e, _] = call.arguments;
        let count = |count: usize| count as u64;
        match call.number {
            libc::SYS_read => {
                self.file(a)?.read(signals, memory.bytes_mut(b, c)?, None).await.map(count)
            }
            libc::SYS_write => {
                self.file(a)?.write(signals, memory.bytes(b, c)?, None).await.map(count)
            }
            libc::SYS_pread64 | libc::SYS_pwrite64 if d.cast_signed() < 0 => {
                Err(Errno::INVAL.into())
            }
            libc::SYS_pread64 => {
                self.file(a)?.read(signals, memory.bytes_mut(b, c)?, Some(d)).await.map(count)
            }
            libc::SYS_pwrite64 => {
                self.file(a)?.write(signals, memory.bytes(b, c)?, Some(d)).await.map(count)
            }
            libc::SYS_readv => self.readv(signals, memory, [a, b, c]).await.map(count),
            libc::SYS_writev => self.writev(signals, memory, [a, b, c]).await.map(count),
            libc::SYS_lseek => self.file(a)?.seek(b.cast_signed(), int(c)).await,
            libc::SYS_getdents64 => self.list(memory, [a, b, c]).await,
            libc::SYS_fstat => self.fstat(a).await?.write(memory, b),
            libc::SYS_ioctl => self.ioctl(memory, [a, b, c]).await,
            libc::SYS_fcntl => self.fcntl(a, int(b), c),

            libc::SYS_close => self.table.remove(table::number(a)).map(|_| 0),
            libc::SYS_close_range => self.close_range(a, b, int(c)),
            libc::SYS_dup => self.duplicate(a, 0, false),
            libc::SYS_dup2 => self.dup2(a, b),
            libc::SYS_dup3 => self.dup3(a, b, int(c)),
            libc::SYS_pipe => self.pipe(memory, a, 0),
            libc::SYS_pipe2 => self.pipe(memory, a, int(b)),

            libc::SYS_poll => self.poll(signals, memory, [a, b], Limit::Milliseconds(int(c))).await,
            libc::SYS_ppoll => self.poll(signals, memory, [a, b], Limit::Timespec(c)).await,
            libc::SYS_select => self.select(signals, memory, [a, b, c, d], Limit::Timeval(e)).await,
            libc::SYS_pselect6 => {
                self.select(signals, memory, [a, b, c, d], Limit::Timespec(e)).await
            }

            libc::SYS_fsync | libc::SYS_fdatasync => self.fsync(a),
            libc::SYS_syncfs => self.file(a).map(|_| 0),
            libc::SYS_sync => Ok(0),
            libc::SYS_fadvise64 => self.fadvise(a, c, int(d)),
            libc::SYS_getpeername | libc::SYS_getsockname | libc::SYS_getsockopt => {
                self.file(a).and(Err(Errno::NOTSOCK.into()))
            }
            libc::SYS_umask => {
                Ok(std::mem::replace(&mut self.umask, permissions(a) & 0o777).into())
            }
            libc::SYS_getcwd => self.getcwd(memory, a, b).await,
            libc::SYS_fchdir => self.fchdir(a).await,
            libc::SYS_fchmod => self.chmod(Subject::Descriptor(a), b).await,
            libc::SYS_fchown => self.chown(Subject::Descriptor(a), b, c).await,
            libc::SYS_ftruncate => self.truncate(Subject::Descriptor(a), b).await,
            libc::SYS_utimensat if b == 0 && int(d) == 0 && int(a) != libc::AT_FDCWD => {
                self.set_times(memory, Subject::Descriptor(a), c).await
            }
            libc::SYS_fstatfs => {
                self.statfs(memory, At { folder: a, path: Vec::new() }, libc::AT_EMPTY_PATH, b)
                    .await
            }
            _ => self.path_call(memory, call).await,
        }
    }

    async fn path_call(&mut self, memory: &mut ProcessMemory<'_>, call: Call) -> Result<u64> {
        let [a, b, c, d, e, _] = call.arguments;
        let at = |folder, address| At::read(memory, folder, address);
        let path = |folder, address, flags| at(folder, address).map(|at| Subject::Path(at, flags));
        match call.number {
            libc::SYS_open => self.open(at(CWD, a)?, int(b), c).await,
            libc::SYS_openat => self.open(at(a, b)?, int(c), d).await,
            libc::SYS_creat => self.open(at(CWD, a)?, CREATE, b).await,
            libc::SYS_chdir => self.chdir(&memory.path(a)?).await,

            libc::SYS_stat => self.stat(at(CWD, a)?, 0).await?.write(memory, b),
            libc::SYS_lstat => self.stat(at(CWD, a)?, NOFOLLOW).await?.write(memory, b),
            libc::SYS_newfstatat => self.stat(at(a, b)?, int(d)).await?.write(memory, c),
            libc::SYS_statx => self.stat(at(a, b)?, int(c)).await?.write_extended(memory, e),
            libc::SYS_access => self.access(at(CWD, a)?, int(b), 0).await,
            libc::SYS_faccessat => self.access(at(a, b)?, int(c), 0).await,
            libc::SYS_faccessat2 => self.access(at(a, b)?, int(c), int(d)).await,
            libc::SYS_statfs => self.statfs(memory, At::read(memory, CWD, a)?, 0, b).await,
            libc::SYS_readlink => self.readlink(memory, At::read(memory, CWD, a)?, b, c).await,
            libc::SYS_readlinkat => self.readlink(memory, At::read(memory, a, b)?, c, d).await,

            libc::SYS_mkdir => self.mkdir(at(CWD, a)?, b).await,
            libc::SYS_mkdirat => self.mkdir(at(a, b)?, c).await,
            libc::SYS_rmdir => self.unlink(at(CWD, a)?, libc::AT_REMOVEDIR).await,
            libc::SYS_unlink => self.unlink(at(CWD, a)?, 0).await,
            libc::SYS_unlinkat => self.unlink(at(a, b)?, int(c)).await,
            libc::SYS_rename => self.rename(at(CWD, a)?, at(CWD, b)?, 0).await,
            libc::SYS_renameat => self.rename(at(a, b)?, at(c, d)?, 0).await,
            libc::SYS_renameat2 => self.rename(at(a, b)?, at(c, d)?, int(e)).await,
            libc::SYS_link => self.hard_link(at(CWD, a)?, at(CWD, b)?, 0).await,
            libc::SYS_linkat => self.hard_link(at(a, b)?, at(c, d)?, int(e)).await,
            libc::SYS_symlink => self.symlink(memory.path(a)?, at(CWD, b)?).await,
            libc::SYS_symlinkat => self.symlink(memory.path(a)?, at(b, c)?).await,

            libc::SYS_chmod => self.chmod(path(CWD, a, 0)?, b).await,
            libc::SYS_fchmodat => self.chmod(path(a, b, 0)?, c).await,
            libc::SYS_fchmodat2 => self.chmod(path(a, b, int(d))?, c).await,
            libc::SYS_chown => self.chown(path(CWD, a, 0)?, b, c).await,
            libc::SYS_lchown => self.chown(path(CWD, a, NOFOLLOW)?, b, c).await,
            libc::SYS_fchownat => self.chown(path(a, b, int(e))?, c, d).await,
            libc::SYS_truncate => self.truncate(path(CWD, a, 0)?, b).await,
            libc::SYS_utimensat => self.set_times(memory, path(a, b, int(d))?, c).await,
            libc::SYS_listxattr => self.list_extended(path(CWD, a, 0)?).await,
            libc::SYS_llistxattr => self.list_extended(path(CWD, a, NOFOLLOW)?).await,
            libc::SYS_flistxattr => self.list_extended(Subject::Descriptor(a)).await,
            libc::SYS_getxattr => self.get_extended(path(CWD, a, 0)?, &memory.path(b)?).await,
            libc::SYS_lgetxattr => {
                self.get_extended(path(CWD, a, NOFOLLOW)?, &memory.path(b)?).await
            }
            libc::SYS_fgetxattr => {
                self.get_extended(Subject::Descriptor(a), &memory.path(b)?).await
            }
            libc::SYS_mknod | libc::SYS_mknodat => Err(Error::unsupported("a FIFO or a device")),
            libc::SYS_flock => Err(Error::unsupported("a file lock")),
            _ => Err(call.unknown()),
        }
    }
}
