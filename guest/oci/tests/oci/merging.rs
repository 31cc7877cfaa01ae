//! What layers do to each other.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;

use tar::{Archive, Builder, EntryType};

use crate::make::{TIME, append, flatten, header, layer, listing, unpack};

/// Each layer's entries are separated by spaces.
fn merged(layers: &[&str]) -> String {
    let layers = layers.iter().map(|entries| layer(&Vec::from_iter(entries.split_whitespace())));
    listing(&flatten(&Vec::from_iter(layers)).unwrap()).join(" ")
}

#[test]
fn upper_layers_win_and_folders_merge() {
    assert_eq!(merged(&["d/ d/a=1 d/b=1", "d/ d/b=2 d/c=2 d/c=3"]), "d/ d/a=1 d/b=2 d/c=3");
    assert_eq!(merged(&["./ ./x/y/a=1 /x//b=2", ""]), "x/ x/b=2 x/y/ x/y/a=1");
    assert_eq!(merged(&[]), "");
}

#[test]
fn a_whiteout_hides_only_what_lower_layers_have() {
    assert_eq!(merged(&["a=1 d/e/f=1 d.txt=1 d0=1", ".wh.a .wh.d .wh.absent"]), "d.txt=1 d0=1");
    assert_eq!(merged(&["d/old=1", "d/new=2 .wh.d"]), "d/ d/new=2");
    assert_eq!(merged(&["a=1", ".wh.a", "a=3"]), "a=3");
    assert_eq!(merged(&["a=1 .wh..wh.plnk/ .wh..wh.plnk/7=x"]), "a=1");
}

#[test]
fn an_opaque_folder_keeps_only_its_own_layer() {
    assert_eq!(merged(&["d/a=1 d/e/b=1 x=1", "d/c=2 d/.wh..wh..opq d/z=2"]), "d/ d/c=2 d/z=2 x=1");
    assert_eq!(merged(&["a=1", "b=2 .wh..wh..opq"]), "b=2");
    assert_eq!(merged(&["u/a=1 l->u", "l/ l/.wh..wh..opq l/b=2"]), "l/ l/b=2 u/ u/a=1");
}

#[test]
fn files_and_folders_replace_each_other() {
    assert_eq!(merged(&["x/a=1 x/d/b=1", "x=2"]), "x=2");
    assert_eq!(merged(&["x=1", "x/ x/a=2"]), "x/ x/a=2");
    assert_eq!(merged(&["x=1", "x/a=2"]), "x/ x/a=2");
    assert_eq!(merged(&["x/a=1", "x=2", "x/"]), "x/");
    assert_eq!(merged(&["x/a=1", "x->y"]), "x->y");
}

#[test]
fn hard_links_keep_the_content_that_they_were_made_to() {
    assert_eq!(merged(&["z=1 a=>z", "m=>./z"]), "a=1 m=>a z=>a");
    assert_eq!(merged(&["a=1 b=>a c=>b", "a=2"]), "a=2 b=1 c=>b");
    assert_eq!(merged(&["d/a=1 b=>d/a", ".wh.d"]), "b=1");
    assert_eq!(merged(&["a=1 a=>a"]), "a=1");
    assert_eq!(merged(&["s->/x t=>s p| q=>p"]), "p| q=>p s->/x t=>s");
}

#[test]
fn paths_through_symlinks_are_resolved_inside_the_image() {
    assert_eq!(merged(&["u/b/ b->u/b", "b/x=1 y=>b/x"]), "b->u/b u/ u/b/ u/b/x=1 y=>u/b/x");
    assert_eq!(merged(&["d/l->/e", "d/l/x=1"]), "d/ d/l->/e e/ e/x=1");
    assert_eq!(merged(&["l->../../e l/x=1"]), "e/ e/x=1 l->../../e");
    assert_eq!(merged(&["a=1 l->a", "l=2"]), "a=1 l=2");
}

#[test]
fn devices_are_left_out() {
    assert_eq!(merged(&["dev/ dev/a=1", "dev/a# dev/b=>dev/a"]), "dev/");
}

#[test]
fn long_names_and_targets_are_kept() {
    for length in [98, 99, 100, 101, 255] {
        let name = "n".repeat(length);
        let entries = format!("{name}/ {name}/{name}=1 s->.//{name}/ z=>{name}/{name}");
        assert_eq!(merged(&[&entries]), entries);
    }
}

#[test]
fn owners_modes_and_times_are_kept() {
    let mut tar = Builder::new(Vec::new());
    let mut file = header(EntryType::Regular);
    file.set_mode(0o104_750);
    file.set_uid(3_000_000);
    file.set_gid(42);
    file.set_username("daemon").unwrap();
    append(&mut tar, file, "d/file", "", b"x");
    let mut folder = header(EntryType::Directory);
    folder.set_mode(0o1777);
    append(&mut tar, folder, "d", "", b"");
    let flat = flatten(&[layer(&["d/", "d/link->/far", "e/", "e/f=1"]), tar.into_inner().unwrap()]);
    let flat = flat.unwrap();

    let mut archive = Archive::new(&flat[..]);
    let mut headers = archive.entries().unwrap().map(|entry| entry.unwrap().header().clone());
    let file = headers.find(|header| *header.path_bytes() == *b"d/file").unwrap();
    assert_eq!((file.uid().unwrap(), file.gid().unwrap()), (3_000_000, 42));
    assert_eq!(file.username_bytes(), Some(&b""[..]));
    let root = unpack(&flat);
    for (path, mode) in [("d", 0o1777), ("d/file", 0o4750), ("d/link", 0o777), ("e", 0o755)] {
        let metadata = fs::symlink_metadata(root.path().join(path)).unwrap();
        assert_eq!(
            (metadata.mode() & 0o7777, metadata.mtime()),
            (mode, TIME.cast_signed()),
            "{path}"
        );
    }
}

#[test]
fn layers_from_gnu_tar_are_read_in_each_format() {
    let folder = tempfile::tempdir().unwrap();
    let name = "n".repeat(120);
    let file = fs::File::create(folder.path().join(&name)).unwrap();
    file.write_all_at(b"end", 1 << 20).unwrap();
    let pack = |options: &[&str]| {
        let mut tar = Command::new("tar");
        tar.args(options).args(["--mtime=@77.5", "-c", "."]).current_dir(&folder);
        flatten(&[tar.output().unwrap().stdout])
    };
    for options in [&["--format=gnu"][..], &["--format=gnu", "--sparse"], &["--format=pax"]] {
        let root = unpack(&pack(options).unwrap());
        let path = root.path().join(&name);
        assert!(fs::read(&path).unwrap() == [&vec![0; 1 << 20][..], b"end"].concat());
        assert_eq!(path.metadata().unwrap().mtime(), 77);
    }
    let refusal = pack(&["--format=pax", "--sparse"]).unwrap_err().to_string();
    assert!(refusal.contains("sparse"), "{refusal}");
}
