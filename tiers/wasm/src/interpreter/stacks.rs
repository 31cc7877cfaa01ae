//! Which of the data pack's snapshots a Python starts from.

use rung_tiers::{Installed, JobSettings, Packages, Purity};
use rung_wasm_recipes::Stack;

/// What the names of the variables start with that numpy and pandas read as they are imported.
const READ_ON_IMPORT: [&str; 3] = ["NPY_", "NUMPY_", "PANDAS_"];

/// Returns the stack for a script, or `None` if the plain Python will do as far as can be told.
pub fn for_script(settings: &JobSettings, installed: Option<&Installed>) -> Option<Stack> {
    let mut names = settings.expected_imports.clone();
    if names.iter().any(|name| name == JobSettings::ANY_MODULE) {
        return Some(for_any_import(settings));
    }
    if let Some(installed) = installed {
        let preloaded = installed.preload().iter().filter_map(|module| module.split('.').next());
        names.extend(preloaded.map(String::from));
        if let Purity::Pure(needed) = &installed.bundle.purity {
            names.extend_from_slice(needed);
        }
    }
    Some(unless_outdated(Stack::for_imports(&names)?, settings))
}

/// Returns the stack for a Python that may go on to import anything, as a session's does.
pub fn for_any_import(settings: &JobSettings) -> Stack {
    unless_outdated(Stack::for_session(), settings)
}

/// A library that is in a snapshot cannot be imported a second time. So a job that would import it
/// in another way gets the snapshot that has nothing.
fn unless_outdated(stack: Stack, settings: &JobSettings) -> Stack {
    let is_read = |name: &String| READ_ON_IMPORT.iter().any(|prefix| name.starts_with(prefix));
    let below = settings.template.as_ref().map(|template| &template.info.blueprint.packages);
    let mut declared = below.into_iter().chain([&settings.packages]);
    if settings.policy.env.keys().any(is_read) || declared.any(|it| replaces_part_of(stack, it)) {
        return Stack::Bare;
    }
    stack
}

/// Whether `packages` ask for another release of something that `stack` has imported.
fn replaces_part_of(stack: Stack, packages: &Packages) -> bool {
    let is_in_stack = |name: &str| {
        let libraries = stack.libraries().iter().filter_map(|it| rung_environment::provider(it));
        let mut imported = libraries.flat_map(|library| library.closure());
        rung_environment::package(name)
            .is_some_and(|named| imported.any(|it| it.name == named.name))
    };
    let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    packages.pip.iter().any(|line| {
        line.split(|c| !is_name(c)).next().is_some_and(is_in_stack)
            && !rung_environment::satisfies(std::slice::from_ref(line), &[])
    })
}

#[cfg(test)]
mod tests {
    use rung_tiers::Bundle;

    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_script_gets_what_it_and_its_packages_import_unless_it_changes_that() {
        for (imports, pip, needed, variable, stack) in [
            ("sympy", "", "", "NPY_X", None),
            ("numpy", "", "", "X", Some(Stack::Numpy)),
            ("numpy *", "", "", "X", Some(Stack::Data)),
            ("", "a", "numpy", "X", Some(Stack::Numpy)),
            ("pandas", "a pandas pytz tqdm==4.0", "", "X", Some(Stack::Data)),
            ("pandas", "pytz==2020.1", "", "X", Some(Stack::Bare)),
            ("numpy", "pytz==2020.1", "", "X", Some(Stack::Numpy)),
            ("pandas", "", "", "PANDAS_COPY_ON_WRITE", Some(Stack::Bare)),
        ] {
            let mut settings = JobSettings::default();
            settings.expected_imports = words(imports);
            settings.packages.pip = words(pip);
            settings.policy.env.insert(variable.into(), "1".into());
            let bundle = Bundle { purity: Purity::Pure(words(needed)), pack: None };
            let installed = Installed { bundle, template: None, packages: Packages::default() };
            assert_eq!(for_script(&settings, Some(&installed)), stack, "{imports} {pip}");
        }
    }
}
