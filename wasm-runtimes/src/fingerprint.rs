//! Inputs for cache keys, which change whenever this crate would produce other bytes.
//!
//! They cover the code that does the producing, so nobody has to remember to raise a version
//! number. They leave out its comments and tests, so editing those rebuilds nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use wasmtime::Engine;

use crate::{PrepareError, engine};

/// Covers wasmtime's version and settings, the processor's level, and how a module is rewritten
/// before it is compiled.
pub fn compiler_fingerprint() -> Result<[u8; 8], PrepareError> {
    let mut hasher = DefaultHasher::new();
    Engine::new(&engine::config()?)?.precompile_compatibility_hash().hash(&mut hasher);
    for source in [include_str!("bulk_memory.rs"), include_str!("split.rs")] {
        without_comments(source).hash(&mut hasher);
    }
    Ok(hasher.finish().to_le_bytes())
}

/// Covers how a pack is written, and how a snapshot is taken.
pub fn snapshot_fingerprint() -> String {
    [include_str!("pack/tree.rs"), include_str!("snapshot.rs")].map(without_comments).concat()
}

/// Returns a Rust file without its comment lines, its blank lines and its final test module.
pub fn without_comments(source: &str) -> String {
    let code = source.split_once("\n#[cfg(test)]\nmod tests {").map_or(source, |(code, _)| code);
    let lines =
        code.lines().filter(|line| !line.is_empty() && !line.trim_start().starts_with("//"));
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_code_changes_a_fingerprint() {
        let plain = without_comments("fn f() {\n    g();\n}\n");
        let commented = "//! A file.\n\n/// Calls `g`.\nfn f() {\n    // Now.\n    g();\n}\n\n\
            #[cfg(test)]\nmod tests {\n    fn t() {}\n}\n";
        assert_eq!(without_comments(commented), plain);
        assert_ne!(without_comments("fn f() {\n    h();\n}\n"), plain);
    }
}
