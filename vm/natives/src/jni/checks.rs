//! `-Xcheck:jni`: a second function table, whose functions look for mistakes before they go on to the real ones.

use std::sync::LazyLock;

use merapi_classfile::Kind;
use merapi_flags::log;
use merapi_heap::roots;
use merapi_layout::address_map::ROOT_TABLE;
use merapi_layout::meta::Meta;
use merapi_runtime::{ClassRef, Field, FieldRef, Handle, JavaThread, Method, MethodRef, Thread, gc, known, mirror};

use super::errors::{print_stack, stop};
use super::{abi, table};
use crate::entry::JniRef;

const NULL_OBJECT: &str = "Null object passed to JNI";
const BAD_REFERENCE: &str = "Bad global or local ref passed to JNI";
const KINDS: [(&str, Kind); 10] = [
    ("Boolean", Kind::Boolean),
    ("Byte", Kind::Byte),
    ("Char", Kind::Char),
    ("Short", Kind::Short),
    ("Int", Kind::Int),
    ("Long", Kind::Long),
    ("Float", Kind::Float),
    ("Double", Kind::Double),
    ("Object", Kind::Reference),
    ("Void", Kind::Void),
];

/// What a parameter must be.
#[derive(Clone, Copy)]
enum Rule {
    Anything,
    /// Null, or a reference that has not been deleted.
    Reference,
    /// Null, or a reference of this kind.
    Deletable(usize, &'static str),
    Object,
    Class,
    Throwable,
    ThrowableClass,
    Text,
    /// Of this kind of element, or of any.
    Array(Option<Kind>),
    /// Of the object or class that comes first.
    Field {
        kind: Kind,
        is_static: bool,
    },
    Method {
        is_static: bool,
    },
}

/// JNI's names are regular enough to tell what each function takes after its `JNIEnv*`.
fn rules_of(name: &str) -> Vec<Rule> {
    use Rule::*;
    let kind = KINDS.iter().find(|(word, _)| name.contains(word)).map(|&(_, kind)| kind);
    let is_static = name.contains("Static");
    let holder = if is_static { Class } else { Object };
    match (name, kind) {
        ("DeleteLocalRef", _) => vec![Deletable(JniRef::LOCAL, "Invalid local JNI handle passed to DeleteLocalRef")],
        ("DeleteGlobalRef", _) => {
            vec![Deletable(JniRef::GLOBAL, "Invalid global JNI handle passed to DeleteGlobalRef")]
        }
        ("NewLocalRef" | "NewGlobalRef" | "NewWeakGlobalRef" | "PopLocalFrame" | "MonitorEnter" | "MonitorExit", _) => {
            vec![Reference]
        }
        ("IsSameObject", _) => vec![Reference, Reference],
        ("IsInstanceOf", _) => vec![Reference, Class],
        ("IsAssignableFrom", _) => vec![Class, Class],
        ("GetObjectClass", _) => vec![Object],
        ("GetSuperclass" | "AllocObject" | "RegisterNatives" | "UnregisterNatives", _) => vec![Class],
        ("Throw", _) => vec![Throwable],
        ("ThrowNew", _) => vec![ThrowableClass],
        ("NewObjectArray", _) => vec![Anything, Class, Reference],
        _ if name.ends_with("ID") => vec![Class],
        _ if name.starts_with("NewObject") => vec![Class, Method { is_static }],
        _ if name.starts_with("New") => vec![],
        _ if name.starts_with("CallNonvirtual") => vec![Object, Class, Method { is_static }],
        _ if name.starts_with("Call") => vec![holder, Method { is_static }],
        _ if name.contains("String") => vec![Text],
        _ if name.contains("Array") => vec![Array(kind)],
        (_, Some(kind)) if name.ends_with("Field") => vec![holder, Field { kind, is_static }],
        _ => vec![],
    }
}

fn require(holds: bool, mistake: &'static str) -> Result<(), &'static str> {
    holds.ok_or(mistake)
}

fn reference(thread: &Thread, reference: JniRef) -> Result<Option<Handle>, &'static str> {
    let slot = reference.slot();
    // SAFETY: each word is read only once it is known to be among the thread's handles or in the root table.
    let is_live = unsafe {
        if reference.kind() == JniRef::LOCAL {
            (thread.first_handle()..thread.head.handle_top.get()).contains(&slot) && *(slot as *const usize) != 0
        } else {
            ROOT_TABLE.contains(slot) && Meta::from_address(slot as u32).and_then(roots::owner).is_some()
        }
    };
    require(reference == JniRef::NULL || is_live && slot.is_multiple_of(size_of::<usize>()), BAD_REFERENCE)?;
    // SAFETY: just checked.
    Ok(unsafe { reference.resolve(thread) })
}

fn check_field(field: FieldRef, holder: ClassRef, kind: Kind, is_static: bool) -> Result<(), &'static str> {
    let [wrong_sort, wrong_holder, wrong_type] = if is_static {
        [
            "Non-static field ID passed to JNI",
            "Wrong static field ID passed to JNI",
            "Field type (static) mismatch in JNI get/set field operations",
        ]
    } else {
        [
            "Static field ID passed to JNI",
            "Wrong field ID passed to JNI",
            "Field type (instance) mismatch in JNI get/set field operations",
        ]
    };
    require(field.is_static() == is_static, wrong_sort)?;
    require(holder.is_subtype_of(field.class()), wrong_holder)?;
    require(field.kind() == kind, wrong_type)
}

