//! What rung aims for, against what a run measured.

use serde::Serialize;

use crate::figure::Table;
use crate::groups::{BASH, DIMENSIONS, SERVER};
use crate::harness::UNSANDBOXED;

/// A table, a row, the row that it is divided by, and the most that the ratio may be.
const RATIOS: [(&str, &str, &str, f64); 19] = [
    ("start", "wasm", "Monty", 1.0),
    ("start", "wasm", "pyeryx", 1.0 / 5.0),
    ("start", "wasm", "python3 -c", 1.0 / 30.0),
    ("start", "rung run -c", "python3 -c", 0.7),
    ("job", "wasm", "python3 -c", 1.0 / 4.0),
    ("cpu", "wasm", "system python3", 2.0),
    ("cpu", "wasm", UNSANDBOXED, 2.0),
    ("cpu", "wasm", "pyeryx", 1.0),
    ("cpu", "wasm", "Pyodide", 1.0),
    ("chart", "rung run", UNSANDBOXED, 0.5),
    ("chart", "process, from a template", UNSANDBOXED, 1.0),
    ("frames-groupby", "wasm", UNSANDBOXED, 3.0),
    ("frames-merge", "wasm", UNSANDBOXED, 3.0),
    ("frames-sort", "wasm", UNSANDBOXED, 3.0),
    ("libraries", "fresh JS sandbox", "node -e", 1.0 / 40.0),
    ("libraries", "sympy, wasm", "sympy, unsandboxed", 1.0 / 20.0),
    ("libraries", "numpy, wasm", "numpy, unsandboxed", 1.0 / 10.0),
    ("shell", SERVER, BASH, 1.0),
    ("shell-search", "wasm", BASH, 5.0),
];
/// A table, a row, and the most that its median may be.
const LIMITS: [(&str, &str, f64); 2] = [("memory", "wasm", 1.5), ("chart", "vm", 4000.0)];
const MOST_GROWTH: f64 = 12.0;

#[derive(Debug, Serialize)]
pub struct Target {
    pub measure: String,
    pub at_most: f64,
    /// Empty for a ratio.
    pub unit: &'static str,
    pub measured: Option<f64>,
    /// None if a figure is missing.
    pub met: Option<bool>,
}

/// The targets of the groups that were run.
pub fn judge(tables: &[Table]) -> Vec<Target> {
    let find = |id: &str| tables.iter().find(|table| table.id == id);
    let target = |measure, at_most, unit, measured: Option<f64>| Target {
        measure,
        at_most,
        unit,
        measured,
        met: measured.map(|value| value <= at_most),
    };
    let mut all = Vec::new();
    for (id, row, other, most) in RATIOS {
        let Some(table) = find(id) else { continue };
        let ratio = table.median(row).zip(table.median(other)).map(|(own, other)| own / other);
        all.push(target(format!("{id}: {row} over {other}"), most, "", ratio));
    }
    for (id, name, most) in LIMITS {
        let Some((table, row)) = find(id).and_then(|table| Some((table, table.row(name)?))) else {
            continue;
        };
        all.push(target(format!("{id}: {}", row.label()), most, table.unit, row.median()));
    }
    for (what, dimension) in
        DIMENSIONS.iter().flat_map(|dimension| [("time", dimension), ("memory", dimension)])
    {
        let Some(table) = find(&format!("scaling-{what}")) else { continue };
        let rows = table.rows.iter().filter_map(|row| {
            let (place, rest) = row.name.split_once(", ")?;
            (place != UNSANDBOXED && rest.starts_with(dimension)).then_some((place, row))
        });
        // The tier that failed may be the worst.
        let is_whole = !rows.clone().any(|(_, row)| row.failed);
        let rows = rows.filter_map(|(place, row)| Some((row.ratio?, place, row)));
        let worst = rows.max_by(|one, other| one.0.total_cmp(&other.0)).filter(|_| is_whole);
        let place = worst.map_or(String::new(), |(_, place, row)| {
            format!(", at worst ({place}{})", if row.emulated { ", emulated" } else { "" })
        });
        let measure = format!("scaling: {what} for ten times the {dimension}{place}");
        all.push(target(measure, MOST_GROWTH, "", worst.map(|(ratio, ..)| ratio)));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::{Figure, MS};

    #[test]
    fn a_target_is_met_missed_or_not_measured() {
        let rows = [("python3 -c", vec![60.0]), ("wasm", vec![1.0]), ("Monty", vec![0.5])];
        let rows = rows.map(|(name, values)| Figure::new(name, None, values));
        let targets = judge(&[Table::ranked("start", "", MS, rows.into())]);
        let verdicts: Vec<_> = targets.iter().map(|target| target.met).collect();
        assert_eq!(verdicts, [Some(false), None, Some(true), None]);
    }
}
