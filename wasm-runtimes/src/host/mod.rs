//! Everything that an instance can call.
//!
//! wasmtime-wasi defines the interface and serves its clocks, entropy and variables. Files and
//! standard streams are rung's own, because they lead to the parent.

mod descriptors;
mod extensions;
mod limits;
mod link;
mod paths;
mod tree;
mod wasi;

use std::sync::Arc;

use rung_wire::Setup;
use wasmtime::{Engine, Linker, Store, UpdateDeadline};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::p1::{WasiP1Ctx, types, wasi_snapshot_preview1};

use self::descriptors::Descriptors;
use self::limits::{CpuClock, MemoryLimit};
pub use self::link::Link;
use self::tree::Tree;
use crate::pack::Pack;

/// A WASI error number for the guest, or a [`Halt`].
type Result<T> = std::result::Result<T, types::Error>;

/// Ends an instance from inside a host call. The guest cannot intercept it.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("exit with status {0}")]
    Exit(u8),
    #[error("{0}")]
    Climb(String),
}

fn climb(reason: String) -> types::Error {
    types::Error::trap(Halt::Climb(reason).into())
}

/// The host's side of one instance.
pub struct Host {
    wasi: WasiP1Ctx,
    tree: Tree,
    descriptors: Descriptors,
    /// What `rung_run` is about to read.
    pub request: Vec<u8>,
    pub memory: MemoryLimit,
    pub cpu: Arc<CpuClock>,
}

impl Host {
    pub fn store(engine: &Engine, setup: &Setup, pack: Arc<Pack>, link: Link) -> Store<Self> {
        let host = Self {
            wasi: WasiCtx::builder().envs(&setup.env).build_p1(),
            tree: Tree::new(pack, link),
            descriptors: Descriptors::new(),
            request: Vec::new(),
            memory: MemoryLimit::new(setup.memory),
            cpu: Arc::default(),
        };
        let mut store = Store::new(engine, host);
        store.limiter(|host| &mut host.memory);
        store.set_epoch_deadline(1);
        // Tokio's own yield also polls the channel, which is how a busy loop hears that it must stop.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }
}

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasi_snapshot_preview1::add_to_linker(&mut linker, |host: &mut Host| host)?;
    extensions::add_to_linker(&mut linker)?;
    Ok(linker)
}
