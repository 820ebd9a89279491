//! The JDK's Swing demonstration draws its window on a virtual screen.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::processes::{await_some, processor_ticks};
use super::{Outcome, Side};

const DEMO: &str = "/usr/share/doc/openjdk-17-jre-headless/demo/jfc/SwingSet2/SwingSet2.jar";
const WIDTH: usize = 1024;
const HEIGHT: usize = 768;
/// The window is finished once it has not changed, and the program has hardly run, for this long.
const CALM: Duration = Duration::from_secs(4);
const IDLE_TICKS: u64 = 3;
const SCREENSHOT_INTERVAL: Duration = Duration::from_millis(100);
const FEWEST_COLOURS: usize = 100;

pub fn run(side: &Side) -> Result<Outcome> {
    let mut server = side.command("Xvfb")?;
    server.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", &format!("{WIDTH}x{HEIGHT}x24")]);
    let announcements = server.stdout(Stdio::piped()).spawn()?.stdout.expect("it is piped");
    let display = format!(":{}", BufReader::new(announcements).lines().next().context("Xvfb has ended")??);
    let start = Instant::now();
    // With `-jar`, its splash screen could pass for the window.
    let mut demo = side.command("java")?.args(["-cp", DEMO, "SwingSet2"]).env("DISPLAY", &display).spawn()?;
    let (mut pixels, mut changed) = (Vec::new(), start);
    let (mut ticks, mut busy) = (0, start);
    await_some("the window", || {
        thread::sleep(SCREENSHOT_INTERVAL);
        ensure!(demo.try_wait()?.is_none(), "the program has ended");
        side.finish(side.command("xwd")?.args(["-display", &display, "-root", "-silent", "-out", "screen.xwd"]))?;
        let screenshot = fs::read(side.folder.join("screen.xwd"))?;
        let now = &screenshot[screenshot.len() - WIDTH * HEIGHT * 4..];
        if now != pixels {
            (pixels, changed) = (now.to_vec(), Instant::now());
        }
        let ticks_now = processor_ticks(demo.id())?;
        if ticks_now > ticks + IDLE_TICKS {
            (ticks, busy) = (ticks_now, Instant::now());
        }
        let is_drawn = || pixels.chunks(4).collect::<HashSet<_>>().len() >= FEWEST_COLOURS;
        Ok((changed.max(busy).elapsed() > CALM && is_drawn()).then_some(()))
    })?;
    ensure!(!fs::read_to_string(side.folder.join("log"))?.contains("Exception"), "the program has logged errors");
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(pixels);
    let figures = vec![("Drawing the window, s", (changed - start).as_secs_f64())];
    Ok(Outcome { result: format!("screen.xwd has the digest {digest:016x}"), figures })
}
