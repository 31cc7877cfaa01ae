//! Deciding whether a job may have a package, before its name goes upstream.

use rung_api::Hint;

use super::Gateway;
use crate::access::Installs;
use crate::download::Download;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::listing::Listing;
use crate::notice::Notice;
use crate::package::Package;
use crate::pip;
use crate::vetting::{PythonFile, is_well_known, near_miss};

/// Whether a package that the job was served depends on a name.
pub(super) enum Dependency {
    Found,
    /// No package depends on the name. This holds the failure to read some package's metadata, if
    /// there was one.
    NotFound(Option<Failure>),
}

impl Gateway {
    /// Returns why the job may not have the package `name`, or `None` if it may. The name must be
    /// valid.
    pub(super) async fn denial_reason(
        &self,
        ecosystem: Ecosystem,
        name: &str,
    ) -> Result<Option<Hint>, Failure> {
        let access = &self.job.access;
        if let Err(failure) = access.packages.check(ecosystem, name) {
            return Ok(Some(Hint::Text(failure.cause).and(failure.hint)));
        }
        // This comes first, so that whoever is asked has seen the warning.
        if let Some(like) = near_miss(ecosystem, name) {
            self.job.notify_once(Notice::NearMiss { ecosystem, name: name.into(), like });
        }
        if let Some(why) = self.wrong_index(ecosystem, name).await? {
            return Ok(Some(Hint::operator(why)));
        }
        let why = match self.job.installs() {
            Installs::Open => return Ok(None),
            Installs::Closed(reason) => return Ok(Some(Hint::Text(reason.clone()))),
            Installs::Ask => Hint::Text(format!("the {ecosystem} package {name} was not approved")),
            Installs::Known => match self.why_unknown(ecosystem, name).await {
                Some(why) => why,
                None => return Ok(None),
            },
        };
        let Some(hooks) = &access.hooks else { return Ok(Some(why)) };
        let ask = || hooks.may_install(ecosystem, name.into());
        let is_approved = self.job.installs.get((ecosystem, name.into()), ask).await;
        Ok((!is_approved).then_some(why))
    }

    async fn why_unknown(&self, ecosystem: Ecosystem, name: &str) -> Option<Hint> {
        let access = &self.job.access;
        let manifests = access.known.load_manifests().await;
        // A Debian package's file is checked against the mirror's index.
        if ecosystem == Ecosystem::Apt
            || is_well_known(ecosystem, name)
            || manifests.has(ecosystem, name)
            || access.packages.names(ecosystem, name)
        {
            return None;
        }
        let Dependency::NotFound(failure) = self.find_dependency(ecosystem, name).await else {
            return None;
        };
        let mut why = format!(
            "the {ecosystem} package {name} is not well known, declared, in the project's manifests \
             or a dependency of one that is, so this job may not install it"
        );
        if manifests.is_incomplete {
            why += " (the project is too large for all its manifests to be read)";
        }
        if let Some(failure) = failure {
            why += &format!(" (some dependencies could not be read: {failure})");
        }
        let declare = Hint::DeclarePackage { installer: ecosystem.as_str(), name: name.into() };
        Some(Hint::Text(why).and(declare))
    }

    /// Looks for a served package that depends on `name`. An npm package's dependencies come with
    /// its page. A Python file's cost a request, so they are read only when a name needs them, and
    /// the latest file first.
    pub(super) async fn find_dependency(&self, ecosystem: Ecosystem, name: &str) -> Dependency {
        let known = &self.job.access.known;
        let mut failure = None;
        if ecosystem == Ecosystem::Pip && !known.has_dependency(ecosystem, name) {
            let _slot = known.lock_for_reading().await;
            for file in known.unread_files().iter().rev() {
                if known.has_dependency(ecosystem, name) {
                    break;
                }
                match self.read_dependencies(file).await {
                    Ok(()) => known.mark_read(file),
                    Err(error) => {
                        tracing::warn!(
                            file = file.name,
                            cause = error.cause,
                            "cannot read a package's dependencies"
                        );
                        failure.get_or_insert(error);
                    }
                }
            }
        }
        if known.has_dependency(ecosystem, name) {
            Dependency::Found
        } else {
            Dependency::NotFound(failure)
        }
    }

    async fn read_dependencies(&self, file: &PythonFile) -> Result<(), Failure> {
        let Some(package) = pip::Project::parse(&file.project).map(Package::Pip) else {
            return Ok(());
        };
        let Some(listing) = self.listing(&package).await? else { return Ok(()) };
        let found = self.download_metadata(&package, &listing, &file.name).await?;
        let Some((name, download)) = found else { return Ok(()) };
        let found = pip::dependencies(&name, download).await?;
        self.job.access.known.add_dependencies(Ecosystem::Pip, found.names(Ecosystem::Pip));
        Ok(())
    }

    /// Starts to download what holds the metadata of the Python file `name`, and returns its name too.
    pub(super) async fn download_metadata(
        &self,
        package: &Package,
        listing: &Listing,
        name: &str,
    ) -> Result<Option<(String, Download)>, Failure> {
        // A source archive's metadata file lacks what it takes to build it.
        let metadata = format!("{name}.metadata");
        let has_metadata = name.ends_with(".whl") && listing.find(&metadata).is_some();
        let name = if has_metadata { metadata } else { name.to_owned() };
        let Some(listed) = listing.find(&name) else { return Ok(None) };
        let upstream = self.upstream(Ecosystem::Pip).await?;
        let download = upstream.listed_file(package, &name, listed.clone()).await?;
        Ok(Some((name, download)))
    }
}
