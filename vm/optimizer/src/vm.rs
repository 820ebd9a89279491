//! All that the optimiser may ask of the VM.
//!
//! No query loads or initialises a class or runs Java code. An answer marked *invariant* can become false later, so
//! the VM records it and invalidates the code when it does.

use merapi_classfile::{ClassAccess, Code, ConstantPool, InvokeKind, Kind, MethodAccess};
use merapi_layout::intrinsic::Intrinsic;
use smallvec::SmallVec;

use crate::ir::{Constant, Reason, Routine};

/// The address of a class, as an object's masked header holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct ClassId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct MethodId(pub u32);

/// A constant object. Within one compilation, two ids are equal exactly when they name the same object.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct ObjectId(pub u32);

/// An instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct Site {
    pub method: MethodId,
    pub bci: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct ClassInfo<'vm> {
    /// In internal form.
    pub name: &'vm [u8],
    pub access: ClassAccess,
    /// `None` for `Object` and the primitive types.
    pub superclass: Option<ClassId>,
    /// For an array class, the kind of its elements.
    pub element: Option<Kind>,
    /// For an array class, the class of its elements, which may be a primitive type.
    pub component: Option<ClassId>,
    /// Whether this is one of `int.class` and the like.
    pub is_primitive: bool,
    /// True of array classes too.
    pub is_initialized: bool,
    pub has_finalizer: bool,
    /// Whether it extends `java.lang.ref.Reference`.
    pub is_reference: bool,
    /// Zero for arrays.
    pub instance_size: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct MethodInfo<'vm> {
    pub holder: ClassId,
    pub name: &'vm [u8],
    pub descriptor: &'vm [u8],
    pub access: MethodAccess,
    /// `None` if the method is native or abstract, or if its class is not linked yet.
    pub code: Option<Code<'vm>>,
    pub pool: ConstantPool<'vm>,
    pub intrinsic: Option<Intrinsic>,
    /// The VM's own code for the whole method.
    pub routine: Option<Routine>,
    /// `@ForceInline`, or `CompileCommand=inline`.
    pub force_inline: bool,
    /// `@DontInline`, or `CompileCommand=dontinline` or `exclude`.
    pub dont_inline: bool,
    /// `@LambdaForm.Compiled`: an adapter, which does not count towards `MaxInlineLevel`.
    pub is_lambda_form: bool,
    /// Whether stack traces leave it out, as they do a lambda's forwarding method. It does not count either.
    pub is_hidden: bool,
    /// Whether `Reflection.getCallerClass` skips its frames.
    pub is_skipped_by_caller_class: bool,
    /// The bytes of its level 4 machine code, or zero.
    pub compiled_size: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldInfo {
    pub holder: ClassId,
    /// In the instance, or for a static field in the holder's mirror.
    pub offset: u32,
    pub kind: Kind,
    /// The declared class of a reference field, if the holder's loader already knows it.
    pub class: Option<ClassId>,
    pub is_volatile: bool,
    /// Whether the value never changes once the holder is initialised or the instance constructed: a static final
    /// but for `System.in`, `out` and `err`, or a final of a record, a hidden class, a box, `String`, or a class in
    /// `java.lang.invoke` or `sun.invoke`, or an atomic field updater.
    pub is_constant: bool,
    /// Zero unless `@Stable`; then one more than the number of array dimensions in its descriptor.
    pub stable_depth: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum FieldUse {
    GetField,
    PutField,
    GetStatic,
    PutStatic,
}

/// How a call finds its code. The first argument of a dispatched call is a receiver that is not null.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Dispatch {
    Direct,
    /// Through the virtual table, at this link operand.
    Virtual {
        offset: u32,
    },
    /// Through the interface table, with the `Selector` at this address. The receiver need not implement the
    /// interface: then the call throws.
    Interface {
        selector: u32,
        interface: ClassId,
    },
}

/// A resolved call. Its arguments and result are those of `method`'s descriptor, so for `invokeBasic` and `linkTo*`
/// that is the method made for the erased call descriptor.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub struct CallLink {
    pub method: MethodId,
    pub dispatch: Dispatch,
    /// An extra last argument, which is not on the operand stack.
    pub appendix: Option<ObjectId>,
}

