//! The opcodes of the execution copy.
//!
//! A *form* is a JVM opcode with the type that its template needs and its instruction only names. Opcodes that would
//! get the same code share a form, and the numbers that this frees go to sequences of forms that often run together.

use merapi_classfile::opcode::*;
use merapi_classfile::{Instruction, Kind};

pub const WIDE_LOAD: u8 = 202;
pub const WIDE_LONG_LOAD: u8 = 203;
pub const WIDE_STORE: u8 = 204;
pub const WIDE_LONG_STORE: u8 = 205;
pub const WIDE_INCREMENT: u8 = 206;
/// A return from a synchronized method.
pub const UNLOCKING_RETURN: u8 = 207;
/// The return from `Object.<init>`.
pub const FINALIZING_RETURN: u8 = 208;
const OPCODES: usize = 209;

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub opcode: u8,
    pub detail: Kind,
}

const fn plain(opcode: u8) -> Form {
    Form { opcode, detail: Kind::Void }
}

impl Form {
    /// The form that stands for all that behave like this one. Slots are untyped words to the interpreter.
    const fn canonical(self) -> Self {
        use Kind::*;
        let Self { opcode, detail } = self;
        let detail = match (opcode, detail) {
            (GETSTATIC..=PUTFIELD, Float | Void) => Int,
            (GETSTATIC..=PUTFIELD, Double) => Long,
            (PUTSTATIC | PUTFIELD, Short) => Char,
            (INVOKEVIRTUAL..=INVOKEDYNAMIC, Boolean | Byte | Char | Short | Reference) => Int,
            (IRETURN..=RETURN | UNLOCKING_RETURN, Reference) => Int,
            (GETSTATIC..=INVOKEDYNAMIC | IRETURN..=RETURN | UNLOCKING_RETURN, _) | (LDC | LDC_W, Void) => detail,
            (LDC | LDC_W, _) => Int,
            _ => Void,
        };
        let opcode = match opcode {
            ACONST_NULL..=ICONST_5 => ICONST_0,
            LCONST_1 => LCONST_0,
            FLOAD | ALOAD => ILOAD,
            DLOAD => LLOAD,
            ILOAD_0 | FLOAD_0 | ALOAD_0 => ALOAD_0,
            LLOAD_0..=LLOAD_3 | DLOAD_0..=DLOAD_3 => LLOAD_1,
            ILOAD_1..=ILOAD_3 | FLOAD_1..=FLOAD_3 | ALOAD_1..=ALOAD_3 => ILOAD_1,
            FSTORE | ASTORE => ISTORE,
            DSTORE => LSTORE,
            LSTORE_0..=LSTORE_3 | DSTORE_0..=DSTORE_3 => LSTORE_1,
            ISTORE_0..=ISTORE_3 | FSTORE_0..=FSTORE_3 | ASTORE_0..=ASTORE_3 => ISTORE_1,
            FALOAD => IALOAD,
            DALOAD => LALOAD,
            FASTORE => IASTORE,
            DASTORE => LASTORE,
            SASTORE => CASTORE,
            GOTO_W => GOTO,
            IRETURN..=RETURN => RETURN,
            JSR | JSR_W | RET | WIDE => NOP,
            other => other,
        };
        Self { opcode, detail }
    }

    /// The instruction with placeholders for its operands, and its length in the bytecode. None for the switches.
    pub fn instruction(self) -> Option<(Instruction<'static>, u8)> {
        Some(match self.opcode {
            WIDE_LOAD => (Instruction::Load(Kind::Int, 0), 4),
            WIDE_LONG_LOAD => (Instruction::Load(Kind::Long, 0), 4),
            WIDE_STORE => (Instruction::Store(Kind::Int, 0), 4),
            WIDE_LONG_STORE => (Instruction::Store(Kind::Long, 0), 4),
            WIDE_INCREMENT => (Instruction::Increment(0, 0), 6),
            RETURN | UNLOCKING_RETURN | FINALIZING_RETURN => (Instruction::Return(self.detail), 1),
            opcode => (Instruction::prototype(opcode)?, TABLE[usize::from(opcode)].length),
        })
    }

    #[inline]
    pub fn number(self) -> u8 {
        HANDLERS.numbers[usize::from(self.opcode)][self.detail as usize]
    }
}

