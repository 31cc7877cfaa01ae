//! Looking for many names in one folder with one request, for `python/rung_wasm/hidden.py`.
//!
//! A search comes the way of a call to a tool, which is JSON and so cannot start as a search does.

use rung_wire::file::{Kind, MAX_NAMES, Request};
use wasmtime_wasi::p1::types::Errno;

use super::tree::{Node, Tree};
use super::{Host, Result};

/// What comes before a search's absolute path, and between that and its names.
const SEPARATOR: u8 = 0;

/// A folder, and the names that are looked for in it.
pub struct Search<'a> {
    folder: &'a [u8],
    /// With a slash between each two.
    names: &'a [u8],
}

impl<'a> Search<'a> {
    /// Returns `None` for a call to a tool.
    pub fn parse(call: &'a [u8]) -> Option<Self> {
        let mut parts = call.strip_prefix(&[SEPARATOR])?.splitn(2, |byte| *byte == SEPARATOR);
        Some(Self { folder: parts.next()?, names: parts.next()? })
    }
}

impl Host {
    /// Returns false only if the folder is certain to have none of the names.
    pub(super) async fn may_find(&mut self, search: Search<'_>) -> Result<bool> {
        match self.find_any(search).await {
            Ok(()) => Ok(true),
            Err(error) => match error.downcast_ref() {
                Some(errno) => Ok(*errno != Errno::Noent),
                None => Err(error),
            },
        }
    }

    async fn find_any(&mut self, search: Search<'_>) -> Result<()> {
        let parent = self.tree.parent(vec![Tree::ROOT], search.folder).await?;
        let found = self.tree.finish(parent, true, false).await?;
        let Node::Work(parent, Kind::Directory) = found.existing()? else { return Ok(()) };
        let names: Vec<_> = search.names.split(|byte| *byte == b'/').map(Vec::from).collect();
        if names.len() > MAX_NAMES {
            return Ok(());
        }
        self.tree.link.request_attr(Request::LookupAny { parent, names }).await.map(drop)
    }
}
