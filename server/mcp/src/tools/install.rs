//! Packages, into a session that is running. They go where declared ones do.

use std::time::Duration;

use rung_scheduler::{Command, Ending, PackageAccess, Packages};
use rung_server::Fault;
use serde::Deserialize;

use super::Work;

const APT: &str =
    concat!(include_str!("apt-source.sh"), include_str!("../../../../tiers/src/vm/install/apt.sh"));
const NPM: &str = include_str!("../../../../tiers/src/vm/install/npm.sh");
const PIP: [&str; 7] = ["python3", "-I", "-m", "pip", "install", "--progress-bar=off", "--"];
/// For each installer.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);
const MAX_PACKAGES: usize = 100;
const MAX_NAME: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    pip: Vec<String>,
    npm: Vec<String>,
    apt: Vec<String>,
}

impl Wanted {
    fn checked(self) -> Result<Packages, Fault> {
        let all = || self.pip.iter().chain(&self.npm).chain(&self.apt);
        if !(1..=MAX_PACKAGES).contains(&all().count()) {
            return Err(Fault::invalid(format!("a call installs 1 to {MAX_PACKAGES} packages"))
                .hint("list their names in `pip`, `npm` or `apt`"));
        }
        // `check` lets through the options that a requirements file may have.
        if let Some(name) = all().find(|name| name.starts_with('-') || name.len() > MAX_NAME) {
            return Err(Fault::invalid(format!("{name:?} is not the name of a package"))
                .hint("give only names and versions, with no option"));
        }
        let mut packages = Packages::default();
        (packages.pip, packages.npm, packages.apt) = (self.pip, self.npm, self.apt);
        packages.check()?;
        Ok(packages)
    }
}

impl Work<'_> {
    pub async fn install(&mut self, wanted: Wanted) -> Result<(), Fault> {
        let Packages { apt, pip, npm, .. } = wanted.checked()?;
        if self.entry.policy().packages == PackageAccess::Deny {
            return Err(Fault::forbidden("this server's policy allows no packages")
                .hint("use what is installed, or ask the user to allow them"));
        }
        // Debian's go first, so that a source build can use their headers.
        let installers: [(_, &[&str], _); 3] = [
            ("apt", &["sh", "-c", APT, "sh"], apt),
            ("pip", &PIP, pip),
            ("npm", &["sh", "-c", NPM, "sh"], npm),
        ];
        for (installer, start, names) in installers.into_iter().filter(|it| !it.2.is_empty()) {
            let (list, before) = (names.join(", "), self.answer.text.len());
            let command = Command {
                words: start.iter().map(|&word| word.into()).chain(names).collect(),
                as_root: installer == "apt",
                timeout: Some(TIMEOUT),
                ..Command::default()
            };
            if self.execute(command).await? != Ending::Code(0) {
                return Err(Fault::invalid(format!("{installer} could not install {list}")).hint(
                    "see its output above. Correct a wrong name or version; only the user can \
                     lift a refusal of rung's",
                ));
            }
            // Of all that an installer says when it works, a model needs only the versions.
            let said = self.answer.text.split_off(before);
            let versions = said.lines().find(|line| line.starts_with("Successfully installed"));
            self.answer.section(None, versions.unwrap_or_default());
            self.answer.note(format!("Installed with {installer}: {list}."));
        }
        Ok(())
    }
}
