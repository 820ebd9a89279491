//! Spark runs SQL with shuffles on a driver and two executors.

use std::collections::HashSet;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::processes::audit;
use super::{Outcome, Side};
use crate::target;

const PACKAGE: &str = "pyspark==3.5.3";
const ARGUMENTS: [&str; 5] = ["--master", "local-cluster[2,1,1024]", "--properties-file", "spark.conf", "queries.py"];
const AUDIT_INTERVAL: Duration = Duration::from_millis(200);

fn submit(side: &Side) -> Result<Command> {
    let packages = target().join("soak/python");
    let home = packages.join("pyspark");
    if !home.exists() {
        side.finish(side.command("python3")?.args(["-m", "pip", "install", PACKAGE, "--target"]).arg(&packages))?;
    }
    let mut command = side.command(home.join("bin/spark-submit"))?;
    command.env("SPARK_HOME", home).env("SPARK_LOCAL_DIRS", &side.folder).env("SPARK_SCALA_VERSION", "2.12");
    command.env("SPARK_LOCAL_IP", "127.0.0.1").args(ARGUMENTS);
    Ok(command)
}

pub fn run(side: &Side) -> Result<Outcome> {
    let mut jvm_counts = HashSet::new();
    let (rows, cold) = side.finish_watching(&mut submit(side)?, || {
        thread::sleep(AUDIT_INTERVAL);
        jvm_counts.insert(audit(&side.java_home)?.len());
        Ok(())
    })?;
    ensure!(jvm_counts.contains(&3), "the driver and two executors never ran together");
    let (again, warm) = side.finish(&mut submit(side)?)?;
    ensure!(again == rows && rows.lines().count() > 10, "the rows are wrong:\n{rows}\nand then:\n{again}");
    Ok(Outcome { result: rows, figures: vec![("Cold run, s", cold), ("Warm run, s", warm)] })
}
