//! Gives values their homes, and builds the tables while a method is lowered.

use std::num::NonZeroU32;

use merapi_optimizer::ir::{self, Constant, Graph, Op, StateId, Type, Value};
use merapi_optimizer::vm::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Flow;
use crate::tables::{Home, PackedSource, Recipe, Scope, Source, Stop, StopKind, Tables, VirtualObject};
use crate::{Environment, Error, Referent};

pub(crate) struct Recorder<'a> {
    environment: &'a dyn Environment,
    /// By value. The return address's home stands for none.
    homes: Vec<Home>,
    /// By home, the position at which its latest value dies.
    busy_until: Vec<u32>,
    /// By state. A value has one home for life, so a state is described once.
    scope_of_state: Vec<Option<NonZeroU32>>,
    scopes: Vec<Scope>,
    slots: Vec<PackedSource>,
    objects: Vec<VirtualObject>,
    object_names: FxHashMap<Value, u16>,
    constants: Vec<u64>,
    constant_indexes: FxHashMap<u64, u16>,
    /// Apart from the others, since saved code moves them.
    root_slot_indexes: FxHashMap<u32, u16>,
    roots: Vec<u16>,
    last_roots: usize,
    /// Without their offsets yet.
    pub stops: Vec<Stop>,
    referents: FxHashSet<Referent>,
}

impl<'a> Recorder<'a> {
    pub fn new(graph: &Graph, environment: &'a dyn Environment) -> Self {
        Self {
            environment,
            homes: vec![Home::RETURN_ADDRESS; graph.nodes.len()],
            busy_until: vec![u32::MAX],
            scope_of_state: vec![None; graph.states.len()],
            scopes: Vec::new(),
            slots: Vec::new(),
            objects: Vec::new(),
            object_names: FxHashMap::default(),
            constants: Vec::new(),
            constant_indexes: FxHashMap::default(),
            root_slot_indexes: FxHashMap::default(),
            roots: vec![0],
            last_roots: 0,
            stops: Vec::new(),
            referents: FxHashSet::default(),
        }
    }

    /// The address of metadata or of a root slot. All of them pass through here, so that the list is whole.
    pub fn refer_to(&mut self, referent: Referent) -> u32 {
        self.referents.insert(referent);
        match referent {
            Referent::Class(class) => class.0,
            Referent::Method(method) => method.0,
            Referent::Selector(address) => address,
            Referent::Object(object) => self.environment.root_slot(object),
        }
    }

    pub fn home(&mut self, flow: &Flow, value: Value) -> Home {
        if self.homes[value.index()] == Home::RETURN_ADDRESS {
            let life = flow.lives[value.index()];
            let free = self.busy_until.iter().position(|&until| until < life.start).unwrap_or_else(|| {
                self.busy_until.push(0);
                self.busy_until.len() - 1
            });
            self.busy_until[free] = life.end;
            self.homes[value.index()] = Home(free as u16);
        }
        self.homes[value.index()]
    }

    /// How many words the frame needs.
    pub fn home_count(&self) -> usize {
        if self.stops.is_empty() && self.busy_until.len() == 1 { 0 } else { self.busy_until.len() }
    }

    /// Returns the stop's index.
    pub fn stop(&mut self, graph: &Graph, flow: &Flow, kind: StopKind, state: StateId, roots: &[u16]) -> u32 {
        if let StopKind::Exit { method, .. } = kind {
            self.refer_to(Referent::Method(method));
        }
        let scope = self.scope(graph, flow, state).get() - 1;
        if !roots.is_empty() && self.roots[self.last_roots + 1..] != *roots {
            self.last_roots = self.roots.len();
            self.roots.push(roots.len() as u16);
            self.roots.extend_from_slice(roots);
        }
        let roots = if roots.is_empty() { 0 } else { self.last_roots as u32 };
        self.stops.push(Stop { return_offset: 0, kind, scope, roots });
        self.stops.len() as u32 - 1
    }

