//! The image as folders, for the tiers that have no kernel of their own to mount it with.

use std::path::{Path, PathBuf};
use std::process::Command;

use rung_store::{Build, Part, Progress, Recipe, Result, Store};

use crate::initramfs::EMBEDDED;
use crate::{root, runsc, spare_ipython};

const UNPACK: &str = include_str!("unpack.sh");
const COMPILE: &str = include_str!("compile.sh");

/// The root image's files, and rung's own beside them.
#[derive(Debug, Clone)]
pub struct Tree {
    key: String,
    root: PathBuf,
    agent: PathBuf,
}

impl Tree {
    /// The cached tree, whose missing parts are built first and given to `owner`, if there is one.
    pub fn ensure(store: &Store, progress: &dyn Progress, owner: Option<u32>) -> Result<Self> {
        let image = root::ensure(store, progress)?;
        let [for_root, for_agent] = recipes(&image)?;
        let root = store.ensure(&for_root, progress, |build| {
            run(build, "unpacking the root image", UNPACK, &image, owner)
        })?;
        let agent = store.ensure(&for_agent, progress, |build| {
            for (name, _, bytes) in EMBEDDED {
                let folder = if *name == "init" { "agent" } else { "agent/files" };
                build.write(build.out().join(folder).join(name), bytes)?;
            }
            let ipython = spare_ipython::make(build, store, progress)?;
            build.write(build.out().join("agent/files").join(spare_ipython::PATH), ipython)?;
            // No snapshot has the runner loaded, so every job would compile it again.
            run(build, "compiling the cell runner", COMPILE, &root.join("root"), owner)
        })?;
        Ok(Self::at(&for_root, &root, &agent))
    }

    /// The cached tree, if every part of it has been built.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        let Some(image) = root::find(store)? else { return Ok(None) };
        let [for_root, for_agent] = recipes(&image)?;
        let found = store.find(&for_root)?.zip(store.find(&for_agent)?);
        Ok(found.map(|(root, agent)| Self::at(&for_root, &root, &agent)))
    }

    /// The names of the cache entries that this rung builds it in, and that of gVisor.
    pub fn entries(store: &Store) -> Result<Vec<String>> {
        let recipes = root::find(store)?.as_deref().map(recipes).transpose()?;
        Ok(recipes
            .into_iter()
            .flatten()
            .chain([runsc::recipe()])
            .map(|recipe| recipe.key())
            .collect())
    }

    /// Tells its root from that of every other image.
    pub fn id(&self) -> &str {
        &self.key
    }

    /// The root image's files, which all have one owner.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder with the agent as `init`, and what belongs on top of the root under `files`.
    pub fn agent(&self) -> &Path {
        &self.agent
    }

    fn at(for_root: &Recipe, root: &Path, agent: &Path) -> Self {
        Self { key: for_root.key(), root: root.join("root"), agent: agent.join("agent") }
    }
}

fn recipes(image: &Path) -> Result<[Recipe; 2]> {
    let root = Recipe::new("tree", "the image's files", 2800).input(UNPACK);
    let root = root.input(Part::open(image)?.id());
    let agent = Recipe::new("agent", "the agent's files", 16).input(COMPILE);
    let agent = agent.input(env!("EMBEDDED_DIGEST")).input(root.key());
    Ok([root, spare_ipython::with_inputs(agent)])
}

fn run(build: &Build<'_>, step: &str, script: &str, from: &Path, owner: Option<u32>) -> Result<()> {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).args([from, build.out()]);
    command.arg(owner.map(|id| id.to_string()).unwrap_or_default());
    build.run(step, command.env_clear().env("PATH", root::PATH))
}
