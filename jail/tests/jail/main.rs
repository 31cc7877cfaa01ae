//! Runs this binary again as a jailed child, on the real host and on imitations of poorer ones.
//!
//! It has its own `main` because the child must start with one thread.

#![allow(clippy::unwrap_used, clippy::panic, reason = "all of this is test code")]

mod child;
mod confinement;
mod enclosure;
mod host;
mod lifecycle;
mod memory;
mod probes;
mod qemu;
mod qmp;
mod snapshot;
mod work;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    if let Some(order) = child::Order::from_arguments() {
        return child::run(&order);
    }
    let trials = [
        lifecycle::trials(),
        confinement::trials(),
        enclosure::trials(),
        qemu::trials(),
        snapshot::trials(),
        memory::trials(),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}
