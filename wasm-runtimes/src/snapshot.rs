//! Starts an interpreter once, and keeps its memory.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rung_wire::file::{self, Attr, Errno, Reply, Request, Timestamp};
use rung_wire::{FromGuest, Setup, ToGuest, layout::ENVIRONMENT};
use wasmtime::{Engine, Module, bail, ensure};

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
    Ok(run(native_code, memory, Pack::map(pack, &[]), None)?)
}

/// Has a Python whose `memory` is a snapshot import the top-level `libraries` and hide them, and
/// returns its memory then. It sees the files of `pack` and `environment` as a job does, so an
/// import that would climb is an error.
pub fn load_stack(
    native_code: File,
    memory: &[u8],
    pack: &File,
    environment: File,
    libraries: &[&str],
) -> Result<Vec<u8>, PrepareError> {
    let modules = libraries.iter().map(|library| ("module", *library));
    let records = [("action", "load_stack")].into_iter().chain(modules);
    let request = records.map(|(key, value)| format!("{key} {}\n{value}", value.len())).collect();
    Ok(run(native_code, memory, Pack::map(pack, &[environment]), Some(request))?)
}

/// Serves `request`, or with none starts the interpreter.
fn run(
    code: File,
    memory: &[u8],
    pack: io::Result<Pack>,
    request: Option<String>,
) -> wasmtime::Result<Vec<u8>> {
    let engine = Engine::new(&engine::config()?)?;
    // SAFETY: the file is wasmtime's own output, from a cache that only this user can write and
    // whose entries are never changed.
    let code = unsafe { Module::deserialize_open_file(&engine, code) }?;
    let interpreter = Linked::new(code, Module::new(&engine, split::memory_module(memory)?)?)?;

    let env = ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let setup = Setup { env, memory: 1 << 30, pids: 1, ..Setup::default() };
    let (link, mut outgoing, to_instance) = ParentLink::new();
    let mut store = Host::new(&setup, Arc::new(pack?), link).into_store(&engine);
    let has_workspace = request.is_some();
    let start = async {
        let (instance, memory) = interpreter.instantiate(&mut store).await?;
        if let Some(request) = request {
            let size = u32::try_from(request.len())?;
            store.data_mut().linear_memory = Some(memory);
            store.data_mut().begin(request.into_bytes(), Arc::default());
            let serve = instance.get_typed_func::<u32, u32>(&mut store, "rung_run")?;
            ensure!(serve.call_async(&mut store, size).await? == 0, "the request failed");
        } else {
            store.data_mut().treat_vm_files_as_absent();
            for name in ["_initialize", "rung_initialize"] {
                let step = instance.get_typed_func::<(), ()>(&mut store, name)?;
                step.call_async(&mut store, ()).await?;
            }
        }
        Ok(memory.data(&store).to_vec())
    };

    let mut output = Vec::new();
    let listen = async {
        loop {
            match outgoing.recv().await {
                Some(FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes)) => output.extend(bytes),
                Some(FromGuest::File(request)) if has_workspace => {
                    to_instance.deliver(ToGuest::File(in_empty_workspace(&request)));
                }
                Some(FromGuest::File(_)) => {
                    to_instance.deliver(ToGuest::File(Err(Errno::NotFound)));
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

/// Answers for a workspace that has nothing in it, and takes nothing.
fn in_empty_workspace(request: &Request) -> file::Result {
    match *request {
        Request::GetAttr(node) => Ok(Reply::Attr(Attr {
            node,
            root: node,
            kind: file::Kind::Directory,
            mode: 0o755,
            links: 2,
            size: 0,
            accessed: Timestamp(0),
            modified: Timestamp(0),
            changed: Timestamp(0),
        })),
        Request::Open(_) | Request::Close(_) => Ok(Reply::Done),
        Request::List { .. } => Ok(Reply::Entries(Vec::new())),
        Request::Lookup(_) | Request::LookupAny { .. } => Err(Errno::NotFound),
        _ => Err(Errno::ReadOnly),
    }
}
