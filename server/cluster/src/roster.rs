//! Which workers there are.

use std::collections::{BTreeMap, BTreeSet};

use rung_api::CommandHint;
use serde::{Deserialize, Serialize};

use crate::bus::unavailable;
use crate::document::{Document, Format};
use crate::{Bus, Result, Tiers};

/// The workers by id, which is new each time that a worker starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster(pub BTreeMap<String, Member>);

/// One worker. A new field needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub tiers: Tiers,
    pub state: State,
    /// The keys whose E2B sandboxes and MCP connections it holds.
    pub home_of: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Serving,
    /// The worker takes no new work.
    Draining,
    /// The worker has stopped or died, for good. It is listed until its sessions have been dealt
    /// with.
    Gone,
}

impl Format for Roster {}

impl Document for Roster {
    const NAME: &str = "workers";
}

impl Roster {
    /// Returns the ids of the workers that are not gone.
    pub fn present(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|id| self.has(id))
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|member| member.state != State::Gone)
    }

    /// Returns a worker's name, or its id if it is no longer listed.
    pub fn name_of(&self, id: &str) -> String {
        self.0.get(id).map_or(id, |member| &member.name).into()
    }

    fn serving(&self, needs_linux: bool) -> impl Iterator<Item = (&String, &Member)> {
        self.0.iter().filter(move |(_, member)| {
            member.state == State::Serving && member.tiers.take(needs_linux)
        })
    }

    /// Refuses work for a queue that no worker pulls from.
    pub fn check_served(&self, needs_linux: bool) -> Result<()> {
        let lack = if needs_linux { "no worker has a VM" } else { "no worker takes new work" };
        let lack = || unavailable(lack).hint(CommandHint::StartWorker);
        self.serving(needs_linux).next().map(drop).ok_or_else(lack)
    }

    pub fn home(&self, key: &str) -> Option<&String> {
        self.present().find(|id| self.0[*id].home_of.contains(key))
    }

    /// Returns a key's home. A key that has none gets the worker with a VM that is home to fewest.
    fn assign_home(&mut self, key: &str) -> Result<String> {
        if let Some(home) = self.home(key) {
            return Ok(home.clone());
        }
        self.check_served(true)?;
        let id = self
            .serving(true)
            .min_by_key(|(_, member)| member.home_of.len())
            .map(|(id, _)| id.clone());
        let id = id.unwrap_or_default();
        self.0.entry(id.clone()).and_modify(|member| member.home_of.extend([key.into()]));
        Ok(id)
    }
}

impl Bus {
    /// Returns a key's home, which it is given if it has none.
    pub(crate) async fn home(&self, key: &str) -> Result<String> {
        match self.document::<Roster>().await?.home(key) {
            Some(home) => Ok(home.clone()),
            None => self.edit(|roster: &mut Roster| roster.assign_home(key)).await,
        }
    }

    /// Changes a worker's state. One that is gone stays so.
    pub(crate) async fn set_state(&self, id: &str, state: State) -> Result<()> {
        self.edit(|roster: &mut Roster| {
            if let Some(member) = roster.0.get_mut(id).filter(|found| found.state != State::Gone) {
                member.state = state;
            }
            Ok(())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::from_json;

    #[test]
    fn keys_are_spread_over_the_workers_with_a_vm_and_stay_where_they_are() {
        let mut roster: Roster = from_json("", include_bytes!("workers-version-1.json")).unwrap();
        let homes =
            ["old", "stray", "new", "newer", "stray"].map(|key| roster.assign_home(key).unwrap());
        assert_eq!(homes, ["d", "b", "c", "b", "b"]);
        roster.0.retain(|id, _| id != "b" && id != "c");
        assert_eq!(roster.assign_home("another").unwrap_err().message, "no worker has a VM");
        assert!(roster.check_served(false).is_ok());
    }
}
