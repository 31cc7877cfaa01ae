//! Requirements files that name paths, URLs, repositories and indexes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_mentions, with_index};
use crate::index::Server;
use crate::rung::{Run, TESTS, assert_includes, assert_says, rung};

pub fn trials() -> Vec<Trial> {
    crate::trials!("packages::requirements::":
        paths_and_urls_are_installed_beside_a_layer_that_lacks_them,
        another_index_is_used_only_if_it_is_granted,
        what_a_job_cannot_reach_is_refused_by_name,
        a_session_in_a_vm_has_its_editable_project,
    )
}

/// What `make_projects.py` makes, and a server for it.
pub struct Projects {
    pub server: Server,
    folder: TempDir,
}

impl Projects {
    pub fn serve() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut make = Command::new("python3");
        make.arg(format!("{TESTS}/fixtures/make_projects.py")).arg(folder.path());
        assert!(make.status().unwrap().success());
        let top = folder.path().to_owned();
        let server = Server::start(move |target| {
            let path = top.join(&target.split('?').next()?[1..]);
            fs::read(if path.is_dir() { path.join("index.html") } else { path }).ok()
        });
        Self { server, folder }
    }

    /// Returns the folder of the project `mine`, after giving it these requirements.
    fn mine(&self, requirements: &str) -> PathBuf {
        let folder = self.folder.path().join("mine");
        fs::write(folder.join("requirements.txt"), requirements).unwrap();
        folder
    }

    fn run(&self, requirements: &str, index: &Server, words: &[&str]) -> Value {
        let words = [&["-r", "requirements.txt"], words].concat();
        with_index(&self.mine(requirements), index, "run", &words)
    }
}

fn paths_and_urls_are_installed_beside_a_layer_that_lacks_them() {
    let projects = Projects::serve();
    let index = Server::package_index();
    let url = &projects.server.url;
    let requirements = format!(
        "-i {}\nrungdemo==1.0\nmine\n-e .\ngit+{url}/from_git.git\n\
         from_url @ {url}/from_url-1-py3-none-any.whl\n",
        index.url
    );
    let code = "import rungdemo, mine, generated, from_git, from_url; mine.__file__";
    let grants = ["--dir", ".", "--allow-net", projects.server.address()];
    let words = [&grants[..], &["--packages", "declared", "-c", code]].concat();
    let expected = json!({"status": "ok", "stdout": "", "value": "'/workspace/src/mine.py'"});
    assert_includes(&projects.run(&requirements, &index, &words), &expected);
    assert!(!index.requests().concat().contains("mine"), "{:?}", index.requests());

    // The same layer serves a job that names another place, and holds none of the first job's.
    let requirements = format!("rungdemo==1.0\n{url}/from_url-1-py3-none-any.whl");
    let code = "from importlib.util import find_spec\n\
                [name for name in ['rungdemo', 'mine', 'from_git', 'from_url'] if find_spec(name)]";
    let result = projects.run(&requirements, &index, &[&grants[..], &["-c", code]].concat());
    assert_includes(&result, &json!({"value": "['rungdemo', 'from_url']"}));
}

fn another_index_is_used_only_if_it_is_granted() {
    let projects = Projects::serve();
    let index = Server::package_index();
    let requirements = format!("--index-url {}/simple\nfrom_url\n", projects.server.url);
    let code = ["--dir", ".", "-c", "import from_url"];
    let refused = projects.run(&requirements, &index, &code);
    assert_includes(&refused, &json!({"status": "denied"}));
    assert_mentions(&refused["hint"], &[&format!("--allow-net {}", projects.server.address())]);
    assert!(projects.server.requests().is_empty());

    let words = [&["--allow-net", projects.server.address()], &code[..]].concat();
    assert_includes(&projects.run(&requirements, &index, &words), &json!({"status": "ok"}));
    assert!(index.requests().is_empty(), "{:?}", index.requests());
}

fn what_a_job_cannot_reach_is_refused_by_name() {
    let projects = Projects::serve();
    let index = Server::package_index();
    let run = |requirements: &str| projects.run(requirements, &index, &["-c", "print(1)"]);
    let ungranted = run(&format!("git+{}/from_git.git", projects.server.url));
    assert_includes(&ungranted, &json!({"status": "denied", "stdout": ""}));
    assert_mentions(&ungranted["error"]["message"], &["from_git.git", "may not reach"]);
    assert!(projects.server.requests().is_empty());

    let no_folder = run("-e .");
    assert_mentions(&no_folder["error"]["message"], &["installing -e . failed"]);
    assert_mentions(&no_folder["hint"], &["--dir"]);

    let mut build = rung(["template", "build", "editable", "-r", "requirements.txt"]);
    assert_says(&build.current_dir(projects.mine("-e .")).run(), 125, &["a template has none"]);
}

fn a_session_in_a_vm_has_its_editable_project() {
    let projects = Projects::serve();
    let cell = |code: &str| {
        let mut command = rung(["run", "--session", "editable", "--dir", "."]);
        command.args(["-r", "requirements.txt", "-c", code]);
        command.current_dir(projects.folder.path().join("mine")).run()
    };
    projects.mine("-e .");
    assert_says(&cell("import generated"), 0, &[]);
    assert_says(&cell("import mine"), 0, &[]);
}
