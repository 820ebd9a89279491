//! A VM that runs nothing. It loads real class files on demand, and takes its profiles from a script.

use std::cell::RefCell;

use merapi_classfile::{Checks, ClassAccess, ClassFile, Constant as Entry, InvokeKind, Kind, descriptor};
use merapi_layout::intrinsic::Intrinsic;
use merapi_optimizer::ir::{Constant, Reason};
use merapi_optimizer::vm::*;
use rustc_hash::FxHashMap;

/// What the program is supposed to have done.
pub trait History {
    fn branch_counts(&self, _site: Site) -> [u32; 2] {
        [0, 0]
    }

    fn receivers(&self) -> &[(&'static str, u32)] {
        &[]
    }

    fn was_handler_entered(&self, _handler: Site) -> bool {
        false
    }

    fn has_failed(&self, _site: Site, _reason: Reason) -> bool {
        false
    }
}

struct Class {
    info: ClassInfo<'static>,
    supertypes: Vec<ClassId>,
    fields: Vec<(&'static [u8], bool, FieldInfo)>,
    methods: Vec<MethodId>,
}

pub struct Pretend<H> {
    history: H,
    classes: RefCell<Vec<&'static Class>>,
    names: RefCell<FxHashMap<Vec<u8>, ClassId>>,
    methods: RefCell<Vec<MethodInfo<'static>>>,
}

/// The objects that are not mirrors. A mirror has its class's id.
const BOX_CACHE: ObjectId = ObjectId(u32::MAX - 1);
const SOME_STRING: ObjectId = ObjectId(u32::MAX);
const FIRST_STATIC_OFFSET: u32 = 1000;

impl<H: History> Pretend<H> {
    pub fn new(history: H) -> Self {
        Self { history, classes: RefCell::default(), names: RefCell::default(), methods: RefCell::default() }
    }

    fn get(&self, class: ClassId) -> &'static Class {
        self.classes.borrow()[class.0 as usize]
    }

    pub fn methods_of(&self, class: ClassId) -> &'static [MethodId] {
        &self.get(class).methods
    }

    /// Primitive types go by their keywords.
    pub fn load(&self, name: &[u8]) -> Option<ClassId> {
        if let Some(&class) = self.names.borrow().get(name) {
            return Some(class);
        }
        let is_primitive = Kind::ALL.iter().any(|kind| kind.name().as_bytes() == name);
        let component = name
            .strip_prefix(b"[")
            .map(|element| self.load(descriptor::class_name(element).unwrap_or(Kind::of(element).name().as_bytes())));
        let file = match is_primitive || component.is_some() {
            true => None,
            false => {
                Some(&*Box::leak(Box::new(ClassFile::parse(crate::classes::find(name)?, Checks::Trusted).unwrap())))
            }
        };
        let parents: Vec<&[u8]> = match file {
            Some(file) => file
                .super_name()
                .into_iter()
                .chain(file.interfaces().map(|index| file.pool().class_name(index)))
                .collect(),
            None if is_primitive => Vec::new(),
            None => vec![b"java/lang/Object", b"java/lang/Cloneable", b"java/io/Serializable"],
        };
        let parents: Vec<ClassId> = parents.into_iter().map(|parent| self.load(parent)).collect::<Option<_>>()?;
        let (id, inherited) =
            (ClassId(self.classes.borrow().len() as u32), parents.first().map(|&parent| self.get(parent).info));
        let info = ClassInfo {
            name: name.to_vec().leak(),
            access: file.map_or(ClassAccess::FINAL | ClassAccess::ABSTRACT, |file| file.access),
            superclass: parents.first().copied(),
            element: component.map(|_| Kind::of(&name[1..])),
            component: component.flatten(),
            is_primitive,
            is_initialized: !name.ends_with(b"Uninitialized"),
            has_finalizer: name.ends_with(b"Finalizable"),
            is_reference: name == b"java/lang/ref/Reference" || inherited.is_some_and(|parent| parent.is_reference),
            instance_size: inherited.map_or(8, |parent| parent.instance_size),
        };
        let supertypes =
            [id].into_iter().chain(parents.iter().flat_map(|&parent| self.get(parent).supertypes.clone())).collect();
        let mut class = Class { info, supertypes, fields: Vec::new(), methods: Vec::new() };
        file.into_iter().for_each(|file| self.add_members(&mut class, id, file));
        self.classes.borrow_mut().push(Box::leak(Box::new(class)));
        self.names.borrow_mut().insert(name.to_vec(), id);
        Some(id)
    }

