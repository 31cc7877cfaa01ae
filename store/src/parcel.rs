//! A sealed folder as one tar stream, so that what is stored can go to another data folder.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use serde::de::IgnoredAny;

use crate::data::{FILE, PART, PARTS};
use crate::draft::{create_parent, files_in, private_folder};
use crate::{Check, Data, Error, Format, Part, PathContext, Result, Slot};

/// A sealed folder that is ready to be sent.
#[derive(Debug)]
pub struct Parcel {
    folder: PathBuf,
    /// The part in the folder, if it is one. Holding it keeps the folder in place.
    part: Option<Part>,
}

impl Parcel {
    /// Returns the id of the part that the parcel holds, if it holds one.
    pub fn part(&self) -> Option<&str> {
        self.part.as_ref().map(Part::id)
    }

    /// Writes the parcel as a tar stream, without its files' holes. This blocks.
    pub fn write(&self, to: impl Write) -> Result<()> {
        let mut archive = tar::Builder::new(to);
        for name in files_in(&self.folder)? {
            let path = self.folder.join(&name);
            archive.append_path_with_name(&path, name).at("send", &path)?;
        }
        archive.into_inner().and_then(|mut to| to.flush()).at("send", &self.folder)
    }
}

impl Data {
    /// Returns a parcel for each part of a stored session or template, and then one for its own
    /// folder. This blocks.
    pub fn parcels(&self, format: Format, name: &str) -> Result<Vec<Parcel>> {
        let (IgnoredAny, parts) = self.open(format, name)?;
        let parts = parts.into_iter().map(|part| Parcel {
            folder: self.root().join(PARTS).join(part.id()),
            part: Some(part),
        });
        Ok(parts.chain([Parcel { folder: self.folder(format, name)?, part: None }]).collect())
    }
}

impl Slot {
    /// Stores what another data folder's [`parcels`](Data::parcels) hold, once every byte has been
    /// checked. `fetch` is called with `None` for the main folder, and then with the id of each
    /// part that is missing here.
    pub fn receive<R: Read>(
        &self,
        mut fetch: impl FnMut(Option<&str>) -> io::Result<R>,
    ) -> Result<()> {
        let data = self.data();
        let draft = self.draft()?;
        unpack(fetch(None), self.format, draft.path())?;
        let mut parts = Vec::new();
        for id in fs::read_to_string(draft.path().join(PARTS)).at("read", draft.path())?.lines() {
            if id.contains('/') || id.starts_with('.') {
                return Err(Error::BadName { kind: PART.kind, name: id.into() });
            }
            if let Ok(part) = data.part(id) {
                parts.push((part, None));
                continue;
            }
            let name = format!("part-{}-{}", parts.len(), self.name());
            let aside = data.draft(&name)?.ok_or(Error::InUse { kind: PART.kind, name })?;
            unpack(fetch(Some(id)), PART, aside.path())?;
            parts.push((Part::open(aside.path().join(FILE))?.pinned_as(id)?, Some(aside)));
        }
        let _parts = data.lock_parts()?;
        parts.iter().try_for_each(|(part, _)| data.add_part(part))?;
        draft.publish(&private_folder(data.kind_folder(self.format))?.join(self.name()))
    }
}

/// Unpacks a parcel into `folder` and checks its seal. Only regular files at paths inside the
/// folder are accepted.
fn unpack(from: io::Result<impl Read>, format: Format, folder: &Path) -> Result<()> {
    let unpack = |from| {
        for entry in tar::Archive::new(from).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let kind = entry.header().entry_type();
            let is_inside = path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)));
            if !is_inside || !(kind.is_file() || kind.is_gnu_sparse()) {
                return Err(io::Error::other(format!("{} is not a plain file", path.display())));
            }
            let target = folder.join(path);
            create_parent(&target)?;
            entry.unpack(target)?;
        }
        Ok(())
    };
    from.and_then(unpack).at("receive", folder)?;
    format.unseal(folder, Check::Full).map(|IgnoredAny| ())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_session_arrives_with_its_parts_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let [here, there] = ["a", "b"].map(|name| Data::at(folder.path().join(name)).unwrap());
        File::create(folder.path().join("disk")).unwrap().write_all_at(b"end", 1 << 30).unwrap();
        let part = Part::open(folder.path().join("disk")).unwrap();
        let slot = here.claim(Data::SESSION, "one").unwrap();
        let draft = slot.draft().unwrap();
        fs::write(draft.path().join("files"), "contents").unwrap();
        fs::create_dir_all(draft.path().join("contexts/0")).unwrap();
        fs::write(draft.path().join("contexts/0/memory"), "nested").unwrap();
        slot.store(draft, &"about", std::slice::from_ref(&part)).unwrap();

        let pack = |parcel: &Parcel| {
            let mut bytes = Vec::new();
            parcel.write(&mut bytes).unwrap();
            bytes
        };
        let packed: Vec<_> = here.parcels(Data::SESSION, "one").unwrap().iter().map(pack).collect();
        assert!(packed[0].len() < 1 << 20);
        let slot = there.claim(Data::SESSION, "one").unwrap();
        let mut damaged = packed[0].clone();
        let at = damaged.windows(3).position(|window| window == b"end").unwrap();
        damaged[at] = b'b';
        let error = slot.receive(|id| Ok(&id.map_or(&packed[1], |_| &damaged)[..])).unwrap_err();
        assert!(error.to_string().contains("fails its checksum") && !slot.is_taken(), "{error}");

        slot.receive(|id| Ok(&packed[usize::from(id.is_none())][..])).unwrap();
        let (about, parts) = there.open::<String>(Data::SESSION, "one").unwrap();
        assert_eq!((&*about, parts[0].id()), ("about", part.id()));
        let copy = there.claim(Data::SESSION, "two").unwrap().draft_like("one").unwrap();
        assert_eq!(files_in(copy.path()).unwrap(), ["contexts/0/memory", "files"]);
        assert_eq!(fs::read(copy.path().join("contexts/0/memory")).unwrap(), b"nested");
        // A part that is here is not asked for.
        slot.receive(|id| id.map_or(Ok(&packed[1][..]), |_| Err(io::Error::other("no")))).unwrap();
    }
}
