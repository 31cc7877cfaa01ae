//! Which packages a job may have.

mod age;
mod known;
mod lookalike;
mod rules;
mod well_known;

pub(crate) use age::{Cutoff, date, http_date};
pub(crate) use known::PythonFile;
pub use known::{KnownPackages, StoredPackages};
pub use lookalike::near_miss;
pub use rules::PackageRules;
pub(crate) use well_known::is_well_known;

use crate::ecosystem::Ecosystem;

/// Whether a name, in any spelling, is among the most downloaded, and so cannot be private.
pub fn is_public_name(ecosystem: Ecosystem, name: &str) -> bool {
    is_well_known(ecosystem, &normalize(ecosystem, name))
}

/// Returns a name or a pattern, in the spelling under which its ecosystem compares names.
pub(crate) fn normalize(ecosystem: Ecosystem, name: &str) -> String {
    match ecosystem {
        Ecosystem::Pip => {
            let lower = name.to_ascii_lowercase().replace(['_', '.'], "-");
            let mut letters: Vec<char> = lower.chars().collect();
            letters.dedup_by(|a, b| (*a, *b) == ('-', '-'));
            letters.into_iter().collect()
        }
        Ecosystem::Npm => name.into(),
        Ecosystem::Apt => name.to_ascii_lowercase(),
    }
}
