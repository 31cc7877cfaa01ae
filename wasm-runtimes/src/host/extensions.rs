//! The `rung` module's functions. `python/c/host.h` describes each one.

use rung_wire::file::{AttrChange, Timestamp};
use rung_wire::{FromGuest, MAX_CALL, MAX_CHUNK};
use wasmtime::{Caller, Extern, Linker, Result, format_err};
use wasmtime_wasi::p1::types;
use wiggle::GuestMemory;

use super::climb::MAX_MESSAGE;
use super::process::KernelRequest;
use super::readings::Source;
use super::search::Search;
use super::wasi::CHUNK;
use super::{Climb, Halt, Host};

const MODULE: &str = "rung";

pub fn add_to_linker(linker: &mut Linker<Host>) -> Result<()> {
    linker.func_wrap(MODULE, "read_request", |mut caller: Caller<'_, Host>, start: u32| {
        let request = std::mem::take(&mut caller.data_mut().request);
        bytes(&mut caller, start, u32::try_from(request.len())?)?.copy_from_slice(&request);
        Ok(())
    })?;
    linker.func_wrap_async(MODULE, "report", |mut caller, (start, size): (u32, u32)| {
        Box::new(async move {
            for offset in (0..size as usize).step_by(MAX_CHUNK) {
                let rest = &bytes(&mut caller, start, size)?[offset..];
                let piece = FromGuest::Report(rest[..rest.len().min(MAX_CHUNK)].into());
                caller.data_mut().tree.link.send(piece).await?;
            }
            Ok(())
        })
    })?;
    linker.func_wrap_async(MODULE, "call", |mut caller, (start, size): (u32, u32)| {
        Box::new(async move {
            wasmtime::ensure!(size as usize <= MAX_CALL, "a call to a tool is too long");
            let request = bytes(&mut caller, start, size)?.to_vec();
            let host = caller.data_mut();
            let answer = if let Some(search) = Search::parse(&request) {
                Some(vec![host.may_find(search).await.map_err(into_trap)?.into()])
            } else if let Some(request) = KernelRequest::parse(&request) {
                Some(host.ask_kernel(request).await.map_err(into_trap)?)
            } else {
                host.tree.link.call(request).await?
            };
            let size = answer.as_ref().map_or(Ok(-1), |answer| i32::try_from(answer.len()))?;
            let (memory, host) = memory(&mut caller)?;
            host.request = answer.unwrap_or_default();
            host.deliver_interrupt(&mut GuestMemory::Unshared(memory));
            Ok(size)
        })
    })?;
    linker.func_wrap(MODULE, "climb", |mut caller: Caller<'_, Host>, start: u32, size: u32| {
        let climb = Climb::decode(bytes(&mut caller, start, size.min(MAX_MESSAGE))?);
        Result::<()>::Err(Halt::Climb(climb).into())
    })?;
    add_readings(linker)?;
    add_modes(linker)?;
    add_times(linker)?;
    add_folders(linker)
}

fn add_readings(linker: &mut Linker<Host>) -> Result<()> {
    linker.func_wrap(MODULE, "read_clock", |mut caller: Caller<'_, Host>, clock: u32| {
        let clock = [Source::Wall, Source::Monotonic, Source::Processor][clock.min(2) as usize];
        caller.data_mut().read_recorded_clock(clock)
    })?;
    linker.func_wrap_async(MODULE, "read_entropy", |mut caller, (start, size): (u32, u32)| {
        Box::new(async move {
            let (buffer, host) = with_host(&mut caller, start, size)?;
            for piece in buffer.chunks_mut(MAX_CHUNK) {
                host.read_recorded_entropy(piece)?;
                tokio::task::coop::consume_budget().await;
            }
            Ok(())
        })
    })?;
    linker.func_wrap(MODULE, "note_sleep", |mut caller: Caller<'_, Host>| {
        // A rerun must not skip a sleep during which a child may have been at work.
        if !caller.data().has_had_child() {
            caller.data_mut().readings.keep(Source::Sleep, b".");
        }
    })?;
    linker.func_wrap_async(MODULE, "wait", |mut caller, (nanoseconds,): (i64,)| {
        Box::new(async move {
            let (memory, host) = memory(&mut caller)?;
            let left = host.wait(nanoseconds).await;
            host.deliver_interrupt(&mut GuestMemory::Unshared(memory));
            Ok(left)
        })
    })?;
    Ok(())
}

