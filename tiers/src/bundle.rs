//! Whether a job needs an install, and bundles: the pure Python of one, copied out for a tier that
//! has no disks.

use rung_store::Part;
use serde::{Deserialize, Serialize};

use crate::{JobSettings, Need, Packages, Template, UnmetNeed};

/// Whether an install has a bundle. Layers, templates and paused sessions store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purity {
    /// The install has a bundle, which needs these native packages of the image.
    Pure(Vec<String>),
    /// The install has no bundle, for this reason.
    Native(String),
}

impl Default for Purity {
    fn default() -> Self {
        Self::Native("a template needs a VM".into())
    }
}

/// The part of an install that the wasm tier can use.
#[derive(Debug, Clone, Default)]
pub struct Bundle {
    /// Whether the installed files are pure Python.
    pub purity: Purity,
    /// A pack of the files, if they are pure.
    pub pack: Option<Part>,
}

impl Bundle {
    /// The name of the pack's file.
    pub const FILE: &str = "bundle";

    /// Describes an install that has no bundle, for `reason`.
    pub fn none(reason: String) -> Self {
        Self { purity: Purity::Native(reason), pack: None }
    }

    /// Returns the pack, for an interpreter whose native packages `is_provided` knows; or else what
    /// the install needs beyond that interpreter.
    pub fn pack_for(&self, is_provided: impl Fn(&str) -> bool) -> Result<&Part, UnmetNeed> {
        let needed = match &self.purity {
            Purity::Native(reason) => return Err(UnmetNeed::new(Need::NativeModule, reason)),
            Purity::Pure(needed) => needed,
        };
        if let Some(package) = needed.iter().find(|package| !is_provided(package)) {
            let reason = format!("{package}, for pip, has native code");
            return Err(UnmetNeed::new(Need::Package(package.clone()), reason));
        }
        self.pack.as_ref().ok_or_else(|| UnmetNeed::new(Need::Other, "the packages need a VM"))
    }
}

/// A job's packages and template, installed.
#[derive(Debug, Clone)]
pub struct Installed {
    /// The part of the install that the wasm tier can use.
    pub bundle: Bundle,
    /// What a VM would start from, the packages included.
    pub template: Option<Template>,
    /// What would have to be installed on top of `template`.
    pub packages: Packages,
}

impl Installed {
    /// Returns the Python modules that are imported before a job arrives.
    pub fn preload(&self) -> &[String] {
        self.template.as_ref().map_or(&[], |template| &template.info.blueprint.preload)
    }
}

impl JobSettings {
    /// Whether the job declares packages that its sandboxes do not have already.
    pub fn needs_install(&self) -> bool {
        let packages = &self.packages;
        // A template's disks may hold any versions.
        let is_satisfied = || {
            self.template.is_none()
                && packages.are_pips()
                && rung_environment::satisfies(&packages.pip, &packages.constraints)
        };
        !packages.is_empty() && !is_satisfied()
    }
}
