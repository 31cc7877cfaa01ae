//! Keeping the private certificate authority on disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rung_egress::Authority;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::connect;
use crate::site::{Io, read_head, start_tls, write};

fn certificate(folder: &Path) -> String {
    Authority::open(folder).unwrap().certificate_pem().into()
}

fn stored(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("authority.json")).unwrap()).unwrap()
}

fn change(folder: &Path, key: &str, value: Value) {
    let mut document = stored(folder);
    document[key] = value;
    fs::write(folder.join("authority.json"), document.to_string()).unwrap();
}

#[test]
fn many_first_users_get_one_authority_that_only_its_owner_can_read() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("new");
    let found = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| certificate(&folder))).map(|user| user.join().unwrap())
    });
    assert!(found.iter().all(|pem| *pem == found[0] && !pem.contains("PRIVATE")));
    let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap());
    assert_eq!(files.map(|file| file.permissions().mode() & 0o777).collect::<Vec<_>>(), [0o600]);

    fs::set_permissions(folder.join("authority.json"), PermissionsExt::from_mode(0o644)).unwrap();
    assert!(Authority::open(&folder).unwrap_err().cause.contains("other users"));
}

#[tokio::test]
async fn an_authority_in_format_1_still_signs() {
    // Made here as format 1 has it, so that the repository holds no key.
    let folder = TempDir::new().unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let id = crate::rig::sha256(key.public_key_raw());
    let mut params = rcgen::CertificateParams::default();
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("rung authority {}", &id[..16]));
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    let pem = params.self_signed(&key).unwrap().pem();
    let document = json!({"version": 1, "expires": 1u64 << 36, "certificate": pem, "key": key.serialize_pem()});
    let path = folder.path().join("authority.json");
    fs::write(&path, document.to_string()).unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();

    let access = rung_egress::Access {
        rules: vec!["GET localhost:1".parse().unwrap()],
        authority: Some(Authority::open(folder.path()).unwrap()),
        ..Default::default()
    };
    let gateway = crate::rig::Index::start().await.gateway().with_access(access);
    let mut guest: Io = Box::new(connect(&gateway));
    write(&mut guest, "CONNECT localhost:1 HTTP/1.1\r\n\r\n").await;
    read_head(&mut guest).await;
    assert!(start_tls(guest, "localhost", &pem).await.is_ok());
}

#[test]
fn an_authority_near_its_end_is_replaced() {
    let folder = TempDir::new().unwrap();
    let old = certificate(folder.path());
    let soon = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 86_400;
    change(folder.path(), "expires", soon.into());
    let new = certificate(folder.path());
    assert!(new != old && new == certificate(folder.path()));
}

#[test]
fn an_unknown_or_damaged_authority_is_refused_and_left_alone() {
    let other = TempDir::new().unwrap();
    for (key, value, fault) in [
        ("version", json!(2), "has format 2"),
        ("key", json!("nonsense"), "damaged"),
        ("certificate", json!(certificate(other.path())), "damaged"),
    ] {
        let folder = TempDir::new().unwrap();
        certificate(folder.path());
        change(folder.path(), key, value.clone());
        let cause = Authority::open(folder.path()).unwrap_err().cause;
        assert!(cause.contains(fault) && cause.contains("authority.json"), "{cause}");
        assert_eq!(stored(folder.path())[key], value);
    }
}
