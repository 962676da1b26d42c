//! The data that a rule cannot do without.

use trace_lint_trace::TraceInfo;
use trace_lint_trace::api::{CommandKind, Effect, ObjectKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// An undamaged trace that reaches the program's normal end.
    WholeRun,
    /// Every command, wait and flush.
    Ordering,
    /// Every kernel argument, and every creation of a memory object.
    Arguments,
    /// The handles and addresses that calls are given.
    Handles,
    Results,
    /// Whether the program exited or was killed.
    Ending,
    /// Whether the host memory of each transfer is pinned.
    Pinning,
    /// A queue's release flushes it.
    QueueReleases,
    Unmaps,
    UserEvents,
    /// The rule runs without it, but not for that device.
    DeviceKind,
    HostTimes,
    DeviceTimes,
    QueryResults,
    BuildOptions,
    DataHashes,
    Qualifiers,
    Callbacks,
    HostMemory,
    /// Without it, the rule is listed as skipped only if it was selected.
    Sanitizer,
}

impl Need {
    /// For the rule reference.
    pub fn describe(self) -> &'static str {
        match self {
            Self::WholeRun => "a whole run",
            Self::Ordering => "every command and wait",
            Self::Arguments => "kernel arguments",
            Self::Handles => "handles and addresses",
            Self::Results => "results of calls",
            Self::Ending => "record of the program's end",
            Self::Pinning => "record of which host memory is pinned",
            Self::QueueReleases => "every release of a queue",
            Self::Unmaps => "every unmap",
            Self::UserEvents => "the status of user events",
            Self::DeviceKind => "the device's kind",
            Self::HostTimes => "host times",
            Self::DeviceTimes => "device times",
            Self::QueryResults => "query results",
            Self::BuildOptions => "build options",
            Self::DataHashes => "hashes of transferred data",
            Self::Qualifiers => "argument qualifiers",
            Self::Callbacks => "callback entry and exit",
            Self::HostMemory => "observations of host memory",
            Self::Sanitizer => "`--sanitize`",
        }
    }

    /// What is missing and what would supply it, where that is known before the replay.
    pub(crate) fn lacking_in(self, info: &TraceInfo) -> Option<String> {
        let coverage = &info.coverage;
        if let Some(api) = coverage.filtered.iter().find(|api| self.takes(api.effect())) {
            return Some(format!(
                "{} was filtered out; trace again without the filter",
                api.name()
            ));
        }
        let has = match self {
            Self::Arguments | Self::Handles | Self::Ending => !info.is_profile(),
            Self::Results => info.shows_results(),
            Self::Pinning => !coverage.hides_pinning,
            Self::HostTimes => coverage.host_times,
            Self::DeviceTimes if info.no_cupti.is_some() && !coverage.device_times => {
                return Some(
                    "the trace has no device times, since CUPTI was not available".to_owned(),
                );
            }
            Self::DeviceTimes => coverage.device_times,
            Self::QueryResults => coverage.query_results,
            Self::BuildOptions => coverage.build_options,
            Self::DataHashes if info.shows_every_call() && !coverage.data_hashes => {
                return Some("the trace has no hashes; record it without --no-hashes".to_owned());
            }
            Self::DataHashes => coverage.data_hashes,
            Self::Qualifiers => info.shows_qualifiers(),
            Self::Callbacks => coverage.callbacks,
            Self::HostMemory => coverage.host_memory,
            Self::Sanitizer if !info.is_sanitized => {
                return Some("record the program with `trace-lint run --sanitize`".to_owned());
            }
            _ => true,
        };
        let data = self.describe();
        (!has).then(|| format!("the trace has no {data}; record the program with `trace-lint run`"))
    }

    /// Whether it takes every call with this effect.
    fn takes(self, effect: Effect) -> bool {
        use Effect::*;
        match self {
            Self::Ordering => matches!(
                effect,
                Enqueue(_)
                    | Create(ObjectKind::Queue | ObjectKind::Event)
                    | Wait
                    | Flush
                    | Poll
                    | SetCallback
                    | SetUserEvent
            ),
            Self::Arguments => {
                matches!(effect, SetArgument | Create(ObjectKind::Memory | ObjectKind::Allocation))
            }
            Self::QueueReleases => effect == Release(ObjectKind::Queue),
            Self::Unmaps => effect == Enqueue(CommandKind::Unmap),
            Self::UserEvents => effect == SetUserEvent,
            _ => false,
        }
    }
}
