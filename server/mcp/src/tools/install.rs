//! Installs packages into a running session, in the places where declared packages go.

use std::time::Duration;

use rung_api::{Error, Language, PackageAccess, Result};
use rung_scheduler::{APT_SCRIPT, Command, ContextId, Ending, NPM_SCRIPT, Packages};
use rung_server::errors;
use serde::Deserialize;
use tokio::time::timeout;

use super::ToolRun;

const PIP: [&str; 7] = ["python3", "-I", "-m", "pip", "install", "--progress-bar=off", "--"];
/// The time that each installer has.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// How long an install waits for an interpreter that is running another call's cell.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PACKAGES: usize = 100;
const MAX_NAME: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InstallArguments {
    pip: Vec<String>,
    npm: Vec<String>,
    apt: Vec<String>,
}

impl InstallArguments {
    fn checked(self) -> Result<Packages> {
        let all = || self.pip.iter().chain(&self.npm).chain(&self.apt);
        if !(1..=MAX_PACKAGES).contains(&all().count()) {
            return Err(Error::denied(format!("a call installs 1 to {MAX_PACKAGES} packages"))
                .hint("list their names in `pip`, `npm` or `apt`"));
        }
        // `check` lets through the options that a requirements file may have.
        if let Some(name) = all().find(|name| name.starts_with('-') || name.len() > MAX_NAME) {
            return Err(Error::denied(format!("{name:?} is not the name of a package"))
                .hint("give only names and versions, with no option"));
        }
        let mut packages = Packages::default();
        packages.pip = self.pip;
        packages.npm = self.npm;
        packages.apt = self.apt;
        packages.check()?;
        Ok(packages)
    }
}

impl ToolRun<'_> {
    pub async fn install(&mut self, arguments: InstallArguments) -> Result<()> {
        let Packages { apt, pip, npm, .. } = arguments.checked()?;
        if self.session.policy().packages == PackageAccess::Deny {
            return Err(errors::forbidden("this server's policy allows no packages")
                .hint("use what is installed, or ask the user to allow them"));
        }
        let changes_python = !pip.is_empty() || !apt.is_empty();
        // Debian's go first, so that a source build can use their headers.
        let installers: [(_, &[&str], _); 3] = [
            ("apt", &["sh", "-c", APT_SCRIPT, "sh"], apt),
            ("pip", &PIP, pip),
            ("npm", &["sh", "-c", NPM_SCRIPT, "sh"], npm),
        ];
        for (installer, start, names) in installers {
            if names.is_empty() {
                continue;
            }
            let list = names.join(", ");
            let before = self.answer.text.len();
            let command = Command {
                words: start.iter().map(|&word| word.into()).chain(names).collect(),
                as_root: installer == "apt",
                timeout: Some(INSTALL_TIMEOUT),
                ..Command::default()
            };
            if self.execute(command).await? != Ending::Code(0) {
                self.answer.details.set_failed_installer(installer);
                return Err(Error::denied(format!("{installer} could not install {list}")).hint(
                    "see its output above. Correct a wrong name or version; only the user can \
                     lift a refusal of rung's",
                ));
            }
            // Of all that an installer says when it works, a model needs only the versions.
            let output = self.answer.text.split_off(before);
            let versions = output.lines().find(|line| line.starts_with("Successfully installed"));
            self.answer.section(None, versions.unwrap_or_default());
            self.answer.note(format!("Installed with {installer}: {list}."));
        }
        if changes_python {
            self.report_stale_packages().await;
        }
        Ok(())
    }

    /// Has any Python interpreter say which packages need a restart, as it does after every cell.
    async fn report_stale_packages(&mut self) {
        let python = ContextId::default_for(Language::Python);
        if self.session.contexts().iter().all(|context| context.id != python) {
            return;
        }
        let empty_cell = self.run_cell(Language::Python, String::new(), None);
        if !matches!(timeout(REPORT_TIMEOUT, empty_cell).await, Ok(Ok(()))) {
            tracing::debug!("the interpreter's next cell must report its stale packages");
        }
        // The install has succeeded, whatever became of the cell.
        self.answer.is_error = false;
    }
}
