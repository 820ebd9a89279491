//! The inner loop of long multiplication, with two chains of carries at once. Compilers keep only one.

use std::arch::asm;

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("adx") && is_x86_feature_detected!("bmi2")
}

/// Adds `a * factor + carry` to `sum`, and returns the carry.
///
/// # Safety
/// [`is_available`] holds.
#[inline(always)]
pub(crate) unsafe fn add_product(sum: &mut [[u64; 4]], a: &[[u64; 4]], factor: u64, mut carry: u64) -> u64 {
    let blocks = sum.len().min(a.len());
    if blocks == 0 {
        return carry;
    }
    // SAFETY: both slices have that many blocks, and the caller's contract. Neither `lea` nor `jrcxz` touches a flag.
    unsafe {
        asm!(
            "xor {low:e}, {low:e}",
            "2:",
            ".irp at, 0, 16",
            "mulx {high}, {low}, [{a} + \\at]",
            "adcx {low}, {carry}",
            "adox {low}, [{sum} + \\at]",
            "mov [{sum} + \\at], {low}",
            "mulx {carry}, {low}, [{a} + \\at + 8]",
            "adcx {low}, {high}",
            "adox {low}, [{sum} + \\at + 8]",
            "mov [{sum} + \\at + 8], {low}",
            ".endr",
            "lea {a}, [{a} + 32]",
            "lea {sum}, [{sum} + 32]",
            "lea rcx, [rcx - 1]",
            "jrcxz 3f",
            "jmp 2b",
            "3:",
            "adcx {carry}, rcx",
            "adox {carry}, rcx",
            a = inout(reg) a.as_ptr() => _,
            sum = inout(reg) sum.as_mut_ptr() => _,
            carry = inout(reg) carry,
            low = out(reg) _,
            high = out(reg) _,
            inout("rcx") blocks => _,
            in("rdx") factor,
            options(nostack),
        );
    }
    carry
}
