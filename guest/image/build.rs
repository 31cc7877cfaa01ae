//! Builds the agent as a static executable, and gathers it and the guest's scripts for embedding.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// The source and the name of each shared library that a guest's programs load.
const LIBRARIES: [(&str, &str); 2] =
    [("node/reseed.c", "reseed.node"), ("agent/long_script.c", "long_script.so")];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let guest = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    for input in ["agent", "wire", "python", "node", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", guest.join(input).display());
    }

    let mut files = vec![("init".to_owned(), 0o755, build_agent(&guest, &out)?)];
    for (source, name) in LIBRARIES {
        let library = build_library(&guest.join(source), out.join(name))?;
        files.push((format!("usr/lib/rung/{name}"), 0o644, library));
    }
    for folder in ["python", "node"].map(|name| guest.join(name)) {
        for path in scripts(&folder).map_err(|error| format!("{}: {error}", folder.display()))? {
            let name = format!("usr/lib/rung/{}", path.strip_prefix(&folder)?.display());
            files.push((name, 0o644, path));
        }
    }
    files.sort();

    // Copies are embedded, so that the digest is of the very bytes that rustc reads.
    let mut table = String::new();
    let mut digest = Sha256::new();
    for (index, (name, mode, path)) in files.iter().enumerate() {
        let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        digest.update(format!("{name} {mode} {}\n", bytes.len()));
        digest.update(&bytes);
        let copy = out.join(format!("embedded-{index}"));
        fs::write(&copy, bytes)?;
        writeln!(table, "({name:?}, {mode:#o}, include_bytes!({copy:?})),")?;
    }
    fs::write(out.join("embedded.rs"), format!("&[\n{table}]\n"))?;
    println!("cargo::rustc-env=EMBEDDED_DIGEST={:x}", digest.finalize());
    Ok(())
}

fn build_agent(guest: &Path, out: &Path) -> Result<PathBuf> {
    // `out` is TARGET/PROFILE/build/PACKAGE/out. A folder beside the profiles serves them all, and
    // is not under the lock that the outer Cargo holds.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("guest-build");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "rung-agent", "--profile", "guest", "--target", TARGET])
        .arg("--target-dir")
        .arg(&target_dir)
        .current_dir(guest)
        // This overrides every other source of flags. With `--target`, it spares the macros.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .stdout(io::stderr())
        .status()?;
    if !status.success() {
        return Err(format!("building rung-agent failed with {status}").into());
    }
    Ok(target_dir.join(TARGET).join("guest/rung-agent"))
}

/// Compiles a shared library that links to no other, so that any image's programs can load it.
fn build_library(source: &Path, library: PathBuf) -> Result<PathBuf> {
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-O2", "-s", "-o"])
        .arg(&library)
        .arg(source)
        .status()
        .map_err(|error| format!("running cc: {error}"))?;
    if !status.success() {
        return Err(format!("compiling {} failed with {status}", source.display()).into());
    }
    Ok(library)
}

fn scripts(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(scripts(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "py" || extension == "cjs")
        {
            found.push(path);
        }
    }
    Ok(found)
}
