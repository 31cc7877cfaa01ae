//! Which packages a job may have.

mod age;
mod lookalike;
mod rules;

pub(crate) use age::{Cutoff, date};
pub use lookalike::near_miss;
pub use rules::PackageRules;

use crate::access::Installs;
use crate::ecosystem::Ecosystem;
use crate::job::Job;
use crate::notice::Notice;

/// Decides on a valid name, before anything is asked upstream. The error is the reason for a no.
pub(crate) async fn admit(job: &Job, ecosystem: Ecosystem, name: &str) -> Result<(), String> {
    let access = &job.access;
    access.packages.check(ecosystem, name).map_err(|failure| failure.cause)?;
    // This comes first, so that whoever is asked has seen the warning.
    if let Some(like) = near_miss(ecosystem, name) {
        job.tell_once(Notice::NearMiss { ecosystem, name: name.into(), like });
    }
    let approved = match (&access.installs, &access.overseer) {
        (Installs::Open, _) => true,
        (Installs::Ask, Some(overseer)) => {
            let ask = || overseer.may_install(ecosystem, name.into());
            job.installs.get((ecosystem, name.into()), ask).await
        }
        (Installs::Ask, None) | (Installs::Closed(_), _) => false,
    };
    if approved { Ok(()) } else { Err(format!("the {ecosystem} package {name} was not approved")) }
}

/// A name or a pattern, in the spelling under which its ecosystem compares names.
fn normal(ecosystem: Ecosystem, name: &str) -> String {
    match ecosystem {
        Ecosystem::Pip => {
            let spelt = name.to_ascii_lowercase().replace(['_', '.'], "-");
            let mut letters: Vec<char> = spelt.chars().collect();
            letters.dedup_by(|a, b| (*a, *b) == ('-', '-'));
            letters.into_iter().collect()
        }
        Ecosystem::Npm => name.into(),
        Ecosystem::Apt => name.to_ascii_lowercase(),
    }
}
