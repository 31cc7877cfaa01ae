//! The shell of one cache: whether it has been built, building it, and opening it.
//!
//! Nothing is remembered of its absence, so a server notices a shell that another process builds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rung_store::{Progress, Silent, Store};
use rung_tiers::{Result, TierServices, block_in_place};
use rung_wasm_recipes::shell::ShellPrograms;
use rung_wasm_recipes::shell::system::SystemTree;
use rung_wasm_recipes::{BuiltRuntime, Engine, RuntimeKey};

use super::MappedShell;
use crate::{KernelNames, RootDisk};

/// How often a shell that was opened before the image was built looks for that.
const IMAGE_INTERVAL: Duration = Duration::from_secs(5);

/// bash and the GNU tools for wasm. Clones share their open files. The methods that are not `async`
/// block on the disk.
#[derive(Clone)]
pub struct Shell {
    services: TierServices,
    find_root: RootDisk,
    find_kernel: KernelNames,
    javascript: Arc<RuntimeKey>,
    opened: Arc<Mutex<Option<Opened>>>,
}

struct Opened {
    shell: Arc<MappedShell>,
    /// When the image was last found missing. Without it, the shell knows only its own programs, and
    /// climbs for any other name.
    image_missed: Option<Instant>,
}

impl Shell {
    /// Reads nothing yet.
    pub fn new(services: &TierServices, find_root: RootDisk, find_kernel: KernelNames) -> Self {
        let javascript = RuntimeKey::plain(Engine::JavaScript).into();
        Self {
            services: services.clone(),
            find_root,
            find_kernel,
            javascript,
            opened: Arc::default(),
        }
    }

    /// Whether the programs have been built, or have come with this release of rung.
    pub fn is_built(&self) -> bool {
        let is_open = self.opened.lock().is_some();
        is_open || block_in_place(|| ShellPrograms::needs_no_build(&self.services.store))
    }

    /// Whether the programs, and the JavaScript that stands for `node`, can be opened with no build.
    pub fn is_ready(&self) -> bool {
        self.find().is_some()
    }

    /// Returns roughly how long the programs would take to build on this host.
    pub fn time_to_build(&self) -> Duration {
        ShellPrograms::time_to_build(&self.services.store)
    }

    /// Builds the tree of system files that commands see while there is no Linux image.
    pub async fn build_base(&self) -> Result<()> {
        self.services.build(SystemTree::prepare).await
    }

    /// Returns the open shell, which is built first if need be. A build that is cut short keeps each
    /// finished package.
    pub(crate) async fn ensure(&self) -> Result<Arc<MappedShell>> {
        if let Some(shell) = self.current() {
            return Ok(shell);
        }
        let this = self.clone();
        let build = move |store: &Store, progress: &dyn Progress| {
            // A job that has nothing else to wait for does without that tree.
            if !ShellPrograms::needs_no_build(store) {
                SystemTree::prepare(store, progress)?;
            }
            let programs = ShellPrograms::ensure(store, progress)?;
            this.open(&programs, &this.javascript.ensure(store, progress)?)
        };
        self.services.build(build).await
    }

    /// Returns the open shell, unless any of it would have to be built. One that cannot be opened takes
    /// nothing from the jobs that can climb.
    pub(crate) fn find(&self) -> Option<Arc<MappedShell>> {
        let unpack = || -> rung_store::Result<_> {
            let TierServices { store, progress, .. } = &self.services;
            let Some(programs) = ShellPrograms::unpack(store, &**progress)? else {
                return Ok(None);
            };
            let javascript = self.javascript.unpack(store, &**progress)?;
            javascript.map(|javascript| self.open(&programs, &javascript)).transpose()
        };
        self.current().or_else(|| {
            let opened = block_in_place(unpack);
            opened.inspect_err(|error| tracing::warn!(%error, "cannot open the shell")).ok()?
        })
    }

    /// Returns the names of the cache entries that the shell is built in.
    pub(crate) fn cache_entries(&self) -> Result<Vec<String>> {
        let mut names = ShellPrograms::cache_entries()?;
        names.extend(SystemTree::cache_entries((self.find_root)(&self.services.store).as_deref())?);
        Ok(names)
    }

    /// Returns the shell that is open, unless the image has been built since.
    fn current(&self) -> Option<Arc<MappedShell>> {
        let mut slot = self.opened.lock();
        let opened = slot.as_mut()?;
        let shell = opened.shell.clone();
        if opened.image_missed.is_none_or(|missed| missed.elapsed() < IMAGE_INTERVAL) {
            return Some(shell);
        }
        opened.image_missed = Some(Instant::now());
        drop(slot);
        block_in_place(|| (self.find_root)(&self.services.store)).is_none().then_some(shell)
    }

    fn open(
        &self,
        programs: &ShellPrograms,
        javascript: &BuiltRuntime,
    ) -> rung_store::Result<Arc<MappedShell>> {
        let store = &self.services.store;
        let image = (self.find_root)(store);
        // This takes only a moment, and comes with whichever job is the first after the image's build.
        let system = SystemTree::ensure(store, &Silent, image.as_deref())?;
        let shell =
            Arc::new(MappedShell::open(programs, &system, javascript, (self.find_kernel)(store))?);
        let image_missed = image.is_none().then(Instant::now);
        *self.opened.lock() = Some(Opened { shell: shell.clone(), image_missed });
        Ok(shell)
    }
}
