//! Reading, writing and listing a session's files.

use std::io::ErrorKind;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_scheduler::{FileInfo, FileKind, Files, Refusal};
use rung_server::{Admitted, Fault};
use serde::Deserialize;

use super::Work;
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

impl Work<'_> {
    /// A path that only a VM has makes the session climb, which may need first-time set-up.
    async fn reach(&self, path: &str) -> Result<Admitted, Fault> {
        let files = self.entry.live()?.files();
        let set_up = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.set_up_to_climb().await
        };
        tokio::select! {
            _ = files.stat(path) => {}
            ready = set_up => ready?,
        }
        self.entry.admit().await
    }

    pub async fn read(&mut self, Read { path, offset }: Read) -> Result<(), Fault> {
        let live = self.reach(&path).await?;
        let (files, refused) = (live.files(), |why| refused("read", why));
        let size = files.stat(&path).await.map_err(refused)?.size;
        let piece = files.read_at(&path, offset).await.map_err(refused)?;
        if offset == 0 && image_type(&piece).is_some() {
            self.answer.image(&read_image(&files, &path).await.map_err(refused)?);
            self.answer.is_error = !self.answer.has_images();
            return Ok(());
        }
        let shown = whole_characters(&piece);
        if shown.contains(&0) {
            return Err(Fault::unsupported(format!("{path} is binary, and has {size} bytes"))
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

    pub async fn attach_image(&mut self, path: &str) -> Result<(), Fault> {
        let live = self.entry.admit().await?;
        let bytes = read_image(&live.files(), path).await?;
        if image_type(&bytes).is_some() {
            self.answer.image(&bytes);
        }
        Ok(())
    }

    pub async fn write(&mut self, Write { path, content, encoding }: Write) -> Result<(), Fault> {
        let bytes = match encoding {
            Encoding::Text => content.into_bytes(),
            Encoding::Base64 => STANDARD
                .decode(content.split_ascii_whitespace().collect::<String>())
                .map_err(|why| Fault::invalid(format!("`content` is not base64: {why}")))?,
        };
        let live = self.reach(&path).await?;
        let files = live.files();
        files.write(&path, &bytes).await.map_err(|why| refused("write", why))?;
        self.answer.note(format!("Wrote {} bytes to {}.", bytes.len(), files.absolute(&path)));
        Ok(())
    }

    pub async fn list(&mut self, List { path }: List) -> Result<(), Fault> {
        let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
        let live = self.reach(&path).await?;
        let files = live.files();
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

/// Stops once there is more than can be shown.
async fn read_image(files: &Files, path: &str) -> Result<Vec<u8>, Refusal> {
    let mut download = files.download(path).await?;
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_IMAGE
        && let Some(piece) = download.next().await?
    {
        bytes.extend(piece);
    }
    Ok(bytes)
}

/// As much as one answer holds, ending where a character does.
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

fn refused(verb: &str, refusal: Refusal) -> Fault {
    let Refusal::Os { kind, .. } = &refusal else { return refusal.into() };
    let fault = Fault::invalid(format!("cannot {verb} {refusal}"));
    match kind {
        ErrorKind::NotFound => fault.hint("call list_files to see what the sandbox has"),
        ErrorKind::IsADirectory => fault.hint("name a file in it; list_files shows them"),
        ErrorKind::NotADirectory => fault.hint("a part of that path is a file, not a folder"),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            fault.hint("use a path in the working directory, or in /tmp")
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            fault.hint("delete files that you no longer need")
        }
        _ => fault,
    }
}
