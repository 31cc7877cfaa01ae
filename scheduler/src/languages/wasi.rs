//! A WASI program of the caller's own, which runs only in wasm.

use rung_tier_wasm::wasi_program;
use rung_tiers::{Job, Program, Result};

use super::{LanguageDriver, script};
use crate::escalation::Rung;

pub struct Wasi;

impl LanguageDriver for Wasi {
    fn why_it_starts_low(&self) -> &'static str {
        "a WASI program runs only there, and never climbs"
    }

    fn climbs(&self) -> bool {
        false
    }

    fn program(&self, job: &Job, _: &[u8], _: Rung<'_>) -> Result<Program> {
        wasi_program(script(job)?)
    }
}
