//! What the flags ask of the compilers.

use std::cell::Cell;
use std::sync::LazyLock;

use merapi_baseline::Level as BaselineLevel;
use merapi_classfile::mutf8;
use merapi_flags::{CompileCommands, ExecutionMode, Flag, FlagType, flag};
use merapi_optimizer::{Level, Options, Pass};
use merapi_runtime::{Method, options};

use crate::counters::Counts;

/// When a method is hot enough for its next level.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    pub invocations: u32,
    /// With this many calls, `combined` applies to calls and back edges together.
    pub min_invocations: u32,
    pub combined: u32,
    /// For a running loop.
    pub back_edges: u32,
}

impl Thresholds {
    const fn of_sum(sum: u32, back_edges: u32) -> Self {
        Self { invocations: sum, min_invocations: 2, combined: sum, back_edges }
    }

    pub fn are_met_by_calls(&self, Counts { invocations, back_edges }: Counts) -> bool {
        invocations >= self.invocations
            || invocations >= self.min_invocations && invocations.saturating_add(back_edges) >= self.combined
    }

    /// How many more calls and back edges cannot pass a threshold, even together.
    pub fn distance_from(&self, Counts { invocations, back_edges }: Counts) -> Counts {
        let mut calls = self.invocations.saturating_sub(invocations);
        if invocations < self.min_invocations {
            return Counts { invocations: calls.min(self.min_invocations - invocations), back_edges: u32::MAX };
        }
        let half = self.combined.saturating_sub(invocations.saturating_add(back_edges)) / 2;
        calls = calls.min(half);
        Counts { invocations: calls, back_edges: half }
    }
}

pub(crate) struct Settings {
    /// With tiers, `to_top_level` counts only what has run since the method got its baseline code.
    pub is_tiered: bool,
    pub baseline_level: BaselineLevel,
    pub to_baseline: Thresholds,
    pub top_level: Option<Level>,
    pub to_top_level: Thresholds,
    pub counters_decay: bool,
    pub replaces_on_stack: bool,
    /// Whether the thread that asks for a compilation waits for it.
    pub is_blocking: bool,
    pub optimizer: Options,
    /// Whether the user has set any flag that the others come from.
    pub are_customized: bool,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_flags);

thread_local! {
    /// Whether any flag that this thread has read here was set by the user.
    static READ_USER_FLAG: Cell<bool> = const { Cell::new(false) };
}

fn read<T: FlagType>(flag: Flag<T>) -> T {
    READ_USER_FLAG.set(READ_USER_FLAG.get() || options().flags.is_user_set(flag));
    options().flags.get(flag)
}

pub(crate) fn is_on(flag: Flag<bool>) -> bool {
    read(flag)
}

pub(crate) fn count(flag: Flag<i64>) -> u32 {
    read(flag).clamp(0, i32::MAX.into()) as u32
}

impl Settings {
    fn from_flags() -> Self {
        READ_USER_FLAG.set(false);
        let (is_tiered, stop_level) = (is_on(flag::TieredCompilation), count(flag::TieredStopAtLevel));
        let top_level = match stop_level {
            1 => Some(Level::Quick),
            2 | 3 if is_tiered => None,
            _ => Some(Level::Full),
        };
        let third = Thresholds {
            invocations: count(flag::Tier3InvocationThreshold),
            min_invocations: count(flag::Tier3MinInvocationThreshold),
            combined: count(flag::Tier3CompileThreshold),
            back_edges: count(flag::Tier3BackEdgeThreshold),
        };
        let fourth = Thresholds {
            invocations: count(flag::Tier4InvocationThreshold),
            min_invocations: count(flag::Tier4MinInvocationThreshold),
            combined: count(flag::Tier4CompileThreshold),
            back_edges: count(flag::Tier4BackEdgeThreshold),
        };

        let (mut to_baseline, mut to_top_level) = if is_tiered { (third, fourth) } else { untiered_thresholds() };
        if options().mode == ExecutionMode::Compiled {
            to_baseline = Thresholds::of_sum(1, 1);
            to_top_level = Thresholds::of_sum(1, to_top_level.back_edges);
        }
        let profiles = top_level == Some(Level::Full) || stop_level == 3;
        Self {
            is_tiered,
            baseline_level: if profiles { BaselineLevel::Profiled } else { BaselineLevel::Counted },
            to_baseline,
            top_level,
            to_top_level,
            counters_decay: !is_tiered && is_on(flag::UseCounterDecay),
            replaces_on_stack: is_on(flag::UseOnStackReplacement),
            is_blocking: !is_on(flag::BackgroundCompilation),
            optimizer: optimizer_options(),
            are_customized: READ_USER_FLAG.get(),
        }
    }
}

/// Without tiers, profiling code stands in for an interpreter that starts to profile part of the way.
fn untiered_thresholds() -> (Thresholds, Thresholds) {
    let threshold = count(flag::CompileThreshold);
    let percent = |percentage: u32| (u64::from(threshold) * u64::from(percentage) / 100).min(i32::MAX as u64) as u32;
    let profiling = count(flag::InterpreterProfilePercentage);
    let loops = percent(count(flag::OnStackReplacePercentage).saturating_sub(profiling));
    (Thresholds::of_sum(percent(profiling), percent(profiling)), Thresholds::of_sum(threshold, loops))
}

fn optimizer_options() -> Options {
    let switches = [
        (flag::Inline, Pass::Inline),
        (flag::DoEscapeAnalysis, Pass::EscapeAnalysis),
        (flag::EliminateAllocations, Pass::EliminateAllocations),
        (flag::EliminateLocks, Pass::EliminateLocks),
        (flag::RangeCheckElimination, Pass::EliminateRangeChecks),
        (flag::UseSuperWord, Pass::Vectorize),
    ];
    let named = read(flag::DisableOptimizerPasses);
    let named = Pass::ALL.iter().copied().filter(|pass| named.split([',', '\n']).any(|name| name == pass.name()));
    Options {
        disabled: switches.into_iter().filter(|&(flag, _)| !is_on(flag)).map(|(_, pass)| pass).chain(named).collect(),
        max_trivial_size: count(flag::MaxTrivialSize),
        max_inline_size: count(flag::MaxInlineSize),
        freq_inline_size: count(flag::FreqInlineSize),
        inline_small_code: count(flag::InlineSmallCode),
        max_inline_level: count(flag::MaxInlineLevel),
        max_recursive_inline_level: count(flag::MaxRecursiveInlineLevel),
        // Many start scripts switch this off, which must not count as customising.
        omits_stack_traces: options().flags.get(flag::OmitStackTraceInFastThrow)
            && is_on(flag::OmitStackTraceInFastThrow),
        has_fused_multiply_add: merapi_backend::has_fused_multiply_add(),
        vector_unit: merapi_backend::vector_unit(count(flag::MaxVectorSize).min(8 << count(flag::UseAVX).min(3))),
        verify: is_on(flag::VerifyCompilers),
        explain: is_on(flag::PrintInlining) || is_on(flag::PrintEscapeAnalysis),
    }
}

/// Asks `-XX:CompileCommand` about a method.
pub(crate) fn command<T: Default>(method: &Method, question: fn(&CompileCommands, &str, &str, &str) -> T) -> T {
    let commands = &options().compile_commands;
    if commands.is_empty() {
        return T::default();
    }
    let [class, name, descriptor] = [method.class().name(), method.name(), method.descriptor()].map(mutf8::to_string);
    question(commands, &class, &name, &descriptor)
}
