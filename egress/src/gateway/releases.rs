//! Answering Poetry's and Pipenv's questions about a project's releases.

use super::Gateway;
use super::packages::missing;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, run_blocking};
use crate::package::{Form, Package};
use crate::pip::{self, Project, Releases};
use crate::registry::Links;
use crate::response::{self, Response};

const JSON: &str = "application/json";

impl Gateway {
    pub(super) async fn releases(
        &self,
        project: &Project,
        version: Option<&str>,
        links: Links,
    ) -> Result<Response, Failure> {
        let slot = self.job.page_slots.clone().acquire_owned().await.ok();
        let package = Package::Pip(project.clone());
        let Some(page) = self.fetch_page(&package, Form::Compact, links).await? else {
            return Ok(missing(Ecosystem::Pip, &format!("has no package {package}")));
        };
        let wanted = version.map(str::to_owned);
        let releases =
            run_blocking(move || Ok(Releases::read(&page.body, wanted.as_deref()))).await?;
        let Some(version) = version else {
            return Ok(response::page(JSON, releases.to_project_json(project), slot));
        };
        let file = releases.representative();
        let found = match file {
            Some(file) => self.download_metadata(&package, &page.listing, file).await?,
            None => None,
        };
        let Some((file, (name, download))) = file.zip(found) else {
            return Ok(missing(Ecosystem::Pip, &format!("has no release {version} of {package}")));
        };
        let metadata = pip::core_metadata(&name, download).await?;
        self.job.access.known.add_file(Ecosystem::Pip, &package.to_string(), file);
        Ok(response::page(JSON, releases.to_release_json(project, version, &metadata), slot))
    }
}
