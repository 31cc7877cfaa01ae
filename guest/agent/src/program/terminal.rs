//! A pseudo-terminal for a program that asks for one.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::process::Command;

use rung_wire::layout::USER_ID;
use rung_wire::{FromGuest, Window};
use rustix::fs::Mode;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::spawn::Ends;

/// Makes a new terminal the command's three standard streams.
pub fn attach(command: &mut Command, window: Window) -> io::Result<Ends> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    resize(&master, window)?;
    // gVisor gives the other side only by its name.
    let by_name = |_| rustix::fs::open(ptsname(&master, [])?, flags.into(), Mode::empty());
    let device = ioctl_tiocgptpeer(&master, flags).or_else(by_name)?;
    fchown(&device, Some(USER_ID), None)?;
    command.stdin(device.try_clone()?).stdout(device.try_clone()?).stderr(device);
    Ok(Ends {
        stdin: master.try_clone()?,
        outputs: vec![(master.try_clone()?, FromGuest::Stdout)],
        requests: None,
        terminal: Some(master),
    })
}

pub fn resize(master: &OwnedFd, Window { rows, columns }: Window) -> io::Result<()> {
    Ok(tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}
