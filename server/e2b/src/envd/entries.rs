//! A file, as envd's JSON.

use std::time::{Duration, UNIX_EPOCH};

use rung_scheduler::{FileInfo, FileKind};
use serde_json::{Value, json};

use super::UserScope;
use super::metadata::Metadata;
use crate::failure::Result;
use crate::record::Note;
use crate::sandbox::join;

impl UserScope {
    pub async fn stat(&self, path: &str) -> Result<FileInfo> {
        Ok(self.sandbox.files(self.user).await?.stat(path).await?)
    }

    pub async fn describe(&self, path: &str) -> Result<Value> {
        let info = self.stat(path).await?;
        Ok(show(path, &info, &Metadata::read(&self.sandbox.session).unwrap_or_default()))
    }
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn show(path: &str, info: &FileInfo, metadata: &Metadata) -> Value {
    let kind = match info.kind {
        FileKind::File => "FILE_TYPE_FILE",
        FileKind::Folder => "FILE_TYPE_DIRECTORY",
        FileKind::Other if info.link.is_some() => "FILE_TYPE_SYMLINK",
        FileKind::Other => "FILE_TYPE_UNSPECIFIED",
    };
    let modified = UNIX_EPOCH + Duration::from_nanos(info.modified.0.max(0).cast_unsigned());
    let mut entry = json!({
        "name": name_of(path),
        "type": kind,
        "path": path,
        "size": info.size.min(i64::MAX.cast_unsigned()).to_string(),
        "mode": info.mode & 0o777,
        "permissions": permissions(info),
        "owner": account(info.owner),
        "group": account(info.group),
        "modifiedTime": humantime::format_rfc3339_nanos(modified).to_string(),
    });
    if let Some(link) = &info.link {
        entry["symlinkTarget"] = join(&join(path, ".."), link).into();
        entry["isSymlink"] = true.into();
    }
    if let Some(values) = metadata.of(path, info) {
        entry["metadata"] = json!(values);
    }
    entry
}

fn permissions(info: &FileInfo) -> String {
    let kind = match info.kind {
        _ if info.link.is_some() => 'L',
        FileKind::Folder => 'd',
        _ => '-',
    };
    let bit = |(place, letter)| if info.mode & (0o400_u16 >> place) == 0 { '-' } else { letter };
    [kind].into_iter().chain("rwxrwxrwx".char_indices().map(bit)).collect()
}

fn account(id: u32) -> String {
    match id {
        0 => "root".into(),
        1000 => "user".into(),
        _ => id.to_string(),
    }
}
