//! Runs the workloads of `bench/` on Merapi and on HotSpot. `bench/README.md` has the method.

mod inputs;
mod measure;
mod suite;

use std::ffi::OsString;
use std::path::{self, PathBuf};

use anyhow::{Result, bail, ensure};
use lexopt::prelude::*;
use xshell::Shell;

use self::measure::{Cost, Run};
use self::suite::Suite;
pub use self::suite::class_path_of_drivers;
use crate::debian;

const USAGE: &str = "\
Usage: cargo xtask bench [OPTIONS] [WORD...]

Runs the workloads whose names contain a WORD, or all.

  --suite NAME                A file of bench/, without .toml. Default: workloads
  --size small|large          Default: small, where the suite has that size
  --check                     Compare results once, and time nothing
  --runs N                    Timed runs of each side (3)
  --timeout SECONDS           Limit on one run (300)
  --flags 'FLAGS'             Options for Merapi
  --reference-flags 'FLAGS'   Options for the reference
  --java PATH                 Measure this java instead of building one
  --reference PATH            Compare with this java instead of HotSpot 17";

struct Options {
    suite: String,
    size: Option<String>,
    words: Vec<String>,
    runs: usize,
    timeout: u32,
    java: Option<PathBuf>,
    reference: PathBuf,
    flags: String,
    reference_flags: String,
}

impl Options {
    /// Returns nothing if help was asked for.
    fn parse(mut parser: lexopt::Parser) -> Result<Option<Options>> {
        let mut options = Options {
            suite: "workloads".to_owned(),
            size: None,
            words: Vec::new(),
            runs: 3,
            timeout: 300,
            java: None,
            reference: debian::jdk().join("bin/java"),
            flags: String::new(),
            reference_flags: String::new(),
        };
        while let Some(argument) = parser.next()? {
            match argument {
                Long("suite") => options.suite = parser.value()?.string()?,
                Long("size") => options.size = Some(parser.value()?.string()?),
                Long("check") => options.runs = 0,
                Long("runs") => options.runs = parser.value()?.parse()?,
                Long("timeout") => options.timeout = parser.value()?.parse()?,
                Long("flags") => options.flags = parser.value()?.string()?,
                Long("reference-flags") => options.reference_flags = parser.value()?.string()?,
                Long("java") => options.java = Some(path::absolute(parser.value()?)?),
                Long("reference") => options.reference = path::absolute(parser.value()?)?,
                Value(word) => options.words.push(word.string()?),
                Short('h') | Long("help") => return Ok(None),
                other => bail!("{}\n\n{USAGE}", other.unexpected()),
            }
        }
        Ok(Some(options))
    }
}

pub fn run(shell: &Shell, parser: lexopt::Parser) -> Result<()> {
    let Some(options) = Options::parse(parser)? else {
        println!("{USAGE}");
        return Ok(());
    };
    let suite = Suite::load(shell, &options.suite)?;
    let size = options.size.as_deref().unwrap_or(if suite.names("small").is_empty() { "large" } else { "small" });
    let mut names = suite.names(size);
    names.retain(|name| options.words.is_empty() || options.words.iter().any(|word| name.contains(word)));
    ensure!(!names.is_empty(), "no workload of size {size} matches");

    let java = options.java.clone().map_or_else(|| crate::build(shell).map(|folder| folder.join("java")), Ok)?;
    let command = |java: &PathBuf, flags: &str| -> Vec<OsString> {
        [java.into()].into_iter().chain(flags.split_whitespace().map(OsString::from)).collect()
    };
    let sides = [command(&java, &options.flags), command(&options.reference, &options.reference_flags)];

    if options.runs > 0 {
        println!("| {size} | Wall s | HotSpot | Ratio | CPU s | HotSpot | Ratio | RSS MiB | HotSpot | Ratio |");
        println!("| --- |{}", " ---: |".repeat(9));
    }
    let (mut ratios, mut failed) = (Vec::new(), Vec::new());
    for name in names {
        let arguments = suite.arguments(shell, name, size)?;
        match compare(shell, &sides.clone().map(|side| [side, arguments.clone()].concat()), &options) {
            Ok(None) => println!("{name}: ok"),
            Ok(Some([ours, theirs])) => {
                let cells = |column: usize, digits: usize| {
                    let (ours, theirs) = (ours[column], theirs[column]);
                    format!("{ours:.digits$} | {theirs:.digits$} | {:.2}", ours / theirs)
                };
                println!("| {name} | {} | {} | {} |", cells(0, 3), cells(1, 3), cells(2, 0));
                ratios.push([0, 1, 2].map(|column| ours[column] / theirs[column]));
            }
            Err(failure) => {
                eprintln!("{name}: {failure:#}");
                failed.push(name);
            }
        }
    }
    if !ratios.is_empty() {
        let mean = |column: usize| (ratios.iter().map(|row| row[column].ln()).sum::<f64>() / ratios.len() as f64).exp();
        println!("| **Geometric mean** | | | **{:.2}** | | | **{:.2}** | | | **{:.2}** |", mean(0), mean(1), mean(2));
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// Checks one workload, and returns the median costs of the candidate and of the reference if any run was timed.
fn compare(shell: &Shell, commands: &[Vec<OsString>; 2], options: &Options) -> Result<Option<[Cost; 2]>> {
    let [candidate, reference] = commands;
    let expected = Run::measure(shell, reference, options.timeout)?;
    let checked = |command| Run::measure(shell, command, options.timeout)?.cost_if_it_matches(&expected);
    checked(candidate)?;
    let rounds =
        (0..options.runs).map(|_| Ok([checked(candidate)?, checked(reference)?])).collect::<Result<Vec<_>>>()?;
    let median = |side: usize, column: usize| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[side][column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
    };
    Ok((!rounds.is_empty()).then(|| [0, 1].map(|side| [0, 1, 2].map(|column| median(side, column)))))
}
