//! The outline of a class file: everything but the insides of attributes, which are read on demand.

use crate::{
    Attributes, ClassAccess, Code, ConstantPool, FieldAccess, FormatError, Indices, MethodAccess, Reader, pool,
};

const MAGIC: u32 = 0xCAFE_BABE;
const OLDEST_MAJOR: u16 = 45;
const PREVIEW_MINOR: u16 = 0xffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// For the JDK's own classes: only the outline has to be whole.
    Trusted,
    /// Every format check of JVMS 4.8.
    Full { max_major: u16, previews: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
}

impl Version {
    fn check(self, max_major: u16, previews: bool) -> Result<(), FormatError> {
        let Version { major, minor } = self;
        let subject = format_args!("{{class}} (class file version {major}.{minor})");
        let text = if major < OLDEST_MAJOR {
            format!("{subject} was compiled with an invalid major version")
        } else if major > max_major {
            format!(
                "{{class}} has been compiled by a more recent version of the Java Runtime (class file version \
                 {major}.{minor}), this version of the Java Runtime only recognizes class file versions up to \
                 {max_major}.0"
            )
        } else if major < 56 || minor == 0 {
            return Ok(());
        } else if minor != PREVIEW_MINOR {
            format!("{subject} was compiled with an invalid non-zero minor version")
        } else if major != max_major {
            format!(
                "{subject} was compiled with preview features that are unsupported. This version of the Java Runtime \
                 only recognizes preview features for class file version {max_major}.{minor}"
            )
        } else if !previews {
            format!("Preview features are not enabled for {subject}. Try running with '--enable-preview'")
        } else {
            return Ok(());
        };
        Err(FormatError::new(text).thrown_as("java/lang/UnsupportedClassVersionError"))
    }
}

/// A field or method.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a, Access> {
    pub access: Access,
    pub name_index: u16,
    pub descriptor_index: u16,
    pub attributes: Attributes<'a>,
}

pub type Field<'a> = Member<'a, FieldAccess>;
pub type Method<'a> = Member<'a, MethodAccess>;

impl<Access> Member<'_, Access> {
    #[inline]
    pub fn name<'p>(&self, pool: ConstantPool<'p>) -> &'p [u8] {
        pool.utf8(self.name_index)
    }

    #[inline]
    pub fn descriptor<'p>(&self, pool: ConstantPool<'p>) -> &'p [u8] {
        pool.utf8(self.descriptor_index)
    }
}

impl<'a> Method<'a> {
    #[inline]
    pub fn code(&self, pool: ConstantPool<'_>) -> Option<Code<'a>> {
        self.attributes.code(pool)
    }
}

#[derive(Clone, Debug)]
pub struct ClassFile<'a> {
    pub bytes: &'a [u8],
    pub version: Version,
    /// Where each constant starts in `bytes`; see [`ConstantPool::new`].
    pub pool_offsets: Vec<u32>,
    pub access: ClassAccess,
    pub this_class: u16,
    /// 0 for `java.lang.Object`.
    pub super_class: u16,
    interfaces: Indices<'a>,
    pub fields: Vec<Field<'a>>,
    /// A `<clinit>` has only `STATIC` and perhaps `STRICT`, whatever the file says.
    pub methods: Vec<Method<'a>>,
    pub attributes: Attributes<'a>,
}

impl<'a> ClassFile<'a> {
    pub fn parse(bytes: &'a [u8], checks: Checks) -> Result<Self, FormatError> {
        let mut reader = Reader::new(bytes);
        let (Some(magic), Some(minor), Some(major)) = (reader.u32(), reader.u16(), reader.u16()) else {
            return Err(FormatError::truncated());
        };
        if magic != MAGIC {
            return Err(FormatError::in_class(format_args!("Incompatible magic value {magic}")));
        }
        let version = Version { major, minor };
        if let Checks::Full { max_major, previews } = checks {
            version.check(max_major, previews)?;
        }
        let pool_offsets = pool::scan(bytes, &mut reader)?;
        let mut class = Self::outline(bytes, version, pool_offsets, &mut reader).ok_or_else(FormatError::truncated)?;
        if checks != Checks::Trusted {
            crate::check::class(&class)?;
        }
        if !reader.rest().is_empty() {
            return Err(FormatError::new("Extra bytes at the end of class file {class}"));
        }
        let pool = ConstantPool::new(bytes, &class.pool_offsets);
        for initializer in class.methods.iter_mut().filter(|method| method.name(pool) == b"<clinit>") {
            initializer.access = initializer.access & MethodAccess::STRICT | MethodAccess::STATIC;
        }
        Ok(class)
    }

    fn outline(bytes: &'a [u8], version: Version, pool_offsets: Vec<u32>, reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self {
            bytes,
            version,
            pool_offsets,
            access: ClassAccess::read(reader.u16()?, version.major),
            this_class: reader.u16()?,
            super_class: reader.u16()?,
            interfaces: reader.indices()?,
            fields: members(reader, FieldAccess::from_bits_truncate)?,
            methods: members(reader, MethodAccess::from_bits_truncate)?,
            attributes: Attributes::read(reader)?,
        })
    }

    #[inline]
    pub fn pool(&self) -> ConstantPool<'_> {
        ConstantPool::new(self.bytes, &self.pool_offsets)
    }

    pub fn name(&self) -> &[u8] {
        self.pool().class_name(self.this_class)
    }

    pub fn super_name(&self) -> Option<&[u8]> {
        self.pool().try_class_name(self.super_class)
    }

    /// The `Class` entries of the direct superinterfaces.
    pub fn interfaces(&self) -> Indices<'a> {
        self.interfaces.clone()
    }

    /// Where `part`, a slice of this class's bytes, starts in them.
    #[inline]
    pub fn offset_of(&self, part: &[u8]) -> u32 {
        (part.as_ptr().addr() - self.bytes.as_ptr().addr()) as u32
    }
}

fn members<'a, Access>(reader: &mut Reader<'a>, access: impl Fn(u16) -> Access) -> Option<Vec<Member<'a, Access>>> {
    let count = usize::from(reader.u16()?);
    let mut members = Vec::with_capacity(count.min(reader.rest().len() / 8));
    for _ in 0..count {
        members.push(Member {
            access: access(reader.u16()?),
            name_index: reader.u16()?,
            descriptor_index: reader.u16()?,
            attributes: Attributes::read(reader)?,
        });
    }
    Some(members)
}
