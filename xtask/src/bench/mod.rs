//! Runs the workloads of `bench/` on Merapi and on HotSpot. `bench/README.md` has the method.

mod inputs;
mod measure;
mod squeeze;
mod suite;

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use xshell::{Shell, cmd};

use self::measure::{Cost, Job, Run};
use self::suite::Suite;
pub use self::suite::class_path_of_drivers;
use crate::debian;

const USAGE: &str = "\
Usage: cargo xtask bench [OPTIONS] [WORD...]

Runs the workloads whose names contain a WORD, or all.

  --suite NAME                A file of bench/, without .toml. Default: workloads
  --size small|large|huge     Default: small, where the suite has that size
  --check                     Compare results once, and time nothing
  --squeeze                   Compare results in the smallest heap that Merapi can do with
  --runs N                    Timed runs of each side (3)
  --timeout SECONDS           Limit on one run (300)
  --flags 'FLAGS'             Options for Merapi
  --reference-flags 'FLAGS'   Options for the reference
  --java PATH                 Measure this java instead of building one
  --reference PATH|self       Compare with this java, or Merapi, instead of the JDK's HotSpot
  --reference-aot             Train an AOT cache for the reference, which must be JDK 25's HotSpot
  --cache STATE               What Merapi's cache holds when a timed run starts:
                                warm    what three runs of the workload have left (the default)
                                other   what three runs on another input have left
                                empty   nothing";

/// How many untimed runs warm the cache.
const WARMING_RUNS: usize = 3;
/// A workload that takes this long hardly notices whether its files were in memory, so its first runs are timed too.
const LONG_SECONDS: f64 = 3.0;

#[derive(Clone, Copy, PartialEq)]
enum CacheState {
    Warm,
    Other,
    Empty,
}

