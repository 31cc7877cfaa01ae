//! What the system tree says of a command's name, for a parent that places the command.

use std::fs::File;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rung_wire::layout::ENVIRONMENT;

use super::Pack;
use crate::host::ParentLink;
use crate::host::tree::{Node, Tree};

/// The programs of the image.
pub struct SystemPrograms(Arc<Pack>);

/// A program on the default `PATH`. Its paths have no symbolic link in them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SystemProgram {
    /// The program's file.
    pub path: String,
    /// For a script, the program after its `#!`.
    pub interpreter: Option<String>,
}

impl SystemPrograms {
    /// Maps a system tree.
    pub fn open(file: &File) -> io::Result<Self> {
        Ok(Self(Arc::new(Pack::map(file, &[])?.with_system(file)?)))
    }

    /// Returns the program `name`, or `None` if the image has none or the tree cannot tell.
    pub fn find(&self, name: &str) -> Option<SystemProgram> {
        let (_, folders) = ENVIRONMENT.iter().find(|(variable, _)| *variable == "PATH")?;
        let mut paths = folders.split(':').map(|folder| format!("{folder}/{name}"));
        let (path, contents) = paths.find_map(|path| self.resolve(path.as_bytes()))?;
        let interpreter = contents.strip_prefix(b"#!").and_then(|line| {
            let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            Some(self.resolve(words.next()?)?.0)
        });
        Some(SystemProgram { path, interpreter })
    }

    /// Returns the real path of the file at `path`, and what the tree has of its contents.
    fn resolve(&self, path: &[u8]) -> Option<(String, &[u8])> {
        let mut tree = Tree::new(self.0.clone(), ParentLink::new().0, &[]).for_commands();
        let walk = async {
            let parent = tree.parent(vec![Tree::ROOT], path).await.ok()?;
            let found = tree.finish(parent, true, false).await.ok()?;
            let Node::System(record) = found.node? else { return None };
            let path = tree.path_of(&found.into_trail()).await.ok()?;
            Some((String::from_utf8(path).ok()?, record))
        };
        // Only the workspace makes a walk wait.
        let Poll::Ready(found) = pin!(walk).poll(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        let (path, record) = found.filter(|found| self.0.kind(found.1) == super::Kind::File)?;
        Some((path, self.0.contents(record)))
    }
}
