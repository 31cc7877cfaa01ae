//! A process whose code is one of the shell's modules.
//!
//! A module is a Linux program whose C library reaches the kernel through a few [`imports`]. It
//! exports `memory`, `_start`, `rung_forked` and `rung_signal_word`.

mod imports;

use rung_wire::Need;
use wasmtime::{Instance, Memory, ResourceLimiter, Store, StoreContextMut, Trap, UpdateDeadline};

pub use self::imports::linker;
use super::exec::{needs_linux, short_name};
use super::{Error, Image, Outcome, Process, ProcessMemory, Reservation, Result, scheduler};
use crate::engine::PROGRAM_STACK;
use crate::host::Climb;

/// The turns for which a program may compute while one of its handlers is due. Linux would have
/// interrupted it, and it may be waiting for that.
const MAX_LATE_TURNS: u32 = 40;
/// The bytes that a fork copies before it looks whether its turn is over.
const COPY_PIECE: u64 = 256 << 10;
/// The most ranges that a fork copies.
const MAX_RANGES: u64 = 1024;
const WASM_PAGE: u64 = 64 << 10;

/// The host's side of a program's instance.
pub struct Running {
    process: Process,
    /// The module's number in the [shell](super::Shell).
    index: usize,
    /// The file that was executed.
    system_path: Vec<u8>,
    /// What the program was started with, unless it is a fork.
    image: Option<Image>,
    memory: Option<Memory>,
    signal_word: u64,
    late_turns: u32,
    /// Its memory and its native stack.
    reservation: Reservation,
    /// Why an import has ended the instance.
    end: Option<End>,
}

enum End {
    Exit(u8),
    Exec(Image),
    Abandon(Error),
}

impl Running {
    /// Returns the error that unwinds the instance.
    fn end(&mut self, end: End) -> wasmtime::Error {
        self.end = Some(end);
        wasmtime::Error::msg("the program has ended")
    }

    /// Sets the word that makes the C library ask for signals, if a handler is due, or else clears it.
    fn update_signal_word(&self, memory: &mut ProcessMemory<'_>) -> Result<()> {
        let word = u32::from(self.process.signals.has_caught());
        memory.write(self.signal_word, &word.to_le_bytes())
    }

    /// Returns why the instance stopped on `error`, which no import has caused.
    fn explain(&self, error: &wasmtime::Error) -> Error {
        // What the program does in Linux is the answer, be that a crash or not.
        match error.downcast_ref() {
            Some(Trap::StackOverflow) => {
                Error::needs(Need::Memory, "deep recursion needs a larger stack")
            }
            Some(trap) => {
                Climb::other(format!("{} stopped on a {trap}", short_name(&self.system_path)))
                    .into()
            }
            None => Error::Failed(format!("{error:#}")),
        }
    }
}

impl ResourceLimiter for Running {
    fn memory_growing(&mut self, _: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        match self.reservation.resize((PROGRAM_STACK + to) as u64) {
            Ok(()) => Ok(true),
            Err(error) => Err(self.end(End::Abandon(error))),
        }
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        let error = Error::needs(Need::Memory, "a program needs more memory than wasm can address");
        Err(self.end(End::Abandon(error)))
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}

/// Runs the module with this `index` from its start.
pub async fn run(process: Process, index: usize, mut image: Image) -> Result<Outcome> {
    let system_path = std::mem::take(&mut image.system_path);
    let mut program = Program::new(process, index, system_path).await?;
    program.store.data_mut().image = Some(image);
    program.call("_start").await
}

/// An instance of one of the shell's modules.
struct Program {
    store: Store<Running>,
    instance: Instance,
    memory: Memory,
}

impl Program {
    async fn new(process: Process, index: usize, system_path: Vec<u8>) -> Result<Self> {
        let kernel = process.kernel.clone();
        let loaded = kernel.shell()?.program(index, &kernel.worker.ticker)?;
        let running = Running {
            process,
            index,
            system_path,
            image: None,
            memory: None,
            signal_word: 0,
            late_turns: 0,
            reservation: kernel.memory.reserve(0)?,
            end: None,
        };
        let mut store = Store::new(loaded.module.module().engine(), running);
        store.limiter(|running| running);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(on_tick);
        let started = async {
            let instance = loaded.module.instantiate_async(&mut store).await?;
            let memory = instance.get_memory(&mut store, "memory");
            let memory = memory.ok_or_else(|| wasmtime::format_err!("a program has no memory"))?;
            let signal_word = match loaded.signal_word.get() {
                Some(address) => *address,
                None => {
                    let ask = instance.get_typed_func::<(), u64>(&mut store, "rung_signal_word")?;
                    let address = ask.call_async(&mut store, ()).await?;
                    *loaded.signal_word.get_or_init(|| address)
                }
            };
            store.data_mut().memory = Some(memory);
            store.data_mut().signal_word = signal_word;
            wasmtime::Result::<_>::Ok((instance, memory))
        };
        match started.await {
            Ok((instance, memory)) => Ok(Self { store, instance, memory }),
            Err(error) => match store.data_mut().end.take() {
                Some(End::Abandon(error)) => Err(error),
                _ => Err(store.data().explain(&error)),
            },
        }
    }

