//! `jdk.internal.reflect.ConstantPool`, through which the library parses annotations. Its "oop" is the class's mirror.

use merapi_classfile::{Constant, ConstantPool, MemberRef, Tag};
use merapi_runtime::linking::{self, members as lookup};
use merapi_runtime::{
    ClassRef, Handle, JavaResult, Reference, Thread, Thrown, exceptions, known, loading, objects, strings,
};

use super::{members, stable_pool};
use crate::entry::Unused;
use crate::jvm::{illegal_argument, string_array};

known! { POOL = "jdk/internal/reflect/ConstantPool" { OWNER: Reference = "constantPoolOop" } }

fn pool_of(class: ClassRef) -> ConstantPool<'static> {
    stable_pool::first_version(class).pool()
}

#[cold]
pub(super) fn bad_index(thread: &mut Thread, pool: ConstantPool<'_>, index: i32) -> Thrown {
    let is_inside = (1..pool.count().into()).contains(&index);
    illegal_argument(
        thread,
        if is_inside { "Wrong type at constant pool index" } else { "Constant pool index out of bounds" },
    )
}

/// What `read` finds at `index`. It gives `None` for an entry of the wrong type.
fn entry<T>(
    thread: &mut Thread,
    class: ClassRef,
    index: i32,
    read: impl FnOnce(ConstantPool<'static>, u16) -> Option<T>,
) -> JavaResult<T> {
    let pool = pool_of(class);
    let inside = u16::try_from(index).ok().filter(|index| (1..pool.count()).contains(index));
    inside.and_then(|index| read(pool, index)).ok_or_else(|| bad_index(thread, pool, index))
}

fn constant_at(thread: &mut Thread, class: ClassRef, index: i32) -> JavaResult<Constant<'static>> {
    stable_pool::added(class, index)
        .map_or_else(|| entry(thread, class, index, |pool, index| Some(pool.get(index))), Ok)
}

/// The value in an entry of the given variant.
macro_rules! value_at {
    ($thread:expr, $class:expr, $index:expr, $variant:ident) => {
        match constant_at($thread, $class, $index) {
            Ok(Constant::$variant(value)) => Ok(value),
            other => other.and_then(|_| Err(bad_index($thread, pool_of($class), $index))),
        }
    };
}

fn index_of(thread: &mut Thread, class: ClassRef, index: i32, tags: &[Tag]) -> JavaResult<u16> {
    entry(thread, class, index, |pool, index| tags.contains(&pool.tag(index)).then_some(index))
}

#[derive(Clone, Copy)]
enum Loading {
    Allowed,
    Avoided,
}

fn class_at(thread: &mut Thread, class: ClassRef, index: u16, loading: Loading) -> JavaResult<Option<ClassRef>> {
    match loading {
        Loading::Allowed => linking::resolve_class(thread, stable_pool::first_version(class), index).map(Some),
        Loading::Avoided => Ok(loading::peek(class.loader(), pool_of(class).class_name(index))),
    }
}

fn member_at(
    thread: &mut Thread,
    class: ClassRef,
    index: i32,
    tags: &[Tag],
    loading: Loading,
) -> JavaResult<Option<Handle>> {
    let index = index_of(thread, class, index, tags)?;
    let MemberRef { tag, class_index, name, descriptor, .. } = pool_of(class).member_ref(index);
    let Some(holder) = class_at(thread, class, class_index, loading)? else { return Ok(None) };
    let (member, noun) = match tag {
        Tag::FieldRef => {
            (lookup::look_up_field(holder, name, descriptor).map(|it| members::field_object(thread, it)), "field")
        }
        _ => (lookup::look_up_method(holder, name, descriptor).map(|it| members::method_object(thread, it)), "method"),
    };
    let missing = || {
        Err(exceptions::throw(
            thread,
            "java/lang/RuntimeException",
            format!("Unable to look up {noun} in target class"),
        ))
    };
    member.unwrap_or_else(missing).map(Some)
}

