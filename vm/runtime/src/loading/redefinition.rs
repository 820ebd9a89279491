//! Giving loaded classes new code, for agents. Everything but code, constants and descriptive attributes must stay as
//! it is, so classes, methods and fields keep their identity. Frames that are running old code finish it.

use std::sync::atomic::{AtomicBool, Ordering};

use merapi_classfile::{Checks, ClassFile, ConstantPool, Indices};
use parking_lot::{RwLock, RwLockReadGuard};

use super::define;
use crate::linking::verification;
use crate::metadata::Version;
use crate::{ClassRef, Thread, Thrown, exceptions, hooks, known, linking, safepoint};

known! { MIRROR = "java/lang/Class" { REDEFINITIONS: i32 = "classRedefinedCount" } }

/// Why nothing was redefined.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Refusal {
    Unmodifiable,
    Malformed,
    UnsupportedVersion,
    OtherName,
    Unverifiable,
    OutOfMemory,
    HierarchyChanged,
    ModifiersChanged,
    /// The nest, the record components or the permitted subclasses differ.
    AttributeChanged,
    FieldsChanged,
    MethodAdded,
    MethodDeleted,
    MethodModifiersChanged,
}

static IS_EXPECTED: AtomicBool = AtomicBool::new(false);

/// Says that some agent has become able to redefine classes.
pub fn expect() {
    IS_EXPECTED.store(true, Ordering::Release);
}

/// Until this is true, compilers need not record whose code they inline. All that they made by then is discarded.
#[inline]
pub fn is_expected() -> bool {
    IS_EXPECTED.load(Ordering::Acquire)
}

static VERSIONS: RwLock<()> = RwLock::new(());

/// Keeps every class's version as it is, for a thread that reads them while it is blocked. It must run no Java code.
pub fn postpone(thread: &mut Thread) -> RwLockReadGuard<'static, ()> {
    VERSIONS.try_read().unwrap_or_else(|| thread.blocked(|| VERSIONS.read()))
}

pub fn is_modifiable(class: ClassRef) -> bool {
    !class.is_primitive() && !class.is_array() && !class.is_hidden()
}

/// Redefines all of the classes, or none.
pub fn redefine(thread: &mut Thread, definitions: &[(ClassRef, &[u8])]) -> Result<(), Refusal> {
    let checked = definitions.iter().map(|&(class, bytes)| Ok((class, check(thread, class, bytes)?)));
    let checked = checked.collect::<Result<Vec<_>, _>>()?;
    let classes: Vec<_> = definitions.iter().map(|&(class, _)| class).collect();
    let mirrors: Vec<_> = with_subtypes(&classes).into_iter().map(|class| class.mirror(thread)).collect();
    let _exclusive = thread.blocked(|| VERSIONS.write());
    safepoint::stop_the_world(thread, |stopped| {
        for (class, (file, member_attributes)) in checked {
            let mut version = Version::new(class, class.arena(), &file, None);
            version.member_attributes = class.arena().copy(&member_attributes);
            class.version.store(Some(class.arena().put(version)));
            for method in class.methods().pointers().filter(|method| method.has_code()) {
                method.head.body.store(None);
                hooks::executor().relink(method);
            }
        }
        // This makes the library drop what it has cached of each class's members and annotations.
        mirrors.iter().for_each(|mirror| mirror.write(&REDEFINITIONS, mirror.read(&REDEFINITIONS) + 1));
        hooks::listeners().for_each(|listener| listener.classes_redefined(stopped, &classes));
    });
    Ok(())
}

fn with_subtypes(classes: &[ClassRef]) -> Vec<ClassRef> {
    let all = crate::Loader::all().into_iter().flat_map(crate::Loader::classes);
    all.filter(|class| classes.iter().any(|&redefined| class.is_subtype_of(redefined))).collect()
}

