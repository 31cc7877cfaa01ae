//! Answering a guest's requests for packages.

use std::sync::atomic::Ordering;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};

use super::Gateway;
use crate::access::Installs;
use crate::apt::Item;
use crate::download::Receipt;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::job::{Served, lock};
use crate::notice::Notice;
use crate::package::{Form, Package, Page};
use crate::response::{self, Response, explain};
use crate::route::{Route, route};
use crate::vetting::{self, Cutoff};

impl Gateway {
    pub(super) async fn answer_for_packages(&self, request: Request<Incoming>) -> Response {
        if let Installs::Closed(reason) = &self.job.access.installs {
            self.job.was_refused.store(true, Ordering::SeqCst);
            return explain(StatusCode::FORBIDDEN, reason);
        }
        let route = match route(request.method(), request.uri()) {
            Ok(route) => route,
            Err((status, reason)) => return explain(status, reason),
        };
        if let Some((ecosystem, name)) = route.package()
            && let Err(why) = vetting::admit(&self.job, ecosystem, &name).await
        {
            return self.deny(ecosystem, name, why);
        }
        lock(&self.job.last_failure).take_if(|(failed, _)| *failed == route);
        let response = match &route {
            Route::Page(package) => {
                let accept = request.headers().get(header::ACCEPT).and_then(|v| v.to_str().ok());
                self.page(package, package.form(accept.unwrap_or_default())).await
            }
            Route::File(package, name) => self.listed_file(package, name).await,
            Route::Debian(item) => self.debian_file(item).await,
        };
        let job = self.job.clone();
        let record = move |failure: Failure| {
            *lock(&job.last_failure) = Some((route.clone(), failure.clone()));
            failure
        };
        match response {
            Ok(response) => response.map(|body| body.map_err(record).boxed_unsync()),
            Err(failure) => explain(StatusCode::BAD_GATEWAY, &record(failure).cause),
        }
    }

    fn deny(&self, ecosystem: Ecosystem, name: String, why: String) -> Response {
        let response = explain(StatusCode::FORBIDDEN, &why);
        self.job.tell_once(Notice::PackageDenied { ecosystem, name, why });
        response
    }

    fn too_young(&self, package: &Package, what: &str) -> Response {
        let why = format!("{what} is newer than --min-release-age allows");
        self.deny(package.ecosystem(), package.to_string(), why)
    }

    fn cutoff(&self) -> Cutoff {
        Cutoff::before_now(self.job.access.packages.min_age)
    }

    async fn fetch_page(&self, package: &Package, form: Form) -> Result<Option<Page>, Failure> {
        let cutoff = self.cutoff();
        let form = if cutoff.is_set() { package.dated(form) } else { form };
        let page = self.upstream(package.ecosystem()).await?.page(package, form, cutoff).await?;
        let room = self.shared.settings.limits.remembered_bytes;
        match &page {
            Some(page) => lock(&self.shared.memory).remember(package, page.listing.clone(), room),
            None => lock(&self.shared.memory).forget(package),
        }
        Ok(page)
    }

    async fn page(&self, package: &Package, form: Form) -> Result<Response, Failure> {
        let turn = self.job.page_turns.clone().acquire_owned().await.ok();
        let ecosystem = package.ecosystem();
        let Some(page) = self.fetch_page(package, form).await? else {
            return Ok(missing(ecosystem, &format!("has no package {package}")));
        };
        if page.hidden > 0 {
            if page.shown == 0 {
                return Ok(self.too_young(package, &format!("every release of {package}")));
            }
            let (name, files) = (package.to_string(), page.hidden);
            self.job.tell_once(Notice::ReleasesHidden { ecosystem, name, files });
        }
        Ok(response::page(page.content_type, page.body, turn))
    }

    async fn listed_file(&self, package: &Package, name: &str) -> Result<Response, Failure> {
        let (ecosystem, cutoff) = (package.ecosystem(), self.cutoff());
        let mut listing = lock(&self.shared.memory).recall(package);
        // It may have been fetched for a job that had no use for dates.
        listing.take_if(|listing| cutoff.is_set() && listing.omits_dates);
        if listing.is_none() {
            let _turn = self.job.page_turns.acquire().await;
            listing = self.fetch_page(package, Form::Compact).await?.map(|page| page.listing);
        }
        let Some(listed) = listing.and_then(|listing| listing.find(name).cloned()) else {
            return Ok(missing(ecosystem, &format!("lists no file {name} for {package}")));
        };
        if cutoff.excludes(listed.released) {
            return Ok(self.too_young(package, name));
        }
        let receipt =
            (!listed.is_metadata).then(|| self.receipt(ecosystem, &package.to_string(), name));
        let download = self.upstream(ecosystem).await?.listed_file(package, name, listed).await?;
        Ok(response::file(download.with_receipt(receipt)))
    }

    async fn debian_file(&self, item: &Item) -> Result<Response, Failure> {
        let Some(download) = self.upstream(Ecosystem::Apt).await?.debian_file(item).await? else {
            return Ok(missing(Ecosystem::Apt, &format!("has no file {}", item.name())));
        };
        let receipt = item.package().map(|name| self.receipt(Ecosystem::Apt, name, item.name()));
        Ok(response::file(download.with_receipt(receipt)))
    }

    fn receipt(&self, ecosystem: Ecosystem, package: &str, file: &str) -> Receipt {
        let (job, max_files) = (self.job.clone(), self.shared.settings.limits.files);
        let (package, file) = (package.to_owned(), file.to_owned());
        Box::new(move |sha256| job.record(Served { ecosystem, package, file, sha256 }, max_files))
    }
}

fn missing(ecosystem: Ecosystem, what: &str) -> Response {
    explain(StatusCode::NOT_FOUND, &format!("the {} {what}", ecosystem.terms().server))
}
