//! Forking a session into live copies.

use rung_store::PathContext;
use rung_tiers::{Error, Job, JobSettings, RestoreScope, Result, Work, block_in_place, entropy};

use crate::Session;

impl Session {
    /// Makes `count` independent copies, which have no input and whose random generators are reseeded.
    pub async fn fork(&mut self, count: usize) -> Result<Vec<Session>> {
        self.fork_as(vec![self.settings.clone(); count]).await
    }

    /// Makes one copy for each of `settings`, which must be the session's own but for the approver
    /// and the tools.
    pub(crate) async fn fork_as(&self, settings: Vec<JobSettings>) -> Result<Vec<Session>> {
        let forked = self.make_copies(settings).await;
        self.finish_saving("fork", forked)
    }

    async fn make_copies(&self, settings: Vec<JobSettings>) -> Result<Vec<Session>> {
        let name = format!("fork-{:x}", u128::from_le_bytes(entropy()?));
        let draft = block_in_place(|| self.scheduler.services.store.draft(&name))?
            .ok_or_else(|| Error::failed("a fork's folder is in use"))?;
        let mut turn = self.prepare_to_save().await?;
        let mut saved = self.save_sandboxes(&mut turn, draft.path()).await?;
        for context in &mut saved.contexts {
            context.record.is_copy = true;
        }
        let mut copies = Vec::new();
        for mut settings in settings {
            settings.has_input = false;
            let job = Job::with_settings(Work::new(self.language, self.script.clone()), settings);
            let usage = self.job_context.usage().forked();
            let (workspace, mut copy) = block_in_place(|| {
                let workspace = turn.files.workspace.fork();
                let workspace = workspace.at("copy the session's files to", draft.path())?;
                let copy =
                    self.scheduler.session_after(job, Box::pin(tokio::io::empty()), usage)?;
                Ok::<_, Error>((workspace, copy))
            })?;
            copy.unfinished_files.clone_from(&self.unfinished_files);
            copy.restore(&saved, workspace, RestoreScope::Whole).await?;
            copies.push(copy);
        }
        Ok(copies)
    }
}
