//! Exports and imports cache entries as one file, for a host that cannot build them.
//!
//! The file is a gzipped tar. Its first member, `rung-cache`, holds the format's version. Every
//! other member is under its entry's name. A file's modification time is kept to the nanosecond,
//! since a [`Part`](crate::Part)'s id includes it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::{Draft, Error, PathContext, Progress, Recipe, Result, Store};

const KIND: &str = "cache archive";
const VERSION_MEMBER: &str = "rung-cache";
const VERSION: u32 = 1;

impl Store {
    /// Writes the entries `names` to `to` as an archive. Errors call the archive `path`.
    pub fn export(&self, names: &[String], to: impl Write, path: &Path) -> Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::new(3)));
        archive.follow_symlinks(false);
        let mut header = tar::Header::new_gnu();
        let version = VERSION.to_string();
        header.set_size(version.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, VERSION_MEMBER, version.as_bytes()).at("write", path)?;
        for name in names {
            append(&mut archive, &self.entry_path(name), name.as_ref()).at("write", path)?;
        }
        let finished = archive.into_inner().and_then(GzEncoder::finish);
        finished.and_then(|mut to| to.flush()).at("write", path)
    }

    /// Adds the archive's entries that the cache lacks, and returns their names. If the archive is
    /// damaged, none is added. Entries hold native code, so the archive must come from someone who
    /// is trusted.
    pub fn import(&self, from: impl Read, path: &Path) -> Result<Vec<String>> {
        let entries = self.private_entries()?;
        let mut added = Vec::new();
        for (name, draft) in self.unpack(from, path)? {
            if let Some(draft) = draft {
                draft.publish_folder(&name, &entries.join(&name))?;
                added.push(name);
            }
        }
        Ok(added)
    }

    /// Returns the entry's folder, if the cache has it or can unpack it from `share/rung` beside
    /// this program's `bin`.
    pub fn find_or_unpack(
        &self,
        recipe: &Recipe,
        progress: &dyn Progress,
    ) -> Result<Option<PathBuf>> {
        let path = shipped_archive(recipe);
        if self.find(recipe)?.is_none() && path.exists() {
            let _lock = self.lock_build(recipe, progress)?;
            if self.find(recipe)?.is_none() {
                self.check_room(recipe)?;
                self.import(File::open(&path).at("open", &path)?, &path)?;
            }
        }
        self.find(recipe)
    }

    /// Whether [`find_or_unpack`](Self::find_or_unpack) would find the entry.
    pub fn has_or_can_unpack(&self, recipe: &Recipe) -> bool {
        self.entry_path(&recipe.key()).exists() || shipped_archive(recipe).exists()
    }

    /// Unpacks each entry of an archive into a draft. An entry that the cache already has gets
    /// `None`.
    fn unpack(&self, from: impl Read, path: &Path) -> Result<BTreeMap<String, Option<Draft>>> {
        let failed = |source: io::Error| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::Io { action: "unpack", path: path.into(), source }
            }
            _ => Error::Damaged { kind: KIND, path: path.into(), why: source.to_string() },
        };
        let mut archive = tar::Archive::new(GzDecoder::new(from));
        let mut drafts = BTreeMap::new();
        let mut members = archive.entries().map_err(failed)?;
        match version(members.next()).map_err(failed)? {
            VERSION => {}
            version => return Err(Error::Later { kind: KIND, path: path.into(), version }),
        }
        for member in members {
            let mut member = member.map_err(failed)?;
            let name = entry_name(&member.path_bytes()).map_err(failed)?;
            if !drafts.contains_key(&name) {
                let in_use = || Error::InUse { kind: "cache entry", name: name.clone() };
                let is_new = !self.entry_path(&name).exists();
                let draft = is_new.then(|| self.draft(&name)?.ok_or_else(in_use)).transpose()?;
                drafts.insert(name.clone(), draft);
            }
            if let Some(draft) = &drafts[&name] {
                extract(&mut member, draft.path()).map_err(failed)?;
            }
        }
        // The checksum comes last.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(failed)?;
        Ok(drafts)
    }
}

