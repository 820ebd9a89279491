//! Formatting and lints of Rust, Java, C, Python, JavaScript, shell and man pages.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{bench, debian, files_under, jdks, root, soak};

pub fn run(shell: &Shell) -> Result<()> {
    debian::require(shell, &[debian::JDK, "cppcheck", "flake8", "libzookeeper-java", "mandoc", "mypy", "shellcheck"])?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    cmd!(shell, "shellcheck .ci/run soak/zookeeper/zkEnv.sh").run()?;
    cmd!(shell, "cppcheck --quiet --error-exitcode=1 --enable=warning,portability -DJNIEXPORT= -DJNICALL= tests")
        .run()?;
    cmd!(shell, "flake8 --max-line-length 120 bench/programs soak tests").run()?;
    cmd!(shell, "mypy --strict --ignore-missing-imports --cache-dir /dev/null soak").run()?;
    let pages = files_under(&root().join("man"))?;
    cmd!(shell, "mandoc -T lint {pages...}").quiet().run()?;
    lint_javascript(shell)?;
    lint_java(shell)
}

fn lint_javascript(shell: &Shell) -> Result<()> {
    let _inside = shell.push_dir("bench");
    cmd!(shell, "npm ci --engine-strict --no-audit --no-fund").run().context("linting needs Node.js 26")?;
    Ok(cmd!(shell, "npx eslint").run()?)
}

/// The tests compile their own programs with the same options.
fn lint_java(shell: &Shell) -> Result<()> {
    let (javac, classes) = (debian::jdk().join("bin/javac"), shell.create_temp_dir()?);
    let (classes, class_path) = (classes.path(), bench::class_path_of_drivers(shell)? + ":" + soak::ZOOKEEPER_JARS);
    for folder in ["examples", "bench/programs", "soak/zookeeper", "soak/gradle/src/main"] {
        let is_java = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "java");
        let (later, sources): (Vec<_>, Vec<_>) = files_under(&root().join(folder))?
            .into_iter()
            .filter(is_java)
            .partition(|file| file.parent().is_some_and(|parent| parent.ends_with("since25")));
        eprintln!("$ javac -Xlint:all -Werror {folder}");
        // The `path` lint is about the manifests of Debian's jars.
        cmd!(shell, "{javac} -encoding UTF-8 -Xlint:all,-path -Werror -cp {class_path} -d {classes} {sources...}")
            .quiet()
            .run()?;
        if !later.is_empty() {
            match jdks::find(shell, 25) {
                Ok(jdk) => {
                    let options = ["--enable-preview", "-source", "25", "-Xlint:all,-preview", "-Werror"];
                    cmd!(shell, "{jdk}/bin/javac {options...} -d {classes} {later...}").quiet().run()?;
                }
                Err(reason) => eprintln!("{folder}/since25 was left out, since it needs JDK 25: {reason:#}"),
            }
        }
    }
    Ok(())
}
