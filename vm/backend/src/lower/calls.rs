//! Calls: to Java methods, to the runtime and to helpers.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, AbiParam, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, ExtFuncData, ExternalName,
    InstBuilder, StackSlotData, StackSlotKind, UserExternalName, types,
};
use cranelift_codegen::isa::CallConv;
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::{ClassHead, InterfaceTable};
use merapi_layout::method::MethodHead;
use merapi_layout::thread::ThreadHead;
use merapi_optimizer::ir::{Callee, Helper, Node, Terminator, Type, Value};
use merapi_optimizer::vm::{Dispatch, MethodId};
use smallvec::SmallVec;

use super::{Lowering, Mark, TRUSTED, machine_type};
use crate::tables::StopKind;
use crate::{Referent, Symbol};

/// The thread's first scratch word.
pub(super) const SCRATCH: usize = offset_of!(ThreadHead, scratch);

#[derive(Clone, Copy)]
enum Target {
    Known(Symbol),
    Computed(clif::Value),
}

impl Lowering<'_, '_> {
    fn signature(&mut self, convention: CallConv, arguments: &[clif::Value], result: Type) -> clif::SigRef {
        let parameters = arguments.iter().map(|&argument| self.type_of(argument)).collect();
        *self.signatures.entry((convention, parameters, result)).or_insert_with_key(|(_, parameters, _)| {
            let mut signature = clif::Signature::new(convention);
            signature.params.extend(parameters.iter().map(|&ty| AbiParam::new(ty)));
            signature.returns.extend((result != Type::Void).then(|| AbiParam::new(machine_type(result))));
            self.cursor.func.import_signature(signature)
        })
    }

    pub(super) fn function(&mut self, symbol: Symbol, arguments: &[clif::Value], result: Type) -> clif::FuncRef {
        let convention = match symbol {
            Symbol::Helper(_) | Symbol::Kernel(_) => CallConv::SystemV,
            Symbol::Preserving(_) | Symbol::Unlock | Symbol::FindSupertype => CallConv::PreserveAll,
            _ => CallConv::Winch,
        };
        let signature = self.signature(convention, arguments, result);
        *self.functions.entry((symbol, signature)).or_insert_with(|| {
            let name = UserExternalName::new(0, self.out.symbols.len() as u32);
            self.out.symbols.push(symbol);
            let name = ExternalName::User(self.cursor.func.declare_imported_user_function(name));
            // Stubs are in the code cache, but the VM's own code may be anywhere.
            let colocated = !matches!(symbol, Symbol::Helper(_));
            self.cursor.func.import_function(ExtFuncData { name, signature, colocated, patchable: false })
        })
    }

    pub(super) fn call_preserving(&mut self, symbol: Symbol, arguments: &[clif::Value]) -> clif::Inst {
        let arguments: SmallVec<_, 3> = arguments.iter().map(|&argument| self.widen(argument)).collect();
        let function = self.function(symbol, &arguments, Type::Void);
        self.ins().call(function, &arguments)
    }

    pub(super) fn call_helper(&mut self, node: &Node, helper: Helper) -> Option<clif::Value> {
        let mut arguments = self.get_all(&node.args);
        if let (Helper::CopyBytes, &[from, from_offset, to, to_offset, count]) = (helper, &arguments[..]) {
            // It is `memmove`.
            arguments = SmallVec::from([self.ins().iadd(to, to_offset), self.ins().iadd(from, from_offset), count]);
        }
        let function = self.function(Symbol::Helper(helper), &arguments, node.ty);
        let call = self.ins().call(function, &arguments);
        self.cursor.func.dfg.inst_results(call).first().copied()
    }

    pub(super) fn call(&mut self, value: Value, callee: Callee) -> Option<clif::Value> {
        self.store_live_values();
        let mut arguments = self.get_all(&self.graph[value].args);
        let target = match callee {
            Callee::Java(method, dispatch) => {
                self.out.calls_java = true;
                self.java_target(method, dispatch, &arguments)
            }
            Callee::Runtime(call) => {
                arguments.iter_mut().for_each(|argument| *argument = self.widen(*argument));
                Target::Known(Symbol::Runtime(call))
            }
        };
        self.finish_call(value, target, &arguments)
    }

