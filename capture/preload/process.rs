//! The recorder's state in a process and in each thread, from loading to exit.

use std::cell::{Cell, RefCell};
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use crate::call::Poll;
use crate::commands::Commands;
use crate::disguise::Disguise;
use crate::hash::Key;
use crate::log::{Record, Spool, Stream, Words};
use crate::modules::Module;
use crate::sys::{self, Map, lock};
use crate::transfers::Transfers;
use crate::unwind::Unwinder;
use crate::wire::{self, header, kind};

/// Whose code a thread is running. Only the program's calls are recorded.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Program,
    Driver,
    /// The recorder, or the driver on its behalf.
    Recorder,
}

pub struct Options {
    directory: PathBuf,
    pub hashes: bool,
    pub logs: bool,
}

pub struct Process {
    pub options: &'static Options,
    pub spool: Spool,
    pub key: Key,
    pub commands: Commands,
    pub command_buffers: crate::command_buffers::Versions,
    pub transfers: Transfers,
    pub disguise: Disguise,
    pub described_devices: Mutex<Map<()>>,
    pub modules: Mutex<Vec<Module>>,
    /// For streams and stacks.
    next_id: AtomicU64,
    /// Left by threads that have ended, so that short-lived threads share a few streams.
    idle: Mutex<Vec<Stream>>,
}

pub struct Thread {
    pub process: &'static Process,
    pub id: u64,
    pub stream: RefCell<Stream>,
    pub unwinder: RefCell<Unwinder>,
    pub last_poll: Cell<Option<Poll>>,
    /// How many callbacks are running on this thread.
    pub callbacks: Cell<u32>,
    buffer: Cell<Vec<u64>>,
}

static OPTIONS: OnceLock<Option<Options>> = OnceLock::new();
static PROCESS: AtomicPtr<OnceLock<Process>> = AtomicPtr::new(std::ptr::null_mut());
static THREAD_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

// Neither has a destructor: a program may call OpenCL from its own.
thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Program) };
    static THREAD: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

#[inline]
pub fn place() -> Place {
    PLACE.get()
}

/// Moves the thread until the guard is dropped, which an exception or a cancellation does too.
#[inline]
pub fn go(to: Place) -> Return {
    Return(PLACE.replace(to))
}

pub struct Return(Place);

impl Drop for Return {
    #[inline]
    fn drop(&mut self) {
        PLACE.set(self.0);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn load() {
        let errno = sys::errno();
        options();
        sys::set_errno(errno);
    }
    load
};

/// A library's constructor can make a call before ours has run, and so chosen the clock.
#[inline]
pub fn start_clock() {
    if OPTIONS.get().is_none() {
        options();
    }
}

/// Read at load time, before the program can change its environment.
fn options() -> Option<&'static Options> {
    let read = || {
        let value = env::var_os(wire::VARIABLE)?;
        let mut parts = value.as_bytes().splitn(2, |&byte| byte == b':');
        let (letters, directory) = (parts.next()?, PathBuf::from(OsStr::from_bytes(parts.next()?)));
        let _ = fs::File::create(directory.join(wire::LOADED));
        let mut key = 0;
        if sys::pthread_key_create(&mut key, end_thread) == 0 {
            THREAD_KEY.store(key, Relaxed);
        }
        sys::pthread_atfork(0, 0, forget_parent);
        // Registered this early, it runs after all of the program's destructors.
        sys::on_exit(note_exit, 0);
        let has = |letter| letters.contains(&(letter as u8));
        sys::USES_COUNTER.store(has(wire::WITH_COUNTER), Relaxed);
        Some(Options { directory, hashes: has(wire::WITH_HASHES), logs: has(wire::WITH_LOGS) })
    };
    OPTIONS.get_or_init(read).as_ref()
}

