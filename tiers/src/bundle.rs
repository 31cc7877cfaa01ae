//! Bundles: the pure Python of an install, copied out for the wasm tier.

use rung_store::Part;
use serde::{Deserialize, Serialize};

use crate::{Packages, Template};

/// What is stored about an install.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Purity {
    /// It has a bundle, which needs these native packages of the image.
    Pure(Vec<String>),
    /// Why it has none.
    Native(String),
}

impl Default for Purity {
    fn default() -> Self {
        Self::Native("a template needs a VM".into())
    }
}

/// What the wasm tier can have of an install.
#[derive(Debug, Clone, Default)]
pub(crate) struct Bundle {
    pub purity: Purity,
    /// A pack of the files, if they are pure.
    pub pack: Option<Part>,
}

impl Bundle {
    /// Its file's name.
    pub const FILE: &str = "bundle";

    pub fn none(reason: String) -> Self {
        Self { purity: Purity::Native(reason), pack: None }
    }

    /// Its pack, for an interpreter that has these native packages; or why that will not do.
    pub fn pack_for(&self, provided: &[&str]) -> Result<&Part, String> {
        match &self.purity {
            Purity::Native(reason) => Err(reason.clone()),
            Purity::Pure(needs) => match needs.iter().find(|it| !provided.contains(&it.as_str())) {
                Some(package) => Err(format!("{package}, for pip, has native code")),
                None => self.pack.as_ref().ok_or_else(|| "the packages need a VM".into()),
            },
        }
    }
}

/// A job's packages and template, installed.
#[derive(Debug, Clone)]
pub struct Installed {
    pub(crate) bundle: Bundle,
    /// What a VM would start from, the packages included.
    pub(crate) template: Option<Template>,
    /// What would have to be installed on top of that.
    pub(crate) packages: Packages,
}

impl Installed {
    pub(crate) fn preload(&self) -> &[String] {
        self.template.as_ref().map_or(&[], |template| &template.about.blueprint.preload)
    }
}
