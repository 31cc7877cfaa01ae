//! `versus-firecracker FIRECRACKER [ROUNDS]`: measures rung's monitor against Firecracker, in the lab.
//!
//! The program starts the lab, runs itself there to take the measurements, and runs itself once more
//! for each of rung's machines.

#![forbid(unsafe_code)]

mod firecracker;
mod guest;
mod measure;
mod process;
mod report;
mod rung;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use rung_tests::lab::{self, Lab};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: &str = "9";

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    // Only in the lab does anything open KVM.
    match (lab::inside(), &arguments[..]) {
        (false, [firecracker]) => start_lab(firecracker.as_ref(), ROUNDS),
        (false, [firecracker, rounds]) => start_lab(firecracker.as_ref(), rounds),
        (true, ["measure", firecracker, rounds]) => {
            let met = report::print(&measure::both(firecracker.as_ref(), rounds.parse()?)?);
            Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        (true, [role]) => rung::serve(role).map(|()| ExitCode::SUCCESS),
        _ => Err("usage: versus-firecracker FIRECRACKER [ROUNDS]".into()),
    }
}

fn start_lab(firecracker: &Path, rounds: &str) -> Result<ExitCode> {
    let count = rounds.parse::<u16>().ok().filter(|count| *count > 0);
    let count = count.ok_or("ROUNDS must be a number above zero")?;
    let firecracker = fs::canonicalize(firecracker)
        .map_err(|error| format!("cannot find {}: {error}", firecracker.display()))?;
    let program = env::current_exe()?;
    let folder = tempfile::tempdir()?;
    let lab = guest::add_to(Lab::new()?, folder.path())?.program(&program).program(&firecracker);
    let argv = [program.as_os_str(), "measure".as_ref(), firecracker.as_os_str(), rounds.as_ref()];
    let output = lab.run(argv, Duration::from_secs(120) * (u32::from(count) + 3))?;
    print!("{}", output.text);
    Ok(output.status.into())
}
