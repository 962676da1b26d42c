use trace_lint_trace::api::Status;

use crate::Severity;

/// Tells apart causes at one place. It goes into stored fingerprints, so its bytes are spelled out
/// here, and never change.
pub trait Variant {
    fn write(&self, bytes: &mut impl FnMut(&[u8]));
}

/// FNV-1a.
pub(super) fn hash(variant: impl Variant) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    variant.write(&mut |bytes| {
        for &byte in bytes {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    });
    hash
}

impl Variant for bool {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        bytes(&[u8::from(*self)]);
    }
}

impl Variant for u32 {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        bytes(&self.to_le_bytes());
    }
}

impl Variant for u64 {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        bytes(&self.to_le_bytes());
    }
}

impl Variant for Status {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        bytes(&self.0.to_le_bytes());
    }
}

impl Variant for Severity {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        (*self as u64).write(bytes);
    }
}

impl Variant for &str {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        bytes(self.as_bytes());
        bytes(&[0xff]);
    }
}

impl<T: Variant> Variant for &[T] {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        (self.len() as u64).write(bytes);
        self.iter().for_each(|item| item.write(bytes));
    }
}

impl<T: Variant> Variant for Option<T> {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        self.as_slice().write(bytes);
    }
}

impl<A: Variant, B: Variant> Variant for (A, B) {
    fn write(&self, bytes: &mut impl FnMut(&[u8])) {
        self.0.write(bytes);
        self.1.write(bytes);
    }
}