impl Process {
    fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leaked.
        unsafe { PROCESS.load(Acquire).as_ref()?.get() }
    }

    fn current() -> Option<&'static Self> {
        let options = options()?;
        if PROCESS.load(Acquire).is_null() {
            let fresh = Box::into_raw(Box::default());
            let _ = PROCESS.compare_exchange(std::ptr::null_mut(), fresh, AcqRel, Acquire);
        }
        // SAFETY: the pointer is leaked.
        Some(unsafe { &*PROCESS.load(Acquire) }.get_or_init(|| Self::new(options)))
    }

    fn new(options: &'static Options) -> Self {
        // The names sort by the time of the first call.
        let name = format!("{:020}-{}.{}", sys::now(), sys::getpid(), wire::EXTENSION);
        let spool = Spool::create(options.directory.join(name));
        let mut record = Record::new(Vec::new(), kind::PROCESS, 0, &[]);
        record.blob(0, env::current_exe().unwrap_or_default().as_os_str().as_bytes());
        record.blob(1, &fs::read("/proc/self/cmdline").unwrap_or_default());
        record.blob(2, env::current_dir().unwrap_or_default().as_os_str().as_bytes());
        let mut stream = Stream::new(0);
        stream.append(&spool, &record);
        Self {
            options,
            spool,
            key: Key::random(),
            commands: Commands::default(),
            command_buffers: Default::default(),
            transfers: Transfers::new(),
            disguise: Disguise::default(),
            described_devices: Mutex::default(),
            modules: Mutex::default(),
            next_id: AtomicU64::new(1),
            idle: Mutex::new(vec![stream]),
        }
    }

    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }
}

impl Thread {
    /// `None` if the library was loaded without the recorder.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        THREAD.get().or_else(Self::start)
    }

    #[cold]
    fn start() -> Option<&'static Self> {
        let process = Process::current()?;
        let stream = lock(&process.idle).pop().unwrap_or_else(|| Stream::new(process.new_id()));
        let thread = Box::into_raw(Box::new(Self {
            process,
            // SAFETY: `gettid` has no arguments.
            id: unsafe { sys::syscall(crate::arch::SYS_GETTID) } as u64,
            stream: RefCell::new(stream),
            unwinder: RefCell::default(),
            last_poll: Cell::new(None),
            callbacks: Cell::new(0),
            buffer: Cell::default(),
        }));
        sys::pthread_setspecific(THREAD_KEY.load(Relaxed), thread as usize);
        // SAFETY: it lives until `end_thread`, when none of this thread's calls is running.
        let thread = unsafe { &*thread };
        THREAD.set(Some(thread));
        thread.append(thread.record(kind::THREAD, 0, &[thread.id]));
        Some(thread)
    }

    #[inline]
    pub fn record(&self, kind: u8, api: u8, fields: &[u64]) -> Record {
        Record::new(self.buffer.take(), kind, api, fields)
    }

    #[inline]
    pub fn append(&self, record: Record) -> Words {
        let words = self.stream.borrow_mut().append(&self.process.spool, &record);
        self.buffer.set(record.words);
        words
    }
}

extern "C" fn end_thread(thread: usize) {
    THREAD.set(None);
    // SAFETY: `Thread::start` leaked it, and the only other reference is now gone.
    let thread = unsafe { Box::from_raw(thread as *mut Thread) };
    lock(&thread.process.idle).push(thread.stream.into_inner());
}

/// A child starts afresh: its parent's locks may be held, and its spool is its parent's.
extern "C" fn forget_parent() {
    PROCESS.store(std::ptr::null_mut(), Release);
    if THREAD.take().is_some() {
        sys::pthread_setspecific(THREAD_KEY.load(Relaxed), 0);
    }
}

extern "C" fn note_exit(status: c_int, _: usize) {
    let Some(header) = Process::existing().map(|process| process.spool.header) else { return };
    // A child of `vfork` shares this memory.
    if header.get(header::PID) == sys::getpid() as u64 {
        header.set(header::EXIT_STATUS, status as u64 & 0xFF);
        header.set(header::EXIT_TIME, sys::ticks());
    }
}

/// Python's workers, among others, end this way, which runs no exit handler.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    note_exit(status, 0);
    loop {
        // SAFETY: ends the process, as glibc's `_exit` does.
        unsafe { sys::syscall(crate::arch::SYS_EXIT_GROUP, status) };
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

/// Takes the times of commands that finished without a wait. Registered after the driver has
/// started, it runs before the driver's own exit handlers.
pub extern "C" fn collect_at_exit() {
    if let (Some(thread), Place::Program) = (THREAD.get(), place()) {
        let _back = go(Place::Recorder);
        crate::commands::collect_all(thread);
    }
}
