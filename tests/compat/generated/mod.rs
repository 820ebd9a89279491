//! Generated programs give HotSpot's results in every mode. `MERAPI_SEEDS=FIRST..END` chooses them.

mod source;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use assert_cmd::Command;

use crate::harness::{JDK, RELEASE, command, hotspot, merapi};

const USUAL_SEEDS: Range<u64> = 0..40;
/// One process runs this many programs.
const BATCH: usize = 200;
const MAIN: &str = "public class Main {
    public static void main(String[] names) throws Exception {
        for (String name : names) System.out.println(name + \" \" + Class.forName(name).getMethod(\"run\").invoke(null));
    }
}";

struct Batch {
    folder: PathBuf,
    names: Vec<String>,
    expected: String,
}

static BATCHES: LazyLock<Vec<Batch>> = LazyLock::new(|| {
    let seeds = std::env::var("MERAPI_SEEDS").map_or(USUAL_SEEDS, |seeds| {
        let (first, end) = seeds.split_once("..").expect("MERAPI_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    seeds.collect::<Vec<_>>().chunks(BATCH).map(Batch::compile).collect()
});

impl Batch {
    fn compile(seeds: &[u64]) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("generated-{}/{}", *RELEASE, seeds[0]));
        fs::create_dir_all(&folder).unwrap();
        let names: Vec<_> = seeds.iter().map(|seed| format!("Program{seed}")).collect();
        let sources = names.iter().zip(seeds).map(|(name, &seed)| (name.as_str(), source::program(seed)));
        let mut javac = command(&JDK.join("bin/javac"));
        for (name, text) in sources.chain([("Main", MAIN.to_owned())]) {
            fs::write(folder.join(format!("{name}.java")), text).unwrap();
            javac.arg(format!("{name}.java"));
        }
        javac.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]).current_dir(&folder).assert().success();
        let batch = Self { folder, names, expected: String::new() };
        Self { expected: batch.run(hotspot(), &["-XX:TieredStopAtLevel=1"]), ..batch }
    }

    fn run(&self, mut java: Command, flags: &[&str]) -> String {
        java.args(flags).arg("-cp").arg(&self.folder).arg("Main").args(&self.names);
        String::from_utf8(java.assert().success().get_output().stdout.clone()).unwrap()
    }
}

fn check(mode: &[&str]) {
    for batch in &*BATCHES {
        let actual = batch.run(merapi(), mode);
        let wrong: Vec<_> = batch.expected.lines().filter(|&line| !actual.lines().any(|own| own == line)).collect();
        assert!(wrong.is_empty(), "in {}, Merapi does not give {wrong:?}", batch.folder.display());
    }
}

crate::modes::in_every_mode!(check);
