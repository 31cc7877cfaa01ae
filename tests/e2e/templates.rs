//! Named templates, and what only they test cheaply: source builds, npm, apt and base images.

mod stacks;

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use rung_scheduler::{Cell, Data, Template, TierName};
use serde_json::json;

use crate::copies::{job, with_scheduler};
use crate::index::Server;
use crate::rung::{Run, TESTS, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("templates::":
        a_template_has_its_packages_set_up_and_modules,
        a_container_image_can_be_the_base,
        without_a_vm_a_python_waits_with_the_modules,
    );
    trials.extend(stacks::trials());
    trials
}

fn make(script: &str, folder: &Path, argument: &str) {
    let mut command = Command::new("python3");
    command.arg(format!("{TESTS}/fixtures/{script}")).arg(folder).arg(argument);
    assert!(command.status().unwrap().success());
}

fn a_template_has_its_packages_set_up_and_modules() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_owned();
    let server = Server::start(move |path| {
        let path = root.join(&path[1..]);
        fs::read(if path.is_dir() { path.join("index.html") } else { path }).ok()
    });
    make("make_indexes.py", folder.path(), &server.url);
    let run = |words: &[&str]| {
        let indexes = [
            ("RUNG_PIP_INDEX", "simple/"),
            ("RUNG_NPM_REGISTRY", "npm/"),
            ("RUNG_DEBIAN_MIRROR", "debian"),
        ];
        rung(words).envs(indexes.map(|(name, path)| (name, format!("{}/{path}", server.url)))).run()
    };
    // The test's mirror is not signed.
    let trust = "echo 'Acquire::AllowInsecureRepositories 1; APT::Get::AllowUnauthenticated 1;' \
                 >/etc/apt/apt.conf.d/unsigned";
    let mut build =
        vec!["template", "build", "all", "--pip", "rungdemo", "--npm", "demo", "--run", trust];
    build.extend(["--preload", "rungdemo", "--preload", "random", "--preload", "numpy.random"]);
    assert_says(&run(&build), 0, &["--template all"]);
    let asked = server.requests().len();

    let code = "import sys\nmodules = [sys.modules[it] for it in ('random', 'numpy.random')]\n\
                print(sys.modules['rungdemo'].triple(14), *(it.random() for it in modules))";
    let [first, second] =
        [(); 2].map(|()| text(&run(&["run", "--template", "all", "-c", code]).stdout));
    let same: Vec<_> =
        first.split(' ').zip(second.split(' ')).map(|(a, b)| (a == b).then_some(a)).collect();
    assert_eq!(same, [Some("42"), None, None]);
    // The preloaded modules are not taken apart at the end, and the job's own things still are.
    let code = "import atexit, os, rungdemo\nclass Last:\n def __del__(self): print('dropped')\n\
                last = Last()\natexit.register(print, 'handled')\n\
                rungdemo.log = open(os.dup(1), 'w')\nprint('flushed', file=rungdemo.log)";
    let output = run(&["run", "--template", "all", "-c", code]);
    assert_eq!(text(&output.stdout), "handled\nflushed\ndropped\n", "{output:?}");
    // Emulated AVX2 gave another order.
    let code = "import numpy\na = numpy.random.default_rng(1).permutation(60)\n\
                print(a[a.argsort()].tolist() == list(range(60)))";
    assert_eq!(text(&run(&["run", "--template", "all", "-c", code]).stdout), "True\n");
    let code = "import { basename } from 'node:path'\n\
                console.log(require('demo'), (await import('demo')).default, basename(process.argv[1]))";
    let output = run(&["run", "--template", "all", "--lang", "js", "-c", code, "--", "a/b"]);
    assert_eq!(text(&output.stdout), "built built b\n", "{output:?}");
    assert_eq!(server.requests().len(), asked);

    let output =
        run(&["exec", "--template", "all", "--apt", "hello", "--", "sh", "-c", "hello; demo"]);
    assert_eq!(text(&output.stdout), "configured by root\na command\n", "{output:?}");
    let output = run(&["run", "--template", "all", "--tier", "process", "-c", "1"]);
    assert_says(&output, 125, &["a template that has more than --preload"]);
    let listed = json(&run(&["template", "list", "--json"]));
    let all =
        listed["templates"].as_array().unwrap().iter().find(|template| template["name"] == "all");
    assert_includes(all.unwrap(), &json!({"blueprint": {"packages": {"npm": ["demo"]}}}));
    assert_says(&run(&["template", "remove", "all"]), 0, &[]);
    assert_says(&run(&["run", "--template", "all", "-c", "1"]), 125, &["no template named all"]);
}

fn a_container_image_can_be_the_base() {
    let folder = tempfile::tempdir().unwrap();
    make("make_image.py", folder.path(), "GREETING=hello");
    let built = rung(["template", "build", "tiny", "--base"]).arg(folder.path()).run();
    assert_says(&built, 0, &[]);
    drop(folder);
    let output =
        rung(["exec", "--template", "tiny", "--", "look", "/bin/look", "/gone", "/usr/bin/git"])
            .run();
    assert_eq!(text(&output.stdout), "hello 1000 /workspace yes no no\n", "{output:?}");
}

fn without_a_vm_a_python_waits_with_the_modules() {
    assert_says(&rung(["template", "build", "light", "--preload", "ssl"]).run(), 0, &[]);
    let template = Template::open(&Data::at(crate::rung::data()).unwrap(), "light").unwrap();
    let server = Server::start(|_| Some(b"reached".into()));
    let code = "import os, sys\nwas_warm = 'ssl' in sys.modules\n\
                page = os.popen(f'curl -s --noproxy \"\" {open(\"url\").read()}').read()\n\
                was_warm, page, os.environ['WHO'], os.path.exists('/tmp/left'), open('/tmp/left', 'w').close()";
    with_scheduler(async |scheduler| {
        for tier in [TierName::Process, TierName::Gvisor] {
            for (who, was_warm) in [("a", "False"), ("b", "True"), ("c", "True")] {
                let mut job = job(tier, "");
                job.template = Some(template.clone());
                job.wants_value = true;
                job.grants.add_bytes("url", server.url.clone()).unwrap();
                job.policy.env.insert("WHO".into(), who.into());
                job.policy.network.allow = vec![server.url["http://".len()..].parse().unwrap()];
                let mut session = scheduler.session(job, Box::pin(tokio::io::empty())).unwrap();
                let outcome = session.run(&Cell::new(code), &mut drop).await;
                let expected = format!("({was_warm}, 'reached', '{who}', False, None)");
                assert_eq!(outcome.value, Some(expected), "{outcome:?}");
            }
        }
    });
}
