//! `java.lang.reflect.Array`

use merapi_classfile::{Kind, descriptor};
use merapi_runtime::loading::arrays;
use merapi_runtime::{ClassRef, Handle, JavaResult, Object, Thread, Value, exceptions, objects};

use super::{unboxed_as, widened};
use crate::jvm::{ILLEGAL_ARGUMENT, illegal_argument};

fn component_of(thread: &mut Thread, array: Handle) -> JavaResult<ClassRef> {
    array.class().component().ok_or_else(|| illegal_argument(thread, "Argument is not an array"))
}

fn primitive_component_of(thread: &mut Thread, array: Handle) -> JavaResult<Kind> {
    let kind = Some(component_of(thread, array)?.kind()).filter(|kind| !kind.is_reference());
    kind.ok_or_else(|| illegal_argument(thread, "Argument is not an array of primitive type"))
}

fn checked_index(thread: &mut Thread, array: Handle, index: i32) -> JavaResult<usize> {
    let index = usize::try_from(index).ok().filter(|&index| index < array.length());
    index.ok_or_else(|| exceptions::throw_plain(thread, "java/lang/ArrayIndexOutOfBoundsException"))
}

/// The kind that a `newarray` type code stands for.
fn kind_of(code: u8) -> Kind {
    Kind::from_array_type(code).expect("the library passes a primitive type")
}

fn load_primitive(array: Object<'_>, kind: Kind, index: usize) -> Value {
    let bits = match kind.size() {
        1 => array.elements::<u8>()[index].into(),
        2 => array.elements::<u16>()[index].into(),
        4 => array.elements::<u32>()[index].into(),
        _ => array.elements::<u64>()[index],
    };
    Value::primitive(kind, bits)
}

fn store_primitive(array: Object<'_>, kind: Kind, index: usize, value: Value) {
    let bits = value.to_bits();
    match kind.size() {
        1 => array.write_elements(index, &[bits as u8]),
        2 => array.write_elements(index, &[bits as u16]),
        4 => array.write_elements(index, &[bits as u32]),
        _ => array.write_elements(index, &[bits]),
    }
}

/// The class of arrays with this many more dimensions than `component`.
fn array_class(thread: &mut Thread, component: ClassRef, dimensions: usize) -> JavaResult<ClassRef> {
    if descriptor::dimensions(component.name()) + dimensions > arrays::MAX_DIMENSIONS {
        return Err(exceptions::throw_plain(thread, ILLEGAL_ARGUMENT));
    }
    (0..dimensions).try_fold(component, |class, _| arrays::array_of(thread, class))
}

exports! {
    fn JVM_GetArrayLength(thread, array: Handle) -> JavaResult<i32> {
        component_of(thread, array).map(|_| array.length() as i32)
    }

    fn JVM_GetArrayElement(thread, array: Handle, index: i32) -> JavaResult<Option<Handle>> {
        let (kind, index) = (component_of(thread, array)?.kind(), checked_index(thread, array, index)?);
        if kind.is_reference() {
            return Ok(array.element(thread, index));
        }
        let value = load_primitive(array.get(thread), kind, index);
        objects::boxed(thread, kind, value)
    }

    /// The result is a `jvalue`.
    fn JVM_GetPrimitiveArrayElement(thread, array: Handle, index: i32, wanted: u8) -> JavaResult<u64> {
        let (kind, index) = (primitive_component_of(thread, array)?, checked_index(thread, array, index)?);
        let value = load_primitive(array.get(thread), kind, index);
        widened(thread, (kind, value), kind_of(wanted)).map(Value::to_bits)
    }

    fn JVM_SetArrayElement(thread, array: Handle, index: i32, value: Option<Handle>) -> JavaResult<()> {
        let (component, index) = (component_of(thread, array)?, checked_index(thread, array, index)?);
        if component.is_primitive() {
            let value = unboxed_as(thread, value, component.kind())?;
            store_primitive(array.get(thread), component.kind(), index, value);
        } else if value.is_none_or(|value| value.is_instance_of(component)) {
            array.set_element(index, value);
        } else {
            return Err(illegal_argument(thread, "array element type mismatch"));
        }
        Ok(())
    }

    fn JVM_SetPrimitiveArrayElement(thread, array: Handle, index: i32, bits: u64, given: u8) -> JavaResult<()> {
        let (kind, index) = (primitive_component_of(thread, array)?, checked_index(thread, array, index)?);
        let value = widened(thread, (kind_of(given), Value::primitive(kind_of(given), bits)), kind)?;
        store_primitive(array.get(thread), kind, index, value);
        Ok(())
    }

    fn JVM_NewArray(thread, component: ClassRef, length: i32) -> JavaResult<Handle> {
        let length = objects::checked_length(thread, length)?;
        let class = component.array_class().map_or_else(|| array_class(thread, component, 1), Ok)?;
        objects::new_array(thread, class, length)
    }

    fn JVM_NewMultiArray(thread, component: ClassRef, lengths: Handle) -> JavaResult<Handle> {
        let lengths = lengths.get(thread).elements::<i32>().to_vec();
        if lengths.is_empty() || lengths.len() > arrays::MAX_DIMENSIONS {
            return Err(exceptions::throw_plain(thread, ILLEGAL_ARGUMENT));
        }
        let class = array_class(thread, component, lengths.len())?;
        objects::new_multi_array(thread, class, &lengths)
    }
}
