//! Finding an ecosystem's [`Location`], from rung's settings or else from the host's own tools.

mod cached;
mod query;

pub(crate) use query::{HostQuery, ToolOutput};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use self::cached::CachedLocation;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, run_blocking};
use crate::location::{Location, NetworkSettings, Server};
use crate::settings::Settings;
use crate::transport::is_loopback;
use crate::{apt, npm, pip};

fn is_plain_loopback(server: &Server) -> bool {
    server.url.scheme() == "http" && is_loopback(&server.url)
}

/// Finds one ecosystem's servers. It asks the host's tools only when it must, and only once, and
/// sends nothing upstream.
pub(crate) struct Locator {
    ecosystem: Ecosystem,
    source: Option<String>,
    location: Option<Location>,
}

impl Locator {
    pub fn new(ecosystem: Ecosystem) -> Self {
        Self { ecosystem, source: None, location: None }
    }

    pub async fn source(&mut self, settings: &Settings) -> Result<String, Failure> {
        if let Some(own) = self.own(settings)?
            && self.has_one_server()
        {
            return Ok(own.source());
        }
        self.load_cached(settings).await?;
        match &self.source {
            Some(source) => Ok(source.clone()),
            None => Ok(self.ask(settings).await?.source()),
        }
    }

    pub async fn location(&mut self, settings: &Settings) -> Result<Location, Failure> {
        // A loopback server needs no proxy or certificate, and the tools are slow to start.
        if let Some(own) = self.own(settings)?
            && self.has_one_server()
            && let direct = Location::new(own, NetworkSettings::default())
            && let direct = apt::with_security(settings, direct)?
            && direct.servers().all(is_plain_loopback)
        {
            return Ok(direct);
        }
        self.load_cached(settings).await?;
        let mut location = match &self.location {
            Some(location) => location.clone(),
            None => self.ask(settings).await?,
        };
        if location.servers().all(is_plain_loopback) && self.own(settings)?.is_some() {
            location.network = NetworkSettings::default();
        }
        Ok(location)
    }

    /// Returns the server that rung's own environment variable names.
    fn own(&self, settings: &Settings) -> Result<Option<Server>, Failure> {
        let name = self.ecosystem.terms().address;
        settings.text(name).map(|text| Server::parse(self.ecosystem, name, &text, true)).transpose()
    }

    /// Whether the ecosystem has only one server. pip and npm may have more, which only their own
    /// settings show.
    fn has_one_server(&self) -> bool {
        self.ecosystem == Ecosystem::Apt
    }

    async fn load_cached(&mut self, settings: &Settings) -> Result<(), Failure> {
        if self.source.is_some() {
            return Ok(());
        }
        let settings = settings.clone();
        let ecosystem = self.ecosystem;
        let read = move || Ok(CachedLocation::read(&settings, ecosystem));
        if let Some(cached) = run_blocking(read).await? {
            self.source = Some(cached.source);
            self.location = cached.location;
        }
        Ok(())
    }

    /// Asks the host's tools. That reads files between their runs, so it has a thread of its own.
    async fn ask(&mut self, settings: &Settings) -> Result<Location, Failure> {
        let own = self.own(settings)?;
        let settings = settings.clone();
        let ecosystem = self.ecosystem;
        // Dropping this future closes the channel, which kills a tool that is running.
        let (_waiting, abandoned) = oneshot::channel::<()>();
        let location = run_blocking(move || {
            let runtime = Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| cannot_ask(&error.to_string()))?;
            runtime.block_on(async {
                tokio::select! {
                    location = locate(&settings, ecosystem, own) => location,
                    _ = abandoned => Err(cannot_ask("nobody waits for the answer")),
                }
            })
        })
        .await?;
        self.source = Some(location.source());
        self.location = Some(location.clone());
        Ok(location)
    }
}

fn cannot_ask(why: &str) -> Failure {
    Failure::with_hint(format!("cannot ask the host's package tools: {why}"), "try again")
}

async fn locate(
    settings: &Settings,
    ecosystem: Ecosystem,
    own: Option<Server>,
) -> Result<Location, Failure> {
    let mut query = HostQuery::new(settings, ecosystem, own.is_some());
    let location = match ecosystem {
        Ecosystem::Pip => pip::locate(&mut query, own).await?,
        Ecosystem::Npm => npm::locate(&mut query, own).await?,
        Ecosystem::Apt => apt::locate(&mut query, own).await?,
    };
    if let Some(inputs) = query.inputs() {
        CachedLocation::write(settings, ecosystem, inputs, &location);
    }
    Ok(location)
}
