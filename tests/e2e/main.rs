//! End-to-end tests of the `rung` binary.
//!
//! Tests named `wasm::…` need no Linux tier, and are quick: `make check` runs them.
//!
//! Tests named `vm::…` run here on back end `emulated`. In the lab, this same program runs some or all
//! of them on `kvm`. With `RUNG_TEST_KVM=1` it runs just those, on this host's own KVM.

#![allow(clippy::unwrap_used, clippy::panic, reason = "all of this is test code")]

mod bundles;
mod cases;
mod clients;
mod command_line;
mod conformance;
mod containment;
mod copies;
mod environment;
mod index;
mod javascript;
mod javascript_sessions;
mod lab;
mod lifetime;
mod mounts;
mod native;
mod notebooks;
mod packages;
mod policy;
mod rung;
mod sessions;
mod setup;
mod shell;
mod shell_cases;
mod snapshots;
mod templates;
mod threats;
mod undo;
mod wasi;

use libtest_mimic::{Arguments, Trial};

/// One test for each function, named by its path.
macro_rules! trials {
    ($prefix:literal: $($test:ident),+ $(,)?) => {
        vec![$($crate::trial(concat!($prefix, stringify!($test)), $test)),+]
    };
}
use trials;

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    let name = name.into();
    Trial::test(name.clone(), move || {
        let start = std::time::Instant::now();
        test();
        if let seconds @ 10.. = start.elapsed().as_secs() {
            eprintln!("{name} took {seconds} s");
        }
        Ok(())
    })
}

/// The tests that boot a VM.
fn vm_trials() -> Vec<Trial> {
    [
        cases::vm_trials(),
        packages::vm_trials(),
        copies::vm_trials(),
        lifetime::vm_trials(),
        mounts::vm_trials(),
        policy::vm_trials(),
        containment::trials("vm"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn main() {
    // Some tests run a scheduler of their own.
    rung_scheduler::child_main();
    let arguments = Arguments::from_args();
    let mut trials = vm_trials();
    if rung::vm_backend() == "emulated" {
        // The longest go first.
        trials.splice(..0, lab::trials(&trials));
        let rest = [
            clients::trials(),
            notebooks::trials(),
            shell_cases::trials(),
            environment::trials(),
            cases::wasm_trials(),
            command_line::trials(),
            snapshots::trials(),
            lifetime::trials(),
            setup::trials(),
            shell::trials(),
            mounts::trials(),
            sessions::trials(),
            conformance::trials(),
            copies::trials(),
            packages::trials(),
            templates::trials(),
            bundles::trials(),
            containment::trials("wasm"),
            policy::trials(),
            threats::trials(),
            undo::trials(),
            native::trials(),
            javascript::trials(),
            javascript_sessions::trials(),
            wasi::trials(),
        ];
        trials.extend(rest.into_iter().flatten());
        // Installing them is mostly waiting, which would else hold up every thread of tests.
        if !arguments.list && arguments.filter.is_none() {
            std::thread::spawn(clients::installed);
        }
    }
    if !arguments.list && !rung_tests::lab::inside() {
        let mut chosen = trials.iter().filter(|trial| !arguments.is_filtered_out(trial));
        rung::set_up(chosen.any(|trial| !trial.name().starts_with("wasm::")));
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    let _ = std::fs::remove_dir_all(rung::data());
    conclusion.exit();
}
