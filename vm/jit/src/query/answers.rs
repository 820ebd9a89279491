//! The answers to the optimiser's questions.

use std::sync::atomic::Ordering::Relaxed;

use merapi_baseline::profile::Profile;
use merapi_classfile::{Constant as PoolConstant, Instruction, InvokeKind, Kind, descriptor};
use merapi_flags::CompileCommands;
use merapi_layout::class::Shape;
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::meta::Meta;
use merapi_optimizer::ir::{Constant, Reason};
use merapi_optimizer::vm::{
    CallLink, ClassId, ClassInfo, Dispatch, FieldInfo, FieldUse, MethodId, MethodInfo, ObjectId, Site, TypeProfile, Vm,
};
use merapi_runtime::known::{self, hidden};
use merapi_runtime::linking::{self, hierarchy, selection};
use merapi_runtime::loading::redefinition;
use merapi_runtime::loading::{self, arrays};
use merapi_runtime::metadata::Annotations;
use merapi_runtime::{Class, ClassRef, Field, Handle, Loader, MethodRef, Offset, Thread, mirror};

use super::{Query, class_at, method_at, selector_at};
use crate::counters::History;
use crate::invariants::{self, Invariant};
use crate::registry::REGISTRY;
use crate::routines;
use crate::saved::histories;
use crate::settings::command;

/// A method that has taken this many paths for the first time in optimised code will take more, so none is left out.
const NEW_PATHS_IN_METHOD: usize = 4;
/// Nor is any in a method whose code has been discarded this often, whichever inlined methods were to blame.
const DISCARDS_FOR_NEW_PATHS: u8 = 8;
/// After this many changes of target, call sites in a method no longer count as constants.
const MAX_RELINKS: u8 = 50;

fn class_id(class: ClassRef) -> ClassId {
    ClassId(class.address())
}

fn method_id(method: MethodRef) -> MethodId {
    MethodId(method.address())
}

fn profile_of(method: MethodId) -> Option<Meta<Profile>> {
    Profile::of(method_at(method).existing_body()?)
}

fn history_of(method: MethodRef) -> Option<&'static History> {
    History::existing(method.existing_body()?)
}

fn type_named(loader: &Loader, descriptor: &[u8]) -> Option<ClassId> {
    loading::peek(loader, descriptor::class_name(descriptor)?).map(class_id)
}

/// The library's classes whose speed rests on their final fields being constants.
const TRUSTED_PREFIXES: [&[u8]; 9] = [
    b"java/lang/invoke/",
    b"sun/invoke/",
    b"java/lang/ScopedValue",
    b"java/lang/foreign/",
    b"jdk/internal/foreign/",
    b"jdk/incubator/",
    b"jdk/internal/vm/vector/",
    b"jdk/internal/lang/stable/",
    b"jdk/internal/reflect/",
];

/// Whether not even reflection or the VM changes the field once it is set.
fn is_constant(field: &Field) -> bool {
    let class = field.class();
    if field.is_static() {
        return field.access().is_final()
            && !(known::SYSTEM.is(class) && matches!(field.name(), b"in" | b"out" | b"err"));
    }
    let is_trusted_class = || {
        let is_plain_value = matches!(
            class.name().strip_prefix(b"java/lang/"),
            Some(
                b"String"
                    | b"Boolean"
                    | b"Character"
                    | b"Byte"
                    | b"Short"
                    | b"Integer"
                    | b"Long"
                    | b"Float"
                    | b"Double"
            )
        );
        let is_updater = class.name().starts_with(b"java/util/concurrent/atomic/") && class.name().ends_with(b"Impl");
        is_plain_value || is_updater || TRUSTED_PREFIXES.iter().any(|prefix| class.name().starts_with(prefix))
    };
    field.access().is_final() && (class.loader().is_boot() && is_trusted_class() || field.is_trusted_final())
}

