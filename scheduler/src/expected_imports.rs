//! The modules that Python source is likely to import, by which a snapshot is picked.
//!
//! A miss costs only the time of an ordinary import.

use rung_tiers::{Grants, JobSettings};

use crate::imports;

/// The methods with which pandas draws, and so imports matplotlib.
const DRAWING: [&str; 4] = [".plot(", ".plot.", ".hist(", ".boxplot("];
/// The calls that import a module by a name that is known only at run time.
const BY_NAME: [&[u8]; 2] = [b"import_module(", b"__import__("];

/// Returns what [`of`] does, and [`JobSettings::ANY_MODULE`] if the script imports by name or imports
/// a granted module.
pub(crate) fn of_script(source: &[u8], grants: &Grants) -> Vec<String> {
    let named = imports::named(source);
    let is_granted = |name: &String| grants.contains(format!("{name}.py")) || grants.contains(name);
    let has_call = |call: &&[u8]| source.windows(call.len()).any(|it| it == *call);
    let hides_some = named.iter().any(is_granted) || BY_NAME.iter().any(has_call);
    let mut modules = among(named, source);
    modules.extend(hides_some.then(|| JobSettings::ANY_MODULE.into()));
    modules
}

/// Returns the default environment's top-level modules that `source` imports, itself or through
/// pandas' drawing methods.
pub(crate) fn of(source: &[u8]) -> Vec<String> {
    among(imports::named(source), source)
}

fn among(mut modules: Vec<String>, source: &[u8]) -> Vec<String> {
    modules.retain(|name| rung_environment::provider(name).is_some());
    let text = String::from_utf8_lossy(source);
    let has_pandas = modules.iter().any(|name| name == "pandas");
    if has_pandas && DRAWING.iter().any(|method| text.contains(method)) {
        modules.push("matplotlib".into());
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_hides_imports_may_import_anything() {
        let mut grants = Grants::default();
        grants.add_bytes("helper.py", "").unwrap();
        for (source, expected) in [
            ("import json, numpy", &["numpy"][..]),
            ("import helper", &["*"]),
            ("import numpy\n__import__(name)", &["numpy", "*"]),
        ] {
            assert_eq!(of_script(source.as_bytes(), &grants), expected, "{source}");
        }
    }

    #[test]
    fn drawing_with_pandas_is_expected_to_import_matplotlib() {
        for (source, expected) in [
            ("import pandas as pd\npd.Series([1]).sum()", &["pandas"][..]),
            ("import pandas as pd\npd.Series([1]).plot.bar()", &["pandas", "matplotlib"]),
            ("import json, sympy\nsympy.plot(x)", &["sympy"]),
            ("def f():\n  from scipy.stats import norm", &["scipy"]),
        ] {
            assert_eq!(of(source.as_bytes()), expected, "{source}");
        }
    }
}
