//! `rung run`, `rung exec` and `rung explain`.

use std::path::Path;

use cap_std::fs::Dir;
use rung_scheduler::{
    Backend, Error, Event, Finished, Outcome, Result, Scheduler, TierName, Workspace, route,
};

use crate::job::{self, Request};
use crate::printer::{self, Printer};
use crate::progress::Meter;
use crate::{args, words};

pub async fn run(scheduler: &Scheduler, meter: &Meter, request: Request) -> Result<u8> {
    let Request { job, out, json, verbose } = request;
    // First, so that no job's work is lost to a folder that cannot be written.
    let out = out.as_deref().map(open_out).transpose()?;
    let (printer, mut printing) = Printer::new();
    let mut events = |event| match event {
        Event::Climbed(_) => meter.spin("starting a VM"),
        Event::Installing => meter.spin(&format!("installing {}", job.pip.join(", "))),
        _ if json => {}
        event => {
            meter.clear();
            printer.print(event);
        }
    };
    let running = scheduler.run_streaming(&job, printer::stdin(), &mut events);
    let Finished { mut outcome, workspace } = tokio::select! {
        finished = running => finished,
        status = printing.failed() => return status,
    };
    meter.clear();
    if let (Some((path, folder)), Some(workspace)) = (out, workspace) {
        save(workspace, path, &folder, &mut outcome, &printer);
    }
    if let Some(status) = printing.finish(printer).await {
        return status;
    }
    if !json {
        warn(scheduler, &outcome, &job.policy);
    }
    if verbose {
        words::summarise(&outcome);
    }
    Ok(if words::conclude(&outcome, json) { outcome.process_status() } else { 125 })
}

/// Says what a reader of the JSON would see in its fields.
fn warn(scheduler: &Scheduler, outcome: &Outcome, policy: &rung_scheduler::Policy) {
    if outcome.truncated {
        words::say(format_args!("output was cut at {} (--max-output)", policy.max_output));
    }
    if outcome.backend == Some(Backend::Emulated)
        && let Err(why) = scheduler.check_kvm()
    {
        words::say(format_args!("the VM was emulated, because {why}"));
    }
    for layer in &outcome.weakened {
        words::say(format_args!("the jail was weakened: {layer}"));
    }
}

fn open_out(path: &Path) -> Result<(&Path, Dir)> {
    let open = || {
        std::fs::create_dir_all(path)?;
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority())
    };
    open().map(|folder| (path, folder)).map_err(|error| {
        Error::denied(format!("cannot save to {}: {error}", path.display()))
            .hint("give --out a folder that you can write to")
    })
}

fn save(
    mut workspace: Workspace,
    path: &Path,
    folder: &Dir,
    outcome: &mut Outcome,
    printer: &Printer,
) {
    let failures = match workspace.save(folder) {
        Ok(saved) => {
            for link in saved.skipped {
                printer.say(format_args!("did not save the link {link:?}, which may lead outside"));
            }
            saved.failures.iter().map(ToString::to_string).collect()
        }
        Err(error) => vec![error.to_string()],
    };
    if let Some(first) = failures.first() {
        let more = match failures.len() {
            1 => String::new(),
            count => format!(", and {} more files", count - 1),
        };
        let error = Error::failed(format!("in {}: {first}{more}", path.display()));
        outcome.fail(error.hint("check the folder's free space and what it already holds"));
    }
}

pub fn explain(run: args::Run) -> Result<u8> {
    let Request { job, json, .. } = job::from_source(run)?;
    let mut route = route(&job);
    if let Some(tier) = job.tier.filter(|tier| *tier != route.tier) {
        let though = if tier == TierName::Wasm {
            format!(", though {}", route.reason)
        } else {
            String::new()
        };
        (route.tier, route.reason) = (tier, format!("--tier says so{though}"));
    }
    let (tier, reason) = (route.tier.as_str(), route.reason);
    match json {
        true => words::print(serde_json::json!({ "tier": tier, "reason": reason })),
        false => words::print(format_args!("{tier}: {reason}")),
    };
    Ok(0)
}
