//! Drops the safepoint poll of a counted loop that is over before a waiting collection would notice.

use super::Editor;
use super::counted::Counter;
use crate::ir::*;

/// How many instructions a loop may run without a poll. That takes some milliseconds.
const MOST_UNPOLLED: i64 = 1 << 24;

impl Editor<'_> {
    /// The counter is known not to wrap. Says whether that took a guard, which `may_guard` allows.
    pub(super) fn drop_poll(&mut self, poll: Value, counter: &Counter, may_guard: bool) -> bool {
        let farthest = MOST_UNPOLLED / self.size() as i64 * counter.step.abs();
        let (low, high) =
            if counter.step > 0 { (counter.start, counter.limit) } else { (counter.limit, counter.start) };
        let [from, to] = [low, high].map(|end| self.graph.stamps[end.index()]);
        let needs_guard = to.high - from.low >= farthest;
        if needs_guard {
            if !may_guard || to.low - from.high >= farthest || self.entry_state().is_none() {
                return false;
            }
            let (low, high) = (self.widen(low), self.widen(high));
            let too_far = self.long_by(Binary::Add, low, farthest);
            self.require(Condition::less(high, too_far), Reason::LongLoop);
        }
        self.graph[poll].op = Op::Checkpoint;
        needs_guard
    }
}
