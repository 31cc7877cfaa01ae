//! Forking a session, pausing it to the data folder, and resuming it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use rung_store::{Check, Data, Draft, Part, PathContext, Slot};
use rung_tiers::{
    ByteSize, Error, Input, Job, PackageAccess, Past, Policy, RestoreScope, Result, SavedSandbox,
    Script, Shape, TierName, Work, Workspace, blocking, entropy,
};
use serde::{Deserialize, Serialize};

use super::{Lease, Session};
use crate::history::{History, MAX_HISTORY};
use crate::{Cell, Scheduler};

const FILES: &str = "files";
const HISTORY: &str = "history";

/// A paused session that has been found whole.
#[derive(Debug, Clone)]
pub struct Paused {
    name: String,
    folder: PathBuf,
    about: About,
    parts: Vec<Part>,
}

/// What a paused session is sealed with. A new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct About {
    label: String,
    policy: Policy,
    pinned: Option<TierName>,
    sandbox: Shape,
    cells: usize,
    /// Whether it is a fork whose generators have not been reseeded yet.
    is_copy: bool,
    #[serde(default)]
    job_context: Past,
    /// By [its name](Work::named).
    #[serde(default = "usual_language")]
    language: String,
    /// The memory that its Linux sandbox may use, if that is more than its policy's.
    #[serde(default)]
    linux_memory: Option<ByteSize>,
    /// See [`Session::unfinished_files`].
    #[serde(default)]
    unfinished_files: Vec<OsString>,
}

fn usual_language() -> String {
    "python".into()
}

impl Paused {
    /// Checks every byte of the session that is stored under `name`. This blocks.
    pub fn open(data: &Data, name: &str) -> Result<Self> {
        let (about, parts) = data.open(Data::SESSION, name)?;
        Ok(Self { name: name.into(), folder: data.folder(Data::SESSION, name)?, about, parts })
    }

    /// What it was [paused](Session::pause) with.
    pub fn label(&self) -> &str {
        &self.about.label
    }

    /// The label and the tier of what is stored under `name`, without a check of its files.
    pub fn glance(data: &Data, name: &str) -> Result<(String, TierName)> {
        let about: About = Data::SESSION.unseal(&data.folder(Data::SESSION, name)?, Check::Seal)?;
        Ok((about.label, about.sandbox.tier()))
    }

    /// [The name](Work::named) of its language.
    pub fn language(&self) -> &str {
        &self.about.language
    }

    /// What it may install.
    pub fn package_access(&self) -> PackageAccess {
        self.about.policy.packages
    }

    /// The only tier that it may use, if there is one.
    pub fn pinned(&self) -> Option<TierName> {
        self.about.pinned
    }

    /// A fork of it, to resume or to [store](Self::fork), with this label.
    #[must_use]
    pub fn copy(mut self, label: &str) -> Self {
        (self.about.label, self.about.is_copy) = (label.into(), true);
        self.about.job_context = self.about.job_context.forked();
        self
    }

    /// Stores a fork of it in the same data folder, without waking it. This blocks.
    pub fn fork(&self, slot: &Slot) -> Result<()> {
        let about = self.clone().copy(self.label()).about;
        Ok(slot.store(slot.draft_like(&self.name)?, &about, &self.parts)?)
    }
}

impl Scheduler {
    /// A paused session, live again. What is stored stays as it is.
    ///
    /// `job` gives the time and output limits, the script's name, what is to be reported, the
    /// secrets' values, the approver and the log. All else is the session's own.
    pub async fn resume(
        &self,
        paused: Paused,
        job: Job,
        input: Input,
        how: RestoreScope,
    ) -> Result<Session> {
        let Paused { folder, about, parts, .. } = paused;
        let (path, scratch) = (folder.join(FILES), self.store.scratch_path());
        let read = move || {
            Ok(Workspace::read_from(BufReader::new(File::open(&path).at("open", &path)?), scratch)?)
        };
        let mut workspace = blocking(read).await?;
        let mut history = read_history(&folder.join(HISTORY))?;
        if how == RestoreScope::Files {
            history.start_over();
        }
        workspace.forget_refusals();

        let frozen = SavedSandbox { folder, shape: about.sandbox, parts };
        let mut job = job;
        job.work =
            Work::named(&about.language, job.work.script().cloned().unwrap_or(Script::inline("")))?;
        let mut policy = about.policy;
        policy.take_times(&job.policy);
        (job.policy, job.tier, job.grants) = (policy, about.pinned, workspace.grants().clone());
        (job.template, job.packages) = frozen.foundations();
        let mut session = self.session_after(job, input, about.job_context)?;
        session.state.cells_begun = about.cells;
        session.state.linux_memory = about.linux_memory;
        session.state.unfinished_files = about.unfinished_files.iter().map(Into::into).collect();
        session.wake(&frozen, how, workspace, history, about.is_copy).await?;
        // A climb takes the state of an interpreter that has run.
        if how == RestoreScope::Files && frozen.shape.tier() == TierName::Wasm {
            session.start_interpreter().await?;
        }
        Ok(session)
    }
}

