//! The modules that Python source is likely to import, by which a snapshot is picked.
//!
//! A miss costs only the time of an ordinary import.

use crate::imports;

/// The methods with which pandas draws, and so imports matplotlib.
const DRAWING: [&str; 4] = [".plot(", ".plot.", ".hist(", ".boxplot("];

/// Returns the default environment's top-level modules that `source` imports, itself or through
/// pandas' drawing methods.
pub(crate) fn of(source: &[u8]) -> Vec<String> {
    let mut modules = imports::named(source);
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
