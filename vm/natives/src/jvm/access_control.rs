//! The contexts that `AccessController` checks permissions against.

use std::ops::ControlFlow;

use merapi_runtime::frames::Frame;
use merapi_runtime::{ClassRef, Handle, JavaResult, MethodRef, Reference, Thread, known, mirror, objects};
use smallvec::SmallVec;

use super::classes;
use crate::entry::{Native, Unused};

known! {
    CONTROLLER = "java/security/AccessController" {}
    DOMAIN = "java/security/ProtectionDomain" {}
    CONTEXT = "java/security/AccessControlContext" {
        DOMAINS: Reference = "context",
        PRIVILEGED_CONTEXT: Reference = "privilegedContext",
        IS_PRIVILEGED: u8 = "isPrivileged",
        IS_AUTHORIZED: u8 = "isAuthorized",
    }
    THREAD = "java/lang/Thread" { INHERITED_CONTEXT: Reference = "inheritedAccessControlContext" }
}

pub(super) const NATIVES: &[Native] = natives![
    "getStackAccessControlContext" => JVM_GetStackAccessControlContext,
    "getInheritedAccessControlContext" => JVM_GetInheritedAccessControlContext,
    "ensureMaterializedForStackWalk" => keep_alive,
];

/// Being an argument is enough.
extern "C" fn keep_alive() {}

/// The parameters of `executePrivileged`, which it keeps alive for this walk.
const CONTEXT_PARAMETER: u16 = 1;
const CALLER_PARAMETER: u16 = 2;

fn is_privileged_call(method: MethodRef) -> bool {
    method.name() == b"executePrivileged" && CONTROLLER.is(method.class())
}

fn parameter(thread: &Thread, frame: &Frame, index: u16) -> Option<Handle> {
    let slot = frame.format().local_slot(frame, index).expect("executePrivileged is never optimised");
    // SAFETY: the parameter is a live reference in one of this thread's frames, so the collector keeps it current.
    unsafe { thread.handle_address(*slot as u64) }
}

exports! {
    /// Null stands for privileged code of the system.
    pub(super) fn JVM_GetStackAccessControlContext(thread, _controller: Unused) -> JavaResult<Option<Handle>> {
        let mut domains = SmallVec::<Handle, 8>::new();
        let mut previous = None;
        let mut add = |class: ClassRef| {
            if previous.replace(class) != Some(class) && !class.loader().is_boot() {
                let domain = classes::protection_domain(thread, class);
                domains.extend(domain.filter(|domain| !domains.iter().any(|known| known.is_same(*domain))));
            }
        };
        let mut is_privileged = false;
        // The walk also ends with a virtual thread's own frames.
        let last = thread.frames().find(|frame| {
            let walk = frame.format().visit_activations(frame, &mut |activation| {
                add(activation.method.class());
                is_privileged = is_privileged_call(activation.method);
                if is_privileged { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            walk.is_break()
        });
        let privileged = last.filter(|_| is_privileged);
        let privileged_context = privileged.and_then(|frame| parameter(thread, &frame, CONTEXT_PARAMETER));
        if let Some(caller) = privileged.and_then(|frame| parameter(thread, &frame, CALLER_PARAMETER)) {
            add(mirror::class_of(caller));
        }
        if domains.is_empty() && privileged.is_some() && privileged_context.is_none() {
            return Ok(None);
        }
        let class = CONTEXT.load(thread)?;
        let context = objects::new_instance(thread, class)?;
        if !domains.is_empty() {
            context.set_reference(&DOMAINS, objects::array_mapped(thread, DOMAIN.get(), domains, |_, it| Ok(Some(it)))?);
        }
        context.set_reference(&PRIVILEGED_CONTEXT, privileged_context);
        context.write(&IS_PRIVILEGED, privileged.is_some().into());
        context.write(&IS_AUTHORIZED, 1);
        Ok(Some(context))
    }

    pub(super) fn JVM_GetInheritedAccessControlContext(thread, _controller: Unused) -> Option<Handle> {
        thread.current_object()?.reference(thread, &INHERITED_CONTEXT)
    }
}
