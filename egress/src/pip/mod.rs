//! Python packages, from an index that speaks the simple API.

mod dependencies;
mod host;
mod page;
mod parse;
mod project;
mod sources;

use std::sync::Arc;

pub(crate) use dependencies::dependencies;
pub(crate) use host::locate;
pub(crate) use project::{Project, route};
pub(crate) use sources::merged_page;

use self::page::Files;
use crate::package::{Fetched, Form, Page};
use crate::vetting::Cutoff;

pub(crate) const JSON: &str = "application/vnd.pypi.simple.v1+json";
const HTML: &str = "text/html; charset=utf-8";

pub(crate) fn request(project: &Project) -> (String, String) {
    let accept = format!("{JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1");
    (format!("{project}/"), accept)
}

pub(crate) fn read(
    project: &Project,
    fetched: &Fetched,
    form: Form,
    cutoff: Cutoff,
) -> Result<Page, String> {
    let Fetched { url, is_json, body } = fetched;
    let files = if *is_json { parse::json(body, url) } else { parse::html(body, url) }?;
    Ok(show(project, files, form, cutoff))
}

fn show(project: &Project, mut files: Files, form: Form, cutoff: Cutoff) -> Page {
    let hidden = files.hide_young(cutoff);
    let undated = hidden.iter().filter(|file| file.released.is_none()).count();
    let shown = files.count();
    let (content_type, body) = match form {
        Form::Compact => (JSON, files.to_json(project)),
        Form::Classic => (HTML, files.to_html(project)),
    };
    Page {
        listing: Arc::new(files.listing),
        content_type,
        body,
        shown,
        hidden: hidden.len(),
        undated,
    }
}
