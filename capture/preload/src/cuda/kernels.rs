//! Describes each kernel once, and finds the pointers among a launch's parameters.
//!
//! The driver tells the offset and size of each parameter, but no type. So all of 8 bytes are
//! logged, and trace-lint keeps those that the kernel's symbol shows to be pointers.

use std::sync::{Arc, Mutex};

use super::allocations::{Allocations, allocations};
use super::driver::{self, Query};
use super::incoming::Incoming;
use super::table::{Arg, Call, cu};
use crate::os::containers::{Cache, Map, PerProcess, key};
use crate::os::memory::{self, address_of};
use crate::process::Thread;
use crate::wire::cuda::{IN_ALLOCATION, kind};

/// The ids are no addresses, so that they equal no handle of another API.
const FIRST_ID: u64 = 0xCF_0000_0001;
/// Of `CUfunction_attribute`.
const MAX_THREADS_PER_BLOCK: u64 = 0;
/// A key in a launch's `extra`. Each is followed by its value, and 0 ends the list.
const BUFFER_POINTER: u64 = 1;
/// The parameters have at most this many bytes.
const MAX_PARAMETERS: u64 = 32 << 10;

static STATE: PerProcess<Mutex<State>> = PerProcess::new();

#[derive(Default)]
struct State {
    by_handle: Map<Arc<Kernel>>,
    /// By the hash of the handle and the description.
    ids: Cache<u64, { 1 << 17 }>,
    described: u64,
    /// By handle. Drivers before CUDA 12.3 do not tell them.
    symbols: Cache<Vec<u8>, { 1 << 17 }>,
}

struct Kernel {
    id: u64,
    /// Offset and size. Drivers before CUDA 12.4 do not tell them.
    parameters: Option<Vec<[u64; 2]>>,
}

/// A launch, or a node of a graph.
pub struct Launch {
    /// A `CUfunction` or a `CUkernel`.
    pub kernel: u64,
    /// The grid, the block and the bytes of shared memory.
    pub sizes: [u32; 7],
    pub parameters: u64,
    pub extra: u64,
}

/// Follows the end of a module or a context, after which a handle may mean another kernel.
pub fn forget_handles() {
    STATE.lock().by_handle.clear();
}

/// Takes a call that returns a kernel's handle.
pub fn look_up(incoming: &Incoming) -> u64 {
    incoming.pass_on(|_| {
        static HAS_NAMES: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        if *HAS_NAMES.get_or_init(|| driver::has(c"cuFuncGetName")) {
            return;
        }
        let symbols = &mut STATE.lock().symbols;
        let given = memory::text(incoming.get(Arg::Name)).map(<[u8]>::to_vec);
        let symbol = given.or_else(|| symbols.get(incoming.get(Arg::Kernel)).cloned());
        if let Some((handle, symbol)) = memory::word(incoming.get(Arg::Created)).zip(symbol) {
            symbols.insert(handle, symbol);
        }
    })
}

#[inline]
fn kernel(thread: &Thread, handle: u64) -> Option<Arc<Kernel>> {
    let known = STATE.lock().by_handle.get(&handle).cloned();
    known.or_else(|| (handle != 0).then(|| describe(thread, handle)))
}

#[cold]
fn describe(thread: &Thread, handle: u64) -> Arc<Kernel> {
    let named = Query::named;
    // SAFETY: the program is about to launch this handle. Each query refuses the other kind.
    let (is_function, symbol, limit) = unsafe {
        let limit =
            |out| [out, MAX_THREADS_PER_BLOCK, handle, driver::current_device().unwrap_or(0)];
        let of_function: Option<u32> = named(c"cuFuncGetAttribute").ask(limit);
        let name = named(if of_function.is_some() { c"cuFuncGetName" } else { c"cuKernelGetName" });
        let symbol = name.ask(|out| [out, handle]).and_then(memory::text);
        (
            of_function.is_some(),
            symbol,
            of_function.or_else(|| named(c"cuKernelGetAttribute").ask(limit)),
        )
    };
    let query = named(if is_function { c"cuFuncGetParamInfo" } else { c"cuKernelGetParamInfo" });
    let parameters = limit.and_then(|_| parameters(query, handle));

    let looked_up = STATE.lock().symbols.get(handle).cloned().unwrap_or_default();
    let symbol = symbol.unwrap_or(&looked_up);
    let id = id(thread, handle, symbol, limit, parameters.as_deref());
    let kernel = Arc::new(Kernel { id, parameters });
    STATE.lock().by_handle.extend(limit.map(|_| (handle, kernel.clone())));
    kernel
}

