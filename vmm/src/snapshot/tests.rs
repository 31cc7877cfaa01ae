//! `version-1.state` was saved in the lab, from a guest with 2 vCPUs, 256 MiB and 16 disks. States
//! like it are in users' hands, so it is never made again: a new format gets a new file.

use super::msrs::Msr;
use super::*;
use crate::Error;
use crate::fuzzing::{self, random_bytes};

const STORED: &[u8] = include_bytes!("version-1.state");

fn stored() -> State {
    State::decode(STORED).unwrap()
}

fn refusal(bytes: &[u8]) -> Option<BadState> {
    State::decode(bytes).err()
}

#[test]
fn a_stored_version_1_state_is_read_as_it_was_written() {
    let state = stored();
    assert_eq!((state.memory_bytes, state.vcpus()), (256 << 20, Ok(2)));
    let Clock { tsc_khz, tsc, nanoseconds } = state.clock;
    assert_eq!((tsc_khz, tsc, nanoseconds), (1_995_310, 79_838_499_822, 40_177_901_881));
    let cpu = &state.cpus[1];
    assert_eq!((cpu.regs.rip, cpu.sregs.cr3), (0xffff_ffff_c020_14e9, 0x55f_6000));
    assert_eq!(cpu.msrs.last(), Some(&Msr { index: msrs::TSC_DEADLINE, value: 0x12_83f1_068c }));
    assert!(state.encode() == STORED);
    // Today's devices must still be the ones that this guest knows.
    fuzzing::state(STORED).unwrap();
}

#[test]
fn damage_and_other_formats_are_named() {
    let with = |at: usize, byte| [&STORED[..at], &[byte], &STORED[at + 1..]].concat();
    let body = unseal(STORED).unwrap();
    for (bytes, expected) in [
        (Vec::new(), BadState::Magic),
        (with(0, b'R'), BadState::Magic),
        (with(8, 2), BadState::Version(2)),
        (STORED[..14].to_vec(), BadState::Length),
        (with(5000, !STORED[5000]), BadState::Checksum),
        (STORED[..STORED.len() - 1].to_vec(), BadState::Checksum),
        (seal(&body[..body.len() - 1]), BadState::Length),
        (seal(&[body, &[0]].concat()), BadState::Length),
        ([STORED, &vec![0; MAX_STATE_BYTES]].concat(), BadState::Length),
    ] {
        assert_eq!(refusal(&bytes), Some(expected));
    }
}

#[test]
fn the_largest_machines_state_is_well_within_the_cap() {
    assert!(STORED.len() / 2 * usize::from(MAX_VCPUS) < MAX_STATE_BYTES / 2);
}

#[test]
fn a_state_that_no_guest_could_reach_is_refused() {
    type Change = fn(&mut State);
    let cases: [(Change, &str); 9] = [
        (|s| s.memory_bytes = 1 << 50, "size of RAM"),
        (|s| s.memory_bytes += 4096, "size of RAM"),
        (|s| s.cpus.clear(), "number of vCPUs"),
        (|s| s.cpus.resize_with(33, || stored().cpus.remove(0)), "number of vCPUs"),
        (|s| s.cpus[1].sregs.efer |= 1 << 12, "control register"),
        (|s| s.cpus[1].sregs.cr4 |= 1 << 13, "control register"),
        (|s| s.cpus[1].msrs.insert(0, Msr { index: 0x480, value: 0 }), "list of MSRs"),
        (|s| s.cpus[1].msrs.reverse(), "list of MSRs"),
        (|s| s.chips.controllers.swap(0, 2), "interrupt controller"),
    ];
    for (change, what) in cases {
        let mut state = stored();
        change(&mut state);
        assert_eq!(refusal(&state.encode()), Some(BadState::Invalid(what)));
    }
}

#[test]
fn a_state_of_other_devices_is_refused() {
    type Change = fn(&mut bus::Saved);
    let cases: [(Change, BadState); 3] = [
        (|d| d.virtio.truncate(17), BadState::OtherDevices),
        (|d| d.virtio.swap(16, 17), BadState::OtherDevices),
        (|d| d.serial.input = vec![0; 65], BadState::Invalid("serial port")),
    ];
    for (change, expected) in cases {
        let mut state = stored();
        change(&mut state.devices);
        let restored = fuzzing::state(&state.encode());
        assert!(matches!(restored, Err(Error::BadState(bad)) if bad == expected), "{restored:?}");
    }
}

#[test]
fn any_changed_byte_of_the_devices_state_is_refused_or_harmless() {
    let state = stored();
    let end = STORED.len() - (state.cpus.to_bytes().len() + state.chips.to_bytes().len());
    let mut restored = 0;
    for (at, change) in random_bytes(1, end).into_iter().enumerate() {
        let mut bytes = STORED.to_vec();
        bytes[at] ^= change;
        restored += usize::from(fuzzing::state(&bytes).is_ok());
    }
    // If nearly all were refused, or none, this would test little.
    assert!((end / 10..end * 9 / 10).contains(&restored), "{restored} of {end}");
}
