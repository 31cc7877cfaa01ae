//! The task that owns a shared session, and the orders that callers give it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rung_tiers::{Error, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{unconstrained, yield_now};
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use super::SessionHandle;
use crate::Session;
use crate::session::{SessionStatus, Turn};

/// How long a pause or a fork waits for the cells that could outlast it.
const SAVE_PATIENCE: Duration = Duration::from_secs(5);

/// Work for a session's task. Orders begin in the order in which they were given.
pub(super) enum Order {
    /// Runs at the same time as others, and waits for its context or for the turn by itself.
    Shared(SharedOrder),
    /// Runs once the earlier orders have ended or wait for a detached cell. No other runs meanwhile.
    AtRest(SharedOrder),
    /// Runs after all earlier orders have ended, and before any later one begins.
    Alone(OrderAlone),
}

type SharedOrder = Box<dyn for<'a> FnOnce(&'a Session) -> BoxFuture<'a, ()> + Send>;
type OrderAlone = Box<dyn for<'a> FnOnce(&'a mut Session) -> BoxFuture<'a, ()> + Send>;

/// Carries out a session's orders until it has ended.
pub(super) async fn carry_out(
    mut session: Session,
    mut queue: mpsc::UnboundedReceiver<Order>,
    mut status: watch::Receiver<SessionStatus>,
) {
    let working = async {
        while let Some(order) = carry_out_shared(&session, &mut queue).await {
            order(&mut session).await;
            // After a pause, no later order may begin.
            yield_now().await;
        }
    };
    tokio::select! {
        biased;
        // The lock must be gone before `working` is dropped, which may drop the last handle.
        () = async { drop(status.wait_for(SessionStatus::has_ended).await) } => {}
        () = working => {}
    }
}

/// Carries out orders until one needs the session alone, and returns that once the others are over.
async fn carry_out_shared(
    session: &Session,
    queue: &mut mpsc::UnboundedReceiver<Order>,
) -> Option<OrderAlone> {
    let mut running = FuturesUnordered::new();
    let mut patient_from = Instant::now();
    loop {
        // A VM that has just been saved or restored goes on from here.
        session.reach_vm(&mut session.take_turn().await).await;
        session.detach_cells(false);
        let mut serving = Box::pin(session.serve());
        let work = loop {
            let order = tokio::select! {
                biased;
                Some(()) = running.next() => continue,
                order = queue.recv() => order?,
                never = &mut serving => match never {},
            };
            match order {
                Order::Shared(work) => running.push(work(session)),
                Order::AtRest(work) => break work,
                Order::Alone(work) => {
                    let _waiting = session.begin_waiting();
                    serve_during(serving, async { while running.next().await.is_some() {} }).await;
                    return Some(work);
                }
            }
        };
        // One pause gives several orders, and is patient only at the first.
        let patience = if Instant::now() < patient_from { Duration::ZERO } else { SAVE_PATIENCE };
        serve_during(serving, come_to_rest(session, &mut running, patience)).await;
        work(session).await;
        if session.has_detached_cells() {
            patient_from = Instant::now() + SAVE_PATIENCE;
        }
        // After a pause, no later order may begin.
        yield_now().await;
    }
}

async fn serve_during(serving: impl Future<Output = Infallible>, work: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = work => {}
        never = serving => match never {},
    }
}

/// Carries on with the `running` orders until the session is at rest. Cells that outlast saves are
/// detached once they have had `patience` to end.
async fn come_to_rest(
    session: &Session,
    running: &mut FuturesUnordered<BoxFuture<'_, ()>>,
    patience: Duration,
) {
    let _waiting = session.begin_waiting();
    let resting = poll_fn(|context| {
        while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
        // Only these orders change the session, so it cannot come to rest between two polls.
        let is_at_rest =
            running.is_empty() || (session.has_detached_cells() && session.is_at_rest());
        if is_at_rest { Poll::Ready(()) } else { Poll::Pending }
    });
    let mut resting = pin!(resting);
    if timeout(patience, &mut resting).await.is_err() {
        session.detach_cells(true);
        resting.await;
    }
}

impl SessionHandle {
    /// Queues a shared order at once. It runs in the caller's span, and must send its own answer.
    pub(super) fn order<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a> FnOnce(&'a Session, oneshot::Sender<T>) -> BoxFuture<'a, ()> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let span = Span::current();
        self.give(Order::Shared(Box::new(|session| {
            Box::pin(work(session, answer).instrument(span))
        })));
        async { answered.await.map_err(|_| Error::ended()) }
    }

    /// Queues work that needs the session's turn. It is dropped if nobody waits when that comes.
    pub(super) fn order_turn<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a, 'b> FnOnce(&'b Session, &'a mut Turn<'b>) -> BoxFuture<'a, T> + Send + 'static,
    {
        self.order(|session, answer| {
            Box::pin(async move {
                // Yielding on the way to the queue would let a later order overtake this one.
                let mut turn = unconstrained(session.take_turn()).await;
                if !answer.is_closed() {
                    drop(answer.send(work(session, &mut turn).await));
                }
            })
        })
    }

    /// Queues work that needs the session at rest. It is dropped if nobody waits when its time comes.
    pub(super) fn order_at_rest<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a> FnOnce(&'a Session) -> BoxFuture<'a, T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let span = Span::current();
        self.give(Order::AtRest(Box::new(|session| {
            Box::pin(answer_if_awaited(answer, move || work(session)).instrument(span))
        })));
        async { answered.await.map_err(|_| Error::ended()) }
    }

    /// Queues work that needs the whole session. It is dropped if nobody waits when its time comes.
    pub(super) fn order_alone<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a> FnOnce(&'a mut Session) -> BoxFuture<'a, T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let span = Span::current();
        self.give(Order::Alone(Box::new(|session| {
            Box::pin(answer_if_awaited(answer, move || work(session)).instrument(span))
        })));
        async { answered.await.map_err(|_| Error::ended()) }
    }

    fn give(&self, order: Order) {
        // If the session has ended, dropping the order tells its caller so.
        drop(self.0.orders.send(order));
    }
}

/// Does `work` and sends its result, unless nobody waits for that any more.
async fn answer_if_awaited<'a, T>(
    answer: oneshot::Sender<T>,
    work: impl FnOnce() -> BoxFuture<'a, T>,
) {
    if !answer.is_closed() {
        drop(answer.send(work().await));
    }
}
