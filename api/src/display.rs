//! What a runner says about a display, besides its forms.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Jupyter's details of one of a result's `outputs`, which holds them under [`KEY`](Self::KEY).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DisplayDetails {
    /// The display's metadata, such as an image's size.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// The id by which the display can be updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Whether this takes the place of each earlier cell's display with the same id.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub update: bool,
    /// For a notebook's cell: whether this shows nothing, and clears what the cell has printed.
    #[serde(skip_serializing)]
    pub clear: bool,
    /// For a notebook's cell: the bytes that it had written to its standard output by then.
    #[serde(skip_serializing)]
    pub stdout: Option<usize>,
    /// For a notebook's cell: the bytes that it had written to its standard error by then.
    #[serde(skip_serializing)]
    pub stderr: Option<usize>,
}

impl DisplayDetails {
    /// The media type of the details.
    pub const KEY: &str = "application/vnd.rung.display+json";

    /// Takes the details out of an output. Malformed ones count as none.
    pub fn take(output: &mut Map<String, Value>) -> Self {
        let details = output.remove(Self::KEY).map(serde_json::from_value);
        details.and_then(Result::ok).unwrap_or_default()
    }

    /// Makes the outputs of a notebook's cell like those of any other, which have no positions.
    pub fn remove_positions(outputs: &mut Vec<Map<String, Value>>) {
        outputs.retain_mut(|output| {
            let details = Self::take(output);
            if let Ok(Value::Object(rest)) = serde_json::to_value(&details)
                && !rest.is_empty()
            {
                output.insert(Self::KEY.into(), rest.into());
            }
            !details.clear
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn without_positions_only_jupyters_details_are_left() {
        let key = DisplayDetails::KEY;
        let outputs = json!([
            {key: {"clear": true, "stdout": 1}},
            {"text/plain": "a", key: {"stdout": 1, "stderr": 0}},
            {"text/plain": "b", key: {"stdout": 1, "id": "i"}},
        ]);
        let mut outputs = serde_json::from_value(outputs).unwrap();
        DisplayDetails::remove_positions(&mut outputs);
        let expected = json!([{"text/plain": "a"}, {"text/plain": "b", key: {"id": "i"}}]);
        assert_eq!(json!(outputs), expected);
    }
}
