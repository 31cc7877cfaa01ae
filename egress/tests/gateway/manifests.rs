//! The names in a project's manifests and lock files.

use std::path::Path;

use rung_egress::{Ecosystem, Manifests};

/// Returns the names in a manifest, and then the files that it includes.
fn read(path: &str, text: &str) -> String {
    let mut manifests = Manifests::default();
    assert!(Manifests::reads(Path::new(path)), "{path}");
    let included = manifests.add_file(Path::new(path), text);
    let names = manifests.names(Ecosystem::Pip).chain(manifests.names(Ecosystem::Npm));
    names.chain(included.iter().map(|path| path.to_str().unwrap())).collect::<Vec<_>>().join(" ")
}

/// Each file in `projects/` names `a`, `b-b` and so on, and writes `no` where no name is meant.
#[test]
fn each_kind_of_file_gives_the_names_that_an_index_is_asked_for() {
    for (path, expected) in [
        ("requirements/dev.in", "a b-b c d base.txt pins.txt"),
        ("pyproject.toml", "a b-b c d e f more.txt"),
        ("setup.cfg", "a b-b c d more.txt"),
        ("setup.py", "a b-b c d e more.txt"),
        ("tox.ini", "a b-b more.txt"),
        ("environment.yml", "a b-b"),
        ("Pipfile", "a b-b"),
        ("Pipfile.lock", "a b-b"),
        ("uv.lock", "a b-b"),
        ("poetry.lock", "a b-b"),
        ("pylock.toml", "a"),
        ("package.json", "@s/b a c d e"),
        ("package-lock.json", "@s/b a c d e"),
        ("yarn.lock", "@s/b a c d"),
        ("pnpm-lock.yaml", "@s/b @s/d a c e"),
        ("bun.lock", "@s/b a"),
    ] {
        let name = path.rsplit('/').next().unwrap();
        let sample = format!("{}/tests/gateway/projects/{name}.sample", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(sample).unwrap();
        assert_eq!(read(path, &text), expected, "{path}");
        assert_eq!(read(path, &text.replace('\n', "\r\n")), expected, "{path} from Windows");
    }
}

#[test]
fn a_damaged_file_names_nothing() {
    let deep = "[".repeat(100_000);
    for path in Manifests::usual_names() {
        for text in ["", "{", "\"é", "'''", "@\0:", &deep, &format!("a = {deep}")] {
            assert!(matches!(&*read(path, text), "" | "a"), "{path}: {text:.9}");
        }
    }
    assert!(!Manifests::reads(Path::new("notes.txt")));
}