impl Session {
    /// Makes `count` independent copies, which have no input and whose generators are reseeded.
    pub async fn fork(&mut self, count: usize) -> Result<Vec<Session>> {
        self.fork_as(vec![self.job.clone(); count]).await
    }

    /// One copy for each job, which must be the session's own but for its approver and tools.
    pub(crate) async fn fork_as(&mut self, jobs: Vec<Job>) -> Result<Vec<Session>> {
        let scheduler = self.state.scheduler.clone();
        let name = format!("fork-{:x}", u128::from_le_bytes(entropy()?));
        let draft = scheduler
            .store
            .draft(&name)?
            .ok_or_else(|| Error::failed("a fork's folder is in use"))?;
        let frozen = self.freeze(draft.path()).await?;
        let mut copies = Vec::new();
        for mut job in jobs {
            job.policy.timeout = self.timeout;
            let workspace =
                self.state.workspace.fork().at("copy the session's files to", draft.path())?;
            let mut copy = scheduler.session_after(
                job,
                Box::pin(tokio::io::empty()),
                self.job_context.past().forked(),
            )?;
            copy.state.cells_begun = self.state.cells_begun;
            copy.state.linux_memory = self.state.linux_memory;
            copy.state.unfinished_files = self.state.unfinished_files.clone();
            copy.wake(&frozen, RestoreScope::Whole, workspace, self.portable_history(), true)
                .await?;
            copies.push(copy);
        }
        Ok(copies)
    }

    /// Stores it in a slot for [`Data::SESSION`], in place of what is there, with a `label` of the
    /// caller's own. It can go on afterwards; dropping it frees its sandbox.
    pub async fn pause(&mut self, slot: &Slot, label: &str) -> Result<()> {
        self.store(slot, label, false).await
    }

    /// Stores a fork of it likewise.
    pub async fn pause_copy(&mut self, slot: &Slot, label: &str) -> Result<()> {
        self.store(slot, label, true).await
    }

    /// Stores its workspace without its sandbox, which every tier can do. When it is resumed, it gets
    /// a new sandbox.
    pub(crate) async fn pause_workspace(&mut self, slot: &Slot, label: &str) -> Result<()> {
        let draft = slot.draft()?;
        let frozen = SavedSandbox::without_sandbox(draft.path().into(), self.state.tier, &self.job);
        self.state.workspace.keep_changes();
        self.publish(slot, draft, frozen, label, false).await
    }

    async fn store(&mut self, slot: &Slot, label: &str, is_copy: bool) -> Result<()> {
        let draft = slot.draft()?;
        let frozen = self.freeze(draft.path()).await?;
        self.publish(slot, draft, frozen, label, is_copy).await
    }

