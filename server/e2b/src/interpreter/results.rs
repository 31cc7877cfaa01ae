//! A cell's value, outputs and error, in E2B's shapes.

use rung_scheduler::Report;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::tables::{self, Table};

const TEXT: &str = "text/plain";
pub const JSON: &str = "application/json";
const FIELDS: [(&str, &str); 11] = [
    (TEXT, "text"),
    (JSON, "json"),
    ("text/html", "html"),
    ("text/markdown", "markdown"),
    ("text/latex", "latex"),
    ("image/svg+xml", "svg"),
    ("image/png", "png"),
    ("image/jpeg", "jpeg"),
    ("application/pdf", "pdf"),
    ("application/javascript", "javascript"),
    ("application/vnd.rung.chart+json", "chart"),
];

/// The forms of one thing that a cell displayed, by media type.
pub type Bundle = Map<String, Value>;

/// How a cell ended. A legacy kernel reports it in this form.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CellResult {
    pub value: Option<String>,
    pub outputs: Vec<Bundle>,
    pub error: Option<CellError>,
}

#[derive(Deserialize)]
pub struct CellError {
    pub name: String,
    pub message: String,
    pub traceback: Option<String>,
}

#[derive(Serialize)]
pub struct ResultLine {
    r#type: &'static str,
    is_main_result: bool,
    #[serde(flatten)]
    fields: Bundle,
    extra: Bundle,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    /// Whether the result is a table that has no `data`, for want of room.
    #[serde(skip)]
    pub lacks_data: bool,
}

impl CellResult {
    /// Whether the value or the error was cut at the limit on a text.
    pub fn is_cut(&self) -> bool {
        let error = self
            .error
            .iter()
            .flat_map(|error| [&error.message].into_iter().chain(&error.traceback));
        error.chain(&self.value).any(|text| Report::is_cut(text))
    }

    pub fn into_results(self) -> impl Iterator<Item = ResultLine> {
        let mut outputs = self.outputs;
        // A value with rich forms is among the outputs already.
        let main = self.value.map(|value| {
            let is_match = |bundle: &Bundle| {
                bundle.len() > 1 && bundle.get(TEXT).is_some_and(|text| *text == value)
            };
            outputs.iter().rposition(is_match).unwrap_or_else(|| {
                outputs.push(Map::from_iter([(TEXT.into(), value.into())]));
                outputs.len() - 1
            })
        });
        outputs
            .into_iter()
            .enumerate()
            .map(move |(place, bundle)| ResultLine::new(bundle, Some(place) == main))
    }
}

impl From<CellError> for CellResult {
    fn from(error: CellError) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

impl CellError {
    pub fn new(name: &str, message: impl Into<String>) -> Self {
        Self { name: name.into(), message: message.into(), traceback: None }
    }

    /// Returns the error of a cell whose interpreter ended as `how` says.
    pub fn context_died(how: &str) -> Self {
        Self::new("KernelDied", format!("the context {how}, and its variables are gone"))
    }

    pub fn into_line(self) -> Value {
        let Self { name, message, traceback } = self;
        let traceback = traceback.unwrap_or_else(|| format!("{name}: {message}"));
        json!({ "type": "error", "name": name, "value": message, "traceback": traceback })
    }
}

impl ResultLine {
    fn new(mut extra: Bundle, is_main_result: bool) -> Self {
        if let Some(Value::String(text)) = extra.get_mut(TEXT) {
            *text = unquoted(text).into();
        }
        let (data, lacks_data) = match tables::take(&mut extra) {
            Some(Table::Whole(columns)) => (Some(columns), false),
            Some(Table::TooLarge) => (None, true),
            None => (None, false),
        };
        let fields =
            FIELDS.iter().filter_map(|&(kind, name)| Some((name.into(), extra.remove(kind)?)));
        Self { r#type: "result", is_main_result, fields: fields.collect(), extra, data, lacks_data }
    }
}

/// Returns a string's `repr` without its quotes, as E2B shows it.
fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_the_main_result_once_and_keeps_its_column_order() {
        let table = json!({ "columns": ["b", 0], "data": [[1, 2], [3, 4]], "shape": [2, 2] });
        let cell = json!({ "value": "t", "outputs": [{ TEXT: "t", JSON: table }, { TEXT: "t" }] });
        let results: Vec<_> = CellResult::deserialize(cell).unwrap().into_results().collect();
        assert_eq!(
            results.iter().map(|result| result.is_main_result).collect::<Vec<_>>(),
            [true, false]
        );
        assert_eq!(serde_json::to_string(&results[0].data).unwrap(), r#"{"b":[1,3],"0":[2,4]}"#);
    }
}
