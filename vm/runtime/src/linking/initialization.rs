//! Taking a class through linking (JVMS 5.4) and initialisation (JVMS 5.5).

use std::sync::atomic::Ordering;

use merapi_classfile::Kind;
use merapi_flags::log;
use merapi_layout::class::state;
use parking_lot::{Condvar, Mutex};

use super::failures::{self, Subject};
use super::{constants, hierarchy, selection, verification};
use crate::loading::{constraints, describe, dotted};
use crate::metadata::ClassFlags;
use crate::{ClassRef, FieldRef, Handle, JavaResult, Offset, Thread, Thrown};
use crate::{exceptions, hooks, invoke, known, objects, strings};

/// Guards every class's changes of state.
static STATES: Mutex<()> = Mutex::new(());
static STATE_CHANGED: Condvar = Condvar::new();

/// Verifies and prepares a class and its supertypes. Threads may race through it: only its last step is exclusive.
#[inline]
pub fn link(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    if class.is_linked() { Ok(()) } else { thread.scope(|thread| link_now(thread, class)) }
}

#[cold]
fn link_now(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    thread.check_stack()?;
    for &supertype in class.superclass().iter().chain(class.interfaces()) {
        link(thread, supertype)?;
    }
    if class.flags.contains(ClassFlags::VERIFIED_ON_LINKING) {
        verification::verify(thread, class)?;
    }
    constrain_overriders(thread, class)?;
    selection::constrain_implementations(thread, class)?;
    let states = STATES.lock();
    if !class.is_entered.swap(true, Ordering::Relaxed) {
        hooks::executor().link_methods(class);
        hierarchy::add(class);
    }
    drop(states);
    // No thread may find the class linked, and make an instance, while code that it breaks can still run.
    hooks::listeners().for_each(|listener| listener.class_linked(thread, class));
    if class.head.state.fetch_max(state::LINKED, Ordering::AcqRel) < state::LINKED {
        hooks::agents().inspect(|agents| agents.class_prepared(thread, class));
    }
    Ok(())
}

/// A method and the one that it overrides must mean the same classes by their descriptor.
fn constrain_overriders(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    let inherited = class.superclass().map_or(&[][..], |superclass| superclass.vtable());
    for (above, own) in inherited.iter().zip(class.vtable()).filter(|(above, own)| above != own) {
        let holder = above.class();
        if let Err(disputed) = constraints::impose(own.descriptor(), class.loader(), holder.loader()) {
            let message = format!(
                "loader constraint violation for class {class}: when selecting overriding method '{}' the class loader {} of the \
                 selected method's type {class}, and the class loader {} for its super type {} have different Class objects for the \
                 type {} used in the signature ({}; {})",
                own.external_name(),
                describe::loader(thread, class.loader()),
                describe::loader(thread, holder.loader()),
                *holder,
                dotted(disputed),
                describe::place_with_parent(thread, class),
                describe::place_with_parent(thread, holder),
                class = *class,
            );
            return Err(exceptions::throw(thread, "java/lang/LinkageError", message));
        }
    }
    Ok(())
}

/// Returns when the class is initialised, or is being initialised by this thread.
#[inline]
pub fn initialize(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    if class.is_initialized() || class.head.initializer.load(Ordering::Relaxed) == thread.address() {
        return Ok(());
    }
    thread.scope(|thread| initialize_now(thread, class))
}

#[cold]
fn initialize_now(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    link(thread, class)?;
    thread.check_stack()?;
    while let Err(found) =
        class.head.state.compare_exchange(state::LINKED, state::INITIALIZING, Ordering::AcqRel, Ordering::Acquire)
    {
        match found {
            state::INITIALIZED => return Ok(()),
            state::FAILED => {
                let (message, cause) = (
                    format!("Could not initialize class {}", *class),
                    failures::find(thread, class, Subject::Initialization),
                );
                return Err(exceptions::throw_with(thread, "java/lang/NoClassDefFoundError", Some(&message), cause));
            }
            _ => thread
                .blocked(|| STATE_CHANGED.wait_while(&mut STATES.lock(), |()| class.state() == state::INITIALIZING)),
        }
    }
    class.head.initializer.store(thread.address(), Ordering::Relaxed);
    let outcome = assign_constants(thread, class).and_then(|()| initialize_supertypes(thread, class));
    let outcome = match outcome {
        Ok(()) => run_initializer(thread, class).map_err(|thrown| (thrown, true)),
        Err(thrown) => Err((thrown, false)),
    };
    let Err((thrown, is_own)) = outcome else {
        finish(class, state::INITIALIZED);
        return Ok(());
    };
    let exception = thread.catch(thrown);
    match summarize_failure(thread, exception) {
        Ok(summary) => failures::record(class, Subject::Initialization, summary),
        Err(thrown) => drop(thread.catch(thrown)),
    }
    finish(class, state::FAILED);
    Err(if is_own { throw_from_initializer(thread, exception) } else { thread.throw(exception) })
}

