//! Subtyping. A class is loaded only when names alone cannot answer.

use rustc_hash::FxHashMap;

use crate::method::{Outcome, Verifier};
use crate::types::{Class, Name, Shape, Type};
use crate::{Environment, Error};

pub(crate) struct Hierarchy<C> {
    loaded: FxHashMap<Name, C>,
    /// For each name asked about, the current class's superclass of that name.
    superclasses: FxHashMap<Name, Option<C>>,
}

impl<C> Default for Hierarchy<C> {
    fn default() -> Self {
        Self { loaded: FxHashMap::default(), superclasses: FxHashMap::default() }
    }
}

impl<E: Environment> Verifier<'_, E> {
    fn load(&mut self, name: Name) -> Outcome<E, E::Class> {
        if name == self.this.element {
            return Ok(self.environment.current());
        }
        if let Some(&class) = self.hierarchy.loaded.get(&name) {
            return Ok(class);
        }
        let class = self.environment.load(self.types.name(name)).map_err(Error::Environment)?;
        self.hierarchy.loaded.insert(name, class);
        Ok(class)
    }

    /// The proper superclass of the current class that `class` names, if any.
    pub fn superclass_named(&mut self, class: Class) -> Option<E::Class> {
        if class == self.this || class.is_array() {
            return None;
        }
        let (environment, name) = (&*self.environment, self.types.name(class.element));
        *self.hierarchy.superclasses.entry(class.element).or_insert_with(|| {
            ancestry(environment, environment.current()).skip(1).find(|&each| environment.has_name(each, name))
        })
    }

    #[inline]
    pub fn is_assignable(&mut self, from: Type, to: Type) -> Outcome<E, bool> {
        if from == to || to == Type::TOP { Ok(true) } else { self.is_proper_subtype(from, to) }
    }

    fn is_proper_subtype(&mut self, from: Type, to: Type) -> Outcome<E, bool> {
        let Shape::Class(to) = to.shape() else { return Ok(false) };
        if let Shape::Class(from) = from.shape() {
            return self.is_subclass(from, to);
        }
        for from in self.types.classes(from) {
            if !self.is_subclass(from, to)? {
                return Ok(false);
            }
        }
        Ok(from.is_initialized_reference())
    }

    /// Every class counts as implementing every interface: calls check that when they run.
    pub fn is_subclass(&mut self, from: Class, to: Class) -> Outcome<E, bool> {
        if from == to {
            return Ok(true);
        }
        let (Some(from), Some(to)) = (from.strip(to.dimensions), to.strip(to.dimensions)) else { return Ok(false) };
        if to == Class::OBJECT {
            return Ok(true);
        }
        if from.is_array() {
            return Ok(to == Class::CLONEABLE || to == Class::SERIALIZABLE);
        }
        let to = self.load(to.element)?;
        if self.environment.is_interface(to) {
            return Ok(true);
        }
        let from = self.load(from.element)?;
        Ok(ancestry(self.environment, from).any(|each| each == to))
    }
}

fn ancestry<E: Environment>(environment: &E, class: E::Class) -> impl Iterator<Item = E::Class> {
    std::iter::successors(Some(class), |&class| environment.super_class(class))
}
