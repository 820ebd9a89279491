//! The behaviours of Cranelift that the back end relies on and that Cranelift does not promise.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockCall, ExceptionTableData, ExceptionTableItem, ExtFuncData, ExternalName, FuncRef,
    InstBuilder, MemFlagsData, Signature, SourceLoc, StackSlotData, StackSlotKind, TrapCode, Type, UserExternalName,
    Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{CompiledCode, Context, MachExceptionHandler};
use iced_x86::{Decoder, Formatter, IntelFormatter};

const TRUSTED: MemFlagsData = MemFlagsData::trusted();
const TRAP: TrapCode = TrapCode::unwrap_user(1);

fn signature(convention: CallConv, parameters: &[Type], results: &[Type]) -> Signature {
    let list = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
    Signature { params: list(parameters), returns: list(results), call_conv: convention }
}

fn import(cursor: &mut FuncCursor<'_>, convention: CallConv, parameters: &[Type]) -> FuncRef {
    let signature = cursor.func.import_signature(signature(convention, parameters, &[]));
    let name = ExternalName::User(cursor.func.declare_imported_user_function(UserExternalName::new(0, 0)));
    cursor.func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
}

fn block(cursor: &mut FuncCursor<'_>) -> Block {
    let block = cursor.func.dfg.make_block();
    cursor.func.layout.append_block(block);
    block
}

/// The code, and its instructions joined by semicolons.
fn compile(
    parameters: &[Type],
    results: &[Type],
    build: impl FnOnce(&mut FuncCursor<'_>, &[Value]),
) -> (CompiledCode, String) {
    let mut context = Context::new();
    context.func.signature = signature(CallConv::Winch, parameters, results);
    let mut cursor = FuncCursor::new(&mut context.func);
    let entry = block(&mut cursor);
    let values: Vec<_> = parameters.iter().map(|&ty| cursor.func.dfg.append_block_param(entry, ty)).collect();
    cursor.goto_bottom(entry);
    build(&mut cursor, &values);
    let code = context.compile(&*merapi_backend::native_isa(true).unwrap(), &mut ControlPlane::default()).unwrap();
    let mut text = String::new();
    for instruction in Decoder::new(64, code.code_buffer(), 0) {
        IntelFormatter::new().format(&instruction, &mut text);
        text.push_str("; ");
    }
    (code.clone(), text)
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts
        .iter()
        .fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in order in {text}")).1);
}

#[test]
fn every_function_has_a_frame_and_six_integers_and_eight_floats_travel_in_registers() {
    let (_, text) = compile(&[[I64; 6].as_slice(), &[F64; 8]].concat(), &[], |cursor, values| {
        cursor.ins().store(TRUSTED, values[13], values[5], 0);
        cursor.ins().return_(&[]);
    });
    assert!(text.starts_with("push rbp; mov rbp,rsp; "), "{text}");
    assert_in_order(&text, &["[r9],xmm7", "pop rbp; ret; "]);
}

#[test]
fn an_epilogue_restores_the_stack_pointer_twice_and_ends_the_source_range_of_its_return() {
    let (code, text) = compile(&[I64], &[], |cursor, values| {
        let slot = cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        cursor.ins().stack_store(I64, values[0], slot, 0);
        let callee = import(cursor, CallConv::SystemV, &[I64; 8]);
        cursor.ins().call(callee, &[values[0]; 8]);
        let instruction = cursor.ins().return_(&[]);
        cursor.func.set_srcloc(instruction, SourceLoc::new(7));
    });
    assert_in_order(&text, &["sub rsp,20h; ", "add rsp,20h; mov rsp,rbp; pop rbp; ret; "]);
    let range = code.buffer.get_srclocs_sorted().iter().find(|range| range.loc.as_abs().bits() == 7).unwrap();
    assert_eq!(range.end as usize, code.code_buffer().len());
}

#[test]
fn the_pinned_register_is_r15() {
    let (_, text) = compile(&[], &[I64], |cursor, _| {
        let thread = cursor.ins().get_pinned_reg(I64);
        let word = cursor.ins().load(I64, TRUSTED, thread, 8);
        cursor.ins().return_(&[word]);
    });
    assert_in_order(&text, &[",r15; ", "+8]"]);
}

#[test]
fn only_a_preserving_callee_keeps_registers() {
    for (convention, spills) in [(CallConv::Winch, true), (CallConv::PreserveAll, false)] {
        let (code, text) = compile(&[I64, F64], &[], |cursor, values| {
            let callee = import(cursor, convention, &[]);
            cursor.ins().call(callee, &[]);
            cursor.ins().store(TRUSTED, values[1], values[0], 0);
            cursor.ins().return_(&[]);
        });
        assert_eq!(code.buffer.frame_layout().unwrap().frame_to_fp_offset != 0, spills, "{text}");
    }
}

#[test]
fn a_conditional_trap_is_one_long_jump_in_its_own_source_range_and_leaves_the_stack_aligned() {
    let (code, text) = compile(&[I32], &[], |cursor, values| {
        let slot = cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        cursor.ins().stack_store(I64, values[0], slot, 0);
        let passes = cursor.ins().icmp_imm_u(IntCC::UnsignedLessThan, values[0], 5);
        let trap = cursor.ins().trapz(passes, TRAP);
        cursor.func.set_srcloc(trap, SourceLoc::new(7));
        cursor.ins().return_(&[]);
    });
    assert_in_order(&text, &["sub rsp,10h", "mov [rsp],edi", "cmp edi,5; jae ", "ret; ud2"]);
    let ranges = code.buffer.get_srclocs_sorted().iter().filter(|range| range.loc.as_abs().bits() == 7);
    assert_eq!(ranges.map(|range| range.end - range.start).collect::<Vec<_>>(), [3 + 6, 2]);
}

#[test]
fn slots_lie_in_order_above_the_arguments_of_c_calls() {
    let (code, _) = compile(&[I64], &[], |cursor, values| {
        for size in [24, 8] {
            cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3));
        }
        let callee = import(cursor, CallConv::SystemV, &[I64; 7]);
        cursor.ins().call(callee, &[values[0]; 7]);
        cursor.ins().return_(&[]);
    });
    let slots = code.buffer.frame_layout().unwrap().stackslots.values();
    assert_eq!(slots.map(|slot| slot.offset).collect::<Vec<_>>(), [16, 40]);
}

