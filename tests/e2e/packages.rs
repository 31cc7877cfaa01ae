//! Installs, from an index that the tests serve.

use std::net::TcpListener;

use libtest_mimic::Trial;
use serde_json::json;

use crate::index::Server;
use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, json, rung, text, vm_backend};

pub fn trials() -> Vec<Trial> {
    crate::trials!("vm::packages::":
        a_declared_native_package_is_installed_and_the_job_climbs,
        pip_works_as_a_command_and_the_guest_reaches_nothing_else,
        a_failed_install_names_its_cause,
    )
}

fn a_declared_native_package_is_installed_and_the_job_climbs() {
    let index = Server::package_index();
    let code = "import rungdemo; print(rungdemo.triple(14)); rungdemo.__file__";
    let mut command = rung(["run", "--json", "--pip", "rungdemo==1.0", "-c", code]);
    let expected = json!({
        "status": "ok", "stdout": "42\n", "stderr": "", "files": [],
        "value": "'/usr/local/lib/python3.13/dist-packages/rungdemo.abi3.so'",
        "tier": "vm", "backend": vm_backend(),
        "escalation": {"when": "before", "reason": "installing rungdemo==1.0 needs pip"},
    });
    assert_includes(&json(&command.env("RUNG_PIP_INDEX", &index.url).run()), &expected);
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn pip_works_as_a_command_and_the_guest_reaches_nothing_else() {
    let index = Server::package_index();
    let script = include_str!("../fixtures/reach.sh");
    let mut command = rung(["exec", AMPLE_TIME, "--", "bash", "-c", script, "bash", &index.url]);
    let output = command.env("RUNG_PIP_INDEX", &index.url).run();
    let expected = "installed 1.0\ninterfaces lo\ndirect 000\nproxied 403\nother path 404\n";
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn a_failed_install_names_its_cause() {
    let install = |url: &str| {
        rung(["run", "--pip", "absent", "-c", "print(1)"]).env("RUNG_PIP_INDEX", url).run()
    };
    let output = install(&Server::package_index().url);
    assert_says(
        &output,
        1,
        &["No matching distribution found for absent", "installing absent failed"],
    );
    assert_eq!(output.stdout, b"");

    // A server of this test's that hangs up on everyone.
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = rude.local_addr().unwrap();
    std::thread::spawn(move || rude.incoming().for_each(drop));
    let output = install(&format!("http://{address}/simple/"));
    assert_says(&output, 125, &["installing absent failed: ", &address.to_string(), "hint: "]);
}
