//! Tests of the choice of subtree, against ordinary folders that are laid out as cgroups.

use std::os::unix::process::parent_id;
use std::process::{self, Command, Stdio};

use tempfile::TempDir;

use super::delegation::{is_delegated_by_owner, own_cgroup};
use super::*;

const BUDGET: Budget = Budget { memory: 64 << 20, threads: 16, cpus: 2 };

struct Fake {
    _folder: TempDir,
    host: Host,
}

impl Fake {
    /// A host on which this process is in the cgroup `own`.
    fn new(own: &str, delegated: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mount = folder.path().canonicalize().unwrap();
        let is_delegated = |folder: &Path| folder.join("delegated").exists();
        let host = Host { own: mount.join(own), mount, root: CgroupRoot::Discover, is_delegated };
        let fake = Self { _folder: folder, host };
        fake.add(own);
        fake.write(own, "cgroup.procs", process::id());
        for cgroup in delegated {
            fake.write(cgroup, "delegated", "");
        }
        fake
    }

    fn add(&self, cgroup: &str) {
        fs::create_dir_all(self.path(cgroup)).unwrap();
        for cgroup in Path::new(cgroup).ancestors().filter_map(Path::to_str) {
            self.write(cgroup, "cgroup.controllers", "cpuset cpu io memory pids\n");
            self.write(cgroup, "cgroup.subtree_control", "");
            self.write(cgroup, "cgroup.procs", "");
            self.write(cgroup, "memory.max", "max\n");
        }
    }

    fn path(&self, cgroup: &str) -> PathBuf {
        self.host.mount.join(cgroup)
    }

    fn write(&self, cgroup: &str, name: &str, value: impl ToString) {
        fs::write(self.path(cgroup).join(name), value.to_string()).unwrap();
    }

    fn refusal(&self) -> String {
        self.host.subtree().unwrap_err()
    }
}

#[test]
fn only_a_subtree_delegated_to_this_process_is_chosen() {
    let cases: [(&str, &[&str], Option<&str>); 10] = [
        ("system.slice/a.service", &["system.slice/a.service"], Some("system.slice/a.service")),
        ("a.service/main", &["a.service"], Some("a.service")),
        ("user/command", &["user"], Some("user")),
        ("user@1.service/a.scope", &["user@1.service/a.scope"], Some("user@1.service/a.scope")),
        ("system.slice/ssh.service", &[], None),
        ("user@1.service/init.scope", &["user@1.service"], None),
        ("user@1.service/app.slice/terminal.scope", &["user@1.service"], None),
        ("runner.service/jobs/one", &["runner.service"], None),
        ("", &[""], None),
        ("init", &[""], None),
    ];
    for (own, delegated, expected) in cases {
        let fake = Fake::new(own, delegated);
        let chosen = fake.host.subtree().ok().map(|subtree| subtree.folder);
        assert_eq!(chosen, expected.map(|cgroup| fake.path(cgroup)), "in {own:?}");
    }
}

#[test]
fn ownership_delegates_only_where_it_changes_hands_and_never_to_root() {
    assert!(is_delegated_by_owner(1000, Some(1000), Some(0)));
    assert!(!is_delegated_by_owner(1000, Some(1000), Some(1000)));
    assert!(!is_delegated_by_owner(1000, Some(0), Some(0)));
    assert!(!is_delegated_by_owner(1000, Some(1000), None));
    assert!(!is_delegated_by_owner(0, Some(0), Some(1000)));
}

#[test]
fn the_own_cgroup_is_the_unified_one_and_inside_the_namespace() {
    let own = |listing| own_cgroup(listing, Path::new("/mount"));
    assert_eq!(own("1:cpu:/old\n0::/a/b\n"), Some("/mount/a/b".into()));
    assert_eq!(own("0::/\n"), Some("/mount".into()));
    assert_eq!(own("0::/../a\n"), None);
    assert_eq!(own("1:cpu:/old\n"), None);
}

#[test]
fn children_do_not_escape_the_limits_of_rungs_own_cgroup() {
    let fake = Fake::new("user/command", &["user"]);
    fake.write("user/command", "memory.max", 1 << 30);
    assert!(fake.refusal().contains("not delegated"));
}

