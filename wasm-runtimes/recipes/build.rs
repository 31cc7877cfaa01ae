//! Lists the files that go into the snapshots, and the folders that the data pack is built from.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The folders of rung's own Python packages.
const OWN_PACKAGES: [&str; 3] =
    ["../../guest/python/rung_cell", "../../guest/python/rung_stack", "../python/rung_wasm"];
/// The folders of the JavaScript library. The second is also node's, in the VM.
const LIBRARY: [&str; 2] = ["../js/lib", "../../guest/node/shared"];
/// The file that makes a folder of `packages` a recipe.
const ROW: &str = "package.toml";
/// The folders of a recipe that its build reads.
const INPUTS: [&str; 3] = ["recipe", "c", "include"];
/// The keys of a row that hold a number, and those that hold a list of strings.
const NUMBERS: [&str; 2] = ["seconds", "job_mib"];
const LISTS: [&str; 4] = ["builds_on", "debian_tools", "debian_sources", "vm_only"];

fn main() -> Result<()> {
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let packages = here.join("../packages");
    watch(&packages);
    let mut own_packages = OWN_PACKAGES.map(|folder| here.join(folder)).to_vec();
    own_packages.iter().for_each(|folder| watch(folder));

    let mut rows = Vec::new();
    for folder in entries(&packages)?.iter().filter(|folder| folder.join(ROW).exists()) {
        let name = file_name(folder);
        match name {
            "cxx" => write("cxx.rs", &row(folder, "the C++ runtime for wasm")?)?,
            "link" => write("link.rs", &row(folder, "CPython with the data pack")?)?,
            _ => rows.push(row(folder, &format!("{name} for wasm"))?),
        }
        own_packages.push(folder.join(format!("rung_{name}")));
    }
    write("packages.rs", &list(rows))?;
    write("shared.rs", &list(embed(&packages, &packages.join("shared"))?))?;

    let mut files = Vec::new();
    for folder in &own_packages {
        files.extend(embed(folder.parent().ok_or("a package has no folder")?, folder)?);
    }
    write("own_code.rs", &list(files))?;

    let mut files = Vec::new();
    for folder in LIBRARY.map(|folder| here.join(folder)) {
        watch(&folder);
        files.extend(embed(&folder, &folder)?);
    }
    write("javascript.rs", &list(files))
}

/// Returns a `PackageRecipe`, as Rust, for the recipe in `folder`.
fn row(folder: &Path, title: &str) -> Result<String> {
    let path = folder.join(ROW);
    let fault = |problem: String| format!("{}: {problem}", path.display());
    let mut table: toml::Table =
        fs::read_to_string(&path)?.parse().map_err(|error| fault(format!("{error}")))?;
    let name = file_name(folder);
    let mut fields = format!("name: {name:?}, entry: \"wasm_{name}\", title: {title:?}, ");
    for key in NUMBERS {
        let number = table.remove(key).and_then(|value| value.as_integer());
        let number = number.ok_or_else(|| fault(format!("`{key}` must be a whole number")))?;
        fields += &format!("{key}: {number}, ");
    }
    for key in LISTS {
        let words = table.remove(key).map(toml::Value::try_into::<Vec<String>>).transpose();
        let words = words.map_err(|_| fault(format!("`{key}` must be a list of strings")))?;
        fields += &format!("{key}: &{:?}, ", words.unwrap_or_default());
    }
    if let Some(key) = table.keys().next() {
        return Err(fault(format!("a row has no key `{key}`")).into());
    }
    let mut files = Vec::new();
    for input in INPUTS {
        files.extend(embed(folder, &folder.join(input))?);
    }
    Ok(format!("PackageRecipe {{ {fields}row: include_str!({path:?}), files: {} }}", list(files)))
}

/// Returns each file at or below `path`, if that exists, as a Rust pair of its path from `base` and
/// its text.
fn embed(base: &Path, path: &Path) -> Result<Vec<String>> {
    if path.is_file() {
        return Ok(vec![format!("({:?}, include_str!({path:?}))", path.strip_prefix(base)?)]);
    }
    let mut files = Vec::new();
    if path.is_dir() {
        for entry in entries(path)? {
            files.extend(embed(base, &entry)?);
        }
    }
    Ok(files)
}

/// Returns what a folder holds, less what editors and Python leave there.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = file_name(&path);
        if name != "__pycache__" && !name.starts_with('.') && !name.ends_with('~') {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn list(mut items: Vec<String>) -> String {
    items.sort();
    format!("&[\n{}\n]", items.join(",\n"))
}

fn watch(folder: &Path) {
    println!("cargo::rerun-if-changed={}", folder.display());
}

fn write(name: &str, rust: &str) -> Result<()> {
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(name), rust)?)
}
