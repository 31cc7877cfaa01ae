//! Stacks: the libraries that a VM's snapshot has imported, with no template.

use libtest_mimic::Trial;
use rung_scheduler::{Cell, TierName};

use crate::copies::{job, with_scheduler};
use crate::rung::{AMPLE_TIME, Run, TESTS, json, rung, text};

/// An expression: whether the module `NAME` of `sys.modules` is the stack's own.
const IS_THE_STACKS: &str = "sys.modules['rung_stack.graph'].modules[NAME] is sys.modules[NAME]";

pub fn trials() -> Vec<Trial> {
    crate::trials!("stacks::":
        a_job_cannot_tell_a_stack_from_its_own_imports,
        a_script_gets_the_stack_of_its_imports,
        a_stack_takes_none_of_the_jobs_memory,
        a_session_that_climbs_gets_a_stack_and_its_forks_diverge,
    )
}

fn is_the_stacks(name: &str) -> String {
    IS_THE_STACKS.replace("NAME", &format!("{name:?}"))
}

fn a_job_cannot_tell_a_stack_from_its_own_imports() {
    let output = rung(["exec", AMPLE_TIME, "--tier=process", "--memory=1G", "--cpus=2", "--dir"])
        .arg(format!("{TESTS}/stacks"))
        .args(["--", "python3", "compare.py"])
        .run();
    let cases = std::fs::read_to_string(format!("{TESTS}/stacks/cases.py")).unwrap();
    let expected = format!("{} cases\n", cases.matches("\n# %% ").count());
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
}

fn a_script_gets_the_stack_of_its_imports() {
    let code = format!(
        "import sys\nprint('pandas' in sys.modules)\nimport numpy, pandas, pyarrow\n\
         a = numpy.arange(40_000.).reshape(200, 200) % 7 + 200 * numpy.eye(200)\n\
         print({}, numpy.allclose(a @ numpy.linalg.inv(a), numpy.eye(200)))\n\
         print(pyarrow.table(pandas.DataFrame({{'a': [3, 1]}})).sort_by('a').to_pydict())\n\
         print(numpy.random.random())",
        is_the_stacks("pandas")
    );
    let [first, second] = [(); 2].map(|()| {
        let result = json(&rung(["run", AMPLE_TIME, "--json", "--tier=vm", "-c", &code]).run());
        assert_eq!(result["stderr"], "", "{result}");
        let stdout = result["stdout"].as_str().unwrap();
        let drawn = stdout.strip_prefix("False\nTrue True\n{'a': [1, 3]}\n");
        drawn.unwrap_or_else(|| panic!("{result}")).to_owned()
    });
    assert_ne!(first, second);
}

fn a_stack_takes_none_of_the_jobs_memory() {
    let code = "import sys\nif not sys: import pandas, matplotlib\n\
                print('matplotlib' in sys.modules['rung_stack.graph'].hidden)\n\
                held = b'x' * (480 << 20)\nprint('fits')\nmore = b'x' * (40 << 20)";
    let words = ["run", AMPLE_TIME, "--json", "--tier=vm", "--memory=512M", "-c", code];
    let result = json(&rung(words).run());
    assert_eq!(result["stdout"], "True\nfits\n", "{result}");
    assert_eq!(result["status"], "out_of_memory");
}

fn a_session_that_climbs_gets_a_stack_and_its_forks_diverge() {
    with_scheduler(async |scheduler| {
        scheduler.keep_warm(0);
        let mut job = job(TierName::Vm, "");
        job.tier = None;
        // matplotlib's files then have other paths than in the snapshot.
        job.policy.at_home = true;
        let mut session = scheduler.session(job, Box::pin(tokio::io::empty())).unwrap();
        let mut printed = String::new();
        let later = format!(
            "import matplotlib.pyplot\nprint({}, matplotlib.get_configdir())",
            is_the_stacks("matplotlib.pyplot")
        );
        for code in ["import sys\nrows = [1, 2]", "import pandas\nprint(pandas.Series(rows).sum())"]
        {
            let outcome = session.run(&Cell::new(code), &mut drop).await;
            assert_eq!(outcome.error, None);
            printed += &text(&outcome.stdout);
        }
        assert_eq!(printed, "3\n");

        let start = b"True /run/rung/home/.config/matplotlib\n";
        let mut drawn = Vec::new();
        let draw = format!("{later}\nimport numpy\nprint(numpy.random.random())");
        for mut fork in session.fork(2).await.unwrap() {
            let outcome = fork.run(&Cell::new(draw.as_str()), &mut drop).await;
            assert!(outcome.stdout.starts_with(start), "{outcome:?}");
            drawn.push(outcome.stdout);
        }
        assert_ne!(drawn[0], drawn[1]);
    });
}
