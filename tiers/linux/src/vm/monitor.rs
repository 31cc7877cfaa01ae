//! The child process that is rung's KVM monitor, and the commands that it takes.
//!
//! A line with a memory file and a state file makes it stop the machine and save it. It answers
//! with an empty line, or with what went wrong. The next line makes it go on.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rung_jail::Profile;
use rung_store::PathContext;
use rung_tiers::{Doing, Error, Result, Role, enter_jail, printable};
use rung_vmm::{Config, Disk, Machine, Ports, Stop};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::control::Control;
use super::spec::{Inherited, SCRATCH};

pub const MONITOR: Role = Role::new(c"rung-monitor", "the VM", main);

/// More than the monitor accepts.
const MAX_STATE: u64 = 64 << 20;

/// In the parent: stops the machine, and saves it to two empty files.
pub async fn save(control: &mut Control, memory: &File, state: &File) -> io::Result<()> {
    control.send("", &[memory.as_fd(), state.as_fd()]).await?;
    match control.receive().await? {
        why if why.is_empty() => Ok(()),
        why => Err(io::Error::other(printable(&why, 500))),
    }
}

/// In the parent: lets the machine run again.
pub async fn continue_running(control: &mut Control) -> io::Result<()> {
    control.send("", &[]).await
}

fn main(arguments: Vec<OsString>) -> Result<()> {
    let given = Inherited::take(arguments)?;
    let disk = |(place, file)| Disk { file, writable: place == SCRATCH };
    let ports = Ports {
        disks: given.disks.into_iter().enumerate().map(disk).collect(),
        channel: given.parent.try_clone().doing("copy the channel")?,
        serial: io::stderr().as_fd().try_clone_to_owned().doing("copy stderr")?.into(),
        control: given.control.try_clone().doing("copy the control socket")?.into(),
    };
    let machine = match given.saved {
        Some([memory, state]) => {
            let mut bytes = Vec::new();
            state.take(MAX_STATE).read_to_end(&mut bytes).doing("read the machine's state")?;
            Machine::restore(memory, &bytes, ports)
        }
        None => Machine::new(Config {
            kernel: File::open(&given.kernel).at("open", &given.kernel)?,
            initramfs: File::open(&given.initramfs).at("open", &given.initramfs)?,
            cmdline: rung_image::COMMAND_LINE.into(),
            memory_bytes: given.memory_mib << 20,
            vcpus: given.cpus,
            ports,
        }),
    };
    let mut machine = machine.map_err(Error::failed)?;
    enter_jail(&given.parent, &Profile::monitor(rung_vmm::JAILED_IOCTLS))?;
    loop {
        match machine.run().map_err(Error::failed)? {
            Stop::Paused
                if save_on_request(&mut machine, &given.control).doing("take a command")? => {}
            Stop::Paused | Stop::ChannelClosed => return Ok(()),
            stop => return Err(Error::failed(stop)),
        }
    }
}

/// Saves the paused machine, and returns whether the parent wants it to go on.
fn save_on_request(machine: &mut Machine, mut control: &UnixStream) -> io::Result<bool> {
    let mut line = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    recvmsg(control, &mut [IoSliceMut::new(&mut line)], &mut extra, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(files)) = extra.drain().next() else {
        return Ok(false);
    };
    let mut files = files.map(File::from);
    let Some((memory, mut state)) = files.next().zip(files.next()) else { return Ok(false) };

    let saved =
        machine.save(&memory).map_err(io::Error::other).and_then(|bytes| state.write_all(&bytes));
    drop((memory, state));
    let why = saved.err().map(|error| error.to_string().replace('\n', " ")).unwrap_or_default();
    control.write_all(format!("{why}\n").as_bytes())?;
    Ok(control.read(&mut line)? == 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_guests_command_line_has_all_that_the_monitor_wants() {
        let words: Vec<_> = rung_image::COMMAND_LINE.split(' ').collect();
        assert!(rung_vmm::CMDLINE.split(' ').all(|word| words.contains(&word)));
    }
}
