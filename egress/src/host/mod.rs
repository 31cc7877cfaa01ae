//! Finding an ecosystem's [`Location`], from rung's settings or else from the host's own tools.

mod inquiry;
mod note;

pub(crate) use inquiry::{Inquiry, Said};

use self::note::Note;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::location::{Location, Server, Transit};
use crate::settings::Settings;
use crate::transport::is_loopback;
use crate::{apt, npm, pip};

fn is_plain_loopback(server: &Server) -> bool {
    server.url.scheme() == "http" && is_loopback(&server.url)
}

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
            && self.has_one_server()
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
            && self.has_one_server()
            && is_plain_loopback(&own)
        {
            return Ok(Location::new(own, Transit::default()));
        }
        self.recall(settings);
        let mut location = match &self.location {
            Some(location) => location.clone(),
            None => self.ask(settings).await?,
        };
        if location.servers().all(is_plain_loopback) && self.own(settings)?.is_some() {
            location.access = Transit::default();
        }
        Ok(location)
    }

    /// The server that rung's own variable names.
    fn own(&self, settings: &Settings) -> Result<Option<Server>, Failure> {
        let name = self.ecosystem.terms().address;
        settings.text(name).map(|text| Server::parse(self.ecosystem, name, &text, true)).transpose()
    }

    /// pip and npm may have further servers, which only their own settings show.
    fn has_one_server(&self) -> bool {
        self.ecosystem == Ecosystem::Apt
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
