//! What differs between the launchers of the supported JDK releases.

/// How the launcher helper says which kind of `main` it has found.
#[derive(Debug)]
pub enum MainKind {
    /// There is only `static main(String[])`.
    Classic,
    /// In the bits of `mainType`.
    Bits,
    /// In `isStaticMain` and `noArgMain`.
    Booleans,
}

#[derive(Debug)]
pub struct Protocol {
    release: u32,
    pub main_kind: MainKind,
    /// The program that compiles and runs a source file.
    pub source_launcher: &'static str,
    pub source_options: &'static [&'static str],
    /// Whether a command line without a program gets a short usage text.
    pub has_concise_usage: bool,
    /// Whether spellings such as `-mx` draw a warning, and those that used to draw one are unknown.
    pub retires_old_spellings: bool,
}

const JDK_17: Protocol = Protocol {
    release: 17,
    main_kind: MainKind::Classic,
    source_launcher: "jdk.compiler/com.sun.tools.javac.launcher.Main",
    source_options: &["--add-modules=ALL-DEFAULT"],
    has_concise_usage: false,
    retires_old_spellings: false,
};

static SUPPORTED: [Protocol; 3] = [
    JDK_17,
    Protocol { release: 21, main_kind: MainKind::Bits, ..JDK_17 },
    Protocol {
        release: 25,
        main_kind: MainKind::Booleans,
        source_launcher: "jdk.compiler/com.sun.tools.javac.launcher.SourceLauncher",
        source_options: &["-Dsun.java.launcher.mode=source", "--add-modules=ALL-DEFAULT"],
        has_concise_usage: true,
        retires_old_spellings: true,
    },
];

impl Protocol {
    pub fn of(release: u32) -> Option<&'static Protocol> {
        SUPPORTED.iter().find(|protocol| protocol.release == release)
    }
}
