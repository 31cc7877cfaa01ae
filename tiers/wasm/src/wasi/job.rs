//! What a WASI program's job may ask for, and what its sandbox is told.

use std::os::unix::ffi::OsStrExt;

use rung_tiers::{Error, Hint, Job, Origin, Program, Result, Script, TierName, Work, command_line};

use super::WasiTier;

/// The first argument of a program that came from no file.
const NAME: &[u8] = b"main.wasm";

/// Refuses a WASI job that is plainly unfit, or that asks for what only another tier has.
pub fn check(job: &Job) -> Result<()> {
    let Work::Wasi(script) = &job.work else { return Ok(()) };
    if script.source.len() as u64 > WasiTier::MAX_PROGRAM.0 {
        let message = format!("the program is over {}", WasiTier::MAX_PROGRAM);
        return Err(Error::denied(message).hint(Hint::ShrinkProgram));
    }
    if !script.source.starts_with(WasiTier::MAGIC) {
        return Err(Error::denied("the program is not a WebAssembly binary")
            .hint("assemble the text format first, with wasm-tools or wat2wasm"));
    }
    if let Some(tier) = job.tier.filter(|tier| *tier != TierName::Wasm) {
        Err(cannot(&format!("run in the {} tier", tier.as_str())).hint(Hint::OmitTier))
    } else if !job.packages.is_empty() {
        Err(cannot("have packages").hint("leave them out"))
    } else if job.template.is_some() {
        Err(cannot("have a template").hint(Hint::OmitTemplate))
    } else if job.tools.as_ref().is_some_and(|tools| !tools.names.is_empty()) {
        Err(cannot("call tools").hint("leave them out"))
    } else if job.terminal.is_some() {
        Err(cannot("have a terminal").hint("leave it out"))
    } else {
        Ok(())
    }
}

fn cannot(what: &str) -> Error {
    Error::unsupported(format!("a WASI program runs only in wasm, and cannot {what}"))
}

/// Returns what a [`WasiTier`]'s sandbox is told to run.
pub fn wasi_program(script: &Script) -> Result<Program> {
    let name = match &script.origin {
        Origin::File(path) => path.as_os_str().as_bytes(),
        Origin::Inline | Origin::Stdin => NAME,
    };
    let arguments = script.args.iter().map(|argument| argument.as_bytes());
    let words = command_line([name].into_iter().chain(arguments))?;
    if words.iter().any(|word| str::from_utf8(word).is_err()) {
        return Err(Error::denied("a WASI program's name and arguments must be UTF-8"));
    }
    Ok(Program::Command(words))
}
