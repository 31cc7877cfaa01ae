//! The guest's root: Debian, as a read-only ext4 image.

mod privilege;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rung_store::{Build, Debian, Error, PathContext, Progress, Recipe, Result, SUITE, Store};
use rung_wire::layout;

pub(crate) use self::privilege::PATH;
use self::privilege::Privilege;

const IMAGE: &str = "root.img";

/// What is installed on top of Debian's essential packages and apt.
const PACKAGES: &[&str] = &[
    "bash",
    "ca-certificates",
    "curl",
    "e2fsprogs",
    "fonts-lohit-deva",
    "fonts-tlwg-loma-otf",
    "fonts-wqy-microhei",
    "g++",
    "git",
    "libopenblas0-pthread",
    "make",
    "nodejs",
    "npm",
    "pkgconf",
    "procps",
    "python-is-python3",
    "python3",
    "python3-dev",
    "python3-gdbm",
    "python3-matplotlib",
    "python3-numpy",
    "python3-pandas",
    "python3-pil",
    "python3-pip",
    "python3-venv",
    "tzdata",
    "tzdata-legacy",
];

pub(crate) fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    store.ensure(&recipe(), progress, make).map(|entry| entry.join(IMAGE))
}

pub(crate) fn find(store: &Store) -> Result<Option<PathBuf>> {
    Ok(store.find(&recipe())?.map(|entry| entry.join(IMAGE)))
}

pub(crate) fn recipe() -> Recipe {
    let recipe = Recipe::new("root", "the guest's root image", 3500);
    inputs().iter().fold(recipe, |recipe, (_, text)| recipe.input(text))
}

/// The files that `build.sh` reads and that are the same on every host.
fn inputs() -> [(&'static str, String); 8] {
    let settings = [
        ("SUITE", SUITE),
        ("PACKAGES", &PACKAGES.join(",")),
        ("GUEST_NAME", layout::HOSTNAME),
        ("USER_NAME", layout::USER),
        ("USER_ID", &layout::USER_ID.to_string()),
        ("USER_HOME", layout::HOME),
        ("WORKSPACE", layout::WORKSPACE),
    ]
    .map(|(name, value)| format!("{name}={value}\n"));
    let gateway = format!("http://127.0.0.1:{}", layout::GATEWAY_PORT);
    let index = format!("{gateway}{}", layout::PYTHON_INDEX_PATH);
    [
        ("settings", settings.concat()),
        ("build.sh", include_str!("build.sh").into()),
        ("devices.sh", include_str!("devices.sh").into()),
        ("configure.sh", include_str!("configure.sh").into()),
        ("dpkg.cfg", include_str!("dpkg.cfg").into()),
        ("matplotlibrc", include_str!("matplotlibrc").into()),
        ("npmrc", include_str!("npmrc").replace("@GATEWAY@", &gateway)),
        ("pip.conf", include_str!("pip.conf").replace("@INDEX_URL@", &index)),
    ]
}

fn make(build: &Build<'_>) -> Result<()> {
    build.require("mmdebstrap", "mmdebstrap")?;
    if !std::env::split_paths(privilege::PATH).any(|folder| folder.join("debugfs").is_file()) {
        return Err(Error::MissingTool { program: "debugfs".into(), package: "e2fsprogs".into() });
    }
    let privilege = Privilege::find(build)?;
    let mirror = Debian::mirror(build)?;
    let of_this_host = [
        ("sources.list", Debian::sources(&mirror)),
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

    let step = "installing Debian, Python, pandas, node and a compiler";
    privilege.run(build, step, "inputs/build.sh").map_err(|error| match error {
        Error::Step { tail, .. } if is_failed_download(&tail) => Error::Download { mirror, tail },
        other => other,
    })?;
    set_mode(&image, 0o444)?;
    fs::rename(&image, build.out().join(IMAGE)).at("move", &image)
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

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).at("set the mode of", path)
}
