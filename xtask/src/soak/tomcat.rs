//! Tomcat serves a JSP over TLS to `wrk`.
//!
//! A machine's speed drifts over minutes, so the VMs take short turns, and each is frozen during the other's.

use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::ports::{ask, free_ports};
use super::processes::{audit, await_some, freeze, processor_ticks, resident_mebibytes, thaw};
use super::{Outcome, Side};
use crate::median;

const CATALINA: &str = "/usr/share/tomcat10/bin/catalina.sh";
const PAGE: &str = "/catalog.jsp?search=a&count=20";
const KEY: &str = "-genkeypair -keyalg EC -dname CN=localhost -keystore conf/keys.p12 -storepass for-tests";
const TIMED_STARTS: usize = 3;
const TURN_SECONDS: u32 = 10;
const WARM_UP_SECONDS: u32 = 30;
/// A shorter load says nothing about leaks.
const SECONDS_FOR_FLATNESS: u32 = 120;
const FLAT: f64 = 1.1;

struct Tomcat<'a> {
    side: &'a Side,
    /// For shutdown, HTTP and HTTPS.
    ports: [u16; 3],
}

/// What one turn under load showed.
struct Turn {
    requests_per_second: f64,
    p99_milliseconds: f64,
    processor_seconds: f64,
    peak_mebibytes: f64,
}

/// A server that has been through its timed starts.
struct Contestant<'a> {
    tomcat: Tomcat<'a>,
    page: String,
    cold_start: f64,
    warm_start: f64,
    turns: Vec<Turn>,
}

impl Tomcat<'_> {
    fn catalina(&self, action: &str) -> Result<Command> {
        let [shutdown, http, https] = self.ports;
        let mut command = self.side.command(CATALINA)?;
        command.arg(action).env("CATALINA_BASE", &self.side.folder).env("CATALINA_TMPDIR", &self.side.folder);
        command.env("JAVA_OPTS", format!("-Dport.shutdown={shutdown} -Dport.http={http} -Dport.https={https}"));
        Ok(command)
    }

    fn page(&self) -> Option<String> {
        let answer = ask(self.ports[1], &format!("GET {PAGE} HTTP/1.0\r\n\r\n"))?;
        let (head, body) = answer.split_once("\r\n\r\n")?;
        head.starts_with("HTTP/1.1 200").then(|| body.to_owned())
    }

    /// The server, its first page, and the seconds until then.
    fn start(&self) -> Result<(Child, String, f64)> {
        let start = Instant::now();
        let mut server = self.catalina("run")?.spawn()?;
        let page = await_some("the first page", || {
            ensure!(server.try_wait()?.is_none(), "Tomcat has ended");
            Ok(self.page())
        })?;
        Ok((server, page, start.elapsed().as_secs_f64()))
    }

    fn stop(&self, mut server: Child) -> Result<()> {
        await_some("the shutdown port", || Ok(ask(self.ports[0], "SHUTDOWN\n")))?;
        let status = await_some("Tomcat to stop", || Ok(server.try_wait()?))?;
        ensure!(status.success(), "Tomcat ended with {status}");
        Ok(())
    }

    fn take_turn(&self, server: &Child) -> Result<Turn> {
        let mut wrk = self.side.command("wrk")?;
        wrk.args(["--threads=1", "--connections=32", "--latency", "--timeout=30s"]);
        wrk.args([format!("--duration={TURN_SECONDS}s"), format!("https://127.0.0.1:{}{PAGE}", self.ports[2])]);
        let (start, ticks, mut sizes) = (Instant::now(), processor_ticks(server.id())?, Vec::new());
        thaw(server)?;
        let (report, _) = self.side.finish_watching(&mut wrk, || {
            if sizes.len() as u64 <= start.elapsed().as_secs() {
                sizes.push(resident_mebibytes(server.id())?);
            }
            Ok(())
        })?;
        freeze(server)?;
        ensure!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "requests failed:\n{report}");
        Ok(Turn {
            requests_per_second: figure(&report, "Requests/sec:")?,
            p99_milliseconds: figure(&report, "99%")?,
            processor_seconds: (processor_ticks(server.id())? - ticks) as f64 / 100.0,
            peak_mebibytes: sizes.into_iter().fold(0.0, f64::max),
        })
    }
}

