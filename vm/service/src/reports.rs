//! Diagnostic commands that say where the memory outside the heap goes.

use std::fmt::Write;
use std::fs;

use merapi_flags::flag;
use merapi_layout::address_map::{CLASS_SPACE, CODE_CACHE, ENTRY_STUBS, METASPACE};
use merapi_runtime::gc::statistics;
use merapi_runtime::metadata::metaspace;
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, KnownClass, Loader, Reference, Thread, code_cache, invoke, known, strings};

use crate::flags;

merapi_runtime::known! {
    FINALIZER_ENTRY = "java/lang/ref/FinalizerHistogram$Entry" {
        FINALIZER_COUNT: i32 = "instanceCount",
        FINALIZER_CLASS: Reference = "className",
    }
}

static FINALIZER_HISTOGRAM: KnownClass = KnownClass::new("java/lang/ref/FinalizerHistogram");

const KB: usize = 1024;

fn class_count() -> usize {
    Loader::all().into_iter().map(|loader| loader.classes().len()).sum()
}

/// The two are read at different moments.
fn beside_class_space(all: &metaspace::Usage, class: &metaspace::Usage) -> metaspace::Usage {
    metaspace::Usage {
        used: all.used.saturating_sub(class.used),
        committed: all.committed.saturating_sub(class.committed),
    }
}

pub fn metaspace() -> String {
    let (all, class) = (metaspace::usage(), metaspace::class_space_usage());
    let mut text = format!("Total Usage - {} loaders, {} classes:\n", Loader::all().len(), class_count());
    let other = beside_class_space(&all, &class);
    for (name, usage) in [("Non-Class", other), ("Class", class), ("Both", all)] {
        let _ = writeln!(text, "{name:>11}: {:9} KB committed, {:9} KB used", usage.committed / KB, usage.used / KB);
    }
    let limit = flags().is_user_set(flag::MaxMetaspaceSize).then(|| flags().get(flag::MaxMetaspaceSize));
    text + &format!(
        "\nMaxMetaspaceSize: {}\n",
        limit.map_or("unlimited".to_owned(), |limit| format!("{} KB", limit >> 10))
    )
}

pub fn class_loaders(thread: &mut Thread) -> String {
    let mut text = "ClassLoader         Parent              Classes   ChunkSz   BlockSz  Type\n".to_owned();
    let (mut loaders, mut classes, mut committed, mut used) = (0, 0, 0, 0);
    while_stopped(thread, |thread, _| {
        for loader in Loader::all() {
            let object = loader.object(thread);
            let parent = object.and_then(|object| object.reference(thread, &known::LOADER_PARENT));
            let [own, parent] = [object, parent].map(|it| it.map_or(0, |it| it.raw().address()));
            let kind = object.map_or("<boot class loader>".to_owned(), |object| object.class().external_name());
            let (count, usage) = (loader.classes().len(), loader.metaspace_usage());
            let _ =
                writeln!(text, "{own:#018x}  {parent:#018x}  {count:7} {:9} {:9}  {kind}", usage.committed, usage.used);
            (loaders, classes, committed, used) =
                (loaders + 1, classes + count, committed + usage.committed, used + usage.used);
        }
    });
    text + &format!(
        "Total = {loaders:<31} {classes:7} {committed:9} {used:9}\nChunkSz: metaspace that the loader has taken\nBlockSz: \
         how much of that it uses\n"
    )
}

pub fn finalizers(thread: &mut Thread) -> JavaResult<String> {
    let class = FINALIZER_HISTOGRAM.load(thread)?;
    let descriptor = "()[Ljava/lang/ref/FinalizerHistogram$Entry;";
    let entries = invoke::call_named(thread, class, "getFinalizerHistogram", descriptor, &[])?.object();
    let Some(entries) = entries.filter(|entries| entries.length() > 0) else {
        return Ok("No instances waiting for finalization found\n".to_owned());
    };
    let row = |entry: Handle| {
        let name = entry.get(thread).reference(&FINALIZER_CLASS).map(strings::to_string).unwrap_or_default();
        format!("{:10}  {name}\n", entry.read(&FINALIZER_COUNT))
    };
    let rows: String = (0..entries.length()).filter_map(|index| entries.element(thread, index)).map(row).collect();
    Ok(format!(
        "Unreachable instances waiting for finalization\n#instances  class name\n-----------------------\n{rows}"
    ))
}

