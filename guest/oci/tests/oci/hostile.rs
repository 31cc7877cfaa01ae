//! Images that are damaged, or made to do harm.

use std::fs;
use std::os::unix::fs::symlink;

use rung_oci::{Error, Image};
use rustix::fs::{CWD, Mode};
use serde_json::json;
use tar::{EntryType, Header};

use crate::make::{Files, blob_name, config, flat, flatten, gzip, layer, open, zstd};

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, words: &str) {
    let Err(error) = result else { panic!("accepted; expected {words:?}") };
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn a_changed_layer_is_refused_before_anything_is_written() {
    let honest = layer(&["a=1"]);
    let changed = layer(&["a=2"]);
    for pack in [<[u8]>::to_vec, gzip, zstd] {
        let mut files = Files::layout(std::slice::from_ref(&honest), pack);
        files.add(&blob_name(&pack(&honest)), pack(&changed));
        let mut written = Vec::new();
        assert_refused(files.open().unwrap().write_flat(&mut written), "does not match");
        assert_eq!(written, b"");
    }
}

#[test]
fn both_of_a_layers_digests_and_the_configurations_must_hold() {
    let layers = [layer(&["a=1"])];
    let other_content = Files::layout(&layers, |_| gzip(&layer(&["a=2"])));
    assert_refused(flat(&other_content.open().unwrap()), "does not match");
    let mut files = Files::layout(&layers, gzip);
    files.add(&blob_name(&gzip(&layers[0])), zstd(&layers[0]));
    assert_refused(flat(&files.open().unwrap()), "does not match");
    files.add(&blob_name(&config("amd64", &layers)), config("amd64", &[layer(&[])]));
    assert_refused(files.open(), "does not match");
}

#[test]
fn entries_that_make_no_sense_are_refused() {
    let long = "n/".repeat(2048);
    for (entries, words) in [
        (&["../a=1"][..], "contains `..`"),
        (&["d/../../a=1"], "contains `..`"),
        (&["a=>../b"], "contains `..`"),
        (&["a\0b=1"], "contains NUL"),
        (&["a->b\0c"], "contains NUL"),
        (&["a=>absent"], "hard link to no file"),
        (&["d/", "a=>d"], "hard link to no file"),
        (&["d/.wh..."], "must name a file"),
        (&[".wh."], "must name a file"),
        (&["a->b", "b->a", "a/c=1"], "40 symlinks"),
        (&[&*long], "4095 bytes"),
        (&["\x1b[2J/../a"], "cannot read \u{fffd}[2J"),
    ] {
        assert_refused(flatten(&[layer(entries)]), words);
    }
}

#[test]
fn a_layout_cannot_reach_outside_its_folder_or_block_the_reader() {
    let layers = [layer(&["a=1"])];
    let outside = tempfile::NamedTempFile::new().unwrap();
    fs::write(&outside, &layers[0]).unwrap();
    let folder = Files::layout(&layers, <[u8]>::to_vec).folder();
    let name = blob_name(&layers[0]);
    let blob = folder.path().join(&name);

    fs::remove_file(&blob).unwrap();
    symlink(&outside, &blob).unwrap();
    assert_refused(Image::open(folder.path()), &name);
    fs::remove_file(&blob).unwrap();
    rustix::fs::mkfifoat(CWD, &blob, Mode::RWXU).unwrap();
    assert_refused(Image::open(folder.path()), "not a regular file");
    assert_refused(Image::open(&blob), "neither a folder nor");

    let beside = format!("../{}", outside.path().file_name().unwrap().display());
    for path in [outside.path().to_str().unwrap(), &beside] {
        let saved = json!([{"Config": blob_name(&config("amd64", &layers)), "Layers": [path]}]);
        fs::write(folder.path().join("manifest.json"), saved.to_string()).unwrap();
        assert_refused(Image::open(folder.path()), path);
    }
    let mut files = Files::default();
    files.index(&[json!({"digest": "sha256:../../index.json"})]);
    assert_refused(files.open(), "not a SHA-256 digest");
}

#[test]
fn sizes_and_counts_are_bounded() {
    let claiming = |kind, size| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        [header.as_bytes(), &vec![b'n'; 2 << 20][..]].concat()
    };
    let endless_name = claiming(EntryType::GNULongName, 1 << 40);
    assert_refused(open(&endless_name), "bytes of headers");
    assert_refused(open(&gzip(&endless_name)), "bytes of headers");
    assert_refused(flatten(&[endless_name]), "bytes of headers");
    assert_refused(flatten(&[claiming(EntryType::Regular, 1 << 40)]), "when uncompressed");
    assert_refused(flatten(&vec![layer(&[]); 257]), "256 layers");
    assert_refused(open(&layer(&vec!["a"; 10_001])), "10000 members");

    let mut files = Files::default();
    files.add("index.json", vec![b' '; (4 << 20) + 1]);
    assert_refused(files.open(), "in one JSON document");
    let mut nested = files.image("amd64", &[], gzip);
    for _ in 0..256 {
        nested = files.blob(json!({"manifests": [nested]}).to_string().as_bytes());
    }
    files.index(&[nested]);
    assert_refused(files.open(), "256 indexes");
}

#[test]
fn damage_anywhere_gives_an_error_or_the_same_files() {
    for pack in [gzip, zstd] {
        let files = Files::layout(&[layer(&["d/", "d/a=1", "b=>d/a"])], pack);
        let archive = files.archive();
        let whole = flat(&files.open().unwrap()).unwrap();
        let mut errors = 0;
        for index in (0..archive.len()).filter(|&index| archive[index] != 0).step_by(3) {
            let mut flipped = archive.clone();
            flipped[index] ^= 0x15;
            for damaged in [&flipped[..], &archive[..index]] {
                match open(damaged).and_then(|image| flat(&image)) {
                    Ok(tar) => assert!(tar == whole, "at {index}"),
                    Err(_) => errors += 1,
                }
            }
        }
        assert!(errors > 100);
    }
}

#[test]
fn a_full_destination_is_not_blamed_on_the_image() {
    let image = Files::layout(&[layer(&["a=1"])], gzip).open().unwrap();
    assert!(matches!(image.write_flat(&mut [0; 100][..]), Err(Error::Write(_))));
}
