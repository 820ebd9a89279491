//! What follows from the options and the machine: sizes and counts left open, and conflicts between flags.

use merapi_log::{self as log, Level, Tag};

use super::{ExecutionMode, Parser};
use crate::flags::free_ratio_conflict;
use crate::{Flag, FlagId, FlagType, Origin, Stop, Stream, flag};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// Heap sizes are multiples of this.
const HEAP_ALIGNMENT: u64 = 2 * MIB;
const SMALLEST_HEAP: u64 = 2 * MIB;
const DEFAULT_MIN_HEAP: u64 = 8 * MIB;
/// What 32-bit references reach at the widest object alignment.
const LARGEST_HEAP: u64 = 128 << 30;
/// The default heap stays within what references reach at the usual alignment.
const LARGEST_DEFAULT_HEAP: u64 = 30 << 30;
/// What the VM reserves below the heap.
const FIXED_ADDRESSES: u64 = 2 << 30;
const LARGEST_CODE_CACHE: u64 = 2048 * MIB;
const TIERED_CODE_CACHE: u64 = 240 * MIB;
const SMALLEST_STACK_KIB: i64 = 136;
const CLIENT_COMPILE_THRESHOLD: i64 = 1500;
/// No object gets this old.
const NEVER_BY_AGE: u64 = 16;

const COLLECTORS: [Flag<bool>; 6] =
    [flag::UseSerialGC, flag::UseParallelGC, flag::UseG1GC, flag::UseZGC, flag::UseShenandoahGC, flag::UseEpsilonGC];

const SCALED_THRESHOLDS: [Flag<i64>; 9] = [
    flag::CompileThreshold,
    flag::Tier3InvocationThreshold,
    flag::Tier3MinInvocationThreshold,
    flag::Tier3CompileThreshold,
    flag::Tier3BackEdgeThreshold,
    flag::Tier4InvocationThreshold,
    flag::Tier4MinInvocationThreshold,
    flag::Tier4CompileThreshold,
    flag::Tier4BackEdgeThreshold,
];

