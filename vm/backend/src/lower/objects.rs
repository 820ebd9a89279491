//! Instructions that work on headers, classes and the thread: allocation, locking, type tests and polls.

use std::mem::offset_of;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use merapi_classfile::Kind;
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::{ClassHead, PRIMARY_SUPERTYPES, SUPERTYPE_OVERFLOW, state};
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, align_object_size, header, object_alignment};
use merapi_layout::thread::{POLL_ARMED, RECURSIVE_LOCK, ThreadHead};
use merapi_optimizer::ir::{Constant, Node, Value};
use merapi_optimizer::vm::ClassId;
use smallvec::SmallVec;

use super::calls::SCRATCH;
use super::memory::storage_type;
use super::{Lowering, TRUSTED};
use crate::{Referent, Symbol};

const BUFFER_TOP: usize = offset_of!(ThreadHead, allocation.top);
const BUFFER_END: usize = offset_of!(ThreadHead, allocation.end);
const LOCK_TOP: usize = offset_of!(ThreadHead, lock_top);

impl Lowering<'_, '_> {
    pub(super) fn class_of(&mut self, object: clif::Value) -> clif::Value {
        let word = self.ins().load(types::I32, TRUSTED, object, 0);
        self.ins().band_imm_u(word, i64::from(header::CLASS_MASK))
    }

    pub(super) fn mirror_of(&mut self, class: Value) -> clif::Value {
        let class = self.pointer(class);
        let slot = self.ins().uload32(TRUSTED, class, offset_of!(ClassHead, mirror) as i32);
        self.ins().load(types::I64, TRUSTED, slot, 0)
    }

    /// A value that equals `target` exactly when `class` is a subtype of it.
    pub(super) fn find_supertype(&mut self, class: Value, target: Value) -> clif::Value {
        let class = self.pointer(class);
        let found = if let Some(Constant::Class(known)) = self.graph.constant(target) {
            let offset = self.environment.supertype_offset(known);
            let found = self.ins().load(types::I32, TRUSTED, class, offset as i32);
            if (offset as usize) < offset_of!(ClassHead, supertypes) + PRIMARY_SUPERTYPES * size_of::<u32>() {
                return found;
            }
            found
        } else {
            let target = self.pointer(target);
            let offset = self.ins().uload32(TRUSTED, target, offset_of!(ClassHead, supertype_offset) as i32);
            let place = self.ins().iadd(class, offset);
            self.ins().load(types::I32, TRUSTED, place, 0)
        };
        let (search, join) = (self.new_cold_block(), self.new_block());
        let overflow = self.ins().band_imm_u(found, i64::from(SUPERTYPE_OVERFLOW));
        let is_certain = self.ins().icmp_imm_u(IntCC::Equal, overflow, 0);
        self.ins().brif(is_certain, join, &[found.into()], search, &[]);

        self.cursor.goto_bottom(search);
        let target = self.peek(target);
        self.call_preserving(Symbol::FindSupertype, &[class, target]);
        let thread = self.thread();
        let found = self.ins().load(types::I32, TRUSTED, thread, SCRATCH as i32);
        self.jump(join, &[found]);

        self.cursor.goto_bottom(join);
        self.add_parameter(join, types::I32)
    }

    /// Takes `size` bytes, which are already zero, from the thread's buffer and gives them a header.
    fn allocate(&mut self, class: clif::Value, size: clif::Value, slow: clif::Block) -> clif::Value {
        let thread = self.thread();
        let object = self.load_field(thread, BUFFER_TOP);
        let top = self.ins().iadd(object, size);
        let end = self.load_field(thread, BUFFER_END);
        let fits = self.ins().icmp(IntCC::UnsignedLessThanOrEqual, top, end);
        self.continue_if(fits, slow);
        self.ins().store(TRUSTED, top, thread, BUFFER_TOP as i32);
        self.ins().store(TRUSTED, class, object, 0);
        object
    }

    pub(super) fn new_instance(&mut self, node: &Node, class: ClassId, size: u32) -> clif::Value {
        let path = self.compact_slow_path();
        let (header, size) = (self.constant(Constant::Class(class)), self.word(size.into()));
        let object = self.allocate(header, size, path.block);
        let arguments = |this: &mut Self| [this.address_of(Referent::Class(class))].into();
        self.join_slow_path(path, node, RuntimeCall::NewInstance, arguments, Some(object)).unwrap_or(object)
    }

    pub(super) fn new_array(&mut self, node: &Node, element: Kind) -> clif::Value {
        let (class, length) = (self.get(node.args[0]), self.get(node.args[1]));
        let path = self.compact_slow_path();
        let (base, width) = (ARRAY_BASE_OFFSET as usize, storage_type(element).bytes());
        let size = if let Some(Constant::Int(length @ 0..)) = self.graph.constant(node.args[1]) {
            self.word(align_object_size(base + length as usize * width as usize) as i64)
        } else {
            let length = self.widen(length);
            let bytes = self.ins().ishl_imm_u(length, i64::from(width.ilog2()));
            let padded = self.ins().iadd_imm_u(bytes, (base + object_alignment() - 1) as i64);
            self.ins().band_imm_s(padded, -(object_alignment() as i64))
        };
        let array = self.allocate(class, size, path.block);
        self.ins().store(TRUSTED, length, array, ARRAY_LENGTH_OFFSET as i32);
        let arguments = |this: &mut Self| node.args.iter().map(|&value| this.peek(value)).collect();
        self.join_slow_path(path, node, RuntimeCall::NewArray, arguments, Some(array)).unwrap_or(array)
    }

