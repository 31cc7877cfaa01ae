//! Where a layer is built: in a sandbox of the tier that will use it.

use std::collections::BTreeMap;
use std::fs::File;

use rung_egress::Gateway;
use rung_tiers::{
    Blueprint, ByteSize, Doing, Packages, Policy, Result, Sandbox, TierServices, block_in_place,
};
use rung_wire::Setup;

use super::export::Export;
use crate::hosted::{Archive, Launcher};
use crate::vm::{Machine, ReadyMachine, Spec};

const DISK: ByteSize = ByteSize::mib(16 << 10);
/// Outside a VM, the disk is the host's memory.
const DISK_IN_MEMORY: ByteSize = ByteSize::mib(8 << 10);

/// What a layer goes on top of.
#[derive(Clone, Copy)]
pub enum LayerBase<'a> {
    /// The layer is the machine's scratch disk.
    Vm(&'a Spec),
    /// The layer is an archive, which the agent writes when it is parked.
    Hosted(&'a Launcher),
}

impl<'a> LayerBase<'a> {
    /// Names all that is below the layer.
    pub(super) fn foundations(self) -> Vec<&'a str> {
        match self {
            Self::Vm(spec) => spec.template.disks.iter().map(|disk| disk.id()).collect(),
            Self::Hosted(launcher) => vec![launcher.backend().as_str(), launcher.tree.id()],
        }
    }

    /// Returns what to copy out once `packages` are installed here, or why nothing can be.
    pub(super) fn export(self, packages: &Packages) -> std::result::Result<Export, String> {
        match self {
            Self::Vm(Spec { template, .. }) => match template.linux_only_reason() {
                Some(reason) => Err(reason.into()),
                None => Export::of(&template.info.blueprint, packages),
            },
            Self::Hosted(_) => Export::of(&Blueprint::default(), packages),
        }
    }

    /// Opens a sandbox that leaves its layer in the empty file `layer`.
    pub(super) async fn open(
        self,
        services: &TierServices,
        mut policy: Policy,
        layer: File,
        gateway: Gateway,
        authority: String,
    ) -> Result<Sandbox> {
        match self {
            Self::Vm(spec) => {
                let memory_mib = rung_image::machine_memory(policy.memory.0) >> 20;
                let spec = Spec { memory_mib, ..spec.clone() };
                block_in_place(|| layer.set_len(DISK.0)).doing("size the layer's disk")?;
                let machine =
                    ReadyMachine::greet(Machine::boot(services, &spec, layer).await?).await?;
                let setup = Setup { authority, ..policy.setup(&spec.template.info.env) };
                machine.open(gateway, Some(setup)).await
            }
            Self::Hosted(launcher) => {
                policy.disk = DISK_IN_MEMORY;
                let setup = Setup { authority, ..policy.setup(&BTreeMap::new()) };
                launcher.open(services, &policy, Archive::Write(layer), gateway, setup).await
            }
        }
    }
}
