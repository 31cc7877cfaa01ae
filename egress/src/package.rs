//! Packages that have a page of their own upstream, which lists their files.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use crate::ecosystem::Ecosystem;
use crate::listing::Listing;
use crate::location::{Location, Server};
use crate::registry::Links;
use crate::vetting::Cutoff;
use crate::{npm, pip};

/// A package's valid name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Package {
    Pip(pip::Project),
    Npm(npm::Name),
}

/// Which of a page's two forms a guest gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// The form made for installers: JSON for pip, the abbreviated packument for npm.
    Compact,
    /// HTML for pip, the full packument for npm.
    Classic,
}

/// How one guest is shown a page.
#[derive(Clone)]
pub(crate) struct View {
    pub form: Form,
    pub cutoff: Cutoff,
    pub links: Links,
    /// The job's slots for large pages.
    pub large_pages: Arc<Semaphore>,
}

/// A page as the server sent it, uncompressed.
pub(crate) struct Fetched {
    /// Where the page was found, after redirects.
    pub url: Url,
    pub is_json: bool,
    pub body: Vec<u8>,
    /// The slot that a large page takes.
    pub large_slot: Option<OwnedSemaphorePermit>,
}

/// A page as a guest sees it, and the files behind its links.
pub(crate) struct Page {
    /// The files that the page lists. Jobs share this, so it includes the files that are too new
    /// for this job.
    pub listing: Arc<Listing>,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// How many files the body shows.
    pub shown: usize,
    /// How many files the body leaves out as too new or undated.
    pub hidden: usize,
    /// How many of the hidden files are undated.
    pub undated: usize,
    /// The slot that a large page takes.
    pub large_slot: Option<OwnedSemaphorePermit>,
}

impl Package {
    pub fn ecosystem(&self) -> Ecosystem {
        match self {
            Self::Pip(_) => Ecosystem::Pip,
            Self::Npm(_) => Ecosystem::Npm,
        }
    }

    /// Returns the form that a guest's `Accept` header asks for.
    pub fn form(&self, accept: &str) -> Form {
        let compact = match self {
            Self::Pip(_) => pip::JSON,
            Self::Npm(_) => npm::ABBREVIATED,
        };
        if accept.contains(compact) { Form::Compact } else { Form::Classic }
    }

    /// Returns the form nearest to `wanted` for which the server sends release dates.
    pub fn dated(&self, wanted: Form) -> Form {
        match self {
            Self::Pip(_) => wanted,
            Self::Npm(_) => Form::Classic,
        }
    }

    pub fn server<'a>(&self, location: &'a Location) -> &'a Server {
        let scope = match self {
            Self::Pip(_) => None,
            Self::Npm(name) => name.scope(),
        };
        scope.and_then(|scope| location.scopes.get(scope)).unwrap_or(&location.server)
    }

    /// Returns the page's path below the server's URL, and the `Accept` header to ask with.
    pub fn request(&self, form: Form) -> (String, String) {
        match self {
            Self::Pip(project) => pip::request(project),
            Self::Npm(name) => npm::request(name, form),
        }
    }

    /// Turns a fetched page into the guest's. An error completes the phrase "a page that".
    pub fn read(&self, fetched: Fetched, view: &View) -> Result<Page, String> {
        let page = match self {
            Self::Pip(project) => pip::read(project, &fetched, view),
            Self::Npm(name) => npm::read(name, &fetched, view),
        };
        Ok(Page { large_slot: fetched.large_slot, ..page? })
    }
}

impl std::fmt::Display for Package {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Pip(project) => project.fmt(formatter),
            Self::Npm(name) => name.fmt(formatter),
        }
    }
}
