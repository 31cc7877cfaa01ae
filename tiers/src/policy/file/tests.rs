use serde_json::json;

use super::*;

const VERSION_1: &str = include_str!("version-1.toml");

fn parse(text: &str) -> Result<PolicyFile> {
    PolicyFile::parse(text, Path::new("/p"))
}

#[test]
fn every_key_of_version_1_keeps_its_meaning() {
    let file = parse(VERSION_1).unwrap();
    let time = |secs: u64, nanos: u32| json!({"secs": secs, "nanos": nanos});
    let expected = json!({
        "timeout": time(5, 0), "cpu_time": time(1, 500_000_000), "memory": 1 << 30, "disk": 4096,
        "inodes": 10, "max_output": 1 << 20, "pids": 11, "open_files": 64, "cpus": 2,
        "lifetime": time(7200, 0), "idle_timeout": time(180, 0),
        "env": {"MODE": "test", "DEBUG": "1"}, "at_home": false, "require_kvm": true,
        "packages": "declared",
        "package_rules": {"allow": ["six", "lodash", "jq"], "deny": ["npm:left-*"],
                          "min_age": time(604_800, 0)},
        "network": {"allow": ["*.example.com", "GET example.org/docs/*"],
                    "secrets": ["TOKEN@api.example.com"], "max_requests": 12, "max_traffic": 13 << 10},
        "approval": {"mode": "auto", "ceiling_net": ["*.example.net"], "ceiling_packages": ["pip:*"]},
    });
    let mut settings = JobSettings::default();
    settings.apply(&file.patch).unwrap();
    assert_eq!(json!(settings.policy), expected);
    let PolicyFile { patch, files, dir, mounts, out, hide, show, audit, .. } = &file;
    assert_eq!(
        json!([
            settings.tier,
            patch.native,
            files,
            dir,
            mounts,
            out,
            hide,
            show,
            audit,
            patch.template
        ]),
        json!([
            null,
            "vm",
            ["/p/a.csv", "/b.csv"],
            "/p/project",
            ["/p/data:/data:rw"],
            "/p/results",
            ["*.db"],
            [".env.test"],
            "/p/audit.jsonl",
            "charts"
        ])
    );
    assert_eq!(settings.packages.to_string(), "jq, six, lodash");
    assert!(Key::VARIANTS.iter().all(|key| VERSION_1.contains(key)));
}

#[test]
fn underscores_and_any_line_end_will_do() {
    let expected = parse("max-output = 1\npids = 2").unwrap();
    for text in ["max_output = 1\r\npids = 2\r\n", "max-output = '1'\rpids = 0x2"] {
        assert_eq!(parse(text).unwrap(), expected);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, message, hint) in [
        ("pids = 1\n\nmemroy = '1G'", "line 3: unknown key \"memroy\"", "did you mean memory?"),
        ("# a\n[limits]\npids = 1", "line 2: unknown key \"limits\"", "no sections"),
        ("\nmemory = 1G", "line 2: ", "TOML"),
        ("\nmemory = '1K'", "line 2: memory of 1K is out of range", "16M"),
        ("pids = -1", "line 1: pids: \"-1\" will not do", ""),
        ("pids = [1]", "line 1: pids: expected one value", ""),
        ("approve = 'yes'", "line 1: approve: unknown variant `yes`", ""),
        ("allow-net = ['a b c']", "line 1: allow-net: \"a b c\" will not do", ""),
        ("cpu-time = 1\ncpu_time = 2", "line 2: cpu-time is set twice", ""),
        ("[env]\nA = 'b'\ntimout = 5", "line 1: env: timout looks like a setting", ""),
        ("new = 1\nversion = 2", "line 2: version: this rung reads version 1", ""),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.message.starts_with(message), "{error:?}");
        assert!(
            error.hint.as_ref().map(Hint::to_string).unwrap_or_default().contains(hint),
            "{error:?}"
        );
    }
}
