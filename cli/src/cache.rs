//! `rung cache`.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use rung_api::{ByteSize, Error, Result};
use rung_scheduler::{Cached, Silent, Store};
use serde_json::json;

use crate::args::{self, CacheCommand};
use crate::config::CliConfig;
use crate::console;

pub fn run(command: args::Cache, config: &CliConfig) -> Result<u8> {
    let scheduler = config.scheduler(Arc::new(Silent))?;
    let store = scheduler.store();
    let cache = scheduler.cache();
    let cap = scheduler.config().cache_cap;
    match command.command.unwrap_or(CacheCommand::List) {
        CacheCommand::List => list(store, &cache.list()?, cap, command.json),
        CacheCommand::Prune { max, all } => {
            let removed = cache.prune(if all { ByteSize(0) } else { max.unwrap_or(cap) })?;
            let bytes: u64 = removed.iter().map(|entry| entry.bytes).sum();
            let names: Vec<_> = removed.iter().map(|entry| &entry.name).collect();
            if command.json {
                console::print_json(&json!({ "removed": names, "bytes": bytes }));
            } else {
                console::say(format_args!(
                    "removed {} entries, {}",
                    names.len(),
                    console::size(bytes)
                ))
            }
        }
        CacheCommand::Export { file, entries } => {
            let names = if entries.is_empty() { cache.portable()? } else { entries };
            export(store, &names, &file)?;
            print_count("exported", &names, command.json && file != Path::new("-"));
        }
        CacheCommand::Import { file } => {
            let added = match file.to_str() {
                Some("-") => store.import(io::stdin(), "stdin".as_ref()),
                _ => store.import(File::open(&file).map_err(|why| unusable(&file, &why))?, &file),
            };
            print_count("imported", &added?, command.json);
        }
    }
    Ok(0)
}

fn export(store: &Store, names: &[String], path: &Path) -> Result<()> {
    let all = store.entries()?;
    if let Some(name) = names.iter().find(|name| all.iter().all(|entry| entry.name != **name)) {
        return Err(
            Error::denied(format!("the cache has no entry {name}")).hint("see `rung cache`")
        );
    } else if names.is_empty() {
        return Err(Error::denied("the cache has nothing to export").hint("run `rung setup`"));
    } else if path == Path::new("-") && io::stdout().is_terminal() {
        return Err(Error::denied("stdout is a terminal").hint("name a file"));
    } else if path == Path::new("-") {
        return Ok(store.export(names, io::stdout(), "stdout".as_ref())?);
    }
    let file = File::create_new(path).map_err(|why| unusable(path, &why))?;
    Ok(store.export(names, file, path).inspect_err(|_| drop(fs::remove_file(path)))?)
}

fn unusable(path: &Path, why: &io::Error) -> Error {
    Error::denied(format!("cannot use {}: {why}", path.display()))
}

fn print_count(what: &str, names: &[String], json: bool) {
    if json {
        console::print_json(&json!({ what: names }));
    } else {
        console::say(format_args!("{what} {} entries", names.len()))
    }
}

fn list(store: &Store, all: &[Cached], cap: ByteSize, json: bool) {
    let total: u64 = all.iter().map(|cached| cached.entry.bytes).sum();
    if json {
        let describe = |Cached { entry, about, .. }: &Cached| {
            let used = humantime::format_rfc3339_seconds(entry.used).to_string();
            json!({ "name": entry.name, "kind": entry.kind(), "bytes": entry.bytes, "used": used, "about": about })
        };
        let entries: Vec<_> = all.iter().map(describe).collect();
        let folder = store.root().to_string_lossy();
        console::print_json(
            &json!({ "folder": folder, "bytes": total, "max_bytes": cap.0, "entries": entries }),
        );
        return;
    }
    for Cached { entry, about, .. } in all {
        let size = console::size(entry.bytes);
        let used = console::ago(entry.used);
        console::print(format_args!("{:<38} {size:>7}  {used:<16} {about}", entry.name));
    }
    console::say(format_args!("{} of {cap} in {}", console::size(total), store.root().display()));
}
