//! Reduces a function's DWARF call-frame information to one rule for one return address.
//!
//! Interpreting it takes about a microsecond for each frame, so the rule is made to be cached.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Operation, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};

use super::memo::Input;
use crate::os::arch::{ADDRESS_BITS, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::os::memory;
use crate::os::modules::Module;

/// The registers that are needed to find a caller.
#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: Input,
}

/// Where a function keeps a register of its caller.
#[derive(Clone, Copy)]
enum Saved {
    /// At this offset from the canonical frame address (CFA), which is the caller's stack pointer.
    NearCfa(i64),
    /// At this offset from the frame pointer, in a function that realigns its stack.
    NearFramePointer(i64),
    NotOnStack,
}

/// How to get from a function's registers to its caller's.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The CFA is this register plus `offset`, or what is stored there if `is_indirect`.
    base: u16,
    offset: i64,
    is_indirect: bool,
    frame_pointer: Saved,
    return_address: Saved,
}

impl Rule {
    /// For the function that `return_address` lies in, which must be on this thread's stack.
    pub fn at(return_address: u64) -> Option<Self> {
        let call = return_address.wrapping_sub(1);
        let module = Module::at(call)?;
        // SAFETY: a function of the module is on the stack.
        let bytes_from = |address| unsafe { module.bytes_from(address) };
        let bases = BaseAddresses::default().set_eh_frame_hdr(module.unwind_index?);
        let index = EhFrameHdr::new(bytes_from(module.unwind_index?)?, NativeEndian);
        let index = index.parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (mut section, bases) =
            (EhFrame::new(bytes_from(start)?, NativeEndian), bases.set_eh_frame(start));
        if cfg!(target_arch = "aarch64") {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let function = index
            .table()?
            .fde_for_address(&section, &bases, call, EhFrame::cie_from_offset)
            .ok()?;
        // What a signal interrupted is no caller.
        if function.is_signal_trampoline() {
            return None;
        }
        let mut context = Box::new(UnwindContext::new());
        let row = function.unwind_info_for_address(&section, &bases, &mut context, call).ok()?;

        // The only expressions that compilers emit here are the frame pointer plus an offset,
        // and what is stored at that address.
        let near_frame_pointer = |expression: &UnwindExpression<usize>| {
            let mut operations =
                expression.get(&section).ok()?.operations(function.cie().encoding());
            let Operation::RegisterOffset { register: Register(FRAME_POINTER), offset, .. } =
                operations.next().ok()??
            else {
                return None;
            };
            match [operations.next().ok()?, operations.next().ok()?] {
                [None, _] => Some((offset, false)),
                [Some(Operation::Deref { .. }), None] => Some((offset, true)),
                _ => None,
            }
        };
        let saved = |register| match row.register(Register(register)) {
            RegisterRule::Offset(offset) => Saved::NearCfa(offset),
            RegisterRule::Expression(expression) => match near_frame_pointer(&expression) {
                Some((offset, false)) => Saved::NearFramePointer(offset),
                _ => Saved::NotOnStack,
            },
            _ => Saved::NotOnStack,
        };
        let (base, (offset, is_indirect)) = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (register.0, (*offset, false)),
            CfaRule::Expression(expression) => (FRAME_POINTER, near_frame_pointer(expression)?),
        };
        let [frame_pointer, return_address] = [FRAME_POINTER, RETURN_ADDRESS].map(saved);
        Some(Self { base, offset, is_indirect, frame_pointer, return_address })
    }

    /// Whether the function has no caller, like the first of a thread.
    pub fn is_outermost(&self) -> bool {
        matches!(self.return_address, Saved::NotOnStack)
    }

    /// Returns the caller's registers, and adds all that they depend on to `inputs`. The return
    /// address comes last.
    pub fn apply(&self, now: Registers, inputs: &mut Vec<Input>) -> Option<Registers> {
        let read = |address| Some(Input { value: memory::word(address)?, address });
        let is_near = |saved| matches!(saved, Saved::NearFramePointer(_));
        if self.base == FRAME_POINTER || is_near(self.frame_pointer) || is_near(self.return_address)
        {
            inputs.push(now.frame_pointer);
        }
        let mut depend_on = |address| read(address).inspect(|&input| inputs.push(input));
        let base = match self.base {
            STACK_POINTER => now.stack_pointer,
            FRAME_POINTER => now.frame_pointer.value,
            _ => return None,
        };
        let mut cfa = base.wrapping_add_signed(self.offset);
        if self.is_indirect {
            cfa = depend_on(cfa)?.value;
        }
        if cfa <= now.stack_pointer {
            return None;
        }
        let address = |saved| match saved {
            Saved::NearCfa(offset) => Some(cfa.wrapping_add_signed(offset)),
            Saved::NearFramePointer(offset) => {
                Some(now.frame_pointer.value.wrapping_add_signed(offset))
            }
            Saved::NotOnStack => None,
        };
        Some(Registers {
            return_address: depend_on(address(self.return_address)?)?.value & ADDRESS_BITS,
            stack_pointer: cfa,
            frame_pointer: address(self.frame_pointer).and_then(read).unwrap_or(now.frame_pointer),
        })
    }
}
