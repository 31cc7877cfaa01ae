//! `rung undo`.

use rung_api::Result;
use rung_scheduler::{Data, UndoRecord, journal};
use serde_json::{Value, json};

use crate::args::Undo;
use crate::console;

pub fn run(undo: &Undo, data: &Data) -> Result<u8> {
    let journal = journal(data);
    if !undo.list {
        let record = journal.undo(undo.id.as_deref(), undo.force)?;
        if undo.json {
            console::print_json(&describe(&record));
        } else {
            console::say(format_args!("undid {}", summary(&record)))
        }
        if let Some(folder) = &record.set_aside {
            console::say(format_args!("the later edits are in {}", folder.display()));
        }
        return Ok(0);
    }
    let all = journal.list()?;
    if undo.json {
        console::print_json(&json!({"applied": all.iter().map(describe).collect::<Vec<_>>()}));
        return Ok(0);
    } else if all.is_empty() {
        console::say("there is nothing to undo");
    }
    for record in &all {
        console::print(format_args!(
            "{}  {:<16} {}",
            record.id,
            console::ago(record.time),
            summary(record)
        ));
    }
    Ok(0)
}

fn folders(record: &UndoRecord) -> Vec<String> {
    record.folders.iter().map(|folder| folder.to_string_lossy().into()).collect()
}

fn summary(record: &UndoRecord) -> String {
    let changes = if record.changes == 1 { "change" } else { "changes" };
    let note = if record.interrupted { " (interrupted)" } else { "" };
    format!("{} {changes} in {}{note}", record.changes, folders(record).join(", "))
}

fn describe(record: &UndoRecord) -> Value {
    json!({
        "id": record.id,
        "time": humantime::format_rfc3339_seconds(record.time).to_string(),
        "folders": folders(record),
        "changes": record.changes,
        "interrupted": record.interrupted,
    })
}
