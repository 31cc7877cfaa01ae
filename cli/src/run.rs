//! `rung run`, `rung exec` and `rung explain`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use rung_scheduler::{
    Error, Event, Finished, OutputUse, Result, Scheduler, Status, TierName, WasiTier, Work,
};

use crate::ask::Asker;
use crate::deliver::{Courier, Ending};
use crate::job::{self, Mode, Request};
use crate::keeper::Keeper;
use crate::printer::Printer;
use crate::progress::Meter;
use crate::show::Show;
use crate::stdin::{self, Stdin};
use crate::stop::Stop;
use crate::terminal::{self, Restorer};
use crate::{args, cells, repl, words};

pub async fn run(scheduler: &Scheduler, meter: &Meter, request: Request) -> Result<u8> {
    let Request { mut job, mode, delivery, json, verbose, named, tty, has_max_output } = request;
    let stop = &Stop::on_signals()?;
    job.terminal = tty.then(terminal::window).transpose()?;
    let courier = delivery.open()?;
    let printer = Printer::new(stop.clone());
    if !json {
        job.output =
            OutputUse::Piped { backlog: printer.backlog.clone(), is_capped: has_max_output };
    }
    // A resumed session may ask, whatever the options say.
    job.approver = Some(Arc::new(Asker::new(Arc::downgrade(&printer), stop.clone())));
    let may_ask = named.is_some() || job.policy.approval.mode == rung_scheduler::Mode::Ask;
    // Input that was read ahead could be the answer.
    job.shares_input |= may_ask && io::stdin().is_terminal();
    // Or it could be the shell's next command. gVisor does not tell when a job waits for input.
    let sees_readers = job.tier.unwrap_or(job.native) != TierName::Gvisor;
    job.shares_input |= !tty && sees_readers && stdin::is_own_terminal();
    let mut show = Show {
        scheduler,
        meter,
        printer: &printer,
        stop,
        job: &job,
        json,
        verbose,
        described: None,
    };
    let status = match &mode {
        Mode::Once => Ok(once(&mut show, &courier).await),
        Mode::Cells(all) => cells::run(&mut show, all, Keeper::new(courier, named)?).await,
        Mode::Prompt => repl::run(&mut show, Keeper::new(courier, named)?).await,
    };
    meter.clear();
    printer.flush(stop).await;
    let status = status?;
    stop.cause().map_or(Ok(status), |cause| cause.status())
}

async fn once(show: &mut Show<'_>, courier: &Courier) -> u8 {
    let mut raw = None;
    let mut events = |event| {
        // Until the job starts, Ctrl-C is rung's.
        if event == Event::Started && show.job.terminal.is_some() {
            show.meter.clear();
            raw = Restorer::raw();
        }
        show.event(event);
    };
    let mut is_cut_short = false;
    let stopped = async {
        show.stop.raised().await;
        is_cut_short = true;
        Error::failed("the job was stopped before its end")
    };
    let stdin = Stdin::new();
    let Finished { mut outcome, workspace, job_context } =
        show.scheduler.run_until(show.job, stdin.input(), &mut events, stopped).await;
    stdin.take_first(outcome.input_read);
    if raw.is_some() {
        show.printer.flush(show.stop).await;
        drop(raw);
    }
    if let Some(mut workspace) = workspace {
        courier.describe(&mut workspace, &mut outcome, show);
        let has_failed = outcome.status != Status::Ok;
        let ending = Ending { has_failed, is_cut_short, ..Ending::default() };
        let receipt = courier.deliver(&mut workspace, &job_context, &ending, show).await;
        // It may have been stopped in the middle of a write.
        if !show.json && (show.verbose || has_failed) {
            receipt.tell_of_mounts_undo(show);
        }
        // The JSON has room for one id.
        if show.verbose || (show.json && receipt.mounts_undo.is_some()) {
            receipt.tell_of_out_undo(show);
        }
        if !show.json || is_cut_short {
            receipt.warnings.iter().for_each(|warning| show.printer.say(warning));
        }
        outcome.warnings.extend(receipt.warnings);
        outcome.undo = receipt.mounts_undo.or(receipt.out_undo);
        match receipt.error {
            Some(error) if is_cut_short => show.printer.say(error),
            Some(error) => outcome.fail(error),
            None => {}
        }
    }
    if !is_cut_short {
        show.outcome(&outcome);
    }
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
