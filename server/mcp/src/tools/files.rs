//! Reading, writing and listing a session's files.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_api::{Errno, Error, Result};
use rung_scheduler::{FileInfo, FileKind, Files};
use rung_server::Admitted;
use serde::Deserialize;

use super::ToolRun;
use crate::answer::{MAX_IMAGE, MAX_TEXT, image_type};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    path: String,
    #[serde(default)]
    offset: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: String,
    content: String,
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    Text,
    Base64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    path: Option<String>,
}

impl ToolRun<'_> {
    /// Admits a request about `path`. A path that only a VM has starts one, which may need
    /// first-time set-up.
    async fn admit_for_path(&self, path: &str) -> Result<Admitted> {
        let files = self.session.handle()?.files();
        let set_up = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.set_up_to_climb().await
        };
        tokio::select! {
            _ = files.stat(path) => {}
            ready = set_up => ready?,
        }
        self.session.admit().await
    }

    pub async fn read(&mut self, Read { path, offset }: Read) -> Result<()> {
        let handle = self.admit_for_path(&path).await?;
        let files = handle.files();
        let refused = |why| refused("read", why);
        let size = files.stat(&path).await.map_err(refused)?.size;
        let piece = files.read_at(&path, offset).await.map_err(refused)?;
        if offset == 0 && image_type(&piece).is_some() {
            self.answer.image(&read_image(&files, &path).await.map_err(refused)?);
            self.answer.is_error = !self.answer.has_images();
            return Ok(());
        }
        let shown = whole_characters(&piece);
        if shown.contains(&0) {
            return Err(Error::unsupported(format!("{path} is binary, and has {size} bytes"))
                .hint("look into it with run_code"));
        }
        self.answer.text = String::from_utf8_lossy(shown).into_owned();
        if shown.len() < piece.len() {
            let next = offset.saturating_add(shown.len() as u64);
            self.answer.note(format!("The file has {size} bytes. Read on with offset {next}."));
        } else if shown.is_empty() {
            self.answer.note(format!("There is nothing there: the file has {size} bytes."));
        }
        Ok(())
    }

    pub async fn attach_image(&mut self, path: &str) -> Result<()> {
        let handle = self.session.admit().await?;
        let bytes = read_image(&handle.files(), path).await?;
        if image_type(&bytes).is_some() {
            self.answer.image(&bytes);
        }
        Ok(())
    }

    pub async fn write(&mut self, Write { path, content, encoding }: Write) -> Result<()> {
        let bytes = match encoding {
            Encoding::Text => content.into_bytes(),
            Encoding::Base64 => STANDARD
                .decode(content.split_ascii_whitespace().collect::<String>())
                .map_err(|why| Error::denied(format!("`content` is not base64: {why}")))?,
        };
        let handle = self.admit_for_path(&path).await?;
        let files = handle.files();
        files.write(&path, &bytes).await.map_err(|why| refused("write", why))?;
        self.answer.note(format!("Wrote {} bytes to {}.", bytes.len(), files.absolute(&path)));
        Ok(())
    }

    pub async fn list(&mut self, List { path }: List) -> Result<()> {
        let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
        let handle = self.admit_for_path(&path).await?;
        let files = handle.files();
        let entries = files.list(&path).await.map_err(|why| refused("list", why))?;
        let mut left = entries.len();
        for line in entries.iter().map(line) {
            if self.answer.text.len() + line.len() > MAX_TEXT {
                self.answer.note(format!("{left} more are left out. Search them with run_code."));
                break;
            }
            self.answer.section(None, &line);
            left -= 1;
        }
        if entries.is_empty() {
            self.answer.note(format!("{} is empty.", files.absolute(&path)));
        }
        Ok(())
    }
}

/// Reads a file, and stops once there is more than an answer can show.
async fn read_image(files: &Files, path: &str) -> Result<Vec<u8>> {
    let mut download = files.download(path).await?;
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_IMAGE
        && let Some(piece) = download.next().await?
    {
        bytes.extend(piece);
    }
    Ok(bytes)
}

/// Returns as much of `bytes` as one answer holds, ending where a character does.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let starts_one = |&at: &usize| bytes.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (MAX_TEXT - 3..=MAX_TEXT).rev().find(starts_one).unwrap_or(MAX_TEXT);
    &bytes[..end.min(bytes.len())]
}

fn line(entry: &FileInfo) -> String {
    let name = entry.name.replace(char::is_control, "\u{fffd}");
    match (&entry.link, entry.kind) {
        (Some(target), _) => format!("{name} -> {target:?}"),
        (None, FileKind::Folder) => format!("{name}/"),
        (None, FileKind::File) => format!("{name}  ({} bytes)", entry.size),
        (None, FileKind::Other) => name,
    }
}

/// Adds the verb to a file operation's error, and the hint for its errno.
fn refused(verb: &str, mut error: Error) -> Error {
    let Some(errno) = error.errno else { return error };
    error.message = format!("cannot {verb} {}", error.message);
    let hint = match errno {
        Errno::ENOENT => Some("call list_files to see what the sandbox has"),
        Errno::EISDIR => Some("name a file in it; list_files shows them"),
        Errno::ENOTDIR => Some("a part of that path is a file, not a folder"),
        Errno::EACCES | Errno::EPERM | Errno::EROFS => {
            Some("use a path in the working directory, or in /tmp")
        }
        Errno::ENOSPC | Errno::EDQUOT => Some("delete files that you no longer need"),
        _ => None,
    };
    error.hint = hint.map(Into::into);
    error
}
