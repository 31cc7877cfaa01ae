//! Requests about a session's files, and their answers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A folder to make.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = At)]
pub struct NewFolder {
    /// The path, absolute or from the working directory.
    pub path: String,
}

/// A file or a folder to move.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Move)]
pub struct MoveFile {
    /// The present path.
    pub from: String,
    /// The new path.
    pub to: String,
}

/// What is at a path. A link is described by what it leads to, if that exists.
#[derive(Serialize, ToSchema)]
#[schema(as = File)]
pub struct FileDescription {
    /// The last part of the path.
    pub name: String,
    /// What kind of thing is there.
    pub kind: FileType,
    /// The size in bytes.
    pub size: u64,
    /// The permission bits.
    pub mode: u16,
    /// When the contents last changed.
    #[schema(format = DateTime)]
    pub modified: String,
    /// The target of a symbolic link.
    #[schema(required)]
    pub link: Option<String>,
}

/// The kinds of thing that can be at a path.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileType {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// Anything else, such as a link that leads nowhere.
    Other,
}

/// A folder's contents.
#[derive(Serialize, ToSchema)]
pub struct Listing {
    /// The entries, by name.
    pub entries: Vec<FileDescription>,
}
