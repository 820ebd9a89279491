//! Selecting the method that a call runs (JVMS 5.4.6), and the interface tables that remember the answers.
//!
//! A table starts empty and learns each selector that is really called on its class, so linking builds none.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use merapi_classfile::{MethodAccess, descriptor, mutf8};
use merapi_layout::class::{InterfaceTable, Selector};
use merapi_layout::meta::Meta;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::resolver::{Refusal, Resolution};
use crate::loading::{constraints, describe};
use crate::metadata::metaspace::{self, Arena};
use crate::metadata::signature_hash;
use crate::{Class, ClassRef, JavaResult, Method, MethodRef, Thread, Thrown, hooks, known};

const ENTRY_SIZE: u32 = size_of::<u64>() as u32;
const FIRST_CAPACITY: u32 = 4;
/// A table grows to give each selector its first choice, until it has this many entries for each.
const MAX_SPARSENESS: u32 = 16;

/// Guards changes to interface tables. Readers take no lock.
static CHANGING: Mutex<()> = Mutex::new(());

/// The instance methods of this signature in `class`'s superinterfaces that no other of them overrides.
pub(super) fn maximally_specific(class: ClassRef, name: &[u8], descriptor: &[u8]) -> SmallVec<MethodRef, 4> {
    let hash = signature_hash(name, descriptor);
    let declared =
        class.all_interfaces().filter_map(|interface| interface.declared_method_by_hash(hash, name, descriptor));
    let all: SmallVec<MethodRef, 4> =
        declared.filter(|method| !method.access().intersects(MethodAccess::PRIVATE | MethodAccess::STATIC)).collect();
    let is_overridden =
        |method: &MethodRef| all.iter().any(|other| other != method && other.class().is_subtype_of(method.class()));
    all.iter().filter(|method| !is_overridden(method)).copied().collect()
}

