//! Reduces a function's DWARF call-frame information to one rule for one address.
//!
//! A general unwinder interprets it anew for each frame, at a microsecond apiece.

use crate::arch::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::{memory, sys};

/// The registers that are needed to find a caller.
#[derive(Clone, Copy)]
pub struct Registers {
    pub address: u64,
    pub stack: u64,
    pub frame: u64,
    /// The stack word that `frame` was read from, or 0 if it is still the register's value.
    pub frame_source: u64,
}

/// What a walk relied on: a word of the stack, or the frame pointer if `address` is 0.
#[derive(Clone, Copy)]
pub struct Witness {
    pub address: u64,
    pub value: u64,
}

/// Where a register of the caller is.
#[derive(Clone, Copy, Default)]
enum Saved {
    #[default]
    Unchanged,
    /// At this offset from the canonical frame address (CFA).
    InFrame(i64),
    /// At this offset from the frame pointer, in a function that realigns its stack.
    NearFramePointer(i64),
    Lost,
}

#[derive(Clone, Copy, Default)]
pub struct Step {
    /// The CFA is this register plus `offset`, or what is stored there if `indirect`.
    base: u64,
    offset: i64,
    indirect: bool,
    frame: Saved,
    address: Saved,
}

impl Step {
    /// The step out of the function that `return_address` lies in.
    pub fn at(return_address: u64) -> Option<Self> {
        let (call, mut bases) = (return_address.wrapping_sub(1), [0; 3]);
        // SAFETY: libgcc accepts any address.
        let entry = unsafe { sys::_Unwind_Find_FDE(call, &mut bases) } as u64;
        let mut description = Cursor::entry(entry)?;
        let mut common = Cursor::entry(entry + 4 - description.fixed(4)?)?;

        common.skip(4)?;
        let version = common.fixed(1)?;
        let augmentation = common.skip(common.0.iter().position(|&byte| byte == 0)? + 1)?;
        let (code_unit, data_unit) = (common.unsigned()?, common.signed()?);
        _ = if version == 1 { common.fixed(1) } else { common.unsigned() };
        let mut data = Cursor(common.block()?);
        let mut address_size = 8;
        for letter in augmentation.strip_prefix(b"z")? {
            match letter {
                b'R' => address_size = encoded_size(data.fixed(1)?)?,
                b'P' => _ = encoded_size(data.fixed(1)?).and_then(|size| data.skip(size))?,
                b'L' => _ = data.skip(1)?,
                // A signal's frame, whose caller is no caller.
                b'S' => return None,
                _ => {}
            }
        }
        description.skip(2 * address_size)?;
        description.block()?;

        let mut machine =
            Machine { left: call - bases[2], code_unit, data_unit, ..Machine::default() };
        machine.run(common)?;
        machine.initial = machine.step;
        machine.run(description)?;
        Some(machine.step)
    }

    pub fn apply(&self, now: Registers, witnesses: &mut Vec<Witness>) -> Option<Registers> {
        let near_frame = |saved| matches!(saved, Saved::NearFramePointer(_));
        if self.base == FRAME_POINTER || near_frame(self.frame) || near_frame(self.address) {
            witnesses.push(Witness { address: now.frame_source, value: now.frame });
        }
        let mut rely_on = |address| {
            memory::word(address).inspect(|&value| witnesses.push(Witness { address, value }))
        };
        let base = match self.base {
            STACK_POINTER => now.stack,
            FRAME_POINTER => now.frame,
            _ => return None,
        };
        let mut stack = base.wrapping_add_signed(self.offset);
        if self.indirect {
            stack = rely_on(stack)?;
        }
        (stack > now.stack).then_some(())?;
        let place = |saved| match saved {
            Saved::InFrame(offset) => Some(stack.wrapping_add_signed(offset)),
            Saved::NearFramePointer(offset) => Some(now.frame.wrapping_add_signed(offset)),
            Saved::Unchanged | Saved::Lost => None,
        };
        let address = rely_on(place(self.address)?)? & crate::arch::ADDRESS_BITS;
        let saved = place(self.frame).and_then(|source| Some((memory::word(source)?, source)));
        let (frame, frame_source) = saved.unwrap_or((now.frame, now.frame_source));
        Some(Registers { address, stack, frame, frame_source })
    }
}

fn encoded_size(encoding: u64) -> Option<usize> {
    [Some(8), None, Some(2), Some(4), Some(8), None, None, None][encoding as usize & 7]
}

#[derive(Default)]
struct Machine {
    step: Step,
    initial: Step,
    remembered: Vec<Step>,
    /// Bytes of code up to the call.
    left: u64,
    code_unit: u64,
    data_unit: i64,
}

