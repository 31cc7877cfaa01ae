//! Anyone's WASI program, which runs only in wasm.

use std::borrow::Cow;

use rung_tiers::{Children, Context, Job, Pending, Program, Result, Tier, WasiTier, Work};

use super::{Language, Place, script};

pub struct Wasi;

impl Language for Wasi {
    fn runs(&self, work: &Work) -> bool {
        matches!(work, Work::Wasi(_))
    }

    fn wasm_tier(&self, context: &Context) -> Option<Box<dyn Tier>> {
        Some(Box::new(WasiTier::new(context.clone())))
    }

    fn beyond_wasm(&self, _: &Job) -> Option<String> {
        None
    }

    fn why_wasm(&self) -> &'static str {
        "a WASI program runs only there, and never climbs"
    }

    fn climbs(&self) -> bool {
        false
    }

    fn translate<'a>(&self, job: &'a Job, _: &'a Children) -> Pending<'a, Cow<'a, [u8]>> {
        Box::pin(async { WasiTier::check(job).map(|()| job.work.code().1) })
    }

    fn program(&self, job: &Job, _: &[u8], _: Place<'_>) -> Result<Program> {
        WasiTier::program(script(job)?)
    }
}
