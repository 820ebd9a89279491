//! The native methods of `java.lang.invoke`. The library builds method handles; the VM resolves their members.

pub(crate) mod generated;
pub(crate) mod member_name;
mod resolution;

use std::sync::atomic::{Ordering, fence};

use merapi_classfile::Kind;
use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, Thread, Thrown, Value, exceptions, hooks, known, objects,
};

pub(crate) use self::resolution::descriptor_of;
use crate::entry::{Native, Unused};
use crate::jvm::object_array;
use crate::jvm::reflection::members;

pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"java/lang/invoke/MethodHandleNatives" => natives![
            "clearCallSiteContext" => do_nothing,
            "getNamedCon" => named_constant,
            "init" => init,
            "expand" => expand,
            "resolve" => resolve,
            "objectFieldOffset" => field_offset,
            "staticFieldOffset" => field_offset,
            "staticFieldBase" => static_field_base,
            "getMemberVMInfo" => member_info,
            "setCallSiteTargetNormal" => set_call_site_target,
            "setCallSiteTargetVolatile" => set_call_site_target,
        ],
        b"java/lang/invoke/MethodHandle" => {
            natives!["invoke" => reflective_invoke, "invokeExact" => reflective_invoke_exact]
        }
        _ => &[],
    }
}

fn resolved_field(thread: &mut Thread, member: Handle) -> JavaResult<FieldRef> {
    member_name::field_of(member)
        .ok_or_else(|| exceptions::throw(thread, "java/lang/InternalError", "mname not resolved"))
}

fn refuse_reflection(thread: &mut Thread, name: &str) -> Thrown {
    let message = format!("MethodHandle.{name} cannot be invoked reflectively");
    exceptions::throw(thread, "java/lang/UnsupportedOperationException", message)
}

entries! {
    /// Call sites keep nothing in their contexts.
    fn do_nothing(_) {}

    /// With assertions on, the library compares its constants with those that the VM names. Merapi names none.
    fn named_constant(_) -> i32 {
        0
    }

    /// Resolves `member` to a `Field`, `Method` or `Constructor`.
    fn init(thread, _natives: Unused, member: Handle, reflected: Handle) {
        if members::is_field(reflected) {
            member_name::set_field(thread, member, members::field_of(thread, reflected), member_name::Use::Get);
        } else {
            let method = members::method_of(thread, reflected);
            if !resolution::is_linked_by_library(method) {
                member_name::set_dispatched_method(thread, member, method.class(), method);
            }
        }
    }

    fn expand(thread, _natives: Unused, member: Handle) -> JavaResult<()> {
        member_name::expand(thread, member)
    }

    fn resolve(
        thread,
        _natives: Unused,
        member: Handle,
        caller: Option<ClassRef>,
        lookup_modes: i32,
        is_speculative: bool,
    ) -> JavaResult<Option<Handle>> {
        resolution::resolve(thread, member, caller, lookup_modes, is_speculative)
    }

    fn field_offset(thread, _natives: Unused, member: Handle) -> JavaResult<i64> {
        resolved_field(thread, member).map(|field| field.offset().into())
    }

    fn static_field_base(thread, _natives: Unused, member: Handle) -> JavaResult<ClassRef> {
        resolved_field(thread, member).map(|field| field.class())
    }

    /// For the library's assertions: a field's offset and class, or a method with an index that is negative unless
    /// its calls dispatch.
    fn member_info(thread, _natives: Unused, member: Handle) -> JavaResult<Handle> {
        let (index, target) = match member_name::field_of(member) {
            Some(field) => (field.offset().into(), field.class().mirror(thread)),
            None => (if member_name::dispatches(member) { 0 } else { -1 }, member),
        };
        let index = objects::boxed(thread, Kind::Long, Value::Long(index))?;
        object_array(thread, &[index, Some(target)])
    }

    fn set_call_site_target(thread, _natives: Unused, call_site: Handle, target: Handle) {
        call_site.set_reference(&known::CALL_SITE_TARGET, target);
        fence(Ordering::SeqCst);
        hooks::listeners().for_each(|listener| listener.call_site_changed(thread, call_site));
    }

    fn reflective_invoke(thread) -> JavaResult<Handle> {
        Err(refuse_reflection(thread, "invoke"))
    }

    fn reflective_invoke_exact(thread) -> JavaResult<Handle> {
        Err(refuse_reflection(thread, "invokeExact"))
    }
}
