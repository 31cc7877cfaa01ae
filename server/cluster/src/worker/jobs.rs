//! A one-shot job, from its ticket to its answer or to the other queue.

use std::ops::ControlFlow;
use std::time::{Duration, Instant, SystemTime};

use async_nats::jetstream::{AckKind, Message};
use async_nats::{Client, RequestErrorKind};
use rung_api::http::{Failure, NewRun, StreamEvent};
use rung_api::{ErrorCode, RunResult};
use rung_scheduler::{Continuation, Placed};
use rung_server::{
    RunAnswer, error_body, errors, event_line, http_status, log, may_have_effects, start_run, token,
};
use serde::Serialize;
use tokio::io::AsyncWriteExt;

use super::Worker;
use crate::bus::{RETRY_INTERVAL, decode, encode, retry};
use crate::ledger::{self, Answer, Claim, LEDGER_RETENTION};
use crate::pipe::{self, Pipe};
use crate::queue::{ACK_TIMEOUT, JobInput, QueuedJob, Ticket};
use crate::tunnel::Secrets;
use crate::{Error, Result};

/// A job that is delivered more often may be what ends its workers.
const MAX_DELIVERIES: i64 = 8;
/// How often a running job's ledger is looked at.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What is to become of a ticket.
enum Verdict {
    Answer(Answer),
    /// The job goes on in the queue for workers with a VM.
    HandOver(Box<JobInput>),
    /// The job has not started, and another worker may have room.
    Later,
    /// Another delivery has dealt with the job.
    Settled,
}

/// One delivery of a job.
struct Delivery<'a> {
    worker: &'a Worker,
    job: &'a QueuedJob,
    needs_linux: bool,
    count: i64,
    age: Duration,
    /// Whether this delivery is the one that may have effects.
    has_claim: bool,
}

impl Worker {
    pub(super) async fn take_job(&self, message: &Message, job: &QueuedJob, needs_linux: bool) {
        let (count, sent) =
            message.info().map_or((1, None), |info| (info.delivered, Some(info.published)));
        let age = sent.and_then(|time| SystemTime::from(time).elapsed().ok()).unwrap_or_default();
        log::set_route("/v1/run");
        if count > 1 {
            tracing::info!(delivery = count, "a job is delivered again");
        }
        let mut delivery =
            Delivery { worker: self, job, needs_linux, count, age, has_claim: false };
        let keep_ticket = async {
            loop {
                tokio::time::sleep(ACK_TIMEOUT / 4).await;
                let _ = message.ack_with(AckKind::Progress).await;
            }
        };
        let is_done = tokio::select! {
            is_done = delivery.process() => is_done,
            never = keep_ticket => never,
        };
        if !is_done {
            let _ = message.ack_with(AckKind::Nak(Some(POLL_INTERVAL))).await;
        } else if message.ack().await.is_ok() {
            self.bus.payloads.discard(&job.payload).await;
        }
    }
}

