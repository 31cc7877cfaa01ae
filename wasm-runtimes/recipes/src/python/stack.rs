//! Stacks: the sets of libraries that the data pack's snapshots have imported, and choosing one.
//!
//! `python/rung_wasm/stack.py` loads a stack, and hides it until the job imports it. Whatever its
//! stack, an interpreter can import all that the pack has.

use crate::NativePackage;
use crate::packages::native_needs;

/// One of the data pack's snapshots. A greater one has all that a lesser has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stack {
    /// Nothing is imported. The others are made from this one.
    Bare,
    /// numpy alone.
    Numpy,
    /// All the rest too, since pandas goes on to import it for a plot, a workbook or a page.
    Data,
}

/// The top-level modules of [`Stack::Data`], in the order of their loading.
const DATA: [&str; 9] =
    ["numpy", "pandas", "PIL", "matplotlib", "seaborn", "lxml", "yaml", "openpyxl", "bs4"];

impl Stack {
    /// Returns every stack, the smallest first.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Bare, Self::Numpy, Self::Data].into_iter()
    }

    /// Returns the word for the stack in file names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Numpy => "numpy",
            Self::Data => "data",
        }
    }

    /// Returns the top-level modules that the stack has imported, in the order of their loading.
    pub fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Bare => &[],
            Self::Numpy => &["numpy"],
            Self::Data => &DATA,
        }
    }

    /// Returns the stack for an interpreter of which nobody knows what it will import.
    pub fn for_session() -> Self {
        Self::Data
    }

    /// Returns the smallest stack for the top-level modules or projects `names`, or `None` if the
    /// pack does nothing for them.
    pub fn for_imports(names: &[String]) -> Option<Self> {
        names.iter().filter_map(|name| Self::for_import(name)).max()
    }

    fn for_import(name: &str) -> Option<Self> {
        let package = rung_environment::provider(name).or(rung_environment::package(name))?;
        let has_package =
            |stack: &Self| stack.libraries().iter().any(|it| package.modules.contains(it));
        Self::all().find(has_package).or_else(|| {
            let needs = native_needs(package);
            let are_met = needs.iter().all(|need| NativePackage::named(need).is_some());
            (are_met && !needs.is_empty()).then_some(Self::Data)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gets_the_smallest_stack_that_covers_it() {
        for (names, stack) in [
            ("json sympy", None),
            ("scipy statsmodels", None),
            ("json numpy", Some(Stack::Numpy)),
            ("pandas numpy", Some(Stack::Data)),
            ("pylab", Some(Stack::Data)),
            ("pillow", Some(Stack::Data)),
            ("bs4", Some(Stack::Data)),
            ("patsy", Some(Stack::Data)),
        ] {
            let modules: Vec<String> = names.split(' ').map(Into::into).collect();
            assert_eq!(Stack::for_imports(&modules), stack, "{names}");
        }
    }

    #[test]
    fn the_environment_has_every_library_of_a_stack() {
        for library in Stack::all().flat_map(Stack::libraries) {
            assert!(rung_environment::provider(library).is_some(), "{library}");
        }
    }
}
