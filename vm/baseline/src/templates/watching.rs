//! The tests that come before each instruction in a [debuggable](merapi_runtime::debugging) VM.

use std::sync::LazyLock;

use merapi_classfile::Instruction;
use merapi_runtime::debugging::{self, SWITCHES};
use merapi_runtime::{JavaThread, Thread, calls};

use super::{Generator, Tier};
use crate::assembler::Size::U32;
use crate::assembler::{Assembler, Label, Test};
use crate::frame::TemplateFrame;
use crate::stubs::{StubKind, make_stub};
use crate::symbols;

static INSTRUCTION_STUB: LazyLock<u32> = LazyLock::new(|| make_stub(report_instruction, StubKind::Plain) as u32);
static ENTRY_STUB: LazyLock<u32> = LazyLock::new(|| make_stub(report_entry, StubKind::Plain) as u32);

/// # Safety
/// Only its runtime stub calls this.
unsafe extern "C" fn report_entry(_: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    let tell = |thread: &mut Thread| {
        if let TemplateFrame { body, bci: None, .. } = TemplateFrame::current(thread) {
            debugging::method_entered(thread, body);
        }
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, tell) }
}

/// # Safety
/// Only its runtime stub calls this.
unsafe extern "C" fn report_instruction(_: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    let tell = |thread: &mut Thread| {
        let frame = TemplateFrame::current(thread);
        let end = u32::from(frame.body.head.max_locals) + frame.depth;
        // SAFETY: the slot is in the frame, which stays where it is during the call.
        let operands = |above: u32| unsafe { *frame.slot(end.saturating_sub(above + 1)) as u64 };
        debugging::instruction_reached(thread, frame.body, frame.bci.expect("an instruction called"), &operands);
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, tell) }
}

impl<T: Tier> Generator<T> {
    pub fn watch_instruction(&mut self, instruction: Instruction<'_>) {
        use Instruction::*;
        if !debugging::is_possible() {
            return;
        }
        // The debugger may change any local.
        self.flush();
        self.stack.non_null_locals = 0;
        let by_kind = match instruction {
            Return(_) => Some(&SWITCHES.calls),
            GetField(_) | PutField(_) | GetStatic(_) | PutStatic(_) => Some(&SWITCHES.fields),
            _ => None,
        };
        let check = |g: &mut Self, slow| {
            let switches = by_kind.into_iter().chain([&SWITCHES.steps]).map(symbols::metadata_word);
            for word in std::iter::once(T::watchers(g)).chain(switches) {
                g.asm.branch(U32, word, Test::NotEqual, 0, slow);
            }
        };
        self.detour(check, |g| g.call_runtime(*INSTRUCTION_STUB, &[], None));
    }

    /// For the slow path of a poll, which is also a loop's.
    pub(super) fn report_if_entering(&mut self) {
        if debugging::is_possible() {
            self.call_runtime(*ENTRY_STUB, &[], None);
        }
    }

    pub(super) fn branch_if_calls_are_watched(&mut self, target: Label) {
        if debugging::is_possible() {
            self.asm.branch(U32, symbols::metadata_word(&SWITCHES.calls), Test::NotEqual, 0, target);
        }
    }
}
