//! A sandbox at rest, from which any number of live ones can be made.

use std::path::PathBuf;

use rung_store::Part;
use serde::{Deserialize, Serialize};

use crate::{Template, TierName, vm};

/// A saved sandbox.
#[derive(Debug, Clone)]
pub struct Frozen {
    /// Holds its own files.
    pub folder: PathBuf,
    /// What it is.
    pub shape: Shape,
    /// The runtime that it needs, in its tier's order.
    pub parts: Vec<Part>,
}

/// What a [`Frozen`] is. Paused sessions store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shape(pub(crate) Kind);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "tier", rename_all = "lowercase")]
pub(crate) enum Kind {
    Wasm,
    Vm(Box<vm::Saved>),
}

impl Shape {
    /// The tier that can thaw it.
    pub fn tier(&self) -> TierName {
        match self.0 {
            Kind::Wasm => TierName::Wasm,
            Kind::Vm(_) => TierName::Vm,
        }
    }
}

impl Frozen {
    /// What a VM started from, with its packages, for starting another like it.
    pub fn template(&self) -> Option<Template> {
        let Kind::Vm(saved) = &self.shape.0 else { return None };
        Some(Template { disks: self.parts.get(2..)?.into(), about: saved.template.clone() })
    }
}
