//! Lambda classes and lambda forms that an earlier run generated, which the library asks for before it makes its own.

use std::sync::LazyLock;

use merapi_cache::{Key, generated, key_of};
use merapi_runtime::linking::{self, access};
use merapi_runtime::loading::define::{self, Bytes, Definition, Hidden};
use merapi_runtime::{ClassRef, Handle, JavaResult, Thread, Value, invoke, known, strings};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::member_name;
use super::resolution::classes_of;

known! { COLLECTIONS = "java/util/Collections" {} }

/// What the library has just asked for in vain, and is about to generate.
struct Wanted {
    key: Key,
    /// The class in whose name it will be defined.
    host: ClassRef,
    method_name: Vec<u8>,
    descriptor: Vec<u8>,
}

/// By the id of the Java thread, since a virtual one may change carriers between asking and defining.
static WANTED: LazyLock<Mutex<FxHashMap<i64, Wanted>>> = LazyLock::new(Mutex::default);

fn id_of(thread: &Thread) -> i64 {
    thread.current_object().map_or(0, |object| object.read(&known::THREAD_ID))
}

/// The saved class, initialised. If there is none, the next that fits is saved.
fn restore(thread: &mut Thread, wanted: Wanted, is_nestmate: bool) -> JavaResult<Option<ClassRef>> {
    let host = wanted.host;
    let Some(bytes) = generated::find(wanted.key) else {
        WANTED.lock().insert(id_of(thread), wanted);
        return Ok(None);
    };
    let nest_host = is_nestmate.then(|| access::nest_host(thread, host)).transpose()?;
    let class_data = if is_nestmate { None } else { empty_class_data(thread, bytes)? };
    let definition = Definition {
        class_data,
        protection_domain: host.mirror(thread).reference(thread, known::hidden::MIRROR_PROTECTION_DOMAIN),
        source: Some("the cache"),
        hidden: Some(Hidden { nest_host, is_strong: is_nestmate }),
        ..Definition::new(host.loader(), None, Bytes::Borrowed(bytes))
    };
    let class = define::define(thread, &definition)?;
    linking::initialize(thread, class).map(|()| Some(class))
}

/// What makes a lambda form's initialiser leave its one field null. In some releases it takes the value from a list.
fn empty_class_data(thread: &mut Thread, class_file: &[u8]) -> JavaResult<Option<Handle>> {
    if !contains(class_file, b"java/util/List") {
        return Ok(None);
    }
    let (class, descriptor) = (COLLECTIONS.load(thread)?, "(Ljava/lang/Object;)Ljava/util/List;");
    invoke::call_named(thread, class, "singletonList", descriptor, &[Value::Object(None)]).map(Value::object)
}

/// A class with a lambda form that `holder` would have, had the JDK been built with this program in mind. Only for
/// these kinds of form do the name and type settle the code.
pub(super) fn form(
    thread: &mut Thread,
    holder: ClassRef,
    name: &[u8],
    descriptor: &[u8],
) -> JavaResult<Option<ClassRef>> {
    let is_settled = match holder.name() {
        b"java/lang/invoke/DirectMethodHandle$Holder" => name.starts_with(b"invoke") || name == b"newInvokeSpecial",
        b"java/lang/invoke/Invokers$Holder" => true,
        _ => false,
    };
    if !is_settled || !holder.loader().is_boot() || !generated::are_kept() {
        return Ok(None);
    }
    let key = key_of((holder.name(), name, descriptor));
    let wanted =
        Wanted { key, host: known::LAMBDA_FORM.get(), method_name: name.into(), descriptor: descriptor.into() };
    restore(thread, wanted, false)
}

/// Saves a hidden class, if it is what this thread last asked for.
pub(crate) fn note_defined(thread: &Thread, host: ClassRef, class: ClassRef, has_data: bool) {
    // Generating can fail, and the next class may then be something else.
    let fits = |wanted: &Wanted| {
        let named = |name: &[u8]| class.methods().iter().filter(|method| method.name() == name).count();
        let is_plain = match known::LAMBDA_FORM.is(host) {
            // Its one field only keeps the form alive, and may be null.
            true => class.fields().len() == 1,
            false => {
                !has_data
                    && contains(class.name(), b"$$Lambda")
                    && class.interfaces().len() == 1
                    && named(b"writeReplace") == 0
            }
        };
        wanted.host == host
            && is_plain
            && named(&wanted.method_name) == 1
            && class.declared_method(&wanted.method_name, &wanted.descriptor).is_some()
    };
    let wanted = WANTED.lock().remove(&id_of(thread));
    if let Some(wanted) = wanted.filter(fits) {
        generated::keep(wanted.key, class);
    }
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

exports! {
    /// The library asks only about plain lambdas in classes of its own loaders.
    fn JVM_LookupLambdaProxyClassFromArchive(
        thread,
        caller: ClassRef,
        name: Handle,
        factory_type: Handle,
        interface_type: Handle,
        implementation: Option<Handle>,
        dynamic_type: Handle,
    ) -> JavaResult<Option<ClassRef>> {
        WANTED.lock().remove(&id_of(thread));
        let Some((member, method)) = implementation.and_then(|it| Some((it, member_name::method_of(it)?))) else {
            return Ok(None);
        };
        let types = [factory_type, interface_type, dynamic_type].map(|it| classes_of(thread, it).unwrap_or_default());
        let classes = || types.iter().flatten().copied().chain([caller, method.class()]);
        if !generated::are_kept() || classes().any(|class| class.element().is_hidden()) {
            return Ok(None);
        }
        let method_name = strings::to_modified_utf8(name.get(thread));
        let call = (method.name(), method.descriptor(), member.read(&member_name::FLAGS));
        let keys: Vec<_> = classes().map(|class| class.key()).collect();
        let key = key_of((&method_name, call, keys, types.each_ref().map(Vec::len)));
        let descriptor = super::descriptor_of(thread, interface_type).unwrap_or_default();
        restore(thread, Wanted { key, host: caller, method_name, descriptor }, true)
    }
}
