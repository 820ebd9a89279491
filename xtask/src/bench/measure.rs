//! One run of one workload.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;
use std::{io, mem};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::files_under;

const UNSET: [&str; 5] = ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "DISPLAY"];
const STDERR_LINES_SHOWN: usize = 15;

/// Wall seconds, CPU seconds, and peak RSS in MiB.
pub type Cost = [f64; 3];

/// A process to start.
#[derive(Clone)]
pub struct Job {
    pub command: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    /// Whether its standard output is left out of comparisons.
    pub varies: bool,
}

impl Job {
    /// The same, with these options for its VM.
    pub fn with_options(&self, options: impl IntoIterator<Item = OsString>) -> Job {
        let mut job = self.clone();
        job.command.splice(1..1, options);
        job
    }

    pub fn with_cache(&self, folder: &Path) -> Job {
        Job { variables: [&self.variables[..], &[("MERAPI_CACHE", folder.into())]].concat(), ..self.clone() }
    }
}

pub struct Run {
    pub cost: Cost,
    /// Digests of standard output and of every file under `out/`.
    outputs: BTreeMap<PathBuf, u64>,
}

impl Run {
    /// Runs the job in a fresh folder that holds an empty `out/`. It must succeed.
    pub fn measure(shell: &Shell, job: &Job, timeout: u32) -> Result<Run> {
        let command = &job.command;
        let scratch = shell.create_temp_dir()?;
        let scratch = scratch.path();
        let out = shell.create_dir(scratch.join("work/out"))?;
        let (stdout, stderr) = (scratch.join("stdout"), scratch.join("stderr"));

        let mut process = Command::new(&command[0]);
        process.args(&command[1..]).current_dir(scratch.join("work")).envs([("LC_ALL", "C.UTF-8"), ("TZ", "UTC")]);
        process.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        for variable in UNSET {
            process.env_remove(variable);
        }
        process.envs(job.variables.iter().cloned());
        let (status, mut cost) =
            execute(process, timeout).with_context(|| format!("cannot run {}", command[0].display()))?;

        let complaints = String::from_utf8_lossy_owned(fs::read(stderr)?);
        let causes = complaints.lines().skip(STDERR_LINES_SHOWN).filter(|line| line.starts_with("Caused by"));
        let complaints = complaints.lines().take(STDERR_LINES_SHOWN).chain(causes).collect::<Vec<_>>().join("\n");
        ensure!(status.signal() != Some(libc::SIGALRM), "{} took over {timeout} s", command[0].display());
        ensure!(status.success(), "{} ended with {status}\n{complaints}", command[0].display());

        if let Ok(own) = fs::read_to_string(scratch.join("work/cost")) {
            for (column, seconds) in cost.iter_mut().zip(own.split_whitespace()) {
                *column = seconds.parse()?;
            }
        }
        let mut outputs = BTreeMap::new();
        for file in files_under(&out)?.into_iter().chain((!job.varies).then_some(stdout)) {
            let mut digest = DefaultHasher::new();
            digest.write(&fs::read(&file)?);
            outputs.insert(file.strip_prefix(scratch)?.to_owned(), digest.finish());
        }
        Ok(Run { cost, outputs })
    }

    pub fn cost_if_it_matches(&self, expected: &Run) -> Result<Cost> {
        let names: BTreeSet<_> = self.outputs.keys().chain(expected.outputs.keys()).collect();
        let wrong: Vec<_> =
            names.into_iter().filter(|name| self.outputs.get(*name) != expected.outputs.get(*name)).collect();
        ensure!(
            wrong.is_empty(),
            "{} outputs differ from the reference's, such as {}",
            wrong.len(),
            wrong[0].display()
        );
        Ok(self.cost)
    }
}

fn execute(mut process: Command, timeout: u32) -> io::Result<(ExitStatus, Cost)> {
    // SAFETY: `alarm` is safe to call between `fork` and `exec`. The alarm survives the latter.
    unsafe {
        process.pre_exec(move || {
            libc::alarm(timeout);
            Ok(())
        })
    };
    let start = Instant::now();
    let pid = process.spawn()?.id().cast_signed();
    // SAFETY: all zeros is a valid `rusage`.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live locals.
    if unsafe { libc::wait4(pid, &mut status, 0, &mut usage) } != pid {
        return Err(io::Error::last_os_error());
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok((ExitStatus::from_raw(status), [start.elapsed().as_secs_f64(), cpu, usage.ru_maxrss as f64 / 1024.0]))
}
