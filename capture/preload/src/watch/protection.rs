//! Takes away the host's access to the pages of a download, to see which line uses them too early.
//!
//! A device that writes by DMA does not notice. The first access lifts the protection, so the
//! program goes on as it would have.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::witness::Witness;
use crate::os::arch::ADDRESS_BITS;
use crate::os::containers::PerProcess;
use crate::os::faults;
use crate::process::{self, Running, Thread};
use crate::stack::{Input, Registers};
use crate::wire::observation;

/// The handler reads these without a lock.
static ENTRIES: [Entry; 64] = [const { Entry::new() }; 64];
/// Counts the protections that have ended.
static ENDED: AtomicU64 = AtomicU64::new(0);
/// A child process inherits the entries, and has nothing to report.
static DRIVER_CODE: PerProcess<Range<u64>> = PerProcess::new();

thread_local! {
    static ENDED_AT_LAST_FAULT: Cell<u64> = const { Cell::new(0) };
}

/// What the front end knows to be safe to protect.
pub struct Protectable {
    pub pages: Range<u64>,
    /// An access that this code leads to is not the program's.
    pub driver_code: Range<u64>,
}

/// It is free while `end` is 0.
struct Entry {
    start: AtomicU64,
    end: AtomicU64,
    /// 0 once the pages are open again.
    watch: AtomicU64,
    /// The end of the download's bytes, which may lie before that of the pages.
    bytes_end: AtomicU64,
}

impl Entry {
    const fn new() -> Self {
        let [start, end, watch, bytes_end] = [const { AtomicU64::new(0) }; 4];
        Self { start, end, watch, bytes_end }
    }

    fn pages(&self) -> Range<u64> {
        self.start.load(SeqCst)..self.end.load(SeqCst)
    }

    /// Returns the watch to the first who lifts it.
    fn lift(&self) -> Option<u64> {
        if self.watch.load(SeqCst) != 0 {
            set_access(self.pages(), libc::PROT_READ | libc::PROT_WRITE);
        }
        Some(self.watch.swap(0, SeqCst)).filter(|&watch| watch != 0)
    }
}

fn set_access(pages: Range<u64>, access: i32) -> bool {
    let size = pages.end.saturating_sub(pages.start) as usize;
    // SAFETY: the pages hold nothing but the download's bytes, and `on_fault` opens them again.
    unsafe { libc::mprotect(pages.start as _, size, access) == 0 }
}

/// Lasts until it is dropped.
pub struct Protection(&'static Entry);

impl Protection {
    /// Only one thread at a time may call this.
    pub fn new(
        Protectable { pages, driver_code }: Protectable,
        watch: u64,
        bytes_end: u64,
    ) -> Option<Self> {
        // On NVIDIA's Arm machines the GPU goes through the processor's page tables.
        cfg!(target_arch = "x86_64").then_some(())?;
        DRIVER_CODE.get_or_init(|| driver_code);
        let entry = ENTRIES.iter().find(|entry| entry.end.load(SeqCst) == 0)?;
        faults::handle(on_fault).then_some(())?;
        entry.watch.store(watch, SeqCst);
        entry.bytes_end.store(bytes_end, SeqCst);
        entry.start.store(pages.start, SeqCst);
        entry.end.store(pages.end, SeqCst);
        Some(Self(entry)).filter(|_| set_access(pages, libc::PROT_NONE))
    }
}

impl Drop for Protection {
    fn drop(&mut self) {
        self.0.lift();
        ENDED.fetch_add(1, SeqCst);
        self.0.end.store(0, SeqCst);
    }
}

fn on_fault(address: u64, [counter, stack_pointer, frame_pointer]: [u64; 3]) -> bool {
    let is_hit = |entry: &&Entry| entry.watch.load(SeqCst) != 0 && entry.pages().contains(&address);
    let Some(entry) = ENTRIES.iter().find(is_hit) else {
        // Another thread may have opened the page since the fault. One more try will tell.
        let ended = ENDED.load(SeqCst);
        return ENDED_AT_LAST_FAULT.replace(ended) != ended;
    };
    ENDED.fetch_add(1, SeqCst);
    let is_in_download = address < entry.bytes_end.load(SeqCst);
    if let (Some(watch), Running::Program) =
        (entry.lift().filter(|_| is_in_download), process::running())
    {
        let _back = process::switch_to(Running::Recorder);
        let frame_pointer = Input { value: frame_pointer, address: 0 };
        // A return address lies just after the instruction that it stands for.
        let caller = Registers { return_address: counter + 1, stack_pointer, frame_pointer };
        // The fault is of an access to pinned memory, so the thread is not inside `malloc`.
        faults::on_spare_stack(&|| _ = report(watch, caller));
    }
    true
}

fn report(watch: u64, caller: Registers) -> Option<()> {
    let (driver_code, thread) = (DRIVER_CODE.existing()?, Thread::current()?);
    let witness = Witness::now(thread, Some(caller));
    let frames = thread.stacks.borrow_mut().all_frames(caller).unwrap_or_default();
    let callers = frames.iter().map(|frame| frame.return_address.value & ADDRESS_BITS);
    let is_drivers = callers.chain([caller.return_address]).any(|at| driver_code.contains(&at));
    (!is_drivers).then(|| witness.log(observation::ACCESS, watch))
}