#[test]
fn a_named_cgroup_needs_no_mark_but_must_be_one() {
    let mut fake = Fake::new("shell", &["shell"]);
    fake.add("named");
    fake.host.root = CgroupRoot::Folder(fake.path("named"));
    assert_eq!(fake.host.subtree().unwrap().folder, fake.path("named"));
    let folders = [fake.path("absent"), fake.path(".."), "named".into()];
    for root in folders.map(CgroupRoot::Folder).into_iter().chain([CgroupRoot::Off]) {
        fake.host.root = root;
        assert!(fake.refusal().starts_with("RUNG_CGROUP "));
    }
}

#[test]
fn a_cgroup_that_is_shared_or_has_no_memory_controller_is_refused() {
    let fake = Fake::new("a.scope", &["a.scope"]);
    fake.write("a.scope", "cgroup.procs", format!("{}\n{}\n", process::id(), parent_id()));
    assert!(fake.refusal().contains("other processes"));
    fake.write("a.scope", "cgroup.controllers", "cpu pids\n");
    assert!(fake.refusal().contains("no memory controller"));
}

#[test]
fn rung_and_its_children_move_to_a_leaf_before_controllers_are_enabled() {
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    for pid in [process::id(), child.id()] {
        let fake = Fake::new("a.service", &["a.service"]);
        fake.write("a.service", "cgroup.procs", pid);
        fake.host.subtree().unwrap().prepare().unwrap();
        assert_eq!(read(&fake.path("a.service/rung"), "cgroup.procs"), pid.to_string());
        assert_eq!(read(&fake.path("a.service"), "cgroup.subtree_control"), "+cpu +memory +pids");
    }
    child.wait().unwrap();
}

#[test]
fn a_subtree_that_is_ready_is_left_as_it_is() {
    let fake = Fake::new("user/command", &["user"]);
    fake.write("user", "cgroup.subtree_control", "cpu memory pids\n");
    fake.host.subtree().unwrap().prepare().unwrap();
    assert_eq!(read(&fake.path("user"), "cgroup.subtree_control"), "cpu memory pids\n");
    assert!(!fake.path("user/rung").exists());
}

#[test]
fn a_budget_is_written_for_the_controllers_that_exist() {
    let fake = Fake::new("user/command", &["user"]);
    let files = ["memory.max", "memory.swap.max", "pids.max", "cpu.max", "cgroup.procs"];
    let written = || {
        let cgroup = Cgroup::create(&fake.host.subtree().unwrap(), 77, BUDGET).unwrap();
        files.map(|name| read(&cgroup.folder, name))
    };
    assert_eq!(written(), ["67108864", "0", "16", "200000 100000", "77"]);
    fake.write("user", "cgroup.controllers", "cpuset memory\n");
    assert_eq!(written(), ["67108864", "0", "", "", "77"]);
    assert!(Cgroup::create(&fake.host.subtree().unwrap(), 0, BUDGET).is_err());
}

#[test]
fn only_a_kill_counts_as_running_out_of_memory() {
    let fake = Fake::new("user/command", &["user"]);
    let cgroup = Cgroup::create(&fake.host.subtree().unwrap(), 77, BUDGET).unwrap();
    cgroup.set("memory.events", "max 9\noom 1\noom_kill 0\n").unwrap();
    assert!(!cgroup.ran_out_of_memory());
    cgroup.set("memory.events", "max 9\noom 1\noom_kill 1\n").unwrap();
    assert!(cgroup.ran_out_of_memory());
}

#[test]
fn leftovers_are_removed_and_a_living_cgroup_stays_until_it_is_dropped() {
    let fake = Fake::new("user/command", &["user"]);
    let subtree = fake.host.subtree().unwrap();
    let living = Cgroup::create(&subtree, 77, BUDGET).unwrap();
    let folder = living.folder.clone();
    // A real cgroup's files do not stand in the way of its removal.
    for file in fs::read_dir(&folder).unwrap() {
        fs::remove_file(file.unwrap().path()).unwrap();
    }
    let others = ["rung-1-0", "rung", "rung-my-own"].map(|name| subtree.folder.join(name));
    for other in &others {
        fs::create_dir(other).unwrap();
    }

    subtree.remove_leftovers();
    assert_eq!(others.map(|other| other.exists()), [false, true, true]);
    assert!(folder.exists());
    drop(living);
    assert!(!folder.exists());
}
