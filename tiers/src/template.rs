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
    /// Shell commands that are run as root, after the install.
    pub setup: Vec<String>,
    /// The Python modules that are imported before a job arrives.
    pub preload: Vec<String>,
}

/// The disks that a VM starts from.
#[derive(Debug, Clone)]
pub struct Template {
    /// The root image, then each layer.
    pub disks: Vec<Part>,
    /// What the disks were made of.
    pub info: TemplateInfo,
    /// The part of the installed packages that the wasm tier can use.
    pub bundle: Bundle,
}

/// What a named template is sealed with.
#[derive(Serialize, Deserialize)]
struct StoredTemplate {
    #[serde(flatten)]
    info: TemplateInfo,
    #[serde(default)]
    purity: Purity,
}

/// What is stored with a template's disks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TemplateInfo {
    /// What the template was made of.
    pub blueprint: Blueprint,
    /// The base image's environment variables.
    pub env: BTreeMap<String, String>,
}

impl Template {
    /// Opens the template that is stored under `name`. This blocks.
    pub fn open(data: &Data, name: &str) -> Result<Self> {
        let (StoredTemplate { info, purity }, parts) = data.open(Data::TEMPLATE, name)?;
        Ok(Self::from_parts(info, purity, parts))
    }

    /// Stores the template with all its disks, the new ones of which are in the slot's `draft`.
    pub fn store(&self, slot: &Slot, draft: Draft) -> Result<()> {
        let stored = StoredTemplate { info: self.info.clone(), purity: self.bundle.purity.clone() };
        Ok(slot.store(draft, &stored, &self.parts())?)
    }

    /// Returns the template's files in their stored order: the disks, and then any bundle.
    pub(crate) fn parts(&self) -> Vec<Part> {
        self.disks.iter().chain(&self.bundle.pack).cloned().collect()
    }

    /// Puts a template together from its stored [`parts`](Self::parts).
    pub(crate) fn from_parts(info: TemplateInfo, purity: Purity, mut parts: Vec<Part>) -> Self {
        let pack = parts.pop_if(|_| matches!(purity, Purity::Pure(_)));
        Self { disks: parts, info, bundle: Bundle { purity, pack } }
    }

    /// Returns why the template's jobs can run only on Linux, if that is so.
    pub fn linux_only_reason(&self) -> Option<&str> {
        match &self.bundle.purity {
            Purity::Pure(_) => None,
            Purity::Native(reason) => Some(reason),
        }
    }

    /// Whether the disks are the image's own, so that a tier without disks can use the template.
    pub fn only_preloads(&self) -> bool {
        let Blueprint { base, packages, setup, .. } = &self.info.blueprint;
        base.is_none() && packages.is_empty() && setup.is_empty()
    }

    /// Returns what the template that is stored under `name` was made of. This blocks.
    pub fn blueprint_of(data: &Data, name: &str) -> Result<Blueprint> {
        let info: TemplateInfo =
            Data::TEMPLATE.unseal(&data.folder(Data::TEMPLATE, name)?, Check::Seal)?;
        Ok(info.blueprint)
    }
}
