//! Reading and writing git's index, versions 2 to 4, as `git help gitformat-index` sets it out.
//!
//! A job's index is hostile, so every length in it is checked.

use std::collections::BTreeMap;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::MAX_FILE;

const SHA1_LENGTH: usize = 20;
const SHA256_LENGTH: usize = 32;
/// The ten numbers of an entry that come from `stat`.
const STAT_LENGTH: usize = 40;
const NAME_LENGTH: u16 = 0x0fff;
const STAGE: u16 = 0x3000;
const EXTENDED: u16 = 0x4000;
/// The `skip-worktree` bit of the extended flags.
const SKIP_WORKTREE: u16 = 0x4000;
/// The extensions that hold offsets or positions. Git does without them.
const POSITIONAL: [&[u8]; 3] = [b"EOIE", b"IEOT", b"FSMN"];

#[derive(Clone)]
pub struct IndexEntry {
    stat: [u8; STAT_LENGTH],
    object: Vec<u8>,
    /// The entry's flags, without the name's length or the `EXTENDED` bit.
    flags: u16,
    extended_flags: u16,
    pub path: Vec<u8>,
}

impl IndexEntry {
    fn mode(&self) -> &[u8] {
        &self.stat[24..28]
    }

    /// Whether the entry is a submodule, or a whole folder of a sparse index.
    pub fn is_folder(&self) -> bool {
        self.mode()[2] & 0x40 != 0
    }

    pub fn is_in_conflict(&self) -> bool {
        self.flags & STAGE != 0
    }

    /// Whether git takes the working file to be unchanged, without looking for it.
    pub fn skips_worktree(&self) -> bool {
        self.extended_flags & SKIP_WORKTREE != 0
    }

    pub fn set_skips_worktree(&mut self, skips: bool) {
        self.extended_flags &= !SKIP_WORKTREE;
        self.extended_flags |= if skips { SKIP_WORKTREE } else { 0 };
    }

    /// Returns what the entry stages: all but git's cached `stat` of the working file.
    fn staged(&self) -> (&[u8], &[u8], &[u8], u16, u16) {
        (&self.path, self.mode(), &self.object, self.flags, self.extended_flags)
    }
}

pub struct Index {
    version: u32,
    hash_length: usize,
    pub entries: Vec<IndexEntry>,
    /// The signature and the data of each extension.
    extensions: Vec<(Vec<u8>, Vec<u8>)>,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn count(&mut self) -> Option<usize> {
        u32::from_be_bytes(self.array()?).try_into().ok()
    }

    /// Reads a name and the NUL after it.
    fn name(&mut self) -> Option<&'a [u8]> {
        let name = self.bytes(self.0.iter().position(|byte| *byte == 0)?)?;
        self.bytes(1).map(|_| name)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut number = 0_usize;
        loop {
            let [byte] = self.array()?;
            number |= usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(number);
            }
            number = number.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    /// Reads an EWAH bitmap and returns its set positions, which must all be below `end`.
    fn bitmap(&mut self, end: usize) -> Option<Vec<usize>> {
        self.count()?;
        let length = self.count()?.checked_mul(8)?;
        let mut words = Reader(self.bytes(length)?);
        self.count()?;
        let mut positions = Vec::new();
        let mut at = 0_usize;
        while let Some(marker) = words.array().map(u64::from_be_bytes) {
            let run = usize::try_from((marker >> 1) & 0xffff_ffff).ok()? * 64;
            if marker & 1 == 1 {
                positions.extend(at..Some(at + run).filter(|last| *last <= end)?);
            }
            at = at.checked_add(run).filter(|at| *at <= end + 64)?;
            for _ in 0..marker >> 33 {
                let word = u64::from_be_bytes(words.array().filter(|_| at <= end)?);
                positions.extend((0..64).filter(|bit| word >> bit & 1 == 1).map(|bit| at + bit));
                at += 64;
            }
        }
        positions.last().is_none_or(|last| *last < end).then_some(positions)
    }
}

fn write_varint(mut number: usize, bytes: &mut Vec<u8>) {
    let mut backwards = vec![number.to_le_bytes()[0] & 0x7f];
    while number >= 0x80 {
        number = (number >> 7) - 1;
        backwards.push(number.to_le_bytes()[0] | 0x80);
    }
    bytes.extend(backwards.iter().rev());
}

fn write_count(count: usize, bytes: &mut Vec<u8>) {
    bytes.extend(u32::try_from(count).unwrap_or(u32::MAX).to_be_bytes());
}

impl Index {
    /// Parses an index. A split index is joined with its shared part, which `beside` reads by name.
    pub fn parse(bytes: &[u8], beside: impl FnOnce(&str) -> Option<Vec<u8>>) -> Option<Self> {
        // Only the repository's settings name its hash, but the wrong length never parses.
        let mut index =
            Self::parse_as(bytes, SHA1_LENGTH).or_else(|| Self::parse_as(bytes, SHA256_LENGTH))?;
        let Some(at) = index.extensions.iter().position(|(name, _)| name == b"link") else {
            return Some(index);
        };
        let (_, link) = index.extensions.remove(at);
        let mut link = Reader(&link);
        let hash = link.bytes(index.hash_length)?;
        if hash.iter().any(|byte| *byte != 0) {
            let hex = hex::encode(hash);
            let shared = Self::parse_as(&beside(&format!("sharedindex.{hex}"))?, hash.len())?;
            index.join(shared.entries, link)?;
        }
        Some(index)
    }