const METHODS: &[Tag] = &[Tag::MethodRef, Tag::InterfaceMethodRef];
const MEMBERS: &[Tag] = &[Tag::FieldRef, Tag::MethodRef, Tag::InterfaceMethodRef];

exports! {
    fn JVM_GetClassConstantPool(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        if class.is_array() || class.is_primitive() {
            return Ok(None);
        }
        let pool_class = POOL.load(thread)?;
        let pool = objects::new_instance(thread, pool_class)?;
        pool.set_reference(&OWNER, class.mirror(thread));
        Ok(Some(pool))
    }

    fn JVM_ConstantPoolGetSize(_, _pool: Unused, class: ClassRef) -> i32 {
        pool_of(class).count().into()
    }

    fn JVM_ConstantPoolGetTagAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<u8> {
        entry(thread, class, index, |pool, index| Some(pool.tag(index) as u8))
    }

    fn JVM_ConstantPoolGetIntAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<i32> {
        value_at!(thread, class, index, Integer)
    }

    fn JVM_ConstantPoolGetLongAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<i64> {
        value_at!(thread, class, index, Long)
    }

    fn JVM_ConstantPoolGetFloatAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<f32> {
        value_at!(thread, class, index, Float)
    }

    fn JVM_ConstantPoolGetDoubleAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<f64> {
        value_at!(thread, class, index, Double)
    }

    fn JVM_ConstantPoolGetUTF8At(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Handle> {
        let text = value_at!(thread, class, index, Utf8)?;
        strings::from_modified_utf8(thread, text)
    }

    fn JVM_ConstantPoolGetStringAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Handle> {
        let index = index_of(thread, class, index, &[Tag::String])?;
        strings::interned(thread, pool_of(class).string(index))
    }

    fn JVM_ConstantPoolGetClassAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<ClassRef>> {
        let index = index_of(thread, class, index, &[Tag::Class])?;
        class_at(thread, class, index, Loading::Allowed)
    }

    fn JVM_ConstantPoolGetClassAtIfLoaded(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<ClassRef>> {
        let index = index_of(thread, class, index, &[Tag::Class])?;
        class_at(thread, class, index, Loading::Avoided)
    }

    fn JVM_ConstantPoolGetFieldAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<Handle>> {
        member_at(thread, class, index, &[Tag::FieldRef], Loading::Allowed)
    }

    fn JVM_ConstantPoolGetFieldAtIfLoaded(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<Handle>> {
        member_at(thread, class, index, &[Tag::FieldRef], Loading::Avoided)
    }

    fn JVM_ConstantPoolGetMethodAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<Handle>> {
        member_at(thread, class, index, METHODS, Loading::Allowed)
    }

    fn JVM_ConstantPoolGetMethodAtIfLoaded(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Option<Handle>> {
        member_at(thread, class, index, METHODS, Loading::Avoided)
    }

    fn JVM_ConstantPoolGetMemberRefInfoAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Handle> {
        let member = pool_of(class).member_ref(index_of(thread, class, index, MEMBERS)?);
        string_array(thread, [pool_of(class).class_name(member.class_index), member.name, member.descriptor])
    }

    fn JVM_ConstantPoolGetClassRefIndexAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<i32> {
        Ok(pool_of(class).class_index(index_of(thread, class, index, MEMBERS)?).into())
    }

    fn JVM_ConstantPoolGetNameAndTypeRefIndexAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<i32> {
        let index = index_of(thread, class, index, &[MEMBERS, &[Tag::InvokeDynamic]].concat())?;
        Ok(pool_of(class).name_and_type_index(index).into())
    }

    fn JVM_ConstantPoolGetNameAndTypeRefInfoAt(thread, _pool: Unused, class: ClassRef, index: i32) -> JavaResult<Handle> {
        let (name, descriptor) = pool_of(class).name_and_type(index_of(thread, class, index, &[Tag::NameAndType])?);
        string_array(thread, [name, descriptor])
    }
}
