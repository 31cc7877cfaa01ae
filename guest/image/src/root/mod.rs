//! The guest's root: Debian and the Python environment, as a read-only ext4 image.

mod debian_builds;
mod numpy_hook;
mod privilege;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rung_environment::{Kind, MODIFIED_AT, Package, SITE_PACKAGES, pure};
use rung_store::{
    Build, Debian, Error, PathContext, Progress, Recipe, Registries, Result, SUITE, Store,
};
use rung_wire::layout;

pub(crate) use self::privilege::PATH;
use self::privilege::Privilege;

const IMAGE: &str = "root.img";
/// A file beside the image, if no mirror of Debian's security updates could be reached.
const WITHOUT_UPDATES: &str = "without-security-updates";

/// What is installed on top of Debian's essential packages and apt.
const PACKAGES: &[&str] = &[
    "bash",
    "bc",
    "bzip2",
    "ca-certificates",
    "curl",
    "e2fsprogs",
    "file",
    "fonts-dejavu-core",
    "fonts-lohit-deva",
    "fonts-tlwg-loma-otf",
    "fonts-wqy-microhei",
    "g++",
    "git",
    "jq",
    "less",
    "libfreetype6",
    "libxslt1.1",
    "locales",
    "make",
    "nodejs",
    "npm",
    "patch",
    "pkgconf",
    "procps",
    "python-is-python3",
    "python3",
    "python3-dev",
    "python3-gdbm",
    "python3-tk",
    "python3-venv",
    "ripgrep",
    "sqlite3",
    "sudo",
    "tree",
    "tzdata",
    "tzdata-legacy",
    "unzip",
    "wget",
    "xxd",
    "xz-utils",
    "zip",
];

/// When the root image was built, and so how old its packages are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageAge {
    /// When its packages were taken from Debian.
    pub built: SystemTime,
    /// Whether it has the security updates of that day.
    pub has_security_updates: bool,
}

impl ImageAge {
    /// Returns the age of the cached root image, if there is one.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        let Some(image) = find(store)? else { return Ok(None) };
        let built = image.metadata().and_then(|file| file.modified()).at("read", &image)?;
        let has_security_updates = !image.with_file_name(WITHOUT_UPDATES).exists();
        Ok(Some(Self { built, has_security_updates }))
    }
}

pub(crate) fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    let make = |build: &Build<'_>| make(build, || pure::ensure(store, progress));
    let entry = store.ensure(&recipe(), progress, make)?;
    // The image's installers keep their default addresses, by which the gateway must know them.
    Registries::ensure(store, progress)?;
    Ok(entry.join(IMAGE))
}

pub(crate) fn find(store: &Store) -> Result<Option<PathBuf>> {
    let found = store.find(&recipe())?.zip(store.find(&Registries::recipe())?);
    Ok(found.map(|(entry, _)| entry.join(IMAGE)))
}

pub(crate) fn recipe() -> Recipe {
    let recipe = Recipe::new("root", "the guest's root image", 4500).input(pure::recipe().key());
    let recipe = rung_environment::with_inputs(recipe, &native_packages());
    let recipe = debian_builds::with_inputs(recipe).input(numpy_hook::HOOK);
    inputs().iter().fold(recipe, |recipe, (_, text)| recipe.input(text))
}

fn native_packages() -> Vec<&'static Package> {
    rung_environment::packages().iter().filter(|package| package.kind() == Kind::Native).collect()
}

