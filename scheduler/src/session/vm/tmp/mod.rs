//! Sharing the VM's `/tmp` with commands in wasm, while that is [small and plain](rung_tiers::agent::tmp).
//!
//! The VM's `/tmp` is the true one, and the workspace's is a copy. That is brought up to date for a
//! command that needs it, and what the command changes is written to the VM before it counts as ended.

mod tree;

use std::collections::BTreeMap;

use rung_tiers::agent::tmp::{Changes, Version};
use rung_tiers::agent::{AgentRequest, Report};
use rung_tiers::{AgentClient, Error, Need, Result, UnmetNeed, block_in_place};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;
use tracing::debug;

use self::tree::Listing;
use super::{Neighbour, STEP_TIMEOUT};
use crate::session::{Session, Turn};

pub(super) const TMP: &str = "/tmp";

/// What is known of the workspace's `/tmp`, as a copy of one VM's.
#[derive(Default)]
pub(super) struct TmpCopy {
    /// The count of the VM's uses at which the two were alike.
    fresh_at: Option<u64>,
    /// The copy as it was then.
    listing: Listing,
    /// The VM's version of each entry whose contents the copy has.
    versions: BTreeMap<Vec<u8>, Version>,
}

/// What a command has changed in the copy, and what that is like afterwards.
pub(in crate::session) struct TmpChanges {
    changes: Changes,
    listing: Listing,
    _hold: OwnedMutexGuard<()>,
}

impl Session {
    /// Whether the workspace's `/tmp` is known to be as the VM's is.
    pub(in crate::session) fn has_copy_of_tmp(&self, turn: &Turn<'_>) -> bool {
        let fresh_at = turn.sandboxes.vm.as_ref().and_then(|vm| vm.tmp.fresh_at);
        fresh_at == Some(self.activity.uses()) && !self.may_vm_change_unasked()
    }

    /// Makes the workspace's `/tmp` as the VM's is. Returns whether that could be done.
    pub(in crate::session) async fn copy_tmp_from_vm(
        &self,
        turn: &mut Turn<'_>,
        neighbour: &Neighbour,
    ) -> bool {
        let has_mount_in_tmp = self.settings.mounts().iter().any(|mount| {
            mount
                .path
                .strip_prefix(TMP)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        });
        let vm = turn.sandboxes.vm.as_mut().filter(|_| neighbour.owns_tmp() && !has_mount_in_tmp);
        let Some((vm, agent)) = vm.and_then(|vm| vm.agent.clone().map(|agent| (vm, agent))) else {
            return false;
        };
        let uses = self.activity.uses();
        // After a failure, nothing is known of the copy.
        let known = std::mem::take(&mut vm.tmp).versions.into_iter().collect();
        let workspace = &mut turn.files.workspace;
        let answer = vm.serve_during(workspace, ask(&agent, AgentRequest::ReadTmp(known))).await;
        let Ok(Report::Tmp(Some(entries))) = answer else {
            debug!(error = answer.err().map(|error| error.message), "the VM keeps /tmp to itself");
            return false;
        };
        let Some(listing) = block_in_place(|| tree::replace(workspace, &entries)) else {
            return false;
        };
        let versions = entries.into_iter().filter_map(|entry| Some((entry.path, entry.version?)));
        vm.tmp = TmpCopy { fresh_at: Some(uses), listing, versions: versions.collect() };
        self.activity.uses() == uses
    }

    /// Returns what the last command has changed in a copy of `/tmp`, or why it must run in the VM.
    pub(in crate::session) fn find_tmp_changes(
        &self,
        turn: &mut Turn<'_>,
        neighbour: Option<&Neighbour>,
    ) -> Result<Option<TmpChanges>, UnmetNeed> {
        let has_copy = neighbour.is_some_and(|neighbour| neighbour.has_copy_of_tmp);
        let Some(vm) = turn.sandboxes.vm.as_ref().filter(|_| has_copy) else { return Ok(None) };
        let need = |what: &str| UnmetNeed::new(Need::Files, format!("{what} needs Linux"));
        let found = block_in_place(|| tree::compare(&mut turn.files.workspace, &vm.tmp.listing));
        let (changes, listing) = found.ok_or_else(|| need("a large or special file in /tmp"))?;
        if changes == Changes::default() {
            return Ok(None);
        }
        let hold = self.activity.hold_for_tmp(vm.tmp.fresh_at);
        let _hold = hold.ok_or_else(|| need("changing /tmp beside the session's other work"))?;
        Ok(Some(TmpChanges { changes, listing, _hold }))
    }

    /// Makes a command's changes in the VM's `/tmp` too.
    pub(in crate::session) async fn copy_tmp_to_vm(
        &self,
        turn: &mut Turn<'_>,
        changes: Option<TmpChanges>,
    ) -> Result<()> {
        let Some(TmpChanges { changes, listing, _hold }) = changes else { return Ok(()) };
        let failure = |cause: Error| {
            Error::failed(format!("the command ran, and /tmp lacks its changes: {}", cause.message))
        };
        let vm = turn.sandboxes.vm.as_mut().ok_or_else(|| failure(rung_tiers::unanswered()))?;
        let mut copy = std::mem::take(&mut vm.tmp);
        for path in changes.removed.iter().chain(changes.written.iter().map(|entry| &entry.path)) {
            copy.versions.remove(path);
        }
        let agent = vm.agent().map_err(failure)?;
        let writing = ask(&agent, AgentRequest::WriteTmp(changes));
        vm.serve_during(&mut turn.files.workspace, writing).await.map_err(failure)?;
        vm.tmp = TmpCopy { listing, ..copy };
        Ok(())
    }
}

async fn ask(agent: &AgentClient, request: AgentRequest) -> Result<Report> {
    let asking = async { agent.send(&request).await?.receive().await };
    let answer = timeout(agent.backend().stretch(STEP_TIMEOUT), asking).await;
    answer.map_err(|_| rung_tiers::unanswered())?
}
