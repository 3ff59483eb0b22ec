//! What the processor offers to hot loops beyond portable code.

/// Runs `kernel` with AVX2 and BMI2 if the processor has them. Only code that is inlined into the kernel is compiled for
/// them, so mark it and what it calls `#[inline(always)]`.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
    {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_features<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the processor has the three features, which is all that the function requires.
        return unsafe { with_features(kernel) };
    }
    kernel()
}

/// The highest bit of each byte, the first byte's lowest.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn high_bits(bytes: [u8; 16]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return unsafe { std::arch::x86_64::_mm_movemask_epi8(bytemuck::cast(bytes)) } as u16;
    #[cfg(not(target_arch = "x86_64"))]
    high_bits_plain(bytes)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn high_bits_plain(bytes: [u8; 16]) -> u16 {
    // The multiplication gathers the bits of eight bytes in the top one.
    let eight = |word: u64| ((word & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u16;
    let words = u128::from_le_bytes(bytes);
    eight(words as u64) | eight((words >> 64) as u64) << 8
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn vector_and_plain_high_bits_agree() {
        let rng = &mut StdRng::seed_from_u64(1);
        for bytes in (0..1000).map(|_| rng.random::<[u8; 16]>()) {
            let expected = bytes.iter().rev().fold(0, |bits, byte| bits << 1 | u16::from(byte >> 7));
            assert_eq!((high_bits(bytes), high_bits_plain(bytes)), (expected, expected));
        }
    }
}
