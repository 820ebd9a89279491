//! `Method.invoke` and `Constructor.newInstance`, until the library generates an accessor for them.

use merapi_runtime::{Handle, JavaResult, Thread, Thrown, Value, exceptions, invoke, known, linking, mirror, objects};
use smallvec::SmallVec;

use super::{TYPE_MISMATCH, members, unboxed_as};
use crate::jvm::illegal_argument;

known! { TARGET_EXCEPTION = "java/lang/reflect/InvocationTargetException" {} }

/// The receiver, if any, and then each argument as its parameter wants it.
fn convert(
    thread: &mut Thread,
    executable: Handle,
    receiver: Option<Handle>,
    arguments: Option<Handle>,
) -> JavaResult<SmallVec<Value, 8>> {
    let types = members::parameter_types(thread, executable);
    if types.length() != arguments.map_or(0, Handle::length) {
        return Err(illegal_argument(thread, "wrong number of arguments"));
    }
    let mut values: SmallVec<_, _> = receiver.into_iter().map(Value::from).collect();
    for index in 0..types.length() {
        let wanted = mirror::class_of(types.element(thread, index).expect("a parameter has a type"));
        values.push(match arguments.and_then(|arguments| arguments.element(thread, index)) {
            argument if wanted.is_primitive() => unboxed_as(thread, argument, wanted.kind())?,
            Some(argument) if !argument.is_instance_of(wanted) => return Err(illegal_argument(thread, TYPE_MISMATCH)),
            argument => argument.into(),
        });
    }
    Ok(values)
}

#[cold]
fn wrap(thread: &mut Thread, thrown: Thrown) -> Thrown {
    let target = thread.catch(thrown);
    let class = TARGET_EXCEPTION.load(thread);
    let wrapper =
        class.and_then(|class| invoke::construct(thread, class, "(Ljava/lang/Throwable;)V", &[target.into()]));
    wrapper.map_or_else(|thrown| thrown, |wrapper| thread.throw(wrapper))
}

exports! {
    fn JVM_InvokeMethod(
        thread,
        reflected: Handle,
        receiver: Option<Handle>,
        arguments: Option<Handle>,
    ) -> JavaResult<Option<Handle>> {
        let mut method = members::method_of(thread, reflected);
        linking::initialize(thread, method.class())?;
        let receiver = receiver.filter(|_| !method.is_static());
        if !method.is_static() {
            let receiver = receiver.ok_or_else(|| exceptions::null_pointer(thread))?;
            if !receiver.is_instance_of(method.class()) {
                return Err(illegal_argument(thread, "object is not an instance of declaring class"));
            }
            if !method.is_statically_bound() {
                method = linking::select(thread, receiver.class(), method).map_err(|thrown| wrap(thread, thrown))?;
            }
        }
        let arguments = convert(thread, reflected, receiver, arguments)?;
        let result = invoke::call(thread, method, &arguments).map_err(|thrown| wrap(thread, thrown))?;
        objects::boxed(thread, method.result_kind(), result)
    }

    fn JVM_NewInstanceFromConstructor(thread, reflected: Handle, arguments: Option<Handle>) -> JavaResult<Handle> {
        let constructor = members::method_of(thread, reflected);
        let object = objects::new_instance(thread, constructor.class())?;
        let arguments = convert(thread, reflected, Some(object), arguments)?;
        invoke::call(thread, constructor, &arguments).map_err(|thrown| wrap(thread, thrown))?;
        Ok(object)
    }
}
