//! Versions and specifiers as PEP 440 has them, without epochs and local versions.

use std::cmp::Ordering;

/// The spellings of a pre-release, longer ones first, each with its rank.
const PRE_RELEASES: [(&str, u8); 6] =
    [("alpha", 0), ("a", 0), ("beta", 1), ("b", 1), ("rc", 2), ("c", 2)];

struct Version {
    release: Vec<u64>,
    pre: Option<(u8, u64)>,
    post: Option<u64>,
    dev: Option<u64>,
}

/// Returns whether the installed `version` meets all of the comma-separated `specifiers`, or `None` if
/// one of them is not understood.
pub fn matches(version: &str, specifiers: &str) -> Option<bool> {
    let installed = Version::parse(version)?;
    let mut meets_all = true;
    for specifier in specifiers.split(',').map(str::trim).filter(|_| !specifiers.is_empty()) {
        let (operator, wanted) = specifier.split_at(specifier.find(|c| !"<>=!~".contains(c))?);
        meets_all &= installed.meets(operator, wanted.trim_start())?;
    }
    Some(meets_all)
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let mut rest = text.strip_prefix('v').unwrap_or(&text);
        let mut release = vec![take_number(&mut rest)?];
        while let Some(mut after) = rest.strip_prefix('.')
            && let Some(number) = take_number(&mut after)
        {
            release.push(number);
            rest = after;
        }
        let pre =
            PRE_RELEASES.iter().find_map(|(word, rank)| Some((*rank, take_part(&mut rest, word)?)));
        let post = take_part(&mut rest, "post");
        let dev = take_part(&mut rest, "dev");
        rest.is_empty().then_some(Self { release, pre, post, dev })
    }

    fn meets(&self, operator: &str, wanted: &str) -> Option<bool> {
        if let Some(prefix) = wanted.strip_suffix(".*") {
            let prefix = Self::parse(prefix).filter(Self::is_final)?;
            let is_inside = self.starts_with(&prefix.release);
            return match operator {
                "==" => Some(is_inside),
                "!=" => Some(!is_inside),
                _ => None,
            };
        }
        let wanted = Self::parse(wanted)?;
        let order = self.compare(&wanted);
        // `<` and `>` have rules of their own for what comes just before or after a release.
        let is_beside = self.compare_releases(&wanted).is_eq() && !self.is_final();
        match operator {
            "<" | ">" if is_beside => None,
            "<" => Some(order.is_lt()),
            ">" => Some(order.is_gt()),
            "<=" => Some(order.is_le()),
            ">=" => Some(order.is_ge()),
            "==" => Some(order.is_eq()),
            "!=" => Some(order.is_ne()),
            "~=" => {
                let (_, prefix) = wanted.release.split_last()?;
                (!prefix.is_empty()).then(|| order.is_ge() && self.starts_with(prefix))
            }
            _ => None,
        }
    }

    fn is_final(&self) -> bool {
        self.pre.is_none() && self.post.is_none() && self.dev.is_none()
    }

    /// Returns one number of the release, which goes on with zeros.
    fn number(&self, place: usize) -> u64 {
        self.release.get(place).copied().unwrap_or(0)
    }

    fn starts_with(&self, prefix: &[u64]) -> bool {
        prefix.iter().enumerate().all(|(place, number)| self.number(place) == *number)
    }

    fn compare_releases(&self, other: &Self) -> Ordering {
        let places = 0..self.release.len().max(other.release.len());
        places.clone().map(|place| self.number(place)).cmp(places.map(|place| other.number(place)))
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.compare_releases(other).then(self.stage().cmp(&other.stage()))
    }

    /// Orders the versions of one release: `.dev`, pre-releases, the release itself, `.post`.
    fn stage(&self) -> (bool, (u8, u64), Option<u64>, u64) {
        let is_only_dev = self.pre.is_none() && self.post.is_none() && self.dev.is_some();
        (!is_only_dev, self.pre.unwrap_or((u8::MAX, 0)), self.post, self.dev.unwrap_or(u64::MAX))
    }
}

fn take_number(rest: &mut &str) -> Option<u64> {
    let end = rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len());
    let number = rest[..end].parse().ok()?;
    *rest = &rest[end..];
    Some(number)
}

/// Takes a part such as `.post1` or `rc2`, and returns its number.
fn take_part(rest: &mut &str, word: &str) -> Option<u64> {
    let mut after = rest.strip_prefix(['.', '-', '_']).unwrap_or(rest).strip_prefix(word)?;
    let number = take_number(&mut after).unwrap_or(0);
    *rest = after;
    Some(number)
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
        for specifier in ["===1", "==1!1", "==1+a", "~=1", ">=1.*", "=1", "1", ">=1,", "==1.", ">1"]
        {
            assert_eq!(matches("1.post1", specifier), None, "{specifier}");
        }
    }
}
