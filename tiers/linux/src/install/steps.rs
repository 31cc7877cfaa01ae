//! The programs that make a layer.

use rung_tiers::{Grants, Packages, Program, Result};
use rung_wire::layout::{HOME, NEW_ROOT, USER, USER_ID, WORKSPACE};

use super::export::Export;

/// A script for `sh`, run as root, that installs the Debian packages that are its arguments.
pub const APT_SCRIPT: &str = include_str!("apt.sh");
/// A script for `sh` that installs the npm packages that are its arguments.
pub const NPM_SCRIPT: &str = include_str!("npm.sh");

/// One program, and what to call it if it fails.
pub struct Step {
    pub what: String,
    pub program: Program,
}

/// What a layer is made by.
pub struct Steps {
    pub steps: Vec<Step>,
    /// The working directory of the steps that are not root's.
    pub files: Grants,
    /// The export that follows the steps, or why there is to be no bundle.
    pub export: std::result::Result<Export, String>,
}

impl Default for Steps {
    fn default() -> Self {
        Self { steps: Vec::new(), files: Grants::default(), export: Err(String::new()) }
    }
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    words.into_iter().map(Into::into).collect()
}

fn script<'a>(text: &'a str, arguments: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    words(["sh", "-c", text, "sh"].into_iter().chain(arguments))
}

impl Steps {
    pub fn installing(packages: &Packages) -> Result<Self> {
        let Packages { apt, pip, constraints, npm, .. } = packages;
        let mut all = Self::default();
        let mut programs = Vec::new();
        if !apt.is_empty() {
            let text = [APT_SCRIPT, include_str!("apt-clean.sh")].concat();
            programs.push(Program::Privileged(script(&text, apt.iter().map(String::as_str))));
        }
        if !pip.is_empty() {
            all.files.add_bytes("requirements", pip.join("\n"))?;
            all.files.add_bytes("constraints", constraints.join("\n"))?;
            // A job cannot keep the bytecode that it makes, so each would make it again.
            let line = "python3 -m pip install --quiet --no-input --compile -r requirements -c constraints";
            let options = packages.omits_dependencies.then_some("--no-deps");
            programs.push(Program::Command(words(line.split(' ').chain(options))));
        }
        if !npm.is_empty() {
            let arguments = npm.iter().map(String::as_str);
            programs.push(Program::Command(script(NPM_SCRIPT, arguments)));
        }
        let step = |program| Step { what: format!("installing {packages}"), program };
        all.steps.extend(programs.into_iter().map(step));
        Ok(all)
    }

    /// Returns the step that unpacks a base image, which comes on standard input as one tar archive.
    pub fn unpacking() -> Self {
        let id = USER_ID.to_string();
        let words = script(include_str!("base.sh"), [NEW_ROOT, USER, &id, HOME, WORKSPACE]);
        let step =
            Step { what: "unpacking the base image".into(), program: Program::Privileged(words) };
        Self { steps: vec![step], ..Self::default() }
    }

    pub fn add_command(&mut self, command: &str) {
        let program = Program::Privileged(script(command, []));
        self.steps.push(Step { what: format!("running {command:?}"), program });
    }
}
