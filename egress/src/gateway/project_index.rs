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
            if !applies || self.is_honoured(index, location, scope) {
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

    fn is_honoured(&self, index: &ProjectIndex, location: &Location, scope: Option<&str>) -> bool {
        let mirrored = self.shared.settings.text(index.ecosystem.terms().mirror_of);
        let mirrored: Vec<_> = mirrored.iter().flat_map(|text| text.split_whitespace()).collect();
        if mirrored.contains(&"*") {
            return true;
        }
        let Some(named) = &index.address else { return false };
        let is_named = |url: &Url| address(url) == *named;
        let is_mirrored = mirrored
            .iter()
            .filter_map(|text| Url::parse(text).ok())
            .any(|url| is_named(&url) || (url.path() == "/" && url.origin() == named.origin()));
        let server = scope.and_then(|scope| location.scopes.get(scope)).unwrap_or(&location.server);
        let mut others = location.sources.iter().filter_map(|source| source.place.server());
        is_mirrored
            || is_named(&server.url)
            || location.public.as_ref().is_some_and(is_named)
            || others.any(|server| is_named(&server.url))
            // The job's pip reads the project's files itself. Its npm is not shown an `.npmrc`.
            || (index.ecosystem == Ecosystem::Pip && self.is_granted(named))
    }

    fn is_granted(&self, url: &Url) -> bool {
        let Some(target) = url.as_str().parse().ok().as_ref().and_then(Target::of) else {
            return false;
        };
        let access = &self.job.access;
        access.rules.iter().any(|rule| rule.names(&target))
            || access.secrets.iter().any(|secret| secret.grant().rule().names(&target))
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
