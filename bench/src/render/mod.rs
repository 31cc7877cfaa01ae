//! The figures, for people.

mod chart;
mod sheet;

use self::sheet::Sheet;
pub use self::sheet::Style;
use crate::Report;
use crate::figure::{Figure, Table};
use crate::groups::Mix;
use crate::host::Host;
use crate::targets::Target;

/// A table, or several that are shown side by side.
struct Section<'a> {
    id: &'a str,
    title: &'a str,
    unit: &'a str,
    tables: &'a [Table],
}

impl Section<'_> {
    /// Returns the file name of the section's chart.
    fn file(&self) -> String {
        format!("{}.svg", self.id)
    }
}

fn sections(report: &Report) -> impl Iterator<Item = Section<'_>> {
    let runs = report.tables.chunk_by(|one, next| one.grid.is_some() && one.grid == next.grid);
    runs.map(|tables| {
        let first = &tables[0];
        let (id, title) = first.grid.unwrap_or((&first.id, &first.title));
        Section { id, title, unit: first.unit, tables }
    })
}

/// Returns each chart's file name and SVG.
pub fn charts(report: &Report) -> impl Iterator<Item = (String, String)> {
    sections(report).map(|section| (section.file(), chart::draw(&section, &report.host)))
}

pub fn text(report: &Report, style: Style) -> String {
    let Host { rung, processor, cores, memory_gib, kernel, python, optimised } = &report.host;
    let versions = report.versions.iter().map(|(name, version)| format!(", {name} {version}"));
    let mut parts = vec![format!(
        "rung {rung} on {cores} cores of {processor}, {memory_gib:.0} GiB, Linux {kernel}. Rounds: {}.\n\
         Against Python {python}{}.\n",
        report.rounds,
        versions.collect::<String>()
    )];
    let mut sheets: Vec<_> = sections(report)
        .map(|section| {
            let mut sheet = match section.tables {
                [table] => list(table),
                _ => grid(&section),
            };
            sheet.chart = Some(section.file());
            sheet
        })
        .collect();
    sheets.extend(report.mix.as_ref().map(mix));
    sheets.extend((!report.targets.is_empty()).then(|| targets(&report.targets)));
    parts.extend(sheets.iter().map(|sheet| sheet.write(style)));
    if report.tables.iter().flat_map(|table| &table.rows).any(|row| row.emulated) {
        parts.push("Emulated rows ran on software emulation, and say nothing about KVM.\n".into());
    }
    if !optimised {
        parts.push("This is a debug build. Measure a release build.\n".into());
    }
    parts.join("\n")
}

fn list(table: &Table) -> Sheet {
    let median = format!("median, {}", table.unit);
    let p99 = format!("p99, {}", table.unit);
    let mut sheet =
        Sheet::new(&table.title, ["", &median, &p99, "spread", "samples", "ratio", "to"]);
    sheet.ends_in_words = true;
    for row in &table.rows {
        let mut cells = vec![row.label()];
        match row.summary {
            Some(summary) if summary.samples == 1 => {
                cells.extend([number(summary.median), String::new(), String::new(), "1".into()]);
            }
            Some(summary) => cells.extend([
                number(summary.median),
                number(summary.p99),
                format!("{:.0}%", summary.spread * 100.0),
                summary.samples.to_string(),
            ]),
            None => cells.push(sheet.mark_missing(row)),
        }
        if let Some((ratio, other)) = row.ratio.zip(row.against.clone()) {
            cells.extend([number(ratio), other]);
        }
        sheet.rows.push(cells);
    }
    sheet
}

fn grid(section: &Section<'_>) -> Sheet {
    let title = format!("{}: median in {} (spread)", section.title, section.unit);
    let columns = section.tables.iter().map(|table| table.title.as_str());
    let mut sheet = Sheet::new(&title, [""].into_iter().chain(columns));
    for (index, first) in section.tables[0].rows.iter().enumerate() {
        let rows = || section.tables.iter().map(|table| &table.rows[index]);
        let mut cells = vec![rows().find(|row| row.summary.is_some()).unwrap_or(first).label()];
        cells.extend(rows().map(|row| match row.summary {
            Some(summary) if summary.samples == 1 => number(summary.median),
            Some(summary) => format!("{} ({:.0}%)", number(summary.median), summary.spread * 100.0),
            None => sheet.mark_missing(row),
        }));
        sheet.rows.push(cells);
    }
    sheet
}

fn mix(Mix { native, jobs }: &Mix) -> Sheet {
    let alone = format!("{native} alone, s");
    let columns = ["", "jobs", "stayed in wasm", "same answer", "auto, s", &alone];
    let mut sheet = Sheet::new("The mix, by theme", columns);
    let themes =
        jobs.chunk_by(|one, next| one.theme == next.theme).map(|jobs| (jobs[0].theme, jobs));
    for (theme, jobs) in themes.chain([("all", &jobs[..])]) {
        let stayed = jobs.iter().filter(|job| job.stayed).count();
        let seconds = |side: usize| number(jobs.iter().map(|job| job.millis[side] / 1e3).sum());
        sheet.rows.push(vec![
            theme.into(),
            jobs.len().to_string(),
            format!("{stayed} ({:.0}%)", stayed as f64 * 100.0 / jobs.len() as f64),
            jobs.iter().filter(|job| job.fault.is_none()).count().to_string(),
            seconds(0),
            seconds(1),
        ]);
    }
    let fault = |title, why: &Option<String>| Some(format!("{title}: {}", why.as_ref()?));
    sheet.notes.extend(jobs.iter().filter_map(|job| fault(job.title, &job.fault)));
    sheet
}

fn targets(targets: &[Target]) -> Sheet {
    let mut sheet = Sheet::new("Targets", ["", "at most", "measured", ""]);
    sheet.ends_in_words = true;
    for Target { measure, at_most, unit, measured, met } in targets {
        let amount = |value| format!("{} {unit}", number(value)).trim_end().to_owned();
        let verdict = met.map_or("not measured", |met| if met { "met" } else { "MISSED" });
        let measured = measured.map(amount).unwrap_or_default();
        sheet.rows.push(vec![measure.clone(), amount(*at_most), measured, verdict.into()]);
    }
    sheet
}

fn absence(row: &Figure) -> &'static str {
    if row.failed { "FAILED" } else { "missing" }
}

/// Formats a number with three significant digits, or all of a whole number's.
fn number(value: f64) -> String {
    let decimals =
        [99.95, 9.995, 0.9995, 0.09995, 0.009995].iter().position(|least| value.abs() >= *least);
    format!("{value:.*}", decimals.unwrap_or(5))
}
