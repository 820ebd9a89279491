//! Loading constraints (JVMS 5.3.4): sets of loaders that must agree on the class of a name.

use std::sync::LazyLock;

use merapi_classfile::{MethodDescriptor, descriptor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{ClassRef, Loader};

/// For each name, disjoint groups of loaders. A group's class is whatever any of its loaders has under the name.
type Groups = Vec<Vec<&'static Loader>>;

static CONSTRAINTS: LazyLock<Mutex<FxHashMap<Box<[u8]>, Groups>>> = LazyLock::new(Mutex::default);

/// Only the JDK's loaders can define these, and they never disagree.
fn is_unique(name: &[u8]) -> bool {
    name.starts_with(b"java/")
}

fn contains(group: &[&Loader], loader: &Loader) -> bool {
    group.iter().any(|member| member.is(loader))
}

fn class_in(group: &[&Loader], name: &[u8]) -> Option<ClassRef> {
    group.iter().find_map(|member| member.find_loaded(name))
}

/// Runs `enter`, which gives `loader` the class, unless a constraint has bound it to another.
pub(super) fn admit(loader: &Loader, class: ClassRef, enter: impl FnOnce() -> ClassRef) -> Result<ClassRef, ClassRef> {
    let name = class.name();
    if is_unique(name) {
        return Ok(enter());
    }
    let constraints = CONSTRAINTS.lock();
    let group = constraints.get(name).and_then(|groups| groups.iter().find(|group| contains(group, loader)));
    match group.and_then(|group| class_in(group, name)) {
        Some(other) if other != class && loader.find_loaded(name).is_none() => Err(other),
        _ => Ok(enter()),
    }
}

fn add(name: &[u8], first: &'static Loader, second: &'static Loader) -> bool {
    if let (Some(one), Some(other)) = (first.find_loaded(name), second.find_loaded(name)) {
        return one == other;
    }
    let mut constraints = CONSTRAINTS.lock();
    let groups = constraints.entry(name.into()).or_default();
    let mut take_group_of = |loader: &'static Loader| {
        let index = groups.iter().position(|group| contains(group, loader));
        index.map_or_else(|| vec![loader], |index| groups.swap_remove(index))
    };
    let mut group = take_group_of(first);
    let mut agree = true;
    if !contains(&group, second) {
        let other = take_group_of(second);
        agree = class_in(&other, name).is_none_or(|one| class_in(&group, name).is_none_or(|other| one == other));
        if agree { group.extend(other) } else { groups.push(other) }
    }
    groups.push(group);
    agree
}

/// The classes in a field or method descriptor on which loaders can disagree.
pub fn disputable(descriptor: &[u8]) -> impl Iterator<Item = &[u8]> {
    let signature = descriptor.starts_with(b"(").then(|| MethodDescriptor::new(descriptor));
    let parameters = signature.into_iter().flat_map(MethodDescriptor::parameters);
    let types = parameters.chain([signature.map_or(descriptor, MethodDescriptor::return_type)]);
    types.filter_map(|it| descriptor::class_name(&it[descriptor::dimensions(it)..])).filter(|name| !is_unique(name))
}

/// Makes two loaders agree on each class in a field or method descriptor. Fails with a name on which they differ.
pub fn impose<'d>(descriptor: &'d [u8], first: &'static Loader, second: &'static Loader) -> Result<(), &'d [u8]> {
    if first.is(second) {
        return Ok(());
    }
    disputable(descriptor).find(|name| !add(name, first, second)).map_or(Ok(()), Err)
}

/// Drops the loaders that are being unloaded.
pub(super) fn forget(is_dead: impl Fn(&Loader) -> bool) {
    CONSTRAINTS.lock().retain(|_, groups| {
        groups.iter_mut().for_each(|group| group.retain(|loader| !is_dead(loader)));
        groups.retain(|group| group.len() > 1);
        !groups.is_empty()
    });
}
