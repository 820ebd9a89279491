//! Virtual tables (JVMS 5.4.5). They hold only methods that classes declare: a call that resolves to an interface's
//! method goes through the interface table.

use merapi_classfile::{ClassFile, MethodAccess, mutf8};

use super::build::Blueprint;
use super::dotted;
use super::modules::Package;
use crate::MethodRef;

pub(super) struct Plan {
    pub(super) length: u32,
    /// For each declared method, the slot through which it is called.
    pub(super) own_slots: Vec<Option<u32>>,
    /// Each slot that a declared method takes, with that method's index.
    pub(super) taken: Vec<(u32, usize)>,
}

fn is_overridable_from(method: MethodRef, package: &Package) -> bool {
    method.access().intersects(MethodAccess::PUBLIC | MethodAccess::PROTECTED)
        || std::ptr::eq(method.class().package(), package)
}

/// Fails with the message of an `IncompatibleClassChangeError`.
pub(super) fn plan(blueprint: &Blueprint<'_>, file: &ClassFile<'_>, hashes: &[u32]) -> Result<Plan, String> {
    let inherited = blueprint.superclass.map_or(&[][..], |class| class.vtable());
    let mut plan =
        Plan { length: inherited.len() as u32, own_slots: vec![None; file.methods.len()], taken: Vec::new() };
    let pool = file.pool();
    for (index, method) in file.methods.iter().enumerate() {
        let (name, descriptor) = (method.name(pool), method.descriptor(pool));
        if method.access.intersects(MethodAccess::STATIC | MethodAccess::PRIVATE) || name.starts_with(b"<") {
            continue;
        }
        let ancestors = blueprint.superclass.iter().flat_map(|class| class.ancestry());
        for above in ancestors.filter_map(|class| class.declared_method_by_hash(hashes[index], name, descriptor)) {
            if above.access().intersects(MethodAccess::STATIC | MethodAccess::PRIVATE) {
                continue;
            }
            let overrides = is_overridable_from(above, blueprint.package);
            if overrides && above.access().is_final() {
                let (name, descriptor) = (mutf8::to_string(name), mutf8::to_string(descriptor));
                return Err(format!(
                    "class {} overrides final method {}.{name}{descriptor}",
                    dotted(blueprint.name),
                    *above.class()
                ));
            }
            // Overriding is transitive: whatever holds the slot now may have opened it to other packages.
            if let Some(slot) = above.vtable_index()
                && (overrides || is_overridable_from(inherited[slot as usize], blueprint.package))
                && !file.access.is_interface()
            {
                plan.own_slots[index].get_or_insert(slot);
                plan.taken.push((slot, index));
            }
        }
        let can_be_overridden = !method.access.is_final() && !file.access.is_final() && !file.access.is_interface();
        if plan.own_slots[index].is_none() && can_be_overridden {
            plan.own_slots[index] = Some(plan.length);
            plan.taken.push((plan.length, index));
            plan.length += 1;
        }
    }
    Ok(plan)
}
