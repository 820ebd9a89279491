//! Encodes the vector instructions of AVX2 and AVX-512, and says which one does what to which lanes.

#![allow(clippy::mistyped_literal_suffixes, reason = "an opcode's last byte may be 64")]

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, VecAssembler};
use merapi_classfile::Kind;
use merapi_optimizer::ir::{Binary, Relation, Unary};

/// An instruction's legacy prefix, opcode map and opcode, as the manuals list them: `0x66_38_40` is `66 0F 38 40`.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    bytes: u32,
    w: bool,
    needs_avx512: bool,
}

pub(super) const fn opcode(bytes: u32) -> Opcode {
    Opcode { bytes, w: false, needs_avx512: false }
}

impl Opcode {
    pub const fn w(self, w: bool) -> Self {
        Self { w, ..self }
    }

    pub const fn avx512(self, needs_avx512: bool) -> Self {
        Self { needs_avx512, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(u8),
    /// `base + offset`, plus `rax` times a scale.
    Memory {
        base: u8,
        scale: Option<usize>,
        offset: i32,
    },
}

impl From<u8> for Operand {
    fn from(register: u8) -> Self {
        Self::Register(register)
    }
}

pub(super) struct Encoder {
    pub asm: VecAssembler<X64Relocation>,
    pub has_avx512: bool,
    /// The mask register for the next instruction alone, and whether it zeroes the lanes that are left out.
    mask: (u8, bool),
    /// Whether the machine lacks an instruction that was asked for.
    pub has_failed: bool,
}

impl Encoder {
    pub fn new(has_avx512: bool) -> Self {
        Self { asm: VecAssembler::new(0), has_avx512, mask: (0, false), has_failed: false }
    }

    pub fn masked(&mut self, register: u8, zeroes: bool) -> &mut Self {
        self.mask = (register, zeroes && register != 0);
        self
    }

    /// On vectors of `size` bytes, with the three operands of the encoding. `vvvv` is zero where there is none.
    pub fn emit(&mut self, opcode: Opcode, size: usize, reg: u8, vvvv: u8, rm: impl Into<Operand>) -> &mut Self {
        self.has_failed |= opcode.needs_avx512 && !self.has_avx512;
        let (rm, [_, prefix, map, last]) = (rm.into(), opcode.bytes.to_be_bytes());
        let prefix = [0x66, 0xf3, 0xf2].iter().position(|&each| each == prefix).map_or(0, |index| index as u8 + 1);
        let map = [0x38, 0x3a].iter().position(|&each| each == map).map_or(1, |index| index as u8 + 2);
        let (Operand::Register(base) | Operand::Memory { base, .. }) = rm;
        let (length, inverted) = ((size / 32) as u8, |register: u8, bit: u8| !register >> bit & 1);
        let first = inverted(reg, 3) << 7 | inverted(base, 4) << 6 | inverted(base, 3) << 5 | map;
        let second = u8::from(opcode.w) << 7 | (!vvvv & 15) << 3 | prefix;
        let (mask, zeroes) = std::mem::take(&mut self.mask);
        if self.has_avx512 {
            let third = u8::from(zeroes) << 7 | length << 5 | inverted(vvvv, 4) << 3 | mask;
            self.asm.extend([0x62, first | inverted(reg, 4) << 4, second | 4, third, last]);
        } else {
            self.asm.extend([0xc4, first, second | length << 2, last]);
        }
        match rm {
            Operand::Register(_) => self.asm.push(0xc0 | (reg & 7) << 3 | base & 7),
            Operand::Memory { scale, offset, .. } => {
                let index = scale.map_or(4 << 3, |scale| (scale.ilog2() as u8) << 6);
                self.asm.extend([0x84 | (reg & 7) << 3, index | base & 7]);
                self.asm.push_i32(offset);
            }
        }
        self
    }

    pub fn immediate(&mut self, byte: u8) {
        self.asm.push(byte);
    }
}

/// Picks among the opcodes for lanes of 1, 2, 4 and 8 bytes. Zero is none.
fn by_size(lane: Kind, choices: [u32; 4]) -> Option<Opcode> {
    let bytes = choices[lane.size().ilog2() as usize];
    (bytes != 0).then(|| opcode(bytes).w(lane.size() == 8))
}

fn floating(lane: Kind, last: u32) -> Opcode {
    if lane == Kind::Double { opcode(0x66_0f_00 | last).w(true) } else { opcode(0x00_0f_00 | last) }
}

/// The floating-point minimum and maximum give their second operand for zeros and NaN.
pub(super) fn binary(op: Binary, lane: Kind) -> Option<Opcode> {
    let is_long = lane == Kind::Long;
    let (choices, needs_avx512) = match (op, lane.is_floating()) {
        (Binary::And, _) => ([0x66_0f_db; 4], false),
        (Binary::Or, _) => ([0x66_0f_eb; 4], false),
        (Binary::Xor, _) => ([0x66_0f_ef; 4], false),
        (Binary::Add, true) => return Some(floating(lane, 0x58)),
        (Binary::Mul, true) => return Some(floating(lane, 0x59)),
        (Binary::Sub, true) => return Some(floating(lane, 0x5c)),
        (Binary::Min, true) => return Some(floating(lane, 0x5d)),
        (Binary::Div, true) => return Some(floating(lane, 0x5e)),
        (Binary::Max, true) => return Some(floating(lane, 0x5f)),
        (Binary::Add, _) => ([0x66_0f_fc, 0x66_0f_fd, 0x66_0f_fe, 0x66_0f_d4], false),
        (Binary::Sub, _) => ([0x66_0f_f8, 0x66_0f_f9, 0x66_0f_fa, 0x66_0f_fb], false),
        (Binary::Mul, _) => ([0, 0x66_0f_d5, 0x66_38_40, 0x66_38_40], is_long),
        (Binary::Min, _) => ([0x66_38_38, 0x66_0f_ea, 0x66_38_39, 0x66_38_39], is_long),
        (Binary::Max, _) => ([0x66_38_3c, 0x66_0f_ee, 0x66_38_3d, 0x66_38_3d], is_long),
        (Binary::Shl, _) => ([0, 0, 0x66_38_47, 0x66_38_47], false),
        (Binary::Ushr, _) => ([0, 0, 0x66_38_45, 0x66_38_45], false),
        (Binary::Shr, _) => ([0, 0, 0x66_38_46, 0x66_38_46], is_long),
        _ => return None,
    };
    Some(by_size(lane, choices)?.avx512(needs_avx512))
}

/// With the opcode's extension, which takes the place of `reg`.
pub(super) fn shift_by_immediate(op: Binary, lane: Kind) -> Option<(Opcode, u8)> {
    let logical = by_size(lane, [0, 0x66_0f_71, 0x66_0f_72, 0x66_0f_73])?;
    match op {
        Binary::Shl => Some((logical, 6)),
        Binary::Ushr => Some((logical, 2)),
        Binary::Shr if lane == Kind::Long => Some((opcode(0x66_0f_72).w(true).avx512(true), 4)),
        Binary::Shr => Some((logical, 4)),
        _ => None,
    }
}

/// With its immediate operand, if it has one.
pub(super) fn unary(op: Unary, from: Kind, to: Kind) -> Option<(Opcode, Option<u8>)> {
    use Kind::{Double, Float, Int, Long};
    let rounding = |mode: u8| Some((by_size(to, [0, 0, 0x66_3a_08, 0x66_3a_09])?, Some(8 | mode)));
    let found = match (op, from, to) {
        (Unary::Rint, ..) => return rounding(0),
        (Unary::Floor, ..) => return rounding(1),
        (Unary::Ceil, ..) => return rounding(2),
        (Unary::Sqrt, ..) => floating(to, 0x51),
        (Unary::Abs, ..) => by_size(to, [0x66_38_1c, 0x66_38_1d, 0x66_38_1e, 0x66_38_1f])?.avx512(to == Long),
        (Unary::LeadingZeros, ..) => by_size(to, [0, 0, 0x66_38_44, 0x66_38_44])?.avx512(true),
        (Unary::BitCount, ..) if is_x86_feature_detected!("avx512vpopcntdq") => {
            by_size(to, [0, 0, 0x66_38_55, 0x66_38_55])?.avx512(true)
        }
        (Unary::Bitcast, ..) => whole_lanes(to, LOAD, true),
        (Unary::ZeroExtend, Int, Long) => opcode(0x66_38_35),
        (Unary::Convert, Int, Long) => opcode(0x66_38_25),
        (Unary::Convert, Int, Float) => opcode(0x00_0f_5b),
        (Unary::Convert, Int, Double) => opcode(0xf3_0f_e6),
        (Unary::Convert, Long, Float) => opcode(0x00_0f_5b).w(true).avx512(true),
        (Unary::Convert, Long, Double) => opcode(0xf3_0f_e6).w(true).avx512(true),
        (Unary::Convert, Float, Int) => opcode(0xf3_0f_5b),
        (Unary::Convert, Float, Double) => opcode(0x00_0f_5a),
        (Unary::Convert, Double, Int) => opcode(0x66_0f_e6).w(true),
        (Unary::Convert, Double, Long) => opcode(0x66_0f_7a).w(true).avx512(true),
        (Unary::Convert, Double, Float) => opcode(0x66_0f_5a).w(true),
        _ => return None,
    };
    Some((found, None))
}

/// With its immediate operand. Integers have none, and their operands must be swapped.
pub(super) fn comparison(relation: Relation, lane: Kind) -> Option<(Opcode, Option<u8>)> {
    match (relation, lane.is_floating()) {
        (Relation::Equal, true) => Some((floating(lane, 0xc2), Some(0))),
        (Relation::Less, true) => Some((floating(lane, 0xc2), Some(1))),
        (Relation::LessOrEqual, true) => Some((floating(lane, 0xc2), Some(2))),
        (Relation::Equal, _) => Some((by_size(lane, [0x66_0f_74, 0x66_0f_75, 0x66_0f_76, 0x66_38_29])?, None)),
        (Relation::Less, _) => Some((by_size(lane, [0x66_0f_64, 0x66_0f_65, 0x66_0f_66, 0x66_38_37])?, None)),
        _ => None,
    }
}

pub(super) const LOAD: u32 = 0x6f;
pub(super) const STORE: u32 = 0x7f;

/// `vmovdqu`. Only AVX-512, for its masks, tells lanes apart.
pub(super) fn whole_lanes(lane: Kind, direction: u32, has_avx512: bool) -> Opcode {
    let prefix = if has_avx512 && lane.size() < 4 { 0xf2_0f_00 } else { 0xf3_0f_00 };
    opcode(prefix | direction).w(matches!(lane.size(), 2 | 8))
}

/// The last digit of the opcodes that move between lanes of these sizes.
fn resizing(narrow: Kind, wide: Kind) -> u32 {
    match (narrow.size(), wide.size()) {
        (1, 2) => 0,
        (1, _) => 1,
        (2, _) => 3,
        _ => 5,
    }
}

pub(super) fn extension(element: Kind, lane: Kind) -> Opcode {
    let is_signed = matches!(element, Kind::Byte | Kind::Short);
    opcode(if is_signed { 0x66_38_20 } else { 0x66_38_30 } | resizing(element, lane))
}

/// Its source is `reg`.
pub(super) fn truncation(lane: Kind, element: Kind) -> Opcode {
    opcode(0xf3_38_30 | resizing(element, lane)).avx512(true)
}

pub(super) fn broadcast(lane: Kind, has_avx512: bool) -> Opcode {
    opcode([0x66_38_78, 0x66_38_79, 0x66_38_58, 0x66_38_59][lane.size().ilog2() as usize])
        .w(has_avx512 && lane.size() == 8)
}

/// `vpblendm`, which takes `rm` where the mask is set.
pub(super) fn blend(lane: Kind) -> Opcode {
    opcode(if lane.size() < 4 { 0x66_38_66 } else { 0x66_38_64 }).w(matches!(lane.size(), 2 | 8))
}
