//! `rung cache`.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::Path;

use rung_scheduler::{ByteSize, Cache, Cached, Error, Result, Store};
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
        CacheCommand::Export { file, entries } => {
            let names = if entries.is_empty() { cache.portable()? } else { entries };
            export(&store, &names, &file)?;
            tell("exported", &names, command.json && file != Path::new("-"));
        }
        CacheCommand::Import { file } => {
            let added = match file.to_str() {
                Some("-") => store.import(io::stdin(), "stdin".as_ref()),
                _ => store.import(File::open(&file).map_err(|why| unusable(&file, &why))?, &file),
            };
            tell("imported", &added?, command.json);
        }
    }
    Ok(0)
}

fn export(store: &Store, names: &[String], path: &Path) -> Result<()> {
    let all = store.entries()?;
    if let Some(name) = names.iter().find(|name| all.iter().all(|it| it.name != **name)) {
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

fn tell(what: &str, names: &[String], json: bool) {
    match json {
        true => drop(words::print_json(&json!({ what: names }))),
        false => words::say(format_args!("{what} {} entries", names.len())),
    }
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