/// The one default method that `class` inherits, if any. Fails with the message for several.
pub(super) fn default_method(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Result<Option<MethodRef>, String> {
    let mut defaults = maximally_specific(class, name, descriptor);
    defaults.retain(|method| !method.access().is_abstract());
    if defaults.len() < 2 {
        return Ok(defaults.first().copied());
    }
    let show = |method: &MethodRef| format!(" {}.{}", mutf8::to_string(method.class().name()), mutf8::to_string(name));
    Err(format!("Conflicting default methods:{}", defaults.iter().map(show).collect::<String>()))
}

/// Why a call selects no method.
enum Failure {
    NotImplemented(ClassRef),
    NotPublic,
    Abstract(Option<MethodRef>),
    Conflict(String),
    Constraint(MethodRef, &'static [u8]),
}

fn select_through(class: ClassRef, interface: ClassRef, resolved: MethodRef) -> Result<MethodRef, Failure> {
    if !class.is_subtype_of(interface) {
        return Err(Failure::NotImplemented(interface));
    }
    let (name, descriptor) = (resolved.name(), resolved.descriptor());
    let selected = if !resolved.class().is_interface() || resolved.access().is_private() {
        resolved.vtable_index().map_or(resolved, |index| class.vtable()[index as usize])
    } else {
        let hash = signature_hash(name, descriptor);
        let mut declared = class.ancestry().filter_map(|class| class.declared_method_by_hash(hash, name, descriptor));
        match declared.find(|method| !method.access().intersects(MethodAccess::PRIVATE | MethodAccess::STATIC)) {
            Some(method) if !method.access().is_public() => return Err(Failure::NotPublic),
            Some(method) => method,
            None => {
                default_method(class, name, descriptor).map_err(Failure::Conflict)?.ok_or(Failure::Abstract(None))?
            }
        }
    };
    if selected.access().is_abstract() {
        return Err(Failure::Abstract(Some(selected).filter(|&selected| selected != resolved)));
    }
    let constrained = constraints::impose(descriptor, resolved.class().loader(), selected.class().loader());
    constrained.map(|()| selected).map_err(|disputed| Failure::Constraint(selected, disputed))
}

impl Failure {
    fn refusal(self, thread: &Thread, class: ClassRef, resolved: MethodRef) -> Refusal {
        let holder = resolved.class();
        let modifiers = |method: MethodRef| if method.access().is_abstract() { "abstract " } else { "" };
        match self {
            Self::NotImplemented(interface) => Refusal::incompatible(format!(
                "Class {} does not implement the requested interface {}",
                *class, *interface
            )),
            Self::NotPublic => {
                let method = descriptor::external_method(class.name(), resolved.name(), resolved.descriptor());
                Refusal::illegal_access(format!("'{method}'"))
            }
            Self::Conflict(message) => Refusal::incompatible(message),
            Self::Abstract(selected) => {
                let signature = resolved.signature();
                let mut message = format!(
                    "Receiver class {} does not define or inherit an implementation of the resolved method '{}{} {}({})' of {} {}.",
                    *class,
                    modifiers(resolved),
                    descriptor::external_type(signature.return_type()),
                    mutf8::to_string(resolved.name()),
                    descriptor::external_parameters(resolved.descriptor()),
                    describe::kind(holder),
                    *holder,
                );
                message.extend(
                    selected.map(|it| format!(" Selected method is '{}{}'.", modifiers(it), it.external_name())),
                );
                Refusal::Error("java/lang/AbstractMethodError", message)
            }
            Self::Constraint(selected, disputed) => {
                let message = format!(
                    "loader constraint violation in interface itable initialization for class {}: when selecting method '{}' the \
                     class loader {} for super interface {}, and the class loader {} of the selected method's {}, {} have different \
                     Class objects for the type {} used in the signature ({}; {})",
                    *class,
                    resolved.external_name(),
                    describe::loader(thread, holder.loader()),
                    *holder,
                    describe::loader(thread, selected.class().loader()),
                    describe::kind(selected.class()),
                    *selected.class(),
                    crate::loading::dotted(disputed),
                    describe::place_with_parent(thread, holder),
                    describe::place_with_parent(thread, selected.class()),
                );
                Refusal::Error("java/lang/LinkageError", message)
            }
        }
    }
}

/// An interface's method and the one that `class` selects for it must mean the same classes by their descriptor.
pub(super) fn constrain_implementations(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    if class.is_interface() || class.loader().is_boot() {
        return Ok(());
    }
    // The methods of the `java` packages name no class that another loader could define.
    let mut supertypes = class.ancestry().chain(class.all_interfaces());
    let mixes_loaders = supertypes.any(|it| !it.loader().is(class.loader()) && !it.name().starts_with(b"java/"));
    for interface in class.all_interfaces().filter(|it| mixes_loaders || !it.loader().is(class.loader())) {
        for method in interface.methods().pointers().filter(|method| !method.is_static()) {
            if constraints::disputable(method.descriptor()).next().is_some()
                && let Err(failure @ Failure::Constraint(..)) = select_through(class, interface, method)
            {
                return Err(failure.refusal(thread, class, method).throw(thread));
            }
        }
    }
    Ok(())
}

/// What a virtual or interface call of `resolved` runs on an instance of `class`, unless it throws.
pub fn try_select(class: ClassRef, resolved: MethodRef) -> Option<MethodRef> {
    select_through(class, resolved.class(), resolved).ok()
}

/// What a virtual or interface call of `resolved` runs on an instance of `class`.
#[inline]
pub fn select(thread: &mut Thread, class: ClassRef, resolved: MethodRef) -> JavaResult<MethodRef> {
    let selected: Resolution<_> =
        select_through(class, resolved.class(), resolved).map_err(|failure| failure.refusal(thread, class, resolved));
    selected.map_err(|refusal| refusal.throw(thread))
}

/// An interface's block ends with a selector for each method of these types, which are all that a call can name.
fn selector_holders(interface: ClassRef) -> impl Iterator<Item = ClassRef> {
    interface.all_interfaces().chain(interface.superclass())
}

/// How many selectors a new interface needs.
pub(crate) fn selector_count(own_methods: usize, object: Option<ClassRef>, direct: &[ClassRef]) -> usize {
    let inherited: FxHashSet<_> = direct.iter().flat_map(|it| it.all_interfaces()).chain(object).collect();
    own_methods + inherited.iter().map(|holder| holder.methods().len()).sum::<usize>()
}

/// The one selector for calls of `method` that name `interface`.
pub fn selector(interface: ClassRef, method: MethodRef) -> Meta<Selector> {
    let before = selector_holders(interface).take_while(|&holder| holder != method.class());
    let index = before.map(|holder| holder.methods().len()).sum::<usize>() + method.slot().expect("a declared method");
    let first = interface.methods().address as usize + size_of_val(interface.methods().get());
    let address = first + index * size_of::<Selector>();
    assert!(address < (interface.address() + interface.block_size) as usize, "the interface has the method");
    // SAFETY: the word is in the interface's block, and every thread stores the same selector there.
    unsafe {
        let word = std::mem::transmute::<Selector, u64>(Selector {
            interface: interface.head_pointer(),
            method: method.head_pointer(),
        });
        AtomicU64::from_ptr(address as *mut u64).store(word, Ordering::Release);
        Meta::from_address(address as u32).unwrap_unchecked()
    }
}

fn new_table(arena: &Arena, capacity: u32) -> Meta<InterfaceTable> {
    let address = arena.bytes(size_of::<InterfaceTable>() + (capacity * ENTRY_SIZE) as usize, ENTRY_SIZE as usize);
    let table = InterfaceTable { mask: (capacity - 1) * ENTRY_SIZE, used: AtomicU32::new(0), entries: [] };
    // SAFETY: the allocation is new and large enough, and its entries are zero.
    unsafe {
        (address as usize as *mut InterfaceTable).write(table);
        Meta::from_address(address).unwrap_unchecked()
    }
}

pub(crate) fn empty_table() -> Meta<InterfaceTable> {
    // SAFETY: zeroes are a table with one free entry, and `remember` never fills more than half of a table.
    unsafe { Meta::from_address(metaspace::zeroes()).unwrap_unchecked() }
}

/// The selectors that have been called on instances of `class`.
pub(crate) fn learnt_selectors(class: ClassRef) -> impl Iterator<Item = Meta<Selector>> {
    let table = class.head.interface_table.load().expect("every class has a table");
    // SAFETY: the lower half of an entry is zero or a selector of one of the class's interfaces.
    entries(table).iter().filter_map(|entry| unsafe { Meta::from_address(entry.load(Ordering::Acquire) as u32) })
}

#[inline]
fn entries(table: Meta<InterfaceTable>) -> &'static [AtomicU64] {
    let first = table.address() as usize + offset_of!(InterfaceTable, entries);
    // SAFETY: `new_table` put this many entries there.
    unsafe { std::slice::from_raw_parts(first as *const AtomicU64, (table.mask / ENTRY_SIZE) as usize + 1) }
}

/// The entry that holds `selector`, or else the free one where it would go, and how many came before it.
#[inline]
fn probe(table: Meta<InterfaceTable>, selector: u32) -> (&'static AtomicU64, u64, u32) {
    let entries = entries(table);
    let mut distance = 0;
    loop {
        let entry = &entries[(((selector + distance * ENTRY_SIZE) & table.mask) / ENTRY_SIZE) as usize];
        let word = entry.load(Ordering::Acquire);
        if word == 0 || word as u32 == selector {
            return (entry, word, distance);
        }
        distance += 1;
    }
}

fn remember(class: ClassRef, selector: u32, method: MethodRef) {
    let _changing = CHANGING.lock();
    let old = class.head.interface_table.load().expect("every class has a table");
    let (place, found, distance) = probe(old, selector);
    if found != 0 {
        return;
    }
    let word = u64::from(selector) | u64::from(method.address()) << 32;
    let (used, capacity) = (old.used.load(Ordering::Relaxed) + 1, entries(old).len() as u32);
    if used * 2 <= capacity && (distance == 0 || capacity >= used * MAX_SPARSENESS) {
        place.store(word, Ordering::Release);
        return old.used.store(used, Ordering::Relaxed);
    }
    let words: Vec<u64> =
        entries(old).iter().map(|it| it.load(Ordering::Relaxed)).filter(|&it| it != 0).chain([word]).collect();
    let collisions = |capacity: u32| {
        let mut homes: Vec<_> = words.iter().map(|&word| word as u32 / ENTRY_SIZE % capacity).collect();
        homes.sort_unstable();
        homes.windows(2).any(|pair| pair[0] == pair[1])
    };
    let mut capacity = (capacity * 2).max(FIRST_CAPACITY);
    while capacity < used * MAX_SPARSENESS && collisions(capacity) {
        capacity *= 2;
    }
    // The old table stays in the arena, since other threads may be reading it.
    let table = new_table(class.arena(), capacity);
    words.iter().for_each(|&word| probe(table, word as u32).0.store(word, Ordering::Relaxed));
    table.used.store(used, Ordering::Relaxed);
    class.head.interface_table.store(Some(table));
}

thread_local! {
    /// The selector for which this thread was last given [`FAILED_SELECTION`].
    static FAILED_SELECTOR: Cell<Option<Meta<Selector>>> = const { Cell::new(None) };
}

/// An abstract method that stands for every failed selection.
static FAILED_SELECTION: LazyLock<MethodRef> = LazyLock::new(|| {
    let object = known::OBJECT.get();
    let method = object.arena().put(Method::new(object, MethodAccess::ABSTRACT, b"failedSelection", b"()V"));
    hooks::executor().link_polymorphic(method);
    method
});

/// `LeafCall::SelectInterfaceMethod`
pub extern "C" fn select_interface_method(class: ClassRef, selector: Meta<Selector>) -> MethodRef {
    let table = class.head.interface_table.load().expect("every class has a table");
    let (_, word, _) = probe(table, selector.address());
    if word != 0 {
        // SAFETY: the upper half of an entry is a method of the class or of a supertype.
        return unsafe { Method::at((word >> 32) as u32) };
    }
    match select_through(class, Class::from_head(selector.interface), Method::from_head(selector.method)) {
        Ok(method) => {
            remember(class, selector.address(), method);
            method
        }
        Err(_) => {
            FAILED_SELECTOR.set(Some(selector));
            *FAILED_SELECTION
        }
    }
}

/// Throws the error of a call that reached the abstract `method` on an instance of `class`.
pub(crate) fn throw_for_abstract(thread: &mut Thread, method: MethodRef, class: ClassRef) -> Thrown {
    let (failure, resolved) = match FAILED_SELECTOR.take().filter(|_| method == *FAILED_SELECTION) {
        Some(selector) => {
            let resolved = Method::from_head(selector.method);
            (select_through(class, Class::from_head(selector.interface), resolved).err(), resolved)
        }
        None => (None, method),
    };
    failure.unwrap_or(Failure::Abstract(None)).refusal(thread, class, resolved).throw(thread)
}
