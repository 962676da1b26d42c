//! What CUPTI's callback tells of a call while it runs.

use std::cell::Cell;

/// Of `CUpti_CallbackDomain`.
pub const DRIVER_API: u32 = 1;
pub const RUNTIME_API: u32 = 2;
/// The ids of `cudaLaunchKernel`, and of its per-thread variant.
pub const RUNTIME_LAUNCHES: [u32; 2] = [211, 214];

/// The start of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    is_exit: u32,
    function_name: u64,
    arguments: u64,
    result: *const u32,
    symbol: u64,
    context: u64,
    context_id: u32,
    correlation_data: u64,
    correlation: u32,
}

/// A call of `cudaLaunchKernel` that has failed without a call of the driver's.
pub struct Refusal {
    pub status: u32,
    pub is_per_thread: bool,
    pub context: u64,
    /// The addresses of the kernel's symbol, and of a structure of the call's arguments.
    pub symbol: u64,
    pub arguments: u64,
}

thread_local! {
    static CORRELATION: Cell<u32> = const { Cell::new(0) };
    static HAS_REACHED_DRIVER: Cell<bool> = const { Cell::new(false) };
}

/// The id of the command that this thread has just given to the driver, or 0.
#[inline]
pub fn take_correlation() -> u32 {
    CORRELATION.take()
}

/// # Safety
/// The arguments must be those that CUPTI has passed to the running callback.
#[inline]
pub unsafe fn on_call(domain: u32, id: u32, data: u64) -> Option<Refusal> {
    // SAFETY: only callbacks of the two APIs are enabled, and those get this structure.
    let &CallbackData { is_exit, arguments, result, symbol, context, correlation, .. } =
        unsafe { &*(data as *const CallbackData) };
    let has_reached_driver = HAS_REACHED_DRIVER.replace(domain == DRIVER_API);
    if domain == DRIVER_API {
        CORRELATION.set(correlation);
        return None;
    }
    // SAFETY: at the exit, it points to the call's result.
    let status = (is_exit != 0 && !has_reached_driver).then(|| unsafe { *result })?;
    let is_per_thread = id == RUNTIME_LAUNCHES[1];
    (status != 0).then_some(Refusal { status, is_per_thread, context, symbol, arguments })
}
