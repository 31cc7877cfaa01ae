//! The figures of a conformance run.

use std::collections::BTreeMap;
use std::fmt;

use super::{Verdict, Verdicts};

/// Counts of the cases that pass in the VM.
#[derive(Debug, Default)]
pub struct Tally {
    /// The modules that were run.
    pub modules: usize,
    /// Those that ran to their end in wasm.
    pub whole_in_wasm: usize,
    /// Those of which no case passes in the VM, and which so show nothing.
    pub empty: Vec<String>,
    /// The cases that pass in the VM.
    pub cases: usize,
    /// Those that do not pass when their module runs under `auto`, each with the cause.
    pub auto_faults: Vec<String>,
    /// Those that stay in wasm by themselves and do not pass there, each with the cause.
    pub wasm_faults: Vec<String>,
    /// How many climb by themselves, for each reason.
    pub climbs: BTreeMap<String, usize>,
}

impl Tally {
    pub(super) fn of(
        module: &str,
        cases: &[String],
        auto: &Verdicts,
        stayed: bool,
        alone: &Verdicts,
    ) -> Self {
        let mut tally = Self {
            modules: 1,
            whole_in_wasm: stayed.into(),
            cases: cases.len(),
            ..Self::default()
        };
        tally.empty.extend(cases.is_empty().then(|| module.into()));
        for case in cases {
            for (verdicts, faults) in
                [(auto, &mut tally.auto_faults), (alone, &mut tally.wasm_faults)]
            {
                match verdicts.get(case) {
                    Some(Verdict::Passed) => {}
                    Some(Verdict::Climbed(why)) => {
                        *tally.climbs.entry(why.clone()).or_default() += 1
                    }
                    Some(Verdict::Other(why)) => faults.push(format!("{case}: {why}")),
                    None => faults.push(format!("{case}: it did not run")),
                }
            }
        }
        tally
    }

    pub(super) fn add(&mut self, other: Self) {
        self.modules += other.modules;
        self.whole_in_wasm += other.whole_in_wasm;
        self.empty.extend(other.empty);
        self.cases += other.cases;
        self.auto_faults.extend(other.auto_faults);
        self.wasm_faults.extend(other.wasm_faults);
        for (reason, count) in other.climbs {
            *self.climbs.entry(reason).or_default() += count;
        }
    }

    /// The cases that climb by themselves.
    pub fn climbed(&self) -> usize {
        self.climbs.values().sum()
    }

    /// Whether 99.5% give the VM's answer, both ways, and 85% stay in wasm.
    pub fn meets_the_targets(&self) -> bool {
        let faults = self.auto_faults.len().max(self.wasm_faults.len());
        self.empty.is_empty()
            && faults * 1000 <= self.cases * 5
            && self.climbed() * 100 <= self.cases * 15
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (way, faults) in
            [("under auto", &self.auto_faults), ("alone in wasm", &self.wasm_faults)]
        {
            faults.iter().try_for_each(|fault| writeln!(f, "differs {way}: {fault}"))?;
        }
        self.empty.iter().try_for_each(|module| writeln!(f, "nothing passes in {module}"))?;
        let mut climbs: Vec<_> = self.climbs.iter().collect();
        climbs.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        climbs.iter().try_for_each(|(reason, count)| writeln!(f, "{count:>6} climb: {reason}"))?;

        let Self { modules, whole_in_wasm, cases, .. } = self;
        writeln!(f, "\n{modules} modules, of which {whole_in_wasm} ran wholly in wasm")?;
        writeln!(f, "{cases} cases pass in the VM")?;
        for (what, missing) in [
            ("pass under auto", self.auto_faults.len()),
            ("pass alone in wasm, or climb", self.wasm_faults.len()),
            ("stay in wasm alone", self.climbed()),
        ] {
            let count = cases - missing;
            writeln!(f, "{count} {what}: {:.2}%", count as f64 * 100.0 / *cases as f64)?;
        }
        Ok(())
    }
}
