//! Runs `cases.toml` on Merapi and on HotSpot.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use fancy_regex::Regex;
use toml::{Table, Value};
use zip::CompressionMethod::Deflated;

use super::PROBE;
use crate::harness::{MANIFEST, RELEASE, hotspot, merapi, write_jar};

/// One test for each group of cases. A case's group is the first word of its name.
macro_rules! groups {
    ($($group:ident)*) => {
        $(
            #[test]
            fn $group() {
                check_group(stringify!($group));
            }
        )*

        #[test]
        fn every_case_is_in_a_group() {
            for case in cases() {
                assert!([$(stringify!($group)),*].contains(&group_of(&case)), "{}", case["name"]);
            }
        }
    };
}

groups! {
    argfile assert bean classpath dry env exit flags heap help jar limit main mode module oom option properties real
    settings size source tool version vmfile
}

fn cases() -> Vec<Value> {
    include_str!("cases.toml").parse::<Table>().unwrap()["case"].as_array().unwrap().clone()
}

fn group_of(case: &Value) -> &str {
    case["name"].as_str().unwrap().split('-').next().unwrap()
}

fn check_group(group: &str) {
    let jar = tempfile::Builder::new().suffix(".jar").tempfile().unwrap();
    pack(jar.path(), "Manifest-Version: 1.0\nMain-Class: Probe\nPremain-Class: Probe\n");
    let mut failures = String::new();
    let applies = |case: &Value| {
        let bound = |key, default| case.get(key).and_then(Value::as_integer).unwrap_or(default);
        (bound("since", 0)..=bound("until", i64::MAX)).contains(&(*RELEASE).into())
    };
    for case in cases().iter().filter(|case| group_of(case) == group && applies(case)) {
        let (expected, actual) = (observe(hotspot(), case, jar.path()), observe(merapi(), case, jar.path()));
        // The cases are written for JDK 17. Where a later one refuses their options, so must Merapi.
        let is_vacuous = *RELEASE == 17 && case.get("pattern").is_some() && expected.len() == 1;
        assert!(!is_vacuous, "{} matches nothing on HotSpot", case["name"]);
        if actual != expected {
            failures += &format!("{}\n  HotSpot: {expected:?}\n  Merapi:  {actual:?}\n", case["name"]);
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// Runs the case in a fresh folder, and returns the status and what else its `compare` mode cares about.
fn observe(mut java: Command, case: &Value, jar: &Path) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    let expand = |text: &Value| {
        text.as_str()
            .unwrap()
            .replace("{cp}", PROBE.to_str().unwrap())
            .replace("{jar}", jar.to_str().unwrap())
            .replace("{release}", &RELEASE.to_string())
    };
    let entries =
        |key| case.get(key).and_then(Value::as_table).into_iter().flatten().map(|(key, value)| (key, expand(value)));
    for (name, text) in entries("files") {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if text.starts_with("Manifest-Version:") { pack(&path, &text) } else { fs::write(path, text).unwrap() }
    }
    java.current_dir(&folder).env("LC_ALL", "C.UTF-8").envs(entries("env"));
    let output = java.args(case["args"].as_array().unwrap().iter().map(expand)).output().unwrap();
    let [out, err] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).replace(folder.to_str().unwrap(), "{cwd}"));

    let mut observed = vec![format!("{:?}", output.status.code())];
    observed.extend(match case["compare"].as_str().unwrap() {
        "exact" => vec![out, err],
        "stdout" => vec![out],
        "grep" => sorted_matches(case["pattern"].as_str().unwrap(), &(out + &err)),
        "status" => Vec::new(),
        other => panic!("unknown compare mode {other}"),
    });
    observed
}

fn sorted_matches(pattern: &str, text: &str) -> Vec<String> {
    let pattern = Regex::new(&format!("(?m){pattern}")).unwrap();
    let groups = |found: fancy_regex::Captures<'_, str>| {
        let whole_or_groups = found.iter().skip(usize::from(found.len() > 1));
        whole_or_groups.map(|group| group.map_or("", |group| group.as_str())).collect::<Vec<_>>().join(" | ")
    };
    let mut matches: Vec<_> = pattern.captures_iter(text).map(|found| groups(found.unwrap())).collect();
    matches.sort();
    matches
}

fn pack(jar: &Path, manifest: &str) {
    let read = |class: fs::DirEntry| (class.file_name().into_string().unwrap(), fs::read(class.path()).unwrap());
    let classes: Vec<_> = fs::read_dir(&*PROBE).unwrap().map(Result::unwrap).map(read).collect();
    let mut entries = vec![(MANIFEST, manifest.as_bytes())];
    entries.extend(classes.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())));
    write_jar(jar, Deflated, &entries);
}
