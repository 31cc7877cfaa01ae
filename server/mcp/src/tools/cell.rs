//! Python, JavaScript or TypeScript, as a cell of the session's default context for that language.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_api::{DisplayDetails, Event, Language, Result, Status};
use rung_scheduler::{Cell, Change, ChangeKind, Outcome};
use rung_server::Step;
use serde_json::{Map, Value};

use super::ToolRun;
use crate::answer::{Answer, MAX_IMAGES};
use crate::hints;

const MAX_FILES: usize = 20;
const IMAGE_ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

impl ToolRun<'_> {
    pub async fn run_cell(
        &mut self,
        language: Language,
        code: String,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let mut cell = Cell::new(code);
        cell.language = Some(language);
        cell.timeout = timeout;
        cell.skips_tables = true;
        let tier = self.session.handle()?.tier_for(&cell);
        self.set_up(tier).await?;
        let mut run = self.session.run(cell).await?;
        let outcome = loop {
            let step = tokio::select! {
                step = run.next() => step,
                prompt = self.unanswered_prompt() => Step::Prompt(prompt),
            };
            match step {
                Step::Event(Event::Climbed(why)) => {
                    self.set_up_to_climb().await?;
                    self.set_progress(format!("climbing to Linux: {}", why.reason));
                }
                Step::Event(Event::Installing) => {
                    self.set_progress("installing the server's packages")
                }
                Step::Event(Event::Started) => self.set_progress("running"),
                Step::Event(_) => {}
                Step::Prompt(prompt) => self.forward_prompt(prompt).await,
                Step::Done(end) => break end.outcome,
            }
        };
        drop(run);
        self.answer.details.set_outcome(&outcome);
        show(&outcome, self.answer);
        explain(&outcome, self.answer);
        // A figure that was saved as well as shown would come twice.
        if !self.answer.has_images() {
            for change in
                outcome.files.iter().filter(|change| is_new_image(change)).take(MAX_IMAGES)
            {
                // The list of files names it, and read_file would say what is wrong.
                let _ = self.attach_image(&change.path.to_string_lossy()).await;
            }
        }
        Ok(())
    }
}

fn is_new_image(change: &Change) -> bool {
    let ending = change.path.extension().unwrap_or_default();
    change.kind != ChangeKind::Deleted
        && IMAGE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}

fn show(outcome: &Outcome, answer: &mut Answer) {
    let stderr = String::from_utf8_lossy(&outcome.stderr);
    answer.section(None, &String::from_utf8_lossy(&outcome.stdout));
    for forms in &outcome.outputs {
        display(forms, outcome.value.as_deref(), answer);
    }
    answer.section(Some("stderr"), &stderr);
    let title = (!answer.text.is_empty()).then_some("value");
    answer.section(title, outcome.value.as_deref().unwrap_or_default());
    let traceback = outcome.error.as_ref().and_then(|error| error.traceback.as_deref());
    answer.section(
        Some("error"),
        traceback.filter(|text| !stderr.contains(text)).unwrap_or_default(),
    );
}

fn display(forms: &Map<String, Value>, value: Option<&str>, answer: &mut Answer) {
    let form = |kinds: &[&str]| kinds.iter().find_map(|kind| forms.get(*kind)?.as_str());
    if let Some(image) = form(&["image/png", "image/jpeg", "image/gif", "image/webp"]) {
        let packed: Vec<_> = image.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        answer.image(&STANDARD.decode(packed).unwrap_or_default());
    } else if let Some(text) = form(&["text/markdown", "text/plain", "text/html"]) {
        if Some(text) != value {
            answer.section(Some("display"), text);
        }
    } else if let Some(kind) = forms.keys().find(|kind| *kind != DisplayDetails::KEY) {
        answer.note(format!(
            "A display of the type {kind:?} was left out. To see a chart, draw it with matplotlib."
        ));
    }
}

fn explain(outcome: &Outcome, answer: &mut Answer) {
    answer.is_error = outcome.status != Status::Ok;
    match (&outcome.error, outcome.exit_code) {
        (Some(error), _) if error.traceback.is_none() => {
            answer.note(format!("Error: {}.", error.message));
        }
        (None, Some(code @ 1..)) => answer.note(format!("The code exited with status {code}.")),
        _ => {}
    }
    if let Some(hint) = &outcome.hint {
        answer.note(hints::next_step(hint));
    } else if outcome.error.as_ref().is_some_and(|error| error.name == "ModuleNotFoundError") {
        answer.note("Next: if you know the package that has it, call install_packages.");
    }
    if outcome.restarted {
        answer.note("The interpreter was restarted, so its variables are gone. The files remain.");
    }
    if let Some(moved) = outcome.moved.as_ref().filter(|moved| !moved.whole) {
        let lost = moved.lost.join(", ");
        answer.note(format!(
            "The interpreter moved to Linux, without the state of: {lost}. Define again any of these \
             that is a variable of yours. Any other belongs to a library, and needs attention only \
             if your code had changed its settings."
        ));
    }
    if outcome.truncated {
        answer.note("The output passed the sandbox's limit, and some of it was not kept.");
    }
    if !outcome.denied_hosts.is_empty() {
        let hosts = outcome.denied_hosts.join(", ");
        answer.note(format!("Only the user can grant these hosts, which were refused: {hosts}."));
    }
    for warning in outcome.warnings.iter() {
        answer.note(format!("Warning: {warning}."));
    }
    if !outcome.files.is_empty() {
        let mut files: Vec<_> = outcome.files.iter().take(MAX_FILES).map(describe).collect();
        let more = outcome.files.len() - files.len();
        files.extend((more > 0).then(|| format!("and {more} more")));
        answer.note(format!("Files since the last cell: {}.", files.join(", ")));
    }
}

fn describe(change: &Change) -> String {
    let verb = match change.kind {
        ChangeKind::Created => "created",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    format!("{verb} {:?}", change.path)
}