/// The parsed file, and where it has the attributes of the class's members.
fn check<'b>(thread: &mut Thread, class: ClassRef, bytes: &'b [u8]) -> Result<(ClassFile<'b>, Vec<u32>), Refusal> {
    require(is_modifiable(class), Refusal::Unmodifiable)?;
    let file = ClassFile::parse(bytes, define::full_checks()).map_err(|error| match error.exception() {
        "java/lang/UnsupportedClassVersionError" => Refusal::UnsupportedVersion,
        _ => Refusal::Malformed,
    })?;
    require(file.name() == class.name(), Refusal::OtherName)?;
    linking::link(thread, class).map_err(|thrown| refusal_for(thread, thrown))?;
    let old = ClassFile::parse(class.bytes(), Checks::Trusted).expect("the class was parsed when it was defined");
    compare_outlines(&old, &file)?;
    let offsets = match_members(class, &file)?;
    verification::verify_file(thread, class, &file).map_err(|thrown| refusal_for(thread, thrown))?;
    Ok((file, offsets))
}

fn require(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    holds.ok_or(refusal)
}

fn refusal_for(thread: &Thread, thrown: Thrown) -> Refusal {
    let is_exhausted = exceptions::VIRTUAL_MACHINE_ERROR.is_supertype_of(thread.catch(thrown).class());
    if is_exhausted { Refusal::OutOfMemory } else { Refusal::Unverifiable }
}

fn names<'p>(pool: ConstantPool<'p>, indices: Indices<'_>) -> Vec<&'p [u8]> {
    indices.filter_map(|index| pool.try_class_name(index)).collect()
}

/// The nest host, the nest members, the permitted subclasses and the record components.
fn relations<'f>(file: &'f ClassFile<'_>) -> [Vec<&'f [u8]>; 4] {
    let (pool, attributes) = (file.pool(), file.attributes);
    let sorted = |indices| {
        let mut names = names(pool, indices);
        names.sort_unstable();
        names
    };
    let components = attributes.record(pool).into_iter().flatten().flat_map(|it| [it.name_index, it.descriptor_index]);
    [
        attributes.nest_host(pool).and_then(|index| pool.try_class_name(index)).into_iter().collect(),
        sorted(attributes.nest_members(pool)),
        sorted(attributes.permitted_subclasses(pool).unwrap_or_default()),
        components.filter_map(|index| pool.try_utf8(index)).collect(),
    ]
}

fn compare_outlines(old: &ClassFile<'_>, new: &ClassFile<'_>) -> Result<(), Refusal> {
    let has_same_interfaces = names(old.pool(), old.interfaces()) == names(new.pool(), new.interfaces());
    require(old.super_name() == new.super_name() && has_same_interfaces, Refusal::HierarchyChanged)?;
    require(old.access == new.access, Refusal::ModifiersChanged)?;
    require(relations(old) == relations(new), Refusal::AttributeChanged)
}

/// Fields must keep their order. Methods may be in any.
fn match_members(class: ClassRef, file: &ClassFile<'_>) -> Result<Vec<u32>, Refusal> {
    let (pool, field_count) = (file.pool(), class.fields().len());
    let old_fields = class.fields().get().iter().map(|field| (field.name(), field.descriptor(), field.access()));
    let new_fields = file.fields.iter().map(|field| (field.name(pool), field.descriptor(pool), field.access));
    require(old_fields.eq(new_fields), Refusal::FieldsChanged)?;
    let mut offsets: Vec<_> = file.fields.iter().map(|field| file.offset_of(field.attributes.bytes())).collect();
    offsets.resize(field_count + class.methods().len(), 0);
    for new in &file.methods {
        let old = class.declared_method(new.name(pool), new.descriptor(pool)).ok_or(Refusal::MethodAdded)?;
        require(old.access() == new.access, Refusal::MethodModifiersChanged)?;
        offsets[field_count + old.slot().expect("the method is declared")] = file.offset_of(new.attributes.bytes());
    }
    require(!offsets.contains(&0), Refusal::MethodDeleted).map(|()| offsets)
}
