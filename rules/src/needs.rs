//! The data that a rule cannot do without.

use trace_lint_trace::api::{Api, Effect, ObjectKind};
use trace_lint_trace::{Format, TraceInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// An undamaged trace that reaches the program's normal end.
    WholeRun,
    /// Every command, wait and flush.
    Ordering,
    /// Every kernel argument, and every creation of a memory object.
    Arguments,
    /// These calls.
    Calls(&'static [Api]),
    /// The rule runs without it, but not for that device.
    DeviceKind,
    HostTimes,
    DeviceTimes,
    QueryResults,
    BuildOptions,
    DataHashes,
    Qualifiers,
    Callbacks,
}

const RECORD: &str = "record the program with `trace-lint run`";

impl Need {
    /// For the rule reference.
    pub fn describe(self) -> String {
        match self {
            Self::WholeRun => "a whole run",
            Self::Ordering => "every command and wait",
            Self::Arguments => "kernel arguments",
            Self::Calls(apis) => {
                return apis.iter().map(|api| api.name()).collect::<Vec<_>>().join(", ");
            }
            Self::DeviceKind => "the device's kind",
            Self::HostTimes => "host times",
            Self::DeviceTimes => "device times",
            Self::QueryResults => "query results",
            Self::BuildOptions => "build options",
            Self::DataHashes => "hashes of transferred data",
            Self::Qualifiers => "argument qualifiers",
            Self::Callbacks => "callback entry and exit",
        }
        .to_owned()
    }

    /// What is missing and what would supply it, where that is known before the replay.
    pub(crate) fn lacking_in(self, info: &TraceInfo) -> Option<String> {
        let coverage = &info.coverage;
        let filtered = |matters: &dyn Fn(Api) -> bool| {
            let api = coverage.filtered.iter().find(|api| matters(**api))?;
            Some(format!("{} was filtered out; trace again without the filter", api.name()))
        };
        let has = match self {
            Self::Ordering => return filtered(&orders_commands),
            Self::Arguments => return filtered(&binds_memory),
            Self::Calls(apis) => return filtered(&|api| apis.contains(&api)),
            Self::WholeRun | Self::DeviceKind => true,
            Self::HostTimes => coverage.host_times,
            Self::DeviceTimes => coverage.device_times,
            Self::QueryResults => coverage.query_results,
            Self::BuildOptions => coverage.build_options,
            Self::DataHashes if info.format == Format::Recorded && !coverage.data_hashes => {
                return Some("the trace has no hashes; record it without --no-hashes".to_owned());
            }
            Self::DataHashes => coverage.data_hashes,
            Self::Qualifiers => info.format == Format::Recorded,
            Self::Callbacks => coverage.callbacks,
        };
        (!has).then(|| format!("the trace has no {}; {RECORD}", self.describe()))
    }
}

fn orders_commands(api: Api) -> bool {
    use Api::*;
    matches!(
        api.effect(),
        Effect::Enqueue(_) | Effect::Create(ObjectKind::Queue | ObjectKind::Event)
    ) || matches!(
        api,
        Finish | Flush | WaitForEvents | GetEventInfo | SetEventCallback | SetUserEventStatus
    )
}

fn binds_memory(api: Api) -> bool {
    matches!(api.effect(), Effect::Create(ObjectKind::Memory | ObjectKind::Svm))
        || matches!(api, Api::SetKernelArg | Api::SetKernelArgSVMPointer | Api::SetKernelExecInfo)
}
