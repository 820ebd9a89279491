//! The columns of `jstat`, with the headings and widths that scripts expect.

use merapi_perfdata::Counters;

pub const YOUNG: &str = "sun.gc.generation.0";
pub const EDEN: &str = "sun.gc.generation.0.space.0";
pub const SURVIVOR_0: &str = "sun.gc.generation.0.space.1";
pub const SURVIVOR_1: &str = "sun.gc.generation.0.space.2";
pub const OLD_GENERATION: &str = "sun.gc.generation.1";
pub const OLD: &str = "sun.gc.generation.1.space.0";
pub const METASPACE: &str = "sun.gc.metaspace";
pub const CLASS_SPACE: &str = "sun.gc.compressedclassspace";
/// Young, full and concurrent.
pub const COLLECTORS: [&str; 3] = ["sun.gc.collector.0", "sun.gc.collector.1", "sun.gc.collector.2"];

/// Each view's columns. A heading ends at a `/`, after which comes what tells columns with the same heading apart.
pub const VIEWS: [(&str, &str); 12] = [
    ("class", "Loaded Bytes/loaded Unloaded Bytes/unloaded Time/loading"),
    ("compiler", "Compiled Failed Invalid Time/compiling FailedType FailedMethod"),
    ("gc", "S0C S1C S0U S1U EC EU OC OU MC MU CCSC CCSU YGC YGCT FGC FGCT CGC CGCT GCT"),
    ("gccapacity", "NGCMN NGCMX NGC S0C S1C EC OGCMN OGCMX OGC OC MCMN MCMX MC CCSMN CCSMX CCSC YGC FGC CGC"),
    ("gccause", "S0 S1 E O M CCS YGC YGCT FGC FGCT CGC CGCT GCT LGCC GCC"),
    ("gcmetacapacity", "MCMN MCMX MC CCSMN CCSMX CCSC YGC FGC FGCT CGC CGCT GCT"),
    ("gcnew", "S0C S1C S0U S1U TT MTT DSS EC EU YGC YGCT"),
    ("gcnewcapacity", "NGCMN NGCMX NGC S0CMX S0C S1CMX S1C ECMX EC YGC FGC CGC"),
    ("gcold", "MC MU CCSC CCSU OC OU YGC FGC FGCT CGC CGCT GCT"),
    ("gcoldcapacity", "OGCMN OGCMX OGC OC YGC FGC FGCT CGC CGCT GCT"),
    ("gcutil", "S0 S1 E O M CCS YGC YGCT FGC FGCT CGC CGCT GCT"),
    ("printcompilation", "Compiled Size Type Method"),
];

/// A memory column's heading is that of a space, then that of a measure. Each space has its own width.
const SPACES: [(&str, &str, usize); 8] = [
    ("NG", YOUNG, 12),
    ("OG", OLD_GENERATION, 12),
    ("S0", SURVIVOR_0, 11),
    ("S1", SURVIVOR_1, 11),
    ("E", EDEN, 12),
    ("O", OLD, 12),
    ("M", METASPACE, 10),
    ("CCS", CLASS_SPACE, 9),
];

