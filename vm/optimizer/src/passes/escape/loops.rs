//! Virtual objects at loop headers. The header assumes what they will be like, and each back edge checks that.

use super::objects::Object;
use crate::ir::*;
use crate::passes::rebuild::Rebuilder;

const CARRIED: &str = "carried round a loop";

#[derive(Clone, Default)]
pub(super) struct LoopEntry {
    /// The objects that are virtual at the header, and the same in every iteration.
    fixed: Vec<(Value, Object)>,
    /// The parameters that take a virtual object, each with the one name that stands for that of any iteration.
    carried: Vec<(usize, Value, Object)>,
    /// The fields of both that are extra parameters.
    fields: Vec<(Value, Access)>,
}

impl LoopEntry {
    fn passes(&self, name: Value, access: Access) -> bool {
        self.fields.iter().any(|field| field.0 == name && field.1.offset == access.offset)
    }

    fn position_of(&self, name: Value) -> Option<usize> {
        self.carried.iter().find(|carried| carried.1 == name).map(|carried| carried.0)
    }
}

impl Rebuilder<'_> {
    /// Makes `args` fit to enter the loop that the current block heads, and adds the fields that the loop may change.
    pub(in crate::passes) fn enter_loop(&mut self, args: &mut Values) {
        let Some(survey) = self.escapes.survey else { return };
        let (live, mut entry) = (self.live_names(&self.heap, args), LoopEntry::default());
        for (index, parameter) in self.old[self.block].parameters.iter().enumerate() {
            if let Some(object) = self.heap.object(args[index]).filter(|object| object.locks == 0)
                && survey.carriers.contains(parameter)
                && self.is_private(&self.heap, args, index)
            {
                entry.carried.push((index, args[index], object.clone()));
                entry.fields.extend(object.fields.iter().map(|field| (args[index], field.0)));
            }
        }
        let header = self.block;
        let blocks = survey.loops.iter().filter(|each| each.header == header).flat_map(|each| &each.blocks);
        for &value in blocks.clone().flat_map(|&block| &self.old[block].nodes) {
            let Op::Store(access @ Access { indexed: false, .. }) = self.old[value].op else { continue };
            for &name in &live {
                if self.heap.object(name).is_some_and(|it| self.has_place(it, access)) && !entry.passes(name, access) {
                    entry.fields.push((name, access));
                }
            }
        }
        self.allocate_passed_objects(&entry, args);
        entry.fields.retain(|&(name, _)| self.heap.object(name).is_some());
        entry.carried.retain(|&(_, name, _)| self.heap.object(name).is_some());
        self.heap.objects.retain(|(name, _)| live.contains(name));
        self.heap.described = None;
        self.pass_fields(&entry, args);
        // An object that only others hold has no use of its own that keeps it for the next iteration.
        for name in live.iter().filter(|&&name| entry.position_of(name).is_none()) {
            if let Some(fate) = self.escapes.fates.get_mut(name) {
                blocks.clone().for_each(|block| fate.needed.set(block.index(), true));
            }
        }
        self.escapes.loops.insert(self.block, entry);
    }

    /// What a passed field now holds.
    fn passed_field(&mut self, entry: &LoopEntry, args: &[Value], (name, access): (Value, Access)) -> Value {
        let holder = entry.position_of(name).map_or(name, |position| args[position]);
        self.field(self.heap.object(holder).cloned().as_ref(), access)
    }

    /// Only a carried object can be passed without an address.
    fn allocate_passed_objects(&mut self, entry: &LoopEntry, args: &[Value]) {
        for index in (0..args.len()).filter(|&index| entry.carried.iter().all(|carried| carried.0 != index)) {
            self.materialize(args[index], CARRIED);
        }
        for &field in &entry.fields {
            let value = self.passed_field(entry, args, field);
            self.materialize(value, CARRIED);
        }
    }

    fn pass_fields(&mut self, entry: &LoopEntry, args: &mut Values) {
        for &field in &entry.fields {
            let value = self.passed_field(entry, args, field);
            args.push(value);
        }
        entry.carried.iter().for_each(|carried| args[carried.0] = self.out.null());
        args.iter_mut().for_each(|arg| *arg = self.heap.resolve(*arg));
    }

    /// Takes the header's parameters, and leaves what the old ones have become.
    pub(in crate::passes) fn adopt_loop_parameters(&mut self, parameters: &mut Values) {
        let Some(entry) = self.escapes.loops.get_mut(&self.block) else { return };
        for (&(name, access), parameter) in
            entry.fields.iter().zip(parameters.drain(self.old[self.block].parameters.len()..))
        {
            self.heap.object_mut(name).into_iter().for_each(|object| object.set(access, parameter));
            self.out.declare(parameter, Stamp::of_kind(access.kind));
        }
        entry.carried.iter().for_each(|carried| parameters[carried.0] = carried.1);
        let names = self.heap.objects.iter().map(|each| each.0).filter(|&name| entry.position_of(name).is_none());
        entry.fixed = names.filter_map(|name| Some((name, self.heap.object(name)?.clone()))).collect();
        self.heap.checkpoint = None;
    }

    /// Makes `args` fit to go round the loop again, and checks that the header's view of the objects was right.
    pub(in crate::passes) fn repeat_loop(&mut self, header: BlockId, args: &mut Values) {
        let Some(entry) = self.escapes.loops.get(&header).cloned() else { return };
        self.allocate_passed_objects(&entry, args);
        for (name, before) in &entry.fixed {
            let is_as_assumed = self.heap.object(*name).is_some_and(|now| {
                now.locks == before.locks
                    && now.fields.iter().all(|&(at, value)| entry.passes(*name, at) || before.get(at) == Some(value))
            });
            if !is_as_assumed {
                self.fail(*name, "escapes inside a loop that it was made before");
            }
        }
        for &(position, name, ref first) in &entry.carried {
            let next = args[position];
            let is_alike = self.heap.object(next).is_some_and(|now| {
                now.outline() == first.outline() && now.fields.iter().all(|field| entry.passes(name, field.0))
            });
            let is_shared =
                args.iter().filter(|&&arg| arg == next).count() > 1 || entry.fixed.iter().any(|fixed| fixed.0 == next);
            if !is_alike || is_shared {
                self.fail(name, CARRIED);
            }
        }
        self.pass_fields(&entry, args);
    }
}
