//! What a dump says: names, classes, stack traces, roots and objects. An object's identifier is its address.

use std::io::{self, Write};
use std::ops::ControlFlow;

use merapi_classfile::Kind;
use merapi_heap::roots::{self, Owner};
use merapi_layout::class::Shape;
use merapi_layout::object::ObjectRef;
use merapi_runtime::frames::Activation;
use merapi_runtime::known::{self, hidden};
use merapi_runtime::loading::arrays;
use merapi_runtime::safepoint::Stopped;
use merapi_runtime::{Class, ClassRef, FieldRef, JavaThread, Loader, Object, Offset, Reference, gc};
use rustc_hash::FxHashMap;

use super::records::{self, ID_SIZE, Item, MAX_LENGTH, Record, Writer, type_code};

/// The trace that says where each object was allocated, which is not known. Threads' traces are numbered after it.
const EMPTY_TRACE: u32 = 1;
const UNKNOWN_FRAME: u32 = u32::MAX;
const UNKNOWN_LINE: i32 = -1;
const NATIVE_LINE: i32 = -3;

/// A class's static field, or something else that the class holds and that analysers should see as one.
struct Static {
    name: u64,
    value: StaticValue,
}

enum StaticValue {
    Field(FieldRef),
    Held(u64),
}

/// An instance's fields, its own class's first.
struct Layout {
    fields: Vec<(u32, Kind)>,
    size: usize,
}

impl Layout {
    fn of(class: ClassRef) -> Self {
        let fields: Vec<_> =
            class.ancestry().flat_map(instance_fields).map(|field| (field.offset(), field.kind())).collect();
        Self { size: fields.iter().map(|&(_, kind)| records::size_of(kind)).sum(), fields }
    }
}

fn instance_fields(class: ClassRef) -> impl Iterator<Item = FieldRef> {
    class.fields().pointers().filter(|field| !field.is_static())
}

fn id(object: Option<ObjectRef>) -> u64 {
    object.map_or(0, |object| object.address() as u64)
}

fn class_id(class: ClassRef) -> u64 {
    id(class.mirror_slot().object())
}

fn mirror_of<'a>(class: ClassRef) -> Object<'a> {
    // SAFETY: the world stays stopped throughout a dump.
    unsafe { Object::new(class.mirror_slot().object().expect("a loaded class's mirror lives")) }
}

fn reference_id(object: Object<'_>, offset: impl Into<Offset<Reference>>) -> u64 {
    id(object.reference(offset).map(Object::raw))
}

/// # Safety
/// `object` has a value of `kind` at `offset`.
#[inline]
unsafe fn write_value(out: &mut Writer<'_>, object: Object<'_>, offset: u32, kind: Kind) {
    // SAFETY: the caller's contract.
    unsafe {
        match kind.size() {
            _ if kind.is_reference() => out.id(reference_id(object, Offset::new(offset))),
            1 => out.u8(object.read(Offset::new(offset))),
            2 => out.u16(object.read(Offset::new(offset))),
            4 => out.u32(object.read(Offset::new(offset))),
            _ => out.id(object.read(Offset::new(offset))),
        };
    }
}

struct Dump<'a> {
    out: Writer<'a>,
    names: FxHashMap<Vec<u8>, u64>,
    serials: FxHashMap<ClassRef, u32>,
    layouts: FxHashMap<ClassRef, Layout>,
    frames: u64,
}

pub fn write(stopped: &Stopped, sink: &mut dyn Write) -> io::Result<()> {
    let out = Writer::new(sink, crate::epoch_millis());
    let (names, serials, layouts) = Default::default();
    let mut dump = Dump { out, names, serials, layouts, frames: 0 };
    let classes: Vec<_> = Loader::all().into_iter().flat_map(Loader::classes).filter(|it| !it.is_primitive()).collect();
    let threads: Vec<_> = (1..).zip(stopped.threads().iter().filter(|other| other.raw_object().is_some())).collect();
    let mut constants = FxHashMap::<ClassRef, Vec<u64>>::default();
    let mut globals = Vec::new();
    for slot in (1..roots::end()).map(roots::slot_at).filter(|slot| slot.object().is_some()) {
        match roots::owner(slot) {
            Some(Owner::Strong) => globals.push(slot),
            Some(Owner::Class(class)) => constants.entry(Class::from_head(class)).or_default().push(id(slot.object())),
            _ => {}
        }
    }

    // Readers want every name, class and trace before the first segment.
    dump.out.record(Record::Trace, 12).u32(EMPTY_TRACE).u32(0).u32(0);
    let statics: Vec<_> =
        classes.iter().map(|&it| dump.announce(it, constants.remove(&it).unwrap_or_default())).collect();
    threads.iter().for_each(|&(serial, other)| dump.trace(serial, other));

    classes.iter().zip(statics).for_each(|(&class, statics)| dump.class(class, &statics));
    // SAFETY: the world is stopped.
    gc::walk(stopped, |object| dump.object(unsafe { Object::new(object) }));
    threads.iter().for_each(|&(serial, other)| dump.thread_roots(serial, other));
    for slot in globals {
        dump.out.item(Item::GlobalRoot, 2 * ID_SIZE).id(id(slot.object())).id(slot.address().into());
    }
    for class in classes.into_iter().filter(|class| !class.head.unloadable) {
        dump.out.item(Item::StickyClassRoot, ID_SIZE).id(class_id(class));
    }
    dump.out.finish()
}

