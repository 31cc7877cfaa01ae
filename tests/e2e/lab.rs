//! Runs the VM tests again on rung's own monitor, in the lab.

use std::fs;
use std::path::Path;
use std::time::Duration;

use libtest_mimic::Trial;
use rung_image::Image;
use rung_store::Store;
use rung_tests::lab::Lab;
use rung_wasm_runtimes::Python;

use crate::rung::{BINARY, TESTS};

/// `count` is how many tests must pass there.
pub fn trials(count: usize) -> Vec<Trial> {
    vec![crate::trial("lab::the_vm_tests_pass_on_kvm", move || run(count))]
}

fn run(count: usize) {
    let (program, wheel) = (std::env::current_exe().unwrap(), crate::index::wheel());
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    let tests = fs::canonicalize(TESTS).unwrap();
    let mut lab = Lab::new().unwrap().program(BINARY).program(&program).file(wheel, wheel);
    // The tests' folder is named by way of the manifest's.
    lab = lab.file(&manifest, &manifest).folder(&tests, &tests);

    let home = Path::new("/home/user/.cache/rung/entries");
    let store = Store::from_env().unwrap();
    let (image, python) =
        (Image::find(&store).unwrap().unwrap(), Python::find(&store).unwrap().unwrap());
    let files = [image.kernel(), image.initramfs(), image.root()];
    for entry in files.map(|file| file.parent().unwrap()).into_iter().chain([python.folder()]) {
        lab = lab.folder(entry, home.join(entry.file_name().unwrap()));
    }
    let argv = [program.as_os_str(), "--test-threads=2".as_ref()];
    let output = lab.run(argv, Duration::from_secs(1800)).unwrap();
    println!("{}", output.text.lines().map(|line| format!("  lab | {line}\n")).collect::<String>());
    assert_eq!(output.status, 0);
    assert!(output.text.contains(&format!("test result: ok. {count} passed")));
}
