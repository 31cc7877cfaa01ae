//! Layers: what an install left on the disk of a sandbox that did nothing else.
//!
//! The guest that builds one is as hostile as any, so the host never reads a layer, and names it
//! only by what it knows itself: the request, the disks below, the indexes and what they served.

mod base;
mod cached;
mod export;
mod steps;
mod template;

use std::path::Path;
use std::time::Duration;

use rung_egress::{Gateway, Served};
use rung_store::Part;
use rung_tiers::{
    Bundle, ByteSize, Ending, Installed, Packages, Policy, Result, Stdin, Streams, Template,
    TierServices,
};

pub use self::base::LayerBase;
pub use self::cached::describe_layer;
pub use self::steps::{APT_SCRIPT, NPM_SCRIPT};
use self::steps::{Step, Steps};
use crate::guest::Guest;
use crate::step_runner::{StepRunner, failure};
use crate::vm::create;

/// The limits of a sandbox that builds a layer. It gets more memory if the job has more.
const STEP_TIMEOUT: Duration = Duration::from_secs(600);
const MEMORY: ByteSize = ByteSize::mib(2048);
const PIDS: u32 = 1024;

/// What an install left.
#[derive(Clone)]
pub struct Layer {
    pub disk: Part,
    pub bundle: Bundle,
}

/// Makes layers.
pub struct LayerBuilder<'a, 'b> {
    pub services: &'a TierServices,
    pub policy: &'a Policy,
    pub gateway: &'a Gateway,
    pub streams: &'a mut Streams<'b>,
}

/// Describes an install whose packages are all on the disks of `template`.
pub fn of_template(template: Template) -> Installed {
    let bundle = template.bundle.clone();
    Installed { bundle, template: Some(template), packages: Packages::default() }
}

impl LayerBuilder<'_, '_> {
    /// Runs the steps in a new sandbox, which leaves its layer in the new file `path`, and any
    /// bundle beside that. Returns the files that the gateway served, and the bundle.
    async fn build(
        &mut self,
        base: LayerBase<'_>,
        path: &Path,
        steps: Steps,
        stdin: Stdin,
    ) -> Result<(Vec<Served>, Bundle)> {
        let mut policy = Policy::default();
        policy.memory = self.policy.memory.max(MEMORY);
        policy.pids = PIDS;
        let network = self.streams.job_context.network();
        let gateway = network.installer_gateway(self.gateway);
        let authority = network.certificate_pem().to_owned();
        let sandbox = base.open(self.services, policy, create(path)?, gateway, authority).await?;

        let mut runner = StepRunner::new(self.services, sandbox, &steps.files);
        runner.stdin = stdin;
        runner.stdin.stop_recording();
        for Step { what, program } in steps.steps {
            let (ending, log) = runner.run(program, STEP_TIMEOUT).await?;
            if ending != Ending::Code(0) {
                tracing::debug!(?ending, "a step of an install failed");
                let error = match ending {
                    Ending::Code(_) => {
                        Packages::failure(&what, &log, &runner.sandbox, &self.streams.job_context)
                    }
                    other => failure(other, &what),
                };
                self.streams.write_stderr(log);
                return Err(error);
            }
        }
        let bundle = match steps.export {
            Ok(export) => export.run(&mut runner, &path.with_file_name(Bundle::FILE)).await?,
            Err(reason) => Bundle::none(reason),
        };
        let (platform, gateway) = Guest::park(runner.sandbox).await?;
        platform.child().end().await;
        Ok((gateway.served(), bundle))
    }
}
