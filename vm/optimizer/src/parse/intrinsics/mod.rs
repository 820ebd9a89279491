//! Library methods that become instructions rather than calls.

mod arrays;
mod reflection;
mod strings;
mod threads;
mod unsafe_access;

use merapi_classfile::{Kind, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::object::ARRAY_BASE_OFFSET;

use super::Parser;
use crate::emit::{Ended, Flow};
use crate::ir::*;
use crate::vm::MethodId;

/// The result (`NONE` for `void`), or `None` to call the method after all. Nothing has had an effect in that case.
type Expansion = Flow<Option<Value>>;

const USUALLY: f32 = 0.95;
const DONE: Expansion = Ok(Some(Value::NONE));

impl Parser<'_> {
    /// A receiver is known not to be null.
    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, method: MethodId, args: &[Value]) -> Expansion {
        use Intrinsic::*;
        let descriptor = MethodDescriptor::new(self.vm.method(method).descriptor);
        let result = Type::of(descriptor.return_kind());
        let unary = |parser: &mut Self, op| {
            let value = parser.out.unary(op, args[0]);
            parser.out.convert(value, result)
        };
        Ok(Some(match intrinsic {
            Abs => unary(self, Unary::Abs),
            Sqrt => unary(self, Unary::Sqrt),
            Floor => unary(self, Unary::Floor),
            Ceil => unary(self, Unary::Ceil),
            Rint => unary(self, Unary::Rint),
            LeadingZeros => unary(self, Unary::LeadingZeros),
            TrailingZeros => unary(self, Unary::TrailingZeros),
            BitCount => unary(self, Unary::BitCount),
            ReverseBytes => unary(self, Unary::ReverseBytes),
            Bitcast => self.out.unary_to(Unary::Bitcast, result, args[0]),
            Min => self.out.binary(Binary::Min, args[0], args[1]),
            Max => self.out.binary(Binary::Max, args[0], args[1]),
            Fma if self.options.has_fused_multiply_add => {
                self.out.pure(Op::FusedMultiplyAdd, result, args, Stamp::any(result))
            }
            Pow if self.out.graph.constant(args[1]) == Some(Constant::Double(2f64.to_bits())) => {
                self.out.binary(Binary::Mul, args[0], args[0])
            }
            CopyMemory => {
                self.call_helper(Helper::CopyBytes, Type::Void, &args[1..]);
                Value::NONE
            }
            MultiplyHigh => self.out.binary(Binary::MulHigh, args[0], args[1]),
            MultiplyExact if args.iter().all(|&arg| self.out.stamp(arg).is_within(Stamp::any(Type::Int))) => {
                self.out.binary(Binary::Mul, args[0], args[1])
            }
            MultiplyExact if self.may_guard_arguments() => {
                let [low, high] = [Binary::Mul, Binary::MulHigh].map(|op| self.out.binary(op, args[0], args[1]));
                let sign = self.out.binary_by(Binary::Shr, low, 63);
                self.require(Condition::equal(high, sign))?;
                low
            }
            DivideUnsigned | RemainderUnsigned if self.may_guard_arguments() => {
                let is_zero = self.out.equals_integer(args[1], 0);
                self.require(!is_zero)?;
                let op = if intrinsic == DivideUnsigned { Binary::UnsignedDiv } else { Binary::UnsignedRem };
                self.out.binary(op, args[0], args[1])
            }
            DivideUnsigned | RemainderUnsigned => return Ok(None),
            RotateLeft => self.out.binary(Binary::RotateLeft, args[0], args[1]),
            RotateRight => {
                let count = self.out.unary(Unary::Neg, args[1]);
                self.out.binary(Binary::RotateLeft, args[0], count)
            }
            ObjectInit => return self.register_finalizer(args[0]).and(DONE),
            CurrentThread | SetCurrentThread | CarrierThread | ScopedValueCache | SetScopedValueCache | Pin | Unpin => {
                self.thread_state(intrinsic, method, args)
            }
            Notification => Value::NONE,
            // A routine then pauses the processor.
            OnSpinWait => return self.emit(Op::CompilerFence, &[]).map(|_| None),
            AcquireFence => return self.emit(Op::CompilerFence, &[]),
            // Stores stay in order anyway.
            ReleaseFence => Value::NONE,
            FullFence => return self.emit(Op::Fence, &[]),
            ReachabilityFence => return self.emit(Op::KeepAlive, args),
            ReferenceGet => return Ok(self.referent(args[0])),
            RefersTo => {
                let Some(referent) = self.referent(args[0]) else { return Ok(None) };
                self.out.test(Condition::equal(referent, args[1]))
            }
            IsCompileConstant => self.out.int(self.out.graph.constant(args[0]).is_some().into()),
            ProfileBoolean => return self.profile_boolean(args[0], args[1]),
            CheckIndex => return self.check_index(args[0], args[1]),
            ObjectHashCode | IdentityHashCode => return self.identity_hash(method, args[0]),
            GetClass | IsInstance | IsAssignableFrom | Cast | IsArray | IsInterface | IsPrimitive | GetSuperclass
            | GetComponentType | GetModifiers | GetClassAccessFlags => {
                return self.class_query(intrinsic, method, args);
            }
            GetCallerClass => return Ok(self.caller_class()),
            AllocateInstance => return Ok(self.allocate_instance(args[1])),
            Clone => return self.clone_object(args[0]),
            ArrayCopy => return self.array_copy(args),
            ArrayGetLength => return self.reflected_length(args[0]),
            ArrayNewInstance => return self.reflected_new_array(args[0], args[1]),

            BytesEqual => return self.bytes_equal(args[0], args[1]),

            GetUtf16Char | PutUtf16Char => return self.utf16_char(args),
            UnsafeGet | UnsafeGetVolatile | UnsafePut | UnsafePutVolatile | UnsafePutRelease | CompareAndSet
            | CompareAndExchange | GetAndSet | GetAndAdd => self.unsafe_access(intrinsic, descriptor, &args[1..]),
            Box => return Ok(self.value_of(method, args[0])),
            Fma | Pow | Elementary | MultiplyExact | CompareBytes | InvokeBasic | LinkToStatic | LinkToSpecial
            | LinkToVirtual | LinkToInterface => {
                return Ok(None);
            }
        }))
    }

    /// Passes the routine's result to `accept`, which ends the path, and goes on where the routine has refused. Until
    /// it has been seen to, that is left to the interpreter.
    pub(super) fn routine(
        &mut self,
        routine: Routine,
        method: MethodId,
        args: &[Value],
        accept: impl FnOnce(&mut Self, Value),
    ) -> Flow {
        let (helper, kind) =
            (Helper::Routine(routine), MethodDescriptor::new(self.vm.method(method).descriptor).return_kind());
        if routine.effect == Effect::Pure {
            let result = self.out.pure(Op::Helper(helper), Type::of(kind), args, Stamp::of_kind(kind));
            accept(self, result);
            return Err(Ended);
        }
        let state = self.may_guard_arguments().then(|| self.replay_state());
        let refusal = if kind == Kind::Reference { Constant::Null } else { Constant::Long(i64::MIN) };
        self.checkpoint();
        // A refusal has had no effect, so the call can be replayed.
        let (replay, answer) = (self.replay, self.call_helper(helper, refusal.ty(), args));
        let is_refused = Condition::equal(answer, self.out.constant(refusal));
        let accept = |parser: &mut Self| {
            let result = match kind {
                Kind::Void => Value::NONE,
                Kind::Reference => {
                    let returned = MethodDescriptor::new(parser.vm.method(method).descriptor).return_type();
                    parser.out.declare(answer, parser.declared_stamp(method, returned))
                }
                _ => parser.out.convert(answer, Type::of(kind)),
            };
            accept(parser, result);
        };
        if let Some(state) = state {
            self.out.guard(!is_refused, Failure { reason: Reason::Intrinsic, site: self.site() }, state);
            accept(self);
            return Err(Ended);
        }
        self.divert(!is_refused, USUALLY, accept)?;
        self.replay = replay;
        Ok(())
    }

    fn emit(&mut self, op: Op, args: &[Value]) -> Expansion {
        self.out.append(op, Type::Void, args, None);
        DONE
    }

    /// Whether arguments that would make the method throw can be left to the interpreter.
    fn may_guard_arguments(&self) -> bool {
        !self.has_failed(Reason::Intrinsic)
    }

    fn require(&mut self, condition: Condition) -> Flow {
        self.guard(condition, Reason::Intrinsic)
    }

    fn require_non_null(&mut self, object: Value) -> Flow {
        let is_null = self.out.equals_null(object);
        self.require(!is_null)
    }

    /// The collector clears it at any safepoint, so each read is a new one.
    fn referent(&mut self, reference: Value) -> Option<Value> {
        let field = self.vm.field_named(self.vm.boot_class(b"java/lang/ref/Reference")?, b"referent")?;
        let access = Access::at(Kind::Reference, field.offset, Location::Any);
        Some(self.out.load(access, &[reference], Stamp::any(Type::Reference)))
    }

    /// Escape analysis expands the box, if anything needs it.
    fn value_of(&mut self, method: MethodId, value: Value) -> Option<Value> {
        if !self.analyses_escapes() || self.out.graph.constant(value).is_some() {
            return None;
        }
        let (class, vm) = (self.vm.method(method).holder, self.vm);
        let (name, content) = (vm.class(class).name, vm.field_named(class, b"value")?);
        let holder = vm.boot_class(&[name, b"$", name.strip_prefix(b"java/lang/")?, b"Cache"].concat())?;
        let field =
            vm.field_named(holder, b"cache").filter(|field| field.is_constant && vm.class(holder).is_initialized)?;
        let Constant::Object(array) = vm.read(vm.mirror(holder), field.offset, Kind::Reference) else { return None };
        let cache = BoxCache { array, lowest: if content.kind == Kind::Char { 0 } else { -128 } };
        let (value, state) = (self.out.narrow(value, content.kind), self.allocation_state());
        let boxed = self.out.append(Op::Box(class, cache), Type::Reference, &[value], Some(state));
        Some(self.out.declare(boxed, Stamp::instance_of_exactly(class)))
    }

    fn check_index(&mut self, index: Value, length: Value) -> Expansion {
        if !self.may_guard_arguments() {
            return Ok(None);
        }
        let is_negative = self.out.is_negative(length);
        self.require(!is_negative)?;
        self.require(Condition::below(index, length))?;
        Ok(Some(index))
    }

    /// All `guardWithTest` handles share their code, so each counts its own outcomes. One that has only gone one way
    /// is compiled for that way.
    fn profile_boolean(&mut self, result: Value, counters: Value) -> Expansion {
        let Some(counters) = self.out.as_object(counters) else { return Ok(None) };
        let counts = [0, 4].map(|offset| match self.vm.read(counters, ARRAY_BASE_OFFSET + offset, Kind::Int) {
            Constant::Int(count) => count as u32,
            _ => 0,
        });
        if self.uses_profile() && (counts[0] == 0) != (counts[1] == 0) {
            // The interpreter's count of the other outcome keeps this from failing twice.
            let is_false = self.out.equals_integer(result, 0);
            self.require(is_false.negated_if(counts[0] == 0))?;
            self.boolean_counts = Some([0, 0]);
            return Ok(Some(self.out.int((counts[0] == 0).into())));
        }
        self.boolean_counts = Some(counts.map(|count| count.max(1)));
        Ok(Some(result))
    }
}
