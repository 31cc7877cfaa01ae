//! The image's Python environment and tools. The installs are from the host's own index.

use std::fs::File;
use std::process::Command;

use libtest_mimic::Trial;

use crate::rung::{AMPLE_TIME, Run, TESTS, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("environment::":
        the_image_has_just_the_locked_packages_and_they_work_together,
        lxml_matplotlib_and_pillow_run_on_debians_libraries,
        numpy_orders_equal_values_alike_on_every_processor,
        the_usual_tools_work,
        a_layer_replaces_locked_packages_and_holds_no_others,
        a_jobs_own_pip_and_uv_replace_and_remove_locked_packages,
        locked_packages_are_replaced_in_gvisor_and_in_the_vm,
    )
}

/// Returns `rung exec` of a bash script, in which `releases.py` is at hand.
fn exec(native: &str, options: &[&str], script: &str) -> Command {
    let mut command = rung(["exec", AMPLE_TIME, "--tier", native, "--file"]);
    command.arg(format!("{TESTS}/fixtures/environment/releases.py"));
    command.args(options).args(["--", "bash", "-ec", script]).env_remove("RUNG_PIP_INDEX");
    command
}

fn assert_prints(command: &mut Command, expected: &str) {
    let output = command.run();
    let found = (text(&output.stdout), output.status.code());
    assert_eq!(found, (expected.to_owned(), Some(0)), "{}", text(&output.stderr));
}

fn the_image_has_just_the_locked_packages_and_they_work_together() {
    let mut command = rung(["run", AMPLE_TIME, "--tier", "process"]);
    command.arg(format!("{TESTS}/fixtures/environment/packages.py"));
    command.stdin(File::open(format!("{TESTS}/../environment/lock.txt")).unwrap());
    assert_prints(&mut command, "No broken requirements found.\n2.0\n2.0\n(480, 640, 3)\n");
}

fn lxml_matplotlib_and_pillow_run_on_debians_libraries() {
    let mut command = rung(["run", AMPLE_TIME, "--tier", "process"]);
    command.arg(format!("{TESTS}/fixtures/environment/debian_builds.py"));
    assert_prints(&mut command, "(2, 9, 14) (1, 1, 35) 2\n2.13.3 2.13.3\nTrue\nTrue\n");
}

fn numpy_orders_equal_values_alike_on_every_processor() {
    for tier in ["process", "vm"] {
        let mut command = rung(["run", AMPLE_TIME, "--tier", tier]);
        command.arg(format!("{TESTS}/fixtures/environment/ties.py"));
        assert_prints(&mut command, "[0, 36, 33, 30, 27, 24, 21, 18] False\n");
    }
}

fn the_usual_tools_work() {
    let expected = "[1,2]\n2:two\nthree\ntext/plain\none\ntext.zip\n42\nGNU Wget\nuv\n1,234,567\n\
                    user\nwritten\n";
    let script = include_str!("../fixtures/environment/tools.sh");
    for native in ["process", "vm"] {
        assert_prints(&mut exec(native, &[], script), expected);
    }
}

fn a_layer_replaces_locked_packages_and_holds_no_others() {
    let options = ["--pip=reportlab==4.4.0", "--pip=pillow==11.1.0", "--pip=sympy==1.13.3"];
    let mut command = exec("process", &options, "python3 releases.py reportlab PIL sympy");
    assert_prints(&mut command, "reportlab 4.4.0\nPIL 11.1.0\nsympy 1.13.3\n");

    let cache = json(&rung(["cache", "--json"]).run());
    let entries = cache["entries"].as_array().unwrap().iter();
    let is_the_layer = |about: &str| about.contains("reportlab==4.4.0") && about.contains("sympy");
    let sizes: Vec<_> = entries
        .filter(|entry| entry["about"].as_str().is_some_and(is_the_layer))
        .map(|entry| entry["bytes"].as_u64().unwrap() >> 20)
        .collect();
    assert!(!sizes.is_empty() && sizes.iter().all(|&mib| mib < 200), "{sizes:?}");
}

fn a_jobs_own_pip_and_uv_replace_and_remove_locked_packages() {
    let script = "pip install -q numpy==2.3.5 pandas==2.2.3
        uv pip install -q --system lxml==6.0.2
        pip uninstall -qy tabulate
        python3 releases.py numpy pandas lxml
        python3 -c 'import tabulate' 2>&1 | tail -n 1";
    let expected = "numpy 2.3.5\npandas 2.2.3\nlxml 6.0.2\n\
                    ModuleNotFoundError: No module named 'tabulate'\n";
    assert_prints(&mut exec("process", &[], script), expected);
}

fn locked_packages_are_replaced_in_gvisor_and_in_the_vm() {
    // One of them is a layer's, and the other the image's.
    let script = "python3 releases.py PIL
        pip install -q pillow==11.2.1 tqdm==4.66.5
        python3 releases.py PIL tqdm";
    for native in ["gvisor", "vm"] {
        let mut command = exec(native, &["--pip=pillow==11.1.0"], script);
        assert_prints(&mut command, "PIL 11.1.0\nPIL 11.2.1\ntqdm 4.66.5\n");
    }
}
