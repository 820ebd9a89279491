//! Reads images that `jlink` makes.

use std::process::Command;
use std::sync::LazyLock;

use merapi_jimage::{Error, Image};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// `java.base` stored as it is, with shared strings, and zipped.
static IMAGES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    ["--compress=0", "--compress=1:filter=**/java/util/**", "--compress=2:filter=**/java/util/**"].map(|compression| {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home");
        let mut jlink = Command::new("jlink");
        assert!(
            jlink.args([compression, "--add-modules=java.base", "--output"]).arg(&home).status().unwrap().success()
        );
        std::fs::read(home.join("lib/modules")).unwrap()
    })
});

#[test]
fn finds_classes_and_packages() {
    let image = Image::new(&IMAGES[0]).unwrap();
    let object = image.find(b"java.base", b"java/lang/Object.class").unwrap().unwrap();
    assert!(object.starts_with(&[0xca, 0xfe, 0xba, 0xbe]));
    assert_eq!(image.find_class(b"java.base", b"java/lang/Object"), Ok(Some(object)));
    assert_eq!(image.find_class(b"java.base", b"java/lang/Absent"), Ok(None));
    assert_eq!(image.find_class(b"java.sql", b"java/lang/Object"), Ok(None));
    assert_eq!(image.module_of_package(b"java/util/concurrent"), Some(b"java.base".as_slice()));
    assert_eq!(image.module_of_package(b"java"), None);
    assert_eq!(image.module_of_package(b"org/example"), None);
}

#[test]
fn compressed_images_hold_the_same_classes() {
    let [plain, shared, zipped] = IMAGES.each_ref().map(|bytes| Image::new(bytes).unwrap());
    assert!(IMAGES[1].len() < IMAGES[0].len() && IMAGES[2].len() < IMAGES[0].len());
    for entry in plain.locations().map(Result::unwrap).filter(|entry| entry.path().starts_with(b"java/util/")) {
        let expected = Ok(Some(plain.read(&entry).unwrap()));
        assert!(shared.find(entry.module, &entry.path()) == expected);
        assert!(zipped.find(entry.module, &entry.path()) == expected);
    }
}

#[test]
fn names_what_is_wrong() {
    assert_eq!(Image::new(&[b'x'; 100]).err(), Some(Error::NotAnImage));
    assert_eq!(Image::new(&IMAGES[0][..1000]).err(), Some(Error::Damaged("index")));
    let cut_short = Image::new(&IMAGES[0][..IMAGES[0].len() / 2]).unwrap();
    assert!(cut_short.locations().any(|entry| matches!(cut_short.read(&entry.unwrap()), Err(Error::Damaged(_)))));
}

#[test]
fn damage_gives_an_error_or_content_of_the_stated_size() {
    let config = Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let edits = prop::collection::vec((any::<Index>(), any::<u8>()), 20_000);
    let outcome =
        TestRunner::new(contextualize_config(config)).run(&(1..3usize, edits.no_shrink()), |(which, edits)| {
            let mut bytes = IMAGES[which].clone();
            edits.into_iter().for_each(|(place, value)| *place.get_mut(&mut bytes[28..]) = value);
            let image = Image::new(&bytes).unwrap();
            for entry in image.locations().flatten() {
                prop_assert!(image.read(&entry).ok().is_none_or(|content| content.len() == entry.size));
                let found = image.find(entry.module, &entry.path());
                prop_assert!(!matches!(found, Err(Error::NotAnImage)));
            }
            Ok(())
        });
    outcome.unwrap();
}
