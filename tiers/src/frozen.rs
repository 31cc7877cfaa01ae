//! A sandbox at rest, from which any number of live ones can be made.

use std::path::PathBuf;

use rung_store::Part;
use serde::{Deserialize, Serialize};

use crate::bundle::{Bundle, Purity};
use crate::{Installed, Packages, Template, TierName, template, vm};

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
    /// Its parts are the interpreter's three, then any bundle, then the template's disks.
    Wasm(Box<SavedInstall>),
    Vm(Box<vm::Saved>),
}

/// What a session in wasm will need when it climbs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedInstall {
    template: Option<template::About>,
    packages: Packages,
}

impl Kind {
    /// The kind and the parts of a wasm sandbox.
    pub(crate) fn wasm(own: &[Part; 3], installed: Option<&Installed>) -> (Self, Vec<Part>) {
        let (mut saved, mut parts) = (SavedInstall::default(), own.to_vec());
        if let Some(Installed { bundle, template, packages }) = installed {
            parts.extend(bundle.pack.clone());
            parts.extend(template.iter().flat_map(|it| &it.disks).cloned());
            saved.template = template.as_ref().map(|it| it.about.clone());
            saved.packages = packages.clone();
        }
        (Self::Wasm(saved.into()), parts)
    }
}

impl Shape {
    /// The tier that can thaw it.
    pub fn tier(&self) -> TierName {
        match self.0 {
            Kind::Wasm(_) => TierName::Wasm,
            Kind::Vm(_) => TierName::Vm,
        }
    }
}

impl Frozen {
    /// What a VM for it starts from, and what is to be installed on top of that.
    pub fn foundations(&self) -> (Option<Template>, Packages) {
        match (&self.shape.0, self.installed()) {
            (Kind::Vm(saved), _) => {
                (self.template(&saved.template, 2, Bundle::default()), Packages::default())
            }
            (_, Some(installed)) => (installed.template, installed.packages),
            (_, None) => Default::default(),
        }
    }

    /// The packages of a wasm sandbox.
    pub(crate) fn installed(&self) -> Option<Installed> {
        let Kind::Wasm(saved) = &self.shape.0 else { return None };
        let pack = Some(self.parts.get(3)?.clone());
        let bundle = Bundle { purity: Purity::Pure(Vec::new()), pack };
        let template = saved.template.as_ref().and_then(|it| self.template(it, 4, bundle.clone()));
        Some(Installed { bundle, template, packages: saved.packages.clone() })
    }

    fn template(&self, about: &template::About, from: usize, bundle: Bundle) -> Option<Template> {
        Some(Template { disks: self.parts.get(from..)?.into(), about: about.clone(), bundle })
    }
}
