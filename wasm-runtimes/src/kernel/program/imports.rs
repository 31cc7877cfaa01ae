//! The functions of the module `linux`, which `wasm-runtimes/shell/libc` calls.

use wasmtime::{Caller, Engine, Linker};

use super::{End, Running, fork};
use crate::host::Climb;
use crate::kernel::exec::read_words;
use crate::kernel::{Call, Errno, Error, ProcessMemory, Result};

const MODULE: &str = "linux";
/// Linux's `ERESTARTSYS`, on which the C library runs the handler and makes the call again.
const RESTART: i64 = -512;
/// The bytes of a program's reason to climb that are read.
const MAX_REASON: u64 = 400;

type Syscall = (i64, u64, u64, u64, u64, u64, u64);

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Running>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap_async(MODULE, "syscall", |mut caller, arguments: Syscall| {
        Box::new(async move {
            let (number, a, b, c, d, e, f) = arguments;
            let (mut memory, running) = split(&mut caller)?;
            let call = Call { number, arguments: [a, b, c, d, e, f] };
            let result = match number {
                libc::SYS_exit | libc::SYS_exit_group => {
                    return Err(running.end(End::Exit(a.to_le_bytes()[0])));
                }
                libc::SYS_execve => match Box::pin(execve(running, &memory, [a, b, c])).await {
                    Ok(end) => return Err(running.end(end)),
                    Err(error) => Err(error),
                },
                _ => running.process.syscall(&mut memory, call).await,
            };
            finish(running, &mut memory, result)
        })
    })?;
    linker.func_wrap_async(MODULE, "fork", |mut caller, (list, count): (u64, u64)| {
        Box::new(async move {
            let (mut memory, running) = split(&mut caller)?;
            let result = fork(running, &memory, list, count).await;
            finish(running, &mut memory, result)
        })
    })?;
    linker.func_wrap(MODULE, "arguments", |mut caller: Caller<'_, Running>, address, room| {
        let (mut memory, running) = split(&mut caller)?;
        let result = arguments(running, &mut memory, address, room);
        finish(running, &mut memory, result)
    })?;
    linker.func_wrap(MODULE, "take_signal", |mut caller: Caller<'_, Running>, address| {
        let (mut memory, running) = split(&mut caller)?;
        let result = take_signal(running, &mut memory, address);
        finish(running, &mut memory, result)
    })?;
    linker.func_wrap(MODULE, "climb", climb)?;
    Ok(linker)
}

fn split<'a>(
    caller: &'a mut Caller<'_, Running>,
) -> wasmtime::Result<(ProcessMemory<'a>, &'a mut Running)> {
    let early = || wasmtime::format_err!("a program made a call before it was started");
    let (bytes, running) = caller.data().memory.ok_or_else(early)?.data_and_store_mut(caller);
    Ok((ProcessMemory(bytes), running))
}

/// Turns a call's result into what the C library gets, and tells that of any signal.
fn finish(
    running: &mut Running,
    memory: &mut ProcessMemory<'_>,
    result: Result<u64>,
) -> wasmtime::Result<i64> {
    let negative = |errno: Errno| -i64::from(errno.raw_os_error());
    let value = match result {
        Ok(value) => value.cast_signed(),
        Err(Error::Errno(errno)) => negative(errno),
        Err(Error::Interrupted) => match running.process.signals.next_caught() {
            Some(action) if !action.has_flag(libc::SA_RESTART) => negative(Errno::INTR),
            _ => RESTART,
        },
        Err(error) => return Err(running.end(End::Abandon(error))),
    };
    running.late_turns = 0;
    running.update_signal_word(memory).map_err(|error| running.end(End::Abandon(error)))?;
    Ok(value)
}

async fn execve(
    running: &mut Running,
    memory: &ProcessMemory<'_>,
    [path, arguments, environment]: [u64; 3],
) -> Result<End> {
    let path = memory.path(path)?;
    let arguments = read_words(memory, arguments)?;
    let environment = read_words(memory, environment)?;
    Ok(End::Exec(running.process.prepare_exec(path, arguments, environment).await?))
}

/// Returns the size of the two counts, the program's path, its arguments and its variables. If that
/// is at most `room`, they are written at `address`.
fn arguments(
    running: &Running,
    memory: &mut ProcessMemory<'_>,
    address: u64,
    room: u64,
) -> Result<u64> {
    let image = running.image.as_ref().ok_or(Errno::INVAL)?;
    let strings =
        [&running.system_path].into_iter().chain(&image.arguments).chain(&image.environment);
    let size = 16 + strings.clone().map(|string| string.len() as u64 + 1).sum::<u64>();
    if size <= room {
        memory.write_words(
            address,
            &[image.arguments.len() as u64, image.environment.len() as u64],
        )?;
        let mut next = address + 16;
        for string in strings {
            memory.write(next, string)?;
            next += string.len() as u64;
            memory.write(next, &[0])?;
            next += 1;
        }
    }
    Ok(size)
}

/// Returns the signal whose handler is to run, or zero. It writes the handler, its flags, the mask
/// to restore and a `siginfo_t` at `address`.
fn take_signal(running: &Running, memory: &mut ProcessMemory<'_>, address: u64) -> Result<u64> {
    let Some(delivery) = running.process.signals.deliver() else { return Ok(0) };
    let words = [delivery.action.handler, delivery.action.flags, delivery.old_mask];
    memory.write_words(address, &words)?;
    memory.write(address + 24, &delivery.info.encode())?;
    Ok(delivery.info.signal.cast_unsigned().into())
}

fn climb(mut caller: Caller<'_, Running>, address: u64, length: u64) -> wasmtime::Result<()> {
    let (memory, running) = split(&mut caller)?;
    let error = match memory.bytes(address, length.min(MAX_REASON)) {
        Ok(reason) => Climb::decode(reason).into(),
        Err(error) => error,
    };
    Err(running.end(End::Abandon(error)))
}