const THIS: Form = plain(ALOAD_0);
const NEAR_LOAD: Form = plain(ILOAD_1);
const FAR_LOAD: Form = plain(ILOAD);
const SMALL: Form = plain(ICONST_0);
const GET_INT: Form = Form { opcode: GETFIELD, detail: Kind::Int };
const GET_REFERENCE: Form = Form { opcode: GETFIELD, detail: Kind::Reference };

/// Each comes after the sequence, if any, that it extends by one form.
const SEQUENCES: &[&[Form]] = &[
    &[THIS, GET_REFERENCE],
    &[THIS, GET_INT],
    &[THIS, NEAR_LOAD],
    &[THIS, FAR_LOAD],
    &[NEAR_LOAD, GET_REFERENCE],
    &[NEAR_LOAD, GET_INT],
    &[NEAR_LOAD, NEAR_LOAD],
    &[NEAR_LOAD, FAR_LOAD],
    &[NEAR_LOAD, SMALL],
    &[FAR_LOAD, GET_REFERENCE],
    &[FAR_LOAD, GET_INT],
    &[FAR_LOAD, NEAR_LOAD],
    &[FAR_LOAD, FAR_LOAD],
    &[FAR_LOAD, SMALL],
    &[plain(IINC), plain(GOTO)],
];

pub struct Handlers {
    numbers: [[u8; Kind::ALL.len()]; OPCODES],
    forms: [Form; 256],
    form_count: usize,
    /// Each handler's row in `extended`. Those that start no longer sequence share the first.
    rows: [u8; 256],
    extended: [[u8; 256]; 16],
}

pub static HANDLERS: Handlers = Handlers::new();

impl Handlers {
    const fn new() -> Self {
        const KINDS: usize = Kind::ALL.len();
        let mut all = Self {
            numbers: [[0; KINDS]; OPCODES],
            forms: [plain(NOP); 256],
            form_count: 1,
            rows: [0; 256],
            extended: [[0; 256]; 16],
        };
        let mut at = 0;
        while at < OPCODES * KINDS {
            let form = Form { opcode: (at / KINDS) as u8, detail: Kind::ALL[at % KINDS] }.canonical();
            if form.opcode != NOP && all.number_of(form) == 0 {
                all.numbers[form.opcode as usize][form.detail as usize] = all.form_count as u8;
                all.forms[all.form_count] = form;
                all.form_count += 1;
            }
            all.numbers[at / KINDS][at % KINDS] = all.number_of(form) as u8;
            at += 1;
        }
        assert!(all.form_count + SEQUENCES.len() <= 256, "opcodes have one byte");
        let (mut sequence, mut last_row) = (0, 0);
        while sequence < SEQUENCES.len() {
            let forms = SEQUENCES[sequence];
            let (mut prefix, mut next) = (all.number_of(forms[0]), 1);
            while next + 1 < forms.len() {
                prefix = all.extended[all.rows[prefix] as usize][all.number_of(forms[next])] as usize;
                assert!(prefix != 0, "a sequence's prefix comes before it");
                next += 1;
            }
            if all.rows[prefix] == 0 {
                last_row += 1;
                all.rows[prefix] = last_row;
            }
            all.extended[all.rows[prefix] as usize][all.number_of(forms[next])] = (all.form_count + sequence) as u8;
            sequence += 1;
        }
        all
    }

    const fn number_of(&self, form: Form) -> usize {
        self.numbers[form.opcode as usize][form.detail as usize] as usize
    }

    /// The forms that each handler runs, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = &[Form]> {
        self.forms[..self.form_count].iter().map(std::slice::from_ref).chain(SEQUENCES.iter().copied())
    }

    pub fn first_form(&self, handler: u8) -> Form {
        let sequence = usize::from(handler).checked_sub(self.form_count);
        sequence.map_or(self.forms[usize::from(handler)], |sequence| SEQUENCES[sequence][0])
    }

    /// The handler that runs `handler`'s forms and then `form`, or zero.
    #[inline]
    pub fn extend(&self, handler: u8, form: u8) -> u8 {
        self.extended[usize::from(self.rows[usize::from(handler)])][usize::from(form)]
    }
}
