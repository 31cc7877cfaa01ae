//! Lists the Python and JavaScript files that go into the snapshots.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// Each package, and the folder that holds it.
const PACKAGES: [(&str, &str); 2] =
    [("rung_cell", "../../guest/python"), ("rung_wasm", "../python")];
/// The folders of the JavaScript library. The second is also node's, in the VM.
const LIBRARY: [&str; 2] = ["../js/lib", "../../guest/node/shared"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut rows = Vec::new();
    for (package, above) in PACKAGES {
        let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(above).join(package);
        println!("cargo::rerun-if-changed={}", folder.display());
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "py") {
                let name = Path::new(package).join(path.strip_prefix(&folder)?);
                rows.push(format!("({name:?}, include_str!({path:?})),\n"));
            }
        }
    }
    write("own_code.rs", rows)?;

    let mut rows = Vec::new();
    for folder in LIBRARY {
        let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(folder);
        println!("cargo::rerun-if-changed={}", folder.display());
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            rows.push(format!("({:?}, include_str!({path:?})),\n", path.strip_prefix(&folder)?));
        }
    }
    write("javascript.rs", rows)
}

fn write(name: &str, mut rows: Vec<String>) -> Result<(), Box<dyn Error>> {
    rows.sort();
    let table = format!("&[\n{}]\n", rows.concat());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(name), table)?)
}
