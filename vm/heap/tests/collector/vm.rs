//! A pretend VM with one thread, whose roots are numbered registers. An object's identity is kept in its hash.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;

use merapi_heap::barrier::Field;
use merapi_heap::memory::Mapping;
use merapi_heap::{Collector, Config, Exhausted, Goal, Heap, Host, ReferenceFields, Report};
use merapi_layout::address_map::CLASS_SPACE;
use merapi_layout::class::{ClassHead, Shape, mirror};
use merapi_layout::meta::{Meta, MetaSlice};
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef, align_object_size};
use merapi_layout::thread::AllocationBuffer;
use parking_lot::{Mutex, MutexGuard};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const REGISTERS: usize = 16;
pub const REFERENCE: ReferenceFields = ReferenceFields { referent: 8, discovered: 12, next: 16, timestamp: 24 };
const MIRROR_SIZE: usize = 64;
const FAR_OFFSET: u32 = 300;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// Two references.
    Pair,
    /// One reference, and one beyond what the class's bit map covers.
    Wide,
    Bytes(usize),
    Array(usize),
    /// A mirror with this many static references.
    Mirror(usize),
    Reference(Shape),
}

impl Kind {
    pub fn field_count(self) -> usize {
        match self {
            Self::Pair | Self::Wide => 2,
            Self::Bytes(_) => 0,
            Self::Array(count) | Self::Mirror(count) => count,
            Self::Reference(_) => 1,
        }
    }

    pub fn field(self, object: ObjectRef, index: usize) -> Field {
        assert!(index < self.field_count());
        let offset = match self {
            Self::Wide if index == 1 => FAR_OFFSET as usize,
            Self::Array(_) => ARRAY_BASE_OFFSET as usize + 4 * index,
            Self::Mirror(_) => MIRROR_SIZE + 4 * index,
            _ => 8 + 4 * index,
        };
        // SAFETY: the object is of this kind.
        unsafe { Field::new(object, offset) }
    }

    pub fn size(self) -> usize {
        align_object_size(match self {
            Self::Pair => 16,
            Self::Wide => 304,
            Self::Bytes(length) => 16 + length,
            Self::Array(length) => 16 + 4 * length,
            Self::Mirror(statics) => MIRROR_SIZE + 4 * statics,
            Self::Reference(_) => 32,
        })
    }

    fn shape(self) -> Shape {
        match self {
            Self::Pair | Self::Wide => Shape::Instance,
            Self::Bytes(_) => Shape::PrimitiveArray,
            Self::Array(_) => Shape::ReferenceArray,
            Self::Mirror(_) => Shape::Mirror,
            Self::Reference(shape) => shape,
        }
    }
}

pub struct Vm {
    pub heap: Heap,
    pub reports: RefCell<Vec<Report>>,
    pub clock: Cell<i64>,
    pub active_class: Cell<Option<Meta<ClassHead>>>,
    registers: [Cell<usize>; REGISTERS],
    buffer: AllocationBuffer,
    classes: RefCell<Vec<(Shape, bool, Meta<ClassHead>)>>,
    next_class: Cell<usize>,
    next_id: Cell<u32>,
    _class_space: Mapping,
    _only_heap: MutexGuard<'static, ()>,
}

// SAFETY: a collector thread touches the cells only while the test's thread waits in the collection.
unsafe impl Sync for Vm {}

pub fn write<T>(object: ObjectRef, offset: u32, value: T) {
    // SAFETY: tests pass the offsets of fields that are not references.
    unsafe { ((object.address() + offset as usize) as *mut T).write(value) };
}

pub fn id_of(object: ObjectRef) -> u32 {
    object.hash_word().load(Relaxed)
}

/// A heap of `max_size` bytes whose young generation is exactly 10 units, eden being 8.
pub fn exact(max_size: usize, unit: usize) -> Config {
    Config {
        adaptive: false,
        min_young_size: Some(10 * unit),
        max_young_size: Some(10 * unit),
        ..Config::new(max_size)
    }
}

impl Vm {
    pub fn new(config: Config) -> Self {
        static ONLY_HEAP: Mutex<()> = Mutex::new(());
        Self {
            _only_heap: ONLY_HEAP.lock(),
            _class_space: Mapping::at(CLASS_SPACE.start, MIB).unwrap(),
            heap: Heap::new(config).unwrap(),
            reports: RefCell::default(),
            clock: Cell::default(),
            active_class: Cell::default(),
            registers: Default::default(),
            buffer: AllocationBuffer::default(),
            classes: RefCell::default(),
            next_class: CLASS_SPACE.start.into(),
            next_id: 1.into(),
        }
    }

