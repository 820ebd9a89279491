//! What agents ask about fields and methods.

use std::ffi::c_char;

use merapi_classfile::{Attributes, Code, FieldAccess, LocalVariable, MethodAccess};
use merapi_runtime::{ClassRef, FieldRef, MethodRef};

use super::environment::{Capabilities, Environment};
use super::interface::{Error, Out, Outcome, c_string, hand_over, optional_c_string, require};
use crate::entry::JniRef;
use crate::jvm::reflection::members::generic_signature;

type Text = Out<*mut c_char>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LineNumberEntry {
    start: i64,
    line: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LocalVariableEntry {
    start: i64,
    length: i32,
    name: *mut c_char,
    descriptor: *mut c_char,
    generic_signature: *mut c_char,
    slot: i32,
}

fn names(class: ClassRef, attributes: Attributes<'_>, plain: [(&[u8], Text); 2], generic: Text) -> Outcome {
    plain.iter().try_for_each(|(text, place)| place.offer(|| c_string(text)))?;
    generic.offer(|| optional_c_string(generic_signature(class.version(), attributes)))
}

/// The code that locations refer to. An abstract method has none.
fn code_of(method: MethodRef) -> Outcome<Option<Code<'static>>> {
    require(!method.access().is_native(), Error::NATIVE_METHOD)?;
    Ok(method.existing_body().map(|body| body.code()).or_else(|| method.declared_code()))
}

functions! {
    60 GetFieldName => |_, (_, _), _class: ClassRef, field: FieldRef, name: Text, descriptor: Text, generic: Text| {
        names(field.class(), field.attributes(), [(field.name(), name), (field.descriptor(), descriptor)], generic)
    }
    61 GetFieldDeclaringClass => |_, (thread, results), _class: ClassRef, field: FieldRef, holder: Out<JniRef>| {
        results.set(holder, field.class().mirror(thread))
    }
    62 GetFieldModifiers => |_, (_, _), _class: ClassRef, field: FieldRef, answer: Out<i32>| { answer.set(field.access().bits().into()) }
    63 IsFieldSynthetic => |own, (_, _), _class: ClassRef, field: FieldRef, answer: Out<bool>| {
        own.require(Capabilities::SYNTHETIC_ATTRIBUTE)?;
        answer.set(field.access().contains(FieldAccess::SYNTHETIC))
    }
    64 GetMethodName => |_, (_, _), method: MethodRef, name: Text, descriptor: Text, generic: Text| {
        names(method.class(), method.attributes(), [(method.name(), name), (method.descriptor(), descriptor)], generic)
    }
    65 GetMethodDeclaringClass => |_, (thread, results), method: MethodRef, holder: Out<JniRef>| {
        results.set(holder, method.class().mirror(thread))
    }
    66 GetMethodModifiers => |_, (_, _), method: MethodRef, answer: Out<i32>| { answer.set(method.access().bits().into()) }
    68 GetMaxLocals => |_, (_, _), method: MethodRef, answer: Out<i32>| { answer.set(code_of(method)?.map_or(0, Code::max_locals).into()) }
    69 GetArgumentsSize => |_, (_, _), method: MethodRef, answer: Out<i32>| { code_of(method).and_then(|_| answer.set(method.head.argument_slots.into())) }
    70 GetLineNumberTable => |own, (_, _), method: MethodRef, count: Out<i32>, table: Out<*mut LineNumberEntry>| {
        own.require(Capabilities::LINE_NUMBERS)?;
        let lines = code_of(method)?.into_iter().flat_map(|code| code.line_numbers(method.class().pool()));
        let lines: Vec<_> = lines.map(|it| LineNumberEntry { start: it.start.into(), line: it.line.into() }).collect();
        require(!lines.is_empty(), Error::ABSENT_INFORMATION)?;
        hand_over(&lines, count, table)
    }
    72 GetLocalVariableTable => |own, (_, _), method: MethodRef, count: Out<i32>, table: Out<*mut LocalVariableEntry>| {
        own.require(Capabilities::LOCALS)?;
        let (code, pool) = (code_of(method)?.ok_or(Error::ABSENT_INFORMATION)?, method.class().pool());
        code.attributes().find(pool, "LocalVariableTable").ok_or(Error::ABSENT_INFORMATION)?;
        let entry = |it: LocalVariable| {
            let generic = code.generic_variables(pool).find(|other| (other.start, other.slot) == (it.start, it.slot));
            Ok(LocalVariableEntry {
                start: it.start.into(),
                length: (it.end - it.start) as i32,
                name: optional_c_string(pool.try_utf8(it.name_index))?,
                descriptor: optional_c_string(pool.try_utf8(it.descriptor_index))?,
                generic_signature: optional_c_string(generic.and_then(|it| pool.try_utf8(it.descriptor_index)))?,
                slot: it.slot.into(),
            })
        };
        hand_over(&code.local_variables(pool).map(entry).collect::<Outcome<Vec<_>>>()?, count, table)
    }
    71 GetMethodLocation => |_, (_, _), method: MethodRef, start: Out<i64>, end: Out<i64>| {
        let length = code_of(method)?.map_or(0, |code| code.bytecode().len() as i64);
        start.set(if length == 0 { -1 } else { 0 })?;
        end.set(length - 1)
    }
    75 GetBytecodes => |own, (_, _), method: MethodRef, count: Out<i32>, bytes: Out<*mut u8>| {
        own.require(Capabilities::BYTECODES)?;
        hand_over(code_of(method)?.map_or(&[], Code::bytecode), count, bytes)
    }
    76 IsMethodNative => |_, (_, _), method: MethodRef, answer: Out<bool>| { answer.set(method.access().is_native()) }
    77 IsMethodSynthetic => |own, (_, _), method: MethodRef, answer: Out<bool>| {
        own.require(Capabilities::SYNTHETIC_ATTRIBUTE)?;
        answer.set(method.access().contains(MethodAccess::SYNTHETIC))
    }
    91 IsMethodObsolete => |_, (_, _), _method: MethodRef, answer: Out<bool>| {
        // An identifier always stands for the method's current version.
        answer.set(false)
    }
}
