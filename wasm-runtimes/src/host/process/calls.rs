//! The system calls that `python/rung_wasm/kernel.py` makes.
//!
//! They come the way of a call to a tool, which is JSON and so starts with none of their first bytes.

use std::future::pending;

use super::from_kernel;
use crate::host::descriptors::ROOT_FD;
use crate::host::readings::Source;
use crate::host::{Halt, Host, Result};
use crate::kernel::{self, Call, Errno, ProcessMemory};

/// The calls that name, make or copy descriptors.
const DESCRIPTOR_CALLS: [i64; 9] = [
    libc::SYS_dup2,
    libc::SYS_dup3,
    libc::SYS_execve,
    libc::SYS_fcntl,
    libc::SYS_openat,
    libc::SYS_pipe2,
    libc::SYS_poll,
    libc::SYS_select,
    libc::SYS_vfork,
];
/// The calls that an interpreter may make beside those. Any other could change the kernel's table
/// behind the host's.
const OTHER_CALLS: [i64; 10] = [
    libc::SYS_access,
    libc::SYS_alarm,
    libc::SYS_getpgid,
    libc::SYS_getpid,
    libc::SYS_getppid,
    libc::SYS_kill,
    libc::SYS_rt_sigaction,
    libc::SYS_setitimer,
    libc::SYS_umask,
    libc::SYS_wait4,
];
/// The calls that prepare a child. Its one `write` is a few bytes to a new pipe.
const CHILDS_CALLS: [i64; 12] = [
    libc::SYS_chdir,
    libc::SYS_close,
    libc::SYS_close_range,
    libc::SYS_dup2,
    libc::SYS_execve,
    libc::SYS_exit,
    libc::SYS_fcntl,
    libc::SYS_rt_sigaction,
    libc::SYS_setpgid,
    libc::SYS_setsid,
    libc::SYS_umask,
    libc::SYS_write,
];

/// What an interpreter asks of the kernel.
pub enum KernelRequest {
    /// A system call. Its memory starts with the call's number and six arguments.
    Own(Vec<u8>),
    /// A system call in the child that is being prepared.
    InChild(Vec<u8>),
    /// To become a process.
    Attach,
    /// The monotonic clock, for a reading that a rerun is not given.
    Clock,
}

impl KernelRequest {
    /// Returns `None` for any other use of `call`.
    pub fn parse(call: &[u8]) -> Option<Self> {
        match call.split_first()? {
            (1, memory) => Some(Self::Own(memory.into())),
            (2, memory) => Some(Self::InChild(memory.into())),
            (3, _) => Some(Self::Attach),
            (4, _) => Some(Self::Clock),
            _ => None,
        }
    }
}

impl Host {
    /// Returns the answer. That of a system call is its memory, with the result in place of the
    /// number, or nothing if the interpreter is not a process.
    pub(in crate::host) async fn ask_kernel(&mut self, request: KernelRequest) -> Result<Vec<u8>> {
        let (mut bytes, is_own) = match request {
            KernelRequest::Clock => {
                return Ok(self.read_clock(Source::Monotonic).to_le_bytes().into());
            }
            KernelRequest::Attach if self.process.is_none() => {
                return self.attach().map(|()| vec![]);
            }
            KernelRequest::Own(bytes) if self.process.is_some() => (bytes, true),
            KernelRequest::InChild(bytes) if self.process.is_some() => (bytes, false),
            _ => return Ok(Vec::new()),
        };
        let mut memory = ProcessMemory(&mut bytes);
        let call = parse_call(memory.0).ok_or(wasmtime_wasi::p1::types::Errno::Inval)?;
        let result = match &mut self.process {
            _ if !is_own && !CHILDS_CALLS.contains(&call.number) => Err(call.unknown()),
            Some(attached) if !is_own => attached.call_in_child(&mut memory, call).await,
            _ if OTHER_CALLS.contains(&call.number) => self.syscall(&mut memory, call).await,
            _ if DESCRIPTOR_CALLS.contains(&call.number) => {
                self.call_on_table(&mut memory, call).await?
            }
            _ => Err(call.unknown()),
        };
        if self.process.as_ref().is_some_and(|attached| attached.has_executed()) {
            return Err(wasmtime_wasi::p1::types::Error::trap(Halt::Exit(0).into()));
        }
        let result = match result.map_err(kernel::Error::without_restart) {
            Ok(value) => value.cast_signed(),
            Err(kernel::Error::Errno(errno)) => -i64::from(errno.raw_os_error()),
            Err(other) => return Err(from_kernel(other)),
        };
        bytes[..size_of::<i64>()].copy_from_slice(&result.to_le_bytes());
        Ok(bytes)
    }

    /// Makes a system call that must see all of the descriptors, and may change them.
    pub(super) async fn call_on_table(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        call: Call,
    ) -> Result<kernel::Result<u64>> {
        self.hand_over()?;
        let result = self.syscall(memory, call).await;
        self.mirror();
        Ok(result)
    }

    /// Makes a system call in the interpreter's process, which the parent's interrupt reaches as
    /// `SIGINT` meanwhile.
    pub(super) async fn syscall(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        call: Call,
    ) -> kernel::Result<u64> {
        let attached = self.process.as_mut().ok_or(Errno::BADF)?;
        let folder = &self.descriptors.get(ROOT_FD.into())?.trail;
        let interrupt = &self.tree.link.interrupt;
        let signals = attached.process.signals.clone();
        let pass_interrupt = async {
            interrupt.pending().await;
            interrupt.take();
            signals.raise(libc::SIGINT);
            // The handler's exception would lose the status of a child that the same interrupt ends.
            if call.number == libc::SYS_wait4 && signals.has_caught() {
                return Err(kernel::Error::Interrupted);
            }
            pending().await
        };
        tokio::select! {
            biased;
            result = pass_interrupt => result,
            result = attached.call(memory, call, folder) => result,
        }
    }
}

fn parse_call(memory: &[u8]) -> Option<Call> {
    let [number, arguments @ ..] = *memory.as_chunks().0.first_chunk::<7>()?;
    Some(Call { number: i64::from_le_bytes(number), arguments: arguments.map(u64::from_le_bytes) })
}
