//! `getdents64`.

use std::collections::VecDeque;

use rung_wire::file::{Kind, NodeId};
use wasmtime_wasi::p1::types::Filetype;

use super::ProcessFiles;
use super::open_file::OpenFile;
use super::queries::attributes_of;
use super::status::listed_inode;
use crate::host::tree::{DirEntry, Node, Tree};
use crate::kernel::{Errno, ProcessMemory, Result};

/// The offsets that `.` and `..` take up, ahead of the tree's cursors.
const DOTS: u64 = 2;
/// The bytes of a `linux_dirent64` before its name.
const HEADER: usize = 19;

impl ProcessFiles {
    pub(super) async fn list(
        &self,
        memory: &mut ProcessMemory<'_>,
        [fd, address, room]: [u64; 3],
    ) -> Result<u64> {
        let file = self.file(fd)?;
        let node = file.node().filter(|_| file.is_folder()).ok_or(Errno::NOTDIR)?;
        let buffer = memory.bytes_mut(address, room & u64::from(u32::MAX))?;
        let tree = &mut *self.system.tree().await;
        let mut is_in_tmp = false;
        if let Node::Work(node, _) = node {
            is_in_tmp = attributes_of(tree, node).await?.root == NodeId::TMP;
        }
        if is_in_tmp || !matches!(node, Node::Work(..)) {
            self.check_hides_inodes()?;
        }
        if file.unlisted.lock().is_empty() {
            file.keep_unlisted(next_entries(tree, file, node).await?)?;
        }
        let mut entries = file.unlisted.lock();
        let mut used = 0;
        while let Some(entry) = entries.front() {
            let length = (HEADER + entry.name.len() + 1).next_multiple_of(8);
            let Some(record) = buffer.get_mut(used..used + length) else { break };
            record.fill(0);
            record[..8].copy_from_slice(&listed_inode(tree, entry.node, is_in_tmp).to_le_bytes());
            record[8..16].copy_from_slice(&entry.cursor.to_le_bytes());
            record[16..18].copy_from_slice(&length.to_le_bytes()[..2]);
            record[18] = entry_type(tree, entry.node);
            record[HEADER..][..entry.name.len()].copy_from_slice(&entry.name);
            used += length;
            file.set_offset(entry.cursor);
            entries.pop_front();
        }
        if used == 0 && !entries.is_empty() { Err(Errno::INVAL.into()) } else { Ok(used as u64) }
    }
}

/// Returns the next few entries after the file's offset. Their cursors are offsets too.
async fn next_entries(tree: &mut Tree, file: &OpenFile, node: Node) -> Result<VecDeque<DirEntry>> {
    let offset = file.offset();
    let entries = tree.list(node, offset.saturating_sub(DOTS)).await?;
    let above = file.trail().iter().nth_back(1).copied().unwrap_or(node);
    let dots = [(".", node, 1), ("..", above, DOTS)]
        .into_iter()
        .filter(|(_, _, cursor)| *cursor > offset)
        .map(|(name, node, cursor)| DirEntry { name: name.into(), node, cursor });
    let entries =
        entries.into_iter().map(|entry| DirEntry { cursor: entry.cursor + DOTS, ..entry });
    Ok(dots.chain(entries).collect())
}

fn entry_type(tree: &Tree, node: Node) -> u8 {
    match (node, tree.filetype(node)) {
        (Node::Work(_, Kind::Fifo), _) => libc::DT_FIFO,
        (Node::Work(_, Kind::Socket), _) => libc::DT_SOCK,
        (_, Filetype::Directory) => libc::DT_DIR,
        (_, Filetype::SymbolicLink) => libc::DT_LNK,
        (_, Filetype::RegularFile) => libc::DT_REG,
        _ => libc::DT_CHR,
    }
}
