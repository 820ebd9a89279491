//! Writing a class's metadata.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use merapi_classfile::{ClassAccess, ClassFile, ConstantPool, Kind, MethodAccess, opcode};
use merapi_layout::class::{ClassHead, NOT_ALLOCATABLE, Shape, VTABLE_OFFSET, state};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::meta::{AtomicMeta, MetaSlice};
use merapi_layout::object::{REFERENCE_SIZE, align_object_size, header};

use super::modules::Package;
use super::{field_layout, supertypes, vtable};
use crate::linking::selection;
use crate::metadata::metaspace::Arena;
use crate::metadata::{ClassFlags, Name, Version, signature_hash};
use crate::mirror::STATICS_OFFSET;
use crate::{Class, ClassRef, Field, Method, MethodRef, known};

/// What lies on each side of the fields of a `@Contended` class.
const CONTENDED_PADDING: u32 = 64;

/// What is settled about a class before its metadata is written.
pub(super) struct Blueprint<'a> {
    pub(super) name: &'a [u8],
    pub(super) arena: &'static Arena,
    pub(super) package: &'static Package,
    pub(super) superclass: Option<ClassRef>,
    pub(super) interfaces: &'a [ClassRef],
    pub(super) flags: ClassFlags,
}

/// A class whose place is allocated but not yet written. Its pointer must not be followed until it is finished.
pub(super) struct Draft {
    pub(super) pointer: ClassRef,
    pub(super) class: Class,
}

impl Draft {
    /// A class with no members or supertype tables.
    pub(super) fn new(blueprint: &Blueprint<'_>, vtable_length: u32) -> Self {
        let &Blueprint { name, arena, package, superclass, interfaces, flags } = blueprint;
        let address = arena.class_bytes(VTABLE_OFFSET as usize + vtable_length as usize * size_of::<MethodRef>());
        let suffix = if flags.contains(ClassFlags::HIDDEN) { format!("+{address:#018x}") } else { String::new() };
        let name = [&name[..name.len().min(usize::from(u16::MAX) - suffix.len())], suffix.as_bytes()].concat();
        let head = ClassHead {
            reference_bits: 0,
            far_references: MetaSlice::EMPTY,
            instance_size: 0,
            shape: Shape::Instance,
            element_shift: 0,
            unloadable: flags.contains(ClassFlags::WEAK) || !package.loader().is_built_in(),
            has_finalizer: false,
            allocation_size: AtomicU32::new(NOT_ALLOCATABLE),
            state: AtomicU8::new(state::LOADED),
            initializer: AtomicUsize::new(0),
            mirror: AtomicMeta::none(),
            roots: AtomicU32::new(0),
            component: None,
            array_class: AtomicMeta::none(),
            interface_table: AtomicMeta::new(Some(selection::empty_table())),
            supertype_offset: 0,
            reflected_flags: Default::default(),
            secondary_supertypes: MetaSlice::EMPTY,
            supertypes: Default::default(),
        };
        let class = Class {
            head,
            name: Name::new(arena.copy(&name).get()),
            package,
            arena,
            interfaces: arena.copy(interfaces),
            fields: MetaSlice::EMPTY,
            methods: MetaSlice::EMPTY,
            method_hashes: MetaSlice::EMPTY,
            superclass,
            version: AtomicMeta::none(),
            vtable_length,
            fields_end: 0,
            static_references: 0,
            statics_size: 0,
            nest_host: AtomicMeta::none(),
            first_subclass: AtomicMeta::none(),
            next_sibling: AtomicMeta::none(),
            implementor: AtomicMeta::none(),
            selectors: AtomicMeta::none(),
            failures: AtomicU32::new(0),
            access: ClassAccess::empty(),
            flags,
            primitive: None,
            is_entered: AtomicBool::new(false),
            unloading: AtomicBool::new(false),
        };
        // SAFETY: the memory is the class's, and `finish` writes it before the pointer is followed.
        Self { pointer: unsafe { Class::at(address) }, class }
    }