impl Delivery<'_> {
    /// Runs the job and records its end. Returns whether the ticket is done with.
    async fn process(&mut self) -> bool {
        let bus = &self.worker.bus;
        let id = &self.job.id;
        let answered = async {
            tokio::time::sleep(POLL_INTERVAL).await;
            while !bus.ledger.answer(id).await.is_ok_and(|found| found.is_some()) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        let verdict = tokio::select! {
            verdict = self.run() => verdict,
            () = answered => Ok(Verdict::Settled),
        };
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(error) => self.refusal(error).await,
        };
        // The job may have had its effects, so this is tried for as long as it takes.
        while let Err(why) = self.carry_out(&verdict).await {
            tracing::warn!(error = why.message, "cannot record the job's end; trying again");
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        !matches!(verdict, Verdict::Later)
    }

    async fn carry_out(&self, verdict: &Verdict) -> Result<()> {
        let bus = &self.worker.bus;
        let id = &self.job.id;
        let claim = match verdict {
            Verdict::Answer(answer) => return bus.record_answer(id, answer).await,
            Verdict::Settled => return Ok(()),
            Verdict::Later => None,
            Verdict::HandOver(input) => {
                let payload = bus.payloads.store(encode(input).into()).await?;
                bus.native
                    .push(id, &Ticket::Job(QueuedJob { payload, ..self.job.clone() }))
                    .await?;
                Some(Claim::HandedOver)
            }
        };
        if self.has_claim { bus.ledger.amend(id, self.needs_linux, claim).await } else { Ok(()) }
    }

    /// Ends the job with a result that reports a fault of rung's.
    fn failure(&self, why: &str) -> Verdict {
        let error = Error::failed(why);
        log::set_error(&error);
        Verdict::Answer(Answer::of_error(&self.worker.name, error))
    }

    /// Decides on a job that has not started.
    async fn refusal(&self, error: Error) -> Verdict {
        let status = http_status(&error).as_u16();
        let failure = Failure { error: error_body(error) };
        if matches!(status, 429 | 503) && self.count < MAX_DELIVERIES {
            return Verdict::Later;
        }
        self.answer(status, &failure).await
    }

    async fn answer(&self, status: u16, body: &(impl Serialize + Sync)) -> Verdict {
        let store = async {
            let json = serde_json::to_vec(body).map_err(Error::failed)?;
            self.worker.bus.payloads.store(json).await
        };
        match store.await {
            Ok(body) => Verdict::Answer(Answer { status, worker: self.worker.name.clone(), body }),
            Err(why) => self.failure(&format!("the job ended, and its result was lost: {why}")),
        }
    }

    /// Becomes the one delivery that may have effects, or else returns what to do instead.
    async fn claim(&mut self) -> Result<Option<Verdict>> {
        let Worker { bus, roster, .. } = self.worker;
        let id = &self.job.id;
        let own = Claim::Run(self.worker.id.clone(), token());
        let lost = "the job's worker has gone. It may have had effects, so it was not run again";
        // An earlier claim would have expired.
        if self.count > 1 && self.age > LEDGER_RETENTION - POLL_INTERVAL * 60 {
            return Ok(Some(self.failure(lost)));
        }
        while !self.has_claim {
            match bus.ledger.claim(id, self.needs_linux, &own).await? {
                first if first == own => self.has_claim = true,
                Claim::Run(other, _) if other != self.worker.id && roster.borrow().has(&other) => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                Claim::Run(..) => return Ok(Some(self.failure(lost))),
                Claim::HandedOver => return Ok(Some(Verdict::Settled)),
            }
        }
        Ok(None)
    }

    /// Runs the job. An error means that it has not started.
    async fn run(&mut self) -> Result<Verdict> {
        let Worker { bus, app, .. } = self.worker;
        let job = self.job;
        if bus.ledger.answer(&job.id).await?.is_some() {
            return Ok(Verdict::Settled);
        } else if self.count > MAX_DELIVERIES {
            return Ok(
                self.failure(&format!("{MAX_DELIVERIES} workers took the job, and none ended it"))
            );
        }
        let JobInput { request, continuation } = decode(&bus.payloads.fetch(&job.payload).await?)?;
        let mut new: NewRun = serde_json::from_slice(&request).map_err(Error::denied)?;
        let key = app.keys().with_id(&job.key);
        let key =
            key.ok_or_else(|| errors::forbidden("the key is removed, or its policy is unfit"))?;
        log::set_key(&key.id);
        let is_streamed = new.stream;
        let mut gateway = None;
        if is_streamed || job.has_secrets {
            gateway = call_gateway(&bus.client, &job.id).await?;
        }
        match &mut gateway {
            Some(pipe) => new.policy.secrets = pipe::read::<Secrets>(pipe).await?.into(),
            None if job.has_secrets => {
                return Ok(self.failure("the gateway that had the job's secrets has gone"));
            }
            None => {}
        }
        if may_have_effects(&new, &key)
            && let Some(instead) = self.claim().await?
        {
            return Ok(instead);
        }

        let answer = match start_run(app, &key, new, continuation).await {
            Ok(answer) => answer,
            Err(error) if error.code == ErrorCode::Misdirected => {
                return Ok(hand_over(request, None));
            }
            Err(error) => return Err(error),
        };
        let ended = if is_streamed {
            match self.stream(answer, gateway).await {
                ControlFlow::Continue(ended) => ended,
                ControlFlow::Break(instead) => return Ok(instead),
            }
        } else {
            answer.finish().await
        };
        Ok(match ended {
            Placed::Here(result) => self.answer(200, &result).await,
            Placed::HandedOver(handover) => hand_over(request, handover.continuation),
        })
    }

    /// Sends the gateway each event but the result, which goes to the ledger. Breaks if this
    /// delivery may not show the job's output.
    async fn stream(
        &mut self,
        mut answer: RunAnswer,
        mut gateway: Option<Pipe>,
    ) -> ControlFlow<Verdict, Placed<RunResult>> {
        let mut send = async |line: &[u8]| {
            if let Some(gateway) = &mut gateway {
                // A job whose gateway has gone still has its result stored.
                let _ = gateway.write_all(line).await;
            }
        };
        // This tells the gateway that the job has been admitted.
        send(b"\n").await;
        loop {
            let events = match answer.next().await {
                Placed::Here(events) => events,
                Placed::HandedOver(handover) => {
                    return ControlFlow::Continue(Placed::HandedOver(handover));
                }
            };
            for event in events {
                if let StreamEvent::Result { result } = event {
                    return ControlFlow::Continue(Placed::Here(*result));
                }
                if !self.has_claim && !is_repeatable(&event) {
                    match self.claim().await {
                        Ok(None) => {}
                        Ok(Some(instead)) => return ControlFlow::Break(instead),
                        Err(_) => return ControlFlow::Break(Verdict::Later),
                    }
                }
                send(&event_line(&event)).await;
            }
        }
    }
}

/// Returns whether an event means the same if a client gets it twice.
fn is_repeatable(event: &StreamEvent) -> bool {
    matches!(
        event,
        StreamEvent::Climbed { .. }
            | StreamEvent::Installing
            | StreamEvent::Keepalive
            | StreamEvent::Note { .. }
    )
}

fn hand_over(request: Vec<u8>, continuation: Option<Continuation>) -> Verdict {
    tracing::info!("job handed over");
    Verdict::HandOver(Box::new(JobInput { request, continuation }))
}

/// Opens a pipe to a job's gateway. Returns `None` if no gateway waits for the job.
async fn call_gateway(client: &Client, id: &str) -> Result<Option<Pipe>> {
    // After a restart of NATS, the gateway may be a moment behind this worker.
    let deadline = Instant::now() + 3 * POLL_INTERVAL;
    let call = || async {
        match pipe::dial(client, ledger::gateway_subject(id)).await {
            Err(why)
                if why.kind() == RequestErrorKind::NoResponders && Instant::now() > deadline =>
            {
                Ok(None)
            }
            pipe => pipe.map(Some),
        }
    };
    retry("call a job's gateway", call).await
}
