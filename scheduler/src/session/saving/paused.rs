//! Pausing a session to the data folder, and resuming it.
//!
//! The top of the stored folder has the workspace, the history of the session's own context, and one
//! sandbox: the VM, or else the first in wasm. That is all that versions 1 and 2 have. Any other
//! context's sandbox and history are in `contexts/N`. From version 5, `commands` has any commands that
//! ended in wasm.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use rung_store::{Check, Data, Draft, Part, PathContext, Slot};
use rung_tiers::{
    ByteSize, Error, Foundations, Input, Job, JobUsage, Language, PackageAccess, Packages, Policy,
    RestoreScope, Result, SavedDescription, SavedSandbox, Script, TierName, Work, Workspace,
    block_in_place, blocking,
};
use serde::{Deserialize, Serialize};

use super::{ContextRecord, LinuxRecord, SavedContext, SavedSession, context_folder};
use crate::Scheduler;
use crate::handover::PINNED_TO_LINUX;
use crate::history::History;
use crate::session::command::CommandTable;
use crate::session::context::Interpreter;
use crate::session::{ContextId, Session, Turn};

const FILES: &str = "files";
const COMMANDS: &str = "commands";
const HISTORY: &str = "history";

/// A paused session whose files have been checked.
#[derive(Debug, Clone)]
pub struct Paused {
    name: String,
    folder: PathBuf,
    metadata: Metadata,
    parts: Vec<Part>,
}

/// What a paused session is sealed with. A new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Metadata {
    label: String,
    policy: Policy,
    pinned: Option<TierName>,
    /// The sandbox at the top of the folder.
    sandbox: SavedDescription,
    /// How many cells have begun in all contexts.
    cells: usize,
    /// Whether the session is a fork, all of whose contexts have yet to be reseeded.
    is_copy: bool,
    #[serde(default, rename = "warden")]
    usage: JobUsage,
    #[serde(default)]
    language: Language,
    /// The memory that the VM may use, if that is more than the policy's.
    #[serde(default)]
    linux_memory: Option<ByteSize>,
    /// See [`Session::unfinished_files`].
    #[serde(default)]
    unfinished_files: Vec<OsString>,
    /// `None` before version 3.
    #[serde(default)]
    layout: Option<Layout>,
}

