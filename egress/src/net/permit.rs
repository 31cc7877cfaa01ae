//! What a job's grants allow for one host and port.

use rung_api::Hint;

use super::path;
use super::refusal::Refusal;
use super::rule::Rule;
use super::target::Target;
use crate::failure::sanitize;
use crate::job::JobState;
use crate::secret::Secret;

/// Permission to connect to a target, subject to the address rule.
pub(crate) struct Permit {
    pub target: Target,
    /// Whether the server is spoken to over TLS.
    pub secure: bool,
    /// The rules of which each request must match one. This is empty if the job has the whole host.
    limits: Vec<Rule>,
    /// The secrets that are for this host and port.
    pub secrets: Vec<Secret>,
}

impl Permit {
    /// Decides whether the job may reach `target`, by its name alone and without resolving it.
    pub(super) async fn for_target(
        job: &JobState,
        target: Target,
        secure: bool,
    ) -> Result<Self, Refusal> {
        let access = &job.access;
        let mut limits: Vec<_> =
            access.rules.iter().filter(|rule| rule.names(&target)).cloned().collect();
        let secrets: Vec<_> = access
            .secrets
            .iter()
            .filter(|secret| secret.grant().is_for(&target))
            .cloned()
            .collect();
        if limits.is_empty() && secrets.is_empty() && !approved(job, &target).await {
            return Err(target.denied(Hint::AllowHost(target.short_form())));
        }
        if limits.iter().any(|rule| !rule.needs_authority()) {
            limits.clear();
        }
        Ok(Self { target, secure, limits, secrets })
    }

    /// Whether the proxy must see every request.
    pub(super) fn is_inspected(&self) -> bool {
        !self.limits.is_empty() || !self.secrets.is_empty()
    }

    pub(super) fn check(&self, method: &str, path: &str) -> Result<(), Refusal> {
        if self.allows(Some(method), path) {
            return Ok(());
        }
        let host = self.target.short_form();
        let method = sanitize(method);
        let shown = sanitize(path);
        let rule = format!("{method} {host}{shown}");
        // An operator may paste the hint into a shell.
        let is_usable = !rule.contains(['\'', '*']) && Rule::parse(&rule).is_ok();
        let grant = if is_usable { format!("'{rule}'") } else { host };
        let aside =
            if path::is_plain(path) { "" } else { ", which servers read in different ways" };
        let cause = Hint::Text(format!("no rule allows {method} {shown}{aside}"));
        Err(self.target.denied(cause.and(Hint::AllowHost(grant))))
    }

    pub(super) fn check_websocket(&self, path: &str) -> Result<(), Refusal> {
        if !self.secrets.is_empty() {
            Err(self.target.denied("a secret cannot be scrubbed from a WebSocket"))
        } else if !self.allows(None, path) {
            Err(self.target.denied(Hint::AllowWebSocket))
        } else {
            Ok(())
        }
    }

    fn allows(&self, method: Option<&str>, path: &str) -> bool {
        self.limits.is_empty() || self.limits.iter().any(|rule| rule.allows(method, path))
    }
}

async fn approved(job: &JobState, target: &Target) -> bool {
    let Some(hooks) = &job.access.hooks else { return false };
    job.hosts.get(target.clone(), || hooks.may_connect(Rule::only(target))).await
}
