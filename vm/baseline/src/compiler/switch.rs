//! Switches: a jump table for consecutive keys, and otherwise a binary search.

use std::sync::atomic::AtomicU32;

use merapi_classfile::{BinaryOp, Kind, Switch};

use super::Compiling;
use crate::assembler::Size::U32;
use crate::assembler::{Assembler, Label, Reg, Test};
use crate::symbols;
use crate::templates::Generator;

/// Up to this many cases are tried one after the other.
const LINEAR_CASES: usize = 4;

struct Case {
    key: i32,
    label: Label,
    counter: Option<&'static AtomicU32>,
}

impl Generator<Compiling<'_>> {
    pub(super) fn switch(&mut self, switch: Switch<'_>) {
        let key = self.pop_extended(Kind::Int, U32);
        let counters = self.counters();
        let case =
            |(index, (key, target))| Case { key, label: self.edge_to(target).label, counter: counters.get(index) };
        let cases: Vec<Case> = switch.cases().enumerate().map(case).collect();
        let default = self.asm.label();
        if switch.is_table() && cases.len() > LINEAR_CASES {
            self.asm.binary(BinaryOp::Sub, U32, key, cases[0].key);
            self.asm.branch(U32, key, Test::AboveOrEqual, cases.len() as u32, default);
            if let Some(first) = counters.first() {
                self.asm.add_to_memory(U32, symbols::metadata_word(first).indexed(key, 2), 1);
            }
            let table = self.cold(|g| cases.iter().for_each(|case| g.asm.address_of(case.label)));
            self.asm.jump_through(table, key);
        } else {
            self.search(key, &cases, default, true);
        }
        self.asm.bind(default);
        self.count(counters.last());
        let label = self.edge_to(switch.default()).label;
        self.asm.jump(label);
    }

    /// The last search falls into the default.
    fn search(&mut self, key: Reg, cases: &[Case], default: Label, is_last: bool) {
        if cases.len() > LINEAR_CASES {
            let ((lower, upper), in_upper) = (cases.split_at(cases.len() / 2), self.asm.label());
            self.asm.branch(U32, key, Test::GreaterOrEqual, upper[0].key, in_upper);
            self.search(key, lower, default, false);
            self.asm.bind(in_upper);
            return self.search(key, upper, default, is_last);
        }
        for case in cases {
            if case.counter.is_none() {
                self.asm.branch(U32, key, Test::Equal, case.key, case.label);
                continue;
            }
            let next = self.asm.near_label();
            self.asm.branch(U32, key, Test::NotEqual, case.key, next);
            self.count(case.counter);
            self.asm.jump(case.label);
            self.asm.bind(next);
        }
        if !is_last {
            self.asm.jump(default);
        }
    }
}
