//! Finds the stack frame that holds an address, and tells later whether it has returned.

use std::cell::OnceCell;
use std::ops::Range;

use crate::call::OpenCall;
use crate::os::memory;
use crate::stack::{self, Input};

thread_local! {
    static OWN_STACK: OnceCell<[u64; 2]> = const { OnceCell::new() };
}

/// A frame on a thread's own stack.
#[derive(PartialEq)]
pub struct Frame {
    /// Once the function has returned, the next call overwrites it.
    return_address: Input,
    /// Where the outermost frame of the stack ends.
    stack_end: u64,
}

/// The stack that the thread was given, as opposed to a coroutine's on the heap.
fn own_stack() -> Range<u64> {
    let ask = || {
        let (mut start, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: zero is valid for the attributes, which are destroyed only if they were filled.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        [start as u64, start as u64 + size as u64]
    };
    let [start, end] = OWN_STACK.with(|bounds| *bounds.get_or_init(ask));
    start..end
}

fn frames_of(call: &OpenCall) -> Option<Vec<stack::Frame>> {
    let caller = call.arrival.caller();
    own_stack().contains(&caller.stack_pointer).then_some(())?;
    call.thread.stacks.borrow_mut().all_frames(caller)
}

impl Frame {
    pub fn holding(address: u64, call: &OpenCall) -> Option<Self> {
        let is_above = address >= call.arrival.caller().stack_pointer;
        let frames = (is_above && own_stack().contains(&address)).then(|| frames_of(call))??;
        let return_address = frames.iter().find(|frame| address < frame.end)?.return_address;
        Some(Self { return_address, stack_end: frames.last()?.end })
    }

    /// Only the frame's own thread gets a yes.
    pub fn has_returned_before(&self, call: &OpenCall) -> bool {
        let Input { address, value } = self.return_address;
        // A coroutine's stack can be an array on the thread's own, above frames that are alive.
        let is_same_stack = || frames_of(call)?.last().map(|last| last.end == self.stack_end);
        own_stack().contains(&address)
            && (memory::word(address).is_some_and(|now| now != value)
                || call.arrival.caller().stack_pointer > address && is_same_stack() == Some(true))
    }

    /// Any thread can ask, also after the frame's own has ended.
    pub fn is_overwritten(&self) -> bool {
        let (Input { address, value }, mut now) = (self.return_address, [0; 8]);
        memory::gather([address], &mut now) && now != value.to_ne_bytes()
    }
}