    /// Writes the class, with its superclass's virtual table and then the slots that its own methods take.
    pub(super) fn finish(self, taken_slots: &[(u32, usize)]) -> ClassRef {
        if self.class.version.load().is_none() {
            self.class.version.store(Some(self.class.arena.put(Version::empty(self.pointer))));
        }
        let (address, methods) = (self.pointer.address() as usize, self.class.methods);
        let inherited = self.class.superclass.map_or(&[][..], |class| class.vtable());
        let table = (address + VTABLE_OFFSET as usize) as *mut MethodRef;
        // SAFETY: `new` allocated the class and its whole table, which is no shorter than the superclass's.
        unsafe {
            (address as *mut Class).write(self.class);
            std::ptr::copy_nonoverlapping(inherited.as_ptr(), table, inherited.len());
            taken_slots.iter().for_each(|&(slot, index)| table.add(slot as usize).write(methods.at(index)));
        }
        self.pointer
    }
}

/// `lasting` is the file's bytes, if they need no copy. Fails with the message of an `IncompatibleClassChangeError`.
pub(super) fn from_file(
    blueprint: &Blueprint<'_>,
    file: &ClassFile<'_>,
    lasting: Option<&'static [u8]>,
) -> Result<ClassRef, String> {
    let (arena, parsed) = (blueprint.arena, file.pool());
    let hashes: Vec<_> = file.methods.iter().map(|it| signature_hash(it.name(parsed), it.descriptor(parsed))).collect();
    let plan = vtable::plan(blueprint, file, &hashes)?;
    let mut draft = Draft::new(blueprint, plan.length);
    let class = &mut draft.class;
    class.version.store(Some(arena.put(Version::new(draft.pointer, arena, file, lasting))));
    class.access = file.access;
    class.method_hashes = arena.copy(&hashes);
    add_methods(&mut draft, file, &plan);
    add_fields(&mut draft, file);
    // SAFETY: a class starts with its head.
    let own = unsafe { draft.pointer.cast() };
    supertypes::fill(
        &mut draft.class.head,
        own,
        arena,
        !file.access.is_interface(),
        blueprint.superclass,
        blueprint.interfaces,
    );
    Ok(draft.finish(&plan.taken))
}

fn add_methods(draft: &mut Draft, file: &ClassFile<'_>, plan: &vtable::Plan) {
    let class = &mut draft.class;
    let pool = class.pool();
    let intrinsics = if class.loader().is_boot() { Intrinsic::declared_by(class.name()) } else { &[] };
    let methods = file.methods.iter().zip(&plan.own_slots).map(|(parsed, &slot)| {
        let (name, descriptor) = (parsed.name(pool), parsed.descriptor(pool));
        let mut method = Method::new(draft.pointer, parsed.access, name, descriptor);
        method.attributes_offset = file.offset_of(parsed.attributes.bytes());
        method.head.intrinsic =
            intrinsics.iter().find(|known| known.0 == name && known.1 == descriptor).map(|known| known.2);
        method.set_vtable_index(slot);
        method
    });
    class.methods = class.arena.collect(methods);
    let is_default = |access: MethodAccess| !access.intersects(MethodAccess::ABSTRACT | MethodAccess::STATIC);
    let declares_defaults = file.access.is_interface() && file.methods.iter().any(|method| is_default(method.access));
    class.flags.set(ClassFlags::DECLARES_DEFAULT_METHODS, declares_defaults);
    class.head.has_finalizer = !crate::options().skips_finalizers
        && declared_finalizer(file, pool)
            .unwrap_or_else(|| class.superclass.is_some_and(|superclass| superclass.head.has_finalizer));
}

/// Whether the class's own `finalize`, if it has one, does anything.
fn declared_finalizer(file: &ClassFile<'_>, pool: ConstantPool<'_>) -> Option<bool> {
    let mut methods = file.methods.iter().filter(|method| !method.access.is_static());
    let finalize = methods.find(|method| method.name(pool) == b"finalize" && method.descriptor(pool) == b"()V")?;
    Some(finalize.code(pool).is_none_or(|code| code.bytecode() != [opcode::RETURN]))
}

