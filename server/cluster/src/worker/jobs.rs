//! A one-shot job, from its ticket to its answer or to the other queue.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::{AckKind, Message};
use async_nats::{Client, RequestErrorKind};
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use rung_scheduler::Error;
use rung_server::{Fault, Handover, HandoverSlot, NewRun, token, warn};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncWriteExt;

use super::Worker;
use crate::Result;
use crate::bus::{RETRY, decode, encode, patiently};
use crate::ledger::{self, Answer, Claim, KEPT};
use crate::pipe::{self, Pipe};
use crate::queue::{Load, Order, SILENCE, Ticket};
use crate::tunnel::Secrets;

/// A job that is delivered more often may be what ends its workers.
const MAX_DELIVERIES: i64 = 8;
/// How often a running job's ledger is looked at.
const LOOK: Duration = Duration::from_secs(1);
/// The lines that mean the same if a client gets them twice.
const HARMLESS: [&str; 4] = ["climbed", "installing", "keepalive", "note"];

/// What is to become of a ticket.
enum Verdict {
    Answer(Answer),
    /// It goes on in the native queue.
    Pass(Box<Load>),
    /// It has not started, and another worker may have room.
    Later,
    /// Another delivery has dealt with it.
    Settled,
}

/// One delivery of a job.
struct Delivery<'a> {
    worker: &'a Worker,
    order: &'a Order,
    is_native: bool,
    count: i64,
    age: Duration,
    /// Whether it is the one that may have effects.
    has_claim: bool,
}

/// What is read of a streamed line.
#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

impl Worker {
    pub(super) async fn take_job(&self, message: &Message, order: &Order, is_native: bool) {
        let (count, sent) =
            message.info().map_or((1, None), |it| (it.delivered, Some(it.published)));
        let age = sent.and_then(|it| SystemTime::from(it).elapsed().ok()).unwrap_or_default();
        let mut delivery =
            Delivery { worker: self, order, is_native, count, age, has_claim: false };
        let hold = async {
            loop {
                tokio::time::sleep(SILENCE / 4).await;
                let _ = message.ack_with(AckKind::Progress).await;
            }
        };
        let is_done = tokio::select! {
            is_done = delivery.see_through() => is_done,
            never = hold => never,
        };
        if !is_done {
            let _ = message.ack_with(AckKind::Nak(Some(LOOK))).await;
        } else if message.ack().await.is_ok() {
            self.bus.cargo.discard(&order.cargo).await;
        }
    }
}

