//! Pure Python packages in wasm: the default environment's, and the bundles that lie on top of them.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;
use rung_store::{Check, Data};
use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, assert_says, json, json_lines, rung};

pub fn trials() -> Vec<Trial> {
    crate::trials!("bundles::":
        a_template_of_pure_packages_starts_in_wasm_with_its_modules,
        the_environments_packages_do_real_work_in_wasm,
        a_bundle_replaces_some_of_the_environment_and_keeps_the_rest,
        what_a_package_lacks_in_wasm_climbs,
        a_session_takes_its_packages_state_along,
        what_the_environment_satisfies_is_not_installed,
        a_paused_session_keeps_the_requirements_that_were_satisfied,
        a_granted_module_hides_the_librarys_in_a_folder_of_any_size,
    )
}

/// A job that climbs to `process`, which starts and installs in a tenth of a VM's time.
fn job(words: &[&str]) -> Command {
    let mut command = rung(["run", "--json", AMPLE_TIME, "--native", "process"]);
    command.args(words).current_dir(format!("{TESTS}/packages"));
    command
}

/// A job with the packages of `requirements.txt`, from the host's own index.
fn with_bundle(words: &[&str]) -> Command {
    let mut command = job(words);
    command.args(["-r", "requirements.txt"]).env_remove("RUNG_PIP_INDEX");
    command
}

fn assert_same_in_wasm(job: fn(&[&str]) -> Command, script: &str) {
    let file = format!("{script}.py");
    let native = json(&job(&["--tier", "process", &file]).run());
    assert_includes(&native, &json!({"status": "ok"}));
    let same =
        json!({"tier": "wasm", "escalation": null, "stdout": native["stdout"], "stderr": ""});
    assert_includes(&json(&job(&[&file]).run()), &same);
}

fn the_environments_packages_do_real_work_in_wasm() {
    let scripts = "algebra dates documents graphs listings scraping spreadsheet templating tooling";
    for script in scripts.split(' ') {
        assert_same_in_wasm(job, script);
    }
}

fn a_bundle_replaces_some_of_the_environment_and_keeps_the_rest() {
    for script in ["documents", "graphs", "listings", "scraping", "templating"] {
        assert_same_in_wasm(with_bundle, script);
    }
    // Pinned to wasm, a job gets what is cached and installs nothing.
    let code = "import bs4, slugify; slugify.slugify('é ' + bs4.__version__)";
    let cached = json(&with_bundle(&["--tier", "wasm", "-c", code]).run());
    assert_includes(&cached, &json!({"value": "'e-4-13-4'"}));
    let more = json(&with_bundle(&["--tier", "wasm", "--pip", "rich", "-c", "1"]).run());
    assert_includes(&more, &json!({"status": "unsupported", "hint": "run it once…"}));
}

fn what_a_package_lacks_in_wasm_climbs() {
    for job in [job, with_bundle] {
        let climbs = |code, stdout| {
            let expected =
                json!({"status": "ok", "stdout": stdout, "escalation": {"when": "during"}});
            assert_includes(&json(&job(&["-c", code]).run()), &expected);
        };
        // With no parser named it takes lxml, whose tree is another.
        climbs("import bs4; print(bs4.BeautifulSoup('a'))", "<html><body><p>a</p></body></html>\n");
        climbs("import bs4; print(__import__('lxml').etree.Element('a').tag)", "a\n");
        climbs("import bs4; print('get_include' in dir(__import__('lxml')))", "True\n");
        climbs("import markupsafe._speedups as c; print(c.__file__[-3:])", ".so\n");
        climbs("import yaml; print(yaml.load('[1]', yaml.CLoader))", "[1]\n");
        climbs("print(__import__('regex').escape('.'))", "\\.\n");
        climbs("import os; print(os.access('/usr/local/lib', os.W_OK))", "True\n");
        climbs("import os, jinja2; print(os.chmod(jinja2.__path__[0] + '/..', 0o755))", "None\n");
        climbs("import dbm.gnu; print(dbm.gnu.error)", "<class '_gdbm.error'>\n");
        climbs("import six; print(open(six.__file__, 'a').mode)", "a\n");
        for (code, name) in
            [("None.text", "AttributeError"), ("import absent", "ModuleNotFoundError")]
        {
            let own_error = json(&job(&["-c", &format!("import bs4, jinja2; {code}")]).run());
            assert_includes(&own_error, &json!({"tier": "wasm", "error": {"name": name}}));
        }
    }
}

fn a_session_takes_its_packages_state_along() {
    // openpyxl leaves stand-ins for numpy and Pillow, and PyYAML one for its parser.
    let first = "import jinja2, openpyxl, yaml\njinja2.filters.FILTERS['twice'] = lambda n: 2 * n\n\
                 page = jinja2.Template('{{ n | twice }}')\nsheet = openpyxl.Workbook().active\n\
                 sheet['A1'] = yaml.safe_load('2')\npage.render(n=1)";
    let later = "page.render(n=__import__('tabulate').tabulate([[1]], tablefmt='plain'))\n\
                 # %%\nimport socket; page.render(n=sheet['A1'].value)";
    let expected = |linux| {
        json!([
            {"tier": "wasm", "value": "'2'"},
            {"tier": "wasm", "value": "'11'"},
            {"tier": linux, "value": "'4'", "moved": {"by": "replay", "whole": true}},
        ])
    };
    let cells = format!("{first}\n# %%\n{later}");
    let bundled = json_lines(&with_bundle(&["--cells", "-c", &cells]).run());
    assert_includes(&bundled.into(), &expected("process"));

    // Each of these runs ends with a pause.
    let resumed = [first, later].map(|cells| {
        let words = ["run", "--json", AMPLE_TIME, "--session", "locked", "--cells", "-c", cells];
        json_lines(&rung(words).run())
    });
    assert_includes(&resumed.concat().into(), &expected("vm"));
}

