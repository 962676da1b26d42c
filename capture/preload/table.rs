//! The table of calls as `build.rs` generates it, and an exported stub for each call.

use std::ffi::CStr;

use crate::arch;

/// What is copied of an argument besides its own value.
#[derive(Clone, Copy)]
pub enum Shape {
    Wide,
    /// 32 bits; the rest of its register is undefined.
    Narrow,
    /// An input array: the argument that counts it, and an element's size.
    Array(Arg, u64),
    Fixed(u64),
    Text,
    Properties,
    Partition,
    /// A kernel argument.
    Value,
    Error,
    Out(u64),
    /// An output array of 8-byte elements, counted by `Capacity` and `CountOut`.
    Listing,
    Statuses(Arg),
    /// Of a query.
    Answer,
}

pub struct Row {
    pub api: Api,
    pub name: &'static CStr,
    pub returns_status: bool,
    pub enqueues: bool,
    pub shapes: &'static [Shape],
    /// By `Arg`; out of range where the call has no such argument.
    pub positions: [u8; ROLES],
}

/// Stands for every extension function that the table lacks.
pub static UNKNOWN: Row = Row {
    api: Api::Unknown,
    name: c"",
    returns_status: false,
    enqueues: false,
    shapes: &[Shape::Wide; crate::wire::UNKNOWN_ARGUMENTS],
    positions: [u8::MAX; ROLES],
};

impl Row {
    pub fn named(name: &CStr) -> Option<&'static Self> {
        name.to_bytes().starts_with(b"cl").then(|| ROWS.iter().find(|row| row.name == name))?
    }
}

impl Api {
    pub fn on_wire(self) -> u8 {
        if self == Self::Unknown { crate::wire::UNKNOWN_API } else { self as u8 }
    }
}

macro_rules! export {
    ($name:ident, $number:literal) => {
        // SAFETY: the entry point follows the C calling convention for integer arguments.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(arch::stub!($number), entry = sym arch::entry)
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