/// Numbers are sums of the named counters, of which at least one must exist.
enum Source {
    Count(Vec<String>),
    Kibibytes(Vec<String>),
    /// With this many decimals.
    Seconds(Vec<String>, usize),
    PercentUsed(&'static str),
    Text(&'static str),
}

struct Column {
    heading: &'static str,
    width: usize,
    source: Source,
}

pub struct Table(Vec<Column>);

impl Table {
    pub fn of(view: &str, with_uptime: bool) -> Option<Table> {
        let (_, names) = VIEWS.iter().find(|(name, _)| *name == view)?;
        with_uptime
            .then_some("Timestamp")
            .into_iter()
            .chain(names.split(' '))
            .map(column)
            .collect::<Option<_>>()
            .map(Table)
    }

    pub fn heading(&self) -> String {
        self.line(|Column { heading, width, source }| match (source, *heading) {
            (Source::Text(_), _) | (_, "Timestamp") => format!("{heading:<width$}"),
            _ => format!("{heading:^width$}"),
        })
    }

    pub fn row(&self, counters: &Counters) -> String {
        self.line(|Column { width, source, .. }| match (source, source.value(counters).unwrap_or("-".to_owned())) {
            (Source::Text(_), text) => format!("{text:<width$}"),
            (_, number) => format!("{number:>width$}"),
        })
    }

    fn line(&self, cell: impl Fn(&Column) -> String) -> String {
        self.0.iter().map(cell).collect::<Vec<_>>().join(" ") + "\n"
    }
}

impl Source {
    fn value(&self, counters: &Counters) -> Option<String> {
        let sum = |names: &[String]| names.iter().filter_map(|name| counters.long(name)).reduce(i64::saturating_add);
        Some(match self {
            Source::Count(names) => sum(names)?.to_string(),
            Source::Kibibytes(names) => format!("{:.1}", sum(names)? as f64 / 1024.0),
            Source::Seconds(names, decimals) => format!("{:.decimals$}", seconds(counters, sum(names)?)),
            Source::PercentUsed(space) => {
                let (used, capacity) = occupancy(counters, space).filter(|(_, capacity)| *capacity > 0)?;
                format!("{:.2}", used as f64 / capacity as f64 * 100.0)
            }
            Source::Text(name) => counters.text(name)?.to_owned(),
        })
    }
}

pub fn seconds(counters: &Counters, ticks: i64) -> f64 {
    ticks as f64 / counters.long("sun.os.hrt.frequency").unwrap_or(1) as f64
}

/// A space's used bytes and its capacity.
pub fn occupancy(counters: &Counters, space: &str) -> Option<(i64, i64)> {
    counters.long(&format!("{space}.used")).zip(counters.long(&format!("{space}.capacity")))
}

fn column(name: &'static str) -> Option<Column> {
    let all = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let pauses = |collector: usize| Source::Count(vec![format!("{}.invocations", COLLECTORS[collector])]);
    let pause_time =
        |collectors: &[&str]| Source::Seconds(collectors.iter().map(|it| format!("{it}.time")).collect(), 3);
    let (width, source) = match name {
        "Timestamp" => (15, Source::Seconds(all(&["sun.os.hrt.ticks"]), 1)),
        "Loaded" => (5, Source::Count(all(&["java.cls.loadedClasses", "java.cls.sharedLoadedClasses"]))),
        "Unloaded" => (5, Source::Count(all(&["java.cls.unloadedClasses", "java.cls.sharedUnloadedClasses"]))),
        "Bytes/loaded" => (7, Source::Kibibytes(all(&["sun.cls.loadedBytes", "sun.cls.sharedLoadedBytes"]))),
        "Bytes/unloaded" => (7, Source::Kibibytes(all(&["sun.cls.unloadedBytes", "sun.cls.sharedUnloadedBytes"]))),
        "Time/loading" => (10, Source::Seconds(all(&["sun.cls.time"]), 2)),
        "Compiled" => (6, Source::Count(all(&["sun.ci.totalCompiles"]))),
        "Failed" => (6, Source::Count(all(&["sun.ci.totalBailouts"]))),
        "Invalid" => (6, Source::Count(all(&["sun.ci.totalInvalidates"]))),
        "Time/compiling" => (8, Source::Seconds(all(&["java.ci.totalTime"]), 2)),
        "FailedType" => (4, Source::Count(all(&["sun.ci.lastFailedType"]))),
        "FailedMethod" => (1, Source::Text("sun.ci.lastFailedMethod")),
        "Size" => (6, Source::Count(all(&["sun.ci.lastSize"]))),
        "Type" => (4, Source::Count(all(&["sun.ci.lastType"]))),
        "Method" => (1, Source::Text("sun.ci.lastMethod")),
        "TT" => (2, Source::Count(all(&["sun.gc.policy.tenuringThreshold"]))),
        "MTT" => (2, Source::Count(all(&["sun.gc.policy.maxTenuringThreshold"]))),
        "DSS" => (11, Source::Kibibytes(all(&["sun.gc.policy.desiredSurvivorSize"]))),
        "YGC" => (6, pauses(0)),
        "FGC" => (5, pauses(1)),
        "CGC" => (5, pauses(2)),
        "YGCT" => (9, pause_time(&COLLECTORS[0..1])),
        "FGCT" => (9, pause_time(&COLLECTORS[1..2])),
        "CGCT" => (9, pause_time(&COLLECTORS[2..])),
        "GCT" => (9, pause_time(&COLLECTORS)),
        "LGCC" => (20, Source::Text("sun.gc.lastCause")),
        "GCC" => (20, Source::Text("sun.gc.cause")),
        _ => memory_column(name)?,
    };
    let heading = name.split('/').next()?;
    Some(Column { heading, width: width.max(heading.len()), source })
}

fn memory_column(heading: &str) -> Option<(usize, Source)> {
    let (measure, space, width) =
        SPACES.iter().find_map(|&(prefix, space, width)| Some((heading.strip_prefix(prefix)?, space, width)))?;
    let measure = match measure {
        "" => return Some((6, Source::PercentUsed(space))),
        "U" => "used",
        "C" => "capacity",
        "CMN" | "MN" => "minCapacity",
        "CMX" | "MX" => "maxCapacity",
        _ => return None,
    };
    Some((width, Source::Kibibytes(vec![format!("{space}.{measure}")])))
}
