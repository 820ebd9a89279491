//! Three ZooKeeper servers take writes while their leader is killed.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::ports::{ask, free_ports};
use super::processes::{audit, await_some};
use super::{Outcome, Side};

pub const JARS: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/zookeeper-jute.jar";
const SCRIPT: &str = "/usr/share/zookeeper/bin/zkServer.sh";

/// A server's ports: for clients, the quorum, elections and administration.
type Ports = [u16; 4];

fn start(side: &Side, index: usize, all: &[Ports]) -> Result<Child> {
    let data = side.folder.join(format!("data{index}"));
    fs::create_dir_all(&data)?;
    fs::write(data.join("myid"), (index + 1).to_string())?;
    let [client, .., admin] = all[index];
    let mut settings = fs::read_to_string(side.folder.join("common.cfg"))?;
    settings += &format!("dataDir={}\nclientPort={client}\nadmin.serverPort={admin}\n", data.display());
    for (number, [_, quorum, election, _]) in (1..).zip(all) {
        settings += &format!("server.{number}=127.0.0.1:{quorum}:{election}\n");
    }
    fs::write(data.join("zoo.cfg"), settings)?;
    Ok(side.command(side.folder.join("zkServer.sh"))?.arg("start-foreground").arg(data.join("zoo.cfg")).spawn()?)
}

fn is_in_mode(ports: &Ports, mode: &str) -> bool {
    ask(ports[0], "srvr").is_some_and(|answer| answer.contains(&format!("Mode: {mode}")))
}

pub fn run(side: &Side) -> Result<Outcome> {
    // The script takes its Java from the `zkEnv.sh` beside it, and Debian's ignores `JAVA_HOME`.
    symlink(SCRIPT, side.folder.join("zkServer.sh"))?;
    side.finish(side.command("javac")?.args(["-proc:none", "-cp", JARS, "Writer.java"]))?;
    let ports = free_ports::<12>()?;
    let ports = ports.as_chunks::<4>().0;
    let begun = Instant::now();
    let mut servers = (0..ports.len()).map(|index| start(side, index, ports)).collect::<Result<Vec<_>>>()?;
    await_some("the ensemble", || Ok(ports.iter().all(|it| is_in_mode(it, "")).then_some(())))?;
    let formed = begun.elapsed().as_secs_f64();
    ensure!(audit(&side.java_home)?.len() == ports.len(), "a server has ended");

    let mut writer = side.command("java")?;
    writer.args(["-cp", &format!(".:{JARS}"), "Writer"]).args(ports.iter().map(|it| format!("127.0.0.1:{}", it[0])));
    let mut writer = writer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut go_on, replies) = (writer.stdin.take().expect("it is piped"), writer.stdout.take().expect("it is piped"));
    let mut replies = BufReader::new(replies).lines();
    let mut reply = || anyhow::Ok(replies.next().context("the writer has failed")??);

    let rate = reply()?.parse()?;
    let leader = ports.iter().position(|it| is_in_mode(it, "leader")).context("there is no leader")?;
    servers[leader].kill()?;
    servers[leader].wait()?;
    writeln!(go_on)?;
    reply()?;
    servers[leader] = start(side, leader, ports)?;
    await_some("the old leader to follow", || Ok(is_in_mode(&ports[leader], "follower").then_some(())))?;
    writeln!(go_on)?;
    let result = reply()?;
    ensure!(result == "lost on each server: [0, 0, 0]", "{result}");
    Ok(Outcome { result, figures: vec![("Forming the ensemble, s", formed), ("Writes a second", rate)] })
}
