//! `conformance RUNG RECORDS [MODULE...]`: see [`rung_tests::conformance`].

use std::error::Error;
use std::process::ExitCode;

use rung_store::{Silent, Store};
use rung_tests::conformance::{Conformance, MODULES};
use rung_wasm_recipes::Engine;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [rung, records, named @ ..] = &arguments[..] else {
        return Err("usage: conformance RUNG RECORDS [MODULE...]".into());
    };
    let modules: Vec<_> = match named {
        [] => MODULES.lines().collect(),
        named => named.iter().map(String::as_str).collect(),
    };
    let suite = Engine::Python.ensure(&Store::from_env()?, &Silent)?.join("suite");
    let conformance = Conformance { rung: rung.into(), suite, records: records.into() };
    let tally = conformance.run(&modules, |module, tally| {
        let cases = tally.cases;
        let climbed = tally.climbed();
        let differ = tally.wasm_faults.len();
        eprintln!("{module}: {cases} cases, {climbed} climb, {differ} differ");
    })?;
    print!("{tally}");
    Ok(if tally.meets_the_targets() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
