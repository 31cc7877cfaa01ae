//! `fcntl`, `ioctl`, extended attributes, and the calls that only advise.

use rung_wire::file::NodeId;

use super::attributes::Subject;
use super::open_file::{Object, OpenFile};
use super::{ProcessFiles, check_flags, pipe, table};
use crate::host::tree::{Device, Node, Tree};
use crate::kernel::{Errno, Error, ProcessMemory, Result, int};

/// The requests that only a terminal answers.
const TERMINAL_REQUESTS: [u64; 8] = [
    libc::TCGETS,
    libc::TCSETS,
    libc::TCSETSW,
    libc::TCSETSF,
    libc::TIOCGPGRP,
    libc::TIOCSPGRP,
    libc::TIOCGWINSZ,
    libc::TIOCSWINSZ,
];
/// The magnetic tape's `MTIOCTOP` and `MTIOCGET`, which `tar` and `dd` try.
const TAPE_REQUESTS: [u64; 2] = [0x4008_6d01, 0x8030_6d02];

/// Which file system a file is in.
#[derive(PartialEq, Eq)]
enum Volume {
    Pipes,
    Devices,
    Overlay,
    Fuse(NodeId),
}

impl ProcessFiles {
    pub fn fcntl(&mut self, fd: u64, command: i32, argument: u64) -> Result<u64> {
        let descriptor = self.table.get_mut(table::number(fd))?;
        match command {
            libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => {
                let first = table::number(argument);
                if first >= self.open_files_limit {
                    return Err(Errno::INVAL.into());
                }
                self.duplicate(fd, first, command == libc::F_DUPFD_CLOEXEC)
            }
            libc::F_GETFD => Ok(descriptor.close_on_exec.into()),
            libc::F_SETFD => {
                descriptor.close_on_exec = int(argument) & libc::FD_CLOEXEC != 0;
                Ok(0)
            }
            libc::F_GETFL => Ok(descriptor.file.flags().cast_unsigned().into()),
            libc::F_SETFL => {
                let file = self.file(fd)?;
                let unknown = libc::O_ASYNC | libc::O_DIRECT | libc::O_NOATIME;
                check_flags("fcntl", int(argument), !unknown)?;
                file.set_flags(libc::O_APPEND | libc::O_NONBLOCK, int(argument));
                Ok(0)
            }
            libc::F_GETPIPE_SZ if self.file(fd)?.object.is_pipe() => Ok(pipe::CAPACITY),
            libc::F_GETPIPE_SZ => Err(Errno::BADF.into()),
            libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW => {
                Err(Error::unsupported("a file lock"))
            }
            _ => Err(Error::unsupported(format_args!("fcntl's command {command}"))),
        }
    }

    pub(super) async fn ioctl(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        [fd, request, argument]: [u64; 3],
    ) -> Result<u64> {
        let file = self.file(fd)?;
        let refusal = match file.node() {
            Some(Node::Device(Device::Random | Device::BlockingRandom)) => Errno::INVAL,
            _ => Errno::NOTTY,
        };
        match request & u64::from(u32::MAX) {
            libc::FIOCLEX => self.fcntl(fd, libc::F_SETFD, 1),
            libc::FIONCLEX => self.fcntl(fd, libc::F_SETFD, 0),
            libc::FIONBIO => {
                let is_on = memory.array::<4>(argument)? != [0; 4];
                file.set_flags(libc::O_NONBLOCK, if is_on { libc::O_NONBLOCK } else { 0 });
                Ok(0)
            }
            libc::FIONREAD => {
                let count = self.unread(file).await?.ok_or(refusal)?;
                memory.write(argument, &count.to_le_bytes()[..4]).map(|()| 0)
            }
            libc::FICLONE => Err(self.refuse_clone(self.file(argument)?, file).await?.into()),
            request if TERMINAL_REQUESTS.contains(&request) || TAPE_REQUESTS.contains(&request) => {
                Err(refusal.into())
            }
            request => Err(Error::unsupported(format_args!("the ioctl {request:#x}"))),
        }
    }

