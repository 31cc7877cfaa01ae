//! `rung run`, `rung exec` and `rung explain`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use rung_scheduler::{Event, Finished, Result, Scheduler, Status, TierName, WasiTier, Work};

use crate::ask::Asker;
use crate::deliver::Courier;
use crate::job::{self, Mode, Request};
use crate::keeper::Keeper;
use crate::printer::{self, Printer};
use crate::progress::Meter;
use crate::show::Show;
use crate::terminal::{self, Raw};
use crate::{args, cells, repl, words};

pub async fn run(scheduler: &Scheduler, meter: &Meter, request: Request) -> Result<u8> {
    let Request { mut job, mode, delivery, json, verbose, named, tty } = request;
    job.terminal = tty.then(terminal::window).transpose()?;
    let courier = delivery.open()?;
    let (printer, mut printing) = Printer::new();
    // A resumed session may ask, whatever the options say.
    job.approver = Some(Arc::new(Asker::new(Arc::downgrade(&printer))));
    let may_ask = named.is_some() || job.policy.approval.mode == rung_scheduler::Mode::Ask;
    // Input that was read ahead could be the answer.
    job.shares_input |= may_ask && io::stdin().is_terminal();
    let mut show =
        Show { scheduler, meter, printer: &printer, job: &job, json, verbose, described: None };
    let running = async {
        match &mode {
            Mode::Once => Ok(once(&mut show, &courier).await),
            Mode::Cells(all) => cells::run(&mut show, all, Keeper::new(courier, named)?).await,
            Mode::Prompt => repl::run(&mut show, Keeper::new(courier, named)?).await,
        }
    };
    let status = tokio::select! {
        status = running => status,
        status = printing.failed() => return status,
    };
    printing.finish(printer).await.unwrap_or(status)
}

async fn once(show: &mut Show<'_>, courier: &Courier) -> u8 {
    let mut raw = None;
    let mut events = |event| {
        // Until the job starts, Ctrl-C is rung's.
        if event == Event::Started && show.job.terminal.is_some() {
            show.meter.clear();
            raw = Raw::enter();
        }
        show.event(event);
    };
    let Finished { mut outcome, workspace, warden } =
        show.scheduler.run_streaming(show.job, printer::stdin(), &mut events).await;
    if raw.is_some() {
        show.printer.hold().await;
        drop(raw);
    }
    if let Some(mut workspace) = workspace {
        courier.describe(&mut workspace, &mut outcome, show);
        let (undo, delivered) = courier.deliver(&mut workspace, &warden, show).await;
        // It may have been stopped in the middle of a write.
        if !show.json && (show.verbose || outcome.status != Status::Ok) {
            undo.iter().for_each(|id| show.tell_of_undo(id));
        }
        outcome.undo = undo;
        delivered.unwrap_or_else(|error| outcome.fail(error));
    }
    show.outcome(&outcome);
    outcome.process_status()
}

pub fn explain(run: args::Run) -> Result<u8> {
    let Request { mut job, mode, json, .. } = job::from_source(run)?;
    if let (Mode::Cells(cells), Work::Python(script)) = (mode, &mut job.work) {
        script.source = cells.into_iter().next().map(|first| first.source).unwrap_or_default();
    }
    WasiTier::check(&job)?;
    let mut route = Scheduler::from_env()?.route(&job);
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