    fn parse_as(bytes: &[u8], hash_length: usize) -> Option<Self> {
        let body = bytes.get(..bytes.len().checked_sub(hash_length)?)?;
        let mut reader = Reader(body.strip_prefix(b"DIRC")?);
        let version = Some(u32::from_be_bytes(reader.array()?))
            .filter(|version| (2..=4).contains(version))?;
        let mut entries = Vec::<IndexEntry>::new();
        let mut room = MAX_FILE;
        for _ in 0..reader.count()? {
            let start = reader.0.len();
            let stat = reader.array()?;
            let object = reader.bytes(hash_length)?.to_vec();
            let flags = u16::from_be_bytes(reader.array()?);
            let extended_flags =
                if flags & EXTENDED == 0 { 0 } else { u16::from_be_bytes(reader.array()?) };
            let mut path = Vec::new();
            if version == 4 {
                let previous = entries.last().map_or(&[][..], |entry| &entry.path);
                let kept = previous.len().checked_sub(reader.varint()?)?;
                path.extend(&previous[..kept]);
            }
            path.extend(reader.name()?);
            if version < 4 {
                let length = start - reader.0.len();
                reader.bytes(length.next_multiple_of(8) - length)?;
            }
            room = room.checked_sub(path.len() as u64)?;
            if path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
                return None;
            }
            let flags = flags & !(NAME_LENGTH | EXTENDED);
            entries.push(IndexEntry { stat, object, flags, extended_flags, path });
        }
        let mut extensions = Vec::new();
        while !reader.0.is_empty() {
            let name = reader.bytes(4).filter(|name| name.iter().all(u8::is_ascii_alphabetic))?;
            let length = reader.count().filter(|_| extensions.len() < 64)?;
            extensions.push((name.to_vec(), reader.bytes(length)?.to_vec()));
        }
        Some(Self { version, hash_length, entries, extensions })
    }

    /// Joins a split index with its `shared` entries. Its first entries replace some of those, and
    /// the rest are added.
    fn join(&mut self, mut shared: Vec<IndexEntry>, mut link: Reader<'_>) -> Option<()> {
        let (deleted, replaced) = match link.0 {
            [] => Default::default(),
            _ => (link.bitmap(shared.len())?, link.bitmap(shared.len())?),
        };
        let mut own = std::mem::take(&mut self.entries).into_iter();
        for position in replaced {
            let old = shared.get_mut(position)?;
            *old = IndexEntry { path: std::mem::take(&mut old.path), ..own.next()? };
        }
        let kept = shared.into_iter().enumerate();
        let kept = kept.filter(|(position, _)| deleted.binary_search(position).is_err());
        let all = kept.map(|(_, entry)| entry).chain(own);
        let sorted: BTreeMap<_, _> =
            all.map(|entry| ((entry.path.clone(), entry.flags & STAGE), entry)).collect();
        self.entries = sorted.into_values().collect();
        Some(())
    }

    /// Whether the two indexes differ only in what git has cached of the working files.
    pub fn stages_the_same(&self, other: &Self) -> bool {
        self.entries.iter().map(IndexEntry::staged).eq(other.entries.iter().map(IndexEntry::staged))
    }

    /// Returns the name of the tree that the index stages, if git has cached it. A commit caches
    /// it, a refresh keeps it, and staging anything drops it.
    pub fn tree(&self) -> Option<&[u8]> {
        let (_, cache) = self.extensions.iter().find(|(name, _)| name == b"TREE")?;
        // The root comes first, with no name. Its count of entries is -1 once it is out of date.
        let rest = cache.strip_prefix(format!("\0{} ", self.entries.len()).as_bytes())?;
        let line_end = rest.iter().position(|byte| *byte == b'\n')?;
        rest[line_end + 1..].get(..self.hash_length)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let is_extended = self.entries.iter().any(|entry| entry.extended_flags != 0);
        let version = if self.version == 4 { 4 } else { 2 + u32::from(is_extended) };
        let mut bytes = b"DIRC".to_vec();
        bytes.extend(version.to_be_bytes());
        write_count(self.entries.len(), &mut bytes);
        let mut previous: &[u8] = &[];
        for entry in &self.entries {
            let start = bytes.len();
            bytes.extend(entry.stat);
            bytes.extend(&entry.object);
            let length = u16::try_from(entry.path.len()).unwrap_or(u16::MAX).min(NAME_LENGTH);
            if entry.extended_flags == 0 {
                bytes.extend((entry.flags | length).to_be_bytes());
            } else {
                bytes.extend((entry.flags | length | EXTENDED).to_be_bytes());
                bytes.extend(entry.extended_flags.to_be_bytes());
            }
            if version == 4 {
                let common = previous.iter().zip(&entry.path).take_while(|(a, b)| a == b).count();
                write_varint(previous.len() - common, &mut bytes);
                bytes.extend(&entry.path[common..]);
                bytes.push(0);
            } else {
                bytes.extend(&entry.path);
                bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
            }
            previous = &entry.path;
        }
        for (name, data) in &self.extensions {
            if !POSITIONAL.contains(&name.as_slice()) {
                bytes.extend(name);
                write_count(data.len(), &mut bytes);
                bytes.extend(data);
            }
        }
        let hash =
            if self.hash_length == SHA1_LENGTH { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
        let checksum = digest(hash, &bytes);
        bytes.extend(checksum.as_ref());
        bytes
    }
}