    /// Returns how many bytes a read would find, if the file tells.
    async fn unread(&self, file: &OpenFile) -> Result<Option<u64>> {
        Ok(match file.object {
            Object::Pipe(ref pipe) => Some(pipe.unread() as u64),
            Object::Node(Node::Device(Device::Stdin)) => {
                Some(self.link().input().waiting().unwrap_or(0) as u64)
            }
            Object::Node(Node::Device(Device::Stdout | Device::Stderr)) => Some(0),
            Object::Node(Node::Device(_)) => None,
            Object::Node(_) if file.is_folder() => None,
            Object::Node(node) => {
                Some(self.system.tree().await.stat(node).await?.size.wrapping_sub(file.offset()))
            }
        })
    }

    /// Returns why one file cannot share the blocks of another. None of the VM's file systems lets it.
    async fn refuse_clone(&self, from: &OpenFile, to: &OpenFile) -> Result<Errno> {
        let tree = &mut *self.system.tree().await;
        let volume = volume_of(tree, &from.object).await?;
        Ok(if volume != volume_of(tree, &to.object).await? {
            Errno::XDEV
        } else if from.is_folder() || to.is_folder() {
            Errno::ISDIR
        } else if matches!(volume, Volume::Pipes | Volume::Devices) {
            Errno::INVAL
        } else if !from.is_readable() || !to.is_writable() || to.flags() & libc::O_APPEND != 0 {
            Errno::BADF
        } else {
            Errno::OPNOTSUPP
        })
    }

    /// Lists a file's extended attributes. The workspace can have none, and the image has none.
    pub(super) async fn list_extended(&self, subject: Subject) -> Result<u64> {
        let tree = &mut *self.system.tree().await;
        let object = self.subject(tree, &subject).await?;
        match volume_of(tree, &object).await? {
            Volume::Fuse(_) => Err(Errno::OPNOTSUPP.into()),
            _ => Ok(0),
        }
    }

    /// Fails to get a file's access control list or security label.
    pub(super) async fn get_extended(&self, subject: Subject, name: &[u8]) -> Result<u64> {
        let tree = &mut *self.system.tree().await;
        let object = self.subject(tree, &subject).await?;
        let is_link = matches!(object, Object::Node(node) if tree.is_symlink(node));
        let is_list = matches!(name, b"system.posix_acl_access" | b"system.posix_acl_default");
        let is_label = matches!(name, b"security.selinux" | b"security.capability");
        Err(match volume_of(tree, &object).await? {
            _ if !is_list && !is_label => Error::unsupported("an extended attribute"),
            _ if is_list && is_link => Errno::OPNOTSUPP.into(),
            Volume::Pipes => Errno::OPNOTSUPP.into(),
            Volume::Fuse(_) if is_label => Errno::OPNOTSUPP.into(),
            _ => Errno::NODATA.into(),
        })
    }

    /// Every write has reached the workspace already.
    pub(super) fn fsync(&self, fd: u64) -> Result<u64> {
        match self.file(fd)?.object {
            Object::Pipe(_) | Object::Node(Node::Device(_)) => Err(Errno::INVAL.into()),
            Object::Node(_) => Ok(0),
        }
    }

    pub(super) fn fadvise(&self, fd: u64, length: u64, advice: i32) -> Result<u64> {
        if self.file(fd)?.object.is_pipe() {
            return Err(Errno::SPIPE.into());
        } else if length.cast_signed() < 0 || !(0..=libc::POSIX_FADV_NOREUSE).contains(&advice) {
            return Err(Errno::INVAL.into());
        }
        Ok(0)
    }
}

async fn volume_of(tree: &mut Tree, object: &Object) -> Result<Volume> {
    Ok(match *object {
        Object::Node(Node::Device(_)) if !object.is_pipe() => Volume::Devices,
        Object::Pipe(_) | Object::Node(Node::Device(_)) => Volume::Pipes,
        Object::Node(node) => match tree.mount_of(node).await? {
            None | Some(NodeId::TMP) => Volume::Overlay,
            Some(root) => Volume::Fuse(root),
        },
    })
}
