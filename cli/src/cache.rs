//! `rung cache`.

use rung_scheduler::{ByteSize, Cache, Cached, Result, Store};
use serde_json::json;

use crate::args::{self, CacheCommand};
use crate::words;

pub fn run(command: args::Cache) -> Result<u8> {
    let store = Store::from_env()?;
    let (cache, cap) = (Cache(&store), Cache::cap()?);
    match command.command.unwrap_or(CacheCommand::List) {
        CacheCommand::List => list(&store, &cache.list()?, cap, command.json),
        CacheCommand::Prune { max, all } => {
            let removed = cache.prune(if all { ByteSize(0) } else { max.unwrap_or(cap) })?;
            let bytes: u64 = removed.iter().map(|entry| entry.bytes).sum();
            let names: Vec<_> = removed.iter().map(|entry| &entry.name).collect();
            match command.json {
                true => drop(words::print_json(&json!({ "removed": names, "bytes": bytes }))),
                false => words::say(format_args!(
                    "removed {} entries, {}",
                    names.len(),
                    words::size(bytes)
                )),
            }
        }
    }
    Ok(0)
}

fn list(store: &Store, all: &[Cached], cap: ByteSize, json: bool) {
    let total: u64 = all.iter().map(|it| it.entry.bytes).sum();
    if json {
        let describe = |Cached { entry, about, .. }: &Cached| {
            let used = humantime::format_rfc3339_seconds(entry.used).to_string();
            json!({ "name": entry.name, "kind": entry.kind(), "bytes": entry.bytes, "used": used, "about": about })
        };
        let (entries, folder): (Vec<_>, _) =
            (all.iter().map(describe).collect(), store.root().to_string_lossy());
        words::print_json(
            &json!({ "folder": folder, "bytes": total, "max_bytes": cap.0, "entries": entries }),
        );
        return;
    }
    for Cached { entry, about, .. } in all {
        let (size, used) = (words::size(entry.bytes), words::ago(entry.used));
        words::print(format_args!("{:<38} {size:>7}  {used:<16} {about}", entry.name));
    }
    words::say(format_args!("{} of {cap} in {}", words::size(total), store.root().display()));
}
