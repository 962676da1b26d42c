use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, Effect, ObjectKind};
use trace_lint_trace::model::{Name, Object, ObjectId};
use trace_lint_trace::{Call, StackId};

use super::survivors;
use crate::{Category, Context, Diagnostic, Group, Meta, Need, Rule, Severity, Threshold, words};

const REPEATS: Threshold = Threshold {
    name: "repeats",
    default: 10,
    meaning: "This many like objects from one place are a warning; for events, half as many",
};

pub static META: Meta = Meta {
    id: "leaked-object",
    category: Category::Lifetime,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::WholeRun],
    thresholds: &[REPEATS],
    summary: "At the end, an object has had more creations and retains than releases.",
    why: "Each holds memory in the driver, and often on the device, until the process ends. A leak \
          in a loop ends a long run with `CL_OUT_OF_HOST_MEMORY` or `CL_OUT_OF_RESOURCES`.",
    fix: "Release each object after its last use. Where an event is not needed, pass `NULL` for it.",
    silent_when: "The object is a root device, was created before the trace began, or was passed to \
                  an extension function; or its releases were filtered out. One-off objects that are \
                  kept until exit give a note, as do a call that fails more often than not, and a \
                  legacy trace that may lack its last calls.",
    basis: "OpenCL specification, the `clRelease` functions; the HSA runtime's destroy and free functions.",
};

/// Telling objects apart stops at this many likenesses.
const MAX_LIKENESSES: usize = 1024;

/// What objects have in common if one statement made them for one purpose, again and again. A
/// cache of programs or a model's layers differ in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    Kernel(Name),
    Program(u64),
    Size(u64),
    Any,
}

fn likeness(object: &Object) -> Option<Likeness> {
    match object.kind {
        ObjectKind::Kernel => object.kernel()?.name.map(Likeness::Kernel),
        ObjectKind::Program => object.program()?.hash.map(Likeness::Program),
        _ => Some(
            object.memory().and_then(|memory| memory.size).map_or(Likeness::Any, Likeness::Size),
        ),
    }
}

#[derive(Default)]
struct Leak {
    first: Option<ObjectId>,
    alike: FxHashMap<Likeness, u64>,
    bytes: u64,
    is_repeated: bool,
    /// One-off objects from a place that has no source line.
    is_anonymous: bool,
}

#[derive(Default)]
pub struct LeakedObject {
    /// How often the call at each site has failed.
    failures: FxHashMap<StackId, u64>,
}

fn help(object: &Object) -> String {
    let creator = object.created.api;
    let releases = || Api::ALL.iter().filter(|api| api.effect() == Effect::Release(object.kind));
    let release = match creator {
        Api::HsaAmdMemoryPoolAllocate => Some(&Api::HsaAmdMemoryPoolFree),
        Api::CreateSubDevices => Some(&Api::ReleaseDevice),
        _ => releases().next(),
    };
    let release = release.map_or("its release function", |api| api.name());
    match creator.effect() {
        Effect::Enqueue(_) => format!(
            "call `{release}` on each event once it is no longer needed, or pass `NULL` where it is not needed at all"
        ),
        _ => format!(
            "call `{release}` after the last use, once for the creation and once for each retain"
        ),
    }
}

