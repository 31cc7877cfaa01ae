//! Detects names that are one typo away from a well-known package's.

use super::normalize;
use super::well_known::{self, is_well_known};
use crate::ecosystem::Ecosystem;

/// The shortest name for which typos are detected. Nearly every shorter name has honest neighbours.
const MIN_LENGTH: usize = 5;
/// How many of the most downloaded names are worth imitating.
const IMITATED: usize = 5000;

/// Returns the well-known package for which `name` may be a mistake: one character is added,
/// dropped or changed, two are swapped, or only punctuation or case differs. Debian vets its own
/// names.
pub fn near_miss(ecosystem: Ecosystem, name: &str) -> Option<&'static str> {
    let name = normalize(ecosystem, name);
    if is_well_known(ecosystem, &name) {
        return None;
    }
    well_known::names(ecosystem).take(IMITATED).find(|known| resembles(&name, known))
}

fn resembles(name: &str, known: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_.".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    // Only a scope's owner can publish in it.
    if name.split_once('/').zip(known.split_once('/')).is_some_and(|(a, b)| a.0 == b.0) {
        return false;
    }
    // One typo cannot change both ends, and this spares most names the slow comparison.
    let a = name.as_bytes();
    let b = known.as_bytes();
    let close = a.len().abs_diff(b.len()) <= 1 && (a.first() == b.first() || a.last() == b.last());
    letters(name).eq(letters(known))
        || (known.len() >= MIN_LENGTH && close && strsim::osa_distance(name, known) == 1)
}
