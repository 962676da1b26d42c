//! CUDA: its driver API, its runtime API, and the handles of its libraries.

mod causes;
mod commands;
mod failures;
mod profiled;
mod vocabulary;

pub(super) use causes::explain;
pub(super) use failures::{failure, is_error, runtime_status_name};
pub(super) use vocabulary::{RUNTIME as RUNTIME_VOCABULARY, vocabulary};

use crate::Call;
use crate::api::constants::*;
use crate::api::{Api, Arg, Effect, ObjectKind};
use crate::operation::{
    Answer, Creation, Description, MemoryProperties, NewMemory, Operation, Placement, ReleaseWait,
    Shape, Stream, Target,
};

// The numbers follow those of HSA's resources.
pub const BLAS: ObjectKind = ObjectKind::Resource(32);
pub const BLAS_LT: ObjectKind = ObjectKind::Resource(33);
pub const DNN: ObjectKind = ObjectKind::Resource(34);
pub const SOLVER: ObjectKind = ObjectKind::Resource(35);
pub const SPARSE: ObjectKind = ObjectKind::Resource(36);
pub const FFT_PLAN: ObjectKind = ObjectKind::Resource(37);
pub const ARRAY: ObjectKind = ObjectKind::Resource(38);

/// `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`. The recorder writes one of them for stream 0.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;
/// `CU_STREAM_NON_BLOCKING`.
pub(crate) const NON_BLOCKING: u64 = 1;
/// `CU_EVENT_INTERPROCESS`.
const INTERPROCESS: u64 = 4;

pub(super) fn noun(kind: ObjectKind) -> &'static str {
    match kind {
        BLAS => "cuBLAS handle",
        BLAS_LT => "cuBLASLt handle",
        DNN => "cuDNN handle",
        SOLVER => "cuSOLVER handle",
        SPARSE => "cuSPARSE handle",
        ARRAY => "CUDA array",
        _ => "cuFFT plan",
    }
}

fn is_runtime(api: Api) -> bool {
    api.name().starts_with("cuda")
}

pub(super) fn lower<'a>(call: &Call<'a>) -> Operation<'a> {
    if let Some(operation) = profiled::lower(call) {
        return operation;
    }
    let number = |arg| call.number(arg).unwrap_or(0);
    let (api, context) = (call.api(), number(Arg::Context));
    match api.effect() {
        Effect::Create(kind) => Operation::Create(creation(kind, call)),
        Effect::Release(kind) => release(kind, call),
        Effect::Enqueue(kind) => Operation::Enqueue(commands::enqueue(kind, call)),
        Effect::Record(kind) => {
            Operation::Record { graph: number(Arg::Graph), work: commands::work(kind, call) }
        }
        Effect::Wait if api.has(Arg::Stream) => Operation::WaitForQueue(stream(call)),
        Effect::Wait if api.has(Arg::Event) => Operation::WaitForEvents(call.list(Arg::Event)),
        Effect::Wait => Operation::WaitForContext { context },
        Effect::Poll if api.has(Arg::Stream) => {
            Operation::PollQueue { queue: stream(call), answer: answer(call, Answer::Complete) }
        }
        Effect::Poll => {
            Operation::Poll { event: number(Arg::Event), answer: answer(call, Answer::Complete) }
        }
        Effect::QueryTimes => {
            Operation::Poll { event: number(Arg::Event), answer: answer(call, Answer::Times) }
        }
        _ if api.has(Arg::Graph) => Operation::ClearGraph { graph: number(Arg::Graph) },
        _ if api.has(Arg::Context) => Operation::Reset { context },
        _ if api == Api::CudaOther => Operation::Unknown,
        _ => Operation::Nothing,
    }
}

fn answer(call: &Call, if_ready: Answer) -> Answer {
    if call.status.0 == CUDA_ERROR_NOT_READY { Answer::Running } else { if_ready }
}

fn stream<'a>(call: &Call) -> Target<'a> {
    let stream = match call.number(Arg::Stream).unwrap_or(0) {
        0 | LEGACY_STREAM => Stream::Legacy,
        PER_THREAD_STREAM => Stream::PerThread,
        handle => Stream::Created(handle),
    };
    Target::Stream { context: call.number(Arg::Context).unwrap_or(0), stream }
}

