//! Whether a version meets PEP 440's specifiers, as pip would judge it.

use std::iter::repeat_n;

use pep440_rs::{Operator, Version, VersionSpecifiers};

/// Returns whether the installed `version` meets all of the comma-separated `specifiers`, or `None` if
/// one of them is malformed or is a `===`, which pip compares as text.
pub fn matches(version: &str, specifiers: &str) -> Option<bool> {
    let installed: Version = version.parse().ok()?;
    let specifiers: VersionSpecifiers = specifiers.parse().ok()?;
    if specifiers.iter().any(|specifier| *specifier.operator() == Operator::ExactEqual) {
        return None;
    }
    // `pep440_rs` compares a prefix only as far as the release goes, so 3.22 would be `==3.22.1.*`.
    let longest = specifiers.iter().map(|specifier| specifier.version().release().len()).max();
    let mut release = installed.release().to_vec();
    release.extend(repeat_n(0, longest.unwrap_or(0).saturating_sub(release.len())));
    Some(specifiers.contains(&installed.with_release(release)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specifiers_mean_what_they_mean_to_pip() {
        for (version, met, unmet) in [
            (
                "2.2.4",
                "==2.2.4.0 ==v2.2.4 ==2.* !=2.3.* ~=2.2 ~=2.2.1 >2.2 >2.2.4rc1 <2.10 <2.2.4.post1 \
                 <=2.2.4 >=2.2.4.dev0 >=1,<3",
                "==2.2 ==2.1.* !=2.* ~=2.1.0 ~=2.3 >2.2.4 <2.2.4 <2.2.4b1 >=2.10 >=1,<2",
            ),
            ("2.9.0.post0", ">=2.9.0 ==2.9.* ==2.9.0.post0 ~=2.9.0 >2.8 !=2.9.0", "==2.9.0 <=2.9"),
            ("3.22", "==3.22.0.* !=3.22.1.* <1!1", "==3.22.1.* !=3.22.0.* ==1!3.22 ==3.22+a"),
            ("1.post1", ">0.9 >1.post0", ">1"),
            ("2.6.0.dev1", ">=2.5 <=2.6a1 ==2.6.*", ">=2.6 >=2.6a1 ==2.6"),
        ] {
            for (specifiers, expected) in [(met, true), (unmet, false)] {
                for specifier in specifiers.split_whitespace() {
                    assert_eq!(matches(version, specifier), Some(expected), "{version}{specifier}");
                }
            }
        }
    }

    #[test]
    fn what_is_rare_or_wrong_has_no_answer() {
        for specifier in ["===1", "~=1", ">=1.*", "=1", "1", ">=1,", "==1."] {
            assert_eq!(matches("1.post1", specifier), None, "{specifier}");
        }
    }
}
