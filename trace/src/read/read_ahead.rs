//! Runs a reader on a thread of its own, so that parsing overlaps with the analysis.

use std::sync::mpsc;
use std::{mem, panic, thread};

use super::record::{Argument, Record};
use super::{Error, Reader};
use crate::api::Status;
use crate::call::{Arena, Span, Stored};
use crate::device::DeviceKind;
use crate::{Call, Details, DeviceTimes, Execution, Outcome, Place};

/// A batch is sent once it has this many calls, or this many bytes of arguments.
const BATCH_CALLS: usize = 2048;
const BATCH_BYTES: usize = 1 << 20;
/// How many batches may wait for the analysis.
const BACKLOG: usize = 8;

/// Hands `sink` every record of `reader`, on the calling thread.
pub(super) fn replay(
    reader: &dyn Reader,
    outcome: &mut Outcome,
    mut sink: impl FnMut(&Call),
) -> Result<(), Error> {
    let (sender, batches) = mpsc::sync_channel(BACKLOG);
    let read = move || {
        let mut batch = Batch::new();
        // Sending fails only if the sink has panicked, and the scope passes that panic on.
        reader.read(outcome, &mut |record| {
            batch.push(record);
            if batch.calls.len() == BATCH_CALLS || batch.arena.bytes() >= BATCH_BYTES {
                _ = sender.send(mem::replace(&mut batch, Batch::new()));
            }
        })?;
        _ = sender.send(batch);
        Ok(())
    };
    thread::scope(|scope| {
        let reading = thread::Builder::new().spawn_scoped(scope, read)?;
        for batch in batches {
            batch.calls.iter().for_each(|call| sink(&batch.view(call)));
        }
        reading.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Consecutive calls, packed into a few arrays that the other thread reads front to back.
struct Batch {
    calls: Vec<PackedCall>,
    executions: Vec<PackedExecution>,
    details: Vec<Details>,
    arena: Arena,
}

struct PackedCall {
    place: Place,
    end: u64,
    status: Status,
    result: u64,
    repeats: u32,
    returned: bool,
    map_device: DeviceKind,
    own_name: Span,
    values: Span,
    /// Indices into the batch's arrays.
    execution: Option<u16>,
    details: Option<u16>,
}

struct PackedExecution {
    times: Option<DeviceTimes>,
    queue_number: u32,
    context_number: u32,
    device: Span,
    kernel: Span,
    bytes: Option<u64>,
}

impl Batch {
    fn new() -> Self {
        let values = Vec::with_capacity(8 * BATCH_CALLS);
        Self {
            calls: Vec::with_capacity(BATCH_CALLS),
            executions: Vec::new(),
            details: Vec::new(),
            arena: Arena { values, ..Arena::default() },
        }
    }

    fn push(&mut self, record: &Record) {
        let Record { ref invocation, at, stack, returned, .. } = *record;
        let arena = &mut self.arena;
        let first_value = arena.values.len();
        for argument in &invocation.arguments {
            let value = match argument {
                Argument::Unknown => Stored::Unknown,
                Argument::Null => Stored::Null,
                Argument::Number(number) => Stored::Number(*number),
                Argument::List(numbers) => Stored::List(arena.add_numbers(numbers)),
                Argument::Text(text) => Stored::Text(arena.add_text(text)),
            };
            arena.values.push(value);
        }
        let execution = record.execution.as_ref().map(|execution| {
            self.executions.push(PackedExecution {
                times: execution.times,
                queue_number: execution.queue_number,
                context_number: execution.context_number,
                device: arena.add_text(&execution.device),
                kernel: arena.add_text(&execution.kernel),
                bytes: execution.bytes,
            });
            self.executions.len() as u16 - 1
        });
        let details = record.details.as_deref().map(|details| {
            self.details.push(details.clone());
            self.details.len() as u16 - 1
        });
        let (thread, index, line, api) = (at.thread, at.index, at.line, invocation.api);
        self.calls.push(PackedCall {
            place: Place { time: at.start, thread, index, line, stack, api },
            end: at.end,
            status: invocation.status,
            result: invocation.result,
            repeats: invocation.repeats,
            returned,
            map_device: invocation.map_device,
            own_name: arena.add_text(&invocation.own_name),
            values: Span::between(first_value, arena.values.len()),
            execution,
            details,
        });
    }

    fn view(&self, call: &PackedCall) -> Call<'_> {
        let execution = call.execution.map(|index| &self.executions[usize::from(index)]);
        Call {
            place: call.place,
            end: call.end,
            status: call.status,
            result: call.result,
            repeats: call.repeats,
            returned: call.returned,
            map_device: call.map_device,
            execution: execution.map(|execution| Execution {
                times: execution.times,
                queue_number: execution.queue_number,
                context_number: execution.context_number,
                device: execution.device.of(&self.arena.text),
                kernel: execution.kernel.of(&self.arena.text),
                bytes: execution.bytes,
            }),
            details: call.details.map(|index| &self.details[usize::from(index)]),
            own_name: call.own_name,
            values: call.values.of(&self.arena.values),
            arena: &self.arena,
        }
    }
}
