//! numpy, at the version and the paths of the VM's image. The steps are in its `recipe/Makefile`.

use super::PackageRecipe;
use crate::make::embed;

pub const RECIPE: PackageRecipe = PackageRecipe {
    entry: "cnumpy",
    title: "numpy for wasm",
    room_mib: 1500,
    files: &embed!("packages/numpy":
        "recipe/Makefile", "recipe/mend.py", "recipe/backend/mesonpy.py", "recipe/flags.py",
        "recipe/generate.py", "recipe/requirements.txt", "recipe/widen.py",
        "include/_numpyconfig.h", "include/argsort.hpp", "include/checked.h", "include/config.h",
        "include/fenv.h", "include/npy_cpu_dispatch_config.h", "include/prelude.h",
        "c/flags.c", "c/integers.c", "c/limits.c", "c/modules.c", "c/modules.def", "c/products.cpp",
        "c/lapack.cpp", "c/streams.c",
    ),
    tools: &["cython3"],
    libraries: &["libc++-19-dev-wasm32"],
    steps: &[
        ("unpack", "adapting the sources"),
        ("translate", "translating numpy.random to C"),
        ("compile", "compiling numpy"),
        ("install", "byte-compiling numpy"),
    ],
    preloader: include_str!("../../../packages/numpy/preload.py"),
    vm_only: &[
        "numpy/_core/include",
        "numpy/_core/lib",
        "numpy/f2py",
        "numpy/fft/tests",
        "numpy/lib/tests",
        "numpy/linalg/tests",
        "numpy/ma/tests",
        "numpy/polynomial/tests",
        "numpy/random/_examples",
        "numpy/random/lib",
        "numpy/random/tests",
        "numpy/testing/tests",
        "numpy/tests",
    ],
};
