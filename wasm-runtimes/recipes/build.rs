//! Lists the files that go into the snapshots, and the folders that the data pack and the shell
//! are built from.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The folders of rung's own Python packages.
const OWN_PACKAGES: [&str; 3] =
    ["../../guest/python/rung_cell", "../../guest/python/rung_stack", "../python/rung_wasm"];
/// The folders of the JavaScript library. The second is also node's, in the VM.
const LIBRARY: [&str; 2] = ["../js/lib", "../../guest/node/shared"];
/// The file that makes a folder of `packages` or `shell` a recipe.
const ROW: &str = "package.toml";
/// The folders of a recipe that its build reads.
const INPUTS: [&str; 3] = ["recipe", "c", "include"];
/// The keys of a row that hold a number, and those that hold a list of strings.
const NUMBERS: [&str; 2] = ["seconds", "job_mib"];
const LISTS: [&str; 4] = ["builds_on", "debian_tools", "debian_sources", "vm_only"];
/// The keys of a row of the shell that hold a list of strings.
const SHELL_LISTS: [&str; 4] = ["builds_on", "debian_tools", "debian_files", "debian_sources"];
/// The folders of `shell` that each of its builds finds beside its own files.
const SHELL_SHARED: [&str; 2] = ["shared", "unwind"];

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
    write("javascript.rs", &list(files))?;

    write_shell(&here.join("../shell"))
}

fn write_shell(shell: &Path) -> Result<()> {
    watch(shell);
    let mut rows = Vec::new();
    for folder in entries(shell)?.iter().filter(|folder| folder.join(ROW).exists()) {
        rows.push(shell_row(folder)?);
    }
    write("shell_packages.rs", &list(rows))?;
    let mut files = Vec::new();
    for folder in SHELL_SHARED {
        files.extend(embed(shell, &shell.join(folder))?);
    }
    write("shell_shared.rs", &list(files))
}

/// Returns a `PackageRecipe`, as Rust, for the recipe in `folder`.
fn row(folder: &Path, title: &str) -> Result<String> {
    let fields = Row::read(folder)?.into_fields(&NUMBERS, &LISTS)?;
    let name = file_name(folder);
    let mut files = Vec::new();
    for input in INPUTS {
        files.extend(embed(folder, &folder.join(input))?);
    }
    let names = format!("name: {name:?}, entry: \"wasm_{name}\", title: {title:?}");
    Ok(format!("PackageRecipe {{ {names}, {fields}, files: {} }}", list(files)))
}

/// Returns a `Package` of the shell, as Rust, for the recipe in `folder`.
fn shell_row(folder: &Path) -> Result<String> {
    let mut row = Row::read(folder)?;
    let modules = row.table.remove("modules");
    let modules = modules.map(toml::Value::try_into::<BTreeMap<String, Vec<String>>>).transpose();
    let modules = modules.map_err(|_| row.fault("`modules` must give a list of paths for each"))?;
    let module = |(name, paths)| format!("Module {{ name: {name:?}, paths: &{paths:?} }}");
    let modules = list(modules.unwrap_or_default().into_iter().map(module).collect());
    let name = file_name(folder);
    let shell = folder.parent().ok_or("a package has no folder")?;
    let mut files = Vec::new();
    for other in row.take_list("folders")? {
        files.extend(embed(shell, &shell.join(other))?);
    }
    let fields = row.into_fields(&["seconds"], &SHELL_LISTS)?;
    for input in entries(folder)?.iter().filter(|path| file_name(path) != ROW) {
        files.extend(embed(folder, input)?);
    }
    let names = format!("name: {name:?}, entry: \"shell_{name}\", title: \"{name} for wasm\"");
    Ok(format!("Package {{ {names}, {fields}, modules: {modules}, files: {} }}", list(files)))
}

/// A recipe's `package.toml`.
struct Row {
    path: PathBuf,
    table: toml::Table,
}

impl Row {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(ROW);
        let table = fs::read_to_string(&path)?.parse();
        let table = table.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self { path, table })
    }

    fn fault(&self, problem: &str) -> String {
        format!("{}: {problem}", self.path.display())
    }

    /// Removes a key that holds a list of strings, and returns those. An absent key has none.
    fn take_list(&mut self, key: &str) -> Result<Vec<String>> {
        let words = self.table.remove(key).map(toml::Value::try_into::<Vec<String>>).transpose();
        let words = words.map_err(|_| self.fault(&format!("`{key}` must be a list of strings")))?;
        Ok(words.unwrap_or_default())
    }

    /// Returns the keys that hold `numbers` and `lists`, and the row's text, as the fields of a Rust
    /// struct. The row must have no other key.
    fn into_fields(mut self, numbers: &[&str], lists: &[&str]) -> Result<String> {
        let mut fields = String::new();
        for &key in numbers {
            let number = self.table.remove(key).and_then(|value| value.as_integer());
            let number =
                number.ok_or_else(|| self.fault(&format!("`{key}` must be a whole number")))?;
            fields += &format!("{key}: {number}, ");
        }
        for &key in lists {
            fields += &format!("{key}: &{:?}, ", self.take_list(key)?);
        }
        if let Some(key) = self.table.keys().next() {
            return Err(self.fault(&format!("a row has no key `{key}`")).into());
        }
        Ok(format!("{fields}row: include_str!({:?})", self.path))
    }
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
