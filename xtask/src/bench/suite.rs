//! A suite's manifest, and the drivers and inputs that are built for it.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value};
use xshell::{Shell, cmd};

use super::inputs;
use crate::{debian, root, target};

pub struct Suite {
    workloads: Table,
}

impl Suite {
    /// Also installs the packages that the suite needs.
    pub fn load(shell: &Shell, name: &str) -> Result<Suite> {
        let manifest: Table = shell.read_file(format!("bench/{name}.toml"))?.parse()?;
        debian::require(shell, &[&[debian::JDK], &strings(manifest.get("packages"))[..]].concat())?;
        let workloads = manifest.get("workloads").and_then(Value::as_table).context("the suite has no workloads")?;
        Ok(Suite { workloads: workloads.clone() })
    }

    pub fn names(&self, size: &str) -> Vec<&str> {
        self.workloads
            .iter()
            .filter(|(_, workload)| workload.get(size).is_some())
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// The command that the workload runs instead of `java`.
    pub fn command(&self, name: &str) -> Option<&str> {
        self.workloads[name].get("command")?.as_str()
    }

    /// Whether the workload's standard output differs between VMs.
    pub fn varies(&self, name: &str) -> bool {
        self.workloads[name].get("varies").and_then(Value::as_bool).unwrap_or(false)
    }

    /// What follows `java` and its flags on the command line.
    pub fn arguments(&self, shell: &Shell, name: &str, size: &str) -> Result<Vec<OsString>> {
        let (workload, programs) = (&self.workloads[name], root().join("bench/programs"));
        let text = |key| workload.get(key).and_then(Value::as_str);
        let mut class_path = jars(workload);
        if let Some(driver) = text("driver") {
            let sources: Vec<_> = driver.split_whitespace().map(|source| programs.join(source)).collect();
            class_path.insert(0, driver_jar(shell, &sources, &class_path.join(":"))?.display().to_string());
        }
        let mut arguments =
            if class_path.is_empty() { Vec::new() } else { vec!["-cp".into(), class_path.join(":").into()] };
        let words =
            |key| text(key).map_or_else(|| strings(workload.get(key)), |text| text.split_whitespace().collect());
        for word in ["main", size].into_iter().flat_map(words) {
            let mut word = word.replace("{programs}", &programs.to_string_lossy());
            if word.contains("{inputs}") {
                let key = (include_str!("inputs.rs"), shell.read_file(debian::jdk().join("release"))?);
                let inputs = cached(shell, "inputs", key, |folder| inputs::generate(shell, folder))?;
                word = word.replace("{inputs}", &inputs.to_string_lossy());
            }
            arguments.push(word.into());
        }
        Ok(arguments)
    }
}

/// The jars against which the drivers compile.
pub fn class_path_of_drivers(shell: &Shell) -> Result<String> {
    let suite = Suite::load(shell, "workloads")?;
    let driven = suite.workloads.values().filter(|workload| workload.get("driver").is_some());
    Ok(driven.flat_map(jars).collect::<Vec<_>>().join(":"))
}

fn strings(array: Option<&Value>) -> Vec<&str> {
    array.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

fn jars(workload: &Value) -> Vec<String> {
    strings(workload.get("jars")).into_iter().map(|jar| format!("{}/{jar}", debian::JARS)).collect()
}

fn driver_jar(shell: &Shell, sources: &[PathBuf], class_path: &str) -> Result<PathBuf> {
    let (javac, jar) = (debian::jdk().join("bin/javac"), debian::jdk().join("bin/jar"));
    let is_for_25 = sources.iter().any(|source| source.parent().is_some_and(|folder| folder.ends_with("since25")));
    let preview = if is_for_25 { &["--enable-preview", "-source", "25"][..] } else { &[] };
    let texts = sources.iter().map(|source| shell.read_file(source)).collect::<Result<Vec<_>, _>>()?;
    let folder = cached(shell, "driver", (texts, class_path, debian::jdk()), |folder| {
        cmd!(shell, "{javac} -encoding UTF-8 {preview...} -cp {class_path} -d {folder}/classes {sources...}")
            .quiet()
            .run()?;
        Ok(cmd!(shell, "{jar} cf {folder}/driver.jar -C {folder}/classes .").quiet().run()?)
    })?;
    Ok(folder.join("driver.jar"))
}

/// The folder that `fill` makes from `key`. It appears whole or not at all.
fn cached(shell: &Shell, name: &str, key: impl Hash, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let folder = target().join(format!("bench/{name}-{:016x}", hasher.finish()));
    if !folder.exists() {
        let staging = folder.with_extension("part");
        shell.remove_path(&staging)?;
        fill(&shell.create_dir(&staging)?)?;
        fs::rename(staging, &folder)?;
    }
    Ok(folder)
}
