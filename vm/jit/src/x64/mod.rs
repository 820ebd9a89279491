//! All in this crate that names an x86-64 register or instruction.

pub(crate) mod aes;
pub(crate) mod limbs;
pub(crate) mod listing;
pub(crate) mod simd;
pub(crate) mod stubs;

/// The processor's features, as `cpuid` lists them, and the registers that the system saves.
pub(crate) fn features() -> [u32; 6] {
    let (basic, extended) = (std::arch::x86_64::__cpuid(1), std::arch::x86_64::__cpuid_count(7, 0));
    let vectors = u32::from(is_x86_feature_detected!("avx")) + u32::from(is_x86_feature_detected!("avx512f"));
    [basic.ecx, basic.edx, extended.ebx, extended.ecx, std::arch::x86_64::__cpuid(0x8000_0001).ecx, vectors]
}
