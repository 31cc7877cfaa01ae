//! The CPU features that a saved guest relies on, and the hosts that can provide them.

use std::arch::x86_64::{__cpuid, __cpuid_count};

use super::{AMD_SIZES, EXTENDED_FEATURES, FEATURES, Leaf, MORE_FEATURES, VENDOR, XSAVE};
use crate::snapshot::record;
use crate::{Error, Result};

const KVM_FEATURES: u32 = 0x4000_0001;
const POWER: u32 = 0x8000_0007;
/// The mask for the first leaf of a range, which holds the number of the range's last leaf.
const RANGE: u32 = 0xc000_0000;

#[derive(Clone, Copy)]
enum Register {
    Eax,
    Ebx,
    Ecx,
    Edx,
}
use Register::{Eax, Ebx, Ecx, Edx};

/// The leaf, subleaf and register of each word of feature bits. The order is part of a saved state.
const WORDS: [(u32, u32, Register); 18] = [
    (FEATURES, 0, Ecx),
    (FEATURES, 0, Edx),
    (MORE_FEATURES, 0, Ebx),
    (MORE_FEATURES, 0, Ecx),
    (MORE_FEATURES, 0, Edx),
    (MORE_FEATURES, 1, Eax),
    (MORE_FEATURES, 1, Edx),
    (MORE_FEATURES, 2, Edx),
    (XSAVE, 0, Eax),
    (XSAVE, 0, Edx),
    (XSAVE, 1, Eax),
    (XSAVE, 1, Ecx),
    (KVM_FEATURES, 0, Eax),
    (EXTENDED_FEATURES, 0, Ecx),
    (EXTENDED_FEATURES, 0, Edx),
    (POWER, 0, Edx),
    (AMD_SIZES, 0, Ebx),
    (VENDOR, 0, Ebx),
];

record! {
    /// A guest's CPU feature bits. A saved state holds these and never whole leaves, so it cannot
    /// grant a guest more than a fresh one would have.
    #[derive(Debug, Clone, Copy, PartialEq)]
    pub struct Features {
        words: [u32; WORDS.len()],
    }
}

impl Features {
    pub fn of(leaves: &[Leaf]) -> Self {
        let mut leaves = leaves.to_vec();
        Self { words: WORDS.map(|place| word(&mut leaves, place).map_or(0, |word| *word)) }
    }

    /// Removes all other features from `leaves`. Fails if `leaves` lack one of these features.
    pub fn restrict(&self, leaves: &mut [Leaf]) -> Result<()> {
        for (place @ (leaf, subleaf, _), wanted) in WORDS.into_iter().zip(self.words) {
            let mut absent = 0;
            let word = word(leaves, place).unwrap_or(&mut absent);
            // The vendor's word is part of a name.
            let bits = if leaf == VENDOR { wanted ^ *word } else { wanted & !*word };
            if bits != 0 {
                return Err(Error::CpuDiffers { leaf, subleaf, bits });
            }
            *word = wanted;
        }
        Ok(())
    }
}

fn word(
    leaves: &mut [Leaf],
    (function, index, register): (u32, u32, Register),
) -> Option<&mut u32> {
    let leaf = leaves.iter_mut().find(|leaf| (leaf.function, leaf.index) == (function, index))?;
    Some(match register {
        Eax => &mut leaf.eax,
        Ebx => &mut leaf.ebx,
        Ecx => &mut leaf.ecx,
        Edx => &mut leaf.edx,
    })
}

/// Returns what a snapshot is tied to: the CPU's vendor, its model, a checksum of its features, and
/// the host kernel's release. This opens nothing.
pub fn host_key() -> String {
    let vendor = __cpuid(VENDOR);
    let vendor = [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes);
    let vendor = String::from_utf8_lossy(vendor.as_flattened());
    let mut features = crc32fast::Hasher::new();
    for (function, index, register) in WORDS {
        // A leaf that is not there may answer with one that differs from core to core.
        if function != KVM_FEATURES && function <= __cpuid(function & RANGE).eax {
            let leaf = __cpuid_count(function, index);
            features
                .update(&[leaf.eax, leaf.ebx, leaf.ecx, leaf.edx][register as usize].to_le_bytes());
        }
    }
    let model = __cpuid(FEATURES).eax;
    let features = features.finalize();
    let system = rustix::system::uname();
    format!("{}-{model:x}-{features:08x}-{}", vendor.trim(), system.release().to_string_lossy())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::*;

    fn host(vendor: &[u8; 4], more_features: Option<u32>) -> Vec<Leaf> {
        let leaf = |function, ebx| Leaf { function, ebx, ..Leaf::default() };
        let more = more_features.map(|bits| leaf(MORE_FEATURES, bits));
        [leaf(VENDOR, u32::from_le_bytes(*vendor))].into_iter().chain(more).collect()
    }

    #[test]
    fn a_restored_guest_has_the_features_it_had_or_does_not_start() {
        let saved = Features::of(&host(b"Genu", Some(0b0110)));
        let mut richer = host(b"Genu", Some(0b1111));
        saved.restrict(&mut richer).unwrap();
        assert_eq!(Features::of(&richer), saved);

        for (mut poorer, expected) in [
            (host(b"Genu", Some(0b0011)), "leaf 0x7.0 differs in bits 0x4"),
            (host(b"Genu", None), "leaf 0x7.0 differs in bits 0x6"),
            (host(b"Oenu", Some(0b0110)), "leaf 0x0.0"),
        ] {
            let refusal = saved.restrict(&mut poorer).unwrap_err().to_string();
            assert!(refusal.contains(expected), "{refusal}");
        }
    }

    #[test]
    fn the_host_key_names_the_vendor_and_the_kernel_alike_on_every_core() {
        let key = host_key();
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        assert!(key.ends_with(release.trim()), "{key}");
        let vendor = key.split('-').next().unwrap();
        assert!(fs::read_to_string("/proc/cpuinfo").unwrap().contains(vendor), "{key}");

        let allowed = sched_getaffinity(None).unwrap();
        for core in (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)) {
            let mut only = CpuSet::new();
            only.set(core);
            sched_setaffinity(None, &only).unwrap();
            assert_eq!(host_key(), key, "core {core}");
        }
    }
}
