//! The host of a WASI command: a program that knows nothing of rung, and so cannot climb.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rung_wire::Setup;
use rung_wire::layout::WORKSPACE;
use rustix::fs::{MemfdFlags, memfd_create};
use wasmtime::{Engine, Linker};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1;

use super::descriptors::ROOT_FD;
use super::limits::CommandLimits;
use super::paths::At;
use super::preview2::Closing;
use super::{Host, ParentLink, Result};
use crate::pack::{Kind, Pack, Tree};

const DEVICES: [&str; 7] = ["null", "random", "stderr", "stdin", "stdout", "urandom", "zero"];

/// What a command's store holds, in either preview.
pub struct Command {
    pub host: Host,
    pub limits: CommandLimits,
    pub(super) closing: Closing,
}

impl Command {
    pub fn new(setup: &Setup, arguments: &[String], link: ParentLink) -> io::Result<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.args(arguments).envs(&setup.env).initial_cwd(setup.folder());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let host = Host::new(setup, Arc::new(root()?), link);
        let mut host = Host { wasi: wasi.build_p1(), is_command: true, ..host };
        host.tree.has_no_vm = true;
        host.tree.creation_mode = 0o644;
        Ok(Self { host, limits: CommandLimits::new(setup.memory), closing: Closing::new() })
    }

    /// Returns a linker with all of preview 1, and none of the `rung` module.
    pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        wasi_snapshot_preview1::add_to_linker(&mut linker, |command: &mut Self| &mut command.host)?;
        Ok(linker)
    }

    /// Opens the folders that the program starts with.
    ///
    /// wasi-libc starts in `/`, so it cannot tell `a` from `/a`: the working directory has to be
    /// called `/`. Each other name takes that entry of it out of reach, so one that it has is spared.
    pub async fn preopen(&mut self, setup: &Setup) -> wasmtime::Result<()> {
        let host = &mut self.host;
        let working = host.preopen("/", WORKSPACE).await?;
        host.preopen(WORKSPACE, WORKSPACE).await?;
        let mounts = setup.mounts.iter().map(|mount| (&mount.path[..], true));
        for (path, is_mount) in [("/tmp", false), ("/dev", false)].into_iter().chain(mounts) {
            let name = path.split('/').nth(1).unwrap_or_default();
            let top = format!("/{name}");
            if host.preopens.iter().any(|(_, known)| *known == top) {
                continue;
            }
            let entry = host.find(&At { directory: working, path: name.into() }, false).await;
            let is_taken = entry.is_ok_and(|found| found.node.is_some());
            if !is_taken {
                host.preopen(&top, &top).await?;
            } else if is_mount {
                host.preopen(path, path).await?;
            }
        }
        Ok(())
    }
}

impl Host {
    /// Opens a folder for the program. No permission is checked, so that a folder which the job
    /// cannot read does not stop it.
    async fn preopen(&mut self, name: &str, path: &str) -> Result<Fd> {
        let at = At { directory: ROOT_FD.into(), path: path.into() };
        let fd = self.open(&at, true, Oflags::DIRECTORY, Rights::empty(), Fdflags::empty()).await;
        let fd = fd.map_err(|error| error.context(format!("cannot open {path}")))?;
        self.descriptors.get(fd)?.readable = true;
        self.preopens.push((fd, name.into()));
        Ok(fd)
    }

    pub(super) fn preopen_name(&self, fd: Fd) -> Result<&str> {
        Ok(self
            .preopens
            .iter()
            .find(|preopen| preopen.0 == fd)
            .map(|preopen| &preopen.1)
            .ok_or(Errno::Badf)?)
    }
}

/// Returns the pack of all that a command sees beside the mounts.
fn root() -> io::Result<Pack> {
    let mut tree = Tree::empty();
    tree.set(WORKSPACE, Kind::Workspace, b"");
    tree.set("/tmp", Kind::Tmp, b"");
    tree.set("/dev", Kind::Folder, b"");
    for name in DEVICES {
        tree.set(&format!("/dev/{name}"), Kind::Device, b"");
    }
    let mut file = File::from(memfd_create("root", MemfdFlags::CLOEXEC)?);
    file.write_all(&tree.to_bytes()?)?;
    Pack::map(&file, &[])
}
