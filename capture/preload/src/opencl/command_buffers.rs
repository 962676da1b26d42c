//! Reads the calls that add a command to a command buffer, whose signatures differ between drivers.
//!
//! Version 0.9.5 of `cl_khr_command_buffer` gave each of them a third argument, `properties`, which
//! only `clCommandNDRangeKernelKHR` had before. The table has the newer signatures.

use std::sync::Mutex;

use super::arguments::Call;
use super::table::{Api, Arg, cl};
use crate::os::containers::{Map, PerProcess};
use crate::os::memory;

const EXTENSION: &[u8] = b"cl_khr_command_buffer\0";
/// 0.9.5 as a `cl_version`.
const FIRST_WITH_PROPERTIES: u32 = 9 << 12 | 5;
const PROPERTIES_POSITION: usize = 2;
/// The size of a `cl_name_version`: the version, then 64 bytes for the name.
const NAME_VERSION_SIZE: usize = 68;

/// The version of the extension that each command buffer's device reports.
static VERSIONS: PerProcess<Mutex<Map<u32>>> = PerProcess::new();

/// Follows a successful `clCreateCommandBufferKHR`.
pub fn note_creation(call: &Call, command_buffer: u64) {
    match version(call) {
        Some(version) => VERSIONS.lock().insert(command_buffer, version),
        None => VERSIONS.lock().remove(&command_buffer),
    };
}

/// The call with its arguments where the table has them. `None` if their places are in doubt.
pub fn normalize(given: &Call) -> Option<Call> {
    let mut call = given.clone();
    if call.api() != Api::CommandNDRangeKernelKHR {
        let version = VERSIONS.lock().get(&call.get(Arg::CommandBuffer)).copied()?;
        if version < FIRST_WITH_PROPERTIES {
            call.values[PROPERTIES_POSITION..].rotate_right(1);
            call.set(Arg::Properties, 0);
        }
        // A driver or a program's header may not have the signature that the version promises.
        // These commands have no properties and cannot be mutable, which gives that away.
        let properties = call.get(Arg::Properties);
        let has_none = properties == 0 || memory::word(properties) == Some(0);
        (has_none && call.get(Arg::MutableOut) == 0).then_some(())?;
    }
    call.clear_unused_bits();
    let has_list = call.get(Arg::SyncPoints) != 0;
    (has_list == (call.get(Arg::SyncPointCount) != 0)).then_some(call)
}

fn version(creation: &Call) -> Option<u32> {
    let (driver, queue) = (creation.driver, creation.list(Arg::Queues, Arg::Count).next()?);
    let device = driver.value(Api::GetCommandQueueInfo, &[queue, cl::CL_QUEUE_DEVICE])?;
    let question = [device, cl::CL_DEVICE_EXTENSIONS_WITH_VERSION];
    let extensions = driver.bytes(Api::GetDeviceInfo, &question)?;
    extensions.chunks_exact(NAME_VERSION_SIZE).find_map(|extension| {
        let (version, name) = extension.split_first_chunk()?;
        name.starts_with(EXTENSION).then(|| u32::from_ne_bytes(*version))
    })
}
