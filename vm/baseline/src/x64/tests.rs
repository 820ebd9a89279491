//! The encoder, checked against a disassembler.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use merapi_classfile::BinaryOp;

use super::{Masm, SP};
use crate::assembler::{Assembler, Mem, Reg, Section, Size, Test};

fn disassemble(emit: impl FnOnce(&mut Masm)) -> Vec<Instruction> {
    let mut asm = Masm::with_capacity(64);
    emit(&mut asm);
    let mut code = vec![0; asm.size()];
    let address = code.as_ptr().addr() as u32;
    asm.finish(&mut code, address);
    Decoder::new(64, &code, DecoderOptions::NONE).into_iter().collect()
}

fn registers() -> impl Iterator<Item = Reg> + Clone {
    (0..16).map(Reg)
}

fn name(reg: Option<Reg>) -> Register {
    reg.map_or(Register::None, |reg| Register::RAX + u32::from(reg.0))
}

#[test]
fn every_address_form_decodes_to_itself() {
    let or_none = || registers().map(Some).chain([None]);
    for (base, index) in or_none().flat_map(|base| or_none().map(move |index| (base, index))) {
        for (shift, offset) in [(0, 0), (1, 127), (2, -128), (3, 128), (0, i32::MAX), (3, -129)] {
            if index == Some(SP) {
                continue;
            }
            let mem = Mem { base, index, shift: if index.is_some() { shift } else { 0 }, offset };
            let [load] = disassemble(|asm| asm.copy(Reg(9), mem))[..] else { panic!("{mem:?} is not one instruction") };
            assert_eq!((load.code(), load.op0_register()), (Code::Mov_r64_rm64, Register::R9), "{mem:?}");
            assert_eq!((load.memory_base(), load.memory_index()), (name(base), name(index)), "{mem:?}");
            assert_eq!((load.memory_index_scale(), load.memory_displacement64() as i32), (1 << mem.shift, offset));
        }
    }
}

#[test]
fn stores_use_the_low_part_of_every_register() {
    let firsts = [Register::AL, Register::AX, Register::EAX, Register::RAX];
    for (size, first) in [Size::U8, Size::I16, Size::U32, Size::Word].into_iter().zip(firsts) {
        for reg in registers() {
            let [store] = disassemble(|asm| asm.store(size, Reg(0).at(8), reg))[..] else { panic!("{size:?} {reg:?}") };
            // The disassembler numbers the four high bytes among the low ones.
            let skipped = if size == Size::U8 && reg.0 >= 4 { 4 } else { 0 };
            assert_eq!((store.mnemonic(), store.op1_register()), (Mnemonic::Mov, first + (u32::from(reg.0) + skipped)));
        }
    }
}

#[test]
fn constants_keep_their_value_in_every_width() {
    for value in [1, -1, 127, 128, -129, i64::from(i32::MIN), i64::from(u32::MAX), 1 << 32, i64::MIN] {
        let code = disassemble(|asm| asm.binary(BinaryOp::Add, Size::Word, Reg(12), value));
        assert_eq!(code[0].immediate(1) as i64, value);
        let add = code[code.len() - 1];
        assert_eq!((add.mnemonic(), add.op0_register()), (Mnemonic::Add, Register::R12));
        assert_eq!(add.op1_kind() == OpKind::Register, i32::try_from(value).is_err());
    }
}

#[test]
fn jumps_reach_their_labels_at_every_distance() {
    for padding in 120..135 {
        let code = disassemble(|asm| {
            let (start, cold) = (asm.here(), asm.label());
            asm.switch_to(Section::Cold);
            asm.bind(cold);
            asm.jump(start);
            asm.switch_to(Section::Hot);
            (0..padding).for_each(|_| asm.return_to_caller());
            asm.jump(start);
            asm.branch(Size::U32, Reg(0), Test::Equal, 0, cold);
        });
        let [back, _, to_cold, from_cold] = code[padding..] else { panic!("{code:?}") };
        let targets = [back, to_cold, from_cold].map(|jump| jump.near_branch_target());
        assert_eq!(targets, [0, from_cold.ip(), 0]);
    }
}
