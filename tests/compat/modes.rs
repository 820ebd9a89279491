//! The modes that between them use every tier and stress flag.

/// Takes code that has run a hundred times to the top tier, at the same point in every run.
pub const EAGER: [&str; 2] = ["-XX:CompileThresholdScaling=0.02", "-Xbatch"];
pub const DIAGNOSTIC: &str = "-XX:+UnlockDiagnosticVMOptions";

/// Declares a test for each mode, which passes its flags to `check`.
macro_rules! in_every_mode {
    ($check:ident) => {
        use $crate::modes::EAGER;

        $crate::modes::in_every_mode! {
            $check;
            default: [],
            interpreter: ["-Xint"],
            compile_first: ["-Xcomp"],
            level_1: ["-XX:TieredStopAtLevel=1"],
            level_3: ["-XX:TieredStopAtLevel=3"],
            eager: EAGER,
            scavenging: ["-XX:+ScavengeALot", EAGER[0]],
            deoptimizing: ["-XX:+DeoptimizeALot", EAGER[0], EAGER[1]],
            verifying_heap: ["-XX:+VerifyAfterGC"],
        }
    };
    ($check:ident; $($mode:ident: $flags:expr,)*) => {
        $(#[test]
        fn $mode() {
            $check(&$flags);
        })*
    };
}

pub(crate) use in_every_mode;