pub fn code_cache() -> String {
    let usage = code_cache::usage();
    format!(
        "{usage}\n bounds [{:#018x}, {:#018x}, {:#018x}]\n total_blobs={}\n",
        CODE_CACHE.start,
        CODE_CACHE.start + usage.committed,
        CODE_CACHE.end,
        usage.blobs,
    )
}

/// The size and the resident part of the mappings that hold these addresses, in bytes.
fn mappings_at(addresses: &[usize]) -> (usize, usize) {
    let (mut size, mut resident, mut is_wanted) = (0, 0, false);
    let maps = fs::read("/proc/self/smaps").unwrap_or_default();
    for line in String::from_utf8_lossy(&maps).lines() {
        let mut words = line.split_whitespace();
        let first = words.next().unwrap_or_default();
        let range = first.split_once('-').map(|(start, end)| [start, end].map(|it| usize::from_str_radix(it, 16)));
        if let Some([Ok(start), Ok(end)]) = range {
            is_wanted = addresses.iter().any(|address| (start..end).contains(address));
            size += if is_wanted { end - start } else { 0 };
        } else if is_wanted && first == "Rss:" {
            resident += words.next().and_then(|kilobytes| kilobytes.parse::<usize>().ok()).unwrap_or(0) * KB;
        }
    }
    (size, resident)
}

pub fn is_tracking_native_memory() -> bool {
    flags().get(flag::NativeMemoryTracking) != "off"
}

/// Every figure is read when it is asked for, so tracking costs nothing.
pub fn native_memory() -> String {
    if !is_tracking_native_memory() {
        return "Native memory tracking is not enabled\n".to_owned();
    }
    let (heap, metadata, class_space) = (statistics::heap_usage(), metaspace::usage(), metaspace::class_space_usage());
    let stacks: Vec<_> = lifecycle::all_threads().iter().map(|other| other.stack_limit()).collect();
    let (stacks_reserved, stacks_resident) = mappings_at(&stacks);
    // SAFETY: the call has no preconditions.
    let allocator = unsafe { libc::mallinfo2() };
    let allocated = allocator.arena + allocator.hblkhd;
    let rows = [
        ("Java Heap", heap.max, heap.committed, None),
        ("Class", CLASS_SPACE.size(), class_space.committed, Some(format!("classes #{}", class_count()))),
        ("Thread", stacks_reserved, stacks_resident, Some(format!("thread #{}", stacks.len()))),
        ("Code", CODE_CACHE.size(), code_cache::usage().committed, None),
        (
            "Metaspace",
            METASPACE.size() + ENTRY_STUBS.size(),
            beside_class_space(&metadata, &class_space).committed,
            None,
        ),
        ("Other", allocated, allocated, Some(format!("malloc={}KB", (allocator.uordblks + allocator.hblkhd) / KB))),
    ];
    let (reserved, committed) = rows.iter().fold((0, 0), |sum, row| (sum.0 + row.1 / KB, sum.1 + row.2 / KB));
    let mut text = format!("\nNative Memory Tracking:\n\nTotal: reserved={reserved}KB, committed={committed}KB\n\n");
    for (name, reserved, committed, detail) in rows {
        let detail = detail.map(|detail| format!("{:28}({detail})\n", "")).unwrap_or_default();
        let _ = writeln!(text, "-{name:>26} (reserved={}KB, committed={}KB)\n{detail}", reserved / KB, committed / KB);
    }
    text
}
