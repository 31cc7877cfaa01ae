//! Starts an interpreter once, and keeps its memory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_store::{Build, PathContext, Result};
use rung_wire::{FromGuest, Setup, ToGuest, file::Errno, layout::ENVIRONMENT};
use wasmtime::{Engine, Module, bail};

use crate::host::{Host, Link};
use crate::linked::Linked;
use crate::native::failed;
use crate::pack::{Pack, Tree};
use crate::{engine, split};

/// The Rust code that shapes every snapshot.
pub const BUILDERS: [&str; 2] = [include_str!("pack/tree.rs"), include_str!("snapshot.rs")];

/// Writes `tree` to `path` as a pack.
pub fn pack(build: &Build<'_>, tree: &Tree, path: &Path) -> Result<Pack> {
    build.write(path, tree.to_bytes().at("write", path)?)?;
    File::open(path).and_then(|file| Pack::map(&file, None)).at("open", path)
}

/// The memory of the native `code`, once it has started from `data` on the files of `pack`.
pub fn take(build: &Build<'_>, code: PathBuf, data: &Path, pack: Pack) -> Result<Vec<u8>> {
    let data = fs::read(data).at("read", data)?;
    build.compute(move || initialize(&code, &data, pack))?.map_err(failed)
}

fn initialize(code: &Path, data: &[u8], pack: Pack) -> wasmtime::Result<Vec<u8>> {
    let engine = Engine::new(&engine::config()?)?;
    // SAFETY: the file is wasmtime's own output, from a cache that only this user can write and
    // whose entries are never changed.
    let code = unsafe { Module::deserialize_file(&engine, code) }?;
    let interpreter = Linked::new(code, Module::new(&engine, split::holding(data)?)?)?;

    let env = ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let setup = Setup { env, memory: 1 << 30, pids: 1, ..Setup::default() };
    let (link, mut said, ear) = Link::new();
    let mut store = Host::new(&setup, Arc::new(pack), link).into_store(&engine);
    store.data_mut().hide_the_vm();
    let start = async {
        let (instance, memory) = interpreter.instantiate(&mut store).await?;
        for name in ["_initialize", "rung_initialize"] {
            instance.get_typed_func::<(), ()>(&mut store, name)?.call_async(&mut store, ()).await?;
        }
        Ok(memory.data(&store).to_vec())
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
