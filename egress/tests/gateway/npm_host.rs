//! What the gateway takes from the host's npm.

use rung_egress::Ecosystem::Npm;
use serde_json::json;

use crate::fake_host::{BASIC, Host, with_password};
use crate::rig::{Index, get, response};

#[tokio::test]
async fn the_registry_is_the_first_that_is_set() {
    let host = Host::new();
    let global = host.file("global", "registry = http://global.invalid ; a comment\n");
    // npm shows no registry whose URL it takes for a secret.
    let hidden = json!({"globalconfig": global}).to_string();
    let mut variables = vec![("FAKE_NPM", &*hidden), ("NAME", "user")];
    let source = async |variables: &[_]| host.gateway(variables).source(Npm).await.unwrap();
    assert_eq!(source(&variables).await, "http://global.invalid/");
    host.file(".npmrc", "registry=x\nregistry=\"http://${NAME}.invalid/a${NONE?}\"\n#registry=y");
    assert_eq!(source(&variables).await, "http://user.invalid/a/");
    for (name, value, winner) in [
        ("NPM_CONFIG_REGISTRY", "http://a:b@variable.invalid", "http://variable.invalid/"),
        ("FAKE_NPM", r#"{"registry": "http://shown.invalid"}"#, "http://shown.invalid/"),
        ("RUNG_NPM_REGISTRY", "http://a:b@own.invalid", "http://own.invalid/ (with credentials)"),
    ] {
        variables.push((name, value));
        assert_eq!(source(&variables).await, winner);
    }
}

#[tokio::test]
async fn unusable_settings_are_explained() {
    let cases: [(&[_], _, _); 4] = [
        (&[("PATH", "")], "has no npm", "`rung setup`"),
        (&[("FAKE_STATUS", "1")], "`npm config list --json` failed", "to see why"),
        (&[("FAKE_NPM", "{}")], "shows no registry", "RUNG_NPM_REGISTRY"),
        (&[("FAKE_NPM", r#"{"registry": "x"}"#)], "npm's registry is not", "RUNG_NPM_REGISTRY"),
    ];
    for (variables, cause, hint) in cases {
        let host = Host::new();
        let gateway = host.gateway(variables);
        assert_eq!(get(&gateway, "/npm/demo").await.status, 502);
        let failure = gateway.last_failure().unwrap();
        assert!(
            failure.cause.contains(cause) && failure.hint.to_string().contains(hint),
            "{failure:?}"
        );
        assert_eq!(gateway.source(Npm).await, Err(failure));
    }
}

#[tokio::test]
async fn credentials_are_used_only_if_the_operator_opts_in() {
    let host = Host::new();
    let index = Index::start().await;
    index.raw("/a/b/demo", response("401 Unauthorized", "", b""));
    let url = format!("{}/a/b/", index.origin);
    let at = &index.origin["http:".len()..];
    let token = "authorization: Bearer t0ken\r\n";
    for (npmrc, header) in [
        (format!("registry={url}\n{at}/a/:_authToken=${{TOKEN}}\n{at}/:_authToken=x"), token),
        (format!("registry={url}\n{at}/a/b:_auth=bmFtZTpwQHNz\n{at}/a/c/:_authToken=x"), BASIC),
        (format!("registry={url}\n{at}/:username=name\n{at}/:_password=\"cEBzcw==\""), BASIC),
        (format!("registry={}", with_password(&url)), BASIC),
        (format!("\u{feff}registry={}\r\n", with_password(&url)), BASIC),
    ] {
        host.file(".npmrc", &npmrc);
        for opted_in in [false, true] {
            let opt_in = ("RUNG_NPM_CREDENTIALS", if opted_in { "1" } else { "" });
            let gateway = host.gateway(&[("FAKE_NPM", "{}"), ("TOKEN", "t0ken"), opt_in]);
            get(&gateway, "/npm/demo").await;
            let requests_seen = index.requests_seen().pop().unwrap();
            let hint = gateway.last_failure().unwrap().hint.to_string();
            let sent = (requests_seen.contains("authorization"), requests_seen.contains(header));
            assert_eq!(sent, (opted_in, opted_in), "{npmrc}");
            assert_eq!(hint.contains("RUNG_NPM_CREDENTIALS=1"), !opted_in);
            assert_eq!(gateway.source(Npm).await.unwrap() == url, !opted_in);
        }
    }
}

#[tokio::test]
async fn a_scope_goes_to_its_own_registry_with_its_own_token() {
    let host = Host::new();
    let public = Index::start().await;
    let private = Index::start().await;
    host.file(".npmrc", &format!("{}/:_authToken=t0ken", &private.origin["http:".len()..]));
    let dist = json!({"tarball": format!("{}/blob", public.origin)});
    private.put("/@corp%2fdemo", json!({"versions": {"1.0.0": {"dist": dist}}}).to_string());
    let shown = json!({"registry": public.origin, "@corp:registry": private.origin}).to_string();
    let gateway = host.gateway(&[("FAKE_NPM", &shown), ("RUNG_NPM_CREDENTIALS", "1")]);
    get(&gateway, "/npm/@corp/demo/-/demo-1.0.0.tgz").await;
    get(&gateway, "/npm/@other/demo").await;
    assert_eq!(public.targets(), ["/blob", "/@other%2fdemo"]);
    assert!(
        private.requests_seen()[0].contains("t0ken")
            && !public.requests_seen().concat().contains("t0ken")
    );
    let source = format!("{}/, @corp: {}/ (with credentials)", public.origin, private.origin);
    assert_eq!(gateway.source(Npm).await.unwrap(), source);
}

#[tokio::test]
async fn npms_proxy_and_certificates_are_used() {
    let host = Host::new();
    let (proxy, certificate) = Index::start_tls("http").await;
    proxy.put("/demo", r#"{"versions": {}}"#);
    host.file(".npmrc", &format!("https-proxy={}", with_password(&proxy.origin)));
    let file = host.file("ca.pem", &certificate);
    for (shown, status) in
        [(json!({}), 502), (json!({"cafile": file}), 200), (json!({"ca": [certificate]}), 200)]
    {
        let shown = shown.to_string();
        let registry = "https://index.invalid";
        let gateway = host.gateway(&[("FAKE_NPM", &shown), ("RUNG_NPM_REGISTRY", registry)]);
        assert_eq!(get(&gateway, "/npm/demo").await.status, status, "{shown}");
    }
    assert!(proxy.requests_seen()[0].contains(&BASIC[1..]));
}
