//! The answer to a job or a cell: its result, its events, or word that another worker must go on.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::FutureExt;
use futures_util::future::Shared;
use rung_api::http::StreamEvent;
use rung_api::{ErrorCode, Event, RunResult};
use rung_scheduler::{Continuation, Handover, Placed};
use tokio::sync::oneshot;

use super::events::{EventSource, OutputDecoder, json, stream};
use super::{HttpError, Result, hints, prompts};
use crate::run::Collected;
use crate::{Error, Key, RequestId, Run, RunEnd, Step};

/// A response's extension, which tells a cluster's worker that another worker must answer the
/// request. That worker's request gets the `Arc<Continuation>` as an extension, if there was an
/// attempt here.
#[derive(Clone)]
pub enum HandoverSignal {
    /// The response is to be dropped.
    Now(Option<Arc<Continuation>>),
    /// The response is a stream. Once it has ended, this yields if the other worker's lines must
    /// follow.
    AfterStream(Shared<oneshot::Receiver<Option<Arc<Continuation>>>>),
}

/// A [`Run`], in the types of the HTTP API.
pub struct RunAnswer {
    run: Run,
    decoder: OutputDecoder,
}

struct StreamedAnswer {
    answer: RunAnswer,
    handover: Option<oneshot::Sender<Option<Arc<Continuation>>>>,
}

impl RunAnswer {
    pub(super) fn new(run: Run) -> Self {
        Self { run, decoder: OutputDecoder::default() }
    }

    /// Waits for the result, for a caller that wants no events.
    pub async fn finish(self) -> Placed<RunResult> {
        match self.run.finish().await {
            Placed::Here(end) => Placed::Here(run_result(end)),
            Placed::HandedOver(handover) => Placed::HandedOver(handover),
        }
    }

    /// Waits for the next events, which end with the result. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Placed<Vec<StreamEvent>> {
        loop {
            let event = match self.run.next_or_handover().await {
                Placed::HandedOver(handover) => return Placed::HandedOver(handover),
                Placed::Here(Step::Event(event)) => self.stream_event(event),
                Placed::Here(Step::Prompt(prompt)) => prompts::stream_event(&prompt),
                Placed::Here(Step::Done(end)) => {
                    let result = Box::new(run_result(*end));
                    return Placed::Here(self.decoder.finish(StreamEvent::Result { result }));
                }
            };
            if let Some(event) = event {
                return Placed::Here(vec![event]);
            }
        }
    }

    fn stream_event(&mut self, event: Event) -> Option<StreamEvent> {
        match event {
            Event::Stdout(bytes) => self.decoder.decode(false, &bytes, None),
            Event::Stderr(bytes) => self.decoder.decode(true, &bytes, None),
            Event::Climbed(climb) => {
                Some(StreamEvent::Climbed { when: climb.when, reason: climb.reason })
            }
            Event::Diverged => Some(StreamEvent::Diverged),
            Event::Installing => Some(StreamEvent::Installing),
            Event::Note(text) => Some(StreamEvent::Note { text }),
            Event::Started | Event::Moved(_) => None,
        }
    }

    pub(super) async fn into_response(self, key: &Key, is_streamed: bool) -> Result<Response> {
        if is_streamed {
            let (sender, handover) = oneshot::channel();
            let mut response = stream(key, StreamedAnswer { answer: self, handover: Some(sender) });
            response.extensions_mut().insert(HandoverSignal::AfterStream(handover.shared()));
            return Ok(response);
        }
        match self.finish().await {
            Placed::Here(result) => json(key, &result),
            Placed::HandedOver(Handover { reason, continuation }) => {
                let error = HttpError(Error::new(ErrorCode::Misdirected, reason));
                let mut response = error.into_response();
                response.extensions_mut().insert(HandoverSignal::Now(continuation.map(Arc::new)));
                Ok(response)
            }
        }
    }
}

impl EventSource for StreamedAnswer {
    async fn events(&mut self) -> Vec<StreamEvent> {
        match self.answer.next().await {
            Placed::Here(events) => events,
            Placed::HandedOver(handover) => {
                if let Some(sender) = self.handover.take() {
                    // Nobody listens if the client has hung up.
                    let _ = sender.send(handover.continuation.map(Arc::new));
                }
                Vec::new()
            }
        }
    }
}

/// Returns a run's result, with its hint in the HTTP API's words and any files that were collected.
pub fn run_result(RunEnd { outcome, contents }: RunEnd) -> RunResult {
    let mut result = outcome.to_result(hints::render);
    // An outcome that the server made by itself has no id yet.
    result.id = RequestId::current().map_or(result.id, |id| id.0);
    let mut left_out = 0;
    for (file, collected) in result.files.iter_mut().zip(contents.unwrap_or_default()) {
        file.content_base64 = Some(None);
        match collected {
            Collected::Bytes(bytes) => file.content_base64 = Some(Some(STANDARD.encode(bytes))),
            Collected::Link(target) => file.link = Some(String::from_utf8_lossy(&target).into()),
            Collected::Deleted => {}
            Collected::LeftOut => left_out += 1,
        }
    }
    if left_out > 0 {
        result.truncated = true;
        result.warnings.push(format!(
            "`collect` left out {left_out} of the files, which may have `max_output` in all"
        ));
    }
    result
}
