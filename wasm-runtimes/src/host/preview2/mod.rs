//! WASI preview 2. Files and streams are handles to the descriptors of preview 1; all the rest is
//! wasmtime-wasi's own, with every use of a socket refused.

mod files;
mod streams;

use std::sync::Arc;

use tokio::sync::mpsc;
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable, ResourceTableError};
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::clocks::{WasiClocks, WasiClocksView};
use wasmtime_wasi::p1::types::{Errno, Error, Fd};
use wasmtime_wasi::p2::FsError;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, ErrorCode};
use wasmtime_wasi::p2::bindings::{cli, clocks, filesystem, io, random, sockets};
use wasmtime_wasi::random::{WasiRandom, WasiRandomView};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsView};
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::Command;

/// The packages that `wasi:cli/command` imports.
pub const PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// Returns a linker with all that `wasi:cli/command` imports.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Command>> {
    let mut linker = Linker::new(engine);
    macro_rules! add {
        ($data:ty, $get:expr, $package:ident: $($interface:ident),+) => {
            $($package::$interface::add_to_linker::<Command, $data>(&mut linker, $get)?;)+
        };
    }
    add!(HasSelf<Command>, |command| command, filesystem: preopens, types);
    add!(HasSelf<Command>, |command| command, cli: stdin, stdout, stderr);
    add!(HasSelf<ResourceTable>, Command::table, io: error, poll);
    add!(WasiCli, Command::cli, cli: environment, exit, terminal_input, terminal_output);
    add!(WasiCli, Command::cli, cli: terminal_stdin, terminal_stdout, terminal_stderr);
    add!(WasiClocks, Command::clocks, clocks: monotonic_clock, wall_clock);
    add!(WasiRandom, Command::random, random: random, insecure, insecure_seed);
    add!(WasiSockets, Command::sockets, sockets: instance_network, ip_name_lookup);
    add!(WasiSockets, Command::sockets, sockets: tcp, tcp_create_socket, udp, udp_create_socket);
    let options = Default::default();
    sockets::network::add_to_linker::<_, WasiSockets>(&mut linker, &options, Command::sockets)?;
    streams::add_to_linker(&mut linker)?;
    Ok(linker)
}

impl WasiView for Command {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.host.wasi.ctx()
    }
}

/// A descriptor, which a stream or a listing may hold after its own handle has gone.
struct File {
    fd: Fd,
    /// The flags that it was opened with. Only `get-flags` reads them, since no write needs syncing.
    flags: DescriptorFlags,
    /// Where the descriptor goes to be closed. `None` for a preopen, which can be asked for again.
    closing: Option<mpsc::UnboundedSender<Fd>>,
}

impl File {
    fn lasting(fd: Fd) -> Arc<Self> {
        Arc::new(Self { fd, flags: DescriptorFlags::empty(), closing: None })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let Some(closing) = &self.closing {
            let _ = closing.send(self.fd);
        }
    }
}

/// The descriptors that nothing holds. Closing one may have to wait, which a drop cannot.
pub struct Closing {
    sender: mpsc::UnboundedSender<Fd>,
    receiver: mpsc::UnboundedReceiver<Fd>,
}

impl Closing {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver }
    }
}

/// The bindings name wasmtime-wasi's types in their handles, and the table holds rung's.
impl Command {
    pub fn table(&mut self) -> &mut ResourceTable {
        self.ctx().table
    }

    fn insert_resource<T: 'static>(
        &mut self,
        own: impl Send + 'static,
    ) -> Result<Resource<T>, ResourceTableError> {
        Ok(Resource::new_own(self.table().push(own)?.rep()))
    }

    fn resource<Own: 'static>(&mut self, handle: u32) -> Result<&mut Own, ResourceTableError> {
        self.table().get_mut(&Resource::new_own(handle))
    }

    fn remove_resource<Own: 'static>(&mut self, handle: u32) -> wasmtime::Result<()> {
        Ok(self.table().delete::<Own>(Resource::new_own(handle)).map(drop)?)
    }

    /// Closes the descriptors that nothing holds. It must come before whatever needs a free
    /// descriptor, or the room that a removed file took.
    async fn close_dropped(&mut self) -> super::Result<()> {
        while let Ok(fd) = self.closing.receiver.try_recv() {
            self.host.close(fd).await?;
        }
        Ok(())
    }
}

/// Translates an error of preview 1 to preview 2.
fn translate(error: Error) -> FsError {
    let errno = match error.downcast() {
        Ok(errno) => errno,
        Err(trap) => return FsError::trap(trap),
    };
    FsError::from(match errno {
        Errno::Acces => ErrorCode::Access,
        Errno::Badf => ErrorCode::BadDescriptor,
        Errno::Busy => ErrorCode::Busy,
        Errno::Exist => ErrorCode::Exist,
        Errno::Fbig => ErrorCode::FileTooLarge,
        Errno::Inval => ErrorCode::Invalid,
        Errno::Isdir => ErrorCode::IsDirectory,
        Errno::Loop => ErrorCode::Loop,
        // There is no word for too many open files.
        Errno::Mfile => ErrorCode::InsufficientMemory,
        Errno::Nametoolong => ErrorCode::NameTooLong,
        Errno::Noent => ErrorCode::NoEntry,
        Errno::Nospc => ErrorCode::InsufficientSpace,
        Errno::Notdir => ErrorCode::NotDirectory,
        Errno::Notempty => ErrorCode::NotEmpty,
        Errno::Overflow => ErrorCode::Overflow,
        Errno::Perm => ErrorCode::NotPermitted,
        Errno::Rofs => ErrorCode::ReadOnly,
        Errno::Spipe => ErrorCode::InvalidSeek,
        Errno::Xdev => ErrorCode::CrossDevice,
        _ => ErrorCode::Io,
    })
}
