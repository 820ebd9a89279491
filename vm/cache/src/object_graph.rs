//! A copy of the JDK's objects that some roots reach, from which another run can make them again.
//!
//! Objects whose identity matters outside the graph are not copied but named: interned strings, mirrors, and the
//! values of static final fields, such as enum constants and empty collections.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use merapi_layout::class::Shape;
use merapi_layout::object::{ARRAY_BASE_OFFSET, REFERENCE_SIZE};
use merapi_runtime::{ClassRef, FieldRef, Handle, JavaResult, Loader, Offset, Thread};
use merapi_runtime::{known, linking, loading, mirror, objects, strings};
use merapi_store::{Builder, Entry, Key, Piece, key_of};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const WORD: u32 = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Copied {
    class: u32,
    /// For an array.
    length: u32,
    identity_hash: u32,
}

/// A word of a copied object that is not zero. The value of a reference is its object's number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Word {
    object: u32,
    offset: u32,
    value: u32,
}

/// An object that the graph refers to by name.
#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
enum Named<'a> {
    String(&'a [u8]),
    Mirror(&'a [u8]),
    /// A class, and the offset of its field.
    Constant(&'a [u8], u32),
}

/// Set in the number of a named object.
const NAMED: u32 = 1 << 31;

/// The copied objects, their primitive words and their references are pieces of their own.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedGraph<'a> {
    #[serde(borrow)]
    classes: Vec<&'a [u8]>,
    /// With their identity hashes, on which the copied hash tables may depend.
    named: Vec<(Named<'a>, u32)>,
    pieces: [Piece; 3],
}

/// What a graph must not include.
pub(crate) struct Limits {
    /// Whether the static fields of a class are set from the graph, and so cannot name its objects.
    pub is_dependent: fn(ClassRef) -> bool,
    /// Whether a reference field is left null.
    pub is_dropped: fn(FieldRef) -> bool,
}

#[derive(Default)]
pub(crate) struct Graph {
    classes: Vec<ClassRef>,
    named: Vec<(Named<'static>, u32)>,
    /// The texts of the strings in `named`, in order.
    texts: Vec<Vec<u8>>,
    objects: Vec<Handle>,
    copied: Vec<Copied>,
    primitives: Vec<Word>,
    references: Vec<Word>,
}

/// What the static final fields of the boot loader's classes hold, by address.
fn constants(thread: &Thread, limits: &Limits) -> FxHashMap<usize, Named<'static>> {
    let mut constants = FxHashMap::default();
    for class in Loader::boot().classes().into_iter().filter(|&it| it.is_initialized() && !(limits.is_dependent)(it)) {
        for field in
            class.fields().iter().filter(|it| it.is_static() && it.access().is_final() && it.kind().is_reference())
        {
            // SAFETY: the field is a reference, in the mirror.
            if let Some(value) = class.mirror(thread).get(thread).reference(unsafe { Offset::new(field.offset()) }) {
                constants.entry(value.raw().address()).or_insert(Named::Constant(class.name(), field.offset()));
            }
        }
    }
    constants
}

/// Whether a copy is as good as the original, and its class can be found again.
fn is_plain(class: ClassRef) -> bool {
    let is_known_to_vm = class.name().starts_with(b"java/lang/invoke/") || known::THREAD.is_supertype_of(class);
    (class.is_array() || class.head.shape == Shape::Instance)
        && class.loader().is_boot()
        && !(class.element().is_hidden() || class.head.has_finalizer || is_known_to_vm)
}

impl Graph {
    /// Copies what `roots` reach, which are numbered from zero, unless something there cannot be made again.
    pub fn capture(thread: &Thread, roots: &[Handle], limits: &Limits) -> Option<Self> {
        let (mut graph, constants) = (Self::default(), constants(thread, limits));
        let mut numbers = FxHashMap::<usize, u32>::default();
        let mut number_of = |graph: &mut Self, object: Handle| {
            let address = object.raw().address();
            *numbers.entry(address).or_insert_with(|| graph.add(thread, object, constants.get(&address).copied()))
        };
        roots.iter().for_each(|&root| _ = number_of(&mut graph, root));
        while let Some(&object) = graph.objects.get(graph.copied.len()) {
            let (class, number) = (Some(object.class()).filter(|&class| is_plain(class))?, graph.copied.len() as u32);
            let (primitives, references) = layout(object, limits);
            for offset in primitives {
                // SAFETY: the word holds only primitive fields or elements, and padding.
                let value = object.read(unsafe { Offset::<u32>::new(offset) });
                graph.primitives.extend((value != 0).then_some(Word { object: number, offset, value }));
            }
            for offset in references {
                // SAFETY: a reference is there.
                if let Some(target) = object.reference(thread, unsafe { Offset::new(offset) }) {
                    let value = number_of(&mut graph, target);
                    graph.references.push(Word { object: number, offset, value });
                }
            }
            if !graph.classes.contains(&class) {
                graph.classes.push(class);
            }
            graph.copied.push(Copied {
                class: graph.classes.iter().position(|&known| known == class)? as u32,
                length: if class.is_array() { object.length() as u32 } else { 0 },
                identity_hash: object.raw().hash_word().load(Relaxed),
            });
        }
        Some(graph)
    }

    fn add(&mut self, thread: &Thread, object: Handle, constant: Option<Named<'static>>) -> u32 {
        let named = if known::STRING.is(object.class()) {
            let text = strings::to_modified_utf8(object.get(thread));
            let is_interned = strings::find_interned(thread, &text).is_some_and(|it| it.is_same(object));
            self.texts.extend(is_interned.then_some(text));
            is_interned.then_some(Named::String(&[]))
        } else if known::CLASS.is(object.class()) {
            Some(mirror::class_of(object)).filter(|&it| it.loader().is_boot()).map(|it| Named::Mirror(it.name()))
        } else {
            constant
        };
        if let Some(named) = named {
            self.named.push((named, object.raw().hash_word().load(Relaxed)));
            return NAMED | (self.named.len() - 1) as u32;
        }
        self.objects.push(object);
        (self.objects.len() - 1) as u32
    }

    /// The copied objects, by number.
    pub fn objects(&self) -> &[Handle] {
        &self.objects
    }

    fn all_named(&self) -> impl Iterator<Item = (Named<'_>, u32)> {
        let mut texts = self.texts.iter();
        self.named.iter().map(move |&(named, hash)| match named {
            Named::String(_) => (Named::String(texts.next().expect("each string has its text")), hash),
            _ => (named, hash),
        })
    }

    /// A digest of how many objects of each class there are, and of the named ones. The rest depends on the order of
    /// the library's sets, which differs from run to run.
    pub fn fingerprint(&self) -> Key {
        let instances = self.objects.iter().map(|object| object.class()).filter(|class| !class.is_array());
        let keys = instances.map(|class| key_of(class.name())).chain(self.all_named().map(|(named, _)| key_of(named)));
        keys.fold(0, Key::wrapping_add)
    }

    pub fn save(&self, builder: &mut Builder) -> SavedGraph<'_> {
        let (primitives, references) = (bytemuck::cast_slice(&self.primitives), bytemuck::cast_slice(&self.references));
        SavedGraph {
            classes: self.classes.iter().map(|class| class.name()).collect(),
            named: self.all_named().collect(),
            pieces: [bytemuck::cast_slice(&self.copied), primitives, references].map(|bytes| builder.add(bytes)),
        }
    }
}

/// The offsets of the object's words that hold primitives, and of its references. The VM's hidden fields are neither.
fn layout(object: Handle, limits: &Limits) -> (Vec<u32>, Vec<u32>) {
    let class = object.class();
    if class.is_array() {
        let end = ARRAY_BASE_OFFSET + ((object.length() as u32) << class.head.element_shift);
        let words = (ARRAY_BASE_OFFSET..end).step_by(REFERENCE_SIZE as usize).collect();
        return if class.head.shape == Shape::ReferenceArray { (Vec::new(), words) } else { (words, Vec::new()) };
    }
    let fields = || class.ancestry().flat_map(|class| class.fields().pointers()).filter(|field| !field.is_static());
    let words = |field: FieldRef| {
        (field.offset() / WORD * WORD..field.offset() + field.kind().size() as u32).step_by(WORD as usize)
    };
    let references = fields().filter(|&field| field.kind().is_reference() && !(limits.is_dropped)(field));
    (
        fields().filter(|field| !field.kind().is_reference()).flat_map(words).collect(),
        references.map(|it| it.offset()).collect(),
    )
}

/// A graph whose classes and named objects have been found.
pub(crate) struct Prepared<'e> {
    pub classes: Vec<ClassRef>,
    named: Vec<Handle>,
    copied: &'e [Copied],
    primitives: &'e [Word],
    references: &'e [Word],
}

