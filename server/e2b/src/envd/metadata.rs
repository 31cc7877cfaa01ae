//! The names and values that a client gives a file when it uploads it.
//!
//! The workspace has no extended attributes, so they are kept by path, with the file's size and
//! time. A file that the sandbox's own programs change or replace has none, never another's.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use rung_scheduler::FileInfo;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::record::{Note, StringMap};

const MAX_FILES: usize = 1000;
const MAX_SIZE: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Metadata(BTreeMap<String, Tagged>);

#[derive(Serialize, Deserialize)]
struct Tagged {
    stamp: (u64, i64),
    values: StringMap,
}

impl Note for Metadata {
    const KEY: &str = "e2b_files";
}

pub fn in_headers(headers: &HeaderMap) -> Result<StringMap> {
    let pairs = headers.iter().filter_map(|(name, value)| {
        let name = name.as_str().strip_prefix("x-metadata-")?;
        Some((name.into(), String::from_utf8_lossy(value.as_bytes()).into()))
    });
    let values: StringMap = pairs.collect();
    if values.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_SIZE {
        return Err(Failure::invalid("a file's metadata is larger than 4 KiB"));
    }
    Ok(values)
}

fn stamp(info: &FileInfo) -> (u64, i64) {
    (info.size, info.modified.0)
}

fn is_within(path: &str, top: &str) -> bool {
    path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Metadata {
    pub fn of(&self, path: &str, info: &FileInfo) -> Option<&StringMap> {
        self.0.get(path).filter(|tagged| tagged.stamp == stamp(info)).map(|tagged| &tagged.values)
    }

    pub fn set(&mut self, path: &str, info: &FileInfo, values: StringMap) -> Result<()> {
        if self.0.len() >= MAX_FILES && !self.0.contains_key(path) {
            let message =
                format!("{path} was written, but only {MAX_FILES} files can have metadata");
            return Err(Failure::invalid(message));
        }
        self.0.insert(path.into(), Tagged { stamp: stamp(info), values });
        Ok(())
    }

    pub fn forget(&mut self, top: &str) {
        self.0.retain(|path, _| !is_within(path, top));
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        let moved: Vec<_> = self.0.extract_if(.., |path, _| is_within(path, from)).collect();
        self.forget(to);
        self.0.extend(moved.into_iter().map(|(path, tagged)| (path.replacen(from, to, 1), tagged)));
    }
}