    fn add_members(&self, class: &mut Class, holder: ClassId, file: &'static ClassFile<'static>) {
        let (pool, mut static_offset) = (file.pool(), FIRST_STATIC_OFFSET);
        for field in &file.fields {
            let next = if field.access.is_static() { &mut static_offset } else { &mut class.info.instance_size };
            let (kind, offset) = (Kind::of(field.descriptor(pool)), std::mem::replace(next, *next + 8));
            let is_volatile = field.access.is_volatile();
            let is_constant =
                field.name(pool) == b"cache" && file.name().starts_with(b"java/lang/") && field.access.is_static();
            let info = FieldInfo { holder, offset, kind, class: None, is_volatile, is_constant, stable_depth: 0 };
            class.fields.push((field.name(pool), field.access.is_static(), info));
        }
        for method in &file.methods {
            let (name, descriptor) = (method.name(pool), method.descriptor(pool));
            let intrinsic =
                Intrinsic::declared_by(file.name()).iter().find(|known| (known.0, known.1) == (name, descriptor));
            class.methods.push(MethodId(self.methods.borrow().len() as u32));
            self.methods.borrow_mut().push(MethodInfo {
                holder,
                name,
                descriptor,
                access: method.access,
                code: method.code(pool),
                pool,
                intrinsic: intrinsic.map(|known| known.2),
                routine: None,
                force_inline: false,
                dont_inline: name.starts_with(b"opaque"),
                is_lambda_form: false,
                is_hidden: false,
                is_skipped_by_caller_class: false,
                compiled_size: 0,
            });
        }
    }

    fn pool(&self, method: MethodId) -> merapi_classfile::ConstantPool<'static> {
        self.methods.borrow()[method.0 as usize].pool
    }

    fn find_method(&self, class: ClassId, name: &[u8], descriptor: &[u8]) -> Option<MethodId> {
        let mut methods = self.get(class).supertypes.iter().flat_map(|&each| self.methods_of(each)).copied();
        methods.find(|&method| (self.method(method).name, self.method(method).descriptor) == (name, descriptor))
    }

    fn fields(&self, class: ClassId) -> impl Iterator<Item = &'static (&'static [u8], bool, FieldInfo)> {
        self.get(class).supertypes.iter().flat_map(|&each| &self.get(each).fields)
    }
}

