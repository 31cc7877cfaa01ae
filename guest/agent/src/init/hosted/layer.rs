//! A hosted sandbox's layer: a tar archive of all that the job's user owns.
//!
//! The host only keeps the file. The image's own tar makes and reads it, as that user.

use std::os::fd::AsFd;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, io};

use rung_wire::layout::{HOME, USER_ID};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::error::{Doing, Error, Result};
use crate::program::group_entry::become_user;

pub const FOLDERS: [&str; 2] = ["/usr/local", HOME];
/// The most that an archive holds, and that it unpacks to.
pub const MAX_BYTES: u64 = 16 << 30;

pub fn pack() -> Result<()> {
    let mut tar = Command::new("/usr/bin/tar");
    tar.args(["--create", "--directory=/"]).stdin(Stdio::null()).stdout(archive()?);
    run(tar, "pack the layer")
}

pub fn unpack(into: &str) -> Result<()> {
    for folder in FOLDERS.map(|folder| format!("{into}{folder}")) {
        fs::create_dir_all(&folder)
            .and_then(|()| chown(&folder, Some(USER_ID), Some(USER_ID)))
            .doing(format_args!("create {folder}"))?;
    }
    let mut tar = Command::new("/usr/bin/tar");
    tar.args([
        "--extract",
        "--preserve-permissions",
        "--warning=no-timestamp",
        "--directory",
        into,
    ]);
    tar.stdin(archive()?).stdout(Stdio::null());
    run(tar, "unpack the layer")
}

fn archive() -> Result<Stdio> {
    io::stdout().as_fd().try_clone_to_owned().map(Into::into).doing("open the layer")
}

fn run(mut tar: Command, action: &str) -> Result<()> {
    tar.args(["--file=-", "--blocking-factor=512"]).args(FOLDERS.map(|folder| &folder[1..]));
    let cap = Rlimit { current: Some(MAX_BYTES), maximum: Some(MAX_BYTES) };
    let prepare = move || {
        // It fails only where the limit is lower already.
        let _ = setrlimit(Resource::Fsize, cap);
        Ok(become_user()?)
    };
    // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { tar.pre_exec(prepare) };
    let status = tar.env_clear().status().doing(action)?;
    if status.success() { Ok(()) } else { Err(Error::new(action, format!("tar gave {status}"))) }
}