fn figure(report: &str, label: &str) -> Result<f64> {
    let text = report.lines().find_map(|line| line.trim().strip_prefix(label)).context("wrk's report is short")?.trim();
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3), ("", 1.0)];
    let (number, scale) = units.iter().find_map(|(unit, scale)| text.strip_suffix(unit).zip(Some(scale))).unwrap();
    Ok(number.parse::<f64>()? * scale)
}

impl<'a> Contestant<'a> {
    fn new(side: &'a Side) -> Result<Self> {
        side.finish(side.command("keytool")?.args(KEY.split(' ')))?;
        let tomcat = Tomcat { side, ports: free_ports()? };
        let timed_start = || {
            let (server, page, seconds) = tomcat.start()?;
            audit(&side.java_home)?;
            tomcat.stop(server).map(|()| (page, seconds))
        };
        // The first start compiles the JSP, and fills Merapi's cache.
        let (page, cold_start) = timed_start()?;
        let starts = (0..TIMED_STARTS).map(|_| Ok(timed_start()?.1)).collect::<Result<_>>()?;
        Ok(Self { tomcat, page, cold_start, warm_start: median(starts), turns: Vec::new() })
    }

    fn finish(self, server: Child, warm_up_turns: usize) -> Result<Outcome> {
        let Self { tomcat, page, .. } = self;
        thaw(&server)?;
        ensure!(tomcat.page().as_ref() == Some(&page), "the page has changed under load");
        tomcat.stop(server)?;
        let log = std::fs::read_to_string(tomcat.side.folder.join("log"))?;
        ensure!(!log.contains("SEVERE") && !log.contains("Exception"), "Tomcat has logged errors");

        let (warm_up, turns) = self.turns.split_at(warm_up_turns);
        let rate = |turns: &[Turn]| turns.iter().map(|turn| turn.requests_per_second).sum::<f64>() / turns.len() as f64;
        let peak = |turns: &[Turn]| turns.iter().map(|turn| turn.peak_mebibytes).fold(0.0, f64::max);
        let busy = turns.iter().map(|turn| turn.processor_seconds).sum::<f64>()
            / (turns.len() as f64 * f64::from(TURN_SECONDS));
        let (earlier, later) = (&turns[..turns.len().div_ceil(2)], &turns[turns.len() / 2..]);
        let growth = peak(later) / peak(earlier);
        // HotSpot's heap may still be growing by then.
        let must_be_flat = tomcat.side.is_merapi && tomcat.side.load_seconds >= SECONDS_FOR_FLATNESS;
        ensure!(!must_be_flat || growth < FLAT, "RSS has grown from {:.0} to {:.0} MiB", peak(earlier), peak(later));
        let figures = vec![
            ("Cold start, s", self.cold_start),
            ("Warm start, s", self.warm_start),
            ("Requests a second, warming up", rate(warm_up)),
            ("Requests a second", rate(turns)),
            ("Requests a second, second half", rate(later)),
            ("Processor time for each request, µs", 1e6 * busy / rate(turns)),
            ("p99 latency, ms", median(turns.iter().map(|turn| turn.p99_milliseconds).collect())),
            ("p99 latency of the worst turn, ms", turns.iter().map(|turn| turn.p99_milliseconds).fold(0.0, f64::max)),
            ("Peak RSS, MiB", peak(turns)),
            ("Peak RSS, second half over first", growth),
        ];
        Ok(Outcome { result: page, figures })
    }
}

pub fn run(sides: &[Side]) -> Result<Vec<Outcome>> {
    let mut contestants = sides.iter().map(|side| side.explain(Contestant::new(side))).collect::<Result<Vec<_>>>()?;
    let mut servers = Vec::new();
    for Contestant { tomcat, .. } in &contestants {
        let (server, ..) = tomcat.side.explain(tomcat.start())?;
        freeze(&server)?;
        servers.push(server);
    }
    let seconds = sides[0].load_seconds;
    let [warm_up_turns, timed_turns] =
        [seconds.min(WARM_UP_SECONDS), seconds].map(|seconds| seconds.div_ceil(TURN_SECONDS).max(1) as usize);
    for _ in 0..warm_up_turns + timed_turns {
        for (Contestant { tomcat, turns, .. }, server) in contestants.iter_mut().zip(&servers) {
            turns.push(tomcat.side.explain(tomcat.take_turn(server))?);
        }
    }
    let finished = contestants.into_iter().zip(servers).zip(sides);
    finished.map(|((contestant, server), side)| side.explain(contestant.finish(server, warm_up_turns))).collect()
}
