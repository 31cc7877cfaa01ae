//! The packages and indexes that a job's granted files name.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rung_egress::{KnownPackages, Manifests, StoredPackages};
use rung_workspace::Search;

use crate::text_file::decode;
use crate::{Grants, JobSettings};

/// How much is read of one manifest, and of all together.
const MAX_FILE: usize = 32 << 20;
const MAX_TOTAL: usize = 128 << 20;
const MAX_FILES: usize = 5000;
/// How many files may be included by others, which can form a loop.
const MAX_INCLUDED: usize = 256;
/// Folders that hold other projects, or what a build left.
const NOT_THE_PROJECTS: [&str; 6] =
    ["node_modules", "site-packages", "dist-packages", "venv", "__pycache__", "target"];

/// Returns what a job may install beside well-known packages, going on from what its session has `stored`.
pub(crate) fn known_packages(settings: &JobSettings, stored: StoredPackages) -> KnownPackages {
    let mut declared = Manifests::default();
    let template = settings.template.iter().map(|template| &template.info.blueprint.packages);
    for (ecosystem, name) in
        template.chain([&settings.packages]).flat_map(|packages| packages.names())
    {
        declared.add_name(ecosystem, name);
    }
    for (name, value) in &settings.policy.env {
        declared.add_variable(name, value);
    }
    let grants = settings.grants.clone();
    KnownPackages::new(stored, move || read_manifests(&grants, declared.clone()))
}

fn enters(folder: &OsStr) -> bool {
    !folder.as_encoded_bytes().starts_with(b".")
        && !NOT_THE_PROJECTS.iter().any(|name| folder == *name)
}

/// Adds to `manifests` what the granted files name, as the host has them now.
fn read_manifests(grants: &Grants, mut manifests: Manifests) -> Manifests {
    let usual_names: Vec<_> = Manifests::usual_names().collect();
    let search = Search { enters, wants: Manifests::reads, usual_names: &usual_names };
    let (files, is_complete) = grants.find_files(&search);
    manifests.is_incomplete |= !is_complete || files.len() > MAX_FILES;

    let mut waiting: VecDeque<_> = files.into_iter().take(MAX_FILES).collect();
    let mut included = Vec::new();
    let mut bytes_left = MAX_TOTAL;
    while let Some(file) = waiting.pop_front() {
        // Asking for names would show a job what a hidden file holds. An `.npmrc` gives no name.
        if file.is_hidden() && !file.path().ends_with(".npmrc") {
            continue;
        }
        let bytes = match file.read(MAX_FILE.min(bytes_left)) {
            Ok(bytes) => bytes,
            Err(error) => {
                manifests.is_incomplete |= error.kind() == io::ErrorKind::FileTooLarge;
                continue;
            }
        };
        bytes_left -= bytes.len();
        for path in manifests.add_file(file.path(), &decode(&bytes)) {
            let Some(other) = file.beside(Path::new(&path)) else { continue };
            if included.len() == MAX_INCLUDED {
                manifests.is_incomplete = true;
            } else if !included.iter().any(|known| known == other.path()) {
                included.push(other.path().to_owned());
                waiting.push_back(other);
            }
        }
    }
    manifests
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use rung_egress::Ecosystem;
    use rung_workspace::Access;

    use super::*;

    fn write(folder: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    fn names(grants: &Grants) -> String {
        let manifests = read_manifests(grants, Manifests::default());
        let names = manifests.names(Ecosystem::Pip).chain(manifests.names(Ecosystem::Npm));
        names.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_projects_own_files_are_read() {
        let top = tempfile::tempdir().unwrap();
        let project = top.path().join("project");
        write(top.path(), &[("outside/requirements.txt", "outside"), ("outside.txt", "outside")]);
        write(top.path(), &[("one/requirements.txt", "file"), ("two/requirements.in", "mounted")]);
        write(
            &project,
            &[
                ("requirements.txt", "top\n-r lists/base.txt\n-r ../outside.txt\n-r notes.md"),
                ("lists/base.txt", "included\n-r ../requirements.txt\n-r link.txt"),
                ("notes.md", "notes"),
                ("web/app/package.json", r#"{"dependencies": {"nested": "1"}}"#),
                ("web/node_modules/a/package.json", r#"{"dependencies": {"installed": "1"}}"#),
                (".venv/requirements.txt", "venv"),
                ("secret-requirements.txt", "hidden"),
            ],
        );
        symlink("../outside", project.join("link")).unwrap();
        symlink("../outside.txt", project.join("dev-requirements.txt")).unwrap();
        symlink("../notes.md", project.join("lists/link.txt")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, project.join("Pipfile"), 0o600.into()).unwrap();

        let mut grants = Grants::default();
        grants.set_dir(&project).unwrap();
        grants.set_hidden(&["secret-*".to_owned()], &[]).unwrap();
        grants.add_file(&top.path().join("one/requirements.txt")).unwrap();
        grants.add_mount(&top.path().join("two"), "/data", Access::ReadOnly).unwrap();
        assert_eq!(names(&grants), "file included mounted top nested");
    }

    #[test]
    fn a_manifest_is_found_in_a_folder_that_is_too_large_to_list() {
        let top = tempfile::tempdir().unwrap();
        write(top.path(), &[("requirements.txt", "top"), ("0", "")]);
        for number in 1..6000 {
            fs::hard_link(top.path().join("0"), top.path().join(number.to_string())).unwrap();
        }
        let mut grants = Grants::default();
        grants.set_dir(&top).unwrap();
        assert_eq!(names(&grants), "top");
        assert!(read_manifests(&grants, Manifests::default()).is_incomplete);
    }

    #[test]
    fn a_script_is_no_host_file_and_a_stream_is_one() {
        let mut grants = Grants::default();
        grants.add_bytes("job.py", "print(1)").unwrap();
        assert!(!grants.has_host_files());
        grants.add_file(Path::new("/dev/null")).unwrap();
        assert!(grants.has_host_files());
    }
}
