//! Reading and comparing rules and grants.

use rung_egress::{Rule, Secret, SecretGrant};

fn rule(text: &str) -> Rule {
    text.parse().unwrap()
}

#[test]
fn a_rule_has_one_spelling_which_reads_back() {
    for (text, spelt) in [
        ("Example.COM.", "example.com"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("[0::1]:8080", "[::1]:8080"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
        ("0x7f.1", "127.0.0.1"),
        ("head, GET api.example.com/repos/*", "GET,HEAD api.example.com/repos/*"),
    ] {
        let json = serde_json::to_string(&rule(text)).unwrap();
        assert_eq!(json, format!("{spelt:?}"));
        assert_eq!(serde_json::from_str::<Rule>(&json).unwrap(), rule(text));
    }
}

#[test]
fn a_bad_rule_is_refused_with_its_fault() {
    for (text, fault) in [
        ("", "no valid name"),
        ("*", "no valid name"),
        ("a.*.com", "no valid name"),
        ("*.10.0.0.1", "no valid name"),
        ("user@example.com", "no valid name"),
        ("a..com", "no valid name"),
        ("a\x1b[2J.com", "a\\u{1b}[2J.com"),
        ("https://example.com", "scheme"),
        ("example.com:0", "port"),
        ("example.com:65536", "port"),
        ("example.com:+80", "port"),
        ("::1", "brackets"),
        ("10.0.0.0/8", "range"),
        ("a.com b.com", "method"),
        ("example.com/a/../b", "path"),
        ("example.com/a?b", "query"),
    ] {
        let failure = text.parse::<Rule>().unwrap_err();
        assert!(failure.cause.contains(fault), "{text}: {failure}");
    }
}

#[test]
fn a_ceiling_covers_only_what_it_grants() {
    for (ceiling, wanted, expected) in [
        ("a.com", "a.com:443", true),
        ("a.com", "a.com:8443", false),
        ("a.com:443", "a.com", false),
        ("a.com", "b.a.com", false),
        ("a.com", "*.a.com", false),
        ("*.a.com", "c.b.a.com", true),
        ("*.a.com", "*.b.a.com", true),
        ("*.a.com", "a.com", false),
        ("*.a.com", "nota.com", false),
        ("*.b.a.com", "*.a.com", false),
        ("localhost:1", "[::1]:1", true),
        ("127.0.0.1:1", "localhost:1", false),
        ("a.com", "GET a.com/x", true),
        ("GET,HEAD a.com", "GET a.com/x", true),
        ("GET a.com", "a.com", false),
        ("GET a.com", "GET,PUT a.com", false),
        ("a.com/x/*", "a.com/x/*/y", true),
        ("a.com/*/y/*/z", "a.com/x/y/y/z", true),
        ("a.com/x*x", "a.com/x", false),
        ("a.com/x/y", "a.com/x/*", false),
        ("a.com/x/*", "a.com", false),
    ] {
        assert_eq!(rule(ceiling).covers(&rule(wanted)), expected, "{ceiling} over {wanted}");
    }
    let loopback = ["localhost:1", "127.0.0.1", "GET [::1]", "127.0.0.2", "*.localhost"];
    assert_eq!(
        loopback.map(|text| rule(text).is_loopback_name()),
        [true, true, true, false, false]
    );
}

#[test]
fn a_placeholder_depends_on_the_name_alone_and_never_changes() {
    for text in ["TOKEN@a.com", "TOKEN@*.b.com:8443"] {
        let grant: SecretGrant = serde_json::from_value(text.into()).unwrap();
        assert_eq!(grant.placeholder(), "rung-secret-f98103e9217f099208569d295c1b276f");
        assert_eq!(format!("{}@{}", grant.name(), grant.rule()), text);
        assert_eq!(serde_json::to_value(grant).unwrap(), text);
    }
}

#[test]
fn a_value_is_in_no_error_and_no_debug_output() {
    for text in ["hunter2", "T=hunter2@a.com", "@a.com", "1T@a.com", "T@*", "T@a.com/hunter2"] {
        assert!(!format!("{:?}", text.parse::<SecretGrant>().unwrap_err()).contains("hunter2"));
    }
    let secret = |value: &str| Secret::new("T@a.com".parse().unwrap(), value.as_bytes());
    let long = "hunter2".repeat(2000);
    for (value, fault) in [
        ("hunter2", "too short"),
        ("hunter2!\r\nX: y", "line break"),
        ("hunter2! ", "space"),
        (&long, "too long"),
    ] {
        let shown = format!("{:?}", secret(value).unwrap_err());
        assert!(shown.contains(fault) && !shown.contains("hunter2"), "{shown}");
    }
    let shown = format!("{:?}", secret("hunter2!").unwrap());
    assert!(!shown.contains("hunter2") && !shown.contains("104, 117"), "{shown}");
}
