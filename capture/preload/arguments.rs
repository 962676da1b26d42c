//! A call's arguments by role, and the copying of what they point to.

use crate::driver::{self, Driver, MAX_ARGUMENTS, address_of};
use crate::log::Record;
use crate::memory;
use crate::table::{Api, Arg, Row, Shape, cl};

/// Bounds what a garbage count can cost.
const LONGEST: u64 = 16 << 20;
const MOST_PROPERTIES: u64 = 128;

#[derive(Clone)]
pub struct Call {
    pub row: &'static Row,
    pub driver: &'static Driver,
    pub values: [u64; MAX_ARGUMENTS],
}

/// Stands in for outputs that the program does not ask for and the trace needs.
#[derive(Default)]
pub struct Spare {
    error: i32,
    count: u32,
    size: u64,
    pub event: u64,
}

impl Call {
    #[inline]
    pub fn api(&self) -> Api {
        self.row.api
    }

    #[inline]
    fn position(&self, arg: Arg) -> usize {
        self.row.positions[arg as usize].into()
    }

    #[inline]
    pub fn has(&self, arg: Arg) -> bool {
        self.position(arg) < MAX_ARGUMENTS
    }

    /// 0 if the call has no such argument.
    #[inline]
    pub fn get(&self, arg: Arg) -> u64 {
        self.values.get(self.position(arg)).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, arg: Arg, value: u64) {
        if let Some(place) = self.values.get_mut(self.row.positions[arg as usize] as usize) {
            *place = value;
        }
    }

    /// The upper half of a register that holds a 32-bit argument is undefined.
    #[inline]
    pub fn clear_unused_bits(&mut self) {
        for (value, shape) in self.values.iter_mut().zip(self.row.shapes) {
            if matches!(shape, Shape::Narrow) {
                *value &= u64::from(u32::MAX);
            }
        }
    }

    /// An input array of handles or sizes.
    pub fn list(&self, arg: Arg, count: Arg) -> impl Iterator<Item = u64> + use<> {
        driver::words(memory::bytes(self.get(arg), self.get(count) * 8).unwrap_or_default())
    }

    /// What a successful call put into its output array.
    pub fn listing<'a>(&self, address: u64) -> Option<&'a [u8]> {
        let available = memory::half(self.get(Arg::CountOut))?;
        memory::bytes(address, self.get(Arg::Capacity).min(available.into()) * 8)
    }

    /// What a successful query answered.
    pub fn answer<'a>(&self) -> Option<&'a [u8]> {
        let size = memory::word(self.get(Arg::ParamSizeOut))?.min(self.get(Arg::ParamSize));
        memory::bytes(self.get(Arg::ParamValue), size.min(LONGEST))
    }

    /// Where passing no output at all is an error, none is lent.
    #[inline]
    pub fn lend(&mut self, spare: &mut Spare) {
        if self.get(Arg::Errcode) == 0 {
            self.set(Arg::Errcode, address_of(&mut spare.error));
        }
        let listing = self.get(Arg::Listed) | self.get(Arg::Created) | self.get(Arg::ImageFormats);
        if listing != 0 && self.get(Arg::CountOut) == 0 {
            self.set(Arg::CountOut, address_of(&mut spare.count));
        }
        if self.get(Arg::ParamValue) != 0 && self.get(Arg::ParamSizeOut) == 0 {
            spare.size = self.get(Arg::ParamSize);
            self.set(Arg::ParamSizeOut, address_of(&mut spare.size));
        }
    }

    #[inline]
    pub fn status(&self, result: u64) -> i32 {
        match memory::half(self.get(Arg::Errcode)) {
            _ if self.row.returns_status => result as i32,
            Some(status) => status as i32,
            None => cl::CL_SUCCESS,
        }
    }

    #[inline]
    pub fn log_inputs(&self, record: &mut Record) {
        for (position, (&shape, &address)) in self.row.shapes.iter().zip(&self.values).enumerate() {
            let bytes = match shape {
                _ if address == 0 => continue,
                Shape::Array(Arg::Dimensions, _) => {
                    memory::bytes(address, self.get(Arg::Dimensions).min(3) * 8)
                }
                Shape::Array(count, size) => {
                    memory::bytes(address, (self.get(count) * size).min(LONGEST))
                }
                Shape::Fixed(size) => memory::bytes(address, size),
                Shape::Text => memory::text(address),
                Shape::Properties => properties(address),
                Shape::Partition => partition(address),
                Shape::Value if matches!(self.get(Arg::Size), 1 | 2 | 4 | 8) => {
                    memory::bytes(address, self.get(Arg::Size))
                }
                _ => continue,
            };
            if let Some(bytes) = bytes {
                record.blob(position as u32, bytes);
            }
        }
    }

    #[inline]
    pub fn log_outputs(&self, record: &mut Record, succeeded: bool) {
        for (position, (&shape, &address)) in self.row.shapes.iter().zip(&self.values).enumerate() {
            let bytes = match shape {
                _ if address == 0 => continue,
                Shape::Error => memory::bytes(address, 4),
                Shape::Statuses(count) => memory::bytes(address, self.get(count) * 4),
                _ if !succeeded => continue,
                Shape::Out(size) => memory::bytes(address, size),
                Shape::Listing => self.listing(address),
                Shape::Answer => match self.get(Arg::ParamName) {
                    cl::CL_PROGRAM_SOURCE | cl::CL_PROGRAM_IL => Some(&b"..."[..]),
                    _ => self.answer(),
                },
                _ => continue,
            };
            if let Some(bytes) = bytes {
                record.blob(position as u32, bytes);
            }
        }
    }
}

/// The pairs of a property list, without its terminator.
pub fn properties<'a>(address: u64) -> Option<&'a [u8]> {
    let mut words = 0;
    while words < MOST_PROPERTIES && memory::word(address + words * 8)? != 0 {
        words += 2;
    }
    memory::bytes(address, words * 8)
}

/// A way to partition and its values, which are not pairs.
fn partition<'a>(address: u64) -> Option<&'a [u8]> {
    let mut words = 0;
    while words < MOST_PROPERTIES && memory::word(address + words * 8)? != 0 {
        words += 1;
    }
    memory::bytes(address, words * 8)
}