impl SavedGraph<'_> {
    /// Links the classes, and initialises those that hold named objects. `None` if something is not as it was.
    pub fn prepare<'e>(&self, thread: &mut Thread, entry: &'e Entry) -> JavaResult<Option<Prepared<'e>>> {
        let [Some(copied), Some(primitives), Some(references)] = self.pieces.map(|piece| entry.bytes(piece)) else {
            return Ok(None);
        };
        let load = |thread: &mut Thread, name| loading::load(thread, Loader::boot(), name);
        let mut named = Vec::with_capacity(self.named.len());
        for &(name, hash) in &self.named {
            let object = match name {
                Named::String(text) => Some(strings::interned(thread, text)?),
                Named::Mirror(name) => loading::try_load(thread, Loader::boot(), name)?.map(|it| it.mirror(thread)),
                Named::Constant(holder, offset) => {
                    let holder = load(thread, holder)?;
                    linking::initialize(thread, holder)?;
                    // SAFETY: the class is the same as when the field had this offset.
                    holder.mirror(thread).reference(thread, unsafe { Offset::new(offset) })
                }
            };
            let takes_hash = |object: &Handle| {
                hash == 0
                    || object
                        .raw()
                        .hash_word()
                        .compare_exchange(0, hash, Relaxed, Relaxed)
                        .err()
                        .is_none_or(|own| own == hash)
            };
            let Some(object) = object.filter(takes_hash) else { return Ok(None) };
            named.push(object);
        }
        let link = |&name| load(thread, name).and_then(|class| linking::link(thread, class).map(|()| class));
        Ok(Some(Prepared {
            classes: self.classes.iter().map(link).collect::<JavaResult<_>>()?,
            named,
            copied: bytemuck::cast_slice(copied),
            primitives: bytemuck::cast_slice(primitives),
            references: bytemuck::cast_slice(references),
        }))
    }
}

impl Prepared<'_> {
    /// Makes the objects, and returns them by number. The caller initialises their classes before they are used.
    pub fn materialize(&self, thread: &mut Thread) -> JavaResult<Vec<Handle>> {
        let mut objects = Vec::with_capacity(self.copied.len());
        for &Copied { class, length, identity_hash } in self.copied {
            let class = self.classes[class as usize];
            let object = match class.is_array() {
                true => objects::new_array(thread, class, length as usize)?,
                false => objects::allocate(thread, class, class.head.instance_size as usize)?,
            };
            object.raw().hash_word().store(identity_hash, Relaxed);
            objects.push(object);
        }
        // SAFETY: each object is of the class, and of the length, that had these words.
        unsafe {
            self.primitives
                .iter()
                .for_each(|word| objects[word.object as usize].write(Offset::new(word.offset), word.value));
            for &Word { object, offset, value } in self.references {
                let target =
                    if value & NAMED == 0 { objects[value as usize] } else { self.named[(value & !NAMED) as usize] };
                objects[object as usize].set_reference(Offset::new(offset), target);
            }
        }
        Ok(objects)
    }
}
