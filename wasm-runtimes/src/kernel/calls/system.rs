//! The machine and the user, as a job's VM shows them.

use rung_wire::layout::{HOSTNAME, USER_ID};

use crate::kernel::{Errno, Error, Process, ProcessMemory, Result, int, scheduler};

/// The bytes of each field of `struct utsname`.
const NAME_FIELD: usize = 65;
/// The bytes of entropy that are made at once.
const ENTROPY_PIECE: usize = 64 << 10;

impl Process {
    /// A release and a version that are unknown stay empty, and a program that would show them climbs.
    pub(super) fn uname(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<()> {
        let [release, version] = match self.kernel.kernel_names.as_deref() {
            Some([release, version]) if release.len().max(version.len()) < NAME_FIELD => {
                [release.as_str(), version]
            }
            _ if self.shows_release => return Err(Error::unsupported("the kernel's release")),
            _ => ["", ""],
        };
        let names = ["Linux", HOSTNAME, release, version, "x86_64", "(none)"];
        let fields = memory.bytes_mut(address, (names.len() * NAME_FIELD) as u64)?;
        fields.fill(0);
        for (field, name) in fields.chunks_mut(NAME_FIELD).zip(names) {
            field[..name.len()].copy_from_slice(name.as_bytes());
        }
        Ok(())
    }

    /// Gives the job's memory as the machine's. No program of the shell shows it, but `sort` sizes its
    /// buffer by what is free.
    pub(super) fn sysinfo(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<()> {
        let mut fields = [0; 14];
        fields[0] = self.uptime().as_secs();
        fields[4] = self.kernel.setup.memory;
        fields[5] = self.kernel.setup.memory / 4;
        // `procs` and `mem_unit`.
        fields[10] = 1;
        fields[13] = 1;
        memory.write_words(address, &fields)
    }

    pub(super) fn affinity(
        &self,
        memory: &mut ProcessMemory<'_>,
        size: u64,
        address: u64,
    ) -> Result<u64> {
        if int(size) == 0 || int(size) % 8 != 0 {
            return Err(Errno::INVAL.into());
        }
        memory.write_words(address, &[u64::MAX >> (64 - self.kernel.cpus.clamp(1, 64))])?;
        Ok(8)
    }

    pub(super) fn prlimit(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        resource: i32,
        new: u64,
        old: u64,
    ) -> Result<()> {
        let before = self.limits.get(resource.cast_unsigned())?;
        if new != 0 {
            self.limits.set(resource.cast_unsigned(), memory.words(new)?)?;
        }
        if old != 0 {
            memory.write_words(old, &before)?;
        }
        Ok(())
    }
}

/// `getresuid` and `getresgid`.
pub fn write_ids(memory: &mut ProcessMemory<'_>, addresses: [u64; 3]) -> Result<()> {
    addresses.into_iter().try_for_each(|address| memory.write(address, &USER_ID.to_le_bytes()))
}

/// `setuid` and its like, for a user who has no privilege. An id of -1 is left as it is.
pub fn set_ids(ids: &[u64]) -> Result<()> {
    if ids.iter().any(|id| ![-1, USER_ID.cast_signed()].contains(&int(*id))) {
        return Err(Errno::PERM.into());
    }
    Ok(())
}

pub async fn getrandom(
    memory: &mut ProcessMemory<'_>,
    address: u64,
    length: u64,
    flags: i32,
) -> Result<u64> {
    if flags.cast_unsigned() & !(libc::GRND_NONBLOCK | libc::GRND_RANDOM) != 0 {
        return Err(Error::unsupported("this option of getrandom"));
    }
    for piece in memory.bytes_mut(address, length)?.chunks_mut(ENTROPY_PIECE) {
        getrandom::fill(piece).map_err(|error| Error::Failed(format!("no entropy: {error}")))?;
        if piece.len() == ENTROPY_PIECE {
            scheduler::pass().await;
        }
    }
    Ok(length)
}
