//! A JDK's `release` file.

use std::path::Path;
use std::{fs, io};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JdkRelease {
    /// The feature release, such as 17.
    pub feature: u32,
    /// The whole version, such as `17.0.9`.
    pub version: String,
    /// The version with its build number, such as `17.0.9+9`.
    pub runtime_version: String,
    pub implementor: String,
}

impl Default for JdkRelease {
    fn default() -> Self {
        JdkRelease {
            feature: 17,
            version: "17".to_owned(),
            runtime_version: "17".to_owned(),
            implementor: String::new(),
        }
    }
}

impl JdkRelease {
    pub fn read(home: &Path) -> io::Result<JdkRelease> {
        Self::parse(&fs::read_to_string(home.join("release"))?)
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it names no JAVA_VERSION"))
    }

    fn parse(text: &str) -> Option<JdkRelease> {
        let field = |key| text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().trim_matches('"')));
        let version = field("JAVA_VERSION=")?;
        let feature = version.strip_prefix("1.").unwrap_or(version).split(|c: char| !c.is_ascii_digit()).next()?;
        let runtime_version = field("JAVA_RUNTIME_VERSION=").unwrap_or(version).to_owned();
        let implementor = field("IMPLEMENTOR=").unwrap_or_default().to_owned();
        Some(JdkRelease { feature: feature.parse().ok()?, version: version.to_owned(), runtime_version, implementor })
    }

    /// Debian's packages, and Ubuntu's copies of them, look for JNI libraries in more folders.
    pub(crate) fn is_from_debian(&self) -> bool {
        matches!(self.implementor.as_str(), "Debian" | "Ubuntu" | "Private Build")
    }
}
