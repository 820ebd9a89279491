//! The VM as a library: its exports, and programs that embed it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use goblin::elf::Elf;
use tempfile::TempDir;

use super::BUILT;
use crate::harness::{JAVA, JDK, command, source};

/// Cargo leaves a test's dependency where it was built, and each set of features has its own folder.
fn libjvm() -> PathBuf {
    let builds = fs::read_dir(Path::new(JAVA).with_file_name("build/merapi-libjvm")).unwrap();
    let files = builds.map(|build| build.unwrap().path().join("out/libjvm.so"));
    files.filter_map(|file| Some((file.metadata().ok()?.modified().unwrap(), file))).max().unwrap().1
}

fn vm_symbols(file: &Path, are_imports: bool) -> BTreeSet<String> {
    let bytes = fs::read(file).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let symbols = elf.dynsyms.iter().filter(|symbol| (symbol.st_shndx == 0) == are_imports);
    let names = symbols.map(|symbol| &elf.dynstrtab[symbol.st_name]);
    names.filter(|name| name.starts_with("JVM_") || name.starts_with("jio_")).map(str::to_owned).collect()
}

#[test]
fn every_import_of_the_jdk_is_exported() {
    let files = fs::read_dir(JDK.join("lib")).unwrap().map(|entry| entry.unwrap().path());
    let libraries = files.filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "so"));
    let imports: BTreeSet<_> = libraries.flat_map(|library| vm_symbols(&library, true)).collect();
    assert!(imports.contains("JVM_IHashCode"));
    for vm in [Path::new(JAVA), &libjvm()] {
        assert_eq!(&imports - &vm_symbols(vm, false), BTreeSet::new(), "missing from {}", vm.display());
    }
}

#[test]
fn a_program_embeds_the_vm_as_it_does_hotspot() {
    for (option, code) in
        [("-Dexit=false", Some(0)), ("-Dexit=true", Some(5)), ("-Xmx1k", Some(1)), ("-Dresult=-1", None)]
    {
        let run = |library: &Path| {
            let class_path = format!("-Djava.class.path={}", BUILT.display());
            let folder = TempDir::new().unwrap();
            let run =
                command(&BUILT.join("embedder")).current_dir(&folder).arg(library).args([&class_path, option]).assert();
            assert_eq!(run.get_output().status.code(), code, "{option}");
            String::from_utf8_lossy_owned([&run.get_output().stdout[..], &run.get_output().stderr].concat())
        };
        assert_eq!(run(&libjvm()), run(&JDK.join("lib/server/libjvm.so")));
    }
}

#[test]
fn jpype_embeds_the_vm() {
    let script = source("jni/embedder.py");
    let mut python = command("/usr/bin/python3".as_ref());
    let run = python.env("CLASSPATH", "/usr/share/java/org.jpype.jar").arg(script).arg(libjvm()).assert().success();
    run.stdout("Merapi\n['ccc', 'bb', 'a']\n499500\nfrom Java's thread\nFor input string: \"x\"\n");
}
