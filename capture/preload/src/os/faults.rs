//! Lets the recorder handle some segmentation faults, and leaves the rest to the program.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use libc::{SIGSEGV, siginfo_t, ucontext_t};

/// The `si_code` of an access that the page's protection forbids.
const ACCESS_DENIED: c_int = 2;
const SPARE_STACK: usize = 256 << 10;

/// Takes the address, and the program counter, stack pointer and frame pointer of the access.
/// Returns whether the access is to be tried again.
pub type Handler = fn(u64, [u64; 3]) -> bool;

/// With the action that the program had set before.
static INSTALLED: OnceLock<(Handler, libc::sigaction)> = OnceLock::new();

fn current_action() -> libc::sigaction {
    // SAFETY: zero is valid for the structure, and the call only fills it.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(SIGSEGV, std::ptr::null(), &mut action);
        action
    }
}

/// Installs the handler the first time. Returns false if the program has replaced it since: the
/// program's may pass faults on to ours, so ours cannot go in front again.
pub fn handle(handler: Handler) -> bool {
    let ours = on_fault as *const () as usize;
    if INSTALLED.set((handler, current_action())).is_ok() {
        // With the program's mask and flags, its handler runs as it would alone.
        let mut action = current_action();
        action.sa_sigaction = ours;
        action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
        // SAFETY: the handler has the signature that the flag asks for.
        unsafe { libc::sigaction(SIGSEGV, &action, std::ptr::null_mut()) };
    }
    current_action().sa_sigaction == ours
}

unsafe extern "C-unwind" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some((handler, earlier)) = INSTALLED.get() else { return };
    // SAFETY: the kernel passes both structures.
    let (code, address, registers) = unsafe {
        ((*info).si_code, (*info).si_addr() as u64, registers(&*context.cast::<ucontext_t>()))
    };
    let errno = super::errno();
    let is_handled = code == ACCESS_DENIED && handler(address, registers);
    super::set_errno(errno);
    let was_sent = code <= 0;
    // SAFETY: does what the kernel would have done with the earlier action.
    unsafe {
        match earlier.sa_sigaction {
            _ if is_handled => {}
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault comes again when the instruction is retried.
                libc::signal(signal, libc::SIG_DFL);
                if was_sent {
                    libc::raise(signal);
                }
            }
            function => {
                if earlier.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                type Function = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
                std::mem::transmute::<usize, Function>(function)(signal, info, context);
            }
        }
    }
}

fn registers(context: &ucontext_t) -> [u64; 3] {
    let machine = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    return [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|at| machine.gregs[at as usize] as _);
    #[cfg(target_arch = "aarch64")]
    return [machine.pc, machine.sp, machine.regs[29]];
}

/// Runs `work` with signals blocked, and on a new stack, since a handler's can be tiny.
pub fn on_spare_stack(work: &dyn Fn()) {
    extern "C" fn run(work: &&dyn Fn()) {
        work();
    }

    let mut stack = Vec::<u8>::with_capacity(SPARE_STACK);
    let mut contexts = Vec::<ucontext_t>::with_capacity(2);
    // SAFETY: the stack, the contexts and `work` live until `run` has returned to `back`. glibc
    // passes a whole pointer as an argument.
    unsafe {
        contexts.as_mut_ptr().write_bytes(0, 2);
        let (back, spare) = (contexts.as_mut_ptr(), &mut *contexts.as_mut_ptr().add(1));
        libc::getcontext(spare);
        (spare.uc_stack.ss_sp, spare.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), SPARE_STACK);
        spare.uc_link = back;
        libc::sigfillset(&mut spare.uc_sigmask);
        let run = std::mem::transmute::<extern "C" fn(&&dyn Fn()), extern "C" fn()>(run);
        libc::makecontext(spare, run, 1, &raw const work);
        libc::swapcontext(back, spare);
    }
}
