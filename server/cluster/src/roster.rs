//! Which workers there are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::bus::unavailable;
use crate::document::{Document, Format};
use crate::{Bus, Result, Tiers};

/// By id, which is new each time that a worker starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster(pub BTreeMap<String, Member>);

/// A new field needs a default.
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
    /// It takes no new work.
    Draining,
    /// It has stopped or died, for good. It is listed until its sessions have been dealt with.
    Gone,
}

impl Format for Roster {}

impl Document for Roster {
    const NAME: &str = "workers";
}

impl Roster {
    /// The ids of those that are not gone.
    pub fn present(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|id| self.has(id))
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|it| it.state != State::Gone)
    }

    fn serving(&self, is_native: bool) -> impl Iterator<Item = (&String, &Member)> {
        self.0.iter().filter(move |(_, it)| it.state == State::Serving && it.tiers.take(is_native))
    }

    /// Refuses work for a queue that no worker pulls from.
    pub fn check_served(&self, is_native: bool) -> Result<()> {
        let lack = if is_native { "no worker has a VM" } else { "no worker takes new work" };
        let lack = || unavailable(lack).hint("start `rung worker`");
        self.serving(is_native).next().map(drop).ok_or_else(lack)
    }

    pub fn home(&self, key: &str) -> Option<&String> {
        self.present().find(|id| self.0[*id].home_of.contains(key))
    }

    /// Gives a key that has no home the worker with a VM that is home to fewest.
    fn house(&mut self, key: &str) -> Result<String> {
        if let Some(home) = self.home(key) {
            return Ok(home.clone());
        }
        self.check_served(true)?;
        let id = self.serving(true).min_by_key(|(_, it)| it.home_of.len()).map(|it| it.0.clone());
        let id = id.unwrap_or_default();
        self.0.entry(id.clone()).and_modify(|it| it.home_of.extend([key.into()]));
        Ok(id)
    }
}

impl Bus {
    /// A key's home, which it is given if it has none.
    pub(crate) async fn home(&self, key: &str) -> Result<String> {
        match self.document::<Roster>().await?.home(key) {
            Some(home) => Ok(home.clone()),
            None => self.edit(|roster: &mut Roster| roster.house(key)).await,
        }
    }

    /// A worker that is gone stays so.
    pub(crate) async fn set_state(&self, id: &str, state: State) -> Result<()> {
        self.edit(|roster: &mut Roster| {
            if let Some(member) = roster.0.get_mut(id).filter(|it| it.state != State::Gone) {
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
        let homes = ["old", "stray", "new", "newer", "stray"].map(|key| roster.house(key).unwrap());
        assert_eq!(homes, ["d", "b", "c", "b", "b"]);
        roster.0.retain(|id, _| id != "b" && id != "c");
        assert_eq!(roster.house("another").unwrap_err().message, "no worker has a VM");
        assert!(roster.check_served(false).is_ok());
    }
}