impl Machine {
    /// The opcodes are those of DWARF 5, section 7.24.
    fn run(&mut self, mut code: Cursor) -> Option<()> {
        while let Some(opcode) = code.fixed(1) {
            let (mut advance, low) = (0, opcode & 0x3F);
            match opcode {
                0x40..=0x7F => advance = low,
                0x02..=0x04 => advance = code.fixed(1 << (opcode - 2))?,
                0x80..=0xBF => self.save(low, code.unsigned()? as i64),
                0x05 => self.save(code.unsigned()?, code.unsigned()? as i64),
                0x11 => self.save(code.unsigned()?, code.signed()?),
                0xC0..=0xFF => self.restore(low),
                0x06 => self.restore(code.unsigned()?),
                0x07 => self.set(code.unsigned()?, Saved::Lost),
                0x08 => self.set(code.unsigned()?, Saved::Unchanged),
                0x09 | 0x14 | 0x15 => {
                    self.set(code.unsigned()?, Saved::Lost);
                    code.unsigned()?;
                }
                0x0A => self.remembered.push(self.step),
                0x0B => self.step = self.remembered.pop()?,
                0x0C => self.define(code.unsigned()?, code.unsigned()? as i64, false),
                0x12 => self.define(code.unsigned()?, code.signed()? * self.data_unit, false),
                0x0D => self.define(code.unsigned()?, self.step.offset, false),
                0x0E => self.step.offset = code.unsigned()? as i64,
                0x13 => self.step.offset = code.signed()? * self.data_unit,
                0x0F => match near_frame_pointer(code.block()?) {
                    Some((offset, [DEREFERENCE])) => self.define(FRAME_POINTER, offset, true),
                    _ => self.define(u64::MAX, 0, false),
                },
                0x10 | 0x16 => match (code.unsigned()?, near_frame_pointer(code.block()?)) {
                    (register, Some((offset, []))) if opcode == 0x10 => {
                        self.set(register, Saved::NearFramePointer(offset));
                    }
                    (register, _) => self.set(register, Saved::Lost),
                },
                // Padding, the signing of return addresses, and the size of pushed arguments.
                0x00 | 0x2D => {}
                0x2E => _ = code.unsigned()?,
                _ => return None,
            }
            match self.left.checked_sub(advance * self.code_unit) {
                Some(left) => self.left = left,
                None => break,
            }
        }
        Some(())
    }

    fn define(&mut self, base: u64, offset: i64, indirect: bool) {
        self.step = Step { base, offset, indirect, ..self.step };
    }

    fn save(&mut self, register: u64, units: i64) {
        self.set(register, Saved::InFrame(units * self.data_unit));
    }

    fn restore(&mut self, register: u64) {
        let Step { frame, address, .. } = self.initial;
        self.set(register, if register == FRAME_POINTER { frame } else { address });
    }

    fn set(&mut self, register: u64, saved: Saved) {
        match register {
            FRAME_POINTER => self.step.frame = saved,
            RETURN_ADDRESS => self.step.address = saved,
            _ => {}
        }
    }
}

const DEREFERENCE: u8 = 0x06;

/// For an expression that starts with the frame pointer plus an offset: that and the rest.
fn near_frame_pointer(expression: &[u8]) -> Option<(i64, &[u8])> {
    let mut rest = Cursor(expression.strip_prefix(&[0x70 + FRAME_POINTER as u8])?);
    Some((rest.signed()?, rest.0))
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// The body of the `.eh_frame` entry at `address`.
    fn entry(address: u64) -> Option<Self> {
        let length = memory::half(address).filter(|&length| length != u32::MAX)?;
        memory::bytes(address + 4, length.into()).map(Self)
    }

    fn skip(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()?;
        self.skip(length as usize)
    }

    fn fixed(&mut self, size: usize) -> Option<u64> {
        Some(self.skip(size)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// A LEB128 number and its width in bits.
    fn variable(&mut self) -> Option<(u64, u32)> {
        let bytes = self.skip(self.0.iter().position(|&byte| byte < 0x80)? + 1)?;
        let value = bytes.iter().rfold(0, |value, &byte| value << 7 | u64::from(byte & 0x7F));
        Some((value, 7 * bytes.len() as u32))
    }

    fn unsigned(&mut self) -> Option<u64> {
        self.variable().map(|(value, _)| value)
    }

    fn signed(&mut self) -> Option<i64> {
        let (value, width) = self.variable()?;
        let unused = 64u32.saturating_sub(width);
        Some((value << unused) as i64 >> unused)
    }
}
