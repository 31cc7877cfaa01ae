//! QuickJS, with `js/lib` loaded. The steps that compile it are in `js/recipe/Makefile`.

use rung_store::{Build, Debian, Recipe, Result, SUITE};
use rung_wasm_runtimes::pack::{Kind, Tree};
use rung_wasm_runtimes::without_comments;
use rung_wire::layout::WORKSPACE;

use crate::make::{self, embed};
use crate::runtime::Trees;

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

pub fn engine_recipe() -> Recipe {
    let recipe = Recipe::new("quickjs", "QuickJS for wasm", 800).input(SUITE);
    let texts = FILES.iter().chain(&SHARED).map(|(_, text)| text);
    TOOLCHAIN.iter().chain(&[SOURCE]).chain(texts).fold(recipe, Recipe::input)
}

pub fn make_engine(build: &Build<'_>) -> Result<()> {
    build.require("make", "make")?;
    let work = build.work();
    make::write_files(build, FILES.iter().chain(&SHARED))?;
    let debian = Debian::open(build, true)?;
    debian.unpack("downloading the compiler", &TOOLCHAIN, true, &work.join("debian"))?;
    debian.download_upstream("downloading the source", SOURCE, &work.join("sources"))?;
    make::run(build, &[("unpack", "unpacking the source"), ("link", "compiling QuickJS")])
}

/// Returns what the snapshot depends on, beside its code.
pub fn snapshot_recipe() -> Recipe {
    let recipe = Recipe::new("javascript", "JavaScript in wasm", 50)
        .input(without_comments(include_str!("javascript.rs")));
    LIBRARY.iter().fold(recipe, |recipe, (_, text)| recipe.input(text))
}

pub fn trees() -> Trees {
    // Only start-up sees the library's files, which the VM does not have.
    let mut start_up = layout();
    for (name, text) in LIBRARY {
        start_up.set(&format!("/library/{name}"), Kind::File, text.as_bytes());
    }
    Trees { jobs: layout(), start_up: Some(start_up) }
}

fn layout() -> Tree {
    let mut tree = Tree::empty();
    for (kind, paths) in LAYOUT {
        for path in paths.split_whitespace() {
            tree.set(path, kind, b"");
        }
    }
    tree
}