impl Parser<'_> {
    pub(super) fn apply_ergonomics(&mut self) -> Result<(), Stop> {
        self.translate_gc_logging()?;
        self.size_threads()?;
        self.choose_tiers()?;
        #[cfg(target_arch = "x86_64")]
        self.describe_processor();
        self.choose_tenuring();
        self.size_code_cache()?;
        self.size_heap()
    }

    /// Sets a flag unless the user has.
    fn derive<T: FlagType>(&self, flag: Flag<T>, value: T) {
        if !self.options.flags.is_user_set(flag) {
            self.options.flags.set(flag, value, Origin::Ergonomic);
        }
    }

    /// Sets a flag even if the user has, provided that this changes it.
    fn adjust<T: FlagType + PartialEq>(&self, flag: Flag<T>, value: T) {
        if self.options.flags.get(flag) != value {
            self.options.flags.set(flag, value, Origin::Ergonomic);
        }
    }

    /// Replaces a default in a way that `-XX:+PrintFlagsFinal` still shows as one.
    fn redefault<T: FlagType>(&self, flag: Flag<T>, value: T) {
        if !self.options.flags.is_user_set(flag) {
            self.options.flags.set(flag, value, Origin::Default);
        }
    }

    pub(super) fn warn_in_gc_log(&mut self, text: &str) {
        if self.options.log.prints_to_stdout(&[Tag::Gc], Level::Warning) {
            self.console.print(Stream::Out, log::early_line(Level::Warning, &[Tag::Gc], text));
        }
    }

    fn translate_gc_logging(&mut self) -> Result<(), Stop> {
        let (brief, detailed) = (self.options.flags.get(flag::PrintGC), self.options.flags.get(flag::PrintGCDetails));
        if brief {
            self.warn_in_gc_log("-XX:+PrintGC is deprecated. Will use -Xlog:gc instead.");
        }
        if detailed {
            self.warn_in_gc_log("-XX:+PrintGCDetails is deprecated. Will use -Xlog:gc* instead.");
        }
        let selection = if detailed { "gc*" } else { "gc" };
        match self.pending.gc_log_file.take() {
            Some(stream) if ["stdout", "stderr"].contains(&stream.as_str()) => {
                self.configure_log(&format!("-Xlog:{selection}:{stream}"))
            }
            Some(file) => self.configure_log(&format!("-Xlog:{selection}:file=\"{file}\"")),
            None if brief || detailed => self.configure_log(&format!("-Xlog:{selection}")),
            None => Ok(()),
        }
    }

    fn size_threads(&mut self) -> Result<(), Stop> {
        let flags = &self.options.flags;
        let stated = u32::try_from(flags.get(flag::ActiveProcessorCount)).ok().filter(|&count| count > 0);
        let limit = self.host.processor_limit.filter(|_| flags.get(flag::UseContainerSupport));
        self.options.processors = stated.unwrap_or(limit.unwrap_or(u32::MAX).min(self.host.processors)).max(1);

        // Past eight processors, memory bandwidth limits what one more collector thread gains.
        let processors = u64::from(self.options.processors);
        let collectors = processors.min(8) + processors.saturating_sub(8) * 5 / 8;
        if flags.get(flag::UseSerialGC) {
            self.adjust(flag::ParallelGCThreads, 1);
        } else if flags.get(flag::ParallelGCThreads) == 0 {
            self.adjust(flag::ParallelGCThreads, collectors);
        }
        self.derive(flag::CICompilerCount, (processors / 2).clamp(1, 12).cast_signed());

        match flags.get(flag::ThreadStackSize) {
            0 => self.adjust(flag::ThreadStackSize, 1024),
            ..SMALLEST_STACK_KIB => {
                let complaint = "\nThe Java thread stack size specified is too small. Specify at least";
                return self.console.invalid(Stream::Out, format!("{complaint} {SMALLEST_STACK_KIB}k"));
            }
            _ => {}
        }
        Ok(())
    }

    fn choose_tiers(&mut self) -> Result<(), Stop> {
        let flags = &self.options.flags;
        if self.options.is_client {
            self.redefault(flag::TieredCompilation, false);
            self.redefault(flag::CompileThreshold, CLIENT_COMPILE_THRESHOLD);
            self.adjust(flag::TieredStopAtLevel, flags.get(flag::TieredStopAtLevel).min(1));
        }
        let scaling = flags.get(flag::CompileThresholdScaling);
        let never_compiles = !flags.get(flag::UseCompiler)
            || scaling == 0.0
            || flags.get(flag::CompileThreshold) == 0
            || flags.get(flag::TieredStopAtLevel) == 0;
        if never_compiles {
            self.options.mode = ExecutionMode::Interpreted;
        } else if !flags.get(flag::UseInterpreter) && self.options.mode == ExecutionMode::Mixed {
            self.options.mode = ExecutionMode::Compiled;
        }
        match self.options.mode {
            ExecutionMode::Interpreted => self.adjust(flag::UseCompiler, false),
            ExecutionMode::Compiled => {
                self.adjust(flag::UseInterpreter, false);
                self.redefault(flag::BackgroundCompilation, false);
            }
            ExecutionMode::Mixed => {}
        }
        if scaling != 1.0 && scaling > 0.0 {
            for threshold in SCALED_THRESHOLDS {
                self.derive(threshold, ((flags.get(threshold) as f64 * scaling) as i64).clamp(1, i32::MAX.into()));
            }
        }
        self.redefault(flag::InlineSmallCode, 2500);
        match flags.get(flag::CICompilerCount) {
            count @ ..1 if self.options.mode != ExecutionMode::Interpreted => {
                self.invalid(format!("CICompilerCount ({count}) must be at least 1"))
            }
            _ => Ok(()),
        }
    }

    /// Libraries such as Lucene choose their code by these.
    #[cfg(target_arch = "x86_64")]
    fn describe_processor(&self) {
        let (avx, vector_size) = match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx2")) {
            (true, _) => (3, 64),
            (_, true) => (2, 32),
            _ => (0, 16),
        };
        self.redefault(flag::UseFMA, is_x86_feature_detected!("fma"));
        self.redefault(flag::UseSSE, 4);
        self.redefault(flag::UseAVX, avx);
        self.redefault(flag::MaxVectorSize, vector_size);
    }

    fn choose_tenuring(&self) {
        if self.options.flags.get(flag::AlwaysTenure) {
            self.adjust(flag::MaxTenuringThreshold, 0);
        } else if self.options.flags.get(flag::NeverTenure) {
            self.adjust(flag::MaxTenuringThreshold, NEVER_BY_AGE);
        }
    }

    fn size_code_cache(&mut self) -> Result<(), Stop> {
        self.derive(flag::ReservedCodeCacheSize, TIERED_CODE_CACHE);
        let flags = &self.options.flags;
        let (initial, reserved) = (flags.get(flag::InitialCodeCacheSize), flags.get(flag::ReservedCodeCacheSize));
        if reserved < initial {
            let (initial, reserved) = (initial / KIB, reserved / KIB);
            self.invalid(format!(
                "Invalid ReservedCodeCacheSize: {reserved}K. Must be at least InitialCodeCacheSize={initial}K."
            ))
        } else if reserved > LARGEST_CODE_CACHE {
            let (reserved, largest) = (reserved / MIB, LARGEST_CODE_CACHE / MIB);
            self.invalid(format!("Invalid ReservedCodeCacheSize={reserved}M. Must be at most {largest}M."))
        } else {
            Ok(())
        }
    }

    fn size_heap(&mut self) -> Result<(), Stop> {
        let flags = &self.options.flags;
        if COLLECTORS.iter().filter(|&&collector| flags.get(collector)).count() > 1 {
            return self.console.failed_initialization("Multiple garbage collectors selected");
        }
        let ratios: [FlagId; 2] = [flag::MinHeapFreeRatio.into(), flag::MaxHeapFreeRatio.into()];
        if ratios.iter().all(|&id| flags.is_user_set(id))
            && let Some(conflict) = free_ratio_conflict(&flags.value(ratios[0]), &flags.value(ratios[1]))
        {
            return self.invalid(conflict);
        }
        let limit = self.host.memory_limit.filter(|_| flags.get(flag::UseContainerSupport));
        let available = limit.unwrap_or(u64::MAX).min(self.host.memory);
        self.options.memory = if flags.is_user_set(flag::MaxRAM) { flags.get(flag::MaxRAM) } else { available };

        let stated = |flag| Some(flags.get(flag)).filter(|&size| size != 0 && flags.is_user_set(flag));
        let (min, initial, max) = (stated(flag::MinHeapSize), stated(flag::InitialHeapSize), stated(flag::MaxHeapSize));
        let max = max.unwrap_or_else(|| self.default_max_heap().max(initial.or(min).unwrap_or(0)));
        if let Some(conflict) = heap_conflict(min, initial, max) {
            return self.console.failed_initialization(conflict);
        }
        let young = stated(flag::NewSize).unwrap_or(0);
        let share = self.share_of_memory(flag::InitialRAMPercentage, flag::InitialRAMFraction);
        let initial = initial.unwrap_or(share.max(min.unwrap_or(DEFAULT_MIN_HEAP)).max(young).min(max));
        let min = min.unwrap_or(DEFAULT_MIN_HEAP.min(initial));
        for (flag, size) in [(flag::MinHeapSize, min), (flag::InitialHeapSize, initial), (flag::MaxHeapSize, max)] {
            self.adjust(flag, size.next_multiple_of(HEAP_ALIGNMENT));
        }
        self.derive(flag::SoftMaxHeapSize, flags.get(flag::MaxHeapSize));
        // Libraries estimate the sizes of objects from these.
        self.adjust(flag::UseCompressedOops, true);
        self.adjust(flag::UseCompressedClassPointers, true);
        self.adjust(flag::MetaspaceSize, flags.get(flag::MetaspaceSize).min(flags.get(flag::MaxMetaspaceSize)));
        Ok(())
    }

    fn default_max_heap(&self) -> u64 {
        let flags = &self.options.flags;
        let modest = flags.get(flag::MaxHeapSize);
        let on_small_machine = self.share_of_memory(flag::MinRAMPercentage, flag::MinRAMFraction);
        let usual = self.share_of_memory(flag::MaxRAMPercentage, flag::MaxRAMFraction).max(modest);
        let size = if on_small_machine < modest { on_small_machine } else { usual };
        let is_asked_for = flags.is_user_set(flag::MaxRAM)
            || flags.is_user_set(flag::MaxRAMPercentage)
            || flags.is_user_set(flag::MaxRAMFraction);
        let cap = Some(flags.get(flag::ErgoHeapSizeLimit)).filter(|&cap| cap != 0).unwrap_or(u64::MAX);
        // The heap's spaces reserve more than its size, and threads and libraries need addresses too.
        let addressable = self.host.address_limit.map_or(u64::MAX, |limit| limit.saturating_sub(FIXED_ADDRESSES) / 3);
        size.min(cap).min(addressable.max(DEFAULT_MIN_HEAP)).min(if is_asked_for {
            LARGEST_HEAP
        } else {
            LARGEST_DEFAULT_HEAP
        })
    }

    fn share_of_memory(&self, percentage: Flag<f64>, fraction: Flag<u64>) -> u64 {
        let flags = &self.options.flags;
        if flags.is_user_set(fraction) {
            self.redefault(percentage, 100.0 / flags.get(fraction) as f64);
        }
        (self.options.memory as f64 * flags.get(percentage) / 100.0) as u64
    }
}

fn heap_conflict(min: Option<u64>, initial: Option<u64>, max: u64) -> Option<&'static str> {
    Some(if initial.is_some_and(|initial| initial > max) {
        "Initial heap size set to a larger value than the maximum heap size"
    } else if min.is_some_and(|min| min > max) {
        "Incompatible minimum and maximum heap sizes specified"
    } else if max < SMALLEST_HEAP {
        "Too small maximum heap"
    } else if max > LARGEST_HEAP {
        "Too large maximum heap: Merapi's limit is 128 GiB"
    } else if initial.is_some_and(|initial| initial < MIB) {
        "Too small initial heap"
    } else if min.is_some_and(|min| min < MIB) {
        "Too small minimum heap"
    } else if min.zip(initial).is_some_and(|(min, initial)| min > initial) {
        "Incompatible minimum and initial heap sizes specified"
    } else {
        return None;
    })
}
