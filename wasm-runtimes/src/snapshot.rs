//! Starts an interpreter once, snapshots its memory with Wizer, and compiles the result.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use rung_store::{Build, Error, PathContext, Result};
use rung_wire::{FromGuest, Setup, ToGuest, file::Errno, layout::ENVIRONMENT};
use wasmtime::{Engine, Instance, Module, OptLevel, RegallocAlgorithm, Store, Val, bail};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

use crate::engine;
use crate::host::{self, Host, Link};
use crate::pack::{Pack, Tree};

/// The Rust code that shapes every snapshot.
pub const BUILDERS: [&str; 3] =
    [include_str!("engine.rs"), include_str!("pack.rs"), include_str!("snapshot.rs")];
const INITIALIZE: &str = "rung_initialize";

/// Covers wasmtime's version and the processor's level.
pub fn compiler() -> Result<[u8; 8]> {
    let mut compiler = DefaultHasher::new();
    let engine = engine::config().and_then(|config| Engine::new(&config)).map_err(failed)?;
    engine.precompile_compatibility_hash().hash(&mut compiler);
    Ok(compiler.finish().to_le_bytes())
}

/// Writes `tree` to `path` as a pack.
pub fn pack(build: &Build<'_>, tree: &Tree, path: &Path) -> Result<Pack> {
    build.write(path, tree.to_bytes().at("write", path)?)?;
    File::open(path).and_then(|file| Pack::map(&file)).at("open", path)
}

/// The module at `wasm`, once it has started on the files of `pack`.
pub fn take(build: &Build<'_>, wasm: &Path, pack: Pack) -> Result<Vec<u8>> {
    let wasm = fs::read(wasm).at("read", wasm)?;
    build.compute(move || initialize(&wasm, pack))?.map_err(failed)
}

pub fn make_native(build: &Build<'_>, snapshot: Vec<u8>, path: &Path) -> Result<()> {
    build.step("compiling to native code")?;
    let compile = move || Engine::new(&engine::config()?)?.precompile_module(&snapshot);
    build.write(path, build.compute(compile)?.map_err(failed)?)
}

fn failed(error: wasmtime::Error) -> Error {
    Error::Recipe {
        message: format!("cannot prepare the wasm tier: {error:#}"),
        hint: "this is a fault in rung; until it is fixed, use --tier vm".into(),
    }
}

/// Gives `wasm` again, with the memory that it has after [`INITIALIZE`].
fn initialize(wasm: &[u8], pack: Pack) -> wasmtime::Result<Vec<u8>> {
    // This code runs once, so it is compiled in haste, which makes its stack frames huge.
    let mut config = engine::config()?;
    config.cranelift_opt_level(OptLevel::None);
    config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    config.max_wasm_stack(511 << 20).async_stack_size(512 << 20);
    let engine = Engine::new(&config)?;
    let mut wizer = Wizer::new();
    wizer.init_func(INITIALIZE);
    let (context, instrumented) = wizer.instrument(wasm)?;
    let module = Module::new(&engine, instrumented)?;

    let env = ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let setup = Setup { env, memory: 1 << 30, pids: 1, ..Setup::default() };
    let (link, mut said, ear) = Link::new();
    let mut store = Host::new(&setup, Arc::new(pack), link).into_store(&engine);
    store.data_mut().hide_the_vm();
    let start = async {
        let instance = host::linker(&engine)?.instantiate_async(&mut store, &module).await?;
        for name in ["_initialize", INITIALIZE] {
            instance.get_typed_func::<(), ()>(&mut store, name)?.call_async(&mut store, ()).await?;
        }
        wizer.snapshot(&context, &mut Started { store: &mut store, instance }).await
    };

    let mut output = Vec::new();
    let listen = async {
        loop {
            match said.recv().await {
                Some(FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes)) => output.extend(bytes),
                // There is no workspace yet.
                Some(FromGuest::File(_)) => ear.hear(ToGuest::File(Err(Errno::NotFound))),
                other => bail!("start-up must not depend on a job, and asked for {other:?}"),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let result = runtime.block_on(async {
        tokio::select! { result = start => result, result = listen => result }
    });
    while let Ok(FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes)) = said.try_recv() {
        output.extend(bytes);
    }
    result.map_err(|error| error.context(String::from_utf8_lossy(&output).into_owned()))
}

/// Shows Wizer the exports that it added to the module.
struct Started<'a> {
    store: &'a mut Store<Host>,
    instance: Instance,
}

#[expect(clippy::panic, clippy::expect_used, reason = "Wizer's interface has no errors")]
impl InstanceState for Started<'_> {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let global = self.instance.get_global(&mut *self.store, name).expect("Wizer exports it");
        match global.get(&mut *self.store) {
            Val::I32(value) => SnapshotVal::I32(value),
            other => panic!("clang makes only i32 globals, and {name} is {other:?}"),
        }
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        let memory = self.instance.get_memory(&mut *self.store, name).expect("Wizer exports it");
        contents(memory.data(&*self.store));
    }
}
