//! Loading `java.base`'s classes ahead of need, so that their metadata can be saved and copied back whole.
//!
//! This happens before any Java code has run and before any object exists, by the ordinary means of loading and
//! resolving. So the memory that it fills holds nothing of the run, and needs no cleaning or relocation. The classes
//! are left loaded: each is still linked and initialised when the program first needs it.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use merapi_classfile::{Instruction, InvokeKind, descriptor};
use merapi_layout::class::CLASS_ALIGNMENT;
use rustc_hash::FxHashSet;

use super::{arrays, boot_path, modules, unloading};
use crate::linking::{self, selection};
use crate::metadata::metaspace;
use crate::{BodyRef, Class, ClassRef, JavaResult, Loader, Method, Thread, hooks, known};

/// A class's name, its [`place_of`], the slots of its methods that have run, and the addresses of each interface and
/// interface method through which it has been called.
pub type Planned<'a> = (&'a [u8], (u32, u8), Vec<u16>, Vec<(u32, u32)>);

/// The class's address, and its place in its subtypes' tables.
fn place_of(class: ClassRef) -> (u32, u8) {
    (class.address(), class.head.supertype_place() as u8)
}

/// Whether the class can be preloaded, if its supertypes and component are.
pub fn is_eligible(class: ClassRef) -> bool {
    let element = class.element();
    element.is_primitive() || element.module().is(modules::java_base()) && boot_path::is_in_image(element.bytes())
}

/// What this run has used of `classes`, which include their own supertypes and components.
pub fn plan(classes: &[ClassRef]) -> Vec<Planned<'static>> {
    let members: FxHashSet<u32> = classes.iter().map(|class| class.address()).collect();
    let describe = |&class: &ClassRef| {
        let methods = (0..).zip(class.methods().get()).filter(|(_, method)| method.existing_body().is_some());
        let calls = selection::learnt_selectors(class).map(|it| (it.interface.address(), it.method.address()));
        let mut calls: Vec<_> = calls.filter(|(interface, _)| members.contains(interface)).collect();
        calls.sort_unstable();
        (class.name(), place_of(class), methods.map(|(slot, _)| slot).collect(), calls)
    };
    classes.iter().map(describe).collect()
}

/// Where the metadata of preloaded classes lies.
pub struct Preloaded {
    pub classes: Vec<ClassRef>,
    /// Their blocks of the class space, in ascending order, and last all that they have in the metaspace.
    pub memory: Vec<Range<u32>>,
}

