//! The events of instructions that read or write a watched field.

use merapi_classfile::Instruction;
use merapi_runtime::debugging::Operands;
use merapi_runtime::linking::{self, members};
use merapi_runtime::{BodyRef, ClassRef, FieldRef, Thread};
use parking_lot::Mutex;

use super::breakpoints::post_with;
use super::environment::{Capabilities, Environment};
use super::events::{Event, without_exceptions};
use super::interface::{Error, Outcome, require};

/// The address of an environment, and what it watches.
type Watchpoint = (usize, FieldRef, Event);

static WATCHPOINTS: Mutex<Vec<Watchpoint>> = Mutex::new(Vec::new());

pub fn forget_unloading() {
    WATCHPOINTS.lock().retain(|(_, field, _)| !field.class().is_unloading());
}

pub fn forget_environment(environment: &Environment) {
    WATCHPOINTS.lock().retain(|&(owner, ..)| owner != environment.address());
}

pub fn post_access(thread: &mut Thread, body: BodyRef, bci: u32, instruction: Instruction<'_>, operands: Operands<'_>) {
    let (index, event, is_static) = match instruction {
        Instruction::GetField(index) => (index, Event::FieldAccess, false),
        Instruction::GetStatic(index) => (index, Event::FieldAccess, true),
        Instruction::PutField(index) => (index, Event::FieldModification, false),
        Instruction::PutStatic(index) => (index, Event::FieldModification, true),
        _ => return,
    };
    let (name, descriptor) = body.pool().name_and_type(body.pool().name_and_type_index(index));
    if !WATCHPOINTS.lock().iter().any(|&(_, field, own)| own == event && field.name() == name) {
        return;
    }
    // If this fails, so will the instruction.
    let class = without_exceptions(thread, |thread| {
        linking::resolve_class(thread, body.version(), body.pool().class_index(index))
    });
    let field = class.ok().and_then(|class| members::look_up_field(class, name, descriptor));
    let Some(field) = field.filter(|field| field.is_static() == is_static) else { return };

    let writes = event == Event::FieldModification;
    let (bits, value_slots) = if writes { (operands(0), field.kind().slots().into()) } else { (0, 0) };
    let is_reference = field.kind().is_reference();
    // SAFETY: the instruction's operands have these types.
    let [object, value] = [(!is_static).then(|| operands(value_slots)), is_reference.then_some(bits)]
        .map(|address| unsafe { thread.handle_address(address?) });
    let objects = [Some(field.class().mirror(thread)), object, value];
    let is_wanted = |environment| WATCHPOINTS.lock().contains(&(environment, field, event));
    post_with(thread, event, body.method(), objects, is_wanted, |[class, object, value]| {
        let (letter, value) = if is_reference { (b'L', value) } else { (descriptor[0], bits as usize) };
        [bci as usize, class, object, field.address() as usize, letter.into(), value]
    });
}

fn set(own: &Environment, field: FieldRef, event: Event, is_wanted: bool) -> Outcome {
    own.require(if event == Event::FieldAccess {
        Capabilities::FIELD_READ_EVENTS
    } else {
        Capabilities::FIELD_WRITE_EVENTS
    })?;
    let (watchpoint, mut all) = ((own.address(), field, event), WATCHPOINTS.lock());
    require(all.contains(&watchpoint) != is_wanted, if is_wanted { Error::DUPLICATE } else { Error::NOT_FOUND })?;
    all.retain(|&other| other != watchpoint);
    all.extend(is_wanted.then_some(watchpoint));
    Ok(())
}

functions! {
    41 SetFieldAccessWatch => |own, (_, _), _class: ClassRef, field: FieldRef| { set(own, field, Event::FieldAccess, true) }
    42 ClearFieldAccessWatch => |own, (_, _), _class: ClassRef, field: FieldRef| { set(own, field, Event::FieldAccess, false) }
    43 SetFieldModificationWatch => |own, (_, _), _class: ClassRef, field: FieldRef| { set(own, field, Event::FieldModification, true) }
    44 ClearFieldModificationWatch => |own, (_, _), _class: ClassRef, field: FieldRef| { set(own, field, Event::FieldModification, false) }
}