/// Logs the kernel, unless it has an id by now. `limit` is that of the threads in a block.
pub fn id(
    thread: &Thread,
    handle: u64,
    symbol: &[u8],
    limit: Option<u32>,
    parameters: Option<&[[u64; 2]]>,
) -> u64 {
    let State { ids, described, .. } = &mut *STATE.lock();
    *ids.entry(key((handle, symbol, limit, parameters))).or_insert_with(|| {
        let id = FIRST_ID + std::mem::replace(described, *described + 1);
        let mut record = thread.writer.record(kind::KERNEL, 0, &[id, limit.unwrap_or(0).into()]);
        record.blob(0, symbol);
        parameters.inspect(|all| record.word_blob(1, all.as_flattened()));
        thread.writer.append(record);
        id
    })
}

/// `sizes` are the grid, the block and the bytes of shared memory.
#[inline]
pub fn set_sizes(call: &mut Call, sizes: [u32; 7]) {
    let sizes = sizes.map(u64::from);
    call.set_words(Arg::Grid, &sizes[..3]);
    call.set_words(Arg::Block, &sizes[3..6]);
    call.set(Arg::SharedBytes, sizes[6]);
}

fn parameters(query: Query, handle: u64) -> Option<Vec<[u64; 2]>> {
    let mut all = Vec::new();
    for index in 0..MAX_PARAMETERS {
        let (mut offset, mut size) = (0u64, 0u64);
        // SAFETY: the driver has accepted the handle, and both answers are `size_t`s.
        match unsafe {
            query.status(&[handle, index, address_of(&mut offset), address_of(&mut size)])
        }? {
            cu::CUDA_SUCCESS => all.push([offset, size]),
            cu::CUDA_ERROR_INVALID_VALUE => return Some(all),
            _ => break,
        }
    }
    None
}

impl Launch {
    /// Reads sizes as `CUlaunchConfig` and `CUDA_KERNEL_NODE_PARAMS` have them.
    pub fn sizes_at(address: u64) -> [u32; 7] {
        std::array::from_fn(|index| memory::uint(address + 4 * index as u64).unwrap_or(0))
    }

    /// Fills in a call's arguments from its kernel on. Returns what [`Arg::Pointers`] has.
    #[inline]
    pub fn describe(&self, thread: &Thread, call: &mut Call) -> Vec<u64> {
        let kernel = kernel(thread, self.kernel);
        call.set(Arg::Kernel, kernel.as_ref().map_or(0, |kernel| kernel.id));
        set_sizes(call, self.sizes);
        if let Some(parameters) = kernel.as_ref().and_then(|kernel| kernel.parameters.as_ref())
            && let Some([words, embedded]) = self.pointers(parameters)
        {
            call.set_words(Arg::Pointers, &words);
            call.set_words(Arg::EmbeddedPointers, &embedded);
            return words;
        }
        Vec::new()
    }

    /// The pairs for the two arguments. `None` if the parameters cannot be read.
    #[inline]
    fn pointers(&self, parameters: &[[u64; 2]]) -> Option<[Vec<u64>; 2]> {
        let buffer = if self.parameters == 0 { self.buffer() } else { None };
        let (mut words, mut embedded) = (Vec::with_capacity(2 * parameters.len()), Vec::new());
        let mut allocations = allocations();
        for (index, &[offset, size]) in (0..).zip(parameters).filter(|(_, [_, size])| *size >= 8) {
            let address = match buffer {
                Some(buffer) => buffer.wrapping_add(offset),
                None => memory::word(self.parameters.wrapping_add(8 * index))?,
            };
            for (at, word) in
                (offset..).step_by(8).zip(memory::words(memory::bytes(address, size)?))
            {
                let expose =
                    if size == 8 { Allocations::expose } else { Allocations::expose_embedded };
                match (size, expose(&mut allocations, word)) {
                    (8, true) => words.extend([index | IN_ALLOCATION, word]),
                    (8, false) => words.extend([index, word]),
                    (_, true) => embedded.extend([at, word]),
                    (_, false) => {}
                }
            }
        }
        Some([words, embedded])
    }

    /// Where all parameters lie, if they are passed in `extra`.
    fn buffer(&self) -> Option<u64> {
        let keys = (self.extra..).step_by(16).map_while(|at| Some((at, memory::word(at)?)));
        let (at, _) =
            keys.take_while(|&(_, key)| key != 0).find(|&(_, key)| key == BUFFER_POINTER)?;
        memory::word(at + 8)
    }
}
