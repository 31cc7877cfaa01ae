//! The child process that is rung's KVM monitor.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rung_jail::Profile;
use rung_store::PathContext;
use rung_vmm::{Config, Disk, Stop};

use super::{MAX_STREAMS, Machine};
use crate::child::{Role, enter_jail};
use crate::error::Doing;
use crate::{Error, Result};

pub const MONITOR: Role =
    Role { name: c"rung-monitor", title: "the VM", main, max_streams: MAX_STREAMS };

fn main(arguments: Vec<OsString>) -> Result<()> {
    let [parent, root, scratch] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let machine = Machine::from_arguments(&mut arguments.into_iter())?;
    let config = Config {
        kernel: File::open(&machine.kernel).at("open", &machine.kernel)?,
        initramfs: File::open(&machine.initramfs).at("open", &machine.initramfs)?,
        cmdline: rung_image::COMMAND_LINE.into(),
        memory_bytes: machine.memory_mib << 20,
        vcpus: machine.cpus,
        disks: vec![
            Disk { file: root.into(), writable: false },
            Disk { file: scratch.into(), writable: true },
        ],
        channel: parent.try_clone().doing("copy the channel")?,
        serial: io::stderr().as_fd().try_clone_to_owned().doing("copy stderr")?.into(),
    };
    let machine = rung_vmm::Machine::new(config).map_err(Error::failed)?;
    enter_jail(&parent, &Profile::monitor(rung_vmm::RUN_IOCTLS))?;
    match machine.run().map_err(Error::failed)? {
        Stop::ChannelClosed => Ok(()),
        stop => Err(Error::failed(stop)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_guests_command_line_has_all_that_the_monitor_wants() {
        let words: Vec<_> = rung_image::COMMAND_LINE.split(' ').collect();
        assert!(rung_vmm::CMDLINE.split(' ').all(|word| words.contains(&word)));
    }
}
