//! The decoder and the analyses, on bytecode written by hand. The verifier's tests run them on real classes.

use merapi_classfile::analysis::{
    FlowGraph, Liveness, ReferenceMaps, StackDepths, SubroutineError, inline_subroutines,
};
use merapi_classfile::opcode::*;
use merapi_classfile::{Code, Condition, ConstantPool, Instruction, Kind};

fn no_pool() -> ConstantPool<'static> {
    ConstantPool::new(&[], &[])
}

/// A `Code` attribute with four stack slots and four locals. Handlers are start, end and target.
fn body(bytecode: &[u8], handlers: &[[u16; 3]]) -> Vec<u8> {
    let table = handlers.iter().flat_map(|&[start, end, target]| [start, end, target, 0]);
    let table = [handlers.len() as u16].into_iter().chain(table).chain([0]).flat_map(u16::to_be_bytes);
    [&[0, 4, 0, 4], &(bytecode.len() as u32).to_be_bytes(), bytecode, &table.collect::<Vec<_>>()].concat()
}

#[test]
fn the_decoder_agrees_with_the_opcode_table() {
    for (opcode, info) in (0..).zip(&TABLE).filter(|(_, info)| info.length != VARIES) {
        let bytes = [opcode, 4, 0, 0, 0];
        let (instruction, next) = Instruction::decode(&bytes, 0);
        assert_eq!(next, info.length.into(), "{}", info.mnemonic);
        assert_eq!(Instruction::try_decode(&bytes[..next as usize - 1], 0), None);
        if info.pops != VARIES && info.pushes != VARIES && !(LDC..=LDC2_W).contains(&opcode) {
            assert_eq!(
                instruction.stack_effect(no_pool()),
                (info.pops.into(), info.pushes.into()),
                "{}",
                info.mnemonic
            );
        }
    }
}

#[test]
fn variants_fold_into_one_form() {
    for bytes in [&[DLOAD_2][..], &[DLOAD, 2], &[WIDE, DLOAD, 0, 2]] {
        assert_eq!(Instruction::decode(bytes, 0), (Instruction::Load(Kind::Double, 2), bytes.len() as u32));
    }
    assert_eq!(Instruction::decode(&[WIDE, IINC, 1, 0, 0xff, 0], 0).0, Instruction::Increment(256, -256));
    assert_eq!(Instruction::decode(&[NOP, IFNONNULL, 0xff, 0xff], 1).0, Instruction::IfNull(Condition::Ne, 0));
    assert_eq!(Instruction::decode(&[F2L], 0).0, Instruction::Convert(Kind::Float, Kind::Long));
}

#[test]
fn a_loop_has_a_header_and_keeps_its_locals_live() {
    let body = body(&[ICONST_0, ISTORE_1, ILOAD_1, ILOAD_0, IF_ICMPLT, 0xff, 0xfe, RETURN, NOP], &[]);
    let code = Code::new(&body);
    let graph = FlowGraph::new(code);
    let shape: Vec<_> = graph.blocks.iter().map(|it| (it.start, it.is_loop_header, it.is_reachable)).collect();
    assert_eq!(shape, [(0, false, true), (2, true, true), (7, false, true), (8, false, false)]);
    let depths = StackDepths::new(no_pool(), code, &graph);
    assert_eq!([4, 5, 7, 8].map(|bci| depths.at(bci)), [Some(2), None, Some(0), None]);
    let liveness = Liveness::new(code, &graph);
    let live = |bci| liveness.at_entry(graph.block_at(bci)).iter().collect::<Vec<_>>();
    assert_eq!([0, 4, 7].map(live), [vec![0], vec![0, 1], vec![]]);
}

#[test]
fn a_reference_counts_whether_or_not_it_is_read_again() {
    let body = body(&[LCONST_0, ALOAD_1, DUP_X2, ASTORE_0, NOP, RETURN, ALOAD_0, ARETURN], &[[0, 5, 6]]);
    let maps = ReferenceMaps::compute(no_pool(), Code::new(&body), b"([I)V", false);
    let at = |bci| (maps.at(bci).locals().collect(), maps.at(bci).stack().collect(), maps.at(bci).stack_depth());
    assert_eq!(at(1), (vec![0, 1], vec![], 2));
    assert_eq!(at(3), (vec![0, 1], vec![0, 3], 4));
    assert_eq!(at(5), (vec![0, 1], vec![0], 3));
    assert_eq!(at(6), (vec![0, 1], vec![0], 1));
}

/// Two calls of a subroutine that skips `size` bytes.
fn calls_twice(size: u16) -> Vec<u8> {
    let [high, low] = (size + 3).to_be_bytes();
    let start = [JSR, 0, 7, JSR, 0, 4, RETURN, ASTORE_1, ILOAD_0, IFEQ, high, low];
    body(&[&start[..], &vec![NOP; size.into()], &[RET, 1]].concat(), &[])
}

#[test]
fn each_call_gets_a_copy_of_its_subroutine() {
    let inlined = inline_subroutines(no_pool(), Code::new(&calls_twice(0))).unwrap().unwrap();
    #[rustfmt::skip]
    assert_eq!(Code::new(&inlined).bytecode(), [
        ACONST_NULL, GOTO, 0, 8, ACONST_NULL, GOTO, 0, 12, RETURN,
        ASTORE_1, ILOAD_0, IFEQ, 0, 3, GOTO, 0xff, 0xf6,
        ASTORE_1, ILOAD_0, IFEQ, 0, 3, GOTO, 0xff, 0xf2,
    ]);
    assert_eq!(inline_subroutines(no_pool(), Code::new(&inlined)), Ok(None));
}

#[test]
fn large_copies_use_far_branches_until_the_limit() {
    let inlined = inline_subroutines(no_pool(), Code::new(&calls_twice(30_000))).unwrap().unwrap();
    let code = Code::new(&inlined);
    assert!(FlowGraph::new(code).blocks.iter().all(|block| block.is_reachable));
    assert_eq!(Instruction::decode(code.bytecode(), 15).0, Instruction::If(Condition::Ne, 23));
    assert_eq!(code.instructions().last().unwrap().1, Instruction::Goto(12));
    assert_eq!(inline_subroutines(no_pool(), Code::new(&calls_twice(32_764))), Err(SubroutineError::TooLarge));
}
