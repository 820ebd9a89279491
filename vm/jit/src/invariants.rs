//! What optimised code relies on that can stop being true, and discarding the code when it does.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use merapi_layout::object::RootSlot;
use merapi_runtime::hooks::Listener;
use merapi_runtime::linking::{hierarchy, selection};
use merapi_runtime::safepoint::{Stopped, stop_the_world};
use merapi_runtime::{ClassRef, Handle, MethodRef, Thread};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::code::Code;
use crate::counters::{History, increment};
use crate::registry::{REGISTRY, Registry};
use crate::{frames, queue, report, sweeper};

/// How many subtypes are looked at for the only concrete one.
const MAX_SUBTYPES: usize = 16;

/// Something that is true of all linked subtypes of some class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Invariant {
    OnlyConcrete(ClassRef),
    OnlyTarget {
        resolved: MethodRef,
        target: MethodRef,
    },
    NoFinalizer,
    /// This one is about the class alone, and is recorded only once redefinition is expected.
    NotRedefined,
}

pub(crate) fn only_concrete_subtype(class: ClassRef) -> Option<ClassRef> {
    match hierarchy::concrete_subtypes(class, MAX_SUBTYPES)?[..] {
        [only] => Some(only),
        _ => None,
    }
}

impl Invariant {
    fn survives(self, subtype: ClassRef) -> bool {
        let has_no_instances = subtype.access().is_abstract();
        match self {
            Self::OnlyConcrete(only) => has_no_instances || subtype == only,
            Self::OnlyTarget { resolved, target } => {
                has_no_instances || selection::try_select(subtype, resolved) == Some(target)
            }
            Self::NoFinalizer => !subtype.head.has_finalizer,
            Self::NotRedefined => true,
        }
    }

    pub fn classes(self) -> impl Iterator<Item = ClassRef> {
        let named = match self {
            Self::OnlyConcrete(only) => [Some(only), None],
            Self::OnlyTarget { resolved, target } => [Some(resolved.class()), Some(target.class())],
            Self::NoFinalizer | Self::NotRedefined => [None, None],
        };
        named.into_iter().flatten()
    }
}

type Dependents = Vec<Arc<Code>>;

/// Which code relies on what.
pub(crate) struct Reliances {
    by_class: FxHashMap<ClassRef, FxHashMap<Invariant, Dependents>>,
    /// By the call site's identity hash. The code owns the slot that holds the site.
    by_call_site: FxHashMap<u32, Vec<(RootSlot, Arc<Code>)>>,
    finalizable: Vec<ClassRef>,
}

impl Reliances {
    pub const fn new() -> Self {
        Self {
            by_class: FxHashMap::with_hasher(FxBuildHasher),
            by_call_site: FxHashMap::with_hasher(FxBuildHasher),
            finalizable: Vec::new(),
        }
    }

    pub fn holds(&self, class: ClassRef, invariant: Invariant) -> bool {
        match invariant {
            Invariant::OnlyConcrete(only) => only_concrete_subtype(class) == Some(only),
            Invariant::OnlyTarget { resolved, target } => hierarchy::sole_target(class, resolved) == Some(target),
            // Redefinition waits for compilations.
            Invariant::NotRedefined => true,
            Invariant::NoFinalizer => {
                !class.head.has_finalizer && !self.finalizable.iter().any(|it| it.is_subtype_of(class))
            }
        }
    }

    pub fn rely_on(&mut self, class: ClassRef, invariant: Invariant, code: &Arc<Code>) {
        self.by_class.entry(class).or_default().entry(invariant).or_default().push(code.clone());
    }

    pub fn rely_on_call_site(&mut self, identity_hash: u32, call_site: RootSlot, code: &Arc<Code>) {
        self.by_call_site.entry(identity_hash).or_default().push((call_site, code.clone()));
    }

    pub fn retain(&mut self, keep: impl Fn(&Code) -> bool) {
        self.by_class.retain(|_, invariants| {
            invariants.retain(|_, dependents| {
                dependents.retain(|code| keep(code));
                !dependents.is_empty()
            });
            !invariants.is_empty()
        });
        self.by_call_site.retain(|_, dependents| {
            dependents.retain(|(_, code)| keep(code));
            !dependents.is_empty()
        });
    }