    pub(super) fn new_multi_array(&mut self, value: Value) -> Option<clif::Value> {
        self.store_live_values();
        let (class, lengths) = (self.graph[value].args[0], &self.graph[value].args[1..]);
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * lengths.len() as u32, 3);
        let slot = self.cursor.func.create_sized_stack_slot(slot);
        for (index, &length) in lengths.iter().rev().enumerate() {
            let length = self.get(length);
            let length = self.ins().sextend(types::I64, length);
            self.ins().stack_store(types::I64, length, slot, 8 * index as i32);
        }
        let last = self.ins().stack_addr(types::I64, slot, 0);
        let arguments = [self.pointer(class), self.word(lengths.len() as i64), last];
        self.finish_call(value, Target::Known(Symbol::Runtime(RuntimeCall::NewMultiArray)), &arguments)
    }

    fn java_target(&mut self, method: MethodId, dispatch: Dispatch, arguments: &[clif::Value]) -> Target {
        let load_from_class = |this: &mut Self, offset: usize| {
            let class = this.class_of(arguments[0]);
            let class = this.widen(class);
            this.ins().uload32(TRUSTED, class, offset as i32)
        };
        let head = match dispatch {
            Dispatch::Direct => {
                self.out.recorder.refer_to(Referent::Method(method));
                return Target::Known(Symbol::EntryOf(method));
            }
            Dispatch::Virtual { offset } => load_from_class(self, offset as usize),
            Dispatch::Interface { selector, .. } => {
                let selector = self.out.recorder.refer_to(Referent::Selector(selector));
                let table = load_from_class(self, offset_of!(ClassHead, interface_table));
                let mask = self.ins().load(types::I32, TRUSTED, table, offset_of!(InterfaceTable, mask) as i32);
                let place = self.ins().band_imm_u(mask, i64::from(selector));
                let place = self.widen(place);
                let place = self.ins().iadd(table, place);
                let entry = self.ins().load(types::I64, TRUSTED, place, offset_of!(InterfaceTable, entries) as i32);

                // A selection takes no block, and the call that follows is predicted anyway.
                let wanted = self.word(selector.into());
                self.store_thread(SCRATCH, wanted);
                let key = self.ins().ireduce(types::I32, entry);
                let found = self.ins().ushr_imm_u(entry, 32);
                let miss = self.function(Symbol::InterfaceMiss, &[], Type::Void);
                let miss = self.ins().func_addr(types::I64, miss);
                let is_hit = self.ins().icmp_imm_u(IntCC::Equal, key, i64::from(selector));
                self.ins().select(is_hit, found, miss)
            }
        };
        Target::Computed(self.ins().load(types::I64, TRUSTED, head, offset_of!(MethodHead, entry) as i32))
    }

    fn finish_call(&mut self, value: Value, target: Target, arguments: &[clif::Value]) -> Option<clif::Value> {
        let (node, block) = (&self.graph[value], &self.graph[self.block]);
        let is_speculative = !matches!(target, Target::Known(Symbol::Runtime(call)) if call != RuntimeCall::Throw);
        let stop =
            self.record_stop(StopKind::Call { result: node.ty, is_speculative, handler: None }, Self::state_of(node));
        let arguments = &self.pass_arguments(arguments)[..];
        let signature = self.signature(CallConv::Winch, arguments, node.ty);
        self.forget_registers();

        let successors = match block.terminator {
            Terminator::Try { normal, handler } if block.nodes.last() == Some(&value) => {
                Some([normal, handler].map(|id| (id, self.block_with_coldness(self.graph[id].is_cold))))
            }
            _ => None,
        };
        let table = successors.map(|[(_, returned), (_, caught)]| {
            let (data, result) =
                (&mut self.cursor.func.dfg, (node.ty != Type::Void).then_some(BlockArg::TryCallRet(0)));
            let on_return = BlockCall::new(returned, result, &mut data.value_lists);
            let on_throw = ExceptionTableItem::Default(BlockCall::new(caught, [], &mut data.value_lists));
            data.exception_tables.push(ExceptionTableData::new(signature, on_return, [on_throw]))
        });
        let room = matches!(target, Target::Known(Symbol::EntryOf(_))).then(|| {
            // Moves at the start of a block count as its first instruction's, which must not be the breakpoint.
            self.ins().sequence_point();
            self.ins().debugtrap()
        });
        let call = match (target, table) {
            (Target::Computed(entry), None) => self.ins().call_indirect(signature, entry, arguments),
            (Target::Computed(entry), Some(table)) => self.ins().try_call_indirect(entry, arguments, table),
            (Target::Known(symbol), _) => {
                let function = self.function(symbol, arguments, node.ty);
                match table {
                    None => self.ins().call(function, arguments),
                    Some(table) => self.ins().try_call(function, arguments, table),
                }
            }
        };
        match room {
            Some(room) => self.mark(&[room, call], Mark::CallThroughEntry(stop)),
            None => self.mark(&[call], Mark::Call(stop)),
        }

        let Some([(normal, returned), (handler, caught)]) = successors else {
            return self.cursor.func.dfg.inst_results(call).first().copied();
        };
        self.add_edge(caught, handler, &[]);
        if node.ty != Type::Void {
            let register = self.add_parameter(returned, machine_type(node.ty));
            self.define(value, register);
        }
        self.add_edge(returned, normal, &[]);
        None
    }
}