impl<H: History> Vm for Pretend<H> {
    fn class(&self, class: ClassId) -> ClassInfo<'_> {
        self.get(class).info
    }

    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        match self.class(class).component.zip(self.class(of).component) {
            Some((component, target)) => self.is_subtype(component, target),
            None => self.get(class).supertypes.contains(&of),
        }
    }

    fn boot_class(&self, name: &[u8]) -> Option<ClassId> {
        self.load(name)
    }

    fn primitive_array_class(&self, element: Kind) -> ClassId {
        self.load(&[b'[', element.letter()]).unwrap()
    }

    fn array_class(&self, component: ClassId) -> Option<ClassId> {
        let info = self.class(component);
        (!info.is_primitive).then(|| self.load(&descriptor::array_of(info.name)))?
    }

    fn field_named(&self, class: ClassId, name: &[u8]) -> Option<FieldInfo> {
        self.fields(class).find(|field| field.0 == name).map(|field| field.2)
    }

    fn field_at(&self, class: ClassId, offset: u32) -> Option<FieldInfo> {
        self.fields(class).find(|field| !field.1 && field.2.offset == offset).map(|field| field.2)
    }

    fn only_concrete_subtype(&self, _class: ClassId) -> Option<ClassId> {
        None
    }

    fn is_free_of_finalizers(&self, class: ClassId) -> bool {
        self.class(class).superclass.is_some() && !self.class(class).has_finalizer
    }

    fn method(&self, method: MethodId) -> MethodInfo<'_> {
        self.methods.borrow()[method.0 as usize]
    }

    fn signature_class(&self, _method: MethodId, descriptor: &[u8]) -> Option<ClassId> {
        self.load(descriptor::class_name(descriptor)?)
    }

    fn select(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        let named = self.method(link.method);
        self.is_subtype(receiver, named.holder).then(|| self.find_method(receiver, named.name, named.descriptor))?
    }

    /// Nothing that has code is overridden, but for `Object`'s methods.
    fn only_target(&self, link: CallLink, receiver: ClassId) -> Option<MethodId> {
        self.select(link, receiver).map(|target| (target, self.method(target))).and_then(|(target, info)| {
            (info.code.is_some() && self.class(info.holder).superclass.is_some()).then_some(target)
        })
    }

    fn resolve_class(&self, method: MethodId, index: u16) -> Option<ClassId> {
        let name = self.pool(method).class_name(index);
        (!name.ends_with(b"Unloaded")).then(|| self.load(name))?
    }

    fn resolve_constant(&self, method: MethodId, index: u16) -> Option<Constant> {
        Some(match self.pool(method).get(index) {
            Entry::Integer(value) => Constant::Int(value),
            Entry::Long(value) => Constant::Long(value),
            Entry::Float(value) => Constant::Float(value.to_bits()),
            Entry::Double(value) => Constant::Double(value.to_bits()),
            Entry::Class { .. } => Constant::Object(self.mirror(self.resolve_class(method, index)?)),
            Entry::String { .. } => Constant::Object(SOME_STRING),
            _ => return None,
        })
    }

    fn resolve_field(&self, method: MethodId, index: u16, _usage: FieldUse) -> Option<FieldInfo> {
        let named = self.pool(method).member_ref(index);
        let field = self.field_named(self.resolve_class(method, named.class_index)?, named.name)?;
        Some(FieldInfo { class: self.signature_class(method, named.descriptor), ..field })
    }

    fn resolve_call(&self, site: Site, kind: InvokeKind, index: u16) -> Option<CallLink> {
        let named = self.pool(site.method).try_member_ref(index)?;
        let class = self.resolve_class(site.method, named.class_index)?;
        let method = self.find_method(class, named.name, named.descriptor)?;
        let access = self.method(method).access;
        let dispatch = match kind {
            InvokeKind::Interface => Dispatch::Interface { selector: method.0, interface: class },
            InvokeKind::Virtual if !access.is_final() && !access.is_private() => Dispatch::Virtual { offset: 0 },
            _ => Dispatch::Direct,
        };
        Some(CallLink { method, dispatch, appendix: None })
    }

    fn class_of(&self, object: ObjectId) -> ClassId {
        let name = match object {
            SOME_STRING => "java/lang/String",
            BOX_CACHE => "[Ljava/lang/Object;",
            _ => "java/lang/Class",
        };
        self.load(name.as_bytes()).unwrap()
    }

    fn mirror(&self, class: ClassId) -> ObjectId {
        ObjectId(class.0)
    }

    fn mirrored_class(&self, object: ObjectId) -> Option<ClassId> {
        (object.0 < BOX_CACHE.0).then_some(ClassId(object.0))
    }

    fn read(&self, object: ObjectId, _offset: u32, kind: Kind) -> Constant {
        match kind {
            Kind::Boolean => Constant::Int(1),
            Kind::Byte => Constant::Int(0),
            _ if object == BOX_CACHE => Constant::Int(256),
            _ => Constant::Object(BOX_CACHE),
        }
    }

    fn handle_target(&self, _handle: ObjectId) -> Option<MethodId> {
        None
    }

    fn member_target(&self, _member: ObjectId) -> Option<CallLink> {
        None
    }

    fn call_site_target(&self, _call_site: ObjectId) -> Option<ObjectId> {
        None
    }

    fn branch_counts(&self, site: Site) -> [u32; 2] {
        self.history.branch_counts(site)
    }

    fn switch_counts(&self, _site: Site) -> Vec<u32> {
        Vec::new()
    }

    fn type_profile(&self, _site: Site) -> TypeProfile {
        let classes =
            self.history.receivers().iter().map(|&(name, count)| (self.load(name.as_bytes()).unwrap(), count));
        TypeProfile { classes: classes.collect(), ..TypeProfile::default() }
    }

    fn was_handler_entered(&self, handler: Site) -> bool {
        self.history.was_handler_entered(handler)
    }

    fn has_failed(&self, site: Site, reason: Reason) -> bool {
        self.history.has_failed(site, reason)
    }
}