impl Delivery<'_> {
    /// Gives whether the ticket is done with.
    async fn see_through(&mut self) -> bool {
        let (bus, id) = (&self.worker.bus, &self.order.id);
        let answered = async {
            tokio::time::sleep(LOOK).await;
            while !bus.ledger.answer(id).await.is_ok_and(|it| it.is_some()) {
                tokio::time::sleep(LOOK).await;
            }
        };
        let verdict = tokio::select! {
            verdict = self.run() => verdict,
            () = answered => Ok(Verdict::Settled),
        };
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(fault) => self.refusal(fault).await,
        };
        // The job may have had its effects, so this is tried for as long as it takes.
        while let Err(why) = self.carry_out(&verdict).await {
            warn(why);
            tokio::time::sleep(RETRY).await;
        }
        !matches!(verdict, Verdict::Later)
    }

    async fn carry_out(&self, verdict: &Verdict) -> Result<()> {
        let (bus, id) = (&self.worker.bus, &self.order.id);
        let claim = match verdict {
            Verdict::Answer(answer) => return bus.conclude(id, answer).await,
            Verdict::Settled => return Ok(()),
            Verdict::Later => None,
            Verdict::Pass(load) => {
                let cargo = bus.cargo.load(encode(load).into()).await?;
                bus.native.push(id, &Ticket::Job(Order { cargo, ..self.order.clone() })).await?;
                Some(Claim::Handover)
            }
        };
        if self.has_claim { bus.ledger.amend(id, self.is_native, claim).await } else { Ok(()) }
    }

    fn failure(&self, why: &str) -> Verdict {
        Verdict::Answer(Answer::instead(&self.worker.name, Error::failed(why)))
    }

    /// For a job that has not started.
    async fn refusal(&self, fault: Fault) -> Verdict {
        let status = fault.status.as_u16();
        if matches!(status, 429 | 503) && self.count < MAX_DELIVERIES {
            return Verdict::Later;
        }
        self.answer(status, read(fault.into_response().into_body()).await).await
    }

    async fn answer(&self, status: u16, body: Vec<u8>) -> Verdict {
        match self.worker.bus.cargo.load(body).await {
            Ok(body) => Verdict::Answer(Answer { status, worker: self.worker.name.clone(), body }),
            Err(why) => self.failure(&format!("the job ended, and its result was lost: {why}")),
        }
    }

    /// Becomes the one delivery that may have effects, or else gives what to do instead.
    async fn claim(&mut self) -> Result<Option<Verdict>> {
        let (Worker { bus, roster, .. }, id) = (self.worker, &self.order.id);
        let own = Claim::Run(self.worker.id.clone(), token());
        let lost = "the job's worker has gone. It may have had effects, so it was not run again";
        // An earlier claim would have expired.
        if self.count > 1 && self.age > KEPT - LOOK * 60 {
            return Ok(Some(self.failure(lost)));
        }
        while !self.has_claim {
            match bus.ledger.claim(id, self.is_native, &own).await? {
                first if first == own => self.has_claim = true,
                Claim::Run(other, _) if other != self.worker.id && roster.borrow().has(&other) => {
                    tokio::time::sleep(LOOK).await;
                }
                Claim::Run(..) => return Ok(Some(self.failure(lost))),
                Claim::Handover => return Ok(Some(Verdict::Settled)),
            }
        }
        Ok(None)
    }

    /// A fault means that the job has not started.
    async fn run(&mut self) -> Result<Verdict> {
        let (Worker { bus, app, .. }, order) = (self.worker, self.order);
        if bus.ledger.answer(&order.id).await?.is_some() {
            return Ok(Verdict::Settled);
        } else if self.count > MAX_DELIVERIES {
            return Ok(
                self.failure(&format!("{MAX_DELIVERIES} workers took the job, and none ended it"))
            );
        }
        let Load { request, abandoned } = decode(&bus.cargo.unload(&order.cargo).await?)?;
        let mut new: NewRun = serde_json::from_slice(&request).map_err(Fault::invalid)?;
        let key = app.keys().with_id(&order.key);
        let key =
            key.ok_or_else(|| Fault::forbidden("the key is removed, or its policy is unfit"))?;
        let (is_streamed, mut gateway) = (new.is_streamed(), None);
        if is_streamed || order.has_secrets {
            gateway = call_gateway(&bus.client, &order.id).await?;
        }
        match &mut gateway {
            Some(pipe) => *new.secrets() = pipe::read::<Secrets>(pipe).await?.into(),
            None if order.has_secrets => {
                return Ok(self.failure("the gateway that had the job's secrets has gone"));
            }
            None => {}
        }
        if new.may_have_effects(&key)
            && let Some(instead) = self.claim().await?
        {
            return Ok(instead);
        }

        let baton = HandoverSlot::new(abandoned);
        let verdict = match new.start(app, &key, baton.clone()).await {
            Ok(response) if is_streamed => Ok(self.stream(response.into_body(), gateway).await),
            Ok(response) => Ok(self.answer(200, read(response.into_body()).await).await),
            Err(fault) => Err(fault),
        };
        let is_misdirected = verdict.as_ref().is_err_and(|it| it.status.as_u16() == 421);
        match baton.take().or(is_misdirected.then_some(Handover(None))) {
            Some(Handover(abandoned)) => Ok(Verdict::Pass(Load { request, abandoned }.into())),
            None => verdict,
        }
    }

    /// Sends the gateway each line but the result, which goes to the ledger.
    async fn stream(&mut self, body: Body, mut gateway: Option<Pipe>) -> Verdict {
        let mut send = async |line: &[u8]| {
            let _ = async { gateway.as_mut()?.write_all(line).await.ok() }.await;
        };
        send(b"\n").await;
        let mut pieces = body.into_data_stream();
        while let Some(Ok(piece)) = pieces.next().await {
            for text in piece.split_inclusive(|byte| *byte == b'\n') {
                let Ok(line) = serde_json::from_slice::<Line<'_>>(text) else { continue };
                if let Some(result) = line.result {
                    return self.answer(200, result.get().into()).await;
                } else if !self.has_claim && !HARMLESS.contains(&line.r#type) {
                    match self.claim().await {
                        Ok(None) => {}
                        Ok(Some(instead)) => return instead,
                        Err(_) => return Verdict::Later,
                    }
                }
                send(text).await;
            }
        }
        self.failure("the job ended without a result")
    }
}

async fn read(body: Body) -> Vec<u8> {
    axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default().into()
}

/// Gives none if no gateway waits for the job.
async fn call_gateway(client: &Client, id: &str) -> Result<Option<Pipe>> {
    // After a restart of NATS, the gateway may be a moment behind this worker.
    let patience = std::time::Instant::now() + 3 * LOOK;
    let call = || async {
        match pipe::dial(client, ledger::door(id)).await {
            Err(why)
                if why.kind() == RequestErrorKind::NoResponders
                    && !patience.elapsed().is_zero() =>
            {
                Ok(None)
            }
            pipe => pipe.map(Some),
        }
    };
    patiently("call a job's gateway", call).await
}
