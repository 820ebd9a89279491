//! An immutable version of a method's code, to which frames point.

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use merapi_classfile::{Code, ConstantPool, Instruction, InvokeKind, analysis, opcode};
use merapi_layout::meta::{Meta, MetaSlice};
use merapi_layout::method::BodyHead;

use super::{ClassRef, Method, MethodRef, Version, starts_with_head};

pub type BodyRef = Meta<Body>;

/// The first class-file version that has `invokedynamic` and lacks `jsr`.
const DYNAMIC_VERSION: u16 = 51;

#[repr(C)]
pub struct Body {
    /// The countdowns start at zero, so the tiering policy hears of the first call.
    pub head: BodyHead,
    /// How many breakpoints and the like want a [debugger](crate::debugging) told of each instruction.
    pub watchers: AtomicU32,
    version: &'static Version,
    code: Code<'static>,
    call_site_bcis: MetaSlice<u32>,
    counts_monitors: bool,
}

starts_with_head!(Body, BodyHead);

impl Body {
    #[cold]
    pub(super) fn create(method: &Method) -> BodyRef {
        let class = method.class();
        let arena = class.arena();
        let mut code = method.declared_code().expect("the method has code");
        let mut call_site_bcis = Vec::new();
        if class.major_version() < DYNAMIC_VERSION {
            match analysis::inline_subroutines(class.pool(), code) {
                Ok(Some(inlined)) => code = Code::new(arena.copy(&inlined).get()),
                Ok(None) => {}
                Err(error) => crate::fatal(&format!("{} cannot run: {error}", method.external_name())),
            }
        }
        let counting = (!class.loader().is_privileged() && !analysis::locks_in_pairs(class.pool(), code))
            .then(|| analysis::count_monitors(class.pool(), code, method.access().is_synchronized()))
            .flatten();
        if let Some(counting) = &counting {
            code = Code::new(arena.copy(counting).get());
        }
        if code.bytecode().contains(&opcode::INVOKEDYNAMIC) {
            let sites = code.instructions().filter(|(_, it)| matches!(it, Instruction::Invoke(InvokeKind::Dynamic, _)));
            call_site_bcis.extend(sites.map(|(bci, _)| bci));
        }
        let head = BodyHead {
            method: method.head_pointer(),
            links: class.version().links.address,
            call_sites: arena.collect(call_site_bcis.iter().map(|_| AtomicU64::new(0))),
            max_locals: code.max_locals(),
            max_stack: code.max_stack(),
            invocation_countdown: AtomicI32::new(0),
            back_edge_countdown: AtomicI32::new(0),
            template_data: AtomicU32::new(0),
            tiering_data: AtomicU32::new(0),
        };
        let (call_site_bcis, counts_monitors) = (arena.copy(&call_site_bcis), counting.is_some());
        let body = arena.put(Self {
            head,
            watchers: AtomicU32::new(0),
            version: class.version(),
            code,
            call_site_bcis,
            counts_monitors,
        });
        Self::from_head(method.head.body.publish(body.head_pointer()))
    }

    #[inline]
    pub fn method(&self) -> MethodRef {
        Method::from_head(self.head.method)
    }

    #[inline]
    pub fn class(&self) -> ClassRef {
        self.method().class()
    }

    /// The version of the class whose constants the code names. After a redefinition it is no longer current.
    #[inline]
    pub fn version(&self) -> &'static Version {
        self.version
    }

    #[inline]
    pub fn pool(&self) -> ConstantPool<'static> {
        self.version.pool()
    }

    /// The code that runs, which has no `jsr` or `ret`.
    #[inline]
    pub fn code(&self) -> Code<'static> {
        self.code
    }

    /// For code that may not unlock what it locks, the local that counts the monitors that it holds.
    #[inline]
    pub fn monitor_counter(&self) -> Option<u16> {
        self.counts_monitors.then(|| self.head.max_locals - 1)
    }

    #[inline]
    pub fn bytecode(&self) -> &'static [u8] {
        self.code.bytecode()
    }

    #[inline]
    pub fn instruction_at(&self, bci: u32) -> Instruction<'static> {
        Instruction::decode(self.bytecode(), bci).0
    }

    pub fn line_at(&self, bci: u32) -> Option<u16> {
        self.code.line_at(self.pool(), bci)
    }

    /// The index in `head.call_sites` of the `invokedynamic` at `bci`.
    pub fn call_site_index(&self, bci: u32) -> usize {
        self.call_site_bcis.binary_search(&bci).expect("an invokedynamic is there")
    }
}
