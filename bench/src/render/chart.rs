//! A dot for each median, with a line from the least sample to the p99, on a logarithmic scale.

use super::{Section, absence, number};
use crate::host::Host;

const WIDTH: f64 = 800.0;
const LEFT: f64 = 300.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 44.0;
const LINE: f64 = 20.0;

pub fn draw(section: &Section<'_>, host: &Host) -> String {
    let summaries =
        || section.tables.iter().flat_map(|table| &table.rows).filter_map(|row| row.summary);
    let least = summaries().map(|summary| summary.min).filter(|min| *min > 0.0).reduce(f64::min);
    let low = least.unwrap_or(1.0).log10().floor();
    let high = summaries().map(|summary| summary.p99.log10().ceil()).fold(low + 1.0, f64::max);
    let x = |value: f64| LEFT + (value.log10().max(low) - low) / (high - low) * (RIGHT - LEFT);

    let mut marks = String::new();
    let mut y = TOP;
    for table in section.tables {
        if section.tables.len() > 1 {
            y += LINE;
            marks += &text(12.0, y, "title", &table.title);
        }
        for row in &table.rows {
            y += LINE;
            marks += &text(LEFT - 12.0, y, "name", &row.label());
            let Some(summary) = row.summary else {
                marks += &text(LEFT + 6.0, y, "faint", absence(row));
                continue;
            };
            let [from, at, to] = [summary.min, summary.median, summary.p99].map(x);
            let is_rung = row.backend.is_some() || row.name.starts_with("rung");
            let class = if row.emulated {
                "emulated"
            } else if is_rung {
                "rung"
            } else {
                "other"
            };
            marks += &format!(
                "<g class=\"{class}\"><path d=\"M{from:.1} {0}H{to:.1}\"/>\
                 <circle cx=\"{at:.1}\" cy=\"{0}\" r=\"4\"/></g>\n",
                y - 4.0
            );
            marks += &text(to + 9.0, y, "value", &number(summary.median));
        }
    }

    let mut axis = String::new();
    for power in (0..20).map(|step| low + f64::from(step)).take_while(|power| *power <= high) {
        let value = 10_f64.powf(power);
        axis += &format!("<path class=\"rule\" d=\"M{:.1} {TOP}V{}\"/>\n", x(value), y + 8.0);
        let label = if power < 0.0 {
            number(value).trim_end_matches('0').into()
        } else {
            format!("{value:.0}")
        };
        axis += &text(x(value), y + 24.0, "faint tick", &label);
    }
    let build = if host.optimised { "" } else { " Debug build." };
    let note = format!(
        "Dot: median. Line: least to p99. Hollow: emulated. {} cores of {}.{build}",
        host.cores, host.processor
    );
    let title = format!("{} ({}, logarithmic)", section.title, section.unit);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{0}\" \
         viewBox=\"0 0 {WIDTH} {0}\" role=\"img\">\n<title>{1}</title>\n<style>\n{2}</style>\n\
         <rect width=\"100%\" height=\"100%\"/>\n{3}{axis}{marks}{4}</svg>\n",
        y + 58.0,
        escape(&title),
        include_str!("chart.css"),
        text(12.0, 26.0, "title", &title),
        text(12.0, y + 46.0, "faint", &note),
    )
}

fn text(x: f64, y: f64, class: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" class=\"{class}\">{}</text>\n", escape(words))
}

fn escape(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;")
}
