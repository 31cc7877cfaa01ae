//! What the devices do with chains, rings and register writes that no driver would make.

use super::Rng;
use super::driver::{BUFFERS, Descriptor, Driver, INDIRECT, NEXT, RAM, WRITE, available, table};
use crate::fuzzing::{self, random_bytes};
use crate::{Fault, Stop};

const AT: u64 = BUFFERS as u64;

fn fault(driver: &Driver) -> Option<Fault> {
    driver.serve().map(|stop| match stop {
        Stop::GuestFault { fault, .. } => fault,
        other => panic!("{other}"),
    })
}

#[test]
fn a_malformed_chain_is_named_and_not_served() {
    let cases: [(&[Descriptor], Fault); 10] = [
        (&[(AT, 1, WRITE | NEXT, 0)], Fault::BrokenChain),
        (&[(AT, 1, WRITE | NEXT, 16)], Fault::BrokenChain),
        (&[(AT, 1, WRITE | NEXT, 1), (AT, 1, 0, 0)], Fault::BufferOrder),
        (&[(u64::from(RAM) - 1, 2, WRITE, 0)], Fault::BufferOutsideRam),
        (&[(u64::MAX, 2, WRITE, 0)], Fault::BufferOutsideRam),
        (&[(AT, u32::MAX, WRITE, 0)], Fault::ChainTooLarge),
        (&[(AT, 40 << 20, NEXT, 1), (AT, 40 << 20, WRITE, 0)], Fault::ChainTooLarge),
        (&[(table(0).into(), 16, INDIRECT, 0)], Fault::BrokenChain),
        (&[(u64::MAX - 15, 32, INDIRECT, 0)], Fault::BrokenChain),
        // The longest indirect table there can be, in which the second entry leads to itself.
        (
            &[(u64::from(table(0)) + 16, 0xf_fff0, INDIRECT, 0), (AT, 0, NEXT, 0)],
            Fault::ChainTooLarge,
        ),
    ];
    for (descriptors, expected) in cases {
        let mut driver = Driver::new(Rng);
        for (index, each) in (0..).zip(descriptors) {
            driver.describe(table(0), index, *each);
        }
        driver.publish(0, 0);
        assert_eq!((fault(&driver), driver.returned(0)), (Some(expected), 0), "{descriptors:x?}");
    }
}

#[test]
fn a_ring_that_is_overfull_or_outside_ram_is_a_fault() {
    let driver = Driver::new(Rng);
    driver.poke(available(0) + 2, &17_u16.to_le_bytes());
    assert_eq!(fault(&driver), Some(Fault::BadRing));

    for register in [0x94, 0xa4] {
        let mut driver = Driver::new(Rng);
        let writes = [(0x30, 0), (0x44, 0), (register, u32::MAX), (0x44, 1)];
        for (register, value) in writes {
            driver.set(register, value);
        }
        driver.offer(0, &[], &[8]);
        assert_eq!(fault(&driver), Some(Fault::BadRing));
    }
}

#[test]
fn random_input_neither_panics_nor_hangs_nor_writes_where_it_may_not() {
    let mut served = [0; 4];
    let mut faults = [0; 4];
    for seed in 1..=2000 {
        let outcome = fuzzing::devices(&random_bytes(seed, 600));
        served[outcome.device] += u32::from(outcome.served);
        faults[outcome.device] += u32::from(matches!(outcome.stop, Some(Stop::GuestFault { .. })));
    }
    // Input that every device refuses at once, or never, would test little.
    assert!(served.iter().chain(&faults).all(|count| *count > 100), "{served:?} {faults:?}");
}
