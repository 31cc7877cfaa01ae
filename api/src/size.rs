//! An amount of bytes, as people write it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// An amount of bytes. In text, `K`, `M`, `G` and `T` are powers of 1024, with or without `B` or `iB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ByteSize(pub u64);

impl ByteSize {
    /// Returns the size of `count` mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

impl FromStr for ByteSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size such as 512M or 1.5G";
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_uppercase();
        let shift = match unit.as_str() {
            "" | "B" => 0,
            _ => {
                let named = |(name, _): &&(&str, u32)| {
                    matches!(unit.strip_prefix(name), Some("" | "B" | "I" | "IB"))
                };
                UNITS.iter().find(named).ok_or(EXPECTED)?.1
            }
        };
        let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
        let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| EXPECTED)?;
        let scale =
            u32::try_from(fraction.len()).ok().and_then(|places| 10u128.checked_pow(places));
        let bytes = (u128::from(digits) << shift) / scale.ok_or(EXPECTED)?;
        bytes.try_into().map(Self).map_err(|_| "that size is too large")
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 != 0 && self.0.trailing_zeros() >= *shift) {
            Some((unit, shift)) => write!(f, "{}{unit}", self.0 >> shift),
            None => write!(f, "{}B", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, shown) in [
            ("512M", "512M"),
            ("512mb", "512M"),
            ("1 GiB", "1G"),
            ("2Gi", "2G"),
            ("1.5G", "1536M"),
            ("1000", "1000B"),
            ("0", "0B"),
        ] {
            assert_eq!(text.parse::<ByteSize>().unwrap().to_string(), shown);
        }
        for text in ["", "M", "-1M", "1X", "1MM", "1.2.3M", "1,5G", "99999999999T", "."] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
    }
}
