//! Starts an interpreter once, and keeps its memory.

use std::fs::File;
use std::sync::Arc;

use rung_wire::{FromGuest, Setup, ToGuest, file::Errno, layout::ENVIRONMENT};
use wasmtime::{Engine, Module, bail};

use crate::host::{Host, ParentLink};
use crate::linked::Linked;
use crate::pack::Pack;
use crate::{PrepareError, engine, split};

/// Starts the `native_code` of an interpreter on its first `memory` and the files of `pack`, and
/// returns its memory once it is ready for a request.
pub fn take_snapshot(
    native_code: File,
    memory: &[u8],
    pack: &File,
) -> Result<Vec<u8>, PrepareError> {
    Ok(initialize(native_code, memory, pack)?)
}

fn initialize(code: File, memory: &[u8], pack: &File) -> wasmtime::Result<Vec<u8>> {
    let engine = Engine::new(&engine::config()?)?;
    // SAFETY: the file is wasmtime's own output, from a cache that only this user can write and
    // whose entries are never changed.
    let code = unsafe { Module::deserialize_open_file(&engine, code) }?;
    let interpreter = Linked::new(code, Module::new(&engine, split::memory_module(memory)?)?)?;

    let env = ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let setup = Setup { env, memory: 1 << 30, pids: 1, ..Setup::default() };
    let (link, mut outgoing, to_instance) = ParentLink::new();
    let mut store = Host::new(&setup, Arc::new(Pack::map(pack, &[])?), link).into_store(&engine);
    store.data_mut().treat_vm_files_as_absent();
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
            match outgoing.recv().await {
                Some(FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes)) => output.extend(bytes),
                // There is no workspace yet.
                Some(FromGuest::File(_)) => {
                    to_instance.deliver(ToGuest::File(Err(Errno::NotFound)))
                }
                other => bail!("start-up must not depend on a job, and asked for {other:?}"),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let result = runtime.block_on(async {
        tokio::select! { result = start => result, result = listen => result }
    });
    while let Ok(FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes)) = outgoing.try_recv() {
        output.extend(bytes);
    }
    result.map_err(|error| error.context(String::from_utf8_lossy(&output).into_owned()))
}