struct Options {
    suite: String,
    size: Option<String>,
    words: Vec<String>,
    runs: usize,
    timeout: u32,
    java: Option<PathBuf>,
    reference: Option<PathBuf>,
    trains_reference: bool,
    squeezes: bool,
    cache: CacheState,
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
            reference: None,
            trains_reference: false,
            squeezes: false,
            cache: CacheState::Warm,
            flags: String::new(),
            reference_flags: String::new(),
        };
        while let Some(argument) = parser.next()? {
            match argument {
                Long("suite") => options.suite = parser.value()?.string()?,
                Long("size") => options.size = Some(parser.value()?.string()?),
                Long("check") => options.runs = 0,
                Long("squeeze") => (options.squeezes, options.runs) = (true, 0),
                Long("runs") => options.runs = parser.value()?.parse()?,
                Long("timeout") => options.timeout = parser.value()?.parse()?,
                Long("flags") => options.flags = parser.value()?.string()?,
                Long("reference-flags") => options.reference_flags = parser.value()?.string()?,
                Long("java") => options.java = Some(path::absolute(parser.value()?)?),
                Long("reference") => options.reference = Some(parser.value()?.into()),
                Long("reference-aot") => options.trains_reference = true,
                Long("cache") => {
                    options.cache = match parser.value()?.string()?.as_str() {
                        "warm" => CacheState::Warm,
                        "other" => CacheState::Other,
                        "empty" => CacheState::Empty,
                        unknown => bail!("--cache takes warm, other or empty, not {unknown}"),
                    }
                }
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
    let reference = match &options.reference {
        Some(name) if name == Path::new("self") => java.clone(),
        Some(path) => path::absolute(path)?,
        None => debian::jdk().join("bin/java"),
    };
    let sides = [(java, &options.flags), (reference, &options.reference_flags)];

    if options.runs > 0 {
        println!("| {size} | Wall s | HotSpot | Ratio | CPU s | HotSpot | Ratio | RSS MiB | HotSpot | Ratio |");
        println!("| --- |{}", " ---: |".repeat(9));
    }
    let (mut ratios, mut failed) = (Vec::new(), Vec::new());
    for name in names {
        let job = |side: usize, size| {
            let (java, flags) = &sides[side];
            let mut job = launcher(shell, java, flags, suite.command(name))?;
            job.command.extend(suite.arguments(shell, name, size)?);
            anyhow::Ok(Job { varies: suite.varies(name), ..job })
        };
        if options.squeezes {
            let expected = Run::measure(shell, &job(1, size)?, options.timeout)?;
            match squeeze::smallest_heap(shell, &job(0, size)?, &expected, options.timeout) {
                Ok(mebibytes) => println!("{name}: ok in {mebibytes} MiB"),
                Err(failure) => {
                    eprintln!("{name}: {failure:#}");
                    failed.push(name);
                }
            }
            continue;
        }
        let is_other = options.cache == CacheState::Other;
        ensure!(!is_other || suite.names("other").contains(&name), "{name} has no other input");
        match compare(shell, [job(0, size)?, job(1, size)?, job(0, if is_other { "other" } else { size })?], &options) {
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

/// A job with no arguments yet: `java` itself, or a command that finds that VM through its environment.
fn launcher(shell: &Shell, java: &Path, flags: &str, command: Option<&str>) -> Result<Job> {
    let jdk = &debian::jdk();
    let mut job = Job { command: vec![java.into()], variables: vec![("MERAPI_JDK", jdk.into())], varies: false };
    let Some(command) = command else { return Ok(job.with_options(flags.split_whitespace().map(OsString::from))) };
    let settings = cmd!(shell, "{java} -XshowSettings:properties -version").env("MERAPI_JDK", jdk).read_stderr()?;
    let home = settings.lines().find_map(|line| line.trim().strip_prefix("java.home = ")).context("no java.home")?;
    let path = format!("{home}/bin:{}", shell.var("PATH")?);
    job.command = vec![command.into()];
    job.variables.extend([("JAVA_HOME", home.into()), ("PATH", path.into())]);
    job.variables.extend((!flags.is_empty()).then(|| ("JAVA_TOOL_OPTIONS", flags.into())));
    Ok(job)
}

/// Checks one workload, and returns the median costs of the candidate and of the reference if any run was timed.
fn compare(shell: &Shell, [candidate, reference, warming]: [Job; 3], options: &Options) -> Result<Option<[Cost; 2]>> {
    let scratch = shell.create_temp_dir()?;
    let measure = |job: &Job| Run::measure(shell, job, options.timeout);
    let mut reference = reference.with_cache(&scratch.path().join("reference"));
    let expected = measure(&reference)?;
    if options.trains_reference {
        let naming_file = |flag: &str| OsString::from(format!("{flag}={}/reference.aot", scratch.path().display()));
        measure(&reference.with_options([naming_file("-XX:AOTCacheOutput")]))?;
        reference = reference.with_options([naming_file("-XX:AOTCache"), "-XX:AOTMode=on".into()]);
    }
    let checked = |job: &Job| measure(job)?.cost_if_it_matches(&expected);
    let warmed = scratch.path().join("warmed");
    let warming = warming.with_cache(&warmed);
    let is_long = expected.cost[0] >= LONG_SECONDS && !options.trains_reference;
    let untimed_runs = match (options.runs, options.cache) {
        (0, _) => 1,
        (_, CacheState::Empty) => usize::from(!is_long),
        _ => WARMING_RUNS,
    };
    for _ in 0..untimed_runs {
        if options.cache == CacheState::Other { measure(&warming).map(drop) } else { checked(&warming).map(drop) }?;
    }
    // Each timed run has a cache of its own, so that none learns from another.
    let round = |number: usize| {
        let cache = scratch.path().join(number.to_string());
        if options.cache != CacheState::Empty && warmed.exists() {
            cmd!(shell, "cp -a {warmed} {cache}").quiet().run()?;
        }
        let ours = checked(&candidate.with_cache(&cache))?;
        Ok([ours, if number == 0 && is_long { expected.cost } else { checked(&reference)? }])
    };
    let rounds = (0..options.runs).map(round).collect::<Result<Vec<_>>>()?;
    let median = |side: usize, column: usize| crate::median(rounds.iter().map(|round| round[side][column]).collect());
    Ok((!rounds.is_empty()).then(|| [0, 1].map(|side| [0, 1, 2].map(|column| median(side, column)))))
}
