//! Virtual objects where paths meet.

use super::objects::{Form, Heap, Object};
use crate::emit::Flow;
use crate::ir::*;
use crate::passes::rebuild::{Arrival, Rebuilder};

const MERGED: &str = "merged with another object";

/// The places that any of the objects has written.
fn written_places<'o>(objects: impl Iterator<Item = &'o Object>) -> Vec<Access> {
    let mut places: Vec<Access> = objects.flat_map(|object| &object.fields).map(|field| field.0).collect();
    places.sort_by_key(|access| access.offset);
    places.dedup_by_key(|access| access.offset);
    places
}

fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> bool {
    items.next().is_none_or(|first| items.all(|item| item == first))
}

impl Rebuilder<'_> {
    /// The names in `heap` that are needed from the current block on, directly or through other objects.
    pub(super) fn live_names(&self, heap: &Heap, also: &[Value]) -> Vec<Value> {
        let is_used = |name: &Value| {
            also.contains(name)
                || self.escapes.fates.get(name).is_some_and(|fate| fate.needed.contains(self.block.index()))
        };
        let mut names: Vec<Value> = heap.objects.iter().map(|entry| entry.0).filter(is_used).collect();
        let inner = heap.reachable(names.iter().copied());
        names.extend(
            inner.iter().filter_map(|&name| heap.object(name)).flat_map(|object| &object.fields).map(|field| field.1),
        );
        names.retain(|&name| heap.form(name).is_some());
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn field(&mut self, object: Option<&Object>, access: Access) -> Value {
        object
            .and_then(|object| object.get(access))
            .unwrap_or_else(|| self.out.constant(Constant::zero(Type::of(access.kind))))
    }

    /// Goes on where the paths meet, and gives the values of the block's parameters.
    pub(in crate::passes) fn merge(&mut self, mut arrivals: Vec<Arrival>) -> Flow<Values> {
        if arrivals.len() <= 1 || arrivals.iter().all(|arrival| arrival.heap.objects.is_empty()) {
            let is_agreed = all_equal(arrivals.iter().map(|arrival| arrival.heap.checkpoint));
            self.heap = arrivals.first_mut().map(|first| std::mem::take(&mut first.heap)).unwrap_or_default();
            self.heap.checkpoint = self.heap.checkpoint.filter(|_| is_agreed);
            return self.out.merge(arrivals.into_iter().map(|arrival| (arrival.path, arrival.args)).collect());
        }
        (0..arrivals[0].args.len()).for_each(|index| self.unify(&mut arrivals, index));
        let live = loop {
            let live = self.shared_names(&arrivals);
            let Some((index, name)) = self.conflict(&arrivals, &live) else { break live };
            let Arrival { path, heap, args } = arrivals.remove(index);
            self.out.resume(path);
            self.heap = heap;
            self.materialize(name, MERGED);
            arrivals.insert(index, Arrival { path: self.out.suspend(), heap: std::mem::take(&mut self.heap), args });
        };
        // Each column is a parameter, an allocated object or a virtual object's field.
        let count = arrivals[0].args.len();
        let mut columns: Vec<Values> =
            (0..count).map(|index| arrivals.iter().map(|arrival| arrival.args[index]).collect()).collect();
        let mut heap = arrivals[0].heap.clone();
        heap.described = None;
        heap.checkpoint = heap.checkpoint.filter(|_| all_equal(arrivals.iter().map(|arrival| arrival.heap.checkpoint)));
        // A dead object may still serve a checkpoint.
        heap.objects.retain(|(name, _)| {
            live.contains(name) || all_equal(arrivals.iter().map(|arrival| arrival.heap.form(*name)))
        });
        let mut owners = Vec::new();
        for &name in &live {
            if heap.object(name).is_none() {
                columns.push(arrivals.iter().map(|arrival| arrival.heap.resolve(name)).collect());
                owners.push((name, None));
            }
            for access in written_places(arrivals.iter().filter_map(|arrival| arrival.heap.object(name))) {
                columns.push(arrivals.iter().map(|arrival| self.field(arrival.heap.object(name), access)).collect());
                owners.push((name, Some(access)));
            }
        }
        let rows = arrivals.into_iter().enumerate().map(|(index, arrival)| {
            let cell = |column: &Values| {
                if all_equal(column.iter()) { column[index] } else { arrival.heap.resolve(column[index]) }
            };
            let row: Values = columns.iter().map(cell).collect();
            (arrival.path, row)
        });
        let mut merged = self.out.merge(rows.collect())?;
        for ((name, access), value) in owners.into_iter().zip(merged.drain(count..)) {
            match (heap.form_mut(name), access) {
                (Some(Form::Virtual(object)), Some(access)) => object.set(access, value),
                (Some(form), _) => *form = Form::Real(value),
                (None, _) => {}
            }
        }
        self.heap = heap;
        Ok(merged)
    }

    /// Whether from the current block on, the argument is the only way to its object.
    pub(super) fn is_private(&self, heap: &Heap, args: &Values, index: usize) -> bool {
        let mut others = args.clone();
        let name = others.remove(index);
        let is_held = |holder: &Value| {
            heap.object(*holder).is_some_and(|holder| holder.fields.iter().any(|field| field.1 == name))
        };
        !self.live_names(heap, &others).contains(&name) && !heap.reachable([name]).iter().any(is_held)
    }

    /// Gives one name to the objects that the paths pass as one argument, if they are alike and have no other use.
    fn unify(&mut self, arrivals: &mut [Arrival], index: usize) {
        let outline = |arrival: &Arrival| arrival.heap.object(arrival.args[index])?.outline();
        let Some((class, ..)) = outline(&arrivals[0]) else { return };
        if !all_equal(arrivals.iter().map(outline))
            || all_equal(arrivals.iter().map(|arrival| arrival.args[index]))
            || !arrivals.iter().all(|arrival| self.is_private(&arrival.heap, &arrival.args, index))
        {
            return;
        }
        let fates = arrivals.iter().filter_map(|arrival| self.escapes.fates.get(&arrival.args[index]));
        let shared = self.name_object(fates.flat_map(|fate| fate.allocations.clone()).collect(), class);
        for Arrival { heap, args, .. } in arrivals {
            let name = std::mem::replace(&mut args[index], shared);
            // The old name stays, for the checkpoint's sake.
            heap.objects.extend(heap.form(name).map(|form| (shared, form.clone())));
        }
    }

    /// The live names that every path has.
    fn shared_names(&self, arrivals: &[Arrival]) -> Vec<Value> {
        let mut names: Vec<Value> =
            arrivals.iter().flat_map(|arrival| self.live_names(&arrival.heap, &arrival.args)).collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|&name| arrivals.iter().all(|arrival| arrival.heap.form(name).is_some()));
        names
    }

    /// An object that must be allocated on one of the paths before they can meet.
    fn conflict(&self, arrivals: &[Arrival], live: &[Value]) -> Option<(usize, Value)> {
        let among = |value_on: &dyn Fn(&Arrival) -> Option<Value>| {
            let mut values =
                arrivals.iter().enumerate().filter_map(|(index, arrival)| Some((index, value_on(arrival)?)));
            values.find(|&(index, value)| arrivals[index].heap.object(value).is_some())
        };
        let if_different = |value_on: &dyn Fn(&Arrival) -> Option<Value>| {
            if all_equal(arrivals.iter().map(value_on)) { None } else { among(value_on) }
        };
        let in_arguments =
            (0..arrivals[0].args.len()).find_map(|index| if_different(&|arrival| Some(arrival.args[index])));
        in_arguments.or_else(|| {
            live.iter().find_map(|&name| {
                if !all_equal(arrivals.iter().map(|arrival| arrival.heap.object(name).map(|object| object.locks))) {
                    return among(&|_| Some(name));
                }
                let places = written_places(arrivals.iter().filter_map(|arrival| arrival.heap.object(name)));
                places.into_iter().find_map(|access| if_different(&|arrival| arrival.heap.object(name)?.get(access)))
            })
        })
    }
}
