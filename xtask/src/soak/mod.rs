//! Runs real deployments on Merapi and on HotSpot. `soak/README.md` says what each must show.

mod ports;
mod processes;
mod spark;
mod swing;
mod tomcat;
mod toolchains;
mod zookeeper;

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use xshell::{Shell, cmd};

pub use self::zookeeper::JARS as ZOOKEEPER_JARS;
use crate::{debian, files_under, root, target};

const USAGE: &str = "\
Usage: cargo xtask soak [OPTIONS] [NAME...]

Runs the named deployments, or all: tomcat, zookeeper, spark, gradle, kotlin, jshell, swing.

  --seconds N    How long Tomcat is under load on each VM (600)
  --home PATH    Use this Merapi home instead of building one
  --alone        Leave out HotSpot, and so every comparison";

struct Deployment {
    name: &'static str,
    /// None of these installs a system service.
    packages: &'static [&'static str],
    run: fn(&[Side]) -> Result<Vec<Outcome>>,
}

const DEPLOYMENTS: [Deployment; 7] = [
    Deployment { name: "tomcat", packages: &["tomcat10-common", "wrk"], run: tomcat::run },
    Deployment { name: "zookeeper", packages: &["zookeeper"], run: |sides| each(sides, zookeeper::run) },
    Deployment { name: "spark", packages: &["procps", "python3-pip"], run: |sides| each(sides, spark::run) },
    Deployment { name: "gradle", packages: &["gradle", "junit4"], run: |sides| each(sides, toolchains::gradle) },
    Deployment { name: "kotlin", packages: &["kotlin"], run: |sides| each(sides, toolchains::kotlin) },
    Deployment { name: "jshell", packages: &[], run: |sides| each(sides, toolchains::jshell) },
    Deployment {
        name: "swing",
        packages: &["openjdk-17-demo", "x11-apps", "xvfb"],
        run: |sides| each(sides, swing::run),
    },
];

struct Outcome {
    /// What must be the same on both VMs.
    result: String,
    figures: Vec<(&'static str, f64)>,
}

/// One deployment's run on one VM.
struct Side {
    is_merapi: bool,
    java_home: PathBuf,
    /// A fresh copy of the deployment's folder in `soak/`. It stays afterwards, with the logs.
    folder: PathBuf,
    load_seconds: u32,
}

impl Side {
    fn prepare(name: &str, vm: &str, java_home: &Path, load_seconds: u32) -> Result<Side> {
        let (inputs, folder) = (root().join("soak").join(name), target().join("soak").join(format!("{name}-{vm}")));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        for file in if inputs.exists() { files_under(&inputs)? } else { Vec::new() } {
            let copy = folder.join(file.strip_prefix(&inputs)?);
            fs::create_dir_all(copy.parent().expect("it lies in the folder"))?;
            fs::copy(file, copy)?;
        }
        Ok(Side { is_merapi: vm == "merapi", java_home: java_home.canonicalize()?, folder, load_seconds })
    }

    /// Makes a failure say where to look.
    fn explain<T>(&self, result: Result<T>) -> Result<T> {
        let vm = if self.is_merapi { "Merapi" } else { "HotSpot" };
        result.with_context(|| format!("on {vm}, with its log in {}", self.folder.display()))
    }

    /// A command that finds only this side's Java, and adds its output to the file `log`.
    fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let log = File::options().append(true).create(true).open(self.folder.join("log"))?;
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.java_home.join("bin")].into_iter().chain(env::split_paths(&path)))?;
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("JAVA_HOME", &self.java_home).env("PATH", path).env("LC_ALL", "C.UTF-8");
        command.env("MERAPI_CACHE", self.folder.join("cache")).env_remove("CLASSPATH");
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// Runs a command that must succeed, and returns its standard output and its seconds.
    fn finish(&self, command: &mut Command) -> Result<(String, f64)> {
        self.finish_watching(command, || Ok(()))
    }

    fn finish_watching(&self, command: &mut Command, mut watch: impl FnMut() -> Result<()>) -> Result<(String, f64)> {
        let (output, name) = (self.folder.join("output"), command.get_program().display().to_string());
        let start = Instant::now();
        let mut child = command.stdout(File::create(&output)?).spawn().with_context(|| format!("cannot run {name}"))?;
        let status = processes::await_some(&name, || {
            watch()?;
            Ok(child.try_wait()?)
        })?;
        let (seconds, text) = (start.elapsed().as_secs_f64(), fs::read_to_string(output)?);
        ensure!(status.success(), "{name} ended with {status}\n{text}");
        Ok((text, seconds))
    }
}

pub fn run(shell: &Shell, mut parser: lexopt::Parser) -> Result<()> {
    let (mut names, mut seconds, mut home, mut is_alone) = (Vec::new(), 600, None, false);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("seconds") => seconds = parser.value()?.parse()?,
            Long("home") => home = Some(path::absolute(parser.value()?)?),
            Long("alone") => is_alone = true,
            Value(name) if DEPLOYMENTS.iter().any(|it| name == it.name) => names.push(name),
            Short('h') | Long("help") => {
                println!("{USAGE}");
                return Ok(());
            }
            other => bail!("{}\n\n{USAGE}", other.unexpected()),
        }
    }
    let home = home.map_or_else(|| install_home(shell), Ok)?;
    let vms = [("merapi", home), ("hotspot", debian::jdk())];
    processes::adopt_orphans();
    println!("| Deployment | Figure | Merapi | HotSpot | Ratio |\n| --- | --- | ---: | ---: | ---: |");
    let mut failed = Vec::new();
    for deployment in DEPLOYMENTS.iter().filter(|it| names.is_empty() || names.iter().any(|name| name == it.name)) {
        debian::require(shell, &[&[debian::JDK, "iproute2"], deployment.packages].concat())?;
        if let Err(failure) = compare(deployment, &vms[..if is_alone { 1 } else { 2 }], seconds) {
            eprintln!("{}: {failure:#}", deployment.name);
            failed.push(deployment.name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn install_home(shell: &Shell) -> Result<PathBuf> {
    let (merapi, home) = (crate::build(shell)?.join("merapi"), target().join("soak/home"));
    cmd!(shell, "{merapi} install {home}").env("MERAPI_JDK", debian::jdk()).read()?;
    Ok(home)
}

/// Runs a deployment on one VM after the other.
fn each(sides: &[Side], run: fn(&Side) -> Result<Outcome>) -> Result<Vec<Outcome>> {
    sides.iter().map(|side| side.explain(run(side)).inspect(|_| processes::end_all())).collect()
}

fn compare(deployment: &Deployment, vms: &[(&str, PathBuf)], seconds: u32) -> Result<()> {
    let sides = vms.iter().map(|(vm, java_home)| Side::prepare(deployment.name, vm, java_home, seconds));
    let outcomes = (deployment.run)(&sides.collect::<Result<Vec<_>>>()?);
    processes::end_all();
    let outcomes = outcomes?;
    let (ours, theirs) = (&outcomes[0], outcomes.get(1));
    for (index, (figure, value)) in ours.figures.iter().enumerate() {
        let reference = theirs.map(|theirs| theirs.figures[index].1);
        let rest = reference.map_or("|".to_owned(), |reference| format!("{reference:.2} | {:.2}", value / reference));
        println!("| {} | {figure} | {value:.2} | {rest} |", deployment.name);
    }
    if let Some(theirs) = theirs.filter(|theirs| theirs.result != ours.result) {
        bail!("the results differ. Merapi:\n{}\nHotSpot:\n{}", ours.result, theirs.result);
    }
    Ok(())
}
