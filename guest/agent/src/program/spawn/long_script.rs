//! Passing a [long script](rung_wire::agent::long_script) to its interpreter.
//!
//! `guest/agent/long_script.c` does the rest, inside the new process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rung_wire::agent::long_script;

const LIBRARY: &str = "/usr/lib/rung/long_script.so";
const PRELOAD: &str = "LD_PRELOAD";
/// Stands in for the script. It is a syntax error in every language, should the library not load.
const PLACEHOLDER: &str = ") rung passes a long script on descriptor ";

/// Returns the command for `words` and `env`, and the file of a long script, which it must inherit.
pub fn command(
    words: &[Vec<u8>],
    env: &[(String, String)],
) -> io::Result<(Command, Option<OwnedFd>)> {
    let mut arguments = words.iter().map(|word| OsStr::from_bytes(word));
    let mut command = Command::new(arguments.next().unwrap_or_default());
    command.env_clear().envs(env.iter().cloned());
    let Some(position) = long_script::position(words) else {
        command.args(arguments);
        return Ok((command, None));
    };
    let mut file = nameless_file()?;
    file.write_all(&words[position])?;
    command.args(arguments.by_ref().take(position - 1));
    command.arg(format!("{PLACEHOLDER}{}", file.as_raw_fd()));
    command.args(arguments.skip(1));
    match env.iter().rfind(|(name, _)| name == PRELOAD) {
        Some((_, libraries)) => command.env(PRELOAD, format!("{LIBRARY}:{libraries}")),
        None => command.env(PRELOAD, LIBRARY),
    };
    Ok((command, Some(file.into())))
}

/// Makes a file in memory. The jail of the `process` tier has no `memfd_create`, and gVisor no `O_TMPFILE`.
fn nameless_file() -> io::Result<File> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let path = format!("/dev/shm/.rung-script-{}", COUNT.fetch_add(1, Relaxed));
    let file = File::create_new(&path)?;
    fs::remove_file(path)?;
    Ok(file)
}