fn creation<'a>(kind: ObjectKind, call: &Call<'a>) -> Creation<'a> {
    let (api, flags) = (call.api(), call.number(Arg::CudaFlags).unwrap_or(0));
    let is_primary = api == Api::CuDevicePrimaryCtxRetain;
    let is_before_window = call.details.is_some_and(|details| details.is_before_window);
    let description = match kind {
        ObjectKind::Context if is_primary => {
            Description::PrimaryContext { device: call.number(Arg::Device).unwrap_or(0) }
        }
        ObjectKind::Context => Description::Context {
            devices: call.list(Arg::Device).unwrap_or_default(),
            has_user_sync: false,
        },
        ObjectKind::Queue => Description::Stream { is_blocking: flags & NON_BLOCKING == 0 },
        // Another process can record it.
        ObjectKind::Event if flags & INTERPROCESS != 0 => Description::Plain,
        ObjectKind::Event => Description::RecordableEvent,
        // What came before the window has finished, as far as the trace can tell.
        ObjectKind::Allocation if api.has(Arg::Stream) && !is_before_window => {
            Description::QueuedMemory(allocation(call), stream(call))
        }
        ObjectKind::Allocation => Description::Memory(allocation(call)),
        ObjectKind::Graph => Description::Graph { queue: None, can_overlap: true },
        ObjectKind::Program => Description::Program { is_from_source: false },
        ARRAY => Description::Plain,
        _ => Description::LibraryHandle,
    };
    Creation {
        kind,
        handles: call.list(Arg::Created).map(Into::into),
        context: call.handle(Arg::Context),
        may_return_existing: is_primary,
        description,
    }
}

fn allocation(call: &Call) -> NewMemory {
    let (api, location) = (call.api(), call.number(Arg::Location).unwrap_or(0));
    let is_registered = matches!(api, Api::CudaHostRegister | Api::CuMemHostRegister);
    let properties = MemoryProperties {
        placement: match location {
            LOCATION_PINNED => Placement::Pinned,
            LOCATION_MANAGED => Placement::Managed,
            _ => Placement::Device,
        },
        is_host_visible: location != LOCATION_DEVICE,
        // Neighbouring mappings form one range, which a kernel can cross, and registered memory
        // was the program's before.
        is_external: api == Api::CuMemMap || is_registered,
        is_queued: api.has(Arg::Stream),
        flags: call.number(Arg::CudaFlags).unwrap_or(0),
        ..MemoryProperties::default()
    };
    let (size, address) = (call.number(Arg::Size), call.number(Arg::Created).unwrap_or(0));
    NewMemory { shape: Shape::Allocation, size, parent: None, address, properties }
}

fn release<'a>(kind: ObjectKind, call: &Call) -> Operation<'a> {
    let object = call.api().signature().args.last().and_then(|&arg| call.handle(arg));
    let waits = match kind {
        ObjectKind::Queue | ObjectKind::Event | ObjectKind::Graph => ReleaseWait::Nothing,
        _ => ReleaseWait::Everything,
    };
    // Freeing a null pointer is allowed, and is the usual way to start the runtime.
    if object.is_none() && kind == ObjectKind::Allocation {
        return Operation::Nothing;
    }
    Operation::Release { object: (kind, object.unwrap_or(0)), waits }
}

pub(super) fn can_block(call: &Call) -> bool {
    match call.operation() {
        Operation::Enqueue(enqueue) => enqueue.blocks || enqueue.staging.is_some(),
        Operation::Release { waits, .. } => waits != ReleaseWait::Nothing,
        _ => call.api().effect() == Effect::Wait,
    }
}

pub(super) fn releaser(creator: Api) -> Option<Api> {
    use Api::*;
    Some(match creator {
        CudaMallocHost | CudaHostAlloc => CudaFreeHost,
        CudaHostRegister => CudaHostUnregister,
        CudaMallocAsync => CudaFreeAsync,
        CuMemAlloc | CuMemAllocPitch | CuMemAllocManaged => CuMemFree,
        CuMemAllocHost | CuMemHostAlloc => CuMemFreeHost,
        CuMemHostRegister => CuMemHostUnregister,
        CuMemAllocAsync => CuMemFreeAsync,
        CuMemMap => CuMemUnmap,
        CuArrayCreate => CuArrayDestroy,
        CuStreamCreate => CuStreamDestroy,
        CuEventCreate => CuEventDestroy,
        CuGraphInstantiate => CuGraphExecDestroy,
        CuLibraryLoadData => CuLibraryUnload,
        // The table has the runtime's function first.
        _ => return None,
    })
}