    pub(super) fn initialize_class(&mut self, node: &Node, class: ClassId) {
        let path = self.compact_slow_path();
        let address = self.address_of(Referent::Class(class));
        let current = self.ins().uload8(types::I32, TRUSTED, address, offset_of!(ClassHead, state) as i32);
        let is_ready = self.ins().icmp_imm_u(IntCC::Equal, current, i64::from(state::INITIALIZED));
        self.continue_if(is_ready, path.block);
        self.join_slow_path(path, node, RuntimeCall::InitializeClass, |_| [address].into(), None);
    }

    /// The method's entry has checked the stack's depth, so only a request can matter here.
    pub(super) fn poll(&mut self, node: &Node) {
        let path = self.slow_path();
        let word = self.load_thread(offset_of!(ThreadHead, poll));
        let is_calm = self.ins().icmp_imm_s(IntCC::NotEqual, word, POLL_ARMED as i64);
        self.continue_if(is_calm, path.block);
        self.join_slow_path(path, node, RuntimeCall::Poll, |_| SmallVec::new(), None);
    }

    /// Flips the header's `LOCKED` bit if none of the `absent` bits is set, and says whether it did.
    fn flip_lock_bit(&mut self, object: clif::Value, absent: u32) -> clif::Value {
        let word = self.ins().load(types::I32, TRUSTED, object, 0);
        let expected = self.ins().band_imm_u(word, i64::from(!absent));
        let flipped = self.ins().bxor_imm_u(expected, i64::from(header::LOCKED));
        let found = self.ins().atomic_cas(TRUSTED, object, expected, flipped);
        self.ins().icmp(IntCC::Equal, found, expected)
    }

    pub(super) fn lock(&mut self, node: &Node) {
        let object = self.get(node.args[0]);
        let path = self.compact_slow_path();
        let top = self.load_thread(LOCK_TOP);
        let end = self.load_thread(offset_of!(ThreadHead, lock_end));
        let has_room = self.ins().icmp(IntCC::NotEqual, top, end);
        self.continue_if(has_room, path.block);

        let (first_time, push) = (self.new_block(), self.new_block());
        let last = self.ins().load(types::I64, TRUSTED, top, -8);
        let [last, marked] = [last, object].map(|entry| self.ins().bor_imm_u(entry, RECURSIVE_LOCK as i64));
        let is_recursive = self.ins().icmp(IntCC::Equal, last, marked);
        self.ins().brif(is_recursive, push, &[marked.into()], first_time, &[]);

        self.cursor.goto_bottom(first_time);
        let acquired = self.flip_lock_bit(object, header::LOCKED);
        self.ins().brif(acquired, push, &[object.into()], path.block, &[]);

        self.cursor.goto_bottom(push);
        let entry = self.add_parameter(push, types::I64);
        self.ins().store(TRUSTED, entry, top, 0);
        let top = self.ins().iadd_imm_s(top, 8);
        self.store_thread(LOCK_TOP, top);
        self.join_slow_path(path, node, RuntimeCall::MonitorEnter, |_| [object].into(), None);
    }

    pub(super) fn unlock(&mut self, node: &Node) {
        let object = self.get(node.args[0]);
        if node.state.is_some() {
            let path = self.compact_slow_path();
            self.unlock_inline(object, path.block);
            self.join_slow_path(path, node, RuntimeCall::MonitorExit, |_| [object].into(), None);
            return;
        }
        let (slow, join) = (self.new_cold_block(), self.new_block());
        self.unlock_inline(object, slow);
        self.jump(join, &[]);
        self.cursor.goto_bottom(slow);
        self.call_preserving(Symbol::Unlock, &[object]);
        self.jump(join, &[]);
        self.cursor.goto_bottom(join);
    }

    fn unlock_inline(&mut self, object: clif::Value, slow: clif::Block) {
        let (recursive, last_time, pop) = (self.new_block(), self.new_block(), self.new_block());
        let top = self.load_thread(LOCK_TOP);
        let last = self.ins().load(types::I64, TRUSTED, top, -8);
        let differs = self.ins().icmp(IntCC::NotEqual, last, object);
        self.ins().brif(differs, recursive, &[], last_time, &[]);

        self.cursor.goto_bottom(last_time);
        let released = self.flip_lock_bit(object, header::CONTENDED);
        self.ins().brif(released, pop, &[], slow, &[]);

        self.cursor.goto_bottom(recursive);
        let marked = self.ins().bor_imm_u(object, RECURSIVE_LOCK as i64);
        let is_recursive = self.ins().icmp(IntCC::Equal, last, marked);
        self.ins().brif(is_recursive, pop, &[], slow, &[]);

        self.cursor.goto_bottom(pop);
        let top = self.ins().iadd_imm_s(top, -8);
        self.store_thread(LOCK_TOP, top);
    }
}