impl Dump<'_> {
    fn name(&mut self, text: &[u8]) -> u64 {
        if let Some(&name) = self.names.get(text) {
            return name;
        }
        let name = self.names.len() as u64 + 1;
        self.names.insert(text.to_vec(), name);
        self.out.record(Record::Name, ID_SIZE + text.len()).id(name).bytes(text);
        name
    }

    /// Writes the class's names, and returns its static fields.
    fn announce(&mut self, class: ClassRef, constants: Vec<u64>) -> Vec<Static> {
        let (serial, name) = (self.serials.len() as u32 + 1, self.name(class.name()));
        self.serials.insert(class, serial);
        self.out.record(Record::LoadedClass, 8 + 2 * ID_SIZE).u32(serial).id(class_id(class)).u32(EMPTY_TRACE).id(name);
        let mut statics = Vec::new();
        for field in class.fields().pointers() {
            let name = self.name(field.name());
            statics.extend(field.is_static().then_some(Static { name, value: StaticValue::Field(field) }));
        }
        let mirror = mirror_of(class);
        for field in instance_fields(known::CLASS.get()).filter(|field| field.kind().is_reference()) {
            // SAFETY: a mirror is an instance of `Class`.
            let held = reference_id(mirror, unsafe { Offset::new(field.offset()) });
            if held != 0 {
                statics.push(Static {
                    name: self.name(&[b"<", field.name(), b">"].concat()),
                    value: StaticValue::Held(held),
                });
            }
        }
        let name = self.name(b"<constant>");
        let constants = constants.into_iter().filter(|&constant| constant != class_id(class));
        statics.extend(constants.map(|constant| Static { name, value: StaticValue::Held(constant) }));
        statics.truncate(u16::MAX.into());
        statics
    }

    fn trace(&mut self, serial: u32, other: &JavaThread) {
        let first = self.frames + 1;
        other.for_each_activation(|Activation { method, body, bci }| {
            let class = method.class();
            let file = class.attributes().source_file(class.pool()).unwrap_or(b"Unknown Source");
            let [name, descriptor, file] = [method.name(), method.descriptor(), file].map(|text| self.name(text));
            let line = body.map_or(NATIVE_LINE, |body| body.line_at(bci).map_or(UNKNOWN_LINE, i32::from));
            self.frames += 1;
            self.out.record(Record::Frame, 4 * ID_SIZE + 8).id(self.frames).id(name).id(descriptor).id(file);
            self.out.u32(self.serials[&class]).u32(line as u32);
        });
        let depth = (self.frames + 1 - first) as usize;
        self.out.record(Record::Trace, 12 + depth * ID_SIZE).u32(EMPTY_TRACE + serial).u32(serial).u32(depth as u32);
        self.out.elements(depth, |index| (first + index as u64).to_be_bytes());
    }

    fn class(&mut self, class: ClassRef, statics: &[Static]) {
        let mirror = mirror_of(class);
        let kind_of =
            |it: &Static| if let StaticValue::Field(field) = it.value { field.kind() } else { Kind::Reference };
        let statics_size: usize = statics.iter().map(|it| ID_SIZE + 1 + records::size_of(kind_of(it))).sum();
        let field_count = instance_fields(class).count();
        let length = 7 * ID_SIZE + 14 + statics_size + field_count * (ID_SIZE + 1);
        let out = self.out.item(Item::Class, length);
        out.id(class_id(class)).u32(EMPTY_TRACE).id(class.superclass().map_or(0, class_id));
        for offset in [(&known::CLASS_LOADER_OF_CLASS).into(), hidden::MIRROR_SIGNERS, hidden::MIRROR_PROTECTION_DOMAIN]
        {
            out.id(reference_id(mirror, offset));
        }
        // Two reserved identifiers, and an empty constant pool.
        out.id(0).id(0).u32(Layout::of(class).size as u32).u16(0).u16(statics.len() as u16);
        for entry in statics {
            out.id(entry.name).u8(type_code(kind_of(entry)));
            match entry.value {
                // SAFETY: a static field lies in its class's mirror.
                StaticValue::Field(field) => unsafe { write_value(out, mirror, field.offset(), field.kind()) },
                StaticValue::Held(object) => _ = out.id(object),
            }
        }
        out.u16(field_count as u16);
        for field in instance_fields(class) {
            out.id(self.names[field.name()]).u8(type_code(field.kind()));
        }
    }

    fn object(&mut self, object: Object<'_>) {
        let class = object.class();
        // Any other mirror is written as its class, or is what remains of a failed definition.
        let is_primitive =
            |kind: Kind| !kind.is_reference() && class_id(arrays::primitive(kind)) == id(Some(object.raw()));
        match class.head.shape {
            Shape::Mirror if !Kind::ALL.into_iter().any(is_primitive) => {}
            Shape::ReferenceArray | Shape::PrimitiveArray => self.array(object, class),
            _ => {
                let Layout { fields, size } = self.layouts.entry(class).or_insert_with(|| Layout::of(class));
                let out = self.out.item(Item::Instance, 2 * ID_SIZE + 8 + *size);
                out.id(id(Some(object.raw()))).u32(EMPTY_TRACE).id(class_id(class)).u32(*size as u32);
                // SAFETY: these are the fields of the object's class.
                fields.iter().for_each(|&(offset, kind)| unsafe { write_value(out, object, offset, kind) });
            }
        }
    }

    /// An array that no record can hold loses its end.
    fn array(&mut self, array: Object<'_>, class: ClassRef) {
        let kind = class.component().expect("an array has a component").kind();
        let (item, type_size) =
            if kind.is_reference() { (Item::ReferenceArray, ID_SIZE) } else { (Item::PrimitiveArray, 1) };
        let (header_size, element_size) = (ID_SIZE + 8 + type_size, records::size_of(kind));
        let count = array.length().min((MAX_LENGTH - 1 - header_size) / element_size);
        let out = self.out.item(item, header_size + count * element_size);
        out.id(id(Some(array.raw()))).u32(EMPTY_TRACE).u32(count as u32);
        if kind.is_reference() {
            let element = |index| id(array.element(index).load().map(Object::raw)).to_be_bytes();
            return out.id(class_id(class)).elements(count, element);
        }
        out.u8(type_code(kind));
        match element_size {
            1 => out.array(&array.elements()[..count], u8::to_be_bytes),
            2 => out.array(&array.elements()[..count], u16::to_be_bytes),
            4 => out.array(&array.elements()[..count], u32::to_be_bytes),
            _ => out.array(&array.elements()[..count], u64::to_be_bytes),
        }
    }

    fn thread_roots(&mut self, serial: u32, other: &JavaThread) {
        let out = &mut self.out;
        out.item(Item::ThreadRoot, ID_SIZE + 8).id(id(other.raw_object())).u32(serial).u32(EMPTY_TRACE + serial);
        for monitor in other.locked_objects() {
            out.item(Item::MonitorRoot, ID_SIZE).id(id(Some(monitor)));
        }
        let mut root = |item, slot: *mut usize, depth| {
            // SAFETY: the word is a root of a stopped thread.
            if let address @ 1.. = unsafe { *slot } {
                out.item(item, ID_SIZE + 8).id(address as u64).u32(serial).u32(depth);
            }
        };
        let mut depth = 0;
        for frame in other.frames() {
            frame.format().visit_roots(&frame, &mut |slot| root(Item::FrameRoot, slot, depth));
            let _ = frame.format().visit_activations(&frame, &mut |_| {
                depth += 1;
                ControlFlow::Continue(())
            });
        }
        for slot in (other.first_handle()..other.head.handle_top.get()).step_by(size_of::<usize>()) {
            root(Item::HandleRoot, slot as *mut usize, UNKNOWN_FRAME);
        }
    }
}