fn what_the_environment_satisfies_is_not_installed() {
    let with_pip = |words: &[&str]| {
        let mut command = job(words);
        for line in ["Jinja2>=3,<4", "pandas[parquet]", "colorama; os_name == 'nt'"] {
            command.args(["--pip", line]);
        }
        // An install would fail, for want of an index.
        json(
            &command
                .env("RUNG_PIP_INDEX", "http://127.0.0.1:1/")
                .args(["-c", "import jinja2"])
                .run(),
        )
    };
    for tier in ["wasm", "process", "vm"] {
        assert_includes(&with_pip(&["--tier", tier]), &json!({"status": "ok", "tier": tier}));
    }
    assert_includes(&with_pip(&[]), &json!({"tier": "wasm", "escalation": null}));
    let older = with_pip(&["--tier", "wasm", "--pip", "sympy<1"]);
    assert_includes(&older, &json!({"status": "unsupported"}));
    for rule in [["--packages", "deny"], ["--deny-package", "pandas"]] {
        assert_includes(&with_pip(&rule), &json!({"status": "denied"}));
    }
    let script = "# /// script\n# dependencies = ['tabulate>=0.9']\n# ///\nimport tabulate";
    assert_says(&job(&["--tier", "wasm", "-c", script]).run(), 0, &[]);
}

fn a_paused_session_keeps_the_requirements_that_were_satisfied() {
    let run = |words: &[&str]| {
        let mut command = rung(["run", "--json", AMPLE_TIME, "--session", "pinned"]);
        json(&command.args(words).env_remove("RUNG_PIP_INDEX").run())
    };
    let folder = crate::rung::data().join("sessions/pinned");
    let stored = || Data::SESSION.unseal::<Value>(&folder, Check::Full).unwrap();
    run(&["--pip", "jinja2>=3", "-c", "kept = 1"]);
    let mut about = stored();
    assert_eq!(about["layout"]["packages"]["pip"], json!(["jinja2>=3"]));

    // To a rung with another lock, the session has a pin that its environment does not meet.
    about["layout"]["packages"]["pip"] = json!(["jinja2==3.1.4"]);
    fs::remove_file(folder.join("seal")).unwrap();
    Data::SESSION.seal(&folder, &about).unwrap();
    assert_includes(&run(&["-c", "kept"]), &json!({"tier": "wasm", "value": "1"}));
    assert_includes(&run(&["--restart", "-c", "2"]), &json!({"tier": "wasm", "value": "2"}));
    assert_eq!(stored()["layout"]["packages"]["pip"], json!(["jinja2==3.1.4"]));
    let climbed = run(&["-c", "import jinja2, socket; jinja2.__version__"]);
    assert_includes(&climbed, &json!({"tier": "vm", "value": "'3.1.4'"}));
}

fn a_granted_module_hides_the_librarys_in_a_folder_of_any_size() {
    let code = "import json, csv\nopen('shlex.py', 'w').write('MINE = 3')\nimport shlex\n\
                json.MINE, csv.__file__, shlex.MINE";
    for size in [0, 3000] {
        let folder = tempfile::tempdir().unwrap();
        for number in 0..size {
            fs::write(folder.path().join(format!("sample-{number}.txt")), "").unwrap();
        }
        fs::write(folder.path().join("json.py"), "MINE = 1").unwrap();
        let mut command = job(&["--dir", ".", "-c", code]);
        let expected = json!({"tier": "wasm", "value": "(1, '/usr/lib/python3.13/csv.py', 3)"});
        assert_includes(&json(&command.current_dir(&folder).run()), &expected);
    }
}

fn a_template_of_pure_packages_starts_in_wasm_with_its_modules() {
    let build = ["template", "build", "dates", "--preload", "dateutil.parser"];
    assert_says(&rung(build).run(), 0, &["--template dates"]);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.py"), "DAY = '3 May 2020'").unwrap();
    let code = "import mine, random, sys\n\
                print(sys.modules['dateutil.parser'].parse(mine.DAY).date())\nrandom.random()";
    let run =
        |words: &[&str]| json(&rung(["run", "--json"]).args(words).current_dir(&folder).run());
    let [first, second] = [(); 2].map(|()| run(&["--template", "dates", "--dir", ".", "-c", code]));
    assert_includes(&first, &json!({"tier": "wasm", "stdout": "2020-05-03\n"}));
    assert_ne!(first["value"], second["value"]);

    run(&["--session", "dated", "--template", "dates", "-c", "from dateutil.parser import parse"]);
    assert_says(&rung(["template", "remove", "dates"]).run(), 0, &[]);
    let code = "parse('1 June 2021').month\n# %%\nimport socket; parse('1 July 2021').month";
    let cells =
        json_lines(&rung(["run", "--json", "--session", "dated", "--cells", "-c", code]).run());
    let expected = json!([{"tier": "wasm", "value": "6"}, {"tier": "vm", "value": "7"}]);
    assert_includes(&cells.into(), &expected);
}
