//! Samples, summed up.

use rung_scheduler::Backend;
use serde::Serialize;

pub const MS: &str = "ms";
pub const MIB: &str = "MiB";

/// The figures of one measure.
#[derive(Debug, Serialize)]
pub struct Table {
    /// The table's name in the JSON, and its chart's.
    pub id: String,
    pub title: String,
    pub unit: &'static str,
    /// The id and title that it shares with its neighbours, if it is shown as one column of many.
    #[serde(skip)]
    pub grid: Option<(&'static str, &'static str)>,
    pub rows: Vec<Figure>,
}

/// One subject's result.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Figure {
    pub name: String,
    pub backend: Option<&'static str>,
    /// Whether software emulation had a part in it.
    pub emulated: bool,
    #[serde(flatten)]
    pub summary: Option<Summary>,
    /// The row that it is compared with, and its median over that one's.
    pub against: Option<String>,
    pub ratio: Option<f64>,
    /// Why there is no summary.
    pub missing: Option<String>,
    /// Whether that is a fault, and not something that the host or the peer lacks.
    pub failed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Summary {
    pub samples: usize,
    pub median: f64,
    pub p99: f64,
    pub min: f64,
    pub max: f64,
    /// The distance between the quartiles, as a share of the median.
    pub spread: f64,
}

impl Summary {
    /// Percentiles are by nearest rank.
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let min = *values.first()?;
        let max = *values.last()?;
        let samples = values.len();
        let at = |percent: usize| values[(samples * percent).div_ceil(100) - 1];
        let spread = if at(50) == 0.0 { 0.0 } else { (at(75) - at(25)) / at(50) };
        Some(Self { samples, median: at(50), p99: at(99), min, max, spread })
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, backend: Option<Backend>, values: Vec<f64>) -> Self {
        let emulated = backend == Some(Backend::Emulated);
        let backend = backend.map(Backend::as_str);
        Self {
            name: name.into(),
            backend,
            emulated,
            summary: Summary::of(values),
            ..Self::default()
        }
    }

    /// Returns this subject's figure with other samples.
    pub fn with(&self, values: Vec<f64>) -> Self {
        Self { summary: Summary::of(values), ..self.clone() }
    }

    pub fn median(&self) -> Option<f64> {
        self.summary.map(|summary| summary.median)
    }

    /// Returns the subject's name, as people see it.
    pub fn label(&self) -> String {
        match (self.emulated, self.backend) {
            (true, _) => format!("{} (emulated)", self.name),
            (false, Some("kvm")) => format!("{} (KVM)", self.name),
            _ => self.name.clone(),
        }
    }
}

impl Table {
    /// Returns a table in which each row is compared with the one that it names.
    pub fn new(id: &str, title: &str, unit: &'static str, rows: Vec<Figure>) -> Self {
        let mut table = Self { id: id.into(), title: title.into(), unit, grid: None, rows };
        let ratio = |row: &Figure| Some(row.median()? / table.median(row.against.as_ref()?)?);
        let ratios: Vec<_> = table.rows.iter().map(ratio).collect();
        for (row, ratio) in table.rows.iter_mut().zip(ratios) {
            row.ratio = ratio;
        }
        table
    }

    /// Returns a table in which each row is compared with the first.
    pub fn ranked(id: &str, title: &str, unit: &'static str, mut rows: Vec<Figure>) -> Self {
        let first = rows.first().map(|row| row.name.clone());
        for row in rows.iter_mut().skip(1) {
            row.against.clone_from(&first);
        }
        Self::new(id, title, unit, rows)
    }

    pub fn row(&self, name: &str) -> Option<&Figure> {
        self.rows.iter().find(|row| row.name == name)
    }

    pub fn median(&self, name: &str) -> Option<f64> {
        self.row(name)?.median()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        for (count, median, p99) in [(1, 1.0, 1.0), (3, 2.0, 3.0), (200, 100.0, 198.0)] {
            let summary = Summary::of((1..=count).rev().map(f64::from).collect()).unwrap();
            assert_eq!((summary.median, summary.p99), (median, p99));
        }
        assert_eq!(Summary::of(vec![4.0, 1.0, 2.0, 3.0]).unwrap().spread, 1.0);
        assert_eq!(Summary::of(Vec::new()), None);
    }
}
