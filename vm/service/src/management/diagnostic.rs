//! Flags and diagnostic commands, for `HotSpotDiagnosticMXBean` and the `DiagnosticCommand` bean.

use std::ffi::{c_char, c_void};
use std::ptr;

use merapi_flags::{Audience, FlagId, Origin, SetError, Value};
use merapi_runtime::{Handle, JavaResult, Thread, strings};

use super::{Nullable, illegal_argument, reference_in, string_array, text_of};
use crate::{commands, flags};

const WRITEABLE: u32 = 1;
/// Listed by `getDiagnosticOptions`.
const EXTERNAL: u32 = 2;

#[repr(C)]
pub struct FlagInfo {
    /// Null for an unknown flag.
    name: Nullable,
    /// A `jvalue`.
    value: u64,
    value_type: i32,
    origin: i32,
    properties: u32,
    reserved: [*mut c_void; 2],
}

#[repr(C)]
pub struct CommandInfo {
    name: *const c_char,
    description: *const c_char,
    impact: *const c_char,
    /// The class, name and action of what a security manager must permit.
    permission: [*const c_char; 3],
    argument_count: i32,
    is_enabled: bool,
}

pub fn flag_names(thread: &mut Thread) -> JavaResult<Handle> {
    string_array(thread, flags().visible().into_iter().map(|id| id.spec().name).collect())
}

/// Describes the named flags, or else all, and returns how many it knew.
pub fn fill_flags(thread: &mut Thread, names: Nullable, infos: &mut [FlagInfo]) -> JavaResult<i32> {
    let ids: Vec<_> = match names {
        Some(names) => texts_in(thread, names)?.iter().map(|name| flags().find(name)).collect(),
        None => flags().visible().into_iter().map(Some).collect(),
    };
    let mut known = 0;
    for (info, id) in infos.iter_mut().zip(ids).filter_map(|(info, id)| Some((info, id?))) {
        *info = flag_info(thread, id)?;
        known += 1;
    }
    Ok(known)
}

fn flag_info(thread: &mut Thread, id: FlagId) -> JavaResult<FlagInfo> {
    let (value_type, value) = match flags().value(id) {
        Value::Bool(value) => (1, value.into()),
        Value::Text(text) => (2, strings::from_str(thread, &text)?.slot().as_ptr() as u64),
        Value::Signed(value) => (3, value.cast_unsigned()),
        Value::Unsigned(value) => (3, value),
        Value::Double(value) => (4, value.to_bits()),
    };
    let origin = match flags().origin(id) {
        Origin::Default => 1,
        Origin::CommandLine => 2,
        Origin::Management => 3,
        Origin::Environment => 4,
        Origin::ConfigFile => 5,
        Origin::Ergonomic => 6,
        Origin::Attach => 7,
    };
    let properties = if id.spec().audience() == Audience::Manageable { WRITEABLE | EXTERNAL } else { 0 };
    let name = Some(strings::from_str(thread, id.spec().name)?);
    Ok(FlagInfo { name, value, value_type, origin, properties, reserved: [ptr::null_mut(); 2] })
}

/// `bits` is a `jvalue` of the flag's type, which the library has looked up.
pub fn set_flag(thread: &mut Thread, name: Nullable, bits: u64) -> JavaResult<()> {
    let name = text_of(thread, name)?;
    let text = match flags().find(&name).map(|id| flags().value(id)) {
        Some(Value::Bool(_)) => (bits as u8).to_string(),
        Some(Value::Double(_)) => f64::from_bits(bits).to_string(),
        // SAFETY: the flag's type is text.
        Some(Value::Text(_)) => text_of(thread, unsafe { reference_in(bits) })?,
        _ => bits.cast_signed().to_string(),
    };
    flags().manage(&name, &text, Origin::Management).map_err(|error| match error {
        SetError::OutOfRange(complaint) => illegal_argument(thread, complaint),
        _ => illegal_argument(thread, format!("{name} cannot be set to {text}")),
    })
}

pub fn command_names(thread: &mut Thread) -> JavaResult<Handle> {
    let offered = commands::COMMANDS.iter().filter(|command| command.is_for_bean());
    string_array(thread, offered.map(|command| command.name.to_string_lossy()).collect())
}

pub fn describe_commands(thread: &mut Thread, names: Handle) -> JavaResult<Vec<CommandInfo>> {
    let describe = |command: &commands::Command| CommandInfo {
        name: command.name.as_ptr(),
        description: command.description.as_ptr(),
        impact: c"Medium".as_ptr(),
        permission: [c"java.lang.management.ManagementPermission".as_ptr(), c"control".as_ptr(), ptr::null()],
        argument_count: command.argument_count(),
        is_enabled: true,
    };
    let described: Result<_, _> =
        texts_in(thread, names)?.iter().map(|name| commands::find(name).map(describe)).collect();
    described.map_err(|cause| illegal_argument(thread, cause))
}

/// The bean gives an operation its `String[]` parameter only if the command declares arguments.
#[repr(C)]
pub struct ArgumentInfo {
    name: *const c_char,
    description: *const c_char,
    value_type: *const c_char,
    default: *const c_char,
    is_mandatory: bool,
    is_option: bool,
    is_repeatable: bool,
    position: i32,
}

/// Stands for all the arguments of a command that takes any.
pub const ARGUMENTS: ArgumentInfo = ArgumentInfo {
    name: c"arguments".as_ptr(),
    description: c"See the command's description.".as_ptr(),
    value_type: c"STRING".as_ptr(),
    default: ptr::null(),
    is_mandatory: false,
    is_option: false,
    is_repeatable: true,
    position: 0,
};

pub fn argument_count(thread: &mut Thread, name: Nullable) -> JavaResult<i32> {
    commands::find(&text_of(thread, name)?)
        .map(commands::Command::argument_count)
        .map_err(|cause| illegal_argument(thread, cause))
}

pub fn execute(thread: &mut Thread, line: Nullable) -> JavaResult<Handle> {
    let line = text_of(thread, line)?;
    // The bean puts its caller's arguments into the line, and they must not start another command.
    let line = line.replace('\n', " ");
    let output = commands::execute(thread, &line).map_err(|cause| illegal_argument(thread, cause))?;
    strings::from_str(thread, &output)
}

fn texts_in(thread: &mut Thread, strings: Handle) -> JavaResult<Vec<String>> {
    (0..strings.length()).map(|index| text_of(thread, strings.element(thread, index))).collect()
}
