//! Compiles numpy for WASI. The steps themselves are in `numpy/recipe/Makefile`.

use std::process::Command;

use rung_store::{Build, Debian, Recipe, Result};

use crate::Language;
use crate::make::{self, embed};

const FILES: [(&str, &str); 21] = embed!("numpy":
    "recipe/Makefile", "recipe/mend.py", "recipe/backend/mesonpy.py", "recipe/flags.py",
    "recipe/generate.py", "recipe/requirements.txt", "recipe/widen.py",
    "include/_numpyconfig.h", "include/argsort.hpp", "include/checked.h", "include/config.h",
    "include/fenv.h", "include/npy_cpu_dispatch_config.h", "include/prelude.h",
    "c/flags.c", "c/integers.c", "c/limits.c", "c/modules.c", "c/products.cpp", "c/lapack.cpp",
    "c/streams.c",
);
const SHARED: [(&str, &str); 1] = embed!("python": "recipe/tool.sh");
const TOOLCHAIN: [&str; 6] = [
    "clang-19",
    "cython3",
    "libc++-19-dev-wasm32",
    "libclang-rt-19-dev-wasm32",
    "lld-19",
    "wasi-libc",
];
/// Wanted only for their Python files.
const PACKAGES: [&str; 2] = ["python3-numpy", "python3-pip"];

pub fn recipe() -> Recipe {
    let cpython = (Language::PYTHON.engine_recipe)().key();
    let recipe = Recipe::new("cnumpy", "numpy for wasm", 1500).input(cpython);
    let files = FILES.iter().map(|(_, text)| text);
    TOOLCHAIN.iter().chain(&PACKAGES).chain(files).fold(recipe, Recipe::input)
}

/// Fills the entry with `python.wasm`, and with `root`, the files that it reads.
pub fn make(build: &Build<'_>) -> Result<()> {
    build.require("make", "make")?;
    let work = build.work();
    for (path, text) in FILES.into_iter().chain(SHARED) {
        build.write(work.join(path), text)?;
    }

    let debian = Debian::open(build, false)?;
    debian.unpack("downloading the compiler", &TOOLCHAIN, true, &work.join("debian"))?;
    debian.unpack("downloading Debian's numpy", &PACKAGES, false, &work.join("debian"))?;
    make::run(build, &[("tools", "preparing the compiler")])?;
    download_source(build)?;
    make::run(
        build,
        &[
            ("unpack", "adapting the sources"),
            ("translate", "translating numpy.random to C"),
            ("compile", "compiling numpy"),
            ("link", "linking, and byte-compiling numpy"),
        ],
    )
}

/// Unlike `make`, pip keeps the user's environment, which may name an index, a proxy or certificates.
fn download_source(build: &Build<'_>) -> Result<()> {
    let work = build.work();
    let python = work.join("bin/python3.13");
    let mut pip = Command::new(&python);
    pip.args(["-s", "-m", "pip", "download", "--requirement=recipe/requirements.txt"]);
    pip.args(["--dest=sources", "--no-binary=:all:", "--no-deps", "--no-build-isolation"]);
    pip.args(["--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]);
    pip.env("RUNG_WORK", work).env("TMPDIR", work).env("PYTHONEXECUTABLE", &python);
    build.run("downloading numpy's source", pip.env("PYTHONPATH", work.join("recipe/backend")))
}