    pub fn define_class(&self, kind: Kind, unloadable: bool) -> Meta<ClassHead> {
        let address = self.next_class.replace(self.next_class.get() + 512);
        // SAFETY: the memory is mapped, ours, and zero, which is a valid class.
        let class = unsafe { &mut *(address as *mut ClassHead) };
        (class.shape, class.unloadable) = (kind.shape(), unloadable);
        class.far_references = MetaSlice::EMPTY;
        match kind {
            Kind::Pair => (class.instance_size, class.reference_bits) = (kind.size() as u32, 0b1100),
            Kind::Wide => {
                (class.instance_size, class.reference_bits) = (kind.size() as u32, 0b100);
                class.supertypes[0] = FAR_OFFSET;
                // SAFETY: that unused word lives as long as the class.
                class.far_references = unsafe { MetaSlice::from_raw_parts(class.supertypes.as_ptr() as u32, 1) };
            }
            Kind::Bytes(_) => {}
            Kind::Array(_) => class.element_shift = 2,
            Kind::Mirror(_) => class.instance_size = MIRROR_SIZE as u32,
            Kind::Reference(_) => {
                (class.instance_size, class.reference_bits) = (kind.size() as u32, 1 << (REFERENCE.next / 4));
            }
        }
        // SAFETY: a class was just made there.
        unsafe { Meta::from_address(address as u32) }.unwrap()
    }

    fn class_of(&self, kind: Kind) -> Meta<ClassHead> {
        let (mut classes, key) = (self.classes.borrow_mut(), (kind.shape(), kind == Kind::Wide));
        classes.iter().find(|entry| (entry.0, entry.1) == key).map(|entry| entry.2).unwrap_or_else(|| {
            let class = self.define_class(kind, false);
            classes.push((key.0, key.1, class));
            class
        })
    }

    pub fn try_allocate(&self, kind: Kind) -> Result<ObjectRef, Exhausted> {
        self.instantiate(kind, self.class_of(kind))
    }

    pub fn allocate(&self, kind: Kind) -> ObjectRef {
        self.try_allocate(kind).unwrap()
    }

    pub fn instantiate(&self, kind: Kind, class: Meta<ClassHead>) -> Result<ObjectRef, Exhausted> {
        let size = kind.size();
        let address =
            self.heap.allocate(&self.buffer, size).map_or_else(|| self.heap.collect_and_allocate(self, size), Ok)?;
        // SAFETY: the heap has just given us this memory.
        let (bytes, object) =
            unsafe { (std::slice::from_raw_parts(address as *const u8, size), ObjectRef::from_address(address)) };
        assert_eq!(bytes.iter().fold(0, |any, byte| any | byte), 0, "new memory is zero");
        let object = object.unwrap();
        write(object, 0, [class.address(), self.next_id.replace(self.next_id.get() + 1)]);
        match kind {
            Kind::Bytes(length) | Kind::Array(length) => write(object, ARRAY_LENGTH_OFFSET, length as u32),
            Kind::Mirror(statics) => write(object, mirror::SIZE_OFFSET, [size as u32, statics as u32]),
            _ => {}
        }
        Ok(object)
    }

    pub fn get(&self, register: usize) -> Option<ObjectRef> {
        // SAFETY: the heap keeps the registers current.
        unsafe { ObjectRef::from_address(self.registers[register].get()) }
    }

    pub fn set(&self, register: usize, object: impl Into<Option<ObjectRef>>) {
        self.registers[register].set(object.into().map_or(0, ObjectRef::address));
    }

    pub fn collect(&self, goal: Goal) {
        self.heap.collect(self, goal);
    }

    pub fn is_old(&self, register: usize) -> bool {
        let old = self.heap.usage().old;
        self.get(register).unwrap().address() < old.start + old.used
    }

    pub fn collectors(&self) -> Vec<Collector> {
        self.reports.take().iter().map(|report| report.collector).collect()
    }

    /// Puts `count` objects in front of the list in `register`, linked by their first reference.
    pub fn extend_list(&self, register: usize, kind: Kind, count: usize) -> Result<(), Exhausted> {
        for _ in 0..count {
            let head = self.try_allocate(kind)?;
            kind.field(head, 0).store(self.get(register), Relaxed);
            self.set(register, head);
        }
        Ok(())
    }

    pub fn list_length(&self, register: usize, kind: Kind) -> usize {
        std::iter::successors(self.get(register), |&node| kind.field(node, 0).load(Relaxed)).count()
    }
}

// SAFETY: there is one thread, and the registers are its only roots.
unsafe impl Host for Vm {
    fn thread_count(&self) -> usize {
        1
    }

    fn buffer(&self, _: usize) -> &AllocationBuffer {
        &self.buffer
    }

    fn visit_roots(&self, _: usize, visit: &mut dyn FnMut(&Cell<usize>)) {
        self.registers.iter().for_each(visit);
    }

    fn visit_active_classes(&self, _: usize, visit: &mut dyn FnMut(Meta<ClassHead>)) {
        self.active_class.get().into_iter().for_each(visit);
    }

    fn reference_fields(&self) -> ReferenceFields {
        REFERENCE
    }

    fn soft_reference_clock(&self) -> i64 {
        self.clock.get()
    }

    fn collected(&self, report: &Report) {
        if report.left_heap_walkable() {
            assert_eq!(self.heap.verify(self), Ok(()));
        }
        self.reports.borrow_mut().push(report.clone());
    }
}
