//! The process that runs one program once.

use std::fs::File;
use std::future::poll_fn;
use std::os::unix::net::UnixStream;
use std::pin::pin;

use memmap2::Mmap;
use rung_wire::{Channel, Ending, Exit, FromGuest, MAX_CHUNK, Program, Setup, Stream, ToGuest};
use wasmtime::component::Component;
use wasmtime::{
    Engine, Module, Precompiled, Result, Store, Trap, UpdateDeadline, WasmBacktrace, bail,
};
use wasmtime_wasi::I32Exit;

use super::{Compiled, Linked};
use crate::WorkerError;
use crate::host::{Command, Halt, ParentLink};
use crate::relay::{forward, listen, queue_all};
use crate::ticker::Ticker;

/// A component's handles, and what the host keeps for them.
const MAX_HANDLES: usize = 8192;
/// The bytes that one call may copy out of the program's memory.
const MAX_COPY: usize = 64 << 20;
/// The status of a program that aborts on Linux.
const TRAPPED: u8 = 134;
const SIGINT: u8 = 2;

/// Serves one stream of the parent's, on which [`Program::Command`] gives the arguments.
///
/// `native` is from [`compile`](super::compile), and may take this process over as it is loaded.
pub fn serve(native: File, parent: UnixStream) -> std::result::Result<(), WorkerError> {
    let engine = super::engine().map_err(WorkerError::Load)?;
    let linked = load(&engine, native).map_err(WorkerError::Load)?;
    parent.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (_channel, mut incoming) = Channel::guest(tokio::net::UnixStream::from_std(parent)?, 1);
        if let Some(stream) = incoming.recv().await {
            serve_stream(&engine, &linked, stream).await.map_err(WorkerError::Load)?;
        }
        Ok(())
    })
}

fn load(engine: &Engine, native: File) -> Result<Linked> {
    // SAFETY: cache entries are never changed once they are in place.
    let bytes = unsafe { Mmap::map(&native) }?;
    // SAFETY: if the compiler was taken over, this is not sound. The process is then the program's,
    // and has nothing that the program was not given.
    let compiled = unsafe {
        match Engine::detect_precompiled(&bytes) {
            Some(Precompiled::Component) => {
                Compiled::Component(Component::deserialize(engine, &bytes)?)
            }
            _ => Compiled::Module(Module::deserialize_open_file(engine, native)?),
        }
    };
    Ok(compiled.link(engine)?)
}

async fn serve_stream(engine: &Engine, linked: &Linked, stream: Stream) -> Result<()> {
    let (mut sender, mut receiver) = rung_wire::split(stream);
    let Some(ToGuest::Open(setup)) = receiver.receive().await? else { bail!("it was not set up") };
    sender.send(&FromGuest::Ready).await?;
    let Some(ToGuest::Run(Program::Command(words))) = receiver.receive().await? else {
        bail!("it was given no arguments");
    };
    let arguments: Vec<_> = words.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
    let (link, mut outgoing, to_instance) = ParentLink::new();
    let mut store = new_store(engine, Command::new(&setup, &arguments, link)?);
    let cpu = store.data().host.cpu.clone();
    let ticker = Ticker::start(engine.clone())?;
    let ended = {
        let _running = ticker.run();
        let mut running = pin!(run(linked, &mut store, &setup));
        tokio::select! {
            biased;
            () = listen(&mut receiver, &to_instance, || cpu.used(), || ()) => Ok(Ending::Stopped),
            () = to_instance.interrupted() => Ok(Ending::Signal(SIGINT)),
            ended = poll_fn(|context| cpu.measure(|| running.as_mut().poll(context))) => ended,
            error = forward(&mut outgoing, &mut sender) => return Err(error.into()),
        }
    };
    queue_all(None, &mut outgoing, &mut sender)?;
    let memory = &store.data().limits.0;
    let mut report = if memory.was_refused() { record("out_of_memory", "") } else { String::new() };
    let ending = match ended.or_else(exit_status) {
        Ok(ending) => ending,
        Err(_) if memory.was_refused() => Ending::OutOfMemory,
        Err(error) => {
            let [name, message, traceback] = describe(&error);
            report += &record("error_name", &name);
            report += &record("error_message", &message);
            report += &record("error_traceback", &traceback);
            sender.queue(&FromGuest::Stderr(traceback.into()))?;
            Ending::Code(TRAPPED)
        }
    };
    for piece in report.as_bytes().chunks(MAX_CHUNK) {
        sender.queue(&FromGuest::Report(piece.into()))?;
    }
    let exit = Exit { ending, cpu: cpu.used(), peak_memory: memory.peak() };
    sender.send(&FromGuest::Ended(exit)).await?;
    // The parent may still be answering requests, and would take a closed stream for a crash.
    while let Ok(Some(_)) = receiver.receive().await {}
    Ok(())
}

fn new_store(engine: &Engine, mut command: Command) -> Store<Command> {
    command.table().set_max_capacity(MAX_HANDLES);
    let mut store = Store::new(engine, command);
    store.limiter(|command| &mut command.limits);
    store.set_max_component_handles(MAX_HANDLES);
    store.set_hostcall_fuel(MAX_COPY);
    store.set_epoch_deadline(1);
    // Tokio's own yield also polls the channel, which is how a busy loop gets the parent's messages.
    store.epoch_deadline_callback(|_| {
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store
}

async fn run(linked: &Linked, store: &mut Store<Command>, setup: &Setup) -> Result<Ending> {
    if let Err(error) = store.data_mut().preopen(setup).await {
        return Ok(Ending::Failed(format!("{error:#}")));
    }
    let is_ok = match linked {
        Linked::Module(module) => {
            let instance = module.instantiate_async(&mut *store).await?;
            let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
            start.call_async(store, ()).await.map(|()| true)?
        }
        Linked::Component(component) => {
            let instance = component.instantiate_async(&mut *store).await?;
            instance.wasi_cli_run().call_run(store).await?.is_ok()
        }
    };
    Ok(Ending::Code((!is_ok).into()))
}

/// Both previews exit by unwinding.
fn exit_status(error: wasmtime::Error) -> Result<Ending> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Halt::Exit(status)), _) => Ok(Ending::Code(*status)),
        (_, Some(I32Exit(status))) => Ok(Ending::Code(status.to_le_bytes()[0])),
        _ => Err(error),
    }
}

/// A trap's name, message and traceback. One from a call to the host has no name of its own.
fn describe(error: &wasmtime::Error) -> [String; 3] {
    let name = error.downcast_ref::<Trap>().map_or("Trap".into(), |trap| format!("{trap:?}"));
    let message = format!("{:.500}", error.root_cause().to_string());
    let mut traceback = format!("{name}: {message}\n");
    for frame in error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames) {
        traceback += &match frame.func_name() {
            Some(function) => format!("    at {function:.200}\n"),
            None => format!("    at function {}\n", frame.func_index()),
        };
    }
    [name, message, traceback]
}

/// In the format of the cell runner's reports.
fn record(key: &str, value: &str) -> String {
    format!("{key} {}\n{value}", value.len())
}
