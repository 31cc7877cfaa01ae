//! `rung session` and `rung template`: what is kept in the data folder.

use rung_scheduler::{
    Blueprint, Data, Error, Event, Format, Paused, Policy, Result, Scheduler, Template,
};
use serde_json::json;

use crate::args::{self, Build};
use crate::progress::Meter;
use crate::{job, words};

pub fn session(command: args::Session) -> Result<u8> {
    let data = Data::from_env()?;
    match command {
        args::Session::List(list) => return self::list(&data, Data::SESSION, list.json),
        args::Session::Remove(names) => return remove(&data, Data::SESSION, &names.names),
        args::Session::Fork { name, copies } => {
            let _held = data.claim(Data::SESSION, &name)?;
            let paused = Paused::open(&data, &name)?;
            let claim = |copy: &String| match data.claim(Data::SESSION, copy) {
                Ok(slot) if !slot.is_taken() => Ok(slot),
                Err(error) if *copy != name => Err(error.into()),
                _ => Err(Error::denied(format!("there is a session named {copy} already"))
                    .hint(format!("choose another name, or run `rung session remove {copy}`"))),
            };
            let slots = copies.iter().map(claim).collect::<Result<Vec<_>>>()?;
            let label = rung_server::without_retention(paused.label());
            let paused = paused.copy(&label);
            slots.iter().try_for_each(|slot| paused.fork(slot))?;
        }
    }
    Ok(0)
}

pub fn list(data: &Data, format: Format, json: bool) -> Result<u8> {
    let all = data.list(format)?;
    let blueprint =
        |name| Template::blueprint_of(data, name).ok().filter(|_| format == Data::TEMPLATE);
    if json {
        let describe = |it: &rung_store::Stored| {
            let written = humantime::format_rfc3339_seconds(it.written).to_string();
            let mut row = json!({ "name": it.name, "bytes": it.bytes, "written": written });
            if format == Data::TEMPLATE {
                row["blueprint"] = json!(Template::blueprint_of(data, &it.name).ok());
            }
            row
        };
        words::print_json(
            &json!({ format!("{}s", format.kind): all.iter().map(describe).collect::<Vec<_>>() }),
        );
        return Ok(0);
    }
    if all.is_empty() {
        words::say(format_args!("there is no {}", format.kind));
    }
    for it in &all {
        let about =
            blueprint(&it.name).map_or_else(|| words::size(it.bytes), |it| it.packages.to_string());
        words::print(format!("{:<24} {:<16} {about}", it.name, words::ago(it.written)).trim_end());
    }
    Ok(0)
}

pub fn remove(data: &Data, format: Format, names: &[String]) -> Result<u8> {
    for name in names {
        data.claim(format, name)?.remove()?;
    }
    Ok(0)
}

pub async fn build(scheduler: &Scheduler, meter: &Meter, build: Build) -> Result<u8> {
    let slot = Data::from_env()?.claim(Data::TEMPLATE, &build.name)?;
    let (mut blueprint, mut policy) = (Blueprint::default(), Policy::default());
    blueprint.packages = job::packages(build.installs)?;
    (blueprint.base, blueprint.setup, blueprint.preload) = (build.base, build.setup, build.preload);
    policy.memory = build.memory;
    let mut events = |event| match event {
        Event::Installing => meter.spin(&format!("building the template {}", slot.name())),
        Event::Note(note) => {
            meter.clear();
            words::say(note);
        }
        Event::Stderr(log) => {
            meter.clear();
            eprint!("{}", String::from_utf8_lossy(&log));
        }
        _ => {}
    };
    scheduler.build_template(&slot, &blueprint, &policy, &mut events).await?;
    meter.clear();
    words::say(format_args!("start it with --template {}", slot.name()));
    Ok(0)
}