    pub fn forget_unloading(&mut self) {
        self.finalizable.retain(|class| !class.is_unloading());
    }

    fn broken_by(&self, class: ClassRef) -> Dependents {
        let invariants = class.ancestry().chain(class.all_interfaces()).filter_map(|above| self.by_class.get(&above));
        invariants
            .flatten()
            .filter(|(invariant, _)| !invariant.survives(class))
            .flat_map(|(_, code)| code)
            .cloned()
            .collect()
    }

    fn on_call_site(&self, call_site: Handle) -> Dependents {
        let object = call_site.raw();
        let dependents = self.by_call_site.get(&object.hash_word().load(Relaxed)).into_iter().flatten();
        dependents.filter(|(slot, _)| slot.object() == Some(object)).map(|(_, code)| code.clone()).collect()
    }
}

/// Makes sure that no thread runs another instruction of the code that `broken` lists. It is asked again once the
/// world has stopped, since code may be freed until then.
fn invalidate(thread: &mut Thread, broken: impl Fn(&Reliances) -> Dependents, discarded: fn(&History)) {
    if broken(&REGISTRY.lock().reliances).is_empty() {
        return;
    }
    stop_the_world(thread, |stopped| {
        let mut registry = REGISTRY.lock();
        let invalid = broken(&registry.reliances);
        let is_invalid = |code: &Code| invalid.iter().any(|other| other.id == code.id);
        for code in invalid.iter().filter(|code| registry.discard(code.label)) {
            report::invalidated();
            discarded(History::of(code.body));
        }
        abandon(stopped, &mut registry, is_invalid);
    });
}

/// For a debugger, of whose events optimised code reports none.
pub(crate) fn discard_optimized_code(stopped: &Stopped) {
    discard_all(stopped, &mut REGISTRY.lock(), |code| code.optimized.is_some());
}

fn discard_all(stopped: &Stopped, registry: &mut Registry, is_invalid: impl Fn(&Code) -> bool + Copy) {
    let invalid: Vec<_> = registry.all_current().filter(|code| is_invalid(code)).map(|code| code.label).collect();
    invalid.into_iter().for_each(|label| _ = registry.discard(label));
    abandon(stopped, registry, is_invalid);
}

/// Makes the frames of discarded code leave it, frozen ones too.
fn abandon(stopped: &Stopped, registry: &mut Registry, is_invalid: impl Fn(&Code) -> bool + Copy) {
    registry.reliances.retain(|code| !is_invalid(code));
    registry.invalidate_frozen_frames(is_invalid);
    frames::deoptimize_on_return(stopped, is_invalid);
}

pub(crate) struct Watcher;

impl Listener for Watcher {
    fn class_linked(&self, thread: &mut Thread, class: ClassRef) {
        if class.head.has_finalizer {
            REGISTRY.lock().reliances.finalizable.push(class);
        }
        if !class.is_interface() {
            invalidate(thread, |reliances| reliances.broken_by(class), |_| {});
        }
    }

    fn call_site_changed(&self, thread: &mut Thread, call_site: Handle) {
        invalidate(thread, |reliances| reliances.on_call_site(call_site), |history| increment(&history.relinks));
    }

    fn classes_redefined(&self, stopped: &Stopped, classes: &[ClassRef]) {
        static IS_FIRST: AtomicBool = AtomicBool::new(true);
        let (is_first, mut registry) = (IS_FIRST.swap(false, Relaxed), REGISTRY.lock());
        let relying =
            classes.iter().filter_map(|class| registry.reliances.by_class.get(class)?.get(&Invariant::NotRedefined));
        let relying: FxHashSet<_> = relying.flatten().map(|code| code.id).collect();
        let is_invalid = |code: &Code| is_first || relying.contains(&code.id) || classes.contains(&code.body.class());
        discard_all(stopped, &mut registry, is_invalid);
    }

    fn full_collection_starting(&self, stopped: &Stopped) {
        sweeper::sweep_before_collection(stopped);
    }

    fn classes_unloading(&self, _: &Stopped, classes: &[ClassRef]) {
        crate::saved::forget_unloading(classes);
        queue::forget_unloading();
        // SAFETY: the world is stopped.
        unsafe { REGISTRY.lock().forget_unloading() };
    }
}