impl Rule for LeakedObject {
    fn failed(&mut self, _: &mut Context, call: &Call) {
        if call.place.stack != StackId::NONE {
            *self.failures.entry(call.place.stack).or_default() += 1;
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        let model = cx.model;
        let may_lack_last_calls = model.may_lack_last_calls();
        let mut leaks = survivors(model, |leak: &mut Leak, object| {
            leak.first.get_or_insert(object.id);
            let owned = object
                .memory()
                .filter(|memory| memory.root == object.id)
                .and_then(|memory| memory.size);
            leak.bytes = leak.bytes.saturating_add(owned.unwrap_or(0));
            if let Some(likeness) = likeness(object).filter(|_| leak.alike.len() < MAX_LIKENESSES) {
                *leak.alike.entry(likeness).or_default() += 1;
            }
        });
        if let Some(api) = model
            .info()
            .coverage
            .filtered
            .iter()
            .find(|api| matches!(api.effect(), Effect::Retain(_) | Effect::Release(_)))
        {
            cx.skip(&format!(
                "{} was filtered out, so objects of that kind are not checked",
                api.name()
            ));
        }
        let mut findings: Vec<Group<Leak>> = Vec::new();
        for mut group in leaks.drain() {
            let is_event = group.data.first.and_then(|id| model.object(id)?.event()).is_some();
            let repeats = cx.threshold(&REPEATS) / if is_event { 2 } else { 1 };
            group.data.is_repeated = group.data.alike.values().any(|&alike| alike >= repeats)
                || (group.data.bytes > 0 && group.count >= repeats.saturating_mul(10));
            // A library's caches would give many notes that read alike and point nowhere.
            let frames =
                cx.outcome.map_or(&[][..], |outcome| outcome.frames(group.cause.place.stack));
            group.data.is_anonymous =
                !group.data.is_repeated && frames.iter().all(|frame| frame.file.is_empty());
            let is_twin = |other: &&mut Group<Leak>| {
                other.data.is_anonymous && other.cause.place.api == group.cause.place.api
            };
            match findings.iter_mut().find(is_twin).filter(|_| group.data.is_anonymous) {
                Some(twin) => {
                    twin.count += group.count;
                    twin.data.bytes = twin.data.bytes.saturating_add(group.data.bytes);
                }
                None => findings.push(group),
            }
        }
        for group in findings {
            let Some(object) = group.data.first.and_then(|id| model.object(id)) else { continue };
            let size = if group.data.bytes > 0 {
                format!(" ({})", words::bytes(group.data.bytes))
            } else {
                String::new()
            };
            let verb = if group.count == 1 { "is" } else { "are" };
            let message = format!(
                "{}{size} from `{}` {verb} never released",
                words::count(group.count, object.noun()),
                object.created.api.name()
            );
            let mut diagnostic = Diagnostic::new(message, help(object)).object(object);
            if object.counted() != object.created {
                diagnostic = diagnostic.related(
                    object.counted(),
                    format!(
                        "the last retain or release left {}",
                        words::count(object.references.into(), "reference")
                    ),
                );
            }
            if may_lack_last_calls {
                diagnostic = diagnostic.may_be_among_lost_calls("release");
            } else if self.failures.get(&group.cause.place.stack) > Some(&group.count) {
                diagnostic = diagnostic.severity(Severity::Note).note(
                    "this call fails more often than not, so the program may expect no object",
                );
            } else if !group.data.is_repeated {
                diagnostic = diagnostic
                    .severity(Severity::Note)
                    .note("this is harmless if the program means to keep it until it exits");
            }
            cx.report_group(group, diagnostic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    #[test]
    fn a_leak_in_a_loop_is_a_warning_with_the_exact_count() {
        let finding = fires(&META, "%bare\nrepeat 300\nEnqueueTask event=E$i !\nend");
        assert_eq!(
            finding.diagnostic.message,
            "300 events from `clEnqueueTask` are never released"
        );
        assert_eq!((finding.count, finding.severity), (300, Severity::Warning));
    }

    #[test]
    fn what_a_call_that_mostly_fails_lets_through_is_a_note() {
        for (failures, severity) in [(3, Severity::Warning), (30, Severity::Note)] {
            let script = format!(
                "%bare\nrepeat 20\nM$i = CreateBuffer stack=9 !\nend
                repeat {failures}\nCL_INVALID_VALUE = CreateBuffer stack=9\nend"
            );
            assert_eq!(fires(&META, &script).severity, severity);
        }
    }

    #[test]
    fn one_off_objects_are_a_note() {
        assert_eq!(fires(&META, "%bare\nA = CreateBuffer !").severity, Severity::Note);
        assert_eq!(
            fires(&META, "%bare\nrepeat 20\nP$i = CreateProgramWithSource hash=$i !\nend").severity,
            Severity::Note
        );
        assert_eq!(
            fires(&META, "%bare\nrepeat 20\nP$i = CreateProgramWithSource hash=1 !\nend").severity,
            Severity::Warning
        );
    }

    #[test]
    fn one_off_objects_without_source_lines_are_one_note() {
        assert_eq!(fires(&META, "%bare\nA = CreateBuffer !\nB = CreateBuffer").count, 2);
    }

    #[test]
    fn the_generation_that_leaks_is_blamed() {
        fires(
            &META,
            "%bare\nA = CreateBuffer\nReleaseMemObject\nA = CreateImage !\nRetainMemObject\nReleaseMemObject",
        );
    }

    #[test]
    fn a_legacy_trace_may_lack_its_last_releases() {
        let leak = "%bare\n%legacy\nC = CreateContext !\nrepeat 30\nA$i = CreateBuffer !\nend";
        assert_eq!(fires(&META, leak).severity, Severity::Note);
        assert_eq!(
            fires(&META, &format!("{}\nReleaseContext", leak.replacen(" !", "", 1))).severity,
            Severity::Warning
        );
    }

    #[test]
    fn each_guard_is_silent() {
        for script in [
            "RetainDevice",
            "RetainContext context=Foreign",
            "CL_INVALID_VALUE = CreateBuffer\nCL_INVALID_VALUE = EnqueueTask event=E",
            "%filter clReleaseMemObject\nA = CreateBuffer",
            "%cut\nA = CreateBuffer",
            "A = CreateBuffer\ndamage",
            "A = CreateBuffer\nVendorTakeOverINTEL",
        ] {
            silent(&META, &format!("%bare\n{script}"));
        }
    }
}
