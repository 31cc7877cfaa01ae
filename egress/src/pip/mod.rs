//! Python packages, from an index that speaks the simple API.

mod archive;
mod config_files;
mod file_name;
mod host;
mod links;
mod page;
mod parse;
mod project;
mod releases;
mod sources;

use std::sync::Arc;

pub(crate) use archive::{CoreMetadata, core_metadata, dependencies};
pub(crate) use host::locate;
pub(crate) use project::{Project, file_route, index_route, releases_route, route};
pub(crate) use releases::Releases;
pub(crate) use sources::merged_page;

use self::page::Files;
use crate::package::{Fetched, Form, Page, View};

pub(crate) const JSON: &str = "application/vnd.pypi.simple.v1+json";
const HTML: &str = "text/html; charset=utf-8";

pub(crate) fn request(project: &Project) -> (String, String) {
    let accept = format!("{JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1");
    (format!("{project}/"), accept)
}

pub(crate) fn read(project: &Project, fetched: &Fetched, view: &View) -> Result<Page, String> {
    let Fetched { url, is_json, body, .. } = fetched;
    let files = if *is_json { parse::json(body, url) } else { parse::html(body, url) }?;
    Ok(show(project, files, view))
}

fn show(project: &Project, mut files: Files, view: &View) -> Page {
    let hidden = files.hide_young(view.cutoff);
    let undated = hidden.iter().filter(|file| file.released.is_none()).count();
    let shown = files.count();
    let (content_type, body) = match view.form {
        Form::Compact => (JSON, files.to_json(project, &view.links)),
        Form::Classic => (HTML, files.to_html(project, &view.links)),
    };
    Page {
        listing: Arc::new(files.listing),
        content_type,
        body,
        shown,
        hidden: hidden.len(),
        undated,
        large_slot: None,
    }
}
