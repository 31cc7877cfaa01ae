//! Git's hooks, settings and index, with the host's git as the judge.

use std::fs;
use std::path::Path;
use std::process::Command;

use rung_wire::file::{Errno, Kind};
use rung_workspace::{Access, Grants, Saved};

use crate::guest::{Guest, describe, populate};
use crate::host::tick;

fn git(folder: &Path, words: &str) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=a", "-c", "user.email=a@example.invalid"]);
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.args(words.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn put(guest: &mut Guest, path: &str, bytes: impl AsRef<[u8]>) {
    for (end, _) in path.match_indices('/') {
        if guest.stat(&path[..end]).is_err() {
            guest.run(&format!("mkdir {}", &path[..end])).unwrap();
        }
    }
    guest.run("create temporary").unwrap();
    guest.write("temporary", 0, bytes.as_ref()).unwrap();
    guest.run(&format!("mv temporary {path}")).unwrap();
}

fn apply(guest: &mut Guest) -> Saved {
    let saved = guest.try_apply().unwrap().mounts.remove(0).1;
    assert!(saved.failures.is_empty(), "{:?}", saved.failures);
    saved
}

fn left_out(saved: &Saved) -> String {
    saved.git_settings.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Copies all that the job sees below `path` to the host's folder `to`.
fn copy_out(guest: &mut Guest, path: &str, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in guest.list(path) {
        let inner = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
        if guest.stat(&inner).unwrap().kind == Kind::Directory {
            copy_out(guest, &inner, &to.join(name));
        } else {
            fs::write(to.join(name), guest.read(&inner).unwrap()).unwrap();
        }
    }
}

const REPOSITORY: &str = ".git/ .git/HEAD=x .git/objects/ .git/refs/ .git/hooks/ .git/hooks/old=x";

#[test]
fn hooks_settings_and_pointers_are_left_out() {
    let layout = format!(
        "{REPOSITORY} bare/ bare/HEAD=x bare/objects/ bare/refs/ .git/modules/ .git/modules/m/ \
         .git/modules/m/HEAD=x .git/modules/m/objects/ .git/modules/m/refs/"
    );
    let settings = ".git/hooks/pre-commit .git/hooks/old .git/config.worktree .git/commondir \
        .git/info/attributes .git/objects/info/alternates .git/modules/m/hooks/post-checkout \
        .git/modules/later/config .git/worktrees/w/gitdir .git/rebase-merge/git-rebase-todo \
        .git/HOOKS/x .GIT/hooks/x .git./hooks/x git~1/hooks/x .g\u{200c}it/hooks/x sub/.git \
        a/b/.git/hooks/x bare/hooks/update .gitconfig";
    let data = ".git/HEAD .git/refs/heads/config .git/refs/heads/hooks/x .git/hooks/a.sample \
        .git/modules/m/refs/remotes/origin/config .git/info/exclude .gitignore hooks/x config";
    for is_allowed in [false, true] {
        let mut guest = Guest::mounted(&layout);
        guest.workspace.allow_git_settings(is_allowed);
        for path in settings.split(' ').chain(data.split(' ')) {
            put(&mut guest, path, "exec job");
        }
        for (saved, folder) in [(guest.save("out"), "out"), (apply(&mut guest), "granted")] {
            let has =
                |path| fs::read(guest.host(folder).join(path)).is_ok_and(|bytes| bytes != b"x");
            // Where the folder has no such repository, these are ordinary paths.
            let applies = |path: &&str| folder == "granted" || !path.starts_with("bare");
            for path in settings.split(' ').filter(applies) {
                let is_told = saved.git_settings.iter().any(|told| told == Path::new(path));
                assert_eq!((has(path), is_told), (is_allowed, !is_allowed), "{folder}/{path}");
            }
            for path in
                data.split(' ').filter(|path| folder == "granted" || !path.contains("modules"))
            {
                assert!(has(path), "{folder}/{path}");
            }
        }
    }
}

#[test]
fn hooks_that_the_settings_name_and_links_are_left_out() {
    let mut guest = Guest::mounted(REPOSITORY);
    let config = "[core]\nhooksPath = .husky/_\n[include]\npath = ../local.cfg\n";
    fs::write(guest.host("granted/.git/config"), config).unwrap();
    put(&mut guest, ".husky/_/pre-commit", "job");
    std::os::unix::fs::symlink("../../lint", guest.host("granted/.git/hooks/pre-push")).unwrap();
    fs::write(guest.host("granted/local.cfg"), "[github]\ntoken = SECRET\n").unwrap();
    assert_eq!(guest.text("local.cfg").unwrap(), "[github]\n\ttoken = masked-by-rung\n");
    guest.run("put lint job; put .husky/pre-commit job").unwrap();
    guest.run("put local.cfg job; put other job; symlink .git/info ../.husky").unwrap();
    assert_eq!(
        left_out(&apply(&mut guest)),
        ".git/info .husky/_/pre-commit .husky/pre-commit lint local.cfg"
    );
}

#[test]
fn settings_are_deleted_only_with_their_repository() {
    let remove = "rm .git/hooks/old; rm .git/HEAD; rmdir .git/hooks; rmdir .git/objects; \
        rmdir .git/refs; rmdir .git";
    for (script, told, stays) in [
        ("rm .git/hooks/old", ".git/hooks/old", true),
        ("mkdir d; mv .git d/.git", ".git/hooks/old d/.git/hooks/old", true),
        (remove, "", false),
    ] {
        let mut guest = Guest::mounted(REPOSITORY);
        guest.run(script).unwrap();
        assert_eq!(left_out(&apply(&mut guest)), told);
        assert_eq!(guest.host("granted/.git/hooks/old").exists(), stays);
    }
}

#[test]
fn a_folder_with_settings_does_not_become_a_repository() {
    let mut guest = Guest::mounted("d/ d/config=earlier");
    guest.run("mkdir d/objects; mkdir d/refs; put d/HEAD x; put d/other x").unwrap();
    assert_eq!(left_out(&apply(&mut guest)), "d/HEAD");
    assert_eq!(describe(&guest.host("granted")), "d/ d/config=earlier d/other=x");
}

#[test]
fn a_new_repository_gets_only_harmless_settings() {
    let safe = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n[remote \"origin\"]\n\
        \turl = https://example.invalid/r.git\n[branch \"main\"]\n\tremote = origin\n";
    let harmful = "[core] fsmonitor = ./job\n[remote \"b\"]\nurl = ext::job\n[alias]\nst = !job\n";
    for (more, told) in [("", ""), (harmful, ".git/config")] {
        let mut guest = Guest::mounted("");
        put(&mut guest, ".git/config", format!("{safe}{more}"));
        guest.run("link .git/config .a").unwrap();
        assert_eq!(left_out(&apply(&mut guest)), told);
        assert_eq!(fs::read_to_string(guest.host("granted/.git/config")).unwrap(), safe);
    }
}

const SECRETS: &str = r#"# was https://SECRET1@example.invalid
[remote "origin"]
	url = https://me:SECRET2@example.invalid/r.git ; mine
	pushurl = ssh://git@example.invalid/r.git
[branch "old"]
	remote = origin
[url "https://SECRET3@example.invalid/"]
	insteadOf = "gh: #"
[http "https://example.invalid/"]
	extraHeader = "AUTHORIZATION: basic SEC\
RET4"
[http]
	proxy = me:SECRET5@proxy.invalid
[credential]
	helper = "!f() { echo password=SECRET6; }; f"
[sendemail]
	smtpPass = SECRET7
"#;

fn with_secrets() -> Guest {
    let guest = Guest::mounted(REPOSITORY);
    fs::write(guest.host("granted/.git/config"), SECRETS).unwrap();
    guest
}

#[test]
fn credentials_are_masked_unless_the_file_is_shown() {
    let mut guest = with_secrets();
    let shown = guest.text(".git/config").unwrap();
    assert!(!shown.contains("SEC"), "{shown}");
    fs::write(guest.host("shown"), &shown).unwrap();
    let listed = git(&guest.host(""), "config --file shown --list");
    for line in [
        "remote.origin.url=https://masked-by-rung@example.invalid/r.git",
        "remote.origin.pushurl=ssh://git@example.invalid/r.git",
        "url.https://masked-by-rung@example.invalid/.insteadof=gh: #",
    ] {
        assert!(listed.lines().any(|shown| shown == line), "{line} in {listed}");
    }
    guest.run("mv .git moved").unwrap();
    guest.pause_for(|_| ());
    assert_eq!(guest.text("moved/config"), Ok(shown));

    let mut grants = Grants::default();
    grants.add_mount(&guest.host("granted"), "/workspace", Access::ReadOnly).unwrap();
    grants.set_hidden(&[], &[".git/config".into()]).unwrap();
    assert_eq!(Guest::given(&grants).text(".git/config"), Ok(SECRETS.into()));
}

#[test]
fn only_a_branchs_upstream_reaches_the_hosts_settings() {
    let mut guest = with_secrets();
    let shown = guest.text(".git/config").unwrap();
    let renamed = shown.replace("\"old\"", "\"new\"");
    put(&mut guest, ".git/config", &renamed);
    assert_eq!(left_out(&apply(&mut guest)), "");
    let expected =
        SECRETS.replace("\tremote = origin\n", "") + "[branch \"new\"]\n\tremote = origin\n";
    assert_eq!(fs::read_to_string(guest.host("granted/.git/config")).unwrap(), expected);

    put(&mut guest, ".git/config", renamed + "[core]\npager = job\n");
    assert_eq!(left_out(&apply(&mut guest)), ".git/config");
    assert_eq!(fs::read_to_string(guest.host("granted/.git/config")).unwrap(), expected);
}

#[test]
fn allowed_settings_get_their_credentials_back_and_no_other_address_does() {
    let mut guest = with_secrets();
    let list = |guest: &Guest, folder| git(&guest.host(folder), "config --file .git/config --list");
    let before = list(&guest, "granted");
    let more = "[remote \"b\"]\nurl = https://masked-by-rung@other.invalid/\n\
        [http \"https://other.invalid/\"]\nextraheader = masked-by-rung\n";
    let shown = guest.text(".git/config").unwrap();
    put(&mut guest, ".git/config", shown + more);
    guest.workspace.allow_git_settings(true);
    guest.save("out");
    let saved = list(&guest, "out");
    assert!(!saved.contains("SEC") && !saved.contains("masked"), "{saved}");
    apply(&mut guest);
    assert_eq!(list(&guest, "granted"), before + "remote.b.url=https://other.invalid/\n");
    assert!(!guest.text(".git/config").unwrap().contains("SEC"));
}

#[test]
fn a_moved_repository_keeps_its_credentials_if_settings_are_allowed() {
    let mut guest = with_secrets();
    guest.workspace.allow_git_settings(true);
    guest.run("mkdir d; mv .git d/.git").unwrap();
    guest.save("out");
    apply(&mut guest);
    let has_secret = |path| fs::read_to_string(guest.host(path)).unwrap().contains("SECRET2");
    assert!(has_secret("granted/d/.git/config") && !has_secret("out/d/.git/config"));
}

#[test]
fn settings_that_would_take_much_memory_are_left_out() {
    let mut guest = Guest::mounted("");
    put(
        &mut guest,
        "a/.git/config",
        format!("[a \"{}\"]\n{}", "x".repeat(4000), "b\n".repeat(9000)),
    );
    put(&mut guest, "b/.git/config", "[core]\n");
    guest.run("truncate b/.git/config 200000000").unwrap();
    assert_eq!(left_out(&apply(&mut guest)), "a/.git/config b/.git/config");
}

#[test]
fn hidden_files_are_not_deleted_to_git_in_any_format_of_the_index() {
    for (init, format) in [
        ("init", "update-index --index-version 2"),
        ("init", "update-index --index-version 4"),
        ("init", "config core.splitIndex true"),
        ("init --object-format=sha256", "update-index --index-version 2"),
    ] {
        let mut guest = Guest::mounted(".env=1 code=1 d/ d/a.pem=1 d/b.pem=1 d/own=1 dropped=1");
        let host = guest.host("granted");
        let copy = guest.host("copy");
        for words in [init, "add .", format, "commit -m start"] {
            git(&host, words);
        }
        populate(&host, "d/a.pem=2");
        for words in ["rm dropped", "commit -am next", "update-index --skip-worktree d/b.pem"] {
            git(&host, words);
        }
        assert_eq!(guest.stat(".env"), Err(Errno::NotFound));
        copy_out(&mut guest, "", &copy);
        git(&copy, "fsck");
        assert_eq!(git(&copy, "status --short"), "", "{format}");

        git(&copy, "update-index --chmod=+x code");
        git(&copy, "add d");
        for entry in fs::read_dir(copy.join(".git")).unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            if name.contains("index") {
                put(&mut guest, &format!(".git/{name}"), fs::read(entry.path()).unwrap());
            }
        }
        assert_eq!(left_out(&apply(&mut guest)), "");
        git(&host, "fsck");
        let marks = "H .env\nH code\nH d/a.pem\nS d/b.pem\nH d/own\n";
        assert_eq!(git(&host, "ls-files -t"), marks, "{format}");
        assert_eq!(git(&host, "diff --cached --name-only"), "code\n");
        assert!(guest.workspace.pending().is_empty());
    }
}

#[test]
fn an_index_that_stages_nothing_new_gives_way_to_the_hosts() {
    for (words, follows) in [("update-index --refresh", true), ("rm --cached a", false)] {
        let mut guest = Guest::over("a=1 b=1");
        let host = guest.host("granted");
        let copy = guest.host("copy");
        git(&host, "init");
        git(&host, "add a");
        copy_out(&mut guest, "", &copy);
        git(&copy, words);
        let own = fs::read(copy.join(".git/index")).unwrap();
        put(&mut guest, ".git/index", &own);
        tick();
        git(&host, "add b");
        guest.workspace.refresh();
        let expected = if follows { fs::read(host.join(".git/index")).unwrap() } else { own };
        assert!(guest.read(".git/index").unwrap() == expected, "{words}");
    }
}

#[test]
fn a_damaged_index_or_config_of_the_jobs_breaks_nothing() {
    let mut guest = Guest::mounted(".env=1 a=1");
    let host = guest.host("granted");
    for words in ["init", "add .", "update-index --index-version 4", "update-index --split-index"] {
        git(&host, words);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let originals = [fs::read(host.join(".git/index")).unwrap(), SECRETS.into()];
    for _ in 0..40 {
        for (path, mut bytes) in [".git/index", ".git/config"].into_iter().zip(originals.clone()) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            bytes.truncate(rng.usize(at + 1..bytes.len() * 4));
            put(&mut guest, path, bytes);
        }
        assert!(guest.save("out").failures.is_empty());
    }
}