    /// Calls an export that never returns.
    async fn call(self, name: &str) -> Result<Outcome> {
        let Self { mut store, instance, .. } = self;
        let result = match instance.get_typed_func::<(), ()>(&mut store, name) {
            Ok(entry) => entry.call_async(&mut store, ()).await,
            Err(error) => Err(error),
        };
        let mut running = store.into_data();
        match (running.end.take(), result) {
            (Some(End::Exit(status)), _) => Ok(Outcome::Exited(status)),
            (Some(End::Exec(image)), _) => Ok(Outcome::Exec(Box::new((running.process, image)))),
            (Some(End::Abandon(error)), _) => Err(error),
            (None, Err(error)) => Err(running.explain(&error)),
            (None, Ok(())) => Err(needs_linux(&running.system_path)),
        }
    }

    /// Makes the memory as large as `parent`, and copies the `count` ranges that are listed there.
    async fn copy_from(&mut self, parent: &ProcessMemory<'_>, list: u64, count: u64) -> Result<()> {
        if count > MAX_RANGES {
            return Err(Error::unsupported("a fork of scattered memory"));
        }
        let pages =
            (parent.0.len() as u64 / WASM_PAGE).saturating_sub(self.memory.size(&self.store));
        if let Err(error) = self.memory.grow(&mut self.store, pages) {
            return match self.store.data_mut().end.take() {
                Some(End::Abandon(error)) => Err(error),
                _ => Err(self.store.data().explain(&error)),
            };
        }
        let (bytes, running) = self.memory.data_and_store_mut(&mut self.store);
        let mut child = ProcessMemory(bytes);
        for index in 0..count {
            let [mut address, mut length] = parent.words(list.saturating_add(16 * index))?;
            while length > 0 {
                let piece = length.min(COPY_PIECE);
                child.write(address, parent.bytes(address, piece)?)?;
                address += piece;
                length -= piece;
                if running.process.kernel.scheduler.is_turn_over() {
                    scheduler::pass().await;
                }
            }
        }
        running.update_signal_word(&mut child)
    }
}

/// Starts a copy of the `parent`, and returns its process id.
async fn fork(
    parent: &mut Running,
    memory: &ProcessMemory<'_>,
    list: u64,
    count: u64,
) -> Result<u64> {
    let mut child = parent.process.fork()?;
    let pid = child.pid;
    let task = child.take_task();
    let mut program = Program::new(child, parent.index, parent.system_path.clone()).await?;
    program.copy_from(memory, list, count).await?;
    task.run(program.call("rung_forked"));
    Ok(pid.cast_unsigned().into())
}

/// Ends the program's turn, if the tick has come since that began.
fn on_tick(mut store: StoreContextMut<'_, Running>) -> wasmtime::Result<UpdateDeadline> {
    if !store.data().process.kernel.scheduler.is_turn_over() {
        return Ok(UpdateDeadline::Continue(1));
    }
    if let Some(memory) = store.data().memory
        && store.data().process.signals.has_caught()
    {
        let (bytes, running) = memory.data_and_store_mut(&mut store);
        running.late_turns += 1;
        let told = match running.late_turns {
            ..MAX_LATE_TURNS => running.update_signal_word(&mut ProcessMemory(bytes)),
            _ => Err(Error::unsupported("a signal to a program that makes no system call")),
        };
        told.map_err(|error| running.end(End::Abandon(error)))?;
    }
    Ok(UpdateDeadline::YieldCustom(1, Box::pin(scheduler::pass())))
}
