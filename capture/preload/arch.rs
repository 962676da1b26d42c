//! The assembly that turns any OpenCL call into one call of [`crate::call::enter`].
//!
//! Every OpenCL argument is an integer or a pointer, so one entry point serves all signatures. A
//! stub loads its number into a scratch register and jumps there.

use std::arch::{global_asm, naked_asm};

pub const THUNKS: usize = 4096;
const THUNK_SIZE: usize = 16;

/// What the entry point pushes. The caller's stack arguments follow it.
#[repr(C)]
pub struct Frame {
    pub registers: [u64; ARGUMENT_REGISTERS],
    pub frame_pointer: u64,
    pub return_address: u64,
}

unsafe extern "C" {
    fn trace_lint_thunks();
}

/// The address of the stub whose number is `CALLS + index`.
pub fn thunk(index: usize) -> usize {
    trace_lint_thunks as *const () as usize + index * THUNK_SIZE
}

global_asm!(
    ".pushsection .text.trace_lint_thunks,\"ax\",%progbits",
    ".balign {size}",
    ".globl trace_lint_thunks",
    ".hidden trace_lint_thunks",
    "trace_lint_thunks:",
    ".set .Lnumber, {first}",
    ".rept {count}",
    stub!(".Lnumber"),
    ".balign {size}",
    ".set .Lnumber, .Lnumber + 1",
    ".endr",
    ".popsection",
    size = const THUNK_SIZE,
    first = const crate::table::CALLS,
    count = const THUNKS,
    entry = sym entry,
);

pub use native::*;

#[cfg(target_arch = "x86_64")]
mod native {
    use super::naked_asm;

    pub const ARGUMENT_REGISTERS: usize = 6;
    pub const SYS_GETTID: i64 = 186;
    pub const SYS_EXIT_GROUP: i64 = 231;
    /// DWARF register numbers.
    pub const FRAME_POINTER: u64 = 6;
    pub const STACK_POINTER: u64 = 7;
    pub const RETURN_ADDRESS: u64 = 16;
    pub const ADDRESS_BITS: u64 = u64::MAX;

    macro_rules! stub {
        ($number:literal) => {
            // `mov r11d, NUMBER`, in a spelling that takes a literal and a symbol alike.
            concat!(".byte 0x41, 0xBB\n.long ", $number, "\njmp {entry}")
        };
    }
    pub(crate) use stub;

    // SAFETY: keeps the stack aligned, restores what it changes, and describes itself to unwinders.
    #[unsafe(naked)]
    pub unsafe extern "C" fn entry() {
        naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_adjust_cfa_offset 8",
            "push r9; push r8; push rcx; push rdx; push rsi; push rdi",
            ".cfi_adjust_cfa_offset 48",
            "mov rdi, rsp",
            "mov esi, r11d",
            "call {enter}",
            "add rsp, 56",
            ".cfi_adjust_cfa_offset -56",
            "ret",
            ".cfi_endproc",
            enter = sym crate::call::enter,
        )
    }

    // SAFETY: jumps with the caller's arguments and return address, and the address as a third.
    #[unsafe(naked)]
    #[cfg_attr(not(test), unsafe(no_mangle))]
    unsafe extern "C" fn dlsym() {
        naked_asm!(
            "push rdi; push rsi; push rsi",
            "call {route}",
            "pop rsi; pop rsi; pop rdi",
            "mov rdx, [rsp]",
            "jmp rax",
            route = sym crate::link::route_dlsym,
        )
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    use super::naked_asm;

    pub const ARGUMENT_REGISTERS: usize = 8;
    pub const SYS_GETTID: i64 = 178;
    pub const SYS_EXIT_GROUP: i64 = 94;
    /// DWARF register numbers.
    pub const FRAME_POINTER: u64 = 29;
    pub const STACK_POINTER: u64 = 31;
    pub const RETURN_ADDRESS: u64 = 30;
    /// Without the signature of pointer authentication.
    pub const ADDRESS_BITS: u64 = (1 << 48) - 1;

    macro_rules! stub {
        ($number:literal) => {
            concat!("mov w9, #", $number, "\nb {entry}")
        };
    }
    pub(crate) use stub;

    // SAFETY: keeps the stack aligned, restores what it changes, and describes itself to unwinders.
    #[unsafe(naked)]
    pub unsafe extern "C" fn entry() {
        naked_asm!(
            ".cfi_startproc",
            "stp x0, x1, [sp, #-80]!",
            ".cfi_adjust_cfa_offset 80",
            "stp x2, x3, [sp, #16]",
            "stp x4, x5, [sp, #32]",
            "stp x6, x7, [sp, #48]",
            "stp x29, x30, [sp, #64]",
            ".cfi_offset x30, -8",
            "mov x0, sp",
            "mov w1, w9",
            "bl {enter}",
            "ldr x30, [sp, #72]",
            "add sp, sp, #80",
            ".cfi_adjust_cfa_offset -80",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            enter = sym crate::call::enter,
        )
    }

    // SAFETY: jumps with the caller's arguments and return address, and the address as a third.
    #[unsafe(naked)]
    #[cfg_attr(not(test), unsafe(no_mangle))]
    unsafe extern "C" fn dlsym() {
        naked_asm!(
            "stp x0, x1, [sp, #-32]!",
            "str x30, [sp, #16]",
            "bl {route}",
            "mov x16, x0",
            "ldr x30, [sp, #16]",
            "ldp x0, x1, [sp], #32",
            "mov x2, x30",
            "br x16",
            route = sym crate::link::route_dlsym,
        )
    }
}