/// Returns where a release has the entry of `recipe`, if it has it.
fn shipped_archive(recipe: &Recipe) -> PathBuf {
    let program = std::env::current_exe().unwrap_or_default();
    let prefix = program.ancestors().nth(2).unwrap_or(&program);
    prefix.join(format!("share/rung/{}.tar.gz", recipe.key()))
}

fn append(archive: &mut tar::Builder<impl Write>, path: &Path, name: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_file() {
        let time = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
        archive.append_pax_extensions([("mtime", time.as_bytes())])?;
    }
    archive.append_path_with_name(path, name)?;
    if metadata.is_dir() {
        for child in fs::read_dir(path)? {
            let child = child?;
            append(archive, &child.path(), &name.join(child.file_name()))?;
        }
    }
    Ok(())
}

fn version(first: Option<io::Result<tar::Entry<'_, impl Read>>>) -> io::Result<u32> {
    let mark =
        first.transpose()?.filter(|member| *member.path_bytes() == *VERSION_MEMBER.as_bytes());
    let text = mark.map(|member| io::read_to_string(member.take(10))).transpose()?;
    let version = text.and_then(|digits| digits.parse().ok()).filter(|number| *number > 0);
    version.ok_or_else(|| io::Error::other("`rung cache export` did not write it"))
}

fn entry_name(member: &[u8]) -> io::Result<String> {
    let name = String::from_utf8_lossy(member).split('/').next().unwrap_or_default().to_owned();
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    if !name.is_empty() && name.chars().all(is_allowed) {
        Ok(name)
    } else {
        Err(io::Error::other(format!("{name:?} is no entry's name")))
    }
}

fn extract(member: &mut tar::Entry<'_, impl Read>, folder: &Path) -> io::Result<()> {
    let mut extensions = member.pax_extensions()?.into_iter().flatten().flatten();
    let time =
        extensions.find(|extension| extension.key_bytes() == b"mtime").and_then(|extension| {
            let (seconds, nanoseconds) = extension.value().ok()?.split_once('.')?;
            let seconds = UNIX_EPOCH.checked_add(Duration::from_secs(seconds.parse().ok()?))?;
            seconds.checked_add(Duration::from_nanos(nanoseconds.parse().ok()?))
        });
    let path = member.path()?.into_owned();
    let kind = member.header().entry_type();
    if !member.unpack_in(folder)? {
        return Err(io::Error::other(format!("{} is outside its entry", path.display())));
    }
    match time.filter(|_| kind.is_file() || kind.is_gnu_sparse()) {
        Some(time) => File::open(folder.join(path))?.set_modified(time),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::{Part, Silent};

    #[test]
    fn entries_arrive_as_the_same_parts_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let [here, there] = ["a", "b"].map(|name| Store::at(folder.path().join(name)).unwrap());
        let recipes = ["one", "wasm_two"].map(|name| Recipe::new(name, "", 0));
        for recipe in &recipes {
            let fill = |build: &crate::Build<'_>| {
                let disk = File::create(build.out().join("disk")).unwrap();
                disk.write_all_at(b"end", 1 << 30).at("write", "disk")
            };
            here.ensure(recipe, &Silent, fill).unwrap();
        }
        let names = recipes.each_ref().map(Recipe::key);
        let mut bytes = Vec::new();
        here.export(&names, &mut bytes, "file".as_ref()).unwrap();

        let mut damaged = bytes.clone();
        damaged[bytes.len() - 6] ^= 1;
        for bad in [&damaged, &bytes[..bytes.len() - 1], &bytes[..bytes.len() / 2], b"text", b""] {
            let error = there.import(bad, "file".as_ref()).unwrap_err();
            assert!(matches!(error, Error::Damaged { .. }), "{error}");
            assert_eq!(there.entries().unwrap(), []);
        }
        assert_eq!(there.import(&bytes[..], "file".as_ref()).unwrap(), names);
        assert!(there.import(&bytes[..], "file".as_ref()).unwrap().is_empty());
        let [a, b] =
            [here, there].map(|store| Part::open(store.entry_path(&names[0]).join("disk")));
        assert_eq!(a.unwrap().id(), b.unwrap().id());
    }
}
