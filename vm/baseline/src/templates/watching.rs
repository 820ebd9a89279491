//! The tests that come before each instruction in a [debuggable](merapi_runtime::debugging) VM.

use std::sync::LazyLock;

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
        let top = frame.slot((u32::from(frame.body.head.max_locals) + frame.depth).saturating_sub(1));
        // SAFETY: the slot is in the frame, which stays where it is during the call.
        let top = || unsafe { *top as u64 };
        debugging::instruction_reached(thread, frame.body, frame.bci.expect("an instruction called"), &top);
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, tell) }
}

impl<T: Tier> Generator<T> {
    pub fn watch_instruction(&mut self, returns: bool) {
        if !debugging::is_possible() {
            return;
        }
        // The debugger may change any local.
        self.flush();
        self.stack.non_null_locals = 0;
        let check = |g: &mut Self, slow| {
            for word in [T::watchers(g), symbols::metadata_word(&SWITCHES.steps)] {
                g.asm.branch(U32, word, Test::NotEqual, 0, slow);
            }
            if returns {
                g.branch_if_calls_are_watched(slow);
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
