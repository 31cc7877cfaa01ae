//! A job that may have only well-known packages, its project's, and what they depend on.

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use rung_egress::{Access, Gateway, Installs, KnownPackages, Manifests, PackageRules};
use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::hooks::RecordingHooks;
use crate::rig::{Index, get};

/// A project that has these files.
pub fn project(files: &[(&str, &str)]) -> KnownPackages {
    let mut manifests = Manifests::default();
    for (path, text) in files {
        manifests.add_file(Path::new(path), text);
    }
    KnownPackages::new(Default::default(), move || manifests.clone())
}

fn limited(index: &Index, known: KnownPackages) -> Gateway {
    index.gateway().with_access(Access { installs: Installs::Known, known, ..Access::default() })
}

/// Whether a request for the name goes upstream. A refused name must be in no upstream request.
async fn passes(job: &Gateway, index: &Index, path: &str) -> bool {
    let answer = get(job, path).await;
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap();
    let was_asked = index.targets().iter().any(|target| target.contains(name));
    assert_eq!(was_asked, answer.status != 403, "{answer:?}");
    assert!(was_asked || answer.head.contains("--packages allow"), "{answer:?}");
    was_asked
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in files {
        archive.start_file(*path, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
async fn only_well_known_names_and_the_projects_go_upstream() {
    let index = Index::start().await;
    let known = project(&[
        ("requirements.txt", "Ours_Py"),
        ("package.json", r#"{"dependencies": {"@ours/js": "1"}}"#),
    ]);
    let job = limited(&index, known);
    for (path, expected) in [
        ("/pypi/simple/requests/", true),
        ("/pypi/simple/ours-py/", true),
        ("/pypi/simple/leak-1/", false),
        ("/pypi/files/leak-2/leak-2", false),
        ("/npm/ours-py-2", false),
        ("/npm/express", true),
        ("/npm/Express", false),
        ("/npm/@ours/js", true),
        ("/npm/@ours/leak-3", false),
        ("/npm/leak-4/-/leak-4-1.0.0.tgz", false),
    ] {
        assert_eq!(passes(&job, &index, path).await, expected, "{path}");
    }
}

#[tokio::test]
async fn an_allow_list_or_the_hooks_can_add_a_name() {
    let index = Index::start().await;
    let hooks = Arc::new(RecordingHooks { yes: Some("approved"), ..RecordingHooks::default() });
    let allow = vec!["*".into(), "listed-*".into()];
    let job = index.gateway().with_access(Access {
        installs: Installs::Known,
        packages: PackageRules { allow, ..PackageRules::default() },
        hooks: Some(hooks.clone()),
        ..Access::default()
    });
    for (name, expected) in
        [("six", true), ("listed-1", true), ("approved-1", true), ("leak-1", false)]
    {
        assert_eq!(
            passes(&job, &index, &format!("/pypi/simple/{name}/")).await,
            expected,
            "{name}"
        );
    }
    assert_eq!(hooks.questions(), ["pip:approved-1", "pip:leak-1"]);
}

#[tokio::test]
async fn a_python_files_dependencies_are_learnt_from_the_index() {
    let metadata = "Name: six\nRequires-Dist: Dep_1>=1\nRequires-Dist: dep-2; extra == 'x'\n\n\
                    Requires-Dist: leak-1";
    let wheel = [("six/METADATA", "Requires-Dist: leak-1"), ("six-1.dist-info/METADATA", metadata)];
    let source = [
        ("six-1/tests/requirements.txt", "leak-1"),
        ("six-1/pyproject.toml", "build-system.requires = ['dep-1']"),
        ("six-1/src/six.egg-info/requires.txt", "[x]\ndep-2"),
    ];
    for (file, has_metadata, contents) in [
        ("six-1-py3-none-any.whl", true, b"never read".to_vec()),
        ("six-1-py3-none-any.whl", false, zip(&wheel)),
        ("six-1.tar.gz", true, tar(&source)),
        ("six-1.zip", false, zip(&source)),
    ] {
        let index = Index::start().await;
        index.put("/simple/six/", format!("<a href=/{file} data-core-metadata={has_metadata}>"));
        index.put(&format!("/{file}"), contents);
        index.put(&format!("/{file}.metadata"), if file.ends_with("whl") { metadata } else { "" });
        let known = KnownPackages::default();
        let job = limited(&index, known.clone());
        assert!(!passes(&job, &index, "/pypi/simple/dep-1/").await, "{file}");
        let asked = if has_metadata { format!("{file}.metadata") } else { file.into() };
        assert_eq!(get(&job, &format!("/pypi/files/six/{asked}")).await.status, 200);

        // As a session that has been paused since.
        let stored = serde_json::from_value(json!(known.to_stored())).unwrap();
        let job = limited(&index, KnownPackages::new(stored, Manifests::default));
        for (name, expected) in [("dep-1", true), ("dep-2", true), ("leak-1", false)] {
            let path = format!("/pypi/simple/{name}/");
            assert_eq!(passes(&job, &index, &path).await, expected, "{name} after {file}");
        }
        let other_job = job.with_access(Access { installs: Installs::Known, ..Access::default() });
        assert_eq!(get(&other_job, "/pypi/simple/dep-1/").await.status, 403);
    }
}

#[tokio::test]
async fn a_refusal_says_if_some_dependencies_could_not_be_read() {
    let index = Index::start().await;
    index.put("/simple/six/", "<a href=/six-1.whl>");
    index.put("/six-1.whl", "no archive");
    let job = limited(&index, KnownPackages::default());
    get(&job, "/pypi/files/six/six-1.whl").await;
    let answer = get(&job, "/pypi/simple/dep-1/").await;
    assert!(
        answer.status == 403 && answer.body.contains("cannot look into six-1.whl"),
        "{answer:?}"
    );
}

#[tokio::test]
async fn an_npm_packages_dependencies_are_learnt_from_the_registry() {
    let version = json!({
        "dist": {"tarball": "/t"},
        "dependencies": {"dep-1": "^1", "leak-1": "npm:dep-2@1", "leak-2": "github:a/b"},
        "optionalDependencies": {"@s/dep-3": "1"},
        "peerDependencies": {"dep-4": "*"},
        "devDependencies": {"leak-3": "1"},
    });
    let odd = json!({"dist": {"tarball": "/t"}, "dependencies": []});
    for first in ["/npm/express", "/npm/express/-/express-1.0.0.tgz"] {
        let index = Index::start().await;
        let versions = json!({"0.1.0": odd, "1.0.0": version});
        index.put("/registry/express", json!({ "versions": versions }).to_string());
        index.put("/t", "tarball");
        let job = limited(&index, KnownPackages::default());
        assert!(!passes(&job, &index, "/npm/dep-1").await);
        assert_eq!(get(&job, first).await.status, 200);
        for name in ["dep-1", "dep-2", "@s/dep-3", "dep-4", "leak-1", "leak-2", "leak-3"] {
            let passed = passes(&job, &index, &format!("/npm/{name}")).await;
            assert_eq!(passed, name.contains("dep"), "{name} after {first}");
        }
    }
}

#[tokio::test]
async fn only_a_file_in_debians_index_goes_to_the_mirror() {
    let listed = "pool/main/g/gcc/g++_1+b1_amd64.deb";
    let packages = format!("Package: g++\nFilename: {listed}\n");
    let mut xz = Vec::new();
    lzma_rs::xz_compress(&mut packages.as_bytes(), &mut xz).unwrap();
    for (name, contents) in [("Packages.xz", xz), ("Packages", packages.into())] {
        let mirror = Index::start().await;
        mirror.put(&format!("/mirror/dists/trixie/main/binary-amd64/{name}"), contents);
        mirror.put(&format!("/mirror/{}", listed.replace('+', "%2b")), "deb");
        let job = limited(&mirror, KnownPackages::default());
        assert_eq!(get(&job, &format!("/debian/{listed}")).await.body, "deb");
        assert!(!passes(&job, &mirror, "/debian/pool/main/g/gcc/gcc_1.leak_amd64.deb").await);
    }
}