/// Loads the classes, and prepares their methods as far as these classes allow. No class is loaded yet. `None` if
/// they are not exactly the planned ones at the planned addresses, though they are still good for this run.
pub fn preload(thread: &mut Thread, plan: &[Planned<'_>]) -> JavaResult<Option<Preloaded>> {
    let start = metaspace::data_end();
    super::load_essential_classes(thread)?;
    for &(name, ..) in plan {
        super::try_load(thread, Loader::boot(), name)?;
    }
    let classes = Loader::boot().classes();
    let loaded: FxHashSet<_> = classes.iter().map(|&class| (class.name(), place_of(class))).collect();
    if loaded.len() != plan.len() || !plan.iter().all(|&(name, place, ..)| loaded.contains(&(name, place))) {
        return Ok(None);
    }
    for (_, (address, _), slots, calls) in plan {
        // SAFETY: the classes are where they were when the plan was made, and so are their methods.
        let class = unsafe { Class::at(*address) };
        class.reflected_flags();
        slots.iter().for_each(|&slot| prepare(thread, class.methods()[usize::from(slot)].body()));
        for &(interface, method) in calls {
            // SAFETY: as above.
            let selector = unsafe { selection::selector(Class::at(interface), Method::at(method)) };
            selection::select_interface_method(class, selector);
        }
    }
    let block = |it: &ClassRef| it.address()..it.address() + it.block_size.next_multiple_of(CLASS_ALIGNMENT as u32);
    let mut blocks: Vec<_> = classes.iter().map(block).collect();
    blocks.sort_unstable_by_key(|block| block.start);
    let stretches =
        blocks.chunk_by(|below, above| below.end == above.start).map(|it| it[0].start..it[it.len() - 1].end);
    Ok(Some(Preloaded { memory: stretches.chain(std::iter::once(start..metaspace::data_end())).collect(), classes }))
}

fn prepare(thread: &Thread, body: BodyRef) {
    use Instruction::*;
    hooks::executor().prepare(body);
    body.method().annotations();
    for (bci, instruction) in body.code().instructions() {
        let is_resolved_now = match instruction {
            Invoke(InvokeKind::Dynamic, _) => false,
            // The runtime lists such methods outside the metaspace.
            Invoke(_, index) => !linking::may_make_instance(body.pool(), index),
            Ldc(_) | Ldc2(_) | New(_) | NewReferenceArray(_) | NewMultiArray(..) | CheckCast(_) | InstanceOf(_) => true,
            GetField(_) | PutField(_) | GetStatic(_) | PutStatic(_) => true,
            _ => false,
        };
        if is_resolved_now {
            linking::peek(thread, body, bci);
        }
    }
}

/// A digest of what preloading has derived, to tell whether doing it again gives the same.
pub fn fingerprint(classes: &[ClassRef]) -> merapi_store::Key {
    struct Derived(ClassRef);

    impl Hash for Derived {
        fn hash<H: Hasher>(&self, state: &mut H) {
            let (class, head) = (self.0, &self.0.head);
            (class.address(), class.key(), class.name(), class.bytes(), class.reflected_flags()).hash(state);
            (head.reference_bits, head.far_references.get(), head.instance_size, head.has_finalizer).hash(state);
            (head.supertypes, head.secondary_supertypes.get(), class.vtable(), class.statics_size).hash(state);
            class.fields().iter().for_each(|field| (field.name(), field.offset()).hash(state));
            class.version().links.iter().for_each(|link| link.load(Relaxed).hash(state));
            selection::learnt_selectors(class).for_each(|selector| selector.hash(state));
            for method in class.methods().get() {
                (method.name(), method.descriptor(), method.vtable_index(), method.head.argument_slots).hash(state);
                method.existing_body().map(|body| hooks::executor().prepare(body)).hash(state);
            }
        }
    }

    merapi_store::key_of(classes.iter().map(|&class| merapi_store::key_of(Derived(class))).collect::<Vec<_>>())
}

/// Makes the boot loader own the classes at these addresses. No class is loaded yet.
///
/// # Safety
/// They are the classes of a [`Preloaded`] whose memory has been copied back, from a run with the same build, JDK and
/// options, and with the JDK's image at its usual address.
pub unsafe fn adopt(addresses: &[u32]) -> Vec<ClassRef> {
    let (loader, module) = (Loader::boot(), modules::java_base());
    let adopt_one = |&address: &u32| {
        let place = address as usize as *mut Class;
        // SAFETY: the class is whole but for its two references to what the earlier run had outside the metaspace.
        unsafe {
            let (name, component) = ((*place).name.get(), (*place).head.component);
            let package = match component {
                Some(component) => Class::from_head(component).package(),
                None if (*place).primitive.is_some() => known::OBJECT.get().package(),
                None => loader.package_in(descriptor::package_of(name), || module),
            };
            (&raw mut (*place).package).write(package);
            (&raw mut (*place).arena).write(&loader.arena);
        }
        // SAFETY: now it is whole.
        let class = unsafe { Class::at(address) };
        if class.is_primitive() {
            arrays::set_primitive(class);
        } else if !class.is_array() {
            class.package().boot_source.get_or_init(|| ["jrt:/", modules::JAVA_BASE].concat());
            loader.enter_unconstrained(class);
            unloading::count_loaded(class);
        }
        class
    };
    loader.expect_classes(addresses.len());
    let classes: Vec<_> = addresses.iter().map(adopt_one).collect();
    loader.defined.lock().classes.extend(&classes);
    classes
}