/// Where a paused session's contexts are.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Layout {
    /// The session's own context is the first.
    contexts: Vec<StoredContext>,
    /// The parts of the sandbox at the top, by their indexes among the session's.
    top_parts: Vec<usize>,
    has_used_linux: bool,
    /// Whether the session has neither a template nor an install, so that new contexts can start in wasm.
    is_plain: bool,
    /// What the session declared, even if the environment met it: a later rung's may not. It is
    /// empty before version 4.
    #[serde(default)]
    packages: Packages,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct StoredContext {
    #[serde(flatten)]
    record: ContextRecord,
    /// The context's wasm sandbox, if it has one.
    sandbox: Option<StoredSandbox>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSandbox {
    /// The sandbox is the one at the top of the folder.
    Top,
    /// The sandbox is in the context's own folder.
    Own { description: SavedDescription, parts: Vec<usize> },
}

impl Paused {
    /// Checks every byte of the session that is stored under `name`. This blocks.
    pub fn open(data: &Data, name: &str) -> Result<Self> {
        let (metadata, parts) = data.open(Data::SESSION, name)?;
        Ok(Self { name: name.into(), folder: data.folder(Data::SESSION, name)?, metadata, parts })
    }

    /// Returns the label that the session was [paused](Session::pause) with.
    pub fn label(&self) -> &str {
        &self.metadata.label
    }

    /// Returns the label and the tier of the session that is stored under `name`, without checking
    /// its files. This blocks.
    pub fn read_metadata(data: &Data, name: &str) -> Result<(String, TierName)> {
        let folder = data.folder(Data::SESSION, name)?;
        let metadata: Metadata = Data::SESSION.unseal(&folder, Check::Seal)?;
        Ok((metadata.label, metadata.sandbox.tier()))
    }

    /// Returns the session's own language.
    pub fn language(&self) -> Language {
        self.metadata.language
    }

    /// Returns what the session may install.
    pub fn package_access(&self) -> PackageAccess {
        self.metadata.policy.packages
    }

    /// Returns the only tier that the session may use, if there is one.
    pub fn pinned(&self) -> Option<TierName> {
        self.metadata.pinned
    }

    /// Returns a fork with this label, to resume or to [store](Self::fork).
    #[must_use]
    pub fn copy(mut self, label: &str) -> Self {
        self.metadata.label = label.into();
        self.metadata.is_copy = true;
        self.metadata.usage = self.metadata.usage.forked();
        self
    }

    /// Stores a fork in the same data folder, without resuming it. This blocks.
    pub fn fork(&self, slot: &Slot) -> Result<()> {
        let metadata = self.clone().copy(self.label()).metadata;
        Ok(slot.store(slot.draft_like(&self.name)?, &metadata, &self.parts)?)
    }

    /// Returns the layout, which for an older version has the session's one context.
    fn layout(&self, is_top_linux: bool) -> Layout {
        let metadata = &self.metadata;
        metadata.layout.clone().unwrap_or_else(|| {
            let linux = LinuxRecord { interpreter: Interpreter::Idle, is_on_vm_stream: true };
            let record = ContextRecord {
                id: ContextId::default_for(metadata.language),
                language: metadata.language,
                cells: metadata.cells,
                is_copy: false,
                has_lost_variables: false,
                wasm_memory: 0,
                linux: is_top_linux.then_some(linux),
                bash: None,
            };
            let is_in_wasm = !is_top_linux && metadata.sandbox.has_sandbox();
            let sandbox = is_in_wasm.then_some(StoredSandbox::Top);
            Layout {
                contexts: vec![StoredContext { record, sandbox }],
                top_parts: (0..self.parts.len()).collect(),
                has_used_linux: is_top_linux,
                is_plain: false,
                packages: Packages::default(),
            }
        })
    }

    /// Reads the session's state, and returns it with the sandbox at the top. This blocks.
    fn read(&self, layout: Layout, is_top_linux: bool) -> Result<(SavedSession, SavedSandbox)> {
        let metadata = &self.metadata;
        let top = self.sandbox(self.folder.clone(), metadata.sandbox.clone(), &layout.top_parts)?;
        let mut contexts = Vec::new();
        for (index, StoredContext { mut record, sandbox }) in
            layout.contexts.into_iter().enumerate()
        {
            let sandbox = match sandbox {
                None => None,
                Some(StoredSandbox::Top) => Some(top.clone()),
                Some(StoredSandbox::Own { description, parts }) => {
                    Some(self.sandbox(context_folder(&self.folder, index), description, &parts)?)
                }
            };
            record.is_copy |= metadata.is_copy;
            let history = History::read(&history_path(&self.folder, index))?;
            contexts.push(SavedContext { record, sandbox, history });
        }
        let saved = SavedSession {
            vm: (is_top_linux && top.description.has_sandbox()).then(|| top.clone()),
            has_used_linux: layout.has_used_linux,
            linux_memory: metadata.linux_memory,
            contexts,
            commands: CommandTable::read(&self.folder.join(COMMANDS))?,
        };
        Ok((saved, top))
    }

    fn sandbox(
        &self,
        folder: PathBuf,
        description: SavedDescription,
        indexes: &[usize],
    ) -> Result<SavedSandbox> {
        let parts: Option<_> =
            indexes.iter().map(|index| self.parts.get(*index).cloned()).collect();
        let parts =
            parts.ok_or_else(|| Error::failed("the paused session lacks one of its parts"))?;
        Ok(SavedSandbox { folder, description, parts })
    }
}

fn history_path(top: &Path, index: usize) -> PathBuf {
    if index == 0 { top.join(HISTORY) } else { context_folder(top, index).join(HISTORY) }
}

impl Scheduler {
    /// Resumes a paused session. What is stored stays as it is.
    ///
    /// `job` supplies the time and output limits, the script's name, what is to be reported, the
    /// secrets' values, the approver and the audit log. All else is the session's own.
    pub async fn resume(
        &self,
        paused: Paused,
        mut job: Job,
        input: Input,
        scope: RestoreScope,
    ) -> Result<Session> {
        let is_top_linux = self.tiers.is_linux(paused.metadata.sandbox.tier());
        let layout = paused.layout(is_top_linux);
        let is_plain = layout.is_plain;
        let declared = layout.packages.clone();
        let scratch = self.services.store.scratch_path();
        let read = move || {
            let path = paused.folder.join(FILES);
            let file = BufReader::new(File::open(&path).at("open", &path)?);
            let workspace = Workspace::read_from(file, scratch)?;
            Ok((workspace, paused.read(layout, is_top_linux)?, paused.metadata))
        };
        let (mut workspace, (saved, top), metadata) = blocking(read).await?;
        workspace.forget_refusals();

        let mut foundations =
            if is_plain { Foundations::default() } else { self.foundations(&saved, &top)? };
        // A VM's disks lack what its session installed directly, which any new VM needs again.
        let is_direct = !declared.direct.is_empty() || !declared.indexes.is_empty();
        if foundations.packages.is_empty() && (foundations.template.is_none() || is_direct) {
            foundations.packages = declared;
        }
        let script = job.work.script().cloned().unwrap_or_else(|| Script::inline(""));
        let mut policy = metadata.policy;
        policy.take_times(&job.policy);
        job.work = Work::new(metadata.language, script);
        job.policy = policy;
        job.tier = metadata.pinned;
        job.grants = workspace.grants().clone();
        job.template = foundations.template;
        job.packages = foundations.packages;
        let mut session = block_in_place(|| self.session_after(job, input, metadata.usage))?;
        session.unfinished_files = metadata.unfinished_files.into_iter().map(Into::into).collect();
        session.restore(&saved, workspace, scope).await?;
        Ok(session)
    }

    /// Returns the template and the packages of a paused session. A wasm sandbox knows them as they
    /// were declared, and a VM only as its disks, which no context in wasm could use.
    fn foundations(&self, saved: &SavedSession, top: &SavedSandbox) -> Result<Foundations> {
        for SavedContext { record, sandbox, .. } in &saved.contexts {
            if let Some(sandbox) = sandbox {
                return self.tiers.restoring(sandbox, record.language)?.foundations(sandbox);
            }
        }
        match top.own_foundations() {
            Some(foundations) => Ok(foundations),
            None => {
                self.check_linux(PINNED_TO_LINUX)?.into_result()?;
                self.tiers.named(top.description.tier())?.foundations(top)
            }
        }
    }
}

impl Session {
    /// Stores the session in a slot for [`Data::SESSION`], in place of what is there, with a `label` of
    /// the caller's own. The session can go on afterwards; dropping it frees its sandboxes.
    pub async fn pause(&mut self, slot: &Slot, label: &str) -> Result<()> {
        self.pause_as(slot, label, false).await
    }

    /// Stores a fork of the session, as [`pause`](Self::pause) stores the session itself.
    pub async fn pause_copy(&mut self, slot: &Slot, label: &str) -> Result<()> {
        self.pause_as(slot, label, true).await
    }

    /// Stores the session or a fork of it. The session must be [at rest](Self::is_at_rest).
    pub(crate) async fn pause_as(&self, slot: &Slot, label: &str, is_copy: bool) -> Result<()> {
        let stored = self.store(slot, label, is_copy).await;
        self.finish_saving(if is_copy { "fork" } else { "pause" }, stored)
    }

    /// Stores the workspace without any sandbox, which every tier can do. When the session is resumed,
    /// it gets new sandboxes.
    pub(crate) async fn pause_workspace(&mut self, slot: &Slot, label: &str) -> Result<()> {
        let storing = async {
            let draft = block_in_place(|| slot.draft())?;
            let mut turn = self.take_turn().await;
            turn.files.workspace.keep_changes();
            self.collect_executed_programs(&mut turn).await;
            let mut saved = self.describe(&mut turn).await;
            for context in &mut saved.contexts {
                context.record.bash = None;
                if turn.sandboxes.wasm.get(&context.record.id).is_some_and(|wasm| wasm.has_started)
                {
                    context.history.start_over();
                }
            }
            self.publish(&mut turn, slot, draft, saved, label, false).await
        };
        let stored = storing.await;
        self.finish_saving("pause", stored)
    }

    async fn store(&self, slot: &Slot, label: &str, is_copy: bool) -> Result<()> {
        let draft = block_in_place(|| slot.draft())?;
        let mut turn = self.prepare_to_save().await?;
        let saved = self.save_sandboxes(&mut turn, draft.path()).await?;
        self.publish(&mut turn, slot, draft, saved, label, is_copy).await
    }

    /// Adds the workspace and the histories to a draft that has the sandboxes, and stores it.
    async fn publish(
        &self,
        turn: &mut Turn<'_>,
        slot: &Slot,
        draft: Draft,
        mut saved: SavedSession,
        label: &str,
        is_copy: bool,
    ) -> Result<()> {
        block_in_place(|| self.write_files(&mut turn.files.workspace, &mut saved, draft.path()))?;
        let linux_memory = saved.linux_memory;
        let (sandbox, layout, parts) = self.lay_out(saved, draft.path());
        let usage = self.job_context.usage();
        let metadata = Metadata {
            label: label.into(),
            policy: self.settings.policy.clone(),
            pinned: self.settings.tier,
            sandbox,
            cells: self.contexts.count_cells(),
            is_copy,
            usage: if is_copy { usage.forked() } else { usage },
            language: self.language,
            linux_memory,
            unfinished_files: self.unfinished_files.iter().map(Into::into).collect(),
            layout: Some(layout),
        };
        let slot = slot.clone();
        blocking(move || Ok(slot.store(draft, &metadata, &parts)?)).await?;
        self.job_context.log_the_rest()
    }

    fn write_files(
        &self,
        workspace: &mut Workspace,
        saved: &mut SavedSession,
        top: &Path,
    ) -> Result<()> {
        let path = top.join(FILES);
        let mut file = BufWriter::new(File::create(&path).at("create", &path)?);
        workspace.write_to(&mut file).and_then(|()| file.flush()).at("write", &path)?;
        saved.commands.write(&top.join(COMMANDS))?;

        let has_rw_mount = self.settings.grants.mounts().iter().any(|mount| mount.writable);
        for (index, SavedContext { history, .. }) in saved.contexts.iter_mut().enumerate() {
            // A replay would find its own changes in the mount already.
            if has_rw_mount && !history.is_empty() {
                history.start_over();
            }
            let path = history_path(top, index);
            let folder = path.parent().unwrap_or(top);
            fs::create_dir_all(folder).at("create", folder)?;
            history.write(&path)?;
        }
        Ok(())
    }

    /// Returns the description of the sandbox at the top, the layout, and all sandboxes' parts.
    fn lay_out(
        &self,
        saved: SavedSession,
        top_folder: &Path,
    ) -> (SavedDescription, Layout, Vec<Part>) {
        let in_wasm = saved.contexts.iter().filter_map(|context| context.sandbox.as_ref());
        let top = match saved.vm.iter().chain(in_wasm).next() {
            Some(top) => top.clone(),
            None => {
                let tier = self.status.borrow().tier;
                SavedSandbox::without_sandbox(top_folder.into(), tier, &self.settings)
            }
        };
        let mut parts = Vec::new();
        let top_parts = add_parts(&mut parts, top.parts);
        let mut contexts = Vec::new();
        for SavedContext { record, sandbox, .. } in saved.contexts {
            let sandbox = sandbox.map(|sandbox| {
                if sandbox.folder == top_folder {
                    return StoredSandbox::Top;
                }
                let parts = add_parts(&mut parts, sandbox.parts);
                StoredSandbox::Own { description: sandbox.description, parts }
            });
            contexts.push(StoredContext { record, sandbox });
        }
        let is_plain = self.settings.template.is_none() && !self.settings.needs_install();
        let has_used_linux = saved.has_used_linux;
        let packages = self.settings.packages.clone();
        let layout = Layout { contexts, top_parts, has_used_linux, is_plain, packages };
        (top.description, layout, parts)
    }
}

/// Adds those of `parts` that `all` lacks, and returns the index of each in `all`.
fn add_parts(all: &mut Vec<Part>, parts: Vec<Part>) -> Vec<usize> {
    let index_of = |part: Part| {
        all.iter().position(|known| known.id() == part.id()).unwrap_or_else(|| {
            all.push(part);
            all.len() - 1
        })
    };
    parts.into_iter().map(index_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paused(json: &str) -> Paused {
        let metadata = serde_json::from_str(json).unwrap();
        Paused { name: String::new(), folder: PathBuf::new(), metadata, parts: Vec::new() }
    }

    #[test]
    fn what_version_1_stored_is_read() {
        let paused = paused(include_str!("version-1.json"));
        let metadata = &paused.metadata;
        assert_eq!((metadata.sandbox.tier(), metadata.pinned), (TierName::Vm, Some(TierName::Vm)));
        assert_eq!(
            (metadata.policy.memory.0, metadata.cells, metadata.is_copy),
            (1 << 29, 3, true)
        );
        let wasm: SavedDescription = serde_json::from_str(r#"{"tier": "wasm"}"#).unwrap();
        assert_eq!(wasm.tier(), TierName::Wasm);

        let layout = paused.layout(true);
        let [StoredContext { record, sandbox: None }] = &layout.contexts[..] else {
            panic!("{layout:?}");
        };
        assert_eq!((record.id.as_str(), record.cells), ("python", 3));
        assert!(layout.has_used_linux && record.linux.unwrap().is_on_vm_stream);
    }

    #[test]
    fn the_one_interpreter_of_version_2_is_its_languages_default_context() {
        let paused = paused(include_str!("version-2.json"));
        assert_eq!(paused.language(), Language::TypeScript);
        assert_eq!(serde_json::to_value(&paused.metadata.usage).unwrap()["requests"], 4);
        let layout = paused.layout(false);
        let [StoredContext { record, sandbox: Some(StoredSandbox::Top) }] = &layout.contexts[..]
        else {
            panic!("{layout:?}");
        };
        assert_eq!((record.id.as_str(), record.cells), ("javascript", 2));
        assert!(!layout.has_used_linux && record.linux.is_none());
    }

    #[test]
    fn what_version_3_stored_is_read() {
        let layout = paused(include_str!("version-3.json")).layout(true);
        let [python, bash] = &layout.contexts[..] else { panic!("{layout:?}") };
        assert!(matches!(&python.sandbox, Some(StoredSandbox::Own { parts, .. }) if parts == &[1]));
        assert_eq!(python.record.wasm_memory, 65536);
        assert!(layout.packages.is_empty());
        assert_eq!(bash.record.linux.unwrap().interpreter, Interpreter::Idle);
        assert_eq!(bash.record.bash, None);
    }
}
