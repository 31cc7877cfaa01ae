//! The task that owns a shared session, and the orders that callers give it.

use std::pin::pin;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rung_tiers::{Error, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::unconstrained;
use tracing::{Instrument, Span};

use super::SessionHandle;
use crate::Session;
use crate::session::{SessionStatus, Turn};

/// Work for a session's task. Orders begin in the order in which they were given.
pub(super) enum Order {
    /// Runs at the same time as others, and waits for its context or for the turn by itself.
    Shared(SharedOrder),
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
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        // The lock must be gone before `working` is dropped, which may drop the last handle.
        () = async { drop(status.wait_for(SessionStatus::has_ended).await) } => {}
        () = working => {}
    }
}

/// Carries out shared orders, and returns the next other one once they are over.
async fn carry_out_shared(
    session: &Session,
    queue: &mut mpsc::UnboundedReceiver<Order>,
) -> Option<OrderAlone> {
    // A VM that has just been saved or restored goes on from here.
    session.reach_vm(&mut session.take_turn().await).await;
    let mut serving = pin!(session.serve());
    let mut running = FuturesUnordered::new();
    let mut next_alone = None;
    while next_alone.is_none() || !running.is_empty() {
        tokio::select! {
            biased;
            Some(()) = running.next() => {}
            order = queue.recv(), if next_alone.is_none() => match order? {
                Order::Shared(work) => running.push(work(session)),
                Order::Alone(work) => next_alone = Some(work),
            },
            never = &mut serving => match never {},
        }
    }
    next_alone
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
            let working = async move {
                if !answer.is_closed() {
                    drop(answer.send(work(session).await));
                }
            };
            Box::pin(working.instrument(span))
        })));
        async { answered.await.map_err(|_| Error::ended()) }
    }

    fn give(&self, order: Order) {
        // If the session has ended, dropping the order tells its caller so.
        drop(self.0.orders.send(order));
    }
}