fn add_fields(draft: &mut Draft, file: &ClassFile<'_>) {
    let class = &mut draft.class;
    let (pool, is_boot) = (class.pool(), class.loader().is_boot());
    let (hidden_end, hidden_references) =
        is_boot.then(|| known::hidden::of(class.name())).flatten().unwrap_or_default();
    let mut annotations = file.attributes.annotation_types(pool);
    let is_contended = is_boot && annotations.any(|name| name == b"Ljdk/internal/vm/annotation/Contended;");
    let padding = if is_contended { CONTENDED_PADDING } else { 0 };
    let start = class.superclass.map_or(header::SIZE, |superclass| superclass.fields_end).max(hidden_end) + padding;

    let kinds: Vec<_> = file.fields.iter().map(|field| Kind::of(field.descriptor(pool))).collect();
    let layout = field_layout::lay_out(&file.fields, &kinds, start, STATICS_OFFSET);
    class.fields = class.arena.collect(file.fields.iter().enumerate().map(|(index, field)| Field {
        name: Name::new(field.name(pool)),
        descriptor: Name::new(field.descriptor(pool)),
        class: draft.pointer,
        offset: layout.offsets[index],
        attributes_offset: file.offset_of(field.attributes.bytes()),
        access: field.access,
        kind: kinds[index],
    }));
    class.fields_end = layout.instance_end + padding;
    class.static_references = layout.static_references;
    class.statics_size = layout.static_end - STATICS_OFFSET;
    class.head.instance_size = align_object_size(class.fields_end as usize) as u32;

    let own = class.fields.iter().filter(|field| !field.is_static() && field.kind.is_reference()).map(Field::offset);
    let references: Vec<_> = hidden_references.iter().map(|offset| offset.get()).chain(own).collect();
    map_references(class, &references);
}

/// Tells the collector the class's shape, and where its references are.
fn map_references(class: &mut Class, own_references: &[u32]) {
    let inherited = class.superclass.map(|superclass| &superclass.get().head);
    let is_boot = class.loader().is_boot();
    let special_shape = match class.name() {
        _ if !is_boot => None,
        b"java/lang/Class" => Some(Shape::Mirror),
        b"java/lang/ref/SoftReference" => Some(Shape::SoftReference),
        b"java/lang/ref/WeakReference" => Some(Shape::WeakReference),
        b"java/lang/ref/FinalReference" => Some(Shape::FinalReference),
        b"java/lang/ref/PhantomReference" => Some(Shape::PhantomReference),
        _ => None,
    };
    let head = &mut class.head;
    head.shape = special_shape.or(inherited.map(|head| head.shape)).unwrap_or(Shape::Instance);
    head.reference_bits = inherited.map_or(0, |head| head.reference_bits);
    head.far_references = inherited.map_or(MetaSlice::EMPTY, |head| head.far_references);
    let bit = |offset: u32| 1u64.checked_shl(offset / REFERENCE_SIZE);
    head.reference_bits |= own_references.iter().filter_map(|&offset| bit(offset)).sum::<u64>();
    let far: Vec<_> = own_references.iter().copied().filter(|&offset| bit(offset).is_none()).collect();
    if !far.is_empty() {
        head.far_references = class.arena.copy(&[&head.far_references, &far[..]].concat());
    }
    match special_shape {
        Some(Shape::Mirror) => {
            assert!(head.instance_size <= STATICS_OFFSET, "java.lang.Class has outgrown its room");
            head.instance_size = STATICS_OFFSET;
        }
        Some(_) => {
            let weak = [known::REFERENT.offset(), known::REFERENCE_DISCOVERED.offset()];
            head.reference_bits &= !weak.into_iter().filter_map(bit).sum::<u64>();
        }
        None => {}
    }
}
