//! Tomcat serves a JSP over TLS to `wrk`.

use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::processes::{ask, audit, await_some, free_ports, resident_mebibytes};
use super::{Outcome, Side};

const CATALINA: &str = "/usr/share/tomcat10/bin/catalina.sh";
const PAGE: &str = "/catalog.jsp?search=a&count=20";
const KEY: &str = "-genkeypair -keyalg EC -dname CN=localhost -keystore conf/keys.p12 -storepass for-tests";
const TIMED_STARTS: usize = 3;
/// A shorter load says nothing about leaks.
const SECONDS_FOR_FLATNESS: u32 = 120;
const FLAT: f64 = 1.1;

struct Tomcat<'a> {
    side: &'a Side,
    /// For shutdown, HTTP and HTTPS.
    ports: [u16; 3],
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
        let page = await_some("the first page", 0, || {
            ensure!(server.try_wait()?.is_none(), "Tomcat has ended");
            Ok(self.page())
        })?;
        Ok((server, page, start.elapsed().as_secs_f64()))
    }

    fn stop(&self, mut server: Child) -> Result<()> {
        await_some("the shutdown port", 0, || Ok(ask(self.ports[0], "SHUTDOWN\n")))?;
        let status = await_some("Tomcat to stop", 0, || Ok(server.try_wait()?))?;
        ensure!(status.success(), "Tomcat ended with {status}");
        Ok(())
    }

    /// What `wrk` reports, and the server's resident size for each second.
    fn load(&self, server: &Child, seconds: u32) -> Result<(String, Vec<f64>)> {
        let mut wrk = self.side.command("wrk")?;
        wrk.args(["--threads=1", "--connections=32", "--latency", "--timeout=30s", &format!("--duration={seconds}s")]);
        let (start, mut sizes) = (Instant::now(), Vec::new());
        let (report, _) =
            self.side.finish_watching(wrk.arg(format!("https://127.0.0.1:{}{PAGE}", self.ports[2])), || {
                if sizes.len() as u64 <= start.elapsed().as_secs() {
                    sizes.push(resident_mebibytes(server.id())?);
                }
                Ok(())
            })?;
        ensure!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "requests failed:\n{report}");
        Ok((report, sizes))
    }
}

fn figure(report: &str, label: &str) -> Result<f64> {
    let text = report.lines().find_map(|line| line.trim().strip_prefix(label)).context("wrk's report is short")?.trim();
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3), ("", 1.0)];
    let (number, scale) = units.iter().find_map(|(unit, scale)| text.strip_suffix(unit).zip(Some(scale))).unwrap();
    Ok(number.parse::<f64>()? * scale)
}

pub fn run(side: &Side) -> Result<Outcome> {
    side.finish(side.command("keytool")?.args(KEY.split(' ')))?;
    let tomcat = Tomcat { side, ports: free_ports()? };
    // The first start compiles the JSP, and fills Merapi's cache.
    let (mut server, page, cold_start) = tomcat.start()?;
    let mut starts = [0.0; TIMED_STARTS];
    for seconds in &mut starts {
        tomcat.stop(server)?;
        (server, _, *seconds) = tomcat.start()?;
    }
    starts.sort_by(f64::total_cmp);
    audit(&side.java_home)?;

    let (warm_up, _) = tomcat.load(&server, side.load_seconds.min(30))?;
    let (report, sizes) = tomcat.load(&server, side.load_seconds)?;
    ensure!(tomcat.page().as_ref() == Some(&page), "the page has changed under load");
    tomcat.stop(server)?;
    let log = std::fs::read_to_string(side.folder.join("log"))?;
    ensure!(!log.contains("SEVERE") && !log.contains("Exception"), "Tomcat has logged errors");
    let peak = |sizes: &[f64]| sizes.iter().copied().fold(0.0, f64::max);
    let (earlier, later) = sizes.split_at(sizes.len() / 2);
    let growth = peak(later) / peak(earlier);
    // HotSpot's heap may still be growing by then.
    let must_be_flat = side.is_merapi && side.load_seconds >= SECONDS_FOR_FLATNESS;
    ensure!(!must_be_flat || growth < FLAT, "RSS keeps growing: {sizes:.0?} MiB");
    let figures = vec![
        ("Cold start, s", cold_start),
        ("Warm start, s", starts[TIMED_STARTS / 2]),
        ("Requests a second, warming up", figure(&warm_up, "Requests/sec:")?),
        ("Requests a second", figure(&report, "Requests/sec:")?),
        ("p99 latency, ms", figure(&report, "99%")?),
        ("Peak RSS, MiB", peak(&sizes)),
        ("Peak RSS, second half over first", growth),
    ];
    Ok(Outcome { result: page, figures })
}
