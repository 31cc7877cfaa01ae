//! Named templates: a VM's disks with packages and set-up in place, kept in the data folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rung_store::{Check, Data, Draft, Part, Slot};
use serde::{Deserialize, Serialize};

use crate::bundle::{Bundle, Purity};
use crate::{Packages, Result};

/// What a template is made of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Blueprint {
    /// An OCI image layout or a `docker save` archive to start from, in place of rung's Debian.
    pub base: Option<PathBuf>,
    /// What is installed.
    pub packages: Packages,
    /// Shell commands that are run after that, as root.
    pub setup: Vec<String>,
    /// The Python modules that are imported before a job arrives.
    pub preload: Vec<String>,
}

/// What a VM starts from.
#[derive(Debug, Clone)]
pub struct Template {
    /// The root image, then each layer.
    pub(crate) disks: Vec<Part>,
    pub(crate) about: About,
    pub(crate) bundle: Bundle,
}

/// What a named one is sealed with. Its parts are the disks, and then any bundle.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    about: About,
    #[serde(default)]
    purity: Purity,
}

/// What is stored with the disks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct About {
    pub blueprint: Blueprint,
    /// The base image's variables.
    pub env: BTreeMap<String, String>,
}

impl Template {
    /// The one that is stored under `name`.
    pub fn open(data: &Data, name: &str) -> Result<Self> {
        let (Stored { about, purity }, mut disks) = data.open(Data::TEMPLATE, name)?;
        let pack = disks.pop_if(|_| matches!(purity, Purity::Pure(_)));
        Ok(Self { disks, about, bundle: Bundle { purity, pack } })
    }

    /// Stores it with all its disks, the new ones of which are in the slot's `draft`.
    pub fn store(&self, slot: &Slot, draft: Draft) -> Result<()> {
        let stored = Stored { about: self.about.clone(), purity: self.bundle.purity.clone() };
        let parts: Vec<_> = self.disks.iter().chain(&self.bundle.pack).cloned().collect();
        Ok(slot.store(draft, &stored, &parts)?)
    }

    /// Why none of its jobs can start in wasm, if that is so.
    pub fn beyond_wasm(&self) -> Option<&str> {
        match &self.bundle.purity {
            Purity::Pure(_) => None,
            Purity::Native(reason) => Some(reason),
        }
    }

    /// Whether its disks are the image's own, so that a tier without disks can do as it says.
    pub(crate) fn only_preloads(&self) -> bool {
        let Blueprint { base, packages, setup, .. } = &self.about.blueprint;
        base.is_none() && packages.is_empty() && setup.is_empty()
    }

    /// What the one under `name` was made of.
    pub fn blueprint_of(data: &Data, name: &str) -> Result<Blueprint> {
        let about: About =
            Data::TEMPLATE.unseal(&data.folder(Data::TEMPLATE, name)?, Check::Seal)?;
        Ok(about.blueprint)
    }
}
