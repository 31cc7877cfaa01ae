//! Installing, in the job's own sandbox, what no shared layer may hold.
//!
//! A path leads into the job's files, and a URL or another index needs the job's grants. Either can
//! also supply a name that another package depends on, so pip resolves the whole list there.

use std::io::Cursor;
use std::sync::OnceLock;
use std::time::Duration;

use rung_egress::{Gateway, is_public_name};

use super::{Packages, lines};
use crate::policy::refusal;
use crate::{
    CommandHint, Ending, Error, Event, Hint, JobContext, Limit, Limits, Policy, Program, Result,
    Sandbox, Status, Stdin, Streams, Workspace,
};

const SCRIPT: &str = include_str!("direct.sh");
const TIMEOUT: Duration = Duration::from_secs(600);

/// What each of a job's Linux sandboxes installs before any of the job's code runs.
#[derive(Default)]
struct DirectInstall(OnceLock<Packages>);

impl Packages {
    /// Returns the part that goes into a layer, and leaves the rest with `job_context` for
    /// [`install_direct`](Self::install_direct). A host that the job may not reach is refused.
    pub async fn plan(&self, base: &Gateway, job_context: &JobContext) -> Result<Self> {
        let mut layer = Self { direct: Vec::new(), indexes: Vec::new(), ..self.clone() };
        let indexes = self.other_indexes(base).await?;
        if indexes.is_empty() && self.direct.is_empty() {
            return Ok(layer);
        }
        let gateway = job_context.network().gateway(base);
        // A line with a marker may be for another platform. The proxy judges it if it is not.
        let lines = indexes.iter().chain(self.direct.iter().filter(|line| !line.contains("; ")));
        for line in lines {
            if let Some(url) = lines::remote_url(line) {
                let checked = gateway.check_host(url).await;
                checked
                    .map_err(|failure| refusal(failure).about(format!("cannot follow `{line}`")))?;
            }
        }
        layer.omits_dependencies = true;
        layer.pip = if indexes.is_empty() { self.public_lines() } else { Vec::new() };
        if layer.pip.is_empty() {
            layer.constraints.clear();
        }
        let trusted = self.indexes.iter().filter(|line| line.starts_with(lines::TRUSTED_HOST));
        let indexes = indexes.into_iter().chain(trusted.cloned()).collect();
        let own = Self { apt: Vec::new(), npm: Vec::new(), indexes, ..self.clone() };
        job_context.tier_state::<DirectInstall>().0.get_or_init(|| own);
        Ok(layer)
    }

    /// Returns pip's lines that name well-known packages, with its options. Any other name may be one
    /// that a direct line supplies, and must not be asked of the index.
    fn public_lines(&self) -> Vec<String> {
        let is_public = |line: &&String| {
            let one = Self { pip: vec![line.to_string()], ..Self::default() };
            one.names().all(|(ecosystem, name)| is_public_name(ecosystem, name))
        };
        let lines: Vec<_> = self.pip.iter().filter(is_public).cloned().collect();
        if lines.iter().all(|line| line.starts_with('-')) { Vec::new() } else { lines }
    }

    /// Returns why the job's layer lacks some of its packages, once they have been planned.
    pub fn why_not_all_in_layer(job_context: &JobContext) -> Option<String> {
        let planned = job_context.tier_state::<DirectInstall>();
        planned.0.get().map(|own| format!("installing {own} needs the job's files or hosts"))
    }

    /// Refuses what needs a job's files or hosts, and so cannot go into a template.
    pub async fn check_shared(&self, gateway: &Gateway) -> Result<()> {
        let indexes = self.other_indexes(gateway).await?;
        let Some(line) = self.direct.iter().chain(&indexes).next() else { return Ok(()) };
        Err(Error::denied(format!(
            "`{line}` needs a job's files or hosts, and a template has none"
        ))
        .hint("leave that line to the jobs that start from the template"))
    }

    /// Returns the index options that the gateway does not already answer for.
    async fn other_indexes(&self, gateway: &Gateway) -> Result<Vec<String>> {
        let mut others = Vec::new();
        for line in self.indexes.iter().filter(|line| !line.starts_with(lines::TRUSTED_HOST)) {
            match lines::remote_url(line) {
                Some(url) if gateway.serves_index(url).await? => {}
                _ => others.push(line.clone()),
            }
        }
        Ok(others)
    }

    /// Installs what [`plan`](Self::plan) has left out of the job's layer, if anything, in a Linux
    /// sandbox that has just been opened.
    pub async fn install_direct(
        sandbox: &mut Sandbox,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<()> {
        if !sandbox.has_agent() {
            return Ok(());
        }
        let planned = streams.job_context.tier_state::<DirectInstall>();
        let Some(packages) = planned.0.get() else { return Ok(()) };
        streams.tell(Event::Installing);
        let policy = Policy::default();
        let mut stdin = Stdin::new(Box::pin(Cursor::new(packages.script_input())), &policy);
        stdin.stop_recording();
        let program = Program::Command(["sh", "-c", SCRIPT].map(Into::into).into());
        let limits = Limits::new(sandbox.backend().stretch(TIMEOUT), &policy);
        let running = sandbox.run_unseen(program, limits, workspace, &mut stdin);
        let (ran, log) = streams.job_context.network().declared_install.run(running).await?;

        let what = format!("installing {packages}");
        let output = [log.stdout, log.stderr].concat();
        let error = match ran.ending {
            _ if ran.timed_out => Error::new(Status::Timeout, format!("{what} ran out of time")),
            Ending::Code(0) => return Ok(()),
            Ending::OutOfMemory => {
                Error::new(Status::OutOfMemory, format!("{what} ran out of memory"))
                    .hint(Hint::raise(Limit::Memory))
            }
            Ending::Failed(cause) => Error::failed(format!("{what} failed: {cause}")),
            _ => {
                let error = Self::failure(&what, &output, sandbox, &streams.job_context);
                let host_denial = streams.job_context.record().last_denial.clone();
                let hint = host_denial
                    .or_else(|| lacks_path(&output).then(|| CommandHint::GrantProject.into()));
                match hint {
                    Some(hint) if error.hint.is_none() => error.hint(hint),
                    _ => error,
                }
            }
        };
        streams.write_stderr(output);
        Err(error)
    }

    fn script_input(&self) -> String {
        // pip asks the index for a name unless an earlier line has supplied it.
        let requirements = self.indexes.iter().chain(&self.direct).chain(&self.pip);
        let constraints = self.constraints.iter().map(|line| format!("c {line}\n"));
        requirements.map(|line| format!("r {line}\n")).chain(constraints).collect()
    }
}

/// Whether pip's `output` says that a path leads to no project.
fn lacks_path(output: &[u8]) -> bool {
    const SIGNS: [&str; 5] = [
        "does not appear to be a Python project",
        "is not installable",
        "not a valid editable requirement",
        "looks like a path",
        "looks like a filename",
    ];
    let output = String::from_utf8_lossy(output);
    SIGNS.iter().any(|sign| output.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_well_known_names_go_into_a_layer_beside_direct_lines() {
        let public_lines = |lines: &[&str]| {
            let pip = lines.iter().map(ToString::to_string).collect();
            Packages { pip, ..Packages::default() }.public_lines()
        };
        assert_eq!(public_lines(&["--pre", "Flask==3", "corp-core==1"]), ["--pre", "Flask==3"]);
        assert!(public_lines(&["--pre", "corp-core"]).is_empty());
    }
}
