//! Keeping a project's private names from the host's servers.
//!
//! A project's files never choose where the host connects. So where they name a server that the
//! host does not use, a package that may be meant to come from there is refused: on the host's
//! server, its name may be a squatter's.

use url::Url;

use super::Gateway;
use super::admission::Dependency;
use crate::ecosystem::{Ecosystem, Terms};
use crate::failure::{Failure, origin, sanitize};
use crate::location::{Location, address};
use crate::manifest::{Coverage, ProjectIndex};
use crate::net::Target;
use crate::notice::Notice;
use crate::vetting::{is_well_known, normalize};

impl Gateway {
    /// Returns why a package may not come from the host's servers, if the job's project may mean it
    /// to come from another server. This sends the name nowhere.
    pub async fn wrong_index(
        &self,
        ecosystem: Ecosystem,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        let name = &normalize(ecosystem, name);
        let indexes = &self.job.access.known.load_manifests().await.indexes;
        let indexes: Vec<_> = indexes.iter().filter(|index| index.ecosystem == ecosystem).collect();
        if indexes.is_empty() {
            return Ok(None);
        }
        let location = &self.upstream(ecosystem).await?.location;
        let scope = name.split_once('/').map(|(scope, _)| scope);
        let own = Coverage::Only(scope.unwrap_or(name).into());
        // As in npm, a scope's registry comes before the general one, whichever file names it.
        let has_own_index = indexes.iter().any(|index| index.packages == own)
            || scope.is_some_and(|scope| location.scopes.contains_key(scope));
        for index in indexes {
            let applies = match &index.packages {
                Coverage::Only(_) => index.packages == own,
                Coverage::All | Coverage::Some => !has_own_index,
            };
            if !applies || self.is_honoured(index, location, scope).await {
                continue;
            }
            let may_be_public = ecosystem == Ecosystem::Pip || index.packages == Coverage::Some;
            if !may_be_public || !self.is_public(ecosystem, name).await {
                return Ok(Some(refusal(index, name)));
            }
            self.job.notify_once(Notice::IndexNotUsed { what: describe(index) });
        }
        Ok(None)
    }

    async fn is_public(&self, ecosystem: Ecosystem, name: &str) -> bool {
        is_well_known(ecosystem, name)
            || matches!(self.find_dependency(ecosystem, name).await, Dependency::Found)
    }

    async fn is_honoured(
        &self,
        index: &ProjectIndex,
        location: &Location,
        scope: Option<&str>,
    ) -> bool {
        let Some(named) = &index.address else {
            return self.mirrored(index.ecosystem).iter().any(|text| text == "*");
        };
        self.is_the_hosts(index.ecosystem, named, location, scope).await
            // The job's pip reads the project's files itself. Its npm is not shown an `.npmrc`.
            || (index.ecosystem == Ecosystem::Pip && self.is_granted(named))
    }

    /// Whether the gateway's packages are those of the Python index or page of links at `url`: the
    /// host uses it, or a mirror of it, or it is the public one.
    pub async fn serves_index(&self, url: &str) -> Result<bool, Failure> {
        let Ok(url) = Url::parse(url) else { return Ok(false) };
        let location = &self.upstream(Ecosystem::Pip).await?.location;
        Ok(self.is_the_hosts(Ecosystem::Pip, &address(&url), location, None).await)
    }

    pub(super) async fn is_the_hosts(
        &self,
        ecosystem: Ecosystem,
        named: &Url,
        location: &Location,
        scope: Option<&str>,
    ) -> bool {
        let is_named = |url: &Url| address(url) == *named;
        let is_mirrored = self.mirrored(ecosystem).iter().any(|text| {
            let covers =
                |url: Url| is_named(&url) || (url.path() == "/" && url.origin() == named.origin());
            text == "*" || Url::parse(text).is_ok_and(covers)
        });
        let server = scope.and_then(|scope| location.scopes.get(scope)).unwrap_or(&location.server);
        let mut others = location.sources.iter().filter_map(|source| source.place.server());
        if is_mirrored || is_named(&server.url) || others.any(|server| is_named(&server.url)) {
            return true;
        }
        let recorded = self.public_registries().await.map(|public| &public.python_index);
        ecosystem == Ecosystem::Pip && location.public.iter().chain(recorded).any(is_named)
    }

    /// Returns the servers that the operator says the host's is a mirror of.
    fn mirrored(&self, ecosystem: Ecosystem) -> Vec<String> {
        let text = self.shared.settings.text(ecosystem.terms().mirror_of).unwrap_or_default();
        text.split_whitespace().map(str::to_owned).collect()
    }

    fn is_granted(&self, url: &Url) -> bool {
        Target::of_url(url).is_some_and(|target| self.job.access.grants(&target))
    }

    /// Decides as the proxy would whether the job may reach the host of `url`, asking the hooks if no
    /// rule names it. A refusal is noticed like the proxy's, and returned with what would grant it.
    pub async fn check_host(&self, url: &str) -> Result<(), Failure> {
        let target = Url::parse(url).ok().and_then(|url| Target::of_url(&address(&url)));
        let target = target.ok_or_else(|| {
            Failure::with_hint("it names no valid host", "use an http or https URL")
        })?;
        self.proxy().check(target).await
    }
}

fn describe(index: &ProjectIndex) -> String {
    let server = index.ecosystem.terms().server;
    let place = index.address.as_ref().map_or("at an address that is no plain URL".into(), origin);
    let named_in = &index.named_in;
    let tool = index.ecosystem;
    format!("{named_in} names the {server} {place}, which the host's {tool} does not use")
}

fn refusal(index: &ProjectIndex, name: &str) -> String {
    let Terms { server, mirror_of, address, .. } = index.ecosystem.terms();
    let remedy = match (index.ecosystem, &index.packages) {
        (Ecosystem::Npm, Coverage::Only(scope)) => {
            format!("run `npm config set {}:registry URL`", sanitize(scope))
        }
        (Ecosystem::Npm, _) => format!("set {address} to its URL"),
        _ => "set RUNG_PIP_PRIVATE_INDEX to its URL".into(),
    };
    let mirrored = index.address.as_ref().map_or("'*'".into(), origin);
    format!(
        "{}, so {} from the host's {server} could be a stranger's; to use the project's, {remedy} on \
         the host, or set {mirror_of}={mirrored} if the host's is a mirror of it",
        describe(index),
        sanitize(name),
    )
}
