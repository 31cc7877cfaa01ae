//! A sandbox at rest, from which any number of live ones can be restored.

use std::path::PathBuf;

use rung_store::Part;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Doing, Error, JobSettings, Packages, Purity, Result, Template, TemplateInfo, TierName,
};

/// A saved sandbox. Only the tier that saved it can read its files and its description.
#[derive(Debug, Clone)]
pub struct SavedSandbox {
    /// The folder that holds the sandbox's own files.
    pub folder: PathBuf,
    /// What the sandbox is.
    pub description: SavedDescription,
    /// The shared files that the sandbox needs, such as a kernel or an interpreter.
    pub parts: Vec<Part>,
}

/// Says which tier saved a sandbox, with that tier's own fields. Paused sessions store it as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "tier", rename_all = "lowercase")]
pub enum SavedDescription {
    /// The session was paused without a sandbox.
    None(Box<NoSandbox>),
    /// A tier has saved a sandbox.
    #[serde(untagged)]
    Tier(TierDescription),
}

/// What a tier stores about a sandbox that it has saved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TierDescription {
    tier: TierName,
    /// The name of each part, in their order. Older records have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part_names: Option<Vec<String>>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

/// What a session that was paused without its sandbox needs for a new one. Its parts are the
/// template's disks, and then any bundle.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NoSandbox {
    last_tier: TierName,
    template: Option<(TemplateInfo, Purity)>,
    packages: Packages,
}

/// What a new Linux sandbox for a paused session starts from.
#[derive(Debug, Clone, Default)]
pub struct Foundations {
    /// The disks that it starts from, if they are not rung's own image.
    pub template: Option<Template>,
    /// What must be installed on top of those.
    pub packages: Packages,
}

/// The parts of a saved sandbox, in order. Several may share a name.
#[derive(Debug, Clone, Default)]
pub struct NamedParts(Vec<(String, Part)>);

impl NamedParts {
    /// Adds a part at the end.
    pub fn push(&mut self, name: &str, part: Part) {
        self.0.push((name.into(), part));
    }

    /// Returns the first part that has `name`.
    pub fn get(&self, name: &str) -> Option<&Part> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, part)| part)
    }

    /// Returns the first part that has `name`, or an error if there is none.
    pub fn require(&self, name: &str) -> Result<Part> {
        let missing = || Error::failed(format!("the saved sandbox has no {name}"));
        self.get(name).cloned().ok_or_else(missing)
    }

    /// Returns every part that has `name`.
    pub fn all(&self, name: &str) -> Vec<Part> {
        self.0.iter().filter(|(own, _)| own == name).map(|(_, part)| part.clone()).collect()
    }
}

impl SavedDescription {
    /// Whether there is a sandbox to restore.
    pub fn has_sandbox(&self) -> bool {
        matches!(self, Self::Tier(_))
    }

    /// Returns the tier that can restore the sandbox, or else the one that its session was last on.
    pub fn tier(&self) -> TierName {
        match self {
            Self::None(saved) => saved.last_tier,
            Self::Tier(saved) => saved.tier,
        }
    }

    /// Reads the fields that the tier stored.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let Self::Tier(saved) = self else {
            return Err(Error::failed("the session was paused without its sandbox"));
        };
        T::deserialize(&saved.fields).doing("read the saved sandbox's description")
    }
}

impl SavedSandbox {
    /// Describes a sandbox that `tier` has saved in `folder`. `fields` must serialise as a map.
    pub fn new(
        folder: impl Into<PathBuf>,
        tier: TierName,
        fields: &impl Serialize,
        parts: NamedParts,
    ) -> Result<Self> {
        let fields = serde_json::to_value(fields).and_then(serde_json::from_value);
        let fields = fields.doing("describe the saved sandbox")?;
        let (names, parts) = parts.0.into_iter().unzip();
        let description = TierDescription { tier, part_names: Some(names), fields };
        Ok(Self { folder: folder.into(), description: SavedDescription::Tier(description), parts })
    }

    /// Describes only what a new sandbox for `settings` starts from.
    pub fn without_sandbox(folder: PathBuf, last_tier: TierName, settings: &JobSettings) -> Self {
        let template = settings.template.as_ref();
        let saved = NoSandbox {
            last_tier,
            template: template
                .map(|template| (template.info.clone(), template.bundle.purity.clone())),
            packages: settings.packages.clone(),
        };
        let parts = template.map(Template::parts).unwrap_or_default();
        Self { folder, description: SavedDescription::None(saved.into()), parts }
    }

    /// Returns the parts with their names. If no names were stored, the parts get those in `unnamed`
    /// in order, and the last of these goes to all that are left.
    pub fn named_parts(&self, unnamed: &[&str]) -> NamedParts {
        let parts = self.parts.iter().cloned();
        if let SavedDescription::Tier(TierDescription { part_names: Some(names), .. }) =
            &self.description
        {
            return NamedParts(names.iter().cloned().zip(parts).collect());
        }
        let names = unnamed.iter().chain(unnamed.last().into_iter().cycle());
        NamedParts(names.map(|name| (*name).to_owned()).zip(parts).collect())
    }

    /// Returns the foundations of a session that was paused without its sandbox. For any other,
    /// ask [`Tier::foundations`](crate::Tier::foundations).
    pub fn own_foundations(&self) -> Option<Foundations> {
        let SavedDescription::None(saved) = &self.description else { return None };
        let NoSandbox { template, packages, .. } = NoSandbox::clone(saved);
        let template =
            template.map(|(info, purity)| Template::from_parts(info, purity, self.parts.clone()));
        Some(Foundations { template, packages })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_description_is_read_and_written_as_it_was() {
        let packages = json!({"apt": [], "pip": ["six"], "constraints": [], "npm": []});
        for (stored, tier, has_sandbox) in [
            (json!({"tier": "wasm"}), TierName::Wasm, true),
            (json!({"tier": "vm", "cpus": 2, "part_names": ["kernel"]}), TierName::Vm, true),
            (
                json!({"tier": "none", "last_tier": "gvisor", "template": null, "packages": packages}),
                TierName::Gvisor,
                false,
            ),
        ] {
            let description: SavedDescription = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!((description.tier(), description.has_sandbox()), (tier, has_sandbox));
            assert_eq!(json!(description), stored);
        }
    }

    #[test]
    fn parts_that_were_stored_without_names_are_named_by_their_order() {
        let folder = tempfile::tempdir().unwrap();
        let parts = ["a", "b", "c"].map(|name| {
            std::fs::write(folder.path().join(name), name).unwrap();
            Part::open(folder.path().join(name)).unwrap()
        });
        let description = serde_json::from_value(json!({"tier": "vm"})).unwrap();
        let saved = SavedSandbox { folder: PathBuf::new(), description, parts: parts.into() };
        let parts = saved.named_parts(&["kernel", "disk"]);
        assert!(parts.require("kernel").unwrap().path().ends_with("a"));
        assert_eq!(parts.all("disk").len(), 2);

        let saved = SavedSandbox::new("", TierName::Vm, &json!({"cpus": 2}), parts).unwrap();
        assert_eq!(saved.named_parts(&["other"]).all("disk").len(), 2);
        assert_eq!(saved.description.read::<Value>().unwrap(), json!({"cpus": 2}));
    }
}
