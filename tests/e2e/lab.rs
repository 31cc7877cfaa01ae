//! Runs the VM tests again on rung's own monitor, in the lab.

use std::fs;
use std::path::Path;
use std::time::Duration;

use libtest_mimic::Trial;
use rung_image::Image;
use rung_store::{Registries, Store};
use rung_tests::lab::Lab;
use rung_wasm_recipes::{Engine, RuntimeKey};

use crate::rung::{BINARY, TESTS};

/// What of the VM tests only the monitor can get wrong: its devices, its snapshots and its end.
const CORE: [&str; 4] = [
    "vm::threads_sockets_and_native_modules_work",
    "vm::copies::a_restored_vm_has_the_time_and_its_own_entropy",
    "vm::lifetime::a_killed_rung_leaves_no_vm",
    "vm::lifetime::a_crashed_vm_fails_its_job",
];

/// With `RUNG_TEST_LAB=all` the rest run too. A lab has one CPU, so they get a second.
pub fn trials(vm_trials: &[Trial]) -> Vec<Trial> {
    let names = vm_trials.iter().map(|trial| trial.name().to_owned());
    let (core, rest): (Vec<_>, Vec<_>) = names.partition(|name| CORE.contains(&name.as_str()));
    let mut shares = vec![("core", CORE.len(), rest.clone())];
    if std::env::var_os("RUNG_TEST_LAB").is_some_and(|value| value == "all") {
        shares.push(("other", rest.len(), core));
    }
    let trial = |(what, count, left_out): (_, _, Vec<_>)| {
        crate::trial(format!("lab::the_{what}_vm_tests_pass_on_kvm"), move || run(count, &left_out))
    };
    shares.into_iter().map(trial).collect()
}

/// `count` is how many tests must pass there.
fn run(count: usize, left_out: &[String]) {
    let program = std::env::current_exe().unwrap();
    let wheel = crate::index::wheel();
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    let tests = fs::canonicalize(TESTS).unwrap();
    let mut lab = Lab::new().unwrap().program(BINARY).program(&program).file(wheel, wheel);
    // The tests' folder is named by way of the manifest's.
    lab = lab.file(&manifest, &manifest).folder(&tests, &tests);

    let store = Store::from_env().unwrap();
    let image = Image::find(&store).unwrap().unwrap();
    let python = RuntimeKey::plain(Engine::Python).find(&store).unwrap().unwrap();
    let files = [image.kernel(), image.initramfs(), image.root(), python.environment().unwrap()];
    for entry in files.map(|file| file.parent().unwrap()).into_iter().chain([python.folder()]) {
        lab = lab.cached(entry);
    }
    lab = lab.cached(&store.find(&Registries::recipe()).unwrap().unwrap());
    let skips = left_out.iter().flat_map(|name| ["--skip", name]);
    let argv = [program.to_str().unwrap(), "--exact"].into_iter().chain(skips);
    let output = lab.run(argv, Duration::from_secs(1800)).unwrap();
    println!("{}", output.text.lines().map(|line| format!("  lab | {line}\n")).collect::<String>());
    assert_eq!(output.status, 0);
    assert!(output.text.contains(&format!("test result: ok. {count} passed")));
}
