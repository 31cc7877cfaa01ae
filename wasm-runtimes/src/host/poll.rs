//! A command's `poll_oneoff`. Only clocks and standard input are ever not ready.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use wasmtime_wasi::p1::types::{
    Errno, Event, EventFdReadwrite, Eventrwflags, Eventtype, Subclockflags, Subscription,
    SubscriptionU,
};
use wiggle::{GuestMemory, GuestPtr};

use super::tree::{Device, Node};
use super::wasi::source;
use super::{Host, Result};

/// The subscriptions of one call: enough to wait for every descriptor in both directions.
const MAX_SUBSCRIPTIONS: u32 = 4096;

#[derive(Clone, Copy)]
enum When {
    After(Duration),
    OnInput,
}

impl Host {
    pub(super) async fn poll(
        &mut self,
        memory: &mut GuestMemory<'_>,
        subscriptions: GuestPtr<[Subscription]>,
        events: GuestPtr<Event>,
    ) -> Result<u32> {
        if !(1..=MAX_SUBSCRIPTIONS).contains(&subscriptions.len()) {
            return Err(Errno::Inval.into());
        }
        let mut awaited = Vec::new();
        for subscription in subscriptions.iter() {
            awaited.push(self.plan_event(memory.read(subscription?)?));
        }
        let times = awaited.iter().map(|(when, _)| match when {
            When::After(time) => *time,
            When::OnInput => Duration::MAX,
        });
        let soonest = times.min().unwrap_or_default();
        let start = Instant::now();
        let input = self.tree.link.input();
        let wants_input = awaited.iter().any(|(when, _)| matches!(when, When::OnInput));
        match (soonest.is_zero(), wants_input) {
            // The timer would round a wait of nothing up to a millisecond.
            (true, _) => {}
            (_, true) => drop(timeout(soonest, input.ready()).await),
            _ => sleep(soonest).await,
        }
        let waited = start.elapsed();
        let has_input = wants_input && input.is_ready().await;
        let mut count = 0;
        for (when, event) in awaited {
            let is_due = match when {
                When::After(time) => time <= waited,
                When::OnInput => has_input,
            };
            if is_due {
                memory.write(events.add(count)?, event)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Returns when a subscription is due, and its event.
    fn plan_event(&mut self, Subscription { userdata, u }: Subscription) -> (When, Event) {
        let event = |type_, error, nbytes| {
            let fd_readwrite = EventFdReadwrite { nbytes, flags: Eventrwflags::empty() };
            Event { userdata, error, type_, fd_readwrite }
        };
        let (fd, kind) = match u {
            SubscriptionU::FdRead(waited) => (waited.file_descriptor, Eventtype::FdRead),
            SubscriptionU::FdWrite(waited) => (waited.file_descriptor, Eventtype::FdWrite),
            SubscriptionU::Clock(timer) => {
                let is_absolute = timer.flags.contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME);
                let now = if is_absolute { self.read_clock(source(timer.id)) } else { 0 };
                let time = Duration::from_nanos(timer.timeout.saturating_sub(now.cast_unsigned()));
                return (When::After(time), event(Eventtype::Clock, Errno::Success, 0));
            }
        };
        match self.descriptors.get(fd).map(|open| open.node) {
            Ok(Node::Device(Device::Stdin)) if kind == Eventtype::FdRead => {
                (When::OnInput, event(kind, Errno::Success, 1))
            }
            Ok(_) => (When::After(Duration::ZERO), event(kind, Errno::Success, 1)),
            Err(_) => (When::After(Duration::ZERO), event(kind, Errno::Badf, 0)),
        }
    }
}