fn add_modes(linker: &mut Linker<Host>) -> Result<()> {
    linker.func_wrap(MODULE, "last_mode", |caller: Caller<'_, Host>| {
        u32::from(caller.data().tree.last_read.mode)
    })?;
    linker.func_wrap_async(MODULE, "set_last_mode", |mut caller, (mode,): (u32,)| {
        Box::new(async move {
            let host = caller.data_mut();
            let change = AttrChange { mode: Some(permission_bits(mode)), ..AttrChange::default() };
            error_number(host.change(host.tree.last_read.node, change).await)
        })
    })?;
    linker.func_wrap(MODULE, "set_creation_mode", |mut caller: Caller<'_, Host>, mode: u32| {
        caller.data_mut().tree.creation_mode = permission_bits(mode);
    })?;
    Ok(())
}

fn add_times(linker: &mut Linker<Host>) -> Result<()> {
    linker.func_wrap(MODULE, "last_time", |caller: Caller<'_, Host>, which: u32| {
        caller.data().tree.last_read.times[which.min(1) as usize].0
    })?;
    linker.func_wrap_async(MODULE, "set_last_times", |mut caller, times: (i64, i64)| {
        Box::new(async move {
            let host = caller.data_mut();
            let change = AttrChange {
                accessed: Some(Timestamp(times.0)),
                modified: Some(Timestamp(times.1)),
                ..AttrChange::default()
            };
            error_number(host.change(host.tree.last_read.node, change).await)
        })
    })?;
    Ok(())
}

fn add_folders(linker: &mut Linker<Host>) -> Result<()> {
    linker.func_wrap_async(
        MODULE,
        "change_directory",
        |mut caller, (start, size): (u32, u32)| {
            Box::new(async move {
                // What is cut off a path leaves it too long still.
                let path = bytes(&mut caller, start, size.min(CHUNK))?.to_vec();
                error_number(caller.data_mut().change_directory(path).await)
            })
        },
    )?;
    linker.func_wrap_async(MODULE, "duplicate_folder", |mut caller, (fd,): (u32,)| {
        Box::new(async move {
            match caller.data_mut().duplicate_folder(fd.into()).await {
                Ok(copy) => Ok(u32::from(copy).cast_signed()),
                Err(error) => error_number(Err(error)).map(|number| -number),
            }
        })
    })?;
    Ok(())
}

/// Returns WASI's number for an error, or zero. A halt stays an error.
fn error_number(result: super::Result<()>) -> Result<i32> {
    match result {
        Ok(()) => Ok(0),
        Err(error) => error.downcast().map(u16::from).map(i32::from),
    }
}

/// Returns the halt that an error holds, so that whoever runs the instance can tell it.
fn into_trap(error: types::Error) -> wasmtime::Error {
    error.downcast().map_or_else(|trap| trap, |errno| format_err!("a host call failed: {errno}"))
}

fn permission_bits(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}

type MemoryAndHost<'a> = (&'a mut [u8], &'a mut Host);

fn memory<'a>(caller: &'a mut Caller<'_, Host>) -> Result<MemoryAndHost<'a>> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    Ok(memory.ok_or_else(|| format_err!("the module has no memory"))?.data_and_store_mut(caller))
}

fn with_host<'a>(
    caller: &'a mut Caller<'_, Host>,
    start: u32,
    size: u32,
) -> Result<MemoryAndHost<'a>> {
    let (all, host) = memory(caller)?;
    let range = all.get_mut(start as usize..).and_then(|rest| rest.get_mut(..size as usize));
    Ok((range.ok_or(wasmtime::Trap::MemoryOutOfBounds)?, host))
}

fn bytes<'a>(caller: &'a mut Caller<'_, Host>, start: u32, size: u32) -> Result<&'a mut [u8]> {
    with_host(caller, start, size).map(|(bytes, _)| bytes)
}