    /// Adds the workspace and the history to a draft that has the sandbox, and stores that.
    async fn publish(
        &mut self,
        slot: &Slot,
        draft: Draft,
        SavedSandbox { shape, parts, .. }: SavedSandbox,
        label: &str,
        is_copy: bool,
    ) -> Result<()> {
        let path = draft.path().join(FILES);
        let mut file = BufWriter::new(File::create(&path).at("create", &path)?);
        self.state.workspace.write_to(&mut file).and_then(|()| file.flush()).at("write", &path)?;

        let mut history = self.portable_history();
        // A replay would find its own changes there already.
        if !history.is_empty() && self.job.grants.mounts().iter().any(|mount| mount.writable) {
            history.start_over();
        }
        if !shape.has_sandbox() && self.state.has_started {
            history.start_over();
        }
        let history = bincode::encode_to_vec(history, bincode::config::standard());
        fs::write(draft.path().join(HISTORY), history.map_err(Error::failed)?)
            .at("write", draft.path())?;
        let about = About {
            label: label.into(),
            language: self.job.work.code().0.into(),
            policy: self.job.policy.clone(),
            pinned: self.job.tier,
            sandbox: shape,
            cells: self.state.cells_begun,
            linux_memory: self.state.linux_memory,
            unfinished_files: self.state.unfinished_files.iter().map(Into::into).collect(),
            is_copy: is_copy || self.state.woken.as_ref().is_some_and(|seed| !seed.is_empty()),
            job_context: if is_copy {
                self.job_context.past().forked()
            } else {
                self.job_context.past()
            },
        };
        let slot = slot.clone();
        blocking(move || Ok(slot.store(draft, &about, &parts)?)).await?;
        self.job_context.log_the_rest()
    }

    /// A copy has another input, so cells that read this one cannot be replayed there.
    fn portable_history(&self) -> History {
        let mut history = self.state.history.clone();
        if !history.is_empty() && self.stdin.position() > 0 {
            history.start_over();
        }
        history
    }

    /// Saves the sandbox, which is started first if there is none.
    async fn freeze(&mut self, folder: &Path) -> Result<SavedSandbox> {
        let mut sandbox = self.lease.take();
        if sandbox.is_none() {
            // The files of a session that has expired can still be kept.
            let lease = std::mem::replace(&mut self.lease, Lease::new(&Policy::default()));
            let started = self.start_interpreter().await;
            sandbox = std::mem::replace(&mut self.lease, lease).take();
            started?;
        }
        self.state.workspace.keep_changes();
        let mut sandbox = sandbox.ok_or_else(|| Error::failed("the sandbox has ended"))?;
        if self.state.files_changed {
            sandbox.forget_files()?;
        }
        self.state.hide_door();
        let (frozen, sandbox) = sandbox.freeze(folder).await;
        self.lease.put(sandbox);
        frozen
    }

    pub(super) async fn start_interpreter(&mut self) -> Result<()> {
        let count = self.state.cells_begun;
        let outcome =
            self.run_as(self.job_context.begin_unlogged(), Some(&Cell::new("")), &mut drop).await;
        self.state.cells_begun = count;
        outcome.into_result()
    }

    async fn wake(
        &mut self,
        frozen: &SavedSandbox,
        how: RestoreScope,
        workspace: Workspace,
        history: History,
        is_copy: bool,
    ) -> Result<()> {
        let state = &mut self.state;
        state.tier = frozen.shape.tier();
        if !frozen.shape.has_sandbox() {
            if state.tier != TierName::Wasm {
                state.tier = self.job.tier.unwrap_or(self.job.native);
            }
            state.workspace = workspace;
            state.history = history;
            return Ok(());
        }
        let tier = state.scheduler.tier(state.tier, &self.job)?;
        let mut job = self.job.clone();
        job.policy.memory = state.linux_memory.unwrap_or(job.policy.memory);
        self.lease.put(Some(tier.thaw(frozen, &job, &self.job_context, how).await?));
        (state.workspace, state.history, state.has_started) = (workspace, history, true);
        state.woken = Some(if is_copy { entropy::<32>()?.into() } else { Vec::new() });
        Ok(())
    }
}

fn read_history(path: &Path) -> Result<History> {
    let config = bincode::config::standard().with_limit::<{ 2 * MAX_HISTORY }>();
    let decoded = bincode::decode_from_slice(&fs::read(path).at("read", path)?, config);
    Ok(decoded.map_err(std::io::Error::other).at("read", path)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_version_1_stored_is_read() {
        let about: About = serde_json::from_str(include_str!("version-1.json")).unwrap();
        assert_eq!((about.sandbox.tier(), about.pinned), (TierName::Vm, Some(TierName::Vm)));
        assert_eq!((about.policy.memory.0, about.cells, about.is_copy), (1 << 29, 3, true));
        let wasm: Shape = serde_json::from_str(r#"{"tier": "wasm"}"#).unwrap();
        assert_eq!(wasm.tier(), TierName::Wasm);
    }
}
