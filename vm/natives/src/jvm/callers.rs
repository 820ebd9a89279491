//! Who called: the stack walks behind caller-sensitive methods.

use merapi_runtime::metadata::Annotations;
use merapi_runtime::{ClassRef, Handle, JavaResult, exceptions, objects};

exports! {
    /// The first frame is `Reflection.getCallerClass`, and the second the method that wants to know its caller.
    pub(super) fn JVM_GetCallerClass(thread) -> JavaResult<Option<ClassRef>> {
        let mut depth = 0;
        let caller = thread.find_activation(|activation| {
            let method = activation.method;
            depth += 1;
            match depth {
                1 => None,
                2 => (!method.annotations().contains(Annotations::CALLER_SENSITIVE)).then_some(Err(())),
                _ => (!method.is_skipped_by_caller_walks()).then(|| Ok(method.class())),
            }
        });
        let message = "CallerSensitive annotation expected at frame 1";
        caller.transpose().map_err(|()| exceptions::throw(thread, "java/lang/InternalError", message))
    }

    fn JVM_GetClassContext(thread) -> JavaResult<Handle> {
        let mut classes = Vec::new();
        thread.for_each_activation(|activation| {
            if activation.body.is_some() && !activation.method.is_skipped_by_caller_walks() {
                classes.push(activation.method.class());
            }
        });
        objects::class_array(thread, &classes)
    }

    fn JVM_LatestUserDefinedLoader(thread) -> Option<Handle> {
        let is_users = |class: &ClassRef| !class.loader().is_privileged() && !class.is_reflection_accessor();
        thread.find_activation(|activation| Some(activation.method.class()).filter(is_users))?.loader().object(thread)
    }
}
