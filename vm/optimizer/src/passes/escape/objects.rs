//! Virtual objects along one path: reading and writing them, describing them in frame states, and allocating them.

use merapi_classfile::analysis::Bits;
use smallvec::SmallVec;

use super::candidates::manner_of_escape;
use super::{Fate, is_allocation};
use crate::ir::*;
use crate::passes::rebuild::Rebuilder;
use crate::vm::ClassId;

#[derive(Clone, PartialEq)]
pub(super) struct Object {
    pub class: ClassId,
    /// `New`, `NewArray` or `Box`.
    pub op: Op,
    pub length: Option<u32>,
    /// A field may hold another object's name.
    pub fields: SmallVec<(Access, Value), 4>,
    pub locks: u32,
}

impl Object {
    /// What two objects must share for one to stand in for the other. A locked one is like no other.
    pub fn outline(&self) -> Option<(ClassId, Option<u32>, Op)> {
        (self.locks == 0).then_some((self.class, self.length, self.op))
    }

    pub fn get(&self, access: Access) -> Option<Value> {
        self.fields.iter().find(|field| field.0.offset == access.offset).map(|field| field.1)
    }

    pub fn set(&mut self, access: Access, value: Value) {
        match self.fields.iter_mut().find(|field| field.0.offset == access.offset) {
            Some(field) => field.1 = value,
            None => self.fields.push((Access { is_volatile: false, ..access }, value)),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Virtual(Object),
    Real(Value),
}

#[derive(Clone, Default)]
pub(in crate::passes) struct Heap {
    /// By name.
    pub(super) objects: Vec<(Value, Form)>,
    /// An old state from which the interpreter can replay what has happened since.
    pub(super) checkpoint: Option<StateId>,
    /// The last state whose objects were described, and the result, so that guards go on sharing it.
    pub(super) described: Option<(StateId, StateId)>,
}

impl Heap {
    pub(super) fn form(&self, name: Value) -> Option<&Form> {
        self.objects.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
    }

    pub(super) fn object(&self, name: Value) -> Option<&Object> {
        if let Some(Form::Virtual(object)) = self.form(name) { Some(object) } else { None }
    }

    pub(super) fn form_mut(&mut self, name: Value) -> Option<&mut Form> {
        self.described = None;
        self.objects.iter_mut().find(|entry| entry.0 == name).map(|entry| &mut entry.1)
    }

    pub(super) fn object_mut(&mut self, name: Value) -> Option<&mut Object> {
        if let Some(Form::Virtual(object)) = self.form_mut(name) { Some(object) } else { None }
    }

    /// The object itself, if `value` names one that has been allocated.
    pub fn resolve(&self, value: Value) -> Value {
        if let Some(&Form::Real(real)) = self.form(value) { real } else { value }
    }

    /// The virtual objects among `roots`, and those that they reach.
    pub(super) fn reachable(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let (mut found, mut pending) = (Vec::new(), roots.into_iter().collect::<Values>());
        while let Some(name) = pending.pop() {
            if let Some(object) = self.object(name).filter(|_| !found.contains(&name)) {
                found.push(name);
                pending.extend(object.fields.iter().map(|field| field.1));
            }
        }
        found
    }
}

impl Rebuilder<'_> {
    /// Notes that an old value has become `new`, which may be an object's name.
    pub(in crate::passes) fn note_alias(&mut self, old: Value, new: Value) {
        if let (Some(survey), Type::Reference) = (self.escapes.survey, self.old[old].ty)
            && let Some(fate) = self.escapes.fates.get_mut(&new)
        {
            fate.needed.unite(&survey.liveness.blocks(self.old, &survey.cfg, old, self.block));
        }
    }

    /// Does what the instruction does to virtual objects. `None` if it must be copied after all.
    pub(in crate::passes) fn virtualize(&mut self, value: Value, args: &[Value]) -> Option<Value> {
        let &Node { op, state, .. } = &self.old[value];
        let survey = self.escapes.survey?;
        if op == Op::Checkpoint {
            self.heap.checkpoint = state;
            return Some(Value::NONE);
        }
        if is_allocation(op) || op == Op::Poll {
            self.heap.checkpoint = state;
            return self.escapes.candidates.contains(&value).then(|| self.make_virtual(value, args))?;
        }
        let name = *args.first()?;
        let &Object { length, op: allocation, .. } = self.heap.object(name)?;
        match op {
            Op::Store(_) | Op::MonitorEnter if matches!(allocation, Op::Box(..)) => return None,
            Op::KeepAlive => return Some(Value::NONE),
            Op::Load(Access::ARRAY_LENGTH) => return length.map(|length| self.out.int(length as i32)),
            Op::Load(access) => {
                let access = self.virtual_access(access, args)?;
                let stored = self.heap.object(name)?.get(access);
                return Some(stored.unwrap_or_else(|| self.out.constant(Constant::zero(Type::of(access.kind)))));
            }
            Op::Store(access) => {
                let (address, stored) = args.split_at(args.len() - 1);
                let access = self.virtual_access(access, address)?;
                let stored = self.out.narrow(stored[0], access.kind);
                self.heap.object_mut(name)?.set(access, stored);
            }
            Op::MonitorEnter if survey.elides_locks => self.heap.object_mut(name)?.locks += 1,
            Op::MonitorExit => {
                let locks = &mut self.heap.object_mut(name)?.locks;
                *locks = locks.checked_sub(1)?;
            }
            _ => return None,
        }
        self.heap.checkpoint = None;
        Some(Value::NONE)
    }

    fn make_virtual(&mut self, allocation: Value, args: &[Value]) -> Option<Value> {
        let stamp = self.old.stamps[allocation.index()];
        let length = args.get(1).and_then(|&length| self.out.graph.integer(length)).map(|length| length as u32);
        let mut object =
            Object { class: stamp.class?, op: self.old[allocation].op, length, fields: SmallVec::new(), locks: 0 };
        if let Op::Box(class, _) = object.op {
            object.set(super::boxes::content(self.out.vm, class), args[0]);
        }
        let name = self.name_object(Values::from([allocation]), object.class);
        self.heap.objects.push((name, Form::Virtual(object)));
        Some(name)
    }

    pub(super) fn name_object(&mut self, allocations: Values, class: ClassId) -> Value {
        let name = self.out.graph.add(Op::Virtual, Type::Reference, &[], None);
        let needed = Bits::new(self.old.blocks.len());
        self.escapes.fates.insert(name, Fate { allocations, needed, escapes: Vec::new(), failure: None });
        self.out.declare(name, Stamp::instance_of_exactly(class))
    }

    /// The access, if it is to a whole field or element of the virtual object at its base.
    fn virtual_access(&self, access: Access, address: &[Value]) -> Option<Access> {
        let (access, _) = self.out.simplify_address(access, address);
        let object = self.heap.object(address[0])?;
        (!access.indexed && self.has_place(object, access)).then_some(access)
    }

    pub(super) fn has_place(&self, object: &Object, access: Access) -> bool {
        match (access.location, object.op, object.length) {
            (Location::Field { holder, .. } | Location::Final { holder, .. }, Op::New { .. } | Op::Box(..), _) => {
                self.out.vm.is_subtype(object.class, holder)
            }
            (Location::Element(_), Op::NewArray(kind), Some(length)) => {
                let first = Access::element(kind);
                first.location == access.location && (access.offset - first.offset) as u32 >> first.shift < length
            }
            _ => false,
        }
    }

    /// Allocates the arguments whose address the instruction needs.
    pub(in crate::passes) fn prepare_arguments(&mut self, op: Op, args: &mut [Value]) {
        if !self.heap.objects.is_empty() {
            if matches!(op, Op::Test(_) | Op::Guard(..) | Op::Select(_)) {
                self.prepare_comparison(args);
            }
            for (position, &arg) in args.iter().enumerate() {
                // `virtualize` has dealt with the accesses and locks that need no address.
                let leftover = matches!(op, Op::Load(_) | Op::Store(_) | Op::MonitorEnter | Op::MonitorExit);
                if let Some(how) =
                    manner_of_escape(op, position, args.len()).or(leftover.then_some("locked or accessed unsafely"))
                {
                    self.materialize(arg, how);
                }
            }
            args.iter_mut().for_each(|arg| *arg = self.heap.resolve(*arg));
        }
        if op.has_side_effect() {
            self.heap.checkpoint = None;
        }
    }

    /// Adds what the interpreter needs to make the virtual objects that a new state names.
    pub(in crate::passes) fn describe_objects(&mut self, state: StateId) -> Option<StateId> {
        if self.escapes.survey.is_none() {
            return Some(state);
        }
        if let Some((_, described)) = self.heap.described.filter(|last| last.0 == state) {
            return Some(described);
        }
        let (graph, heap) = (&mut self.out.graph, &self.heap);
        let is_new =
            |value: Value| graph[value].op == Op::Virtual && graph[state].objects.iter().all(|it| it.name != value);
        let names: Values = graph.frames(state).flat_map(FrameState::values).filter(|&value| is_new(value)).collect();
        if names.iter().any(|&name| heap.form(name).is_none()) {
            return None;
        }
        let mut described = if names.is_empty() { state } else { graph.map_state(state, &|value| heap.resolve(value)) };
        let mut objects = Vec::new();
        for name in heap.reachable(names) {
            let object = heap.object(name)?;
            let mut fields = Vec::new();
            for &(access, value) in &object.fields {
                if graph[value].op == Op::Virtual {
                    heap.form(value)?;
                }
                fields.push(VirtualField {
                    offset: access.offset as u32,
                    kind: access.kind,
                    value: heap.resolve(value),
                });
            }
            let recipe = if let Op::Box(_, cache) = object.op { Recipe::Box(cache) } else { Recipe::Fields };
            objects.push(VirtualObject {
                name,
                recipe,
                class: object.class,
                length: object.length,
                fields,
                locks: object.locks,
            });
        }
        if !objects.is_empty() {
            objects.extend_from_slice(&graph[described].objects);
            described = graph.add_state(FrameState { objects, ..graph[described].clone() });
        }
        self.heap.described = Some((state, described));
        Some(described)
    }

    pub(super) fn fail(&mut self, name: Value, why: &'static str) {
        if let Some(fate) = self.escapes.fates.get_mut(&name) {
            fate.failure = Some(why);
        }
    }

    /// Allocates the object that `value` names, and all that it reaches, unless that has happened.
    pub(in crate::passes) fn materialize(&mut self, value: Value, how: &'static str) -> Value {
        if self.heap.object(value).is_none() {
            return self.heap.resolve(value);
        }
        let names = self.heap.reachable([value]);
        let objects: Vec<Object> = names.iter().filter_map(|&name| self.heap.object(name).cloned()).collect();
        let checkpoint = self.heap.checkpoint;
        let state = checkpoint.and_then(|checkpoint| self.try_state(checkpoint));
        // A lock is taken at a safepoint whose state says that it is held, which can be true of only one.
        let locks: u32 = objects.iter().map(|object| object.locks).sum();
        let mut unfinished = Vec::new();
        // The innermost come first, so that each is filled in while its stores need no card marks.
        for (&name, object) in names.iter().zip(&objects).rev() {
            let real = match object.op {
                Op::NewArray(_) => {
                    let args = [self.out.class(object.class), self.out.int(object.length.unwrap_or(0) as i32)];
                    self.out.append(object.op, Type::Reference, &args, state)
                }
                Op::Box(class, cache) => {
                    self.make_box(class, cache, object.fields[0].1, state).expect("a box is cached or not")
                }
                _ => self.out.append(object.op, Type::Reference, &[], state),
            };
            self.out.declare(real, Stamp::instance_of_exactly(object.class));
            self.heap.form_mut(name).into_iter().for_each(|form| *form = Form::Real(real));
            for &(access, value) in object.fields.iter().filter(|_| !matches!(object.op, Op::Box(..))) {
                match self.heap.object(value) {
                    Some(_) => unfinished.push((access, real, value)),
                    None => self.initialize(access, real, value),
                }
            }
            match (state, self.escapes.fates.get_mut(&name)) {
                (Some(state), Some(fate)) if locks <= 1 || object.locks == 0 => {
                    fate.escapes.push((self.out.graph[state].site, how, self.out.graph[self.out.block].frequency));
                }
                _ => self.fail(name, how),
            }
        }
        unfinished.into_iter().for_each(|(access, real, value)| self.initialize(access, real, value));
        for (&name, _) in names.iter().zip(&objects).filter(|(_, object)| object.locks > 0) {
            let state = checkpoint.and_then(|checkpoint| self.try_state(checkpoint));
            self.out.append(Op::MonitorEnter, Type::Void, &[self.heap.resolve(name)], state);
        }
        self.heap.resolve(value)
    }

    fn initialize(&mut self, access: Access, object: Value, value: Value) {
        let value = self.heap.resolve(value);
        if self.out.graph.constant(value) != Some(Constant::zero(Type::of(access.kind))) {
            self.out.store(access, &[object], value);
        }
    }
}
