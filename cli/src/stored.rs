//! `rung session` and `rung template`: what is kept in the data folder.

use rung_api::{Error, Event, Result};
use rung_scheduler::{Blueprint, Data, Format, Paused, Policy, Scheduler, Template};
use serde_json::json;

use crate::args::{self, Build};
use crate::progress::ProgressDisplay;
use crate::{console, job};

pub fn session(command: args::Session, data: &Data) -> Result<u8> {
    match command {
        args::Session::List(list) => return self::list(data, Data::SESSION, list.json),
        args::Session::Remove(names) => return remove(data, Data::SESSION, &names.names),
        args::Session::Fork { name, copies } => {
            let _held = data.claim(Data::SESSION, &name)?;
            let paused = Paused::open(data, &name)?;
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
        let describe = |stored: &rung_store::Stored| {
            let written = humantime::format_rfc3339_seconds(stored.written).to_string();
            let mut row = json!({ "name": stored.name, "bytes": stored.bytes, "written": written });
            if format == Data::TEMPLATE {
                row["blueprint"] = json!(Template::blueprint_of(data, &stored.name).ok());
            }
            row
        };
        console::print_json(
            &json!({ format!("{}s", format.kind): all.iter().map(describe).collect::<Vec<_>>() }),
        );
        return Ok(0);
    }
    if all.is_empty() {
        console::say(format_args!("there is no {}", format.kind));
    }
    for stored in &all {
        let about = blueprint(&stored.name).map_or_else(
            || console::size(stored.bytes),
            |blueprint| blueprint.packages.to_string(),
        );
        console::print(
            format!("{:<24} {:<16} {about}", stored.name, console::ago(stored.written)).trim_end(),
        );
    }
    Ok(0)
}

pub fn remove(data: &Data, format: Format, names: &[String]) -> Result<u8> {
    for name in names {
        data.claim(format, name)?.remove()?;
    }
    Ok(0)
}

pub async fn build(scheduler: &Scheduler, progress: &ProgressDisplay, build: Build) -> Result<u8> {
    let slot = scheduler.config().data()?.claim(Data::TEMPLATE, &build.name)?;
    let mut blueprint = Blueprint::default();
    let mut policy = Policy::default();
    blueprint.packages.pip = build.installs.pip;
    blueprint.packages.npm = build.installs.npm;
    blueprint.packages.apt = build.installs.apt;
    job::complete_packages(&mut blueprint.packages, &build.installs.requirements)?;
    blueprint.base = build.base;
    blueprint.setup = build.setup;
    blueprint.preload = build.preload;
    policy.memory = build.memory;
    let mut events = |event| match event {
        Event::Installing => progress.spin(&format!("building the template {}", slot.name())),
        Event::Note(note) => {
            progress.clear();
            console::say(note);
        }
        Event::Stderr(log) => {
            progress.clear();
            eprint!("{}", String::from_utf8_lossy(&log));
        }
        _ => {}
    };
    scheduler.build_template(&slot, &blueprint, &policy, &mut events).await?;
    progress.clear();
    console::say(format_args!("start it with --template {}", slot.name()));
    Ok(0)
}
