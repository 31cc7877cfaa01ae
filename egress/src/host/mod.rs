//! Finding an ecosystem's [`Location`], from rung's settings or else from the host's own tools.

mod inquiry;
mod note;

pub(crate) use inquiry::{Inquiry, Said};

use self::note::Note;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::location::{Credentials, Location, Server, Transit};
use crate::settings::Settings;
use crate::transport::is_loopback;
use crate::{apt, npm, pip};

/// Finds out no more than it is asked for, and each thing once. It sends nothing upstream.
pub(crate) struct Finder {
    ecosystem: Ecosystem,
    source: Option<String>,
    location: Option<Location>,
}

impl Finder {
    pub fn new(ecosystem: Ecosystem) -> Self {
        Self { ecosystem, source: None, location: None }
    }

    pub async fn source(&mut self, settings: &Settings) -> Result<String, Failure> {
        if let Some(own) = self.own(settings)?
            && !self.borrows_credentials(settings, &own)
        {
            return Ok(own.source());
        }
        self.recall(settings);
        match &self.source {
            Some(source) => Ok(source.clone()),
            None => Ok(self.ask(settings).await?.source()),
        }
    }

    pub async fn location(&mut self, settings: &Settings) -> Result<Location, Failure> {
        // This needs no proxy or certificate, and the tools are slow to start.
        if let Some(own) = self.own(settings)?
            && own.url.scheme() == "http"
            && is_loopback(&own.url)
            && !self.borrows_credentials(settings, &own)
        {
            return Ok(Location::new(own, Transit::default()));
        }
        self.recall(settings);
        match &self.location {
            Some(location) => Ok(location.clone()),
            None => self.ask(settings).await,
        }
    }

    /// The server that rung's own variable names.
    fn own(&self, settings: &Settings) -> Result<Option<Server>, Failure> {
        let name = self.ecosystem.terms().address;
        settings.text(name).map(|text| Server::parse(self.ecosystem, name, &text, true)).transpose()
    }

    /// npm keeps its tokens apart from its registry's URL, so one may be meant for `own`.
    fn borrows_credentials(&self, settings: &Settings, own: &Server) -> bool {
        self.ecosystem == Ecosystem::Npm
            && settings.opted_in(self.ecosystem)
            && own.credentials == Credentials::None
    }

    fn recall(&mut self, settings: &Settings) {
        if self.source.is_none()
            && let Some(note) = Note::read(settings, self.ecosystem)
        {
            (self.source, self.location) = (Some(note.source), note.location);
        }
    }

    async fn ask(&mut self, settings: &Settings) -> Result<Location, Failure> {
        let own = self.own(settings)?;
        let mut inquiry = Inquiry::new(settings, self.ecosystem, own.is_some());
        let location = match self.ecosystem {
            Ecosystem::Pip => pip::locate(&mut inquiry, own).await?,
            Ecosystem::Npm => npm::locate(&mut inquiry, own).await?,
            Ecosystem::Apt => apt::locate(&mut inquiry, own).await?,
        };
        if let Some(grounds) = inquiry.grounds() {
            Note::write(settings, self.ecosystem, grounds, &location);
        }
        (self.source, self.location) = (Some(location.source()), Some(location.clone()));
        Ok(location)
    }
}
