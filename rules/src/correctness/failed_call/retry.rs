//! Programs try a call to see whether it works. Such a probe is no fault if a retry succeeds.

use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg};
use trace_lint_trace::family::Failure;
use trace_lint_trace::model::{Model, Object};
use trace_lint_trace::operation::{Description, Operation, Work};

/// The later success that would show a failure to have been a probe.
#[derive(Clone, Copy)]
pub(super) enum Retry {
    /// The same call on the same kernel, if any, with a size below this.
    Smaller {
        kernel: Option<u64>,
        size: u64,
    },
    /// The same call with other properties or another format.
    Again,
    /// A build of this program with other options.
    Rebuild(u64),
    SourceBuild,
}

/// What a retry would make smaller. The driver's own choice of work-group counts as the least.
fn size(operation: &Operation) -> u64 {
    match operation {
        Operation::Create(creation) => match creation.description {
            Description::Memory(memory) | Description::QueuedMemory(memory, _) => {
                memory.size.unwrap_or(u64::MAX)
            }
            _ => 0,
        },
        Operation::Enqueue(enqueue) => match enqueue.work {
            Work::Launch { grid, .. } => grid.group_size().unwrap_or(0),
            _ => 0,
        },
        _ => 0,
    }
}

fn is_from_source(program: Option<&Object>) -> Option<bool> {
    Some(program?.program()?.is_from_source)
}

impl Retry {
    /// With the function whose success settles it, or `None` for any build.
    pub fn of(model: &Model, call: &Call, failure: Failure) -> Option<(Self, Option<Api>)> {
        let (operation, same_call) = (call.operation(), Some(call.api()));
        Some(match (failure, &operation) {
            (_, Operation::Build(build)) if build.is_complete => {
                match is_from_source(model.argument(call, Arg::Program)) {
                    Some(false) => (Self::SourceBuild, None),
                    _ => (Self::Rebuild(call.handle(Arg::Program)?), None),
                }
            }
            (Failure::BadBinary, _) => (Self::SourceBuild, None),
            (Failure::Unsupported, Operation::Create(_)) => (Self::Again, same_call),
            (Failure::TooLarge, _) => (
                Self::Smaller { kernel: call.handle(Arg::Kernel), size: size(&operation) },
                same_call,
            ),
            _ => return None,
        })
    }

    /// Whether `success` is the retry; `None` if a later call may still be.
    pub fn is_met_by(self, model: &Model, success: &Call) -> Option<bool> {
        match self {
            Self::Smaller { kernel, size: failed } => {
                Some(kernel == success.handle(Arg::Kernel) && size(&success.operation()) < failed)
            }
            Self::Again => Some(true),
            Self::Rebuild(program) => Some(success.handle(Arg::Program) == Some(program)),
            Self::SourceBuild => is_from_source(model.argument(success, Arg::Program))
                .filter(|&from_source| from_source),
        }
    }
}
