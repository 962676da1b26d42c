use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Effect, ObjectKind};
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Name, Object};
use trace_lint_trace::{Call, StackId};

use super::survivors;
use crate::{
    Brief, Category, Context, Diagnostic, Group, Meta, Need, Rule, Severity, Threshold, words,
};

const REPEATS: Threshold = Threshold {
    name: "repeats",
    default: 10,
    meaning: "This many like objects from one place are a warning; for events, half as many",
};

pub static META: Meta = Meta {
    id: "leaked-object",
    category: Category::Lifetime,
    severity: Severity::Warning,
    api_families: Family::ALL,
    needs: &[Need::WholeRun],
    thresholds: &[REPEATS],
    counts_faults: true,
    summary: "At the end, an object has had more creations and retains than releases.",
    why: "Each holds memory in the driver, and often on the device, until the process ends. A leak \
          in a loop ends a long run with `CL_OUT_OF_HOST_MEMORY` or `CL_OUT_OF_RESOURCES`.",
    fix: "Release each object after its last use. Where an event is not needed, pass `NULL` for \
          it.",
    silent_when: "The object is a root device, was created before the trace began, or was passed \
                  to an extension function; or its releases were filtered out. These give a note: \
                  one-off objects that are kept until exit; a cache or a pool, whose objects \
                  differ or stay in use; a call that fails more often than not; and a legacy trace \
                  that may lack its last calls.",
    basis: "OpenCL specification, the `clRelease` functions; the HSA runtime's destroy and free \
            functions.",
    ..Meta::DEFAULT
};

/// What objects have in common if one statement made them for one purpose, again and again. A
/// cache of programs or a model's layers differ in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    Kernel(Name, Option<u64>),
    Program(u64),
    Size(u64),
    Any,
}

fn likeness(object: &Object) -> Option<Likeness> {
    Some(match (object.kernel(), object.program(), object.memory().and_then(|it| it.size)) {
        (Some(kernel), ..) => Likeness::Kernel(kernel.name?, kernel.code.hash),
        (_, Some(program), _) => Likeness::Program(program.code.hash.or(program.hash)?),
        (.., size) => size.map_or(Likeness::Any, Likeness::Size),
    })
}

/// The time of the latest command that used it.
fn last_use(object: &Object) -> Option<u64> {
    let of_queue = || Some(object.queue()?.last_launch?.1.time);
    let of_kernel = || Some(object.kernel()?.last_launch?.1);
    object
        .memory()
        .and_then(|it| it.usage.last_use)
        .map(|it| it.1)
        .or_else(of_kernel)
        .or_else(of_queue)
}

fn bytes(objects: &[&Object]) -> u64 {
    let roots =
        objects.iter().filter_map(|it| it.memory()).filter(|memory| memory.parent.is_none());
    roots.filter_map(|memory| memory.size).fold(0, u64::saturating_add)
}

/// Whether they are left behind by a loop, so that a longer run would leave more.
fn is_leak_in_loop(group: &Group<Vec<&Object>>, repeats: u64) -> bool {
    let objects = &group.data;
    // A loop is done with each round's object, while a cache goes on using its old ones.
    let newest = objects.last().map(|object| object.created.time);
    if 2 * objects.iter().filter(|object| last_use(object) > newest).count() > objects.len() {
        return false;
    }
    let repeats = if objects[0].kind == ObjectKind::Event { repeats / 2 } else { repeats };
    let mut alike = FxHashMap::<_, u64>::default();
    for key in objects.iter().filter_map(|it| Some((it.created.stack, likeness(it)?))) {
        *alike.entry(key).or_default() += 1;
    }
    let most = group.callers.iter().map(|caller| caller.count).max().unwrap_or(0);
    alike.values().any(|&count| count >= repeats)
        || (bytes(objects) > 0 && most >= repeats.saturating_mul(10))
}

fn word(objects: &[&Object]) -> Diagnostic {
    let (first, creator) = (objects[0], objects[0].created.api);
    let size = Some(bytes(objects)).filter(|&bytes| bytes > 0);
    let size = size.map_or(String::new(), |bytes| format!(" ({})", words::bytes(bytes)));
    let what = words::count(objects.len() as u64, first.noun()) + &size;
    let verb = if objects.len() == 1 { "is" } else { "are" };
    let release = creator.releaser(first.kind).map_or("its release function", |api| api.name());
    let help = match creator.effect() {
        Effect::Enqueue(_) => format!(
            "call `{release}` on each event once it is no longer needed, or {} where it is not \
             needed at all",
            creator.vocabulary().omit_event
        ),
        _ => format!(
            "call `{release}` after the last use, once for the creation and once for each retain"
        ),
    };
    let recounted = Some(first.counted()).filter(|&place| place != first.created);
    let left = words::count(first.references.into(), "reference");
    let diagnostic =
        Diagnostic::new(format!("{what} from `{}` {verb} never released", creator.name()), help)
            .object(first)
            .related(recounted, format!("the last retain or release left {left}"));
    Diagnostic { brief: Some(Brief { heading: "left at exit", item: what }), ..diagnostic }
}

#[derive(Default)]
pub struct LeakedObject {
    /// How often the call at each site has failed.
    failures: FxHashMap<StackId, u64>,
}

impl Rule for LeakedObject {
    fn failed(&mut self, _: &mut Context, call: &Call) {
        if call.place.stack != StackId::NONE {
            *self.failures.entry(call.place.stack).or_default() += 1;
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        let (model, may_lack_last_calls) = (cx.model, cx.model.may_lack_last_calls());
        let mut filtered = model.info().coverage.filtered.iter();
        if let Some(api) =
            filtered.find(|api| matches!(api.effect(), Effect::Retain(_) | Effect::Release(_)))
        {
            cx.skip(&format!(
                "{} was filtered out, so objects of that kind are not checked",
                api.name()
            ));
        }
        let mut leaks = IndexMap::<_, (Group<Vec<&Object>>, bool)>::new();
        for group in survivors(cx).drain() {
            let (place, is_in_loop) =
                (group.cause.place, is_leak_in_loop(&group, cx.threshold(&REPEATS)));
            // A library's caches would give many notes that read alike and point nowhere.
            let frames = cx.outcome.map_or(&[][..], |outcome| outcome.frames(place.stack));
            let is_anonymous = !is_in_loop && frames.iter().all(|frame| frame.file.is_empty());
            let key = if is_anonymous {
                Err((place.api, cx.is_suppressed(&group.cause)))
            } else {
                Ok(group.id)
            };
            match leaks.get_mut(&key) {
                Some((twin, _)) => {
                    twin.count += group.count;
                    twin.callers.extend(group.callers);
                    twin.data.extend(group.data);
                }
                None => _ = leaks.insert(key, (group, is_in_loop)),
            }
        }
        for (group, is_in_loop) in leaks.into_values() {
            let mut diagnostic = word(&group.data);
            diagnostic.brief.take_if(|_| is_in_loop);
            let failures = group.callers.iter().filter_map(|it| self.failures.get(&it.place.stack));
            if may_lack_last_calls {
                diagnostic = diagnostic.may_be_among_lost_calls("release");
            } else if failures.sum::<u64>() > group.count {
                diagnostic = diagnostic.only_a_note(
                    "this call fails more often than not, so the program may expect no object",
                );
            } else if !is_in_loop {
                diagnostic = diagnostic
                    .only_a_note("this is harmless if the program means to keep it until it exits");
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
