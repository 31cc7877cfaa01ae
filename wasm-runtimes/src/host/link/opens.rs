//! Opening and closing nodes, for which nobody waits.

use std::collections::HashMap;

use rung_wire::FromGuest;
use rung_wire::file::{NodeId, Request};

use super::state::State;
use super::{BACKLOG, ParentLink};
use crate::host::Result;

/// The nodes that any handle has open.
#[derive(Default)]
pub(super) struct Opens(HashMap<NodeId, Open>);

#[derive(Default)]
struct Open {
    count: usize,
    /// Whether any open since the count was zero has been for writing.
    had_writer: bool,
}

impl Opens {
    fn note(&mut self, request: &Request) {
        match request {
            Request::Open(node) => self.0.entry(*node).or_default().count += 1,
            Request::Close(node) => match self.0.get_mut(node) {
                Some(open) if open.count > 1 => open.count -= 1,
                _ => _ = self.0.remove(node),
            },
            _ => {}
        }
    }
}

impl ParentLink {
    /// Opens or closes a node, without waiting for the answer.
    pub async fn notify(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Open(node) if self.is_shared => self.open_node(node),
            Request::Close(node) if self.is_shared => self.close_node(node),
            request => {
                self.shared.state.lock().opens.note(&request);
                if !self.journal.is_reading() {
                    self.submit(request, None).await?;
                }
            }
        }
        Ok(())
    }

    /// Keeps `node` alive. The parent is told before it hears of anything else.
    pub fn open_node(&self, node: NodeId) {
        let mut state = self.shared.state.lock();
        state.opens.note(&Request::Open(node));
        state.deferred.open(node);
        if state.has_neighbours {
            self.send_deferred(&mut state);
        }
    }

    /// Undoes one open of `node`. The parent is told before it hears of anything else.
    pub fn close_node(&self, node: NodeId) {
        let mut state = self.shared.state.lock();
        state.opens.note(&Request::Close(node));
        state.deferred.close(node);
        if state.has_neighbours {
            self.send_deferred(&mut state);
        }
    }

    /// Tells the parent of the files that are open, if it can be told without waiting. They may stay
    /// so for long, and others could remove them meanwhile.
    pub fn confirm_opens(&self) {
        let mut state = self.shared.state.lock();
        if state.deferred.has_opens() {
            self.send_deferred(&mut state);
        }
    }

    fn send_deferred(&self, state: &mut State) {
        while state.unanswered.len() < BACKLOG
            && let Ok(permit) = self.shared.outgoing.try_reserve()
            && let Some(request) = state.deferred.next()
        {
            state.unanswered.push_back(None);
            permit.send(FromGuest::File(request));
        }
    }

    /// Counts the open that a [`Request::Create`] has made.
    pub(in crate::host) fn note_created(&self, node: NodeId, had_writer: bool) {
        self.shared.state.lock().opens.0.insert(node, Open { count: 1, had_writer });
    }

    /// Notes that the last open of `node` is for writing.
    pub(in crate::host) fn note_writer(&self, node: NodeId) {
        if let Some(open) = self.shared.state.lock().opens.0.get_mut(&node) {
            open.had_writer = true;
        }
    }

    pub fn may_be_open_for_writing(&self, node: NodeId) -> bool {
        self.shared.state.lock().opens.0.get(&node).is_some_and(|open| open.had_writer)
    }
}
