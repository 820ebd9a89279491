//! The processes that this one has started, however far down.

use std::net::IpAddr;
use std::path::Path;
use std::process::{self, Child, Command};
use std::time::{Duration, Instant};
use std::{fs, io, ptr, thread};

use anyhow::{Context, Result, ensure};

pub const PATIENCE: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A daemon that leaves its parent then stays among our descendants.
pub fn adopt_orphans() {
    // SAFETY: the call touches no memory.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

fn status_field(pid: u32, key: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

fn descendants() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<_> = pids.filter_map(|pid| Some((pid, status_field(pid, "PPid:")?))).collect();
    let mut family = vec![process::id()];
    let mut next = 0;
    while let Some(&elder) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == elder).map(|(pid, _)| pid));
        next += 1;
    }
    family.split_off(1)
}

/// Ends and reaps every descendant.
pub fn end_all() {
    while let left @ [_, ..] = &descendants()[..] {
        // SAFETY: neither call touches memory.
        unsafe {
            left.iter().for_each(|pid| _ = libc::kill(pid.cast_signed(), libc::SIGKILL));
            libc::wait(ptr::null_mut());
        }
    }
}

fn signal(child: &Child, signal: libc::c_int) -> Result<()> {
    // SAFETY: the call touches no memory.
    let status = unsafe { libc::kill(child.id().cast_signed(), signal) };
    ensure!(status == 0, "cannot signal process {}: {}", child.id(), io::Error::last_os_error());
    Ok(())
}

pub fn freeze(child: &Child) -> Result<()> {
    signal(child, libc::SIGSTOP)
}

pub fn thaw(child: &Child) -> Result<()> {
    signal(child, libc::SIGCONT)
}

pub fn resident_mebibytes(pid: u32) -> Result<f64> {
    Ok(f64::from(status_field(pid, "VmRSS:").context("the process has ended")?) / 1024.0)
}

/// In user and kernel mode, in hundredths of a second.
pub fn processor_ticks(pid: u32) -> Result<u64> {
    const UTIME_AFTER_NAME: usize = 11;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(')').context("the process has no times")?.1.split_whitespace();
    fields.skip(UTIME_AFTER_NAME).take(2).map(|ticks| Ok(ticks.parse::<u64>()?)).sum()
}

/// Checks that the descendants listen only on loopback, and that their JVMs are this home's. Returns those.
pub fn audit(java_home: &Path) -> Result<Vec<u32>> {
    let family = descendants();
    let sockets =
        Command::new("ss").args(["--no-header", "--listening", "--numeric", "--tcp", "--udp", "-p"]).output()?;
    ensure!(sockets.status.success(), "ss has failed: {}", String::from_utf8_lossy(&sockets.stderr));
    for line in String::from_utf8_lossy(&sockets.stdout).lines() {
        let address = line.split_whitespace().nth(4).and_then(|local| local.rsplit_once(':'));
        let address = address.and_then(|(host, _)| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        let is_ours = family.iter().any(|pid| line.contains(&format!("pid={pid},")));
        ensure!(!is_ours || address.is_some_and(|it| it.to_canonical().is_loopback()), "not on loopback: {line}");
    }
    let mut jvms = Vec::new();
    for pid in family {
        if let Some(java) = fs::read_link(format!("/proc/{pid}/exe")).ok().filter(|path| path.ends_with("java")) {
            ensure!(java.starts_with(java_home), "process {pid} runs {}", java.display());
            jvms.push(pid);
        }
    }
    Ok(jvms)
}

/// Asks until there is an answer, for at most five minutes.
pub fn await_some<T>(what: &str, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask()? {
            return Ok(answer);
        }
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(POLL_INTERVAL);
    }
}
