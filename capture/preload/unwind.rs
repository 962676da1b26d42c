//! Turns the caller's stack into an id, and logs each stack and module once.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

use crate::cfi::{Registers, Step, Witness};
use crate::link::UNLOADS;
use crate::modules::{Module, is_ours};
use crate::process::Thread;
use crate::sys::{GOLDEN, Map, fold, lock};
use crate::wire::kind;

/// Unoptimized C++ wrappers alone can take half of this.
const DEPTH: usize = 32;
/// How many walks are remembered for one start, and how many starts.
const WALKS: usize = 8;
const STARTS: usize = 1 << 14;

#[derive(Default)]
pub struct Unwinder {
    /// By return address.
    steps: Map<Option<Step>>,
    /// By the hash of the return addresses.
    stacks: Map<u64>,
    /// By the hash of the return address and the stack pointer that they started from.
    walks: Map<Vec<Walk>>,
    unloads: u64,
}

/// A walk would come out the same again as long as its witnesses are unchanged.
struct Walk {
    witnesses: Vec<Witness>,
    id: u64,
}

impl Walk {
    #[inline]
    fn holds(&self, frame: u64) -> bool {
        self.witnesses.iter().all(|&Witness { address, value }| {
            // SAFETY: all earlier witnesses hold, so a new walk would read this word too.
            value
                == if address == 0 {
                    frame
                } else {
                    unsafe { (address as *const u64).read_unaligned() }
                }
        })
    }
}

#[inline]
pub fn stack_id(thread: &Thread, registers: Registers) -> u64 {
    let unwinder = &mut *thread.unwinder.borrow_mut();
    let unloads = UNLOADS.load(Relaxed);
    if unwinder.unloads != unloads {
        *unwinder = Unwinder { unloads, ..Unwinder::default() };
    }
    let start = fold(fold(registers.address, GOLDEN) ^ registers.stack, GOLDEN);
    let mut known = unwinder.walks.get(&start).into_iter().flatten();
    match known.find(|walk| walk.holds(registers.frame)) {
        Some(walk) => walk.id,
        None => walk(thread, unwinder, start, registers),
    }
}

#[cold]
fn walk(thread: &Thread, unwinder: &mut Unwinder, start: u64, mut registers: Registers) -> u64 {
    let (mut addresses, mut depth, mut hash) = ([0; DEPTH], 0, 0);
    let mut witnesses = Vec::with_capacity(DEPTH);
    // Our own frame is where a callback began. What lies beyond it is the driver's.
    while depth < DEPTH && registers.address != 0 && !is_ours(registers.address) {
        let address = registers.address;
        addresses[depth] = address;
        depth += 1;
        hash = fold(hash ^ address, GOLDEN);
        let step = unwinder.steps.entry(address).or_insert_with(|| Step::at(address));
        match step.as_ref().and_then(|step| step.apply(registers, &mut witnesses)) {
            Some(caller) => registers = caller,
            None => break,
        }
    }
    let id = *unwinder.stacks.entry(hash).or_insert_with(|| log_stack(thread, &addresses[..depth]));
    if unwinder.walks.len() == STARTS {
        unwinder.walks.clear();
    }
    let walks = unwinder.walks.entry(start).or_default();
    walks.truncate(WALKS - 1);
    walks.insert(0, Walk { witnesses, id });
    id
}

#[cold]
fn log_stack(thread: &Thread, addresses: &[u64]) -> u64 {
    let id = thread.process.new_id();
    let mut fields = vec![id];
    let mut last: Option<(Module, u64)> = None;
    for &address in addresses {
        if !last.as_ref().is_some_and(|(module, _)| module.range.contains(&address)) {
            last = Module::at(address).map(|module| (module.clone(), module_id(thread, module)));
        }
        if let Some((module, module_id)) = &last {
            fields.extend([*module_id, address.wrapping_sub(module.bias)]);
        }
    }
    thread.append(thread.record(kind::STACK, 0, &fields));
    id
}

fn module_id(thread: &Thread, module: Module) -> u64 {
    let mut modules = lock(&thread.process.modules);
    let index = modules.iter().position(|known| *known == module).unwrap_or_else(|| {
        let mut record = thread.record(kind::MODULE, 0, &[modules.len() as u64]);
        record.blob(0, module.path().as_os_str().as_bytes());
        thread.append(record);
        modules.push(module);
        modules.len() - 1
    });
    index as u64
}
