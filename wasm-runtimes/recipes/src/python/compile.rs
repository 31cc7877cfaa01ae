//! Compiles CPython for WASI. The steps themselves are in `python/recipe/Makefile`.

use rung_store::{Build, Debian, Recipe, Result, SUITE};

use crate::make::{self, embed};

const FILES: [(&str, &str); 25] = embed!("python":
    "recipe/Makefile", "recipe/adapt.py", "recipe/adapt_sqlite.py", "recipe/config.site",
    "recipe/describe_linux.py", "recipe/hooks.h", "recipe/linux_errno.py", "recipe/quicken.py",
    "recipe/stat.h", "recipe/tool.sh", "recipe/unpack.sh", "recipe/widen_hashes.py",
    "profile/counters.c",
    "c/directory.c", "c/errors.c", "c/files.c", "c/host.h", "c/main.c", "c/memory.c",
    "c/readings.c", "c/snapshot.c", "c/stand_ins.c", "c/strftime.c", "c/waits.c", "c/x87.c",
);
const TOOLCHAIN: [&str; 9] = [
    "clang-19",
    "libclang-rt-19-dev-wasm32",
    "lld-19",
    "media-types",
    "python3.13",
    "tcl8.6",
    "tzdata",
    "tzdata-legacy",
    "wasi-libc",
];
/// Wanted only for `llvm-ar` and `llvm-profdata`, whose libraries clang has already brought.
const ARCHIVER: [&str; 1] = ["llvm-19"];
const SOURCES: [&str; 5] = ["bzip2", "python3.13", "sqlite3", "xz-utils", "zlib"];

/// What guides the compiler. `make python-profile` builds a rung without it, whose engine records one.
const PROFILE: &str = match option_env!("RUNG_RECORD_PROFILE") {
    Some(_) => "",
    None => include_str!("../../../python/profile/counts.txt"),
};

pub fn recipe() -> Recipe {
    let recipe = Recipe::new("cpython", "CPython for wasm", 1500).input(SUITE).input(PROFILE);
    let packages = TOOLCHAIN.iter().chain(&ARCHIVER).chain(&SOURCES);
    packages.chain(FILES.iter().map(|(_, text)| text)).fold(recipe, Recipe::input)
}

/// Fills the entry with `python.wasm`, the `kit` that it is linked from, the `root` of the files that
/// it reads, and its `suite`.
pub fn make(build: &Build<'_>) -> Result<()> {
    for (program, package) in [("make", "make"), ("cc", "gcc"), ("patch", "patch")] {
        build.require(program, package)?;
    }
    build.require("xz", "xz-utils")?;
    build.require("bzip2", "bzip2")?;
    let work = build.work();
    make::write_files(build, FILES.iter().chain(&[("profile/counts.txt", PROFILE)]))?;

    let debian = Debian::open(build, true)?;
    debian.unpack("downloading the compiler", &TOOLCHAIN, true, &work.join("debian"))?;
    debian.unpack("downloading the archiver", &ARCHIVER, false, &work.join("debian"))?;
    debian.download_sources("downloading the sources", &SOURCES, &work.join("sources"))?;

    make::run(
        build,
        &[
            ("unpack", "unpacking the sources"),
            ("configure", "configuring CPython and compiling its libraries"),
            ("compile", "compiling CPython"),
            ("link", "linking, and byte-compiling the standard library"),
        ],
    )
}
