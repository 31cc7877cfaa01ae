//! Lists the Python files that go into the snapshot.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// Each package, and the folder that holds it.
const PACKAGES: [(&str, &str); 2] = [("rung_cell", "../guest/python"), ("rung_wasm", "python")];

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
    rows.sort();
    let table = format!("&[\n{}]\n", rows.concat());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("own_code.rs"), table)?)
}
