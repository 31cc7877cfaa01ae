//! How each kind of field is laid out in a saved state. Nothing is padded, named or optional.
//!
//! | Field | Bytes |
//! |---|---|
//! | integer | little-endian |
//! | flag | 0 or 1 |
//! | array, record | the parts in order |
//! | list | a 16-bit count, then the items |
//! | KVM structure | as in Linux's x86-64 ABI, which never changes |

use kvm_bindings::{
    kvm_debugregs, kvm_irqchip, kvm_lapic_state, kvm_mp_state, kvm_pit_state2, kvm_regs, kvm_sregs,
    kvm_vcpu_events, kvm_xcrs,
};
use zerocopy::{FromBytes, IntoBytes};

use crate::BadState;

pub trait Field: Sized {
    fn put(&self, bytes: &mut Vec<u8>);

    /// Takes the field off the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Result<Self, BadState>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }

    /// Decodes a field that is the whole of `bytes`.
    fn from_bytes(mut bytes: &[u8]) -> Result<Self, BadState> {
        let field = Self::take(&mut bytes)?;
        if bytes.is_empty() { Ok(field) } else { Err(BadState::Length) }
    }
}

/// Declares a structure whose fields are saved in the order written. To change one is to change the
/// format.
macro_rules! record {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $type,)*
        }

        impl $crate::snapshot::Field for $name {
            fn put(&self, bytes: &mut Vec<u8>) {
                $($crate::snapshot::Field::put(&self.$field, bytes);)*
            }

            fn take(bytes: &mut &[u8]) -> std::result::Result<Self, $crate::BadState> {
                Ok(Self { $($field: $crate::snapshot::Field::take(bytes)?,)* })
            }
        }
    };
}
pub(crate) use record;

/// Types that are saved as they lie in memory, each with its size.
macro_rules! plain {
    ($($type:ty = $size:literal,)*) => {$(
        const _: () = assert!(size_of::<$type>() == $size && cfg!(target_endian = "little"));

        impl Field for $type {
            fn put(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(self.as_bytes());
            }

            fn take(bytes: &mut &[u8]) -> Result<Self, BadState> {
                let (value, rest) = Self::read_from_prefix(bytes).map_err(|_| BadState::Length)?;
                *bytes = rest;
                Ok(value)
            }
        }
    )*};
}

plain! {
    u8 = 1,
    u16 = 2,
    u32 = 4,
    u64 = 8,
    kvm_debugregs = 128,
    kvm_irqchip = 520,
    kvm_lapic_state = 1024,
    kvm_mp_state = 4,
    kvm_pit_state2 = 112,
    kvm_regs = 144,
    kvm_sregs = 312,
    kvm_vcpu_events = 64,
    kvm_xcrs = 392,
}

impl Field for bool {
    fn put(&self, bytes: &mut Vec<u8>) {
        bytes.push((*self).into());
    }

    fn take(bytes: &mut &[u8]) -> Result<Self, BadState> {
        u8::take(bytes)?.try_into().map_err(|_| BadState::Invalid("flag"))
    }
}

impl<T: Field + Copy + Default, const N: usize> Field for [T; N] {
    fn put(&self, bytes: &mut Vec<u8>) {
        for item in self {
            item.put(bytes);
        }
    }

    fn take(bytes: &mut &[u8]) -> Result<Self, BadState> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::take(bytes)?;
        }
        Ok(items)
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        // No list comes near the limit. One that did would be refused for its length when read.
        u16::try_from(self.len()).unwrap_or(u16::MAX).put(bytes);
        for item in self {
            item.put(bytes);
        }
    }

    /// Decodes a list, which grows only with the items that are there, whatever its count claims.
    fn take(bytes: &mut &[u8]) -> Result<Self, BadState> {
        (0..u16::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}
