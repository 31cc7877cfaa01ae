//! Starts the interpreter once, snapshots its memory with Wizer, and compiles the result.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use rung_store::{Build, Error, PathContext, Recipe, Result};
use rung_wire::{FromGuest, Setup, ToGuest, file::Errno, layout::ENVIRONMENT};
use wasmtime::{Engine, Instance, Module, OptLevel, RegallocAlgorithm, Store, Val, bail};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

use super::{MODULE, PACK, SOURCE, compile, layout};
use crate::engine;
use crate::host::{self, Host, Link};
use crate::pack::{Kind, Pack, Tree};

/// Each Python file of the cell runner and of `rung_wasm`, by its path under `/usr/lib/rung`.
const OWN_CODE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/own_code.rs"));
/// The Rust code that shapes the entry.
const BUILDERS: [&str; 4] = [
    include_str!("../engine.rs"),
    include_str!("../pack.rs"),
    include_str!("layout.rs"),
    include_str!("snapshot.rs"),
];
const INITIALIZE: &str = "rung_initialize";

/// Covers wasmtime's version and the processor's level.
pub fn compiler() -> Result<[u8; 8]> {
    let mut compiler = DefaultHasher::new();
    let engine = engine::config().and_then(|config| Engine::new(&config)).map_err(failed)?;
    engine.precompile_compatibility_hash().hash(&mut compiler);
    Ok(compiler.finish().to_le_bytes())
}

pub fn recipe() -> Result<Recipe> {
    let recipe = Recipe::new("python", "the wasm tier", 300)
        .input(compile::recipe().key())
        .input(compiler()?)
        .input(format!("{ENVIRONMENT:?}"));
    let python = OWN_CODE.iter().map(|(_, text)| text);
    Ok(python.chain(&BUILDERS).fold(recipe, Recipe::input))
}

pub fn make(build: &Build<'_>, interpreter: &Path) -> Result<()> {
    build.step("packing the standard library")?;
    let root = interpreter.join("root");
    let mut tree = Tree::read(&root).at("read", &root)?;
    layout::apply(&mut tree);
    for (path, text) in OWN_CODE {
        let path = format!("/usr/lib/rung/{path}");
        tree.set(&path, Kind::File, text.as_bytes());
        tree.set(path.rsplit_once('/').unwrap_or_default().0, Kind::Folder, b"");
    }
    let pack = build.out().join(PACK);
    build.write(&pack, tree.to_bytes().at("write", &pack)?)?;
    let pack = File::open(&pack).and_then(|file| Pack::map(&file)).at("open", &pack)?;

    build.step("starting Python and preloading its modules")?;
    let wasm = interpreter.join("python.wasm");
    let wasm = fs::read(&wasm).at("read", &wasm)?;
    let snapshot = build.compute(move || initialize(&wasm, pack))?.map_err(failed)?;
    build.write(build.out().join(SOURCE), &snapshot)?;
    make_native(build, snapshot)
}

pub fn make_native(build: &Build<'_>, snapshot: Vec<u8>) -> Result<()> {
    build.step("compiling to native code")?;
    let compile = move || Engine::new(&engine::config()?)?.precompile_module(&snapshot);
    build.write(build.out().join(MODULE), build.compute(compile)?.map_err(failed)?)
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