/// What a call, `checkcast`, `instanceof` or `aastore` (the stored value) has seen.
#[derive(Clone, Default, Debug)]
pub struct TypeProfile {
    pub classes: SmallVec<(ClassId, u32), 3>,
    /// How often the class was none of those.
    pub others: u32,
    pub saw_null: bool,
}

pub trait Vm {
    // Classes.

    fn class(&self, class: ClassId) -> ClassInfo<'_>;
    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool;
    /// A class that the boot loader has already loaded.
    fn boot_class(&self, name: &[u8]) -> Option<ClassId>;
    fn primitive_array_class(&self, element: Kind) -> ClassId;
    /// The class of arrays of `component`, which is made if need be.
    fn array_class(&self, component: ClassId) -> Option<ClassId>;
    /// A static or instance field that `class` itself declares.
    fn field_named(&self, class: ClassId, name: &[u8]) -> Option<FieldInfo>;
    /// The instance field at `offset`, declared or inherited.
    fn field_at(&self, class: ClassId, offset: u32) -> Option<FieldInfo>;
    /// *Invariant:* the only class, among `class` and its subtypes, that can have instances.
    fn only_concrete_subtype(&self, class: ClassId) -> Option<ClassId>;
    /// *Invariant* when true: neither `class` nor any subclass has a finalizer.
    fn is_free_of_finalizers(&self, class: ClassId) -> bool;

    // Methods.

    fn method(&self, method: MethodId) -> MethodInfo<'_>;
    /// The class of a field descriptor within `method`'s descriptor, if the holder's loader already knows it.
    fn signature_class(&self, method: MethodId, descriptor: &[u8]) -> Option<ClassId>;
    /// The method that `link` calls on an instance of exactly `receiver`; `None` if that call would throw or `link`
    /// does not apply to the class.
    fn select(&self, link: CallLink, receiver: ClassId) -> Option<MethodId>;
    /// *Invariant:* the method that `link` calls on every instance of `receiver` and its subtypes. `receiver` is a
    /// subtype of the method's holder, and may be an interface.
    fn only_target(&self, link: CallLink, receiver: ClassId) -> Option<MethodId>;

    // What instructions name. Each gives `None` if it is unresolved and resolving it takes loading or Java code, or
    // would throw. `index` is in the constant pool of `method`.

    fn resolve_class(&self, method: MethodId, index: u16) -> Option<ClassId>;
    /// For `ldc`. A class gives its mirror.
    fn resolve_constant(&self, method: MethodId, index: u16) -> Option<Constant>;
    fn resolve_field(&self, method: MethodId, index: u16, usage: FieldUse) -> Option<FieldInfo>;
    fn resolve_call(&self, site: Site, kind: InvokeKind, index: u16) -> Option<CallLink>;

    // Constant objects.

    fn class_of(&self, object: ObjectId) -> ClassId;
    fn mirror(&self, class: ClassId) -> ObjectId;
    /// The class that a `java.lang.Class` stands for.
    fn mirrored_class(&self, object: ObjectId) -> Option<ClassId>;
    /// What the object now holds at `offset`, widened to `int` if narrower. The offset is that of a field of its
    /// class, of an element within its length, or of an array's length.
    fn read(&self, object: ObjectId, offset: u32, kind: Kind) -> Constant;
    /// What `invokeBasic` calls on this method handle.
    fn handle_target(&self, handle: ObjectId) -> Option<MethodId>;
    /// What `linkTo*` calls with this `MemberName`.
    fn member_target(&self, member: ObjectId) -> Option<CallLink>;
    /// *Invariant:* the target of this `CallSite`.
    fn call_site_target(&self, call_site: ObjectId) -> Option<ObjectId>;

    // Profiles. Counts are zero where nothing was profiled.

    /// How often a conditional branch was taken, and not taken.
    fn branch_counts(&self, site: Site) -> [u32; 2];
    /// A count for each case of a switch, in order, and then the default's. May be empty.
    fn switch_counts(&self, site: Site) -> Vec<u32>;
    fn type_profile(&self, site: Site) -> TypeProfile;
    /// Whether an exception has reached the handler that starts at this site, in any level.
    fn was_handler_entered(&self, handler: Site) -> bool;
    /// Whether optimised code has been discarded for `reason` at this site.
    fn has_failed(&self, site: Site, reason: Reason) -> bool;
}
