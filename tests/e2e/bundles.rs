//! Pure Python packages, which come back down to wasm.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::json;

use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, assert_says, json, json_lines, rung};

pub fn trials() -> Vec<Trial> {
    crate::trials!("bundles::":
        a_template_of_pure_packages_starts_in_wasm_with_its_modules,
        six_packages_do_real_work_in_wasm,
        what_a_package_lacks_in_wasm_climbs,
        a_session_takes_its_packages_state_along,
    )
}

/// A job with the six, from the host's own index. `process` installs them in a tenth of a VM's time.
fn with_six(words: &[&str]) -> Command {
    let mut command = rung(["run", "--json", AMPLE_TIME, "--native", "process"]);
    command.args(words).current_dir(format!("{TESTS}/packages")).env_remove("RUNG_PIP_INDEX");
    command.args(["-r", "requirements.txt"]);
    command
}

fn six_packages_do_real_work_in_wasm() {
    for job in ["algebra", "dates", "graphs", "scraping", "spreadsheet", "templating"] {
        let file = format!("{job}.py");
        let native = json(&with_six(&["--tier", "process", &file]).run());
        assert_includes(&native, &json!({"status": "ok"}));
        let same =
            json!({"tier": "wasm", "escalation": null, "stdout": native["stdout"], "stderr": ""});
        assert_includes(&json(&with_six(&[&file]).run()), &same);
    }
    // Pinned to wasm, a job gets what is cached and installs nothing.
    assert_says(&with_six(&["--tier", "wasm", "-c", "import jinja2"]).run(), 0, &[]);
    let more = json(&with_six(&["--tier", "wasm", "--pip", "six", "-c", "1"]).run());
    assert_includes(&more, &json!({"status": "unsupported", "hint": "run it once…"}));
}

fn what_a_package_lacks_in_wasm_climbs() {
    let climbs = |code, stdout| {
        let expected = json!({"status": "ok", "stdout": stdout, "escalation": {"when": "during"}});
        assert_includes(&json(&with_six(&["-c", code]).run()), &expected);
    };
    // With no parser named it takes lxml, whose tree is another.
    climbs("import bs4; print(bs4.BeautifulSoup('a'))", "<html><body><p>a</p></body></html>\n");
    climbs("import bs4, lxml; print(lxml.__version__[:2])", "5.\n");
    climbs("import markupsafe._speedups as c; print(c.__file__[-3:])", ".so\n");
    climbs("import pytz; print(pytz.utc)", "UTC\n");
    let own_error = json(&with_six(&["-c", "import jinja2; None.text"]).run());
    assert_includes(&own_error, &json!({"tier": "wasm", "error": {"name": "AttributeError"}}));
}

fn a_session_takes_its_packages_state_along() {
    let cells = "import jinja2\njinja2.filters.FILTERS['twice'] = lambda n: 2 * n\n\
                 page = jinja2.Template('{{ n | twice }}')\npage.render(n=1)\n\
                 # %%\nimport subprocess; page.render(n=2)";
    let expected = json!([
        {"tier": "wasm", "value": "'2'"},
        {"tier": "process", "value": "'4'", "moved": {"by": "replay", "whole": true}},
    ]);
    assert_includes(&json_lines(&with_six(&["--cells", "-c", cells]).run()).into(), &expected);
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
    let code = "parse('1 June 2021').month\n# %%\nimport subprocess; parse('1 July 2021').month";
    let cells =
        json_lines(&rung(["run", "--json", "--session", "dated", "--cells", "-c", code]).run());
    let expected = json!([{"tier": "wasm", "value": "6"}, {"tier": "vm", "value": "7"}]);
    assert_includes(&cells.into(), &expected);
}