#[test]
fn a_handler_runs_on_the_frame_of_its_call() {
    let (code, _) = compile(&[I64], &[], |cursor, values| {
        let slot = cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        cursor.ins().stack_store(I64, values[0], slot, 0);
        let (callee, returned, caught) = (import(cursor, CallConv::Winch, &[]), block(cursor), block(cursor));
        let data = &mut cursor.func.dfg;
        let [on_return, on_throw] = [returned, caught].map(|block| BlockCall::new(block, [], &mut data.value_lists));
        let table = ExceptionTableData::new(
            data.ext_funcs[callee].signature,
            on_return,
            [ExceptionTableItem::Default(on_throw)],
        );
        let table = data.exception_tables.push(table);
        cursor.ins().try_call(callee, &[], table);
        cursor.goto_bottom(returned);
        cursor.ins().return_(&[]);
        cursor.goto_bottom(caught);
        cursor.ins().trap(TRAP);
    });
    let (layout, call) = (code.buffer.frame_layout().unwrap(), code.buffer.call_sites().next().unwrap());
    assert_eq!((call.frame_offset, layout.frame_to_fp_offset), (Some(16), 16));
    let &[MachExceptionHandler::Default(handler)] = call.exception_handlers else { panic!("{call:?}") };
    assert_eq!(handler.as_offset(), code.buffer.traps()[0].offset);
}

#[test]
fn a_symbols_address_is_taken_in_place_and_a_marked_breakpoint_is_one_byte() {
    let (code, text) = compile(&[], &[I64], |cursor, _| {
        let callee = import(cursor, CallConv::PreserveAll, &[]);
        let address = cursor.ins().func_addr(I64, callee);
        cursor.ins().sequence_point();
        cursor.ins().debugtrap();
        cursor.ins().call(callee, &[]);
        cursor.ins().return_(&[address]);
    });
    assert_in_order(&text, &["lea rax,", "int3; call"]);
    let [address, call] = code.buffer.relocs() else { panic!("{text}") };
    assert_eq!(call.offset - address.offset, 4 + 1 + 1);
}

#[test]
fn the_second_target_of_a_branch_comes_first_unless_it_is_cold() {
    for (is_cold, order) in [(false, ["mov eax,2", "mov eax,1"]), (true, ["mov eax,1", "mov eax,2"])] {
        let (_, text) = compile(&[I32], &[I32], |cursor, values| {
            let targets = [block(cursor), block(cursor)];
            cursor.ins().brif(values[0], targets[0], &[], targets[1], &[]);
            for (result, target) in (1..).zip(targets) {
                cursor.goto_bottom(target);
                let result = cursor.ins().iconst(I32, result);
                cursor.ins().return_(&[result]);
            }
            if is_cold {
                cursor.func.layout.set_cold(targets[1]);
            }
        });
        assert_in_order(&text, &order);
    }
}

#[test]
fn loads_are_neither_merged_nor_moved_past_a_call_or_store() {
    let (_, text) = compile(&[I64], &[I64], |cursor, values| {
        let callee = import(cursor, CallConv::PreserveAll, &[]);
        let first = cursor.ins().load(I64, TRUSTED, values[0], 8);
        cursor.ins().call(callee, &[]);
        let second = cursor.ins().load(I64, TRUSTED, values[0], 8);
        cursor.ins().store(TRUSTED, values[0], values[0], 16);
        let sum = cursor.ins().iadd(first, second);
        cursor.ins().return_(&[sum]);
    });
    assert_in_order(&text, &["[rdi+8]", "call", "[rdi+8]", "mov [rdi+10h]"]);
}
