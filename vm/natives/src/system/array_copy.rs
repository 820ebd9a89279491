//! `System.arraycopy`

use merapi_heap::barrier;
use merapi_layout::class::Shape;
use merapi_layout::object::ARRAY_BASE_OFFSET;
use merapi_runtime::{ClassRef, Handle, JavaResult, Thread, Thrown, exceptions};

use crate::entry::Unused;

const STORE_EXCEPTION: &str = "java/lang/ArrayStoreException";

exports! {
    fn JVM_ArrayCopy(thread, _class: Unused, source: Handle, from: i32, target: Handle, to: i32, length: i32) -> JavaResult<()> {
        let (source_class, target_class) = (source.class(), target.class());
        let shape = source_class.head.shape;
        let are_alike = match shape {
            Shape::PrimitiveArray => source_class == target_class,
            Shape::ReferenceArray => target_class.head.shape == shape,
            _ => false,
        };
        if !are_alike {
            return Err(refuse_types(thread, source_class, target_class));
        }
        let fits = |array: Handle, start: i32| start as usize + length as usize <= array.length();
        if (from | to | length) < 0 || !fits(source, from) || !fits(target, to) {
            return Err(refuse_range(thread, [(source, from), (target, to)], length));
        }
        let (from, to, length) = (from as usize, to as usize, length as usize);
        if shape == Shape::PrimitiveArray {
            let shift = source_class.head.element_shift;
            let element = |array: Handle, index| (array.raw().address() + ARRAY_BASE_OFFSET as usize + (index << shift)) as *mut u8;
            // SAFETY: both ranges were just checked.
            unsafe { std::ptr::copy(element(source, from), element(target, to), length << shift) };
        } else if !source_class.is_subtype_of(target_class) {
            return copy_checking_each(thread, (source, from), (target, to), length);
        } else if length > 0 {
            let (from, to) = (source.get(thread).element(from), target.get(thread).element(to));
            // SAFETY: both ranges were just checked.
            unsafe { barrier::copy_references(from.raw(), to.raw(), length) };
        }
        Ok(())
    }
}

/// The arrays differ in class, so they cannot overlap.
fn copy_checking_each(
    thread: &mut Thread,
    source: (Handle, usize),
    target: (Handle, usize),
    length: usize,
) -> JavaResult<()> {
    let [offered, wanted] = [source, target].map(|(array, _)| array.class().component().expect("an array"));
    for index in 0..length {
        let element = source.0.get(thread).element(source.1 + index).load();
        if element.is_some_and(|element| !element.class().is_subtype_of(wanted)) {
            let (offered_name, wanted_name) = (offered.external_name(), wanted.external_name());
            let message = if wanted.is_subtype_of(offered) {
                format!(
                    "arraycopy: element type mismatch: can not cast one of the elements of {offered_name}[] to the type of the \
                     destination array, {wanted_name}"
                )
            } else {
                format!("arraycopy: type mismatch: can not copy {offered_name}[] into {wanted_name}[]")
            };
            return Err(exceptions::throw(thread, STORE_EXCEPTION, message));
        }
        target.0.get(thread).element(target.1 + index).store(element);
    }
    Ok(())
}

fn element_name(array: ClassRef) -> &'static str {
    array
        .component()
        .filter(|component| component.is_primitive())
        .map_or("object array", |component| component.kind().name())
}

#[cold]
fn refuse_types(thread: &mut Thread, source: ClassRef, target: ClassRef) -> Thrown {
    let message = match (source.is_array(), target.is_array()) {
        (false, _) => format!("arraycopy: source type {} is not an array", *source),
        (_, false) => format!("arraycopy: destination type {} is not an array", *target),
        _ => {
            format!("arraycopy: type mismatch: can not copy {}[] into {}[]", element_name(source), element_name(target))
        }
    };
    exceptions::throw(thread, STORE_EXCEPTION, message)
}

#[cold]
fn refuse_range(thread: &mut Thread, starts: [(Handle, i32); 2], length: i32) -> Thrown {
    let sides = || ["source", "destination"].into_iter().zip(starts);
    let bounds = |array: Handle| format!("out of bounds for {}[{}]", element_name(array.class()), array.length());
    let negative_start = || {
        sides()
            .find(|(_, (_, start))| *start < 0)
            .map(|(side, (array, start))| format!("{side} index {start} {}", bounds(array)))
    };
    let negative_length = || (length < 0).then(|| format!("length {length} is negative"));
    let overrun = || {
        let ends = sides().map(|(side, (array, start))| (side, array, start as usize + length as usize));
        ends.filter(|&(_, array, end)| end > array.length())
            .map(|(side, array, end)| format!("last {side} index {end} {}", bounds(array)))
            .next()
    };
    let cause = negative_start().or_else(negative_length).or_else(overrun).unwrap_or_default();
    exceptions::throw(thread, "java/lang/ArrayIndexOutOfBoundsException", format!("arraycopy: {cause}"))
}
