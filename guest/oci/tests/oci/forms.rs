//! The forms that an image comes in, and choosing one image of several.

use std::thread;

use rung_oci::{Error, Image};
use serde_json::{Value, json};
use tar::EntryType;

use crate::make::{
    Files, append, blob_name, config, digest, flat, gzip, header, layer, listing, open, zstd,
};

fn layers() -> Vec<Vec<u8>> {
    vec![layer(&["a=1", "b=1"]), layer(&["b=2", "c=2"]), layer(&[".wh.c", "d=3"])]
}

fn assert_is_the_image(image: Result<Image, Error>) {
    let image = image.unwrap();
    assert_eq!(image.id(), digest(&config("amd64", &layers())));
    let tar = thread::spawn(move || flat(&image)).join().unwrap();
    assert_eq!(listing(&tar.unwrap()), ["a=1", "b=2", "d=3"]);
}

fn on(architecture: &str, variant: &str, mut descriptor: Value) -> Value {
    descriptor["platform"] =
        json!({"os": "linux", "architecture": architecture, "variant": variant});
    descriptor
}

#[test]
fn a_layout_is_read_from_a_folder_or_an_archive_however_it_is_compressed() {
    let gzip_in_parts = |bytes: &[u8]| bytes.chunks(700).flat_map(gzip).collect();
    let zstd_in_parts = |bytes: &[u8]| {
        let skippable = [0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
        bytes.chunks(700).flat_map(|part| [&skippable[..], &zstd(part)].concat()).collect()
    };
    for pack in [<[u8]>::to_vec, gzip, zstd, gzip_in_parts, zstd_in_parts] {
        let files = Files::layout(&layers(), pack);
        let folder = files.folder();
        assert_is_the_image(Image::open(folder.path()));
        for outer in [<[u8]>::to_vec, gzip, zstd] {
            assert_is_the_image(open(&outer(&files.archive())));
        }
    }
}

#[test]
fn the_old_form_of_docker_save_is_read_with_a_repeated_layer() {
    let [first, second] = [layer(&["a=1"]), layer(&["a=2", "b=2"])];
    let config = config("amd64", &[first.clone(), second.clone(), first.clone()]);
    let name = format!("{}.json", digest(&config).strip_prefix("sha256:").unwrap());
    let manifest = json!([{"Config": name, "RepoTags": null,
        "Layers": ["z/layer.tar", "y/layer.tar", "x/layer.tar"]}]);
    let mut files = Files::default();
    files.add("manifest.json", manifest.to_string());
    files.add(&name, config.clone());
    files.add("z/layer.tar", first);
    files.add("y/layer.tar", second);
    let mut tar = files.builder();
    append(&mut tar, header(EntryType::Symlink), "x/layer.tar", "../z/layer.tar", b"");
    let archive = tar.into_inner().unwrap();
    for archive in [gzip(&archive), archive] {
        let image = open(&archive).unwrap();
        assert_eq!(image.id(), digest(&config));
        assert_eq!(listing(&flat(&image).unwrap()), ["a=1", "b=2"]);
    }
}

#[test]
fn the_new_form_of_docker_save_is_read_by_whichever_list_has_the_image() {
    let names: Vec<_> = layers().iter().map(|layer| blob_name(layer)).collect();
    let saved = |cpu| json!([{"Config": blob_name(&config(cpu, &layers())), "Layers": names}]);
    let mut files = Files::layout(&layers(), <[u8]>::to_vec);
    files.blob(&config("arm64", &layers()));
    files.add("manifest.json", saved("arm64").to_string());
    assert_is_the_image(files.open());
    files.add("manifest.json", saved("amd64").to_string());
    files.add("index.json", r#"{"manifests": null}"#);
    assert_is_the_image(open(&gzip(&files.archive())));
}

#[test]
fn the_plainest_amd64_image_is_picked_through_nested_indexes() {
    let mut files = Files::default();
    let absent = json!({"digest": digest(b"absent")});
    let wanted = files.image("amd64", &layers(), gzip);
    let demanding = files.image("amd64", &[], gzip);
    let unlabelled = files.image("s390x", &[], gzip);
    let signature = json!({"config": {"mediaType": "text/plain", "digest": digest(b"")}});
    let signature = files.blob(signature.to_string().as_bytes());
    let inner =
        [on("arm64", "", absent), on("amd64", "", wanted.clone()), on("amd64", "v3", demanding)];
    let inner = files.blob(json!({"manifests": inner}).to_string().as_bytes());
    let outer = files.blob(json!({"manifests": [inner]}).to_string().as_bytes());
    files.index(&[outer.clone(), unlabelled.clone(), signature]);
    assert_is_the_image(files.open());
    // One image under two tags, or compressed in two ways, is one image.
    let repacked = files.image("amd64", &layers(), zstd);
    files.index(&[wanted, outer, repacked]);
    assert_is_the_image(files.open());
}

#[test]
fn several_images_or_none_is_an_error_that_says_so() {
    let mut files = Files::default();
    assert!(matches!(files.open(), Err(Error::NotAnImage)));
    let both = [files.image("amd64", &layers(), gzip), files.image("amd64", &[], gzip)];
    files.index(&both);
    assert_eq!(files.open().unwrap_err().to_string(), "there are 2 images for linux/amd64");
    let foreign = files.image("arm64", &layers(), gzip);
    files.index(&[foreign]);
    let error = files.open().unwrap_err();
    assert_eq!(error.to_string(), "there is no image for linux/amd64 (found: linux/arm64)");
    assert!(error.hint().contains("--platform linux/amd64"));
}

#[test]
fn the_environment_is_split_at_the_first_equals_sign() {
    let env = Files::layout(&[], gzip).open().unwrap().env();
    let expected = [("PATH", "/bin"), ("EQUATION", "a=b"), ("EMPTY", "")];
    assert_eq!(env, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
}
