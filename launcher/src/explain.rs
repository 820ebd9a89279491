//! `merapi explain`: what `java` would make of its options, without running anything.

use std::ffi::OsString;

use merapi_flags::{Console, ExecutionMode, Fate, Flag, Host, OptionRecord, Source, Stream, VmOptions, flag};

use crate::Result;
use crate::home::Home;
use crate::java::Launch;
use crate::java::arguments::{self, Origin};
use crate::java::jvm_cfg::Vm;

/// Longer options overhang their column.
const MAX_COLUMN_WIDTH: usize = 48;

pub fn explain(given: impl Iterator<Item = OsString>) -> Result<String> {
    let home = Home::locate()?;
    let launch = Launch::prepare(arguments::gather(given)?, &home)?;
    if let Vm::Library { name, path } = &launch.vm {
        return Err(format!("Error: These options select the {name} VM in {}, not Merapi.", path.display()));
    }
    let texts: Vec<_> = launch.command.vm_options.iter().map(|option| option.text.clone()).collect();
    let mut console = Console::default();
    let parsed = VmOptions::parse(&texts, &Host::detect(), &mut console);
    let messages = console.text(Stream::Err) + &console.text(Stream::Out);
    let options = parsed.map_err(|_| format!("The program would not run. java would say:\n{}", messages.trim()))?;

    let vm = vec![
        ["VM".to_owned(), format!("{}, {}", options.vm_name(), options.vm_info())],
        ["JDK".to_owned(), format!("{} in {}", home.jdk.release.version, home.jdk.path.display())],
        ["java.home".to_owned(), home.path.display().to_string()],
        ["Machine".to_owned(), format!("{} processors, {} of memory", options.processors, size(options.memory))],
    ];
    let mut report = table("Runtime", &vm)
        + &table("Options", &option_rows(&launch, &options))
        + &table("Heap", &heap_rows(&options))
        + &table("Tiers", &tier_rows(&options));
    let warnings: Vec<_> =
        messages.lines().filter(|line| line.contains("warning")).map(|line| [line.to_owned()]).collect();
    report += &table("Warnings", &warnings);
    Ok(report.trim_end().to_owned() + "\n")
}

fn option_rows(launch: &Launch, options: &VmOptions) -> Vec<[String; 3]> {
    // The launcher's own additions have no place.
    let place = |record: &OptionRecord| match &record.source {
        Source::Argument(index) => Some(&launch.command.vm_options[*index].origin)
            .filter(|origin| **origin != Origin::Implied)
            .map(Origin::to_string),
        Source::Variable(name) => Some((*name).to_owned()),
        Source::OptionsFile(path) => Some(format!("-XX:VMOptionsFile={}", path.display())),
        Source::FlagsFile(path) => Some(format!("-XX:Flags={}", path.display())),
    };
    let row = |record: &OptionRecord| {
        let fate = match record.fate {
            Fate::Obeyed => "obeyed".to_owned(),
            Fate::WithoutEffect => "without effect".to_owned(),
            Fate::Overridden(winner) => {
                let winner = &options.records[winner];
                format!(
                    "overridden by {} ({})",
                    winner.text.display(),
                    place(winner).unwrap_or_else(|| Origin::Implied.to_string())
                )
            }
        };
        Some([record.text.display().to_string(), place(record)?, fate])
    };
    options.records.iter().filter_map(row).collect()
}

fn heap_rows(options: &VmOptions) -> Vec<[String; 2]> {
    let flags = &options.flags;
    let basis = |flag: Flag<u64>| if flags.is_user_set(flag) { "set" } else { "from memory" };
    let sized = |flag| format!("{} ({})", size(flags.get(flag)), basis(flag));
    let max = flags.get(flag::MaxHeapSize);
    let young = if flags.is_user_set(flag::MaxNewSize) {
        flags.get(flag::MaxNewSize).min(max)
    } else {
        (max / (flags.get(flag::NewRatio).max(1) + 1)).max(flags.get(flag::NewSize)).min(max)
    };
    let survivor = young / (flags.get(flag::SurvivorRatio) + 2);
    let limit =
        |flag, otherwise: &str| if flags.is_user_set(flag) { size(flags.get(flag)) } else { otherwise.to_owned() };
    let sizing = if flags.get(flag::UseAdaptiveSizePolicy) { "adaptive, within these limits" } else { "fixed" };
    let initial = if flags.is_user_set(flag::InitialHeapSize) { "" } else { "at most " };
    [
        ("Limit", sized(flag::MaxHeapSize)),
        ("At start", initial.to_owned() + &sized(flag::InitialHeapSize)),
        (
            "Young",
            format!("{}: eden {}, two survivor spaces of {}", size(young), size(young - 2 * survivor), size(survivor)),
        ),
        ("Old", size(max - young)),
        ("Sizing", sizing.to_owned()),
        ("Promotion", format!("after at most {} young collections", flags.get(flag::MaxTenuringThreshold))),
        ("Collector threads", flags.get(flag::ParallelGCThreads).to_string()),
        ("Metaspace", limit(flag::MaxMetaspaceSize, "no limit")),
        ("Direct memory", limit(flag::MaxDirectMemorySize, "as the heap's limit")),
        ("Thread stack", size(flags.get(flag::ThreadStackSize).cast_unsigned() << 10)),
    ]
    .map(|(name, value)| [name.to_owned(), value])
    .into()
}

fn tier_rows(options: &VmOptions) -> Vec<[String; 2]> {
    let flags = &options.flags;
    let mut rows = vec![["Level 0".to_owned(), "interpreter".to_owned()]];
    if options.mode == ExecutionMode::Interpreted {
        return rows;
    }
    let mut add = |level: i64, threshold: Flag<i64>| {
        let code =
            ["quick optimised code", "baseline code", "profiling baseline code", "optimised code"][level as usize - 1];
        let when = match options.mode {
            ExecutionMode::Compiled => "at the first call".to_owned(),
            _ => format!("after {} calls", flags.get(threshold)),
        };
        rows.push([format!("Level {level}"), format!("{code}, {when}")]);
    };
    match (flags.get(flag::TieredCompilation), flags.get(flag::TieredStopAtLevel)) {
        (false, top) => add(top, flag::CompileThreshold),
        (true, 1) => {
            add(2, flag::Tier3InvocationThreshold);
            add(1, flag::Tier4InvocationThreshold);
        }
        (true, top @ ..4) => add(top, flag::Tier3InvocationThreshold),
        (true, _) => {
            add(3, flag::Tier3InvocationThreshold);
            add(4, flag::Tier4InvocationThreshold);
        }
    }
    rows.push(["Compiler threads".to_owned(), flags.get(flag::CICompilerCount).to_string()]);
    rows.push(["Code cache".to_owned(), size(flags.get(flag::ReservedCodeCacheSize))]);
    rows
}

pub(crate) fn size(bytes: u64) -> String {
    let (unit, shift) =
        [("GiB", 30), ("MiB", 20)].into_iter().find(|(_, shift)| bytes >> shift > 0).unwrap_or(("KiB", 10));
    format!("{} {unit}", format!("{:.1}", bytes as f64 / (1u64 << shift) as f64).trim_end_matches(".0"))
}

fn table<const N: usize>(heading: &str, rows: &[[String; N]]) -> String {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).filter(|&width| width <= MAX_COLUMN_WIDTH).max()
    };
    let widths: Vec<_> = (0..N).map(|column| width(column).unwrap_or(0)).collect();
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    if rows.is_empty() { String::new() } else { format!("{heading}\n{}\n", rows.iter().map(line).collect::<String>()) }
}
