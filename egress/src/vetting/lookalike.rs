//! Names that are one slip away from a well-known package's.
//!
//! The lists are model-written. Beside popular packages they hold honest ones that happen to be
//! spelt like them, so that those raise no alarm.

use super::normal;
use crate::ecosystem::Ecosystem;

/// Nearly every name that is shorter has honest neighbours.
const MIN_LENGTH: usize = 5;

/// The well-known package for which `name` may be a mistake: one character is added, dropped or
/// changed, two are swapped, or only punctuation or case differs. Debian vets its own names.
pub fn near_miss(ecosystem: Ecosystem, name: &str) -> Option<&'static str> {
    let list = match ecosystem {
        Ecosystem::Pip => include_str!("pip.txt"),
        Ecosystem::Npm => include_str!("npm.txt"),
        Ecosystem::Apt => return None,
    };
    let name = normal(ecosystem, name);
    if list.split_ascii_whitespace().any(|known| known == name) {
        return None;
    }
    list.split_ascii_whitespace().find(|known| resembles(&name, known))
}

fn resembles(name: &str, known: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_.".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    // Only a scope's owner can publish in it.
    if name.split_once('/').zip(known.split_once('/')).is_some_and(|(a, b)| a.0 == b.0) {
        return false;
    }
    // One slip cannot change both ends, and this spares most names the slow comparison.
    let (a, b) = (name.as_bytes(), known.as_bytes());
    let close = a.len().abs_diff(b.len()) <= 1 && (a.first() == b.first() || a.last() == b.last());
    letters(name).eq(letters(known))
        || (known.len() >= MIN_LENGTH && close && strsim::osa_distance(name, known) == 1)
}
