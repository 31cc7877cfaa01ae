//! Hints in terms that a model can act on. The core's own name options of the command line.

const MORE_TIME: &str = "pass a larger `timeout`, or do less in one call";

/// `hint` as a sentence.
pub fn for_model(hint: &str) -> String {
    let advice = if let Some(package) = hint.strip_prefix("install it with --pip ") {
        format!("call install_packages with {{\"pip\": [\"{package}\"]}}, and run the code again")
    } else if let Some(limit) = hint.strip_prefix("raise --memory, which is ") {
        format!("the limit is {limit}, so work on smaller pieces, or delete large variables")
    } else if hint.starts_with("raise --timeout") {
        MORE_TIME.into()
    } else if hint.starts_with("raise --cpu-time") {
        "do less in one call".into()
    } else if hint.starts_with("raise --lifetime") {
        "call again, to get a new session".into()
    } else if let Some((limit, _)) = hint.split_once(" (--") {
        format!("{limit}; use less, or free what you no longer need")
    } else if hint.starts_with("use --tier auto") {
        "this server runs only Python and its standard library, with no processes, threads, \
         sockets or packages; do it that way"
            .into()
    } else if hint.contains("--") || hint.contains("`rung ") || hint.contains("RUNG_") {
        format!(
            "only the user can change this, in rung's options. Do without, or tell them: {hint}"
        )
    } else {
        hint.into()
    };
    format!("Next: {advice}.")
}

pub fn more_time() -> String {
    for_model(MORE_TIME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_never_told_to_pass_an_option() {
        for (hint, expected) in [
            ("install it with --pip pyyaml", r#"install_packages with {"pip": ["pyyaml"]}"#),
            ("raise --memory, which is 512M", "the limit is 512M"),
            ("raise --timeout", "a larger `timeout`"),
            ("the job hit its limit of 1G (--disk)", "limit of 1G; use less"),
            ("use --tier auto to let it climb to the VM", "only Python"),
            ("a:443 is denied: grant it with --allow-net a", "only the user can"),
            ("name a folder", "Next: name a folder."),
        ] {
            let advice = for_model(hint);
            assert!(advice.contains(expected), "{advice}");
            assert!(!advice.contains("--") || advice.contains("tell them"), "{advice}");
        }
    }
}
