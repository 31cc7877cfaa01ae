//! QuickJS, with `js/lib` loaded. The steps that compile it are in `js/recipe/Makefile`.

use std::path::Path;

use rung_store::{Build, Debian, Recipe, Result, SUITE};
use rung_wire::layout::WORKSPACE;

use crate::make::{self, embed};
use crate::pack::{Kind, Pack, Tree};
use crate::{Language, snapshot};

pub const LANGUAGE: Language = Language {
    name: "javascript",
    base: None,
    engine_recipe,
    make_engine,
    module: "quickjs.wasm",
    recipe,
    pack,
};

const FILES: [(&str, &str); 12] = embed!("js":
    "recipe/Makefile", "recipe/corrections.sed", "recipe/hooks.sed",
    "c/absent.h", "c/corrections.h", "c/functions.h",
    "c/engine.c", "c/files.c", "c/main.c", "c/messages.c", "c/numbers.c", "c/rung.h",
);
/// The compiler's wrapper, and the host's functions.
const SHARED: [(&str, &str); 2] = embed!("python": "recipe/tool.sh", "c/host.h");
const TOOLCHAIN: [&str; 4] = ["clang-19", "libclang-rt-19-dev-wasm32", "lld-19", "wasi-libc"];
/// Debian 13 has QuickJS-ng only inside the source of this binding.
const SOURCE: &str = "r-cran-quickjsr";
/// Each file of `js/lib`, and those that node shares, by its name.
const LIBRARY: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/javascript.rs"));

const LAYOUT: [(Kind, &str); 4] = [
    (Kind::Workspace, WORKSPACE),
    (Kind::Tmp, "/tmp"),
    (Kind::Device, "/dev/null /dev/stderr /dev/stdin /dev/stdout"),
    (
        Kind::VmOnly,
        "/bin /boot /etc /home /lib /lib64 /media /mnt /node_modules /opt /proc /root /run /sbin \
         /srv /sys /usr /var",
    ),
];

fn engine_recipe() -> Recipe {
    let recipe = Recipe::new("quickjs", "QuickJS for wasm", 800).input(SUITE);
    let texts = FILES.iter().chain(&SHARED).map(|(_, text)| text);
    TOOLCHAIN.iter().chain(&[SOURCE]).chain(texts).fold(recipe, Recipe::input)
}

fn make_engine(build: &Build<'_>) -> Result<()> {
    build.require("make", "make")?;
    let work = build.work();
    for (path, text) in FILES.into_iter().chain(SHARED) {
        build.write(work.join(path), text)?;
    }
    let debian = Debian::open(build, true)?;
    debian.unpack("downloading the compiler", &TOOLCHAIN, true, &work.join("debian"))?;
    debian.download_upstream("downloading the source", SOURCE, &work.join("sources"))?;
    make::run(build, &[("unpack", "unpacking the source"), ("link", "compiling QuickJS")])
}

fn recipe() -> Recipe {
    let recipe = Recipe::new("javascript", "JavaScript in wasm", 50).input(include_str!("mod.rs"));
    LIBRARY.iter().fold(recipe, |recipe, (_, text)| recipe.input(text))
}

fn pack(build: &Build<'_>, _: &Path, path: &Path) -> Result<Pack> {
    let mut tree = Tree::empty();
    for (kind, paths) in LAYOUT {
        paths.split_whitespace().for_each(|path| tree.set(path, kind, b""));
    }
    snapshot::pack(build, &tree, path)?;
    // Only the start sees these files, which the VM does not have.
    for (name, text) in LIBRARY {
        tree.set(&format!("/library/{name}"), Kind::File, text.as_bytes());
    }
    snapshot::pack(build, &tree, &build.work().join("pack"))
}
