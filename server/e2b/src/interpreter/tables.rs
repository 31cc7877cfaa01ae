//! A result's `data`: all of a table by column, or nothing.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::results::{Bundle, JSON};

/// The media type under which the runner reports a large table: the text of `data`, or an empty
/// text if that did not fit.
const WHOLE: &str = "application/vnd.rung.columns";

pub enum Table {
    Whole(Box<RawValue>),
    TooLarge,
}

/// A table, with its columns in their own order.
struct Columns<'a>(Vec<(String, Vec<&'a Value>)>);

/// Finds a DataFrame's data, and removes any form that has only its start.
pub fn take(forms: &mut Bundle) -> Option<Table> {
    if let Some(Value::String(text)) = forms.remove(WHOLE) {
        // The answer is a line for each result.
        let columns =
            RawValue::from_string(text).ok().filter(|columns| !columns.get().contains('\n'));
        return Some(columns.map_or(Table::TooLarge, Table::Whole));
    }
    let table = forms.get(JSON)?;
    let shape = table.get("shape")?;
    let rows = table.get("data")?.as_array()?;
    let names = table.get("columns")?.as_array()?;
    // The runner of a session that an earlier release paused reports only the start.
    if table.get("index").is_some() && (shape[0] != rows.len() || shape[1] != names.len()) {
        forms.remove(JSON);
        return Some(Table::TooLarge);
    }
    let name = |name: &Value| name.as_str().map_or_else(|| name.to_string(), String::from);
    let mut columns: Vec<_> = names.iter().map(|column| (name(column), Vec::new())).collect();
    for row in rows {
        for ((_, column), cell) in columns.iter_mut().zip(row.as_array()?) {
            column.push(cell);
        }
    }
    to_raw_value(&Columns(columns)).ok().map(Table::Whole)
}

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, cells)| (name, cells)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_start_of_a_table_is_never_taken_for_all_of_it() {
        for shape in [[2, 1], [1, 2]] {
            let start = json!({ "columns": ["a"], "index": [0], "data": [[1]], "shape": shape });
            let mut forms = Bundle::from_iter([(JSON.into(), start)]);
            assert!(matches!(take(&mut forms), Some(Table::TooLarge)) && forms.is_empty());
        }
    }
}
