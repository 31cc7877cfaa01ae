//! From the options for files to [`Grants`].

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rung_api::{Error, Result};
use rung_scheduler::{Access, Grants};

use crate::options::{Files, Resolved};

pub fn grants(resolved: &Resolved) -> Result<Grants> {
    let options = &resolved.files;
    let mut grants = Grants::default();
    let mut hide = options.hide.clone();
    if let Some(folder) = &options.dir {
        grants.set_dir(folder)?;
    }
    for file in &options.copies {
        grants.add_file(file)?;
    }
    for spec in &options.mounts {
        let (host, guest, access) = mount(spec).ok_or_else(|| {
            Error::denied(format!("{spec:?} is not a mount"))
                .hint("write --mount HOST:GUEST, with :rw after it to let the job change HOST")
        })?;
        grants.add_mount(host, guest, access)?;
        if access == Access::ReadWrite {
            hide.extend(inside(host, &resolved.output.protected).iter().map(|path| pattern(path)));
        }
    }
    grants.set_hidden(&hide, &options.show)?;
    Ok(grants)
}

/// Parses `HOST:GUEST[:ro|rw]` from the right, since the host's path may hold colons.
fn mount(spec: &OsStr) -> Option<(&Path, &str, Access)> {
    let spec = spec.as_bytes();
    let (paths, access) = match spec.strip_suffix(b":rw") {
        Some(paths) => (paths, Access::ReadWrite),
        None => (spec.strip_suffix(b":ro").unwrap_or(spec), Access::ReadOnly),
    };
    let colon = paths.iter().rposition(|byte| *byte == b':').filter(|colon| *colon > 0)?;
    let guest = str::from_utf8(&paths[colon + 1..]).ok().filter(|guest| guest.starts_with('/'))?;
    Some((Path::new(OsStr::from_bytes(&paths[..colon])), guest, access))
}

/// Makes sure that the working directory holds the script, and returns its path there.
pub fn grant_script(
    path: &Path,
    source: &[u8],
    options: &Files,
    grants: &mut Grants,
) -> Result<PathBuf> {
    let real = fs::canonicalize(path).ok();

    let mounts = options.mounts.iter().filter_map(|spec| mount(spec));
    let mounted = mounts.filter(|(_, guest, _)| Path::new(guest) == Path::new("/workspace"));
    let folder = mounted.map(|(host, ..)| host).chain(options.dir.as_deref()).next();
    let folder = folder.and_then(|folder| fs::canonicalize(folder).ok());
    if let Some(inside) =
        real.as_ref().zip(folder).and_then(|(real, folder)| real.strip_prefix(folder).ok())
    {
        return Ok(inside.into());
    }
    let name = path.file_name().unwrap_or_default();
    let is_script =
        |file: &PathBuf| file.file_name() == Some(name) && fs::canonicalize(file).ok() == real;
    if !options.copies.iter().any(is_script) {
        grants.add_bytes(name, source)?;
    }
    Ok(name.into())
}

/// Returns the absolute `paths` that are in `folder`, relative to it.
pub fn inside(folder: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(folder) = fs::canonicalize(folder) else { return Vec::new() };
    paths.iter().filter_map(|path| Some(path.strip_prefix(&folder).ok()?.into())).collect()
}

/// Returns the pattern that matches only `path`. A name that no pattern can spell is matched loosely.
fn pattern(path: &Path) -> String {
    let spell = |c| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '\\' => "?".into(),
        c => c.into(),
    };
    format!("/{}", path.to_string_lossy().chars().map(spell).collect::<String>())
}
