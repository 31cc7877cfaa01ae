//! Answering a guest's requests for packages.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Request, StatusCode, header};
use rung_api::{CommandHint, Hint};
use tracing::Span;

use super::Gateway;
use crate::access::Installs;
use crate::apt::{Archive, Item};
use crate::download::OnComplete;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::job::Served;
use crate::listing::Listing;
use crate::notice::Notice;
use crate::package::{Form, Package, Page, View};
use crate::registry::Links;
use crate::response::{self, Response, gateway_error};
use crate::route::{Route, RouteError, route};
use crate::vetting::Cutoff;

/// How many of a guest's connections are kept open between requests. Its agent relays only 32 at
/// once, and uv and bun open more, which would wait for ever behind idle ones.
const MAX_KEPT_CONNECTIONS: usize = 24;

impl Gateway {
    pub(super) async fn answer_for_packages(&self, request: Request<Incoming>) -> Response {
        let route = route(request.method(), request.uri());
        let links = self.links_for(request.headers()).await;
        self.answer_route(route, request.headers(), links).await
    }

    pub(super) async fn answer_route(
        &self,
        route: Result<Route, RouteError>,
        headers: &HeaderMap,
        links: Links,
    ) -> Response {
        let mut response = self.respond(route, headers, links).await;
        // One of the count is the job's own.
        if Arc::strong_count(&self.job.guest_connections) > MAX_KEPT_CONNECTIONS + 1 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn respond(
        &self,
        route: Result<Route, RouteError>,
        headers: &HeaderMap,
        links: Links,
    ) -> Response {
        if let Installs::Closed(reason) = self.job.installs() {
            self.job.was_refused.store(true, Ordering::SeqCst);
            return gateway_error(StatusCode::FORBIDDEN, reason);
        }
        let route = match route {
            Ok(route) => route,
            Err((status, reason)) => return gateway_error(status, reason),
        };
        self.job.last_failure.lock().take_if(|(failed, _)| *failed == route);
        let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        let response = self.serve_route(&route, accept.unwrap_or_default(), links).await;
        let job = self.job.clone();
        let span = Span::current();
        let record = move |failure: Failure| {
            // A download fails outside the span of the request that began it.
            let _entered = span.enter();
            tracing::warn!(cause = failure.cause, "cannot serve a package request");
            *job.last_failure.lock() = Some((route.clone(), failure.clone()));
            job.notify(Notice::PackageFailed(failure.clone()));
            failure
        };
        match response {
            Ok(response) => response.map(|body| body.map_err(record).boxed_unsync()),
            Err(failure) => response::upstream_failure(&record(failure)),
        }
    }

    async fn serve_route(
        &self,
        route: &Route,
        accept: &str,
        links: Links,
    ) -> Result<Response, Failure> {
        if let Some((ecosystem, name)) = route.package()
            && let Some(why) = self.denial_reason(ecosystem, &name).await?
        {
            return Ok(self.deny(ecosystem, name, why));
        }
        match route {
            Route::Page(package) => self.page(package, package.form(accept), links).await,
            Route::File(package, name) => self.listed_file(package, name).await,
            Route::Releases(project, version) => {
                self.releases(project, version.as_deref(), links).await
            }
            Route::Debian(archive, item) => self.debian_file(*archive, item).await,
        }
    }

    fn deny(&self, ecosystem: Ecosystem, name: String, why: Hint) -> Response {
        tracing::debug!(%ecosystem, package = name, "denied a package");
        let response = gateway_error(StatusCode::FORBIDDEN, &why.to_string());
        self.job.notify(Notice::PackageDenied { ecosystem, name, why });
        response
    }

    /// Refuses `what`, which belongs to the package `name`, because it is too new or has no date.
    fn deny_by_age(
        &self,
        ecosystem: Ecosystem,
        name: &str,
        what: &str,
        is_dated: bool,
    ) -> Response {
        let server = ecosystem.terms().server;
        let why = if is_dated {
            Hint::Text(format!("{what} is newer than the minimum release age allows"))
                .and(CommandHint::LowerReleaseAge)
        } else {
            Hint::Text(format!("{what} has no date on the {server}, so its age is unknown"))
                .and(CommandHint::UseDatedServer)
        };
        self.deny(ecosystem, name.into(), why)
    }

    fn cutoff(&self) -> Cutoff {
        Cutoff::before_now(self.job.access.packages.min_age)
    }

    pub(super) async fn fetch_page(
        &self,
        package: &Package,
        form: Form,
        links: Links,
    ) -> Result<Option<Page>, Failure> {
        let cutoff = self.cutoff();
        let form = if cutoff.is_set() { package.dated(form) } else { form };
        let view = View { form, cutoff, links, large_pages: self.job.large_page_slots.clone() };
        let page = self.upstream(package.ecosystem()).await?.page(package, view).await?;
        let room = self.shared.settings.limits.remembered_bytes;
        match &page {
            Some(page) => self.shared.page_cache.lock().insert(package, page.listing.clone(), room),
            None => self.shared.page_cache.lock().remove(package),
        }
        Ok(page)
    }

    async fn page(&self, package: &Package, form: Form, links: Links) -> Result<Response, Failure> {
        let slot = self.job.page_slots.clone().acquire_owned().await.ok();
        let ecosystem = package.ecosystem();
        let Some(page) = self.fetch_page(package, form, links).await? else {
            return Ok(missing(ecosystem, &format!("has no package {package}")));
        };
        if page.hidden > 0 {
            if page.shown == 0 {
                let what = format!("every release of {package}");
                let is_dated = page.undated < page.hidden;
                return Ok(self.deny_by_age(ecosystem, &package.to_string(), &what, is_dated));
            }
            let name = package.to_string();
            let files = page.hidden;
            self.job.notify_once(Notice::ReleasesHidden { ecosystem, name, files });
        }
        self.job.access.known.add_dependencies(ecosystem, page.listing.dependencies());
        Ok(response::page(page.content_type, page.body, slot.into_iter().chain(page.large_slot)))
    }

    /// Returns a package's files, from the cache or else from its page.
    pub(super) async fn listing(&self, package: &Package) -> Result<Option<Arc<Listing>>, Failure> {
        let mut listing = self.shared.page_cache.lock().get(package);
        // The cached listing may have been fetched for a job that had no use for dates.
        listing.take_if(|listing| self.cutoff().is_set() && listing.omits_dates);
        if listing.is_some() {
            return Ok(listing);
        }
        let _slot = self.job.page_slots.acquire().await;
        Ok(self.fetch_page(package, Form::Compact, Links::Gateway).await?.map(|page| page.listing))
    }

    async fn listed_file(&self, package: &Package, name: &str) -> Result<Response, Failure> {
        let ecosystem = package.ecosystem();
        let listing = self.listing(package).await?.unwrap_or_default();
        let Some(listed) = listing.find(name).cloned() else {
            return Ok(missing(ecosystem, &format!("lists no file {name} for {package}")));
        };
        let package_name = package.to_string();
        if self.cutoff().excludes(listed.released) {
            return Ok(self.deny_by_age(ecosystem, &package_name, name, listed.released.is_some()));
        }
        let on_complete =
            (!listed.is_metadata).then(|| self.on_complete(ecosystem, &package_name, name));
        let download = self.upstream(ecosystem).await?.listed_file(package, name, listed).await?;
        // This is recorded now and not on completion, since a tool may hang up once it has the
        // file's metadata.
        let known = &self.job.access.known;
        known.add_file(ecosystem, &package_name, name);
        known.add_dependencies(ecosystem, listing.dependencies());
        Ok(response::file(download.with_on_complete(on_complete)))
    }

    async fn debian_file(&self, archive: Archive, item: &Item) -> Result<Response, Failure> {
        // A hash is text of the job's choosing. Without it, apt asks for the index by its name.
        if matches!(item, Item::IndexByHash { .. }) && *self.job.installs() == Installs::Known {
            return Ok(missing(Ecosystem::Apt, "is not asked for an index by hash"));
        }
        let upstream = self.upstream(Ecosystem::Apt).await?;
        let pool = &self.shared.debian_pools[archive as usize];
        if let Some(package) = item.package()
            && *self.job.installs() == Installs::Known
            && !pool.lock().await.lists(upstream, archive, item).await?
        {
            let why = format!(
                "{} is not in the Debian mirror's index, so this job may not ask for it",
                item.name()
            );
            let why = Hint::Text(why).and(Hint::UpdateAptIndex);
            return Ok(self.deny(Ecosystem::Apt, package.into(), why));
        }
        let Some(download) = upstream.debian_file(archive, item).await? else {
            return Ok(missing(Ecosystem::Apt, &format!("has no file {}", item.name())));
        };
        if let Some(package) = item.package()
            && self.cutoff().excludes(download.modified)
        {
            let is_dated = download.modified.is_some();
            return Ok(self.deny_by_age(Ecosystem::Apt, package, item.name(), is_dated));
        }
        let on_complete =
            item.package().map(|name| self.on_complete(Ecosystem::Apt, name, item.name()));
        Ok(response::file(download.with_on_complete(on_complete)))
    }

    fn on_complete(&self, ecosystem: Ecosystem, package: &str, file: &str) -> OnComplete {
        let job = self.job.clone();
        let max_files = self.shared.settings.limits.files;
        let package = package.to_owned();
        let file = file.to_owned();
        Box::new(move |sha256| job.record(Served { ecosystem, package, file, sha256 }, max_files))
    }
}

pub(super) fn missing(ecosystem: Ecosystem, what: &str) -> Response {
    gateway_error(StatusCode::NOT_FOUND, &format!("the {} {what}", ecosystem.terms().server))
}
