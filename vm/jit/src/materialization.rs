//! Reads the values of an optimised frame, and makes the objects whose allocation was removed.

use merapi_backend::tables::{PackedSource, Recipe, Source, VirtualObject};
use merapi_classfile::Kind;
use merapi_runtime::{Class, Handle, JavaResult, Offset, Reference, Thread, known, monitor, objects};

use crate::frames::OptimizedFrame;

known! {
    BUILDER = "java/lang/AbstractStringBuilder" { BUILDER_VALUE: Reference = "value", BUILDER_COUNT: i32 = "count" }
}

/// A value, in a form that survives collections.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Bits(u64),
    Object(Handle),
    /// By its name.
    Virtual(u16),
}

impl Word {
    /// # Safety
    /// `address` is zero or an object's current address.
    pub unsafe fn reference(thread: &Thread, address: u64) -> Self {
        // SAFETY: the caller's contract.
        unsafe { thread.handle_address(address) }.map_or(Self::Bits(0), Self::Object)
    }
}

pub(crate) fn read(thread: &Thread, frame: &OptimizedFrame, source: PackedSource) -> Word {
    let constant = |index: u16| frame.optimized.tables.constants[usize::from(index)];
    match source.unpack() {
        Source::Dead => Word::Bits(0),
        Source::Narrow(home) => Word::Bits((frame.read(home) as u32).into()),
        Source::Wide(home) => Word::Bits(frame.read(home)),
        Source::NarrowConstant(index) | Source::WideConstant(index) => Word::Bits(constant(index)),
        // SAFETY: nothing has collected since the frame stopped, or else the home is among its roots.
        Source::Reference(home) => unsafe { Word::reference(thread, frame.read(home)) },
        // SAFETY: the constant is zero or the address of a root slot.
        Source::ReferenceConstant(index) => unsafe {
            Word::reference(thread, (constant(index) as usize as *const u64).as_ref().map_or(0, |&address| address))
        },
        Source::Virtual(name) => Word::Virtual(name),
    }
}

/// What `valueOf` would have given for a small value. Storing that value in it again changes nothing.
fn shared_box(thread: &Thread, frame: &OptimizedFrame, description: &VirtualObject) -> Option<Handle> {
    let (Recipe::Box(cache, lowest), &[(_, kind, value)]) = (description.recipe, &*description.fields) else {
        return None;
    };
    let (Word::Object(cache), Word::Bits(bits)) = (read(thread, frame, cache), read(thread, frame, value)) else {
        return None;
    };
    let value = if kind == Kind::Long { bits as i64 } else { (bits as i32).into() };
    let index = usize::try_from(value.checked_sub(lowest.into())?).ok().filter(|&index| index < cache.length())?;
    cache.element(thread, index)
}

/// The objects whose allocation the optimiser had removed, now made.
pub(crate) struct Materialized<'a> {
    descriptions: &'a [VirtualObject],
    objects: Vec<Handle>,
}

impl<'a> Materialized<'a> {
    pub fn allocate(
        thread: &mut Thread,
        frame: &OptimizedFrame,
        descriptions: &'a [VirtualObject],
    ) -> JavaResult<Self> {
        let fields = descriptions.iter().flat_map(|description| &description.fields);
        let values: Vec<_> = fields.map(|&(.., source)| read(thread, frame, source)).collect();
        let allocate = |description: &VirtualObject| {
            if let Some(shared) = shared_box(thread, frame, description) {
                return Ok(shared);
            }
            // SAFETY: the frame keeps the classes that its code names loaded.
            let class = unsafe { Class::at(description.class.0) };
            match description.length {
                Some(length) => objects::new_array(thread, class, length as usize),
                None => objects::new_instance(thread, class),
            }
        };
        let this = Self { descriptions, objects: descriptions.iter().map(allocate).collect::<JavaResult<_>>()? };
        let mut values = values.into_iter();
        for (description, &object) in descriptions.iter().zip(&this.objects) {
            let fields = description.fields.iter().zip(&mut values);
            if description.recipe == Recipe::Pieces {
                this.fill_builder(thread, object, fields.map(|(field, value)| (field.1, value)))?;
                continue;
            }
            for (&(offset, kind, _), value) in fields {
                // SAFETY: the optimiser saw a store of this kind at this offset.
                unsafe {
                    match (kind, kind.size()) {
                        (Kind::Reference, _) => object.set_reference(Offset::new(offset), this.object(value)),
                        (_, 1) => object.write(Offset::new(offset), this.bits(value) as u8),
                        (_, 2) => object.write(Offset::new(offset), this.bits(value) as u16),
                        (_, 4) => object.write(Offset::new(offset), this.bits(value) as u32),
                        _ => object.write(Offset::new(offset), this.bits(value)),
                    }
                }
            }
        }
        for (description, &object) in descriptions.iter().zip(&this.objects) {
            // No other thread can reach the object, so this never waits.
            (0..description.locks).for_each(|_| monitor::enter(thread, object));
        }
        Ok(this)
    }

    /// Builders come last among the objects, so their pieces are whole.
    fn fill_builder(
        &self,
        thread: &mut Thread,
        builder: Handle,
        pieces: impl Iterator<Item = (Kind, Word)>,
    ) -> JavaResult<()> {
        let mut text = Vec::new();
        for (kind, piece) in pieces {
            match (self.object(piece), kind) {
                (Some(bytes), _) => text.extend_from_slice(bytes.get(thread).elements::<u8>()),
                (_, Kind::Char) => text.push(self.bits(piece) as u8),
                _ => text.extend((self.bits(piece) as i64).to_string().bytes()),
            }
        }
        builder.set_reference(&BUILDER_VALUE, objects::array_from(thread, Kind::Byte, &text)?);
        builder.write(&BUILDER_COUNT, text.len() as i32);
        Ok(())
    }

    fn object(&self, word: Word) -> Option<Handle> {
        match word {
            Word::Bits(_) => None,
            Word::Object(object) => Some(object),
            Word::Virtual(name) => {
                let index = self.descriptions.iter().position(|description| description.name == name);
                Some(self.objects[index.expect("a frame state describes the objects that it names")])
            }
        }
    }

    /// For a reference, its address until the next safepoint.
    pub fn bits(&self, word: Word) -> u64 {
        match word {
            Word::Bits(bits) => bits,
            _ => self.object(word).map_or(0, |object| object.raw().address() as u64),
        }
    }
}
