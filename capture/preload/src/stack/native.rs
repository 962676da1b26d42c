//! Walks the native stack, and logs each distinct one and each module once.

use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use super::cfi::{Input, Registers, Rule};
use crate::log::Writer;
use crate::os::containers::{Cache, Map, PerProcess, key};
use crate::os::linker;
use crate::os::modules::{Module, is_ours};
use crate::wire::kind;

/// Unoptimized C++ wrappers alone can take half of this.
const MAX_DEPTH: usize = 32;
const WALKS_PER_START: usize = 8;

/// The modules that have been in a stack. A module's id is its index.
static MODULES: PerProcess<Mutex<Vec<Module>>> = PerProcess::new();

#[derive(Default)]
pub struct Unwinder {
    /// By return address.
    rules: Map<Option<Rule>>,
    /// By the hash of the return addresses.
    ids: Cache<u64, { 1 << 16 }>,
    /// By the hash of the return address and the stack pointer that they started from.
    walks: Cache<Vec<Walk>, { 1 << 12 }>,
    unloads: u64,
}

/// A walk would give the same stack again as long as its inputs are unchanged.
struct Walk {
    inputs: Vec<Input>,
    id: u64,
}

impl Walk {
    #[inline]
    fn still_holds(&self, frame_pointer: u64) -> bool {
        self.inputs.iter().all(|&Input { address, value }| match address {
            0 => value == frame_pointer,
            // SAFETY: all earlier inputs are unchanged, so a new walk would read this word too.
            _ => value == unsafe { (address as *const u64).read_unaligned() },
        })
    }
}

impl Unwinder {
    /// `found_module` hears of each module when it is first in a stack.
    #[inline]
    pub fn stack_id(
        &mut self,
        writer: &Writer,
        caller: Registers,
        found_module: impl Fn(&Module),
    ) -> u64 {
        let unloads = linker::unloads();
        if self.unloads != unloads {
            *self = Self { unloads, ..Self::default() };
        }
        let start = key((caller.return_address, caller.stack_pointer));
        let mut known = self.walks.get(start).into_iter().flatten();
        if let Some(walk) = known.find(|walk| walk.still_holds(caller.frame_pointer.value)) {
            return walk.id;
        }
        let (addresses, inputs) = self.walk(caller);
        let log = || log_stack(writer, &addresses, found_module);
        let id = *self.ids.entry(key(&addresses)).or_insert_with(log);
        let walks = self.walks.entry(start).or_default();
        walks.truncate(WALKS_PER_START - 1);
        walks.insert(0, Walk { inputs, id });
        id
    }

    /// Returns the return addresses, and what they depend on.
    #[cold]
    fn walk(&mut self, mut registers: Registers) -> (Vec<u64>, Vec<Input>) {
        let (mut addresses, mut inputs) =
            (Vec::with_capacity(MAX_DEPTH), Vec::with_capacity(MAX_DEPTH));
        while addresses.len() < MAX_DEPTH {
            let address = registers.return_address;
            // Our own frame is where a callback began. What lies beyond it is the driver's.
            if address == 0 || is_ours(address) {
                break;
            }
            addresses.push(address);
            let rule = self.rules.entry(address).or_insert_with(|| Rule::at(address));
            match rule.as_ref().and_then(|rule| rule.apply(registers, &mut inputs)) {
                Some(caller) => registers = caller,
                None => break,
            }
        }
        (addresses, inputs)
    }
}

#[cold]
fn log_stack(writer: &Writer, addresses: &[u64], found_module: impl Fn(&Module)) -> u64 {
    let id = writer.log.new_id();
    let mut fields = vec![id];
    let mut last: Option<(u64, Module)> = None;
    for &address in addresses {
        if !last.as_ref().is_some_and(|(_, module)| module.range.contains(&address)) {
            last = Module::at(address)
                .map(|module| (module_id(writer, &module, &found_module), module));
        }
        if let Some((module_id, module)) = &last {
            fields.extend([*module_id, address.wrapping_sub(module.bias)]);
        }
    }
    writer.append(writer.record(kind::STACK, 0, &fields));
    id
}

fn module_id(writer: &Writer, module: &Module, found_module: impl Fn(&Module)) -> u64 {
    if let Some(id) = MODULES.lock().iter().position(|known| known == module) {
        return id as u64;
    }
    // This comes first, so that no other thread takes the module for known too early.
    found_module(module);
    let mut modules = MODULES.lock();
    let id = modules.len() as u64;
    let mut record = writer.record(kind::MODULE, 0, &[id]);
    record.blob(0, module.path().as_os_str().as_bytes());
    writer.append(record);
    modules.push(module.clone());
    id
}
