//! Signature-polymorphic methods (JVMS 2.9.3).

use std::sync::LazyLock;

use merapi_classfile::{ConstantPool, Kind, MethodAccess, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::loading::archive::{self, Placement};
use crate::metadata::metaspace;
use crate::{ClassRef, Method, MethodRef, hooks, known};

/// The methods made for `invokeBasic` and `linkTo*`, by declaration and erased descriptor.
type Instances = FxHashMap<(MethodRef, Vec<u8>), MethodRef>;

static INSTANCES: LazyLock<Mutex<Instances>> = LazyLock::new(Mutex::default);

fn is_declaration(method: &Method) -> bool {
    method.access().contains(MethodAccess::NATIVE | MethodAccess::VARARGS)
        && method.descriptor().starts_with(b"([Ljava/lang/Object;)")
}

fn declares_any(class: ClassRef) -> bool {
    known::METHOD_HANDLE.is(class) || known::VAR_HANDLE.is(class)
}

/// Whether resolving the pool's method at `index` may make a method for its descriptor.
pub(crate) fn may_make_instance(pool: ConstantPool<'_>, index: u16) -> bool {
    let member = pool.member_ref(index);
    pool.class_name(member.class_index).starts_with(b"java/lang/invoke/")
        && (member.name == b"invokeBasic" || member.name.starts_with(b"linkTo"))
}

/// Whether calls of `method` are linked by the library, to an adapter with an appendix.
pub(super) fn needs_adapter(method: MethodRef) -> bool {
    is_declaration(&method) && declares_any(method.class())
}

/// The signature-polymorphic method that `class` has under `name`.
pub(super) fn look_up(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<MethodRef> {
    if !class.loader().is_boot() || !class.name().starts_with(b"java/lang/invoke/") {
        return None;
    }
    // Subclasses of `VarHandle` have ordinary methods that are named after its access modes.
    let holder =
        class.ancestry().find(|&class| declares_any(class) || class.declared_method(name, descriptor).is_some());
    let holder = holder.filter(|&holder| declares_any(holder))?;
    let declaration = holder.methods().pointers().find(|method| method.name() == name && is_declaration(method))?;
    let is_primitive_operation = matches!(
        declaration.intrinsic(),
        Some(
            Intrinsic::InvokeBasic
                | Intrinsic::LinkToStatic
                | Intrinsic::LinkToSpecial
                | Intrinsic::LinkToVirtual
                | Intrinsic::LinkToInterface
        )
    );
    Some(if is_primitive_operation || name == b"linkToNative" {
        instance(declaration, descriptor)
    } else {
        declaration
    })
}

fn erase(descriptor: &[u8]) -> Vec<u8> {
    let mut erased = vec![b'('];
    let push = |erased: &mut Vec<u8>, kind: Kind| match kind {
        Kind::Reference => erased.extend(b"Ljava/lang/Object;"),
        _ => erased.push(kind.widened().letter()),
    };
    let signature = MethodDescriptor::new(descriptor);
    signature.parameter_kinds().for_each(|kind| push(&mut erased, kind));
    erased.push(b')');
    push(&mut erased, signature.return_kind());
    erased
}

fn instance(declaration: MethodRef, descriptor: &[u8]) -> MethodRef {
    *INSTANCES.lock().entry((declaration, erase(descriptor))).or_insert_with_key(|(_, erased)| {
        let class = declaration.class();
        let access = declaration.access().difference(MethodAccess::VARARGS) | MethodAccess::SYNTHETIC;
        let mut method = Method::new(class, access, declaration.name(), class.arena().copy(erased).get());
        method.head.intrinsic = declaration.intrinsic();
        let key = merapi_store::key_of((declaration.address(), erased));
        let (address, _) = archive::allocate(class.arena(), key, size_of::<Method>());
        // SAFETY: the block is new, and made for the method.
        let method = unsafe { metaspace::write_all(address, [method].into_iter()) }.at(0);
        if let Some(archive) = archive::get() {
            archive.placed(key, Placement { address, size: size_of::<Method>() as u32, supertype_place: 0 });
        }
        hooks::executor().link_polymorphic(method);
        method
    })
}
