//! One project's files, where the host's pip has several places to look.
//!
//! pip takes the highest version that any of them has, so a public squatter wins over a private
//! package. Here only a well-known name is merged so.

use std::io;
use std::path::Path;

use url::Url;

use super::file_name::FileName;
use super::page::{File, Files};
use super::{Project, parse, request};
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, run_blocking};
use crate::listing::ListedBy;
use crate::location::{Credentials, Place, Rank, Source};
use crate::package::{Fetched, Page, View};
use crate::upstream::{Missing, PageRequest, Upstream};
use crate::vetting::{is_well_known, normalize};

/// Returns the project's page, or `None` if no source has it. A source that fails is never skipped.
pub(crate) async fn merged_page(
    upstream: &Upstream,
    project: &Project,
    view: &View,
) -> Result<Option<Page>, Failure> {
    let is_public = is_well_known(Ecosystem::Pip, &project.to_string());
    let mut found: Vec<(&Source, Vec<File>)> = Vec::new();
    for (number, source) in upstream.location.sources.iter().enumerate() {
        if let Some((first, _)) = found.first()
            && first.rank < source.rank
            && (first.rank == Rank::Private || !is_public)
        {
            break;
        }
        let files = files_of(upstream, number, source, project, is_public, view).await?;
        if files.is_empty() {
            continue;
        }
        if let Some((first, earlier)) = found.first()
            && !is_public
            && !share_a_file(earlier, &files)
        {
            return Err(ambiguous(project, first, source));
        }
        found.push((source, files));
    }
    if found.is_empty() {
        return Ok(None);
    }
    let files = Files::collect(found.into_iter().flat_map(|(_, files)| files));
    let files = files.map_err(|problem| {
        Failure::new(format!("the page for {project} {problem}"), Ecosystem::Pip.set_address())
    })?;
    Ok(Some(super::show(project, files, view)))
}

/// Whether two sources hold the same project, as a mirror and its original do.
fn share_a_file(some: &[File], others: &[File]) -> bool {
    let is_same = |a: &File, b: &File| a.url == b.url || (a.hash.is_some() && a.hash == b.hash);
    some.iter().any(|file| others.iter().any(|other| is_same(file, other)))
}

fn ambiguous(project: &Project, first: &Source, second: &Source) -> Failure {
    let first = first.place.describe();
    let second = second.place.describe();
    Failure::new(
        format!(
            "{first} and {second} have different packages named {project}, and one may be a squatter's"
        ),
        "set RUNG_PIP_PRIVATE_INDEX to the URL or folder that is yours, which then comes first",
    )
}

async fn files_of(
    upstream: &Upstream,
    number: usize,
    source: &Source,
    project: &Project,
    is_public: bool,
    view: &View,
) -> Result<Vec<File>, Failure> {
    let (path, accept) = request(project);
    let (server, url) = match &source.place {
        Place::Index(server) => (server, server.below(&path)),
        Place::Links(server) => (server, server.url.clone()),
        Place::Folder(folder) => {
            let folder = folder.clone();
            let project = project.clone();
            return run_blocking(move || files_in(&folder, &project, is_public)).await;
        }
    };
    // An index in a storage bucket answers 403 for what it lacks. For a name that may be private,
    // that cannot be told from a refusal.
    let is_open = is_public && server.credentials == Credentials::None;
    let missing = if is_open && server.url != upstream.location.server.url {
        Missing::AlsoForbidden
    } else {
        Missing::NotFound
    };
    let read = |Fetched { url, is_json, body, large_slot: _held }: Fetched| {
        if is_json { parse::json(&body, &url) } else { parse::html(&body, &url) }
    };
    let package = project.to_string();
    let large_pages = view.large_pages.clone();
    let request = PageRequest { server, url, accept: &accept, missing, package, large_pages };
    let page = upstream.fetch(request, read).await?;
    let mut files = page.map(Files::into_files).unwrap_or_default();
    if matches!(source.place, Place::Links(_)) {
        files.retain(|file| is_of(project, &file.name));
    }
    for file in &mut files {
        file.listed_by = ListedBy::Source(number);
    }
    Ok(files)
}

/// Whether a wheel or a source archive of this name is the project's.
fn is_of(project: &Project, file: &str) -> bool {
    FileName::parse(file)
        .is_some_and(|name| normalize(Ecosystem::Pip, name.project) == project.to_string())
}

fn files_in(folder: &Path, project: &Project, is_public: bool) -> Result<Vec<File>, Failure> {
    let failed = |error: io::Error| {
        Failure::new(
            format!("cannot list a find-links folder of the host's pip: {}", error.kind()),
            format!(
                "make {} a folder that you can read, or take it out of pip's settings",
                folder.display()
            ),
        )
    };
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && is_public => return Ok(Vec::new()),
        entries => entries.map_err(failed)?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry.map_err(failed)?;
        if let Ok(name) = entry.file_name().into_string()
            && is_of(project, &name)
            && entry.path().is_file()
            && let Ok(url) = Url::from_file_path(entry.path())
        {
            files.push(File {
                name,
                url,
                hash: None,
                requires_python: None,
                yanked: None,
                metadata: None,
                released: None,
                size: None,
                listed_by: ListedBy::Folder,
            });
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}