fn finish(class: ClassRef, outcome: u8) {
    let _states = STATES.lock();
    class.head.initializer.store(0, Ordering::Relaxed);
    class.head.state.store(outcome, Ordering::Release);
    if outcome == state::INITIALIZED && objects::is_instantiable(class) {
        class.head.allocation_size.store(class.head.instance_size, Ordering::Release);
    }
    STATE_CHANGED.notify_all();
}

fn initialize_supertypes(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    let Some(superclass) = class.superclass().filter(|_| !class.is_interface()) else { return Ok(()) };
    initialize(thread, superclass)?;
    initialize_interfaces(thread, class)
}

/// Initialises the superinterfaces that have default methods, each after its own.
fn initialize_interfaces(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    let is_due = |it: ClassRef| it.flags.contains(ClassFlags::DECLARES_DEFAULT_METHODS) && !it.is_initialized();
    for &interface in class.interfaces().iter().filter(|interface| interface.all_interfaces().any(is_due)) {
        thread.check_stack()?;
        initialize_interfaces(thread, interface)?;
        if is_due(interface) {
            initialize(thread, interface)?;
        }
    }
    Ok(())
}

fn assign_constants(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    for field in class.fields().pointers().filter(|field| field.is_static()) {
        if let Some(index) = field.attributes().constant_value(class.pool()) {
            thread.scope(|thread| assign_constant(thread, field, index))?;
        }
    }
    Ok(())
}

fn assign_constant(thread: &mut Thread, field: FieldRef, index: u16) -> JavaResult<()> {
    let (_, value) = constants::load_constant(thread, field.class().version(), index)?;
    let (mirror, offset, bits) = (field.class().mirror(thread), field.offset(), value.to_bits());
    // SAFETY: the offset is the field's, and the type is of its kind's size.
    unsafe {
        match (field.kind(), field.kind().size()) {
            (Kind::Reference, _) => mirror.set_reference(Offset::new(offset), value.object()),
            (Kind::Boolean, _) => mirror.write(Offset::new(offset), bits as u8 & 1),
            (_, 1) => mirror.write(Offset::new(offset), bits as u8),
            (_, 2) => mirror.write(Offset::new(offset), bits as u16),
            (_, 4) => mirror.write(Offset::new(offset), bits as u32),
            _ => mirror.write(Offset::new(offset), bits),
        }
    }
    Ok(())
}

fn run_initializer(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    log::info!([Class, Init], "Initializing '{}'", merapi_classfile::mutf8::to_string(class.name()));
    let initializer = class.declared_method(b"<clinit>", b"()V").filter(|method| method.is_static());
    initializer.map_or(Ok(()), |initializer| invoke::call(thread, initializer, &[]).map(drop))
}

fn throw_from_initializer(thread: &mut Thread, exception: Handle) -> Thrown {
    if exceptions::ERROR.is_supertype_of(exception.class()) {
        return thread.throw(exception);
    }
    let wrapped = exceptions::INITIALIZER_ERROR.load(thread);
    let wrapped =
        wrapped.and_then(|class| invoke::construct(thread, class, "(Ljava/lang/Throwable;)V", &[exception.into()]));
    wrapped.map_or_else(|thrown| thrown, |error| thread.throw(error))
}

/// What later uses of the class give as their cause. The exception itself might keep much alive.
fn summarize_failure(thread: &mut Thread, exception: Handle) -> JavaResult<Handle> {
    let detail = exceptions::message_of(thread, exception).map(|message| format!(": {message}")).unwrap_or_default();
    let name =
        thread.object().and_then(|object| object.get(thread).reference(&known::THREAD_NAME).map(strings::to_string));
    let message = format!("Exception {}{detail} [in thread \"{}\"]", *exception.class(), name.unwrap_or_default());
    let (class, message) = (exceptions::INITIALIZER_ERROR.load(thread)?, strings::from_str(thread, &message)?);
    let summary = exceptions::create(thread, class, Some(message), None)?;
    summary.set_reference(&known::THROWABLE_BACKTRACE, exception.reference(thread, &known::THROWABLE_BACKTRACE));
    summary.write(&known::THROWABLE_DEPTH, exception.read(&known::THROWABLE_DEPTH));
    Ok(summary)
}
