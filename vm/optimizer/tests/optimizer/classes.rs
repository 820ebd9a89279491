//! Class files for the pretend VM: the installed JDK's, and the compiled samples.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use merapi_jimage::Image;
use rustc_hash::FxHashMap;

static JDK: LazyLock<PathBuf> = LazyLock::new(|| {
    let javac = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .find_map(|folder| folder.join("javac").canonicalize().ok());
    javac.expect("a JDK is installed").ancestors().nth(2).unwrap().to_owned()
});

pub static IMAGE: LazyLock<Image<'static>> =
    LazyLock::new(|| Image::new(std::fs::read(JDK.join("lib/modules")).unwrap().leak()).unwrap());

static SAMPLES: LazyLock<FxHashMap<Vec<u8>, Vec<u8>>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../optimizer/tests/optimizer/Samples.java");
    let status =
        Command::new(JDK.join("bin/javac")).args(["-Xlint:all", "-Werror", source, "-d"]).arg(folder.path()).status();
    assert!(status.unwrap().success());
    let paths = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_stem().unwrap().as_encoded_bytes().to_vec(), std::fs::read(&path).unwrap())).collect()
});

pub fn find(name: &[u8]) -> Option<&'static [u8]> {
    if !name.contains(&b'/') {
        return SAMPLES.get(name).map(Vec::as_slice);
    }
    let bytes = IMAGE.find_class(b"java.base", name).unwrap()?;
    Some(bytes.into_owned().leak())
}
