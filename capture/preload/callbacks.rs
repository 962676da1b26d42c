//! Logs when the driver enters and leaves the program's callbacks.

use crate::arguments::Call;
use crate::driver::{self, MAX_ARGUMENTS};
use crate::link::{self, Target};
use crate::process::{self, Place, Thread};
use crate::table::{Api, Arg};
use crate::wire::kind;
use crate::{sys, transfers};

/// What the driver gets as user data.
#[derive(Clone, Copy)]
struct Registration {
    api: Api,
    function: usize,
    user_data: u64,
}

#[inline]
pub fn wrap(call: &mut Call) {
    let (api, function) = (call.api(), call.get(Arg::Callback) as usize);
    if function == 0 {
        return;
    }
    let trampoline = match api {
        Api::EnqueueNativeKernel => {
            let thunk = link::bind(Target::NativeKernel, function, call.driver);
            return call.set(Arg::Callback, thunk as u64);
        }
        Api::SetEventCallback => trampoline::<2>,
        Api::CreateContext | Api::CreateContextFromType => trampoline::<3>,
        Api::EnqueueSVMFree | Api::EnqueueSVMFreeAMD => trampoline::<3>,
        _ => trampoline::<1>,
    };
    let registration = Registration { api, function, user_data: call.get(Arg::UserData) };
    call.set(Arg::Callback, trampoline as usize as u64);
    call.set(Arg::UserData, Box::into_raw(Box::new(registration)) as u64);
}

/// Every callback has at most four integer arguments, with its user data at `USER_DATA`.
unsafe extern "C-unwind" fn trampoline<const USER_DATA: usize>(a: u64, b: u64, c: u64, d: u64) {
    let mut arguments = [0; MAX_ARGUMENTS];
    arguments[..4].copy_from_slice(&[a, b, c, d]);
    let registration = arguments[USER_DATA] as *mut Registration;
    // SAFETY: the driver hands back what `wrap` gave it.
    let Registration { api, function, user_data } = unsafe { *registration };
    arguments[USER_DATA] = user_data;
    let (handle, status) = match api {
        // The driver complains of a query of ours, which the program never made.
        Api::CreateContext | Api::CreateContextFromType if process::place() == Place::Recorder => {
            return;
        }
        Api::CreateContext | Api::CreateContextFromType => (0, 0),
        Api::SetEventCallback => (a, b),
        _ => (a, 0),
    };
    // These are the ones that come in numbers, and that drivers call exactly once.
    if matches!(api, Api::SetEventCallback | Api::SetMemObjectDestructorCallback) {
        // SAFETY: leaked by `wrap`, and not used again.
        drop(unsafe { Box::from_raw(registration) });
    }
    run(api, function, &arguments, [handle, status]);
}

pub fn run_native_kernel(function: usize, data: u64) -> u64 {
    let mut arguments = [0; MAX_ARGUMENTS];
    arguments[0] = data;
    run(Api::EnqueueNativeKernel, function, &arguments, [0, 0]);
    0
}

fn run(api: Api, function: usize, arguments: &[u64; MAX_ARGUMENTS], [handle, status]: [u64; 2]) {
    let _back = process::go(Place::Recorder);
    let thread = Thread::current();
    if let Some(thread) = thread {
        // The callback may conclude that a read has finished, and free its destination.
        transfers::give_up_reads(thread, |_| true);
        thread.callbacks.set(thread.callbacks.get() + 1);
        let fields = [sys::ticks(), handle, status];
        thread.append(thread.record(kind::CALLBACK_ENTER, api.on_wire(), &fields));
    }
    {
        let _back = process::go(Place::Program);
        // SAFETY: the program's callback, with the arguments that the driver meant for it.
        unsafe { driver::invoke(function, arguments) };
    }
    // Asked for again, because the callback may have forked.
    if let Some(thread) = Thread::current() {
        thread.append(thread.record(kind::CALLBACK_EXIT, 0, &[sys::ticks()]));
        thread.callbacks.set(thread.callbacks.get().saturating_sub(1));
    }
}
