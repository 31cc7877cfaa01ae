//! Making a notebook valid by nbformat 4's schema. Programs and models write many that are not.

use std::collections::HashSet;

use rung_api::{Error, Result};
use serde_json::{Map, Value, json};

const MAJOR: u64 = 4;
/// The minor version from which each cell has an id, and before which none may.
const MINOR_WITH_IDS: u64 = 5;
const MAX_ID: usize = 64;
const TOP_KEYS: [&str; 4] = ["cells", "metadata", "nbformat", "nbformat_minor"];
const CELL_KEYS: [&str; 4] = ["cell_type", "id", "metadata", "source"];

/// Adds what the schema requires, and takes out the outputs and whatever it forbids.
pub fn normalise(document: &mut Value) -> Result<()> {
    if let Some(major) = document["nbformat"].as_u64().filter(|major| *major != MAJOR) {
        return Err(Error::denied(format!("the notebook is in format {major}"))
            .hint("save it from Jupyter in format 4"));
    }
    let cells = document["cells"].as_array().into_iter().flatten();
    let has_ids = cells.clone().any(|cell| cell.get("id").is_some());
    let has_attachments = cells.clone().any(|cell| cell.get("attachments").is_some());
    let least = if has_ids { MINOR_WITH_IDS } else { u64::from(has_attachments) };
    let minor = document["nbformat_minor"].as_u64().unwrap_or(MINOR_WITH_IDS).max(least);
    // A later minor version may have keys that this one does not know.
    let is_strict = minor <= MINOR_WITH_IDS;

    let Some(top) = document.as_object_mut() else { return Ok(()) };
    top.retain(|key, _| !is_strict || TOP_KEYS.contains(&key.as_str()));
    top.insert("nbformat".into(), MAJOR.into());
    top.insert("nbformat_minor".into(), minor.into());
    ensure_metadata(top);
    complete_kernel(&mut top["metadata"]);

    let Some(cells) = top.get_mut("cells").and_then(Value::as_array_mut) else { return Ok(()) };
    for cell in cells.iter_mut().filter_map(Value::as_object_mut) {
        normalise_cell(cell, is_strict);
    }
    if minor >= MINOR_WITH_IDS {
        give_ids(cells);
    }
    Ok(())
}

fn ensure_metadata(owner: &mut Map<String, Value>) {
    if !owner.get("metadata").is_some_and(Value::is_object) {
        owner.insert("metadata".into(), json!({}));
    }
}

fn complete_kernel(metadata: &mut Value) {
    for (part, key, usual) in [
        ("kernelspec", "name", "python3"),
        ("kernelspec", "display_name", "Python 3"),
        ("language_info", "name", "python"),
    ] {
        if let Some(part) = metadata.get_mut(part).filter(|part| part.is_object())
            && !part[key].is_string()
        {
            part[key] = usual.into();
        }
    }
}

fn normalise_cell(cell: &mut Map<String, Value>, is_strict: bool) {
    let is_code = cell.get("cell_type").is_some_and(|kind| kind == "code");
    cell.retain(|key, value| match key.as_str() {
        "outputs" | "execution_count" => false,
        "attachments" => !is_code && value.is_object(),
        "source" => !value.is_null(),
        key => !is_strict || CELL_KEYS.contains(&key),
    });
    cell.entry("source").or_insert_with(|| json!([]));
    ensure_metadata(cell);
}

/// Gives a new id to each cell whose own is missing, malformed or an earlier cell's.
fn give_ids(cells: &mut [Value]) {
    let is_valid = |id: &&str| {
        (1..=MAX_ID).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let mut taken = HashSet::new();
    let mut lacking = Vec::new();
    for (index, cell) in cells.iter().enumerate() {
        if !cell["id"].as_str().filter(is_valid).is_some_and(|id| taken.insert(id.to_owned())) {
            lacking.push(index);
        }
    }
    for index in lacking {
        let mut id = format!("cell-{}", index + 1);
        while !taken.insert(id.clone()) {
            id.push('_');
        }
        cells[index]["id"] = id.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(mut document: Value) -> Value {
        normalise(&mut document).unwrap();
        document
    }

    #[test]
    fn a_bare_notebook_gets_what_the_schema_requires() {
        let cells = json!([{"cell_type": "markdown", "outputs": [], "note": 1}]);
        let expected = json!({
            "cells": [{"cell_type": "markdown", "id": "cell-1", "metadata": {}, "source": []}],
            "metadata": {"kernelspec": {"name": "own", "display_name": "Python 3"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        });
        let metadata = json!({"kernelspec": {"name": "own"}});
        assert_eq!(normalised(json!({"cells": cells, "metadata": metadata})), expected);
    }

    #[test]
    fn ids_are_kept_where_they_can_be_and_decide_the_minor_version() {
        let with_ids = |ids: &[Option<&str>]| {
            let cell = |id: &Option<&str>| id.map_or(json!({}), |id| json!({ "id": id }));
            let cells: Vec<_> = ids.iter().map(cell).collect();
            let document = normalised(json!({"nbformat_minor": 2, "cells": cells}));
            let ids = document["cells"].as_array().unwrap().iter().map(|cell| &cell["id"]);
            json!([document["nbformat_minor"], ids.collect::<Vec<_>>()])
        };
        assert_eq!(with_ids(&[None]), json!([2, [null]]));
        assert_eq!(
            with_ids(&[None, Some("cell-1"), Some("cell-1"), Some("a b")]),
            json!([5, ["cell-1_", "cell-1", "cell-3", "cell-4"]])
        );
    }

    #[test]
    fn another_major_version_is_refused() {
        let error = normalise(&mut json!({"nbformat": 5, "cells": []})).unwrap_err();
        assert_eq!(error.message, "the notebook is in format 5");
    }
}