    /// One more than the index of the state's scope.
    fn scope(&mut self, graph: &Graph, flow: &Flow, id: StateId) -> NonZeroU32 {
        if let Some(scope) = self.scope_of_state[id.index()] {
            return scope;
        }
        let state = &graph[id];
        let outer = state.outer.map(|outer| self.scope(graph, flow, outer));
        let index = self.scopes.len() as u32;
        let first_slot = self.slots.len() as u32;
        for &value in &state.slots {
            let source = self.source(graph, flow, value);
            self.slots.push(source);
        }
        for object in &state.objects {
            self.refer_to(Referent::Class(object.class));
            let name = self.object_name(object.name);
            let fields = object.fields.iter();
            let fields =
                fields.map(|field| (field.offset, field.kind, self.source(graph, flow, field.value))).collect();
            let (class, length, locks) = (object.class, object.length, object.locks);
            let recipe = match object.recipe {
                ir::Recipe::Fields => Recipe::Fields,
                ir::Recipe::Box(cache) => {
                    Recipe::Box(PackedSource::new(self.constant_object(cache.array)), cache.lowest)
                }
                ir::Recipe::Pieces => Recipe::Pieces,
            };
            self.objects.push(VirtualObject { scope: index, name, class, length, locks, fields, recipe });
        }
        self.refer_to(Referent::Method(state.site.method));
        let lock = self.source(graph, flow, state.lock);
        self.scopes.push(Scope {
            method: state.site.method,
            bci: state.site.bci as u16,
            resume: state.resume,
            catches: state.catches,
            local_count: state.local_count,
            lock,
            outer,
            first_slot,
        });
        *self.scope_of_state[id.index()].insert(NonZeroU32::MIN.saturating_add(index))
    }

    fn object_name(&mut self, value: Value) -> u16 {
        let next = self.object_names.len() as u16;
        *self.object_names.entry(value).or_insert(next)
    }

    fn source(&mut self, graph: &Graph, flow: &Flow, value: Value) -> PackedSource {
        if value == Value::NONE {
            return PackedSource::new(Source::Dead);
        }
        PackedSource::new(match (graph[value].op, graph[value].ty) {
            (Op::Virtual, _) => Source::Virtual(self.object_name(value)),
            (Op::Constant(constant), _) => match constant {
                Constant::Int(int) => Source::NarrowConstant(self.constant(int as u32)),
                Constant::Float(bits) => Source::NarrowConstant(self.constant(bits)),
                Constant::Class(class) => Source::NarrowConstant(self.constant(class.0)),
                Constant::Long(long) => Source::WideConstant(self.constant(long as u64)),
                Constant::Double(bits) => Source::WideConstant(self.constant(bits)),
                Constant::Null => Source::ReferenceConstant(self.constant(0u64)),
                Constant::Object(object) => self.constant_object(object),
            },
            (_, Type::Reference) => Source::Reference(self.home(flow, value)),
            (_, Type::Long | Type::Double) => Source::Wide(self.home(flow, value)),
            _ => Source::Narrow(self.home(flow, value)),
        })
    }

    fn constant_object(&mut self, object: ObjectId) -> Source {
        let slot = self.refer_to(Referent::Object(object));
        Source::ReferenceConstant(*self.root_slot_indexes.entry(slot).or_insert_with(|| {
            self.constants.push(slot.into());
            (self.constants.len() - 1) as u16
        }))
    }

    fn constant(&mut self, bits: impl Into<u64>) -> u16 {
        *self.constant_indexes.entry(bits.into()).or_insert_with_key(|&bits| {
            self.constants.push(bits);
            (self.constants.len() - 1) as u16
        })
    }

    /// The tables, but for what only the machine code can say.
    pub fn finish(mut self) -> Result<(Tables, Vec<Referent>), Error> {
        if self.busy_until.len().max(self.constants.len()).max(self.object_names.len()) > PackedSource::INDEX_LIMIT {
            return Err(Error::TooLarge);
        }
        self.stops.retain(|stop| stop.return_offset != 0);
        self.stops.sort_unstable_by_key(|stop| stop.return_offset);
        let mut root_slot_constants: Box<[u16]> = self.root_slot_indexes.into_values().collect();
        root_slot_constants.sort_unstable();
        let tables = Tables {
            constants: self.constants.into(),
            root_slot_constants,
            stops: self.stops.into(),
            scopes: self.scopes.into(),
            slots: self.slots.into(),
            objects: self.objects.into(),
            roots: self.roots.into(),
            ..Tables::default()
        };
        Ok((tables, self.referents.into_iter().collect()))
    }
}
