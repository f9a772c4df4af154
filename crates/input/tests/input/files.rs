use std::fs::{self, File};

use quotum_input::limits::MAX_FILE_BYTES;
use quotum_input::load;

use crate::{brief, clean, names, namespace};

#[test]
fn folders_are_read_recursively_in_order_and_once() {
    let folder = tempfile::tempdir().unwrap();
    for (path, name) in [
        ("z.yml", "last"),
        ("m/inner.yaml", "middle"),
        ("a.yaml", "first"),
        (".git/x.yaml", "hidden"),
        ("notes.txt", "other"),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, namespace(name)).unwrap();
    }
    let scenario = clean(load(&[folder.path().into(), folder.path().join("a.yaml")], &[]));
    assert_eq!(names(&scenario), ["first", "middle", "last"]);
}

#[test]
fn utf16_with_a_byte_order_mark_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.yaml");
    let text = format!("\u{feff}{}", namespace("team"));
    fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(names(&clean(load(&[path], &[]))), ["team"]);
}

#[test]
fn each_unreadable_path_is_an_error_that_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["missing.yaml", "huge.yaml", "latin1.yaml"].map(|name| folder.path().join(name));
    File::create(&paths[1]).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    fs::write(&paths[2], b"a: 1\nb: caf\xe9\n").unwrap();
    let messages = brief(&load(&paths, &[folder.path().into()]));
    insta::assert_snapshot!(messages.replace(folder.path().to_str().unwrap(), "DIR"), @"
    error: DIR/missing.yaml does not exist
    error: DIR/huge.yaml is larger than 512 MiB
     = help: split it into several files
    error: DIR is a folder, not a file
    error: this is not UTF-8 text
     --> DIR/latin1.yaml:2:7
      = help: save the file as UTF-8, and unpack it if it is compressed, unless it is gzip and named *.gz
    ");
}

#[test]
fn input_with_no_usable_object_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.yaml"), "apiVersion: v1\nkind: Secret\n").unwrap();
    insta::assert_snapshot!(brief(&load(&[folder.path().into()], &[])), @"
    error: the input has no object that quotum can use
     = help: give files or folders of Kueue manifests, named *.yaml, *.yml or *.json
    ");
}
