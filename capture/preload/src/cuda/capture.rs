//! Tells the calls that a stream only captures into a graph. Those do not run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::driver;
use super::incoming::{Incoming, Shown};
use super::table::{Api, Arg, LEGACY_STREAM};
use crate::os::containers::{Map, PerProcess};

static HAS_CAPTURED: AtomicBool = AtomicBool::new(false);
/// Those whose latest record was captured. A stream that waits for one joins the capture.
static CAPTURED_EVENTS: PerProcess<Mutex<Map<()>>> = PerProcess::new();

pub fn begin(incoming: &Incoming) -> u64 {
    HAS_CAPTURED.store(true, Relaxed);
    incoming.pass_on(|_| {})
}

/// Comes before a command. It is [`Shown::Always`] only if the command will run.
#[inline]
pub fn shown(incoming: &Incoming, stream: u64) -> Shown {
    match incoming.shown() {
        Shown::Always if HAS_CAPTURED.load(Relaxed) && is_captured(incoming, stream) => {
            Shown::IfFailed
        }
        shown => shown,
    }
}

fn is_captured(incoming: &Incoming, stream: u64) -> bool {
    let is_capturing = stream != LEGACY_STREAM && driver::is_capturing(stream);
    let event = incoming.get(Arg::Event);
    match incoming.target.function.api {
        Api::CuEventRecord if is_capturing => _ = CAPTURED_EVENTS.lock().insert(event, ()),
        Api::CuEventRecord => forget_event(event),
        Api::CuStreamWaitEvent => {
            return is_capturing || CAPTURED_EVENTS.lock().contains_key(&event);
        }
        _ => {}
    }
    is_capturing
}

pub fn forget_event(event: u64) {
    if HAS_CAPTURED.load(Relaxed) {
        CAPTURED_EVENTS.lock().remove(&event);
    }
}
