use rustc_hash::FxHashMap;
use trace_lint_trace::api::constants::CL_MEM_USE_HOST_PTR;
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Object, ObjectId, Touch};
use trace_lint_trace::{Call, Place, StackId};

use super::severity_of;
use crate::subscriptions::Interest;
use crate::{Category, Cause, Context, Diagnostic, Groups, Meta, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "overlapping-host-pointers",
    category: Category::Correctness,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[],
    thresholds: &[],
    summary: "Commands use two `CL_MEM_USE_HOST_PTR` objects whose host memory overlaps.",
    why: "The driver may keep a copy of each on the device, and then neither sees what is written \
          to the other. The result is undefined.",
    fix: "Create one buffer, and use it or its sub-buffers in both places.",
    silent_when: "One is derived from the other; the first was released; or no command uses one of \
                  them. If both are only read, the finding is a note. It is an error only where \
                  transfers prove both uses.",
    basis: "OpenCL specification, the memory flag `CL_MEM_USE_HOST_PTR`.",
};

#[derive(Clone, Copy)]
struct Use {
    place: Place,
    /// The surest of any command so far.
    touch: Touch,
    writes: Touch,
}

#[derive(Default)]
pub struct OverlappingHostPointers {
    used: FxHashMap<ObjectId, Use>,
    /// With where the two were created, so that a pair's gravest finding replaces its others.
    found: Groups<([StackId; 2], Diagnostic)>,
    interest: Interest,
}

fn severity(a: Use, b: Use) -> Severity {
    match a.writes.max(b.writes) {
        Touch::No => Severity::Note,
        writes => severity_of(writes.min(a.touch).min(b.touch)),
    }
}

impl Rule for OverlappingHostPointers {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn created(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object.memory().is_some_and(|memory| memory.has(CL_MEM_USE_HOST_PTR)) {
            self.interest.rouse(cx);
        }
    }

    fn follows(&self, _: CommandKind) -> bool {
        self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        if !model.has_host_backed_memory() {
            return;
        }
        for access in command.accesses.iter().filter(|access| access.touches()) {
            let Some(object) = model.object(access.root).filter(|object| object.is_live()) else {
                continue;
            };
            let Some(range) =
                object.memory().filter(|m| m.has(CL_MEM_USE_HOST_PTR)).and_then(|m| m.host_range())
            else {
                continue;
            };
            let fresh = Use { place: command.place, touch: Touch::No, writes: Touch::No };
            let known = self.used.entry(object.id).or_insert(fresh);
            let before = *known;
            let now = Use {
                place: command.place,
                touch: before.touch.max(access.touch()),
                writes: before.writes.max(access.writes),
            };
            if (now.touch, now.writes) == (before.touch, before.writes) {
                continue;
            }
            *known = now;
            let others = model.host_backed_in(range).filter(|&other| other != object.id);
            let others =
                others.filter_map(|other| Some((model.object(other)?, *self.used.get(&other)?)));
            let Some((other, used)) = others.max_by_key(|(_, used)| severity(now, *used)) else {
                continue;
            };
            let severity = severity(now, used);
            let kernel = command.launch.map(|launch| launch.name);
            self.found.add(Cause::at(command.place).kernel(kernel).variant(severity), || {
                let mut origins = [object.created.stack, other.created.stack];
                origins.sort();
                let subject = words::command(model, command.place, kernel);
                let message = format!("{subject} uses {} whose host memory overlaps that of another in use", words::a(object.noun()));
                let diagnostic = Diagnostic::new(message, "create one buffer over the whole range, and use it or its sub-buffers in both places");
                let diagnostic = diagnostic.created(object).related(other.created, "the other was created here").object(other);
                (origins, diagnostic.related(used.place, "and used here").severity(severity))
            });
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.used.remove(&object.id);
    }

    fn gap(&mut self, _: &mut Context) {
        self.used.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        let groups: Vec<_> = self.found.drain().collect();
        for group in &groups {
            let (origins, diagnostic) = &group.data;
            if groups.iter().all(|other| {
                other.data.0 != *origins || other.data.1.severity <= diagnostic.severity
            }) {
                cx.report_group(group.clone(), diagnostic.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    const FIRST: &str =
        "M = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=X\nEnqueueCopyBuffer source=M\nFinish";
    const SECOND: &str = "N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=X+2048";

    #[test]
    fn severity_follows_what_is_proven() {
        let severity = |used: &str| fires(&META, &format!("{FIRST}\n{SECOND}\n{used} !")).severity;
        assert_eq!(severity("EnqueueCopyBuffer source=N"), Severity::Note);
        assert_eq!(severity("SetKernelArg value=N\nEnqueueTask"), Severity::Warning);
        assert_eq!(
            severity("EnqueueCopyBuffer source=N\nEnqueueFillBuffer memory=N"),
            Severity::Error
        );
    }

    #[test]
    fn each_guard_is_silent() {
        for rest in [
            "S = CreateSubBuffer memory=M region=0,64\nEnqueueFillBuffer memory=S size=64",
            &format!("ReleaseMemObject memory=M\n{SECOND}\nEnqueueFillBuffer memory=N"),
            SECOND,
            "N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=X+4096\nEnqueueFillBuffer memory=N",
        ] {
            silent(&META, &format!("{FIRST}\n{rest}"));
        }
    }
}
