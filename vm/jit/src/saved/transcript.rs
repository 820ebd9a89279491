//! What a compilation learnt from the VM that its code depends on.
//!
//! Left out is whatever follows from a class's key, every profile, and each answer of "not known": code that was
//! compiled without knowing something is right whatever the truth is.

use std::cell::RefCell;

use merapi_backend::Referent;
use merapi_classfile::{InvokeKind, Kind};
use merapi_layout::class::{CLASS_ALIGNMENT, state};
use merapi_optimizer::ir::{Constant, Reason};
use merapi_optimizer::vm::{
    CallLink, ClassId, ClassInfo, FieldInfo, FieldUse, MethodId, MethodInfo, ObjectId, Site, TypeProfile, Vm,
};
use merapi_runtime::{Class, ClassRef};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::advice::Advice;
use crate::query::Query;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Question {
    BootClass(Box<[u8]>),
    ArrayClass(ClassId),
    /// The declared class of a field.
    FieldNamed(ClassId, Box<[u8]>),
    FieldAt(ClassId, u32),
    OnlyConcreteSubtype(ClassId),
    IsFreeOfFinalizers(ClassId),
    SignatureClass(MethodId, Box<[u8]>),
    Select(CallLink, ClassId),
    OnlyTarget(CallLink, ClassId),
    ResolveClass(MethodId, u16),
    ResolveConstant(MethodId, u16),
    /// The flag says whether the field's declared class was known.
    ResolveField(MethodId, u16, FieldUse, bool),
    ResolveCall(Site, InvokeKind, u16),
    ClassOf(ObjectId),
    Mirror(ClassId),
    MirroredClass(ObjectId),
    Read(ObjectId, u32, Kind),
    HandleTarget(ObjectId),
    MemberTarget(ObjectId),
    CallSiteTarget(ObjectId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Answer {
    Yes,
    Class(ClassId),
    Method(MethodId),
    Object(ObjectId),
    Constant(Constant),
    Call(CallLink),
    Field { holder: ClassId, offset: u32, class: Option<ClassId> },
}

impl Answer {
    fn field(field: FieldInfo, with_class: bool) -> Self {
        Self::Field { holder: field.holder, offset: field.offset, class: field.class.filter(|_| with_class) }
    }
}

impl Question {
    fn ask(&self, vm: &Query) -> Option<Answer> {
        match *self {
            Self::BootClass(ref name) => vm.boot_class(name).map(Answer::Class),
            Self::ArrayClass(component) => vm.array_class(component).map(Answer::Class),
            Self::FieldNamed(class, ref name) => vm.field_named(class, name)?.class.map(Answer::Class),
            Self::FieldAt(class, offset) => vm.field_at(class, offset)?.class.map(Answer::Class),
            Self::OnlyConcreteSubtype(class) => vm.only_concrete_subtype(class).map(Answer::Class),
            Self::IsFreeOfFinalizers(class) => vm.is_free_of_finalizers(class).then_some(Answer::Yes),
            Self::SignatureClass(method, ref descriptor) => vm.signature_class(method, descriptor).map(Answer::Class),
            Self::Select(link, receiver) => vm.select(link, receiver).map(Answer::Method),
            Self::OnlyTarget(link, receiver) => vm.only_target(link, receiver).map(Answer::Method),
            Self::ResolveClass(method, index) => vm.resolve_class(method, index).map(Answer::Class),
            Self::ResolveConstant(method, index) => {
                vm.intern_literal(method, index);
                vm.resolve_constant(method, index).map(Answer::Constant)
            }
            Self::ResolveField(method, index, usage, with_class) => {
                vm.resolve_field(method, index, usage).map(|field| Answer::field(field, with_class))
            }
            Self::ResolveCall(site, kind, index) => vm.resolve_call(site, kind, index).map(Answer::Call),
            Self::ClassOf(object) => Some(Answer::Class(vm.class_of(object))),
            Self::Mirror(class) => Some(Answer::Object(vm.mirror(class))),
            Self::MirroredClass(object) => vm.mirrored_class(object).map(Answer::Class),
            Self::Read(object, offset, kind) => Some(Answer::Constant(vm.read(object, offset, kind))),
            Self::HandleTarget(handle) => vm.handle_target(handle).map(Answer::Method),
            Self::MemberTarget(member) => vm.member_target(member).map(Answer::Call),
            Self::CallSiteTarget(call_site) => vm.call_site_target(call_site).map(Answer::Object),
        }
    }
}

/// Added to a need if the class's bytecode was used, so that it must not have been redefined.
const ORIGINAL: u8 = 1 << 6;

/// A class's address, plus the state that it must have reached.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Need(u32);

impl Need {
    pub fn address(self) -> u32 {
        self.0 & !(CLASS_ALIGNMENT as u32 - 1)
    }

    /// The class, if it has come far enough.
    ///
    /// # Safety
    /// The need is from the cache's entry.
    #[inline]
    pub unsafe fn met_by(self) -> Option<ClassRef> {
        // SAFETY: the entry has set aside a block for each class that it names.
        unsafe { Class::if_admitted(self.address()) }.filter(|&class| self.is_met_by(class))
    }

    #[inline]
    fn is_met_by(self, class: ClassRef) -> bool {
        let demand = (self.0 - self.address()) as u8;
        class.state() >= demand & !ORIGINAL && !(self.is_for_bytecode() && class.is_redefined())
    }

    pub fn is_for_bytecode(self) -> bool {
        self.0 as u8 & ORIGINAL != 0
    }
}

/// The questions in the order in which they were asked, since that numbers the constant objects.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Transcript(Vec<(Question, Answer)>);

impl Transcript {
    /// Stops at the first answer that differs: later questions may be about what it should have given.
    pub fn holds(&self, vm: &Query) -> bool {
        self.0.iter().all(|(question, answer)| question.ask(vm) == Some(*answer))
    }
}

#[derive(Default)]
struct Notes {
    transcript: Transcript,
    asked: FxHashSet<(Question, Answer)>,
    states: FxHashMap<ClassId, u8>,
}

/// Answers the optimiser, and takes notes.
pub(crate) struct Recorder<'q> {
    query: &'q Query,
    notes: RefCell<Notes>,
    advice: RefCell<Advice>,
    /// That of the compilation which is being repeated. The advice fits only while the answers are the same.
    earlier: Option<&'q Transcript>,
}

impl<'q> Recorder<'q> {
    pub fn new(query: &'q Query) -> Self {
        Self { query, notes: RefCell::default(), advice: Advice::Recording(Vec::new()).into(), earlier: None }
    }

    /// One that knows only as much as the compilation that was given this advice.
    pub(super) fn repeating(query: &'q Query, earlier: &'q Transcript, advice: &'static [u8]) -> Self {
        Self { advice: Advice::Repeating(advice).into(), earlier: Some(earlier), ..Self::new(query) }
    }

    /// For what steers the compilation, but cannot make its code wrong.
    pub fn advised<T: Serialize + DeserializeOwned>(&self, ask: impl FnOnce() -> T) -> T {
        let value = self.advice.borrow_mut().repeated().unwrap_or_else(ask);
        self.advice.borrow_mut().record(&value);
        value
    }

    /// For a question that the VM may be unable to answer yet.
    fn if_known<T>(&self, ask: impl FnOnce(&Query) -> Option<T>) -> Option<T> {
        let was_known = self.advice.borrow_mut().repeated().unwrap_or(true);
        let found = was_known.then(|| ask(self.query)).flatten();
        if was_known && found.is_none() {
            self.advice.borrow_mut().stop_repeating();
        }
        self.advice.borrow_mut().record(&found.is_some());
        found
    }

    fn field(&self, ask: impl FnOnce(&Query) -> Option<FieldInfo>) -> Option<FieldInfo> {
        self.if_known(ask).map(|field| FieldInfo { class: self.if_known(|_| field.class), ..field })
    }

    fn need(&self, class: ClassId, state: u8) -> ClassId {
        let states = &mut self.notes.borrow_mut().states;
        let needed = states.entry(class).or_default();
        *needed = (state & !ORIGINAL).max(*needed & !ORIGINAL) | (state | *needed) & ORIGINAL;
        class
    }

    fn loaded(&self, class: ClassId) -> ClassId {
        self.need(class, state::LOADED)
    }

    fn note<T: Copy>(&self, found: Option<T>, question: Question, answer: impl FnOnce(T) -> Answer) -> Option<T> {
        let (entry, notes) = ((question, answer(found?)), &mut *self.notes.borrow_mut());
        if notes.asked.insert(entry.clone()) {
            if self.earlier.is_some_and(|earlier| earlier.0.get(notes.transcript.0.len()) != Some(&entry)) {
                self.advice.borrow_mut().stop_repeating();
            }
            notes.transcript.0.push(entry);
        }
        found
    }

    fn note_field(&self, field: Option<FieldInfo>, question: Question) -> Option<FieldInfo> {
        self.note(field?.class, question, Answer::Class);
        field
    }

    /// `None` if the code comes from a redefined class, of which the cache knows nothing.
    pub(super) fn finish(self, referents: &[Referent]) -> Option<(Vec<Need>, Transcript, Box<[u8]>)> {
        for &referent in referents {
            self.loaded(ClassId(self.query.class_behind(referent).address()));
        }
        let Notes { transcript, states, .. } = self.notes.into_inner();
        let mut needs: Vec<_> = states.into_iter().map(|(class, state)| Need(class.0 + u32::from(state))).collect();
        // The class that was loaded last is the likeliest to be missing.
        needs.sort_unstable_by_key(|need| std::cmp::Reverse(need.0));
        // SAFETY: the compilation keeps its classes loaded.
        let is_met = |need: &Need| need.is_met_by(unsafe { Class::at(need.address()) });
        needs.iter().all(is_met).then(|| (needs, transcript, self.advice.into_inner().into_bytes()))
    }
}

impl Vm for Recorder<'_> {
    fn class(&self, class: ClassId) -> ClassInfo<'_> {
        let mut info = self.query.class(class);
        info.is_initialized &= self.advised(|| info.is_initialized);
        self.need(class, if info.is_initialized { state::INITIALIZED } else { state::LOADED });
        info
    }

    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        self.query.is_subtype(self.loaded(class), self.loaded(of))
    }

    fn boot_class(&self, name: &[u8]) -> Option<ClassId> {
        self.note(self.if_known(|vm| vm.boot_class(name)), Question::BootClass(name.into()), Answer::Class)
    }

    fn primitive_array_class(&self, element: Kind) -> ClassId {
        self.loaded(self.query.primitive_array_class(element))
    }

    fn array_class(&self, component: ClassId) -> Option<ClassId> {
        self.note(
            self.if_known(|vm| vm.array_class(self.loaded(component))),
            Question::ArrayClass(component),
            Answer::Class,
        )
    }

    fn field_named(&self, class: ClassId, name: &[u8]) -> Option<FieldInfo> {
        self.note_field(
            self.field(|vm| vm.field_named(self.loaded(class), name)),
            Question::FieldNamed(class, name.into()),
        )
    }

    fn field_at(&self, class: ClassId, offset: u32) -> Option<FieldInfo> {
        self.note_field(self.field(|vm| vm.field_at(self.loaded(class), offset)), Question::FieldAt(class, offset))
    }

    fn only_concrete_subtype(&self, class: ClassId) -> Option<ClassId> {
        let only =
            self.if_known(|vm| vm.only_concrete_subtype(self.loaded(class))).map(|only| self.need(only, state::LINKED));
        self.note(only, Question::OnlyConcreteSubtype(class), Answer::Class)
    }

    fn is_free_of_finalizers(&self, class: ClassId) -> bool {
        let is_free = self.if_known(|vm| vm.is_free_of_finalizers(self.loaded(class)).then_some(Answer::Yes));
        self.note(is_free, Question::IsFreeOfFinalizers(class), |yes| yes).is_some()
    }

    fn method(&self, method: MethodId) -> MethodInfo<'_> {
        let mut info = self.query.method(method);
        (info.code, info.compiled_size) = (self.if_known(|_| info.code), self.advised(|| info.compiled_size));
        self.need(info.holder, if info.code.is_some() { state::LINKED | ORIGINAL } else { state::LOADED });
        info
    }

    fn signature_class(&self, method: MethodId, descriptor: &[u8]) -> Option<ClassId> {
        let class = self.if_known(|vm| vm.signature_class(method, descriptor));
        self.note(class, Question::SignatureClass(method, descriptor.into()), Answer::Class)
    }

    fn select(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        self.note(
            self.if_known(|vm| vm.select(link, self.loaded(receiver))),
            Question::Select(link, receiver),
            Answer::Method,
        )
    }

    fn only_target(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        self.note(
            self.if_known(|vm| vm.only_target(link, self.loaded(receiver))),
            Question::OnlyTarget(link, receiver),
            Answer::Method,
        )
    }

    fn resolve_class(&self, method: MethodId, index: u16) -> Option<ClassId> {
        let class = self.if_known(|vm| vm.resolve_class(method, index)).map(|class| self.loaded(class));
        self.note(class, Question::ResolveClass(method, index), Answer::Class)
    }

    fn resolve_constant(&self, method: MethodId, index: u16) -> Option<Constant> {
        self.note(
            self.if_known(|vm| vm.resolve_constant(method, index)),
            Question::ResolveConstant(method, index),
            Answer::Constant,
        )
    }

    fn resolve_field(&self, method: MethodId, index: u16, usage: FieldUse) -> Option<FieldInfo> {
        let field = self.field(|vm| vm.resolve_field(method, index, usage))?;
        let question = Question::ResolveField(method, index, usage, field.class.is_some());
        self.note(Some(field), question, |field| Answer::field(field, true))
    }

    fn resolve_call(&self, site: Site, kind: InvokeKind, index: u16) -> Option<CallLink> {
        self.note(
            self.if_known(|vm| vm.resolve_call(site, kind, index)),
            Question::ResolveCall(site, kind, index),
            Answer::Call,
        )
    }

    fn class_of(&self, object: ObjectId) -> ClassId {
        let class = self.query.class_of(object);
        self.note(Some(class), Question::ClassOf(object), Answer::Class);
        class
    }

    fn mirror(&self, class: ClassId) -> ObjectId {
        let mirror = self.query.mirror(self.loaded(class));
        self.note(Some(mirror), Question::Mirror(class), Answer::Object);
        mirror
    }

    fn mirrored_class(&self, object: ObjectId) -> Option<ClassId> {
        // "It is no mirror" is knowledge too, and follows from the object's class.
        self.class_of(object);
        self.note(self.query.mirrored_class(object), Question::MirroredClass(object), Answer::Class)
    }

    fn read(&self, object: ObjectId, offset: u32, kind: Kind) -> Constant {
        // Reading again must be as safe as this read is.
        self.mirrored_class(object);
        let value = self.query.read(object, offset, kind);
        self.note(Some(value), Question::Read(object, offset, kind), Answer::Constant);
        value
    }

    fn handle_target(&self, handle: ObjectId) -> Option<MethodId> {
        self.note(self.if_known(|vm| vm.handle_target(handle)), Question::HandleTarget(handle), Answer::Method)
    }

    fn member_target(&self, member: ObjectId) -> Option<CallLink> {
        self.note(self.if_known(|vm| vm.member_target(member)), Question::MemberTarget(member), Answer::Call)
    }

    fn call_site_target(&self, call_site: ObjectId) -> Option<ObjectId> {
        self.note(
            self.if_known(|vm| vm.call_site_target(call_site)),
            Question::CallSiteTarget(call_site),
            Answer::Object,
        )
    }

    fn branch_counts(&self, site: Site) -> [u32; 2] {
        self.advised(|| self.query.branch_counts(site))
    }

    fn switch_counts(&self, site: Site) -> Vec<u32> {
        self.advised(|| self.query.switch_counts(site))
    }

    fn type_profile(&self, site: Site) -> TypeProfile {
        let (classes, others, saw_null) = self.advised(|| {
            let TypeProfile { classes, others, saw_null } = self.query.type_profile(site);
            (classes.into_vec(), others, saw_null)
        });
        TypeProfile { classes: classes.into(), others, saw_null }
    }

    fn was_handler_entered(&self, handler: Site) -> bool {
        self.advised(|| self.query.was_handler_entered(handler))
    }

    fn has_failed(&self, site: Site, reason: Reason) -> bool {
        self.advised(|| self.query.has_failed(site, reason))
    }
}
