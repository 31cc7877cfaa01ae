//! What a monitor's process holds of the host's memory.

use std::{fs, io};

/// Sizes in KiB.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    /// All that is resident outside guest RAM, with the program and its libraries.
    pub own: u32,
    /// The part of that which no other process can share.
    pub own_private: u32,
    /// What no other process can share, in guest RAM or not.
    pub private: u32,
}

impl Memory {
    /// Of the process `id`, in which a writable mapping of `guest_mib` or more is the guest's RAM.
    pub fn of(id: u32, guest_mib: u64) -> io::Result<Self> {
        Ok(Self::parse(&fs::read_to_string(format!("/proc/{id}/smaps"))?, guest_mib))
    }

    fn parse(smaps: &str, guest_mib: u64) -> Self {
        let (mut memory, mut is_data, mut in_guest) = (Self::default(), false, false);
        for (name, value) in smaps.lines().filter_map(|line| line.split_once(':')) {
            match (name, value.trim().trim_end_matches(" kB").parse::<u32>()) {
                ("Size", Ok(kib)) => in_guest = is_data && u64::from(kib) >= guest_mib << 10,
                ("Rss", Ok(kib)) if !in_guest => memory.own += kib,
                ("Anonymous", Ok(kib)) => {
                    memory.private += kib;
                    memory.own_private += if in_guest { 0 } else { kib };
                }
                _ if name.contains(' ') => is_data = name.contains(" rw-"),
                _ => {}
            }
        }
        memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guest_ram_counts_as_private_where_written_and_never_as_the_monitors_own() {
        let mapping = |size, rss, anonymous| {
            format!(
                "0-1 rw-p 0 08:01 7 /a\nSize: {size} kB\nRss: {rss} kB\nAnonymous: {anonymous} kB\n"
            )
        };
        let smaps = [mapping(900, 500, 20), mapping(262_144, 9000, 3000), mapping(64, 8, 8)];
        assert_eq!(
            Memory::parse(&smaps.concat(), 256),
            Memory { own: 508, own_private: 28, private: 3028 }
        );
    }
}
