//! The installed JDK's classes and the system's jars, as an environment to verify in.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use merapi_classfile::{Checks, ClassFile, descriptor};
use merapi_jimage::Image;
use merapi_verifier::{Environment, Error};

pub const CHECKS: Checks = Checks::Full { max_major: 61, previews: false };

pub type Classes = HashMap<Vec<u8>, Vec<u8>>;

/// The JDK's classes by internal name.
pub static JDK: LazyLock<Classes> = LazyLock::new(|| {
    let bytes = std::fs::read(jdk_home().join("lib/modules")).unwrap();
    let image = Image::new(&bytes).unwrap();
    let entries =
        image.locations().map(Result::unwrap).filter(|entry| !matches!(entry.module, b"modules" | b"packages"));
    entries.filter_map(|entry| Some((class_name(&entry.path())?, image.read(&entry).unwrap().into_owned()))).collect()
});

fn jdk_home() -> PathBuf {
    std::env::var_os("MERAPI_JDK").or(std::env::var_os("JAVA_HOME")).map(PathBuf::from).unwrap_or_else(|| {
        let path = std::env::var_os("PATH").unwrap();
        let javac = std::env::split_paths(&path).find_map(|folder| folder.join("javac").canonicalize().ok());
        javac.expect("a JDK is installed").ancestors().nth(2).unwrap().to_owned()
    })
}

fn class_name(path: &[u8]) -> Option<Vec<u8>> {
    path.strip_suffix(b".class").filter(|name| !name.ends_with(b"module-info")).map(<[u8]>::to_vec)
}

pub fn read_jar(path: &Path) -> Classes {
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(std::fs::read(path).unwrap())).unwrap();
    let count = archive.len();
    let read = |index| {
        let mut entry = archive.by_index(index).unwrap();
        let (name, mut bytes) = (class_name(entry.name_raw())?, Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        Some((name, bytes))
    };
    (0..count).filter_map(read).collect()
}

/// A class that neither the JDK nor the jar has.
#[derive(Debug)]
pub struct Missing;

struct Loader<'a> {
    jar: &'a Classes,
    /// Each class with its superclass's index. The first is the one being verified.
    loaded: Vec<(ClassFile<'a>, Option<usize>)>,
}

impl<'a> Loader<'a> {
    fn define(&mut self, class: ClassFile<'a>) -> Result<usize, Missing> {
        let (index, super_name) = (self.loaded.len(), class.super_name().map(<[u8]>::to_vec));
        self.loaded.push((class, None));
        let superclass = super_name.map(|name| self.load(&name)).transpose()?;
        // A damaged class can be its own ancestor.
        if std::iter::successors(superclass, |&class| self.super_class(class)).any(|ancestor| ancestor == index) {
            return Err(Missing);
        }
        self.loaded[index].1 = superclass;
        Ok(index)
    }
}

impl Environment for Loader<'_> {
    type Class = usize;
    type Error = Missing;

    fn current(&self) -> usize {
        0
    }

    fn load(&mut self, name: &[u8]) -> Result<usize, Missing> {
        if let Some(index) = self.loaded.iter().position(|(class, _)| class.name() == name) {
            return Ok(index);
        }
        let bytes = self.jar.get(name).or(JDK.get(name)).ok_or(Missing)?;
        self.define(ClassFile::parse(bytes, Checks::Trusted).unwrap())
    }

    fn has_name(&self, class: usize, name: &[u8]) -> bool {
        self.loaded[class].0.name() == name
    }

    fn super_class(&self, class: usize) -> Option<usize> {
        self.loaded[class].1
    }

    fn is_interface(&self, class: usize) -> bool {
        self.loaded[class].0.access.is_interface()
    }

    fn is_protected_elsewhere(&self, class: usize, name: &[u8], descriptor: &[u8]) -> bool {
        let mut ancestry = std::iter::successors(Some(class), |&class| self.super_class(class));
        let found = ancestry.find_map(|index| {
            let class = &self.loaded[index].0;
            let fields = class.fields.iter().map(|it| (it.name_index, it.descriptor_index, it.access.is_protected()));
            let methods = class.methods.iter().map(|it| (it.name_index, it.descriptor_index, it.access.is_protected()));
            let member = fields
                .chain(methods)
                .find(|it| (class.pool().utf8(it.0), class.pool().utf8(it.1)) == (name, descriptor))?;
            Some(member.2 && descriptor::package_of(class.name()) != descriptor::package_of(self.loaded[0].0.name()))
        });
        found == Some(true)
    }
}

pub fn verify(class: &ClassFile<'_>, jar: &Classes) -> Result<(), Error<Missing>> {
    let mut loader = Loader { jar, loaded: Vec::new() };
    loader.define(class.clone()).map_err(Error::Environment)?;
    merapi_verifier::verify(class, &mut loader)
}
