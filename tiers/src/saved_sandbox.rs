//! A sandbox at rest, from which any number of live ones can be made.

use std::path::PathBuf;

use rung_store::Part;
use serde::{Deserialize, Serialize};

use crate::bundle::{Bundle, Purity};
use crate::{Installed, Job, Packages, Template, TierName, template, vm};

/// A saved sandbox.
#[derive(Debug, Clone)]
pub struct SavedSandbox {
    /// Holds its own files.
    pub folder: PathBuf,
    /// What it is.
    pub shape: Shape,
    /// The runtime that it needs, in its tier's order.
    pub parts: Vec<Part>,
}

/// What a [`SavedSandbox`] is. Paused sessions store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shape(pub(crate) Kind);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "tier", rename_all = "lowercase")]
pub(crate) enum Kind {
    /// Its parts are the interpreter's three, then any bundle, then the template's disks.
    Wasm(Box<SavedInstall>),
    Vm(Box<vm::Saved>),
    /// No sandbox. Its parts are the template's disks, and then any bundle.
    None(Box<NoSandbox>),
}

/// What a session that was stored without its sandbox needs for a new one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NoSandbox {
    last_tier: TierName,
    template: Option<(template::About, Purity)>,
    packages: Packages,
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
    /// Whether there is a sandbox to thaw.
    pub fn has_sandbox(&self) -> bool {
        !matches!(self.0, Kind::None(_))
    }

    /// The tier that can thaw it, or else the one that its session was in.
    pub fn tier(&self) -> TierName {
        match &self.0 {
            Kind::Wasm(_) => TierName::Wasm,
            Kind::Vm(_) => TierName::Vm,
            Kind::None(saved) => saved.last_tier,
        }
    }
}

impl SavedSandbox {
    /// One that has only what a new sandbox for `job` starts from.
    pub fn without_sandbox(folder: PathBuf, last_tier: TierName, job: &Job) -> Self {
        let template = job.template.as_ref();
        let parts = template.iter().flat_map(|it| it.disks.iter().chain(&it.bundle.pack));
        let saved = NoSandbox {
            last_tier,
            template: template.map(|it| (it.about.clone(), it.bundle.purity.clone())),
            packages: job.packages.clone(),
        };
        Self { folder, shape: Shape(Kind::None(saved.into())), parts: parts.cloned().collect() }
    }

    /// What a VM for it starts from, and what is to be installed on top of that.
    pub fn foundations(&self) -> (Option<Template>, Packages) {
        match (&self.shape.0, self.installed()) {
            (Kind::Vm(saved), _) => {
                (self.template(&saved.template, 2, Bundle::default()), Packages::default())
            }
            (Kind::None(saved), _) => {
                let template = saved.template.clone().map(|(about, purity)| {
                    let mut disks = self.parts.clone();
                    let pack = disks.pop_if(|_| matches!(purity, Purity::Pure(_)));
                    Template { disks, about, bundle: Bundle { purity, pack } }
                });
                (template, saved.packages.clone())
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
