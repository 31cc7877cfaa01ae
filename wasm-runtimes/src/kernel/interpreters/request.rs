//! What an interpreter is told of its process. `python/rung_wasm/command.py` and `js/lib/command.js`
//! read it.

use std::collections::HashSet;

use rung_wire::Setup;
use rung_wire::layout::SOFT_OPEN_FILES;

use crate::host::record;
use crate::host::tree::{Device, Node};
use crate::kernel::signals::MAX_SIGNAL;
use crate::kernel::{Call, Error, Image, Process, ProcessMemory, Result};

/// Linux's limit on a path, with its NUL.
const MAX_PATH: usize = 4096;
/// The descriptors with which either interpreter is sure to start on Linux.
const MIN_OPEN_FILES: u32 = 32;
/// The milliseconds of processor time after which node's compiler is worth a climb, as in a script.
const PATIENCE: &[u8] = b"3000";

/// Returns the job's set-up with a process's variables, and its limit on open files.
pub fn setup(process: &Process, environment: &[Vec<u8>]) -> Result<Setup> {
    let mut names = HashSet::new();
    let mut env = Vec::new();
    for variable in environment {
        let pair = str::from_utf8(variable).ok().and_then(|text| text.split_once('='));
        let (name, value) = pair
            .filter(|(name, _)| !name.is_empty() && names.insert(*name))
            .ok_or_else(|| Error::unsupported("an interpreter with these variables"))?;
        env.push((name.into(), value.into()));
    }
    let open_files = (u32::try_from(process.limits.open_files()).ok())
        .filter(|limit| (MIN_OPEN_FILES..=SOFT_OPEN_FILES).contains(limit))
        .ok_or_else(|| Error::unsupported("an interpreter with this limit on open files"))?;
    let job = &process.kernel.setup;
    Ok(Setup {
        env,
        memory: job.memory,
        open_files,
        mounts: job.mounts.clone(),
        ..Setup::default()
    })
}

/// Returns the request that runs `image`.
pub async fn request(process: &mut Process, image: &Image) -> Result<Vec<u8>> {
    let mut request = record("action", b"command");
    let mut add = |key, value: &[u8]| request.extend(record(key, value));
    for argument in &image.arguments {
        add("argument", argument);
    }
    add("folder", &working_folder(process).await?);
    add("umask", process.files.umask.to_string().as_bytes());
    add("cpus", process.kernel.cpus.to_string().as_bytes());
    add("patience", PATIENCE);
    for signal in (1..=MAX_SIGNAL).filter(|signal| process.signals.action(*signal).is_ignored()) {
        add("ignored", signal.to_string().as_bytes());
    }
    let input = process.files.describe(0);
    if !(0..3).all(|fd| process.files.is_open(fd)) {
        add("closed_stream", b"");
    } else if input.is_none_or(|input| input.node == Node::Device(Device::Stdin)) {
        add("piped_input", b"");
    }
    Ok(request)
}

async fn working_folder(process: &mut Process) -> Result<Vec<u8>> {
    // The address zero is null.
    let mut buffer = [0; 1 + MAX_PATH];
    let mut memory = ProcessMemory(&mut buffer);
    let call = Call { number: libc::SYS_getcwd, arguments: [1, MAX_PATH as u64, 0, 0, 0, 0] };
    match process.syscall(&mut memory, call).await {
        Ok(size) => Ok(memory.bytes(1, size.saturating_sub(1))?.into()),
        Err(Error::Errno(_)) => Err(Error::unsupported("an interpreter in a removed folder")),
        Err(other) => Err(other),
    }
}
