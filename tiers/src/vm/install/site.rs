//! Where a layer is built: in a sandbox of the tier that will use it.

use std::collections::BTreeMap;
use std::fs::File;

use rung_egress::Gateway;

use super::export::Export;
use crate::error::Doing;
use crate::native::{Archive, Launcher};
use crate::vm::guest::Greeted;
use crate::vm::machine::Machine;
use crate::vm::spec::Spec;
use crate::{ByteSize, Context, Packages, Policy, Result, Sandbox};

const DISK: ByteSize = ByteSize::mib(16 << 10);
/// Outside a VM, the disk is the host's memory.
const DISK_IN_MEMORY: ByteSize = ByteSize::mib(8 << 10);

/// What a layer goes on top of.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    /// The layer is the machine's scratch disk.
    Vm(&'a Spec),
    /// The layer is an archive, which the agent writes when it is parked.
    Native(&'a Launcher),
}

impl<'a> Site<'a> {
    /// Names all that is below the layer.
    pub(super) fn foundations(self) -> Vec<&'a str> {
        match self {
            Self::Vm(spec) => spec.template.disks.iter().map(|disk| disk.id()).collect(),
            Self::Native(launcher) => vec![launcher.backend().as_str(), launcher.tree.id()],
        }
    }

    /// What to copy out once `packages` are installed here, or why nothing can be.
    pub(super) fn export(self, packages: &Packages) -> std::result::Result<Export, String> {
        match self {
            Self::Vm(Spec { template, .. }) => match template.beyond_wasm() {
                Some(reason) => Err(reason.into()),
                None => Export::of(&template.about.blueprint, packages),
            },
            Self::Native(_) => Export::of(&Default::default(), packages),
        }
    }

    /// A sandbox that leaves its layer in the empty file `layer`.
    pub(super) async fn open(
        self,
        context: &Context,
        policy: Policy,
        layer: File,
        gateway: Gateway,
    ) -> Result<Sandbox> {
        match self {
            Self::Vm(spec) => {
                let memory_mib = rung_image::machine_memory(policy.memory.0) >> 20;
                let spec = Spec { memory_mib, ..spec.clone() };
                layer.set_len(DISK.0).doing("size the layer's disk")?;
                let machine = Greeted::new(Machine::boot(context, &spec, layer).await?).await?;
                machine.open(gateway, Some(policy.setup(&spec.template.about.env))).await
            }
            Self::Native(launcher) => {
                let policy = Policy { disk: DISK_IN_MEMORY, ..policy };
                let setup = policy.setup(&BTreeMap::new());
                launcher.open(context, &policy, Archive::Write(layer), gateway, setup).await
            }
        }
    }
}