fn field_info(field: &Field) -> FieldInfo {
    FieldInfo {
        holder: class_id(field.class()),
        offset: field.offset(),
        kind: field.kind(),
        class: type_named(field.class().loader(), field.descriptor()),
        is_volatile: field.access().is_volatile(),
        is_constant: is_constant(field),
        stable_depth: if field.is_stable() {
            (descriptor::dimensions(field.descriptor()) as u8).saturating_add(1)
        } else {
            0
        },
    }
}

/// `is_dispatched` says whether the call is `invokevirtual` or the like. Other calls may share the link.
fn call_link(link: Link, is_dispatched: bool) -> CallLink {
    if is_dispatched && link.flags().contains(LinkFlags::INTERFACE_TABLE) {
        let selector = selector_at(link.target());
        let dispatch =
            Dispatch::Interface { selector: link.target(), interface: ClassId(selector.interface.address()) };
        return CallLink { method: MethodId(selector.method.address()), dispatch, appendix: None };
    }
    let is_virtual = is_dispatched && link.flags().contains(LinkFlags::VIRTUAL_TABLE);
    let dispatch = if is_virtual { Dispatch::Virtual { offset: link.operand() } } else { Dispatch::Direct };
    CallLink { method: MethodId(link.target()), dispatch, appendix: None }
}

fn member_link(member: Handle) -> Option<Link> {
    known::MEMBER_NAME
        .is(member.class())
        .then(|| Link(member.read(hidden::MEMBER_NAME_LINK)))
        .filter(|link| link.0 != 0)
}

const VIRTUAL_THREAD: &[u8] = b"java/lang/VirtualThread";

fn changes_current_thread(method: MethodRef) -> bool {
    let is_marker = |name: &[u8]| name == b"Ljdk/internal/vm/annotation/ChangesCurrentThread;";
    let class = method.class();
    class.name() == VIRTUAL_THREAD && method.attributes().annotation_types(class.pool()).any(is_marker)
}

