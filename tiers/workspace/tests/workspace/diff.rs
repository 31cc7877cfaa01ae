//! Changes as a unified diff.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rung_wire::file::{NodeId, Place, Request};
use rung_workspace::{Access, Grants};

use crate::guest::{Guest, attr, populate};
use crate::host::chmod;

fn diff(guest: &mut Guest, limit: usize) -> String {
    String::from_utf8(guest.workspace.diff(limit).unwrap()).unwrap()
}

fn rewrite(guest: &mut Guest, path: &str, text: &str) {
    guest.run(&format!("truncate {path} 0")).unwrap();
    for (number, part) in (0..).zip(text.as_bytes().chunks(50_000)) {
        guest.write(path, number * 50_000, part).unwrap();
    }
}

#[test]
fn text_is_a_patch_and_the_rest_is_summarised() {
    let mut guest = Guest::over("binary=1 empty= gone=1 link->a private=1 same=1 tool=1 void/");
    let lines: String = (1..=12).map(|number| format!("{number}\n")).collect();
    fs::write(guest.host("granted/text"), &lines).unwrap();
    for name in ["private", "tool"].iter() {
        chmod(&guest.host("granted").join(name), 0o644);
    }
    let script = "truncate binary 9; rm empty; rm gone; create huge; truncate huge 50000000000; \
        rm link; symlink link /etc; mkdir new; put new/f x; chmod private 600; put same 1; \
        chmod tool 755; rmdir void; mkdir bare; put /t 1";
    guest.run(script).unwrap();
    rewrite(&mut guest, "text", &format!("0\n{}", lines.replace("11\n", "")));
    assert_eq!(diff(&mut guest, usize::MAX), include_str!("expected.diff"));
}

#[test]
fn odd_names_are_quoted_and_each_mount_has_a_heading() {
    let mut guest = Guest::over("");
    let mut grants = Grants::default();
    grants.add_mount(&guest.host("granted"), "/data", Access::ReadWrite).unwrap();
    guest.workspace = Guest::given(&grants).workspace;
    let root = grants.mounts()[0].root;
    for (parent, name) in [(NodeId::WORKSPACE, &b"a b"[..]), (root, b"\"\\\n\x1b\xff")] {
        attr(
            guest.ask(Request::Create { place: Place { parent, name: name.into() }, mode: 0o644 }),
        )
        .unwrap();
    }
    let own = "diff --git \"a/a b\" \"b/a b\"\nnew file mode 100644\n";
    let host = guest.host("granted").canonicalize().unwrap();
    let odd = r#"\"\\\n\033\377"#;
    let mounted = format!("diff --git \"a/{odd}\" \"b/{odd}\"\nnew file mode 100644\n");
    let expected = format!(
        "# in the working directory\n{own}# in {}, mounted at /data\n{mounted}",
        host.display()
    );
    assert_eq!(diff(&mut guest, usize::MAX), expected);
    guest.apply();
    assert!(host.join(OsStr::from_bytes(b"\"\\\n\x1b\xff")).exists());
    assert_eq!(diff(&mut guest, usize::MAX), own);
}

/// Follows the hunks strictly: by their line numbers, and only if their context is right.
fn patched(old: &str, diff: &str) -> String {
    let old: Vec<_> = old.lines().collect();
    let mut new: Vec<_> = Vec::new();
    let mut at: usize = 0;
    let mut ends = None;
    for line in diff.lines().skip(3) {
        if let ["@@", from, to, "@@"] = line.split(' ').collect::<Vec<_>>()[..] {
            assert!(ends.is_none_or(|ends| ends == (at, new.len())));
            let [from, to] = [from, to].map(|span| {
                let (start, length) = span[1..].split_once(',').unwrap_or((&span[1..], "1"));
                let [start, length] =
                    [start, length].map(|number| number.parse::<usize>().unwrap());
                (start - length.min(1), length)
            });
            new.extend(&old[at..from.0]);
            assert_eq!(new.len(), to.0);
            at = from.0;
            ends = Some((from.0 + from.1, to.0 + to.1));
            continue;
        }
        let (sign, text) = line.split_at(1);
        if sign != "+" {
            assert_eq!(old[at], text);
            at += 1;
        }
        new.extend((sign != "-").then_some(text));
    }
    assert!(ends.is_none_or(|ends| ends == (at, new.len())));
    new.iter().chain(&old[at..]).map(|line| format!("{line}\n")).collect()
}

#[test]
fn hunks_turn_the_old_text_into_the_new() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let line = |rng: &mut Rng| format!("{}\n", rng.u8(..4));
        let old: Vec<_> = (0..rng.usize(..60)).map(|_| line(&mut rng)).collect();
        let mut new = old.clone();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..=new.len());
            let added: Vec<_> = (0..rng.usize(..3)).map(|_| line(&mut rng)).collect();
            new.splice(at..new.len().min(at + rng.usize(..3)), added);
        }
        let mut guest = Guest::over("");
        fs::write(guest.host("granted/f"), old.concat()).unwrap();
        rewrite(&mut guest, "f", &new.concat());
        assert_eq!(
            patched(&old.concat(), &diff(&mut guest, usize::MAX)),
            new.concat(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_long_diff_is_cut_after_a_line_and_says_so() {
    let mut guest = Guest::over("");
    guest.run("put a 1; put b 2; put c 3").unwrap();
    let whole = diff(&mut guest, usize::MAX);
    assert_eq!(diff(&mut guest, whole.len()), whole);
    let expected =
        "diff --git a/a b/a\n# the diff is cut at 30 bytes; further changes not shown: 2\n";
    assert_eq!(diff(&mut guest, 30), expected);
    for limit in 0..whole.len() {
        let cut = diff(&mut guest, limit);
        let (shown, _) = cut.split_once("# the diff is cut").unwrap();
        assert!(shown.len() <= limit && whole.starts_with(shown));
    }
}

#[test]
fn hostile_content_takes_bounded_time() {
    let mut rng = Rng::with_seed(1);
    let mut noise =
        || (0..200_000).map(|_| if rng.bool() { "a\n" } else { "b\n" }).collect::<String>();
    let mut guest = Guest::over("");
    let old = noise();
    let new = noise();
    fs::write(guest.host("granted/f"), &old).unwrap();
    rewrite(&mut guest, "f", &new);
    let start = Instant::now();
    assert!(patched(&old, &diff(&mut guest, usize::MAX)) == new);

    let mut guest = Guest::over("");
    guest.run("create big; truncate big 1000000").unwrap();
    for number in 0..5000 {
        guest.run(&format!("link big {number}")).unwrap();
    }
    assert!(diff(&mut guest, usize::MAX).matches("too many changes").count() > 4900);
    assert!(start.elapsed() < Duration::from_secs(90), "{:?}", start.elapsed());
}

#[test]
fn a_file_that_the_host_has_cut_short_does_not_stop_the_diff() {
    let mut guest = Guest::over("f=long");
    guest.run("put f job").unwrap();
    populate(&guest.host("granted"), "f=");
    let expected = "# f: file of 4 bytes -> file of 3 bytes (changed on the host, or unreadable)\n";
    assert_eq!(diff(&mut guest, usize::MAX), expected);
}