fn check_array(array: Option<Handle>, wanted: Option<Kind>) -> Result<(), &'static str> {
    let component = array.and_then(|array| array.class().component());
    match (component.ok_or("Non-array passed to JNI array operations")?.kind(), wanted) {
        (kind, wanted) if wanted.is_none_or(|wanted| wanted == kind) => Ok(()),
        (_, Some(Kind::Reference)) => Err("Object array expected but not received for JNI array operation"),
        (Kind::Reference, _) => Err("Primitive type array expected but not received for JNI array operation"),
        _ => Err("Array element type mismatch in JNI"),
    }
}

fn check_arguments(thread: &Thread, rules: &[Rule], arguments: &[usize]) -> Result<(), &'static str> {
    let mut holder = None;
    for (&rule, &argument) in rules.iter().zip(arguments) {
        let object = || reference(thread, JniRef(argument));
        let class = || {
            let mirror = object()?.ok_or("JNI received a null class")?;
            let is_class = known::CLASS.is(mirror.class());
            require(is_class, "JNI received a class argument that is not a class").map(|()| mirror::class_of(mirror))
        };
        let is_throwable = |class| known::THROWABLE.is_supertype_of(class);
        match rule {
            Rule::Anything => {}
            Rule::Reference => _ = object()?,
            Rule::Deletable(kind, mistake) => {
                object().and_then(|_| require(argument == 0 || JniRef(argument).kind() == kind, mistake))?;
            }
            Rule::Object => holder = Some(object()?.ok_or(NULL_OBJECT)?.class()),
            Rule::Class => holder = holder.or(Some(class()?)),
            Rule::Throwable | Rule::ThrowableClass => require(
                is_throwable(if let Rule::Throwable = rule { object()?.ok_or(NULL_OBJECT)?.class() } else { class()? }),
                "JNI Throw or ThrowNew received a class argument that is not a Throwable or Throwable subclass",
            )?,
            Rule::Text => require(
                object()?.is_some_and(|object| known::STRING.is(object.class())),
                "JNI string operation received a non-string",
            )?,
            Rule::Array(kind) => check_array(object()?, kind)?,
            Rule::Field { kind, is_static } => {
                // SAFETY: a `jfieldID` is null or a field's address.
                let field = unsafe { Meta::<Field>::from_address(argument as u32) };
                let (field, holder) = field.zip(holder).ok_or("Wrong field ID passed to JNI")?;
                check_field(field, holder, kind, is_static)?;
            }
            Rule::Method { is_static } => {
                // SAFETY: a `jmethodID` is null or a method's address.
                let method: Option<MethodRef> = unsafe { Meta::<Method>::from_address(argument as u32) };
                let fits = |(method, holder): (MethodRef, ClassRef)| {
                    method.is_static() == is_static && holder.is_subtype_of(method.class())
                };
                require(method.zip(holder).is_some_and(fits), "Wrong object class or methodID passed to JNI call")?;
            }
        }
    }
    Ok(())
}

/// The functions that the specification allows while an exception is pending.
fn is_safe_with_exception(name: &str) -> bool {
    ["Exception", "Release", "Delete", "MonitorExit"].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("LocalFrame")
}

fn warn(thread: &Thread, mistake: &str) {
    log::say!(Out, "WARNING in native method: {mistake}");
    print_stack(thread);
}

/// Checks the call of the function in `slot`, whose first integer arguments are given, and returns the real function.
pub(super) extern "C" fn check_call(slot: usize, [env, arguments @ ..]: &[usize; 6]) -> *const () {
    static RULES: LazyLock<Vec<Vec<Rule>>> = LazyLock::new(|| table::NAMES.into_iter().map(rules_of).collect());
    let name = table::NAMES[slot];
    let Some(own) = JavaThread::current() else {
        log::say!(Out, "FATAL ERROR in native method: Using JNIEnv in non-Java thread");
        merapi_runtime::shutdown::announce_abort();
        std::process::abort()
    };
    let check = |thread: &mut Thread| {
        if thread.address() != *env {
            stop(thread, "Using JNIEnv in the wrong thread");
        }
        if gc::is_in_critical_region() && !name.ends_with("Critical") {
            log::say!(
                Out,
                "Warning: Calling other JNI functions in the scope of Get/ReleasePrimitiveArrayCritical or \
                 Get/ReleaseStringCritical"
            );
        }
        if thread.check_exception().is_err() && !is_safe_with_exception(name) {
            warn(thread, "JNI call made with exception pending");
        }
        check_arguments(thread, &RULES[slot], arguments).unwrap_or_else(|mistake| stop(thread, mistake));
    };
    // SAFETY: the thread is current, and an `Object` cannot outlive a call that leads to C.
    unsafe { own.enter_vm(|thread| thread.scope(check)) };
    table::function(slot)
}

pub(super) fn table_address() -> usize {
    static TABLE: LazyLock<[usize; table::SLOTS]> = LazyLock::new(|| std::array::from_fn(abi::checking_function));
    TABLE.as_ptr() as usize
}