/// The files that `build.sh` reads and that are the same on every host.
fn inputs() -> [(&'static str, String); 15] {
    let settings = [
        ("SUITE", SUITE),
        ("PACKAGES", &PACKAGES.join(",")),
        ("GUEST_NAME", layout::HOSTNAME),
        ("USER_NAME", layout::USER),
        ("USER_ID", &layout::USER_ID.to_string()),
        ("USER_HOME", layout::HOME),
        ("WORKSPACE", layout::WORKSPACE),
        ("SITE_PACKAGES", SITE_PACKAGES),
    ]
    .map(|(name, value)| format!("{name}={value}\n"));
    let gateway = format!("http://127.0.0.1:{}", layout::GATEWAY_PORT);
    let index = format!("{gateway}{}", layout::PYTHON_INDEX_PATH);
    let fill = |template: &str| {
        let values = [
            ("@GATEWAY@", gateway.as_str()),
            ("@INDEX_URL@", &index),
            ("@NPM_PROXY@", layout::NPM_PROXY),
            ("@CERTIFICATES@", layout::CERTIFICATES),
            ("@SUITE@", SUITE),
            ("@USER@", layout::USER),
        ];
        values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
    };
    [
        ("settings", settings.concat()),
        ("build.sh", include_str!("build.sh").into()),
        ("devices.sh", include_str!("devices.sh").into()),
        ("environment.sh", include_str!("environment.sh").into()),
        ("configure.sh", include_str!("configure.sh").into()),
        ("dpkg.cfg", include_str!("dpkg.cfg").into()),
        ("font_list.py", include_str!("font_list.py").into()),
        ("gitconfig", include_str!("gitconfig").into()),
        ("guest-apt.conf", include_str!("guest-apt.conf").into()),
        ("guest-sources.list", fill(include_str!("guest-sources.list"))),
        ("matplotlibrc", include_str!("matplotlibrc").into()),
        ("npmrc", fill(include_str!("npmrc"))),
        ("pip.conf", fill(include_str!("pip.conf"))),
        ("sudoers", fill(include_str!("sudoers"))),
        ("uv.toml", include_str!("uv.toml").into()),
    ]
}

fn make(build: &Build<'_>, pure_packages: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    build.require("mmdebstrap", "mmdebstrap")?;
    if !std::env::split_paths(privilege::PATH).any(|folder| folder.join("debugfs").is_file()) {
        return Err(Error::MissingTool { program: "debugfs".into(), package: "e2fsprogs".into() });
    }
    let privilege = Privilege::find(build)?;
    let debian = Debian::open(build, false)?;
    if !debian.has_security_updates() {
        build.write(build.out().join(WITHOUT_UPDATES), "")?;
    }
    install_environment(build, &debian, pure_packages)?;
    let of_this_host = [
        ("sources.list", debian.sources()),
        ("apt.conf", include_str!("apt.conf").to_owned() + &transport_settings(build)?),
    ];

    // The builder may have a subordinate id. These wide modes show nothing to other users, since
    // the folder above is private.
    let folder = build.work().join("inputs");
    let image = build.work().join(IMAGE);
    for (name, text) in inputs().into_iter().chain(of_this_host) {
        build.write(folder.join(name), text)?;
        set_mode(&folder.join(name), 0o644)?;
    }
    build.write(&image, "")?;
    set_mode(&image, 0o666)?;
    set_mode(&folder, 0o755)?;
    set_mode(build.work(), 0o755)?;

    let step = "installing Debian, Python, node, a compiler and the usual tools";
    privilege.run(build, step, "inputs/build.sh").map_err(|error| match error {
        Error::Step { tail, .. } if is_failed_download(&tail) => debian.failed_download(tail),
        other => other,
    })?;
    set_mode(&image, 0o444)?;
    fs::rename(&image, build.out().join(IMAGE)).at("move", &image)
}

/// Fills the work folder's `environment` with every locked package.
fn install_environment(
    build: &Build<'_>,
    debian: &Debian<'_>,
    pure_packages: impl FnOnce() -> Result<PathBuf>,
) -> Result<()> {
    let root = build.work().join("environment");
    numpy_hook::write(build, &root)?;
    rung_environment::install(build, &native_packages(), &root)?;
    numpy_hook::record(&root)?;
    debian_builds::install(build, debian, &root)?;
    // The wasm tier's set-up, which runs beside this one, has had time to build these.
    let pure_root = pure_packages()?;
    let mut copy = Command::new("cp");
    copy.args(["-R", "--preserve=mode,timestamps"]).arg(pure_root.join("usr")).arg(&root);
    build.run("adding the pure Python packages", &mut copy)
}

/// The host's proxy and certificate settings, which mmdebstrap's apt would not read.
fn transport_settings(build: &Build<'_>) -> Result<String> {
    let mut dump = Command::new("apt-config");
    dump.args(["dump", "--no-empty", "Acquire::http", "Acquire::https"]);
    build.output("reading apt's settings", &mut dump)
}

fn is_failed_download(log: &str) -> bool {
    ["Failed to fetch", "apt-get update", "does not have a Release file"]
        .iter()
        .any(|sign| log.contains(sign))
}

/// Returns the packages' folder in the environment that is installed below `root`.
fn site_packages(root: &Path) -> PathBuf {
    root.join(SITE_PACKAGES.trim_start_matches('/'))
}

/// Gives an installed file other contents. It fails if the wheel has no such file.
fn overwrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).truncate(true).open(path)?;
    file.write_all(contents)?;
    file.set_modified(UNIX_EPOCH + Duration::from_secs(MODIFIED_AT))
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).at("set the mode of", path)
}