impl Query {
    /// The link of a pool entry for `usage`. If it has none yet, some instruction that `names` it is resolved.
    fn link(
        &self,
        method: MethodRef,
        index: u16,
        usage: LinkFlags,
        names: impl Fn(Instruction<'_>) -> bool,
    ) -> Option<Link> {
        Some(method.class().link(index)).filter(|link| link.flags().contains(usage)).or_else(|| {
            let (bci, _) = method.body().code().instructions().find(|&(_, instruction)| names(instruction))?;
            self.in_vm(|thread| linking::peek(thread, method.body(), bci))
        })
    }

    fn reference(&self, object: Option<Handle>, origin: ClassRef) -> Constant {
        object.map_or(Constant::Null, |object| Constant::Object(self.intern(object, origin)))
    }

    /// # Safety
    /// `cell` is the address of a root slot.
    unsafe fn in_root_slot(thread: &Thread, cell: u32) -> Option<Handle> {
        // SAFETY: the caller's contract.
        thread.load_root(unsafe { Meta::from_address(cell) }?)
    }
}

impl Vm for Query {
    fn class(&self, class: ClassId) -> ClassInfo<'_> {
        let class = class_at(class);
        ClassInfo {
            name: class.name(),
            access: class.access(),
            superclass: class.superclass().map(class_id),
            element: class.component().map(|component| component.kind()),
            component: class.component().map(class_id),
            is_primitive: class.is_primitive(),
            is_initialized: class.is_array() || class.is_initialized(),
            has_finalizer: class.head.has_finalizer,
            is_reference: class.head.shape != Shape::Instance && known::REFERENCE.is_supertype_of(class)
                || known::REFERENCE.is(class),
            instance_size: class.head.instance_size,
        }
    }

    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        class_at(class).is_subtype_of(class_at(of))
    }

    fn boot_class(&self, name: &[u8]) -> Option<ClassId> {
        self.in_vm(|_| loading::peek(Loader::boot(), name)).map(class_id)
    }

    fn primitive_array_class(&self, element: Kind) -> ClassId {
        class_id(arrays::primitive_array(element))
    }

    fn array_class(&self, component: ClassId) -> Option<ClassId> {
        let component = class_at(component);
        let make =
            |thread: &mut Thread| arrays::array_of(thread, component).map_err(|thrown| thread.catch(thrown)).ok();
        component.array_class().or_else(|| self.in_vm(make)).map(class_id)
    }

    fn field_named(&self, class: ClassId, name: &[u8]) -> Option<FieldInfo> {
        self.in_vm(|_| class_at(class).fields().iter().find(|field| field.name() == name).map(field_info))
    }

    fn field_at(&self, class: ClassId, offset: u32) -> Option<FieldInfo> {
        self.in_vm(|_| class_at(class).instance_field_at(offset).map(|field| field_info(&field)))
    }

    fn only_concrete_subtype(&self, class: ClassId) -> Option<ClassId> {
        let class = class_at(class);
        self.in_vm(|thread| {
            let only = invariants::only_concrete_subtype(class)?;
            if !class.access().is_final() {
                self.rely_on(class, Invariant::OnlyConcrete(only));
            }
            Some(self.keep(thread, only))
        })
    }

    fn is_free_of_finalizers(&self, class: ClassId) -> bool {
        let class = class_at(class);
        let holds = self.in_vm(|_| REGISTRY.lock().reliances.holds(class, Invariant::NoFinalizer));
        if holds && !class.access().is_final() {
            self.rely_on(class, Invariant::NoFinalizer);
        }
        holds
    }

    fn method(&self, method: MethodId) -> MethodInfo<'_> {
        let method = method_at(method);
        if redefinition::is_expected() {
            self.rely_on(method.class(), Invariant::NotRedefined);
        }
        if method.has_code() && method.class().is_linked() && histories::is_pending(method.body()) {
            self.in_vm(|thread| histories::apply(thread, method.body()));
        }
        let (annotations, hint) = (method.annotations(), command(&method, CompileCommands::inline_hint));
        // The optimiser takes the current thread for a constant, which it is except in a few of VirtualThread's methods.
        let may_change_thread = self.holder.name() == VIRTUAL_THREAD;
        let is_barred = changes_current_thread(method) && !may_change_thread
            || method.needs_template_frame()
            || merapi_baseline::math::is_replaced(&method)
            || command(&method, CompileCommands::is_excluded);
        let dont_inline = is_barred || hint.map_or(annotations.contains(Annotations::DONT_INLINE), |inline| !inline);
        MethodInfo {
            holder: class_id(method.class()),
            name: method.name(),
            descriptor: method.descriptor(),
            access: method.access(),
            code: (method.has_code() && method.class().is_linked()).then(|| method.body().code()),
            pool: method.class().pool(),
            intrinsic: method.intrinsic(),
            routine: routines::of(&method),
            force_inline: !dont_inline && hint.unwrap_or(annotations.contains(Annotations::FORCE_INLINE)),
            dont_inline,
            is_lambda_form: annotations.contains(Annotations::COMPILED_LAMBDA_FORM),
            is_hidden: annotations.contains(Annotations::HIDDEN),
            is_skipped_by_caller_class: method.is_skipped_by_caller_walks(),
            compiled_size: history_of(method).map_or(0, |history| history.optimized_size.load(Relaxed)),
        }
    }

    fn signature_class(&self, method: MethodId, descriptor: &[u8]) -> Option<ClassId> {
        self.in_vm(|_| type_named(method_at(method).class().loader(), descriptor))
    }

    fn select(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        let (receiver, resolved) = (class_at(receiver), method_at(link.method));
        match link.dispatch {
            Dispatch::Direct => receiver.is_subtype_of(resolved.class()).then_some(link.method),
            Dispatch::Interface { interface, .. } if !receiver.is_subtype_of(class_at(interface)) => None,
            _ if !receiver.is_linked() => None,
            _ => self.in_vm(|_| selection::try_select(receiver, resolved)).map(method_id),
        }
    }

    fn only_target(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        let (receiver, resolved) = (class_at(receiver), method_at(link.method));
        self.in_vm(|thread| {
            let target = hierarchy::sole_target(receiver, resolved).filter(|_| receiver.is_linked())?;
            if !(target.is_statically_bound() && receiver.is_subtype_of(target.class())) {
                self.rely_on(receiver, Invariant::OnlyTarget { resolved, target });
            }
            self.keep(thread, target.class());
            Some(method_id(target))
        })
    }

    fn resolve_class(&self, method: MethodId, index: u16) -> Option<ClassId> {
        self.in_vm(|thread| linking::peek_class(thread, method_at(method).class(), index)).map(class_id)
    }

    fn resolve_constant(&self, method: MethodId, index: u16) -> Option<Constant> {
        let holder = method_at(method).class();
        match holder.pool().get(index) {
            PoolConstant::Integer(int) => return Some(Constant::Int(int)),
            PoolConstant::Long(long) => return Some(Constant::Long(long)),
            PoolConstant::Float(float) => return Some(Constant::Float(float.to_bits())),
            PoolConstant::Double(double) => return Some(Constant::Double(double.to_bits())),
            PoolConstant::Class { .. } => {
                return self.resolve_class(method, index).map(|class| Constant::Object(self.mirror(class)));
            }
            _ => {}
        }
        let names =
            |it: Instruction<'_>| matches!(it, Instruction::Ldc(other) | Instruction::Ldc2(other) if other == index);
        let cell = self.link(method_at(method), index, LinkFlags::RESOLVED, names)?.target();
        // SAFETY: a constant's link names a word that holds its value.
        let bits = || unsafe { *(cell as usize as *const u64) };
        Some(match holder.pool().loadable_kind(index)? {
            // SAFETY: for a reference, the word is a root slot.
            Kind::Reference => self.in_vm(|thread| self.reference(unsafe { Self::in_root_slot(thread, cell) }, holder)),
            Kind::Long => Constant::Long(bits() as i64),
            Kind::Double => Constant::Double(bits()),
            Kind::Float => Constant::Float(bits() as u32),
            _ => Constant::Int(bits() as i32),
        })
    }

    fn resolve_field(&self, method: MethodId, index: u16, usage: FieldUse) -> Option<FieldInfo> {
        let (flag, instruction) = match usage {
            FieldUse::GetField => (LinkFlags::GET_FIELD, Instruction::GetField(index)),
            FieldUse::PutField => (LinkFlags::PUT_FIELD, Instruction::PutField(index)),
            FieldUse::GetStatic => (LinkFlags::GET_STATIC, Instruction::GetStatic(index)),
            FieldUse::PutStatic => (LinkFlags::PUT_STATIC, Instruction::PutStatic(index)),
        };
        let link = self.link(method_at(method), index, flag, |other| other == instruction)?;
        // SAFETY: a field's link names its holder.
        let holder = unsafe { Class::at(link.target()) };
        let is_static = matches!(usage, FieldUse::GetStatic | FieldUse::PutStatic);
        let field =
            if is_static { holder.static_field_at(link.operand()) } else { holder.instance_field_at(link.operand()) }?;
        Some(self.in_vm(|_| field_info(&field)))
    }

    fn resolve_call(&self, site: Site, kind: InvokeKind, _index: u16) -> Option<CallLink> {
        let body = method_at(site.method).body();
        self.in_vm(|thread| {
            let link = linking::peek(thread, body, site.bci)?;
            if !link.flags().contains(LinkFlags::APPENDIX) {
                return Some(call_link(link, matches!(kind, InvokeKind::Virtual | InvokeKind::Interface)));
            }
            // SAFETY: the link has an appendix.
            let appendix = unsafe { Self::in_root_slot(thread, link.appendix_address()) }?;
            Some(CallLink { appendix: Some(self.intern(appendix, body.class())), ..call_link(link, false) })
        })
    }

    fn class_of(&self, object: ObjectId) -> ClassId {
        class_id(self.in_vm(|_| self.object(object).handle.class()))
    }

    fn mirror(&self, class: ClassId) -> ObjectId {
        self.in_vm(|thread| self.intern(class_at(class).mirror(thread), class_at(class)))
    }

    fn mirrored_class(&self, object: ObjectId) -> Option<ClassId> {
        let handle = self.object(object).handle;
        self.in_vm(|_| known::CLASS.is(handle.class()).then(|| class_id(mirror::class_of(handle))))
    }

    fn read(&self, object: ObjectId, offset: u32, kind: Kind) -> Constant {
        let (handle, origin) = (self.object(object).handle, self.object(object).origin);
        // SAFETY: the optimiser asks only for fields and elements that the object has.
        self.in_vm(|thread| unsafe {
            match kind {
                Kind::Reference => self.reference(handle.reference(thread, Offset::new(offset)), origin),
                Kind::Boolean => Constant::Int(handle.read::<u8>(Offset::new(offset)).into()),
                Kind::Byte => Constant::Int(handle.read::<i8>(Offset::new(offset)).into()),
                Kind::Char => Constant::Int(handle.read::<u16>(Offset::new(offset)).into()),
                Kind::Short => Constant::Int(handle.read::<i16>(Offset::new(offset)).into()),
                Kind::Int | Kind::Void => Constant::Int(handle.read(Offset::new(offset))),
                Kind::Long => Constant::Long(handle.read(Offset::new(offset))),
                Kind::Float => Constant::Float(handle.read(Offset::new(offset))),
                Kind::Double => Constant::Double(handle.read(Offset::new(offset))),
            }
        })
    }

    fn handle_target(&self, handle: ObjectId) -> Option<MethodId> {
        let handle = self.object(handle).handle;
        self.in_vm(|thread| {
            let handle = Some(handle).filter(|handle| known::METHOD_HANDLE.is_supertype_of(handle.class()))?;
            let entry =
                handle.reference(thread, &known::METHOD_HANDLE_FORM)?.reference(thread, &known::LAMBDA_FORM_ENTRY)?;
            Some(MethodId(member_link(entry)?.target()))
        })
    }

    fn member_target(&self, member: ObjectId) -> Option<CallLink> {
        self.in_vm(|_| member_link(self.object(member).handle)).map(|link| call_link(link, true))
    }

    fn call_site_target(&self, call_site: ObjectId) -> Option<ObjectId> {
        if self.history.relinks.load(Relaxed) >= MAX_RELINKS {
            return None;
        }
        let (handle, origin) = (self.object(call_site).handle, self.object(call_site).origin);
        self.in_vm(|thread| {
            let handle = Some(handle).filter(|handle| known::CALL_SITE.is_supertype_of(handle.class()))?;
            let target = self.intern(handle.reference(thread, &known::CALL_SITE_TARGET)?, origin);
            self.seen.borrow_mut().call_sites.insert((call_site, target));
            Some(target)
        })
    }

    fn branch_counts(&self, site: Site) -> [u32; 2] {
        profile_of(site.method).and_then(|profile| profile.branch(site.bci)).unwrap_or_default().into()
    }

    fn switch_counts(&self, site: Site) -> Vec<u32> {
        profile_of(site.method).map(|profile| profile.switch(site.bci).collect()).unwrap_or_default()
    }

    fn type_profile(&self, site: Site) -> TypeProfile {
        let read = |thread: &mut Thread| {
            let mut types = profile_of(site.method)?.types(site.bci)?;
            if types.is_second_outdated && types.other == 0 && !self.has_failed(site, Reason::TypeProfile) {
                types.classes.pop();
            }
            let classes = types.classes.iter().map(|&(class, count)| (self.keep(thread, class), count)).collect();
            Some(TypeProfile { classes, others: types.other, saw_null: types.null_seen })
        };
        self.in_vm(read).unwrap_or_default()
    }

    fn was_handler_entered(&self, handler: Site) -> bool {
        profile_of(handler.method).is_some_and(|profile| profile.handler_entered(handler.bci))
    }

    fn has_failed(&self, site: Site, reason: Reason) -> bool {
        let failures = || history_of(method_at(site.method)).into_iter().flat_map(|history| history.failures(reason));
        let keeps_finding_paths = || {
            failures().count() >= NEW_PATHS_IN_METHOD || self.history.discards.load(Relaxed) >= DISCARDS_FOR_NEW_PATHS
        };
        failures().any(|bci| bci == site.bci) || reason == Reason::Unreached && keeps_finding_paths()
    }
}
