//! Lets signals reach the program as they would without us, and survives them to write the trace.

use std::ffi::{c_int, c_void};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};

/// `SIGXFSZ` is our own: caught, it turns into an error of the write that caused it.
const CAUGHT: [c_int; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXFSZ];

/// 0 while there is none.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// A signal that came while there was no program.
static EARLY: AtomicI32 = AtomicI32::new(0);

/// Rust ignores `SIGPIPE` before `main`, and so loses what this process inherited.
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), SeqCst);
    }
    look
};

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: only asks, into a zeroed action.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);

/// Returns the earlier action. An ignored signal stays so, and the program inherits that.
fn catch(signal: c_int, handler: Handler) -> libc::sigaction {
    // SAFETY: zero is a valid action, and the handlers make only async-signal-safe calls.
    unsafe {
        let (mut earlier, mut action): (libc::sigaction, libc::sigaction) = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut earlier);
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        if earlier.sa_sigaction != libc::SIG_IGN {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        earlier
    }
}

/// While it lives, no catchable request to end stops this process.
pub struct Relay([libc::sigaction; CAUGHT.len()]);

impl Relay {
    pub fn install() -> Self {
        EARLY.store(0, SeqCst);
        Self(CAUGHT.map(|signal| catch(signal, pass_on)))
    }

    /// Starts the program with the signals ignored that were ignored when this process started.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let ignored = [
            (libc::SIGPIPE, PIPE_WAS_IGNORED.load(SeqCst)),
            (libc::SIGCHLD, is_ignored(libc::SIGCHLD)),
        ];
        let ignore_again = move || {
            for (signal, _) in ignored.into_iter().filter(|(_, ignored)| *ignored) {
                // SAFETY: async-signal-safe.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            Ok(())
        };
        // SAFETY: the closure is async-signal-safe, and the id is the child's until it is reaped.
        unsafe {
            // With this one ignored, the program's status would be discarded.
            if ignored[1].1 {
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            }
            let child = command.pre_exec(ignore_again).spawn()?;
            PROGRAM.store(child.id() as i32, SeqCst);
            libc::kill(child.id() as i32, EARLY.swap(0, SeqCst));
            Ok(child)
        }
    }

    /// `None` if `is_too_late` comes true while the program is still running.
    pub fn wait(
        &self,
        child: &mut Child,
        is_too_late: Option<impl Fn() -> bool>,
    ) -> io::Result<Option<ExitStatus>> {
        // The id must stay the child's while signals are passed on, so it is not reaped yet.
        let how =
            libc::WEXITED | libc::WNOWAIT | if is_too_late.is_some() { libc::WNOHANG } else { 0 };
        // SAFETY: zero is a valid `siginfo_t`, and the call writes only to that.
        let is_running = || unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, child.id(), &mut info, how) == 0 && info.si_pid() == 0
        };
        while is_running() {
            if is_too_late.as_ref().is_some_and(|is_too_late| is_too_late()) {
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(20));
        }
        PROGRAM.store(0, SeqCst);
        child.wait().map(Some)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        for (signal, earlier) in CAUGHT.into_iter().zip(&self.0) {
            // SAFETY: the action that was there before.
            unsafe { libc::sigaction(signal, earlier, ptr::null_mut()) };
        }
    }
}

extern "C" fn pass_on(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let program = PROGRAM.load(SeqCst);
    // SAFETY: async-signal-safe calls, which leave `errno` as it was.
    unsafe {
        let errno = *libc::__errno_location();
        // The terminal signals the whole process group, except that a hang-up goes to the leader.
        let from_terminal = info.si_code == libc::SI_KERNEL
            && !(signal == SIGHUP && libc::getsid(0) == libc::getpid());
        if signal != SIGXFSZ && program == 0 {
            EARLY.store(signal, SeqCst);
        } else if signal != SIGXFSZ && !from_terminal && info.si_pid() != program {
            libc::kill(program, signal);
        }
        *libc::__errno_location() = errno;
    }
}
