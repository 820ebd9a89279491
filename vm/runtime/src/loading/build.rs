//! Writing a class's metadata.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use merapi_classfile::{Attributes, ClassAccess, ClassFile, ConstantPool, Kind, MethodAccess, opcode};
use merapi_layout::class::{ClassHead, NOT_ALLOCATABLE, Selector, Shape, VTABLE_OFFSET, state};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::meta::{AtomicMeta, MetaSlice};
use merapi_layout::object::{REFERENCE_SIZE, align_object_size, header};
use merapi_store::Key;
use smallvec::SmallVec;

use super::modules::Package;
use super::{archive, field_layout, supertypes, vtable};
use crate::linking::selection;
use crate::metadata::metaspace::{self, Arena};
use crate::metadata::{ClassFlags, Name, Version, signature_hash};
use crate::mirror::STATICS_OFFSET;
use crate::{Class, ClassRef, Field, Method, MethodRef, known};

/// What is settled about a class before its metadata is written.
pub(super) struct Blueprint<'a> {
    pub(super) name: &'a [u8],
    pub(super) arena: &'static Arena,
    pub(super) package: &'static Package,
    pub(super) superclass: Option<ClassRef>,
    pub(super) interfaces: &'a [ClassRef],
    pub(super) flags: ClassFlags,
    /// The hash of whatever else decides the class's metadata: its file, or for an array its component.
    pub(super) content: Key,
}

impl Blueprint<'_> {
    fn key(&self) -> Key {
        let loader = self.package.loader();
        // Overriding and protected access depend on which ancestors share the class's package.
        let ancestors = self.superclass.iter().flat_map(|class| class.ancestry());
        let kinship = ancestors.map(|class| class.address() | u32::from(std::ptr::eq(class.package(), self.package)));
        let supertypes: SmallVec<u32, 16> = kinship.chain(self.interfaces.iter().map(|it| it.address())).collect();
        let role = [loader.is_boot(), loader.is_privileged(), loader.is_built_in()];
        merapi_store::key_of((
            self.content,
            self.name,
            self.flags.difference(ClassFlags::AHEAD_OF_LOADER).bits(),
            role,
            supertypes.as_slice(),
        ))
    }
}

/// A class whose place is allocated but not yet written. Its pointer must not be followed until it is finished.
pub(super) struct Draft {
    pub(super) pointer: ClassRef,
    pub(super) class: Class,
    methods_address: u32,
    /// The supertype place that the class had when it last lay here.
    supertype_place: Option<usize>,
}

impl Draft {
    /// A class with no members or supertype tables.
    pub(super) fn new(blueprint: &Blueprint<'_>, vtable_length: u32, methods: usize, selectors: usize) -> Self {
        let &Blueprint { name, arena, package, superclass, interfaces, flags, .. } = blueprint;
        let table_end = VTABLE_OFFSET as usize + vtable_length as usize * size_of::<MethodRef>();
        let methods_offset = table_end.next_multiple_of(align_of::<Method>());
        let size = methods_offset + methods * size_of::<Method>() + selectors * size_of::<Selector>();
        let key = archive::get().map_or(0, |_| blueprint.key());
        let (address, supertype_place) = archive::allocate(arena, key, size);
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
            block_size: size as u32,
            key: bytemuck::cast(key),
            failures: AtomicU32::new(0),
            access: ClassAccess::empty(),
            flags,
            primitive: None,
            is_entered: AtomicBool::new(false),
            is_admitted: AtomicBool::new(false),
            unloading: AtomicBool::new(false),
        };
        // SAFETY: the memory is the class's, and `finish` writes it before the pointer is followed.
        let pointer = unsafe { Class::at(address) };
        Self { pointer, class, methods_address: address + methods_offset as u32, supertype_place }
    }

    /// `parent` is the supertype on the primary chain, and `others` are the other direct supertypes. Only a type that
    /// `has_chain` can have a primary place, as an interface cannot.
    pub(super) fn add_supertypes(&mut self, has_chain: bool, parent: Option<ClassRef>, others: &[ClassRef]) {
        // SAFETY: a class starts with its head.
        let own = unsafe { self.pointer.cast() };
        supertypes::fill(&mut self.class, own, self.supertype_place, has_chain, parent, others);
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
    let count_selectors = || selection::selector_count(file.methods.len(), blueprint.superclass, blueprint.interfaces);
    let selectors = if file.access.is_interface() { count_selectors() } else { 0 };
    let mut draft = Draft::new(blueprint, plan.length, file.methods.len(), selectors);
    let class = &mut draft.class;
    class.version.store(Some(arena.put(Version::new(draft.pointer, arena, file, lasting))));
    class.access = file.access;
    class.method_hashes = arena.copy(&hashes);
    add_methods(&mut draft, file, &plan);
    add_fields(&mut draft, file);
    draft.add_supertypes(!file.access.is_interface(), blueprint.superclass, blueprint.interfaces);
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
    // SAFETY: the class's block has room for its methods there.
    class.methods = unsafe { metaspace::write_all(draft.methods_address, methods) };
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
    let is_contended = |attributes: Attributes<'_>| {
        is_boot && attributes.annotation_types(pool).any(|name| name == b"Ljdk/internal/vm/annotation/Contended;")
    };
    let padding = if is_contended(file.attributes) { field_layout::CONTENDED_PADDING } else { 0 };
    let start = class.superclass.map_or(header::SIZE, |superclass| superclass.fields_end).max(hidden_end) + padding;

    let kinds: Vec<_> = file.fields.iter().map(|field| Kind::of(field.descriptor(pool))).collect();
    let layout = field_layout::lay_out(
        &file.fields,
        &kinds,
        |index| is_contended(file.fields[index].attributes),
        start,
        STATICS_OFFSET,
    );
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
