//! `rung run`, `rung exec` and `rung explain`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use rung_api::{ApprovalMode, Error, Event, Result, Status, TierName};
use rung_scheduler::{Finished, OutputUse, Scheduler, Silent, Work};

use crate::approver::TerminalApprover;
use crate::config::CliConfig;
use crate::job::{self, Mode, Request};
use crate::output::{Ending, OutputWriter};
use crate::printer::Printer;
use crate::progress::ProgressDisplay;
use crate::reporter::Reporter;
use crate::session_store::SessionStore;
use crate::stdin::{self, Stdin};
use crate::stop::Stop;
use crate::terminal::{self, TerminalGuard};
use crate::{args, cells, console, repl};

pub async fn run(
    scheduler: &Scheduler,
    progress: &ProgressDisplay,
    request: Request,
) -> Result<u8> {
    let Request { mut job, mode, notebook, output, json, verbose, named, tty, has_max_output } =
        request;
    let last_tier = job.tier.unwrap_or(job.native);
    // Before any cell runs, since its state could not be kept.
    if named.is_some() && scheduler.has_tier(last_tier) {
        scheduler.check_saving(last_tier)?;
    }
    let stop = &Stop::on_signals()?;
    job.terminal = tty.then(terminal::window).transpose()?;
    job.has_input = matches!(mode, Mode::Prompt) || stdin::has_input();
    let writer = output.open()?;
    let printer = Printer::new(stop.clone());
    if !json {
        job.output =
            OutputUse::Piped { backlog: printer.backlog.clone(), is_capped: has_max_output };
    }
    // A resumed session may ask, whatever the options say.
    job.approver = Some(Arc::new(TerminalApprover::new(Arc::downgrade(&printer), stop.clone())));
    let may_ask = named.is_some() || job.policy.approval.mode == ApprovalMode::Ask;
    // Input that was read ahead could be the answer.
    job.shares_input |= may_ask && io::stdin().is_terminal();
    // Or it could be the shell's next command. gVisor does not tell when a job waits for input.
    let sees_readers = last_tier != TierName::Gvisor;
    job.shares_input |= !tty && sees_readers && stdin::is_own_terminal();
    let mut reporter = Reporter {
        scheduler,
        progress,
        printer: &printer,
        stop,
        job: &job,
        json,
        verbose,
        described: None,
    };
    let status = match &mode {
        Mode::Once => Ok(once(&mut reporter, &writer).await),
        Mode::Cells(all) => {
            let store = SessionStore::new(writer, named, scheduler.config())?;
            cells::run(&mut reporter, all, notebook, store).await
        }
        Mode::Prompt => {
            repl::run(&mut reporter, SessionStore::new(writer, named, scheduler.config())?).await
        }
    };
    progress.clear();
    printer.flush(stop).await;
    let status = status?;
    stop.cause().map_or(Ok(status), |cause| cause.status())
}

async fn once(reporter: &mut Reporter<'_>, writer: &OutputWriter) -> u8 {
    let mut raw = None;
    let mut events = |event| {
        // Until the job starts, Ctrl-C is rung's.
        if event == Event::Started && reporter.job.terminal.is_some() {
            reporter.progress.clear();
            raw = TerminalGuard::raw();
        }
        reporter.event(event);
    };
    let mut is_cut_short = false;
    let stopped = async {
        reporter.stop.raised().await;
        is_cut_short = true;
        Error::failed("the job was stopped before its end")
    };
    let stdin = Stdin::new();
    let Finished { mut outcome, workspace, job_context } =
        reporter.scheduler.run_until(reporter.job, stdin.input(), &mut events, stopped).await;
    stdin.take_first(outcome.input_read);
    if raw.is_some() {
        reporter.printer.flush(reporter.stop).await;
        drop(raw);
    }
    if let Some(mut workspace) = workspace {
        writer.describe(&mut workspace, &mut outcome, reporter);
        let has_failed = outcome.status != Status::Ok;
        let ending = Ending { has_failed, is_cut_short, ..Ending::default() };
        let report = writer.write_out(&mut workspace, &job_context, &ending, reporter).await;
        // It may have been stopped in the middle of a write.
        if !reporter.json && (reporter.verbose || has_failed) {
            report.print_mounts_undo(reporter);
        }
        // The JSON has room for one id.
        if reporter.verbose || (reporter.json && report.mounts_undo.is_some()) {
            report.print_out_undo(reporter);
        }
        if !reporter.json || is_cut_short {
            for warning in &report.warnings {
                reporter.printer.say(warning);
            }
        }
        outcome.warnings.extend(report.warnings);
        outcome.undo = report.mounts_undo.or(report.out_undo);
        match report.error {
            Some(error) if is_cut_short => reporter.printer.say(error),
            Some(error) => outcome.fail(error),
            None => {}
        }
    }
    if !is_cut_short {
        reporter.outcome(&outcome, None);
    }
    outcome.process_status()
}

pub fn explain(run: args::Run, config: &CliConfig) -> Result<u8> {
    let Request { mut job, mode, json, .. } = job::from_source(run, config)?;
    if let (Mode::Cells(cells), Work::Python(script)) = (mode, &mut job.work) {
        script.source = cells.into_iter().next().map(|first| first.source).unwrap_or_default();
    }
    let scheduler = config.scheduler(Arc::new(Silent))?;
    scheduler.check(&job)?;
    let mut route = scheduler.route(&job);
    if let Some(tier) = job.tier.filter(|tier| *tier != route.tier) {
        let though = if tier == TierName::Wasm {
            format!(", though {}", route.reason)
        } else {
            String::new()
        };
        route.tier = tier;
        route.reason = format!("--tier says so{though}");
    }
    let tier = route.tier.as_str();
    let reason = route.reason;
    if json {
        console::print(serde_json::json!({ "tier": tier, "reason": reason }))
    } else {
        console::print(format_args!("{tier}: {reason}"))
    };
    Ok(0)
}
