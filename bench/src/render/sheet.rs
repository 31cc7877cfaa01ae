//! Rows of text, laid out for a terminal or as Markdown.

use crate::figure::Figure;

#[derive(Clone, Copy)]
pub enum Style {
    Terminal,
    Markdown,
    /// Markdown that lies beside the charts.
    Illustrated,
}

pub struct Sheet {
    title: String,
    /// The first is the heading. A row may stop short.
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
    /// Whether the last column is aligned as the first is.
    pub ends_in_words: bool,
    pub chart: Option<String>,
}

impl Sheet {
    pub fn new<'a>(title: &str, columns: impl IntoIterator<Item = &'a str>) -> Self {
        let rows = vec![columns.into_iter().map(Into::into).collect()];
        Self { title: title.into(), rows, notes: Vec::new(), ends_in_words: false, chart: None }
    }

    /// Notes why a figure is missing, and returns what stands in its place.
    pub fn mark_missing(&mut self, row: &Figure) -> String {
        let place = row.name.split(", ").next().unwrap_or_default();
        let why = row.missing.as_deref().and_then(|why| why.lines().next()).unwrap_or_default();
        let note = format!("{place}: {why}");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
        super::absence(row).into()
    }

    pub fn write(&self, style: Style) -> String {
        let count = self.rows[0].len();
        let is_words = |column: usize| column == 0 || (self.ends_in_words && column + 1 == count);
        let cell = |row: &[String], column: usize| row.get(column).cloned().unwrap_or_default();
        let width = |column| self.rows.iter().map(|row| cell(row, column).len()).max().unwrap_or(0);
        let line = |row: &Vec<String>| {
            let cells = (0..count).map(|column| match (style, cell(row, column), width(column)) {
                (Style::Markdown | Style::Illustrated, text, _) => format!("| {text} "),
                (Style::Terminal, text, width) if is_words(column) => format!("  {text:<width$}"),
                (Style::Terminal, text, width) => format!("  {text:>width$}"),
            });
            match style {
                Style::Markdown | Style::Illustrated => cells.collect::<String>() + "|",
                Style::Terminal => cells.collect::<String>().trim_end().into(),
            }
        };
        let mut lines: Vec<_> = self.rows.iter().map(line).collect();
        match style {
            Style::Terminal => {
                lines.insert(0, self.title.clone());
                lines.extend(self.notes.iter().map(|note| format!("  - {note}")));
            }
            Style::Markdown | Style::Illustrated => {
                let rule = (0..count).map(|column| if is_words(column) { "|---" } else { "|--:" });
                lines.insert(1, rule.collect::<String>() + "|");
                lines.insert(0, format!("### {}\n", self.title));
                lines.extend((!self.notes.is_empty()).then(String::new));
                lines.extend(self.notes.iter().map(|note| format!("- {note}")));
            }
        }
        if let (Style::Illustrated, Some(chart)) = (style, &self.chart) {
            lines.push(format!("\n![{}]({chart})", self.title));
        }
        lines.join("\n") + "\n"
    }
}
