use rustc_hash::FxHashMap;
use trace_lint_trace::api::ObjectKind;
use trace_lint_trace::model::{Access, Command, Object, ObjectId, Touch};
use trace_lint_trace::operation::Placement;
use trace_lint_trace::{Call, Place, StackId};

use crate::patterns::severity_of;
use crate::{Category, Cause, Context, Diagnostic, Example, Groups, Meta, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "overlapping-host-pointers",
    category: Category::Correctness,
    severity: Severity::Warning,
    summary: "Commands use two `CL_MEM_USE_HOST_PTR` objects whose host memory overlaps.",
    why: "The driver may keep a copy of each on the device, and then neither sees what is written \
          to the other. The result is undefined.",
    fix: "Create one buffer, and use it or its sub-buffers in both places.",
    silent_when: "One is derived from the other; the first was released; or no command uses one of \
                  them. If both are only read, the finding is a note. It is an error only where \
                  transfers prove both uses.",
    basis: "OpenCL specification, the memory flag `CL_MEM_USE_HOST_PTR`.",
    example: Some(Example {
        before: "
            cl_mem whole = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, host, NULL);
            cl_mem part = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES / 2, host, NULL);",
        after: "
            cl_mem whole = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, host, NULL);
            cl_buffer_region half = {0, BYTES / 2};
            cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);",
    }),
    ..Meta::DEFAULT
};

/// How commands have used an object so far.
#[derive(Clone, Copy)]
struct Use {
    place: Place,
    /// How sure it is that one of them has touched it, and that one has written it.
    touch: Touch,
    writes: Touch,
}

#[derive(Default)]
pub struct OverlappingHostPointers {
    used: FxHashMap<ObjectId, Use>,
    /// Each with the call stacks that created the two objects.
    found: Groups<([StackId; 2], Diagnostic)>,
}

fn severity(a: Use, b: Use) -> Severity {
    match a.writes.max(b.writes) {
        Touch::No => Severity::Note,
        writes => severity_of(writes.min(a.touch).min(b.touch)),
    }
}

impl OverlappingHostPointers {
    fn check(&mut self, cx: &mut Context, command: &Command, access: &Access) -> Option<()> {
        let model = cx.model;
        let object = model.object(access.root).filter(|object| object.is_live())?;
        let memory =
            object.memory().filter(|memory| memory.properties.placement == Placement::Borrowed)?;
        let fresh = Use { place: command.place, touch: Touch::No, writes: Touch::No };
        let known = self.used.entry(object.id).or_insert(fresh);
        // This command proves nothing that an earlier one has not.
        if access.touch() <= known.touch && access.writes <= known.writes {
            return None;
        }
        let (touch, writes) = (known.touch.max(access.touch()), known.writes.max(access.writes));
        *known = Use { place: command.place, touch, writes };
        let now = *known;
        let others = model.borrowing(memory.address_range()?).filter(|&other| other != object.id);
        let others =
            others.filter_map(|other| Some((model.object(other)?, *self.used.get(&other)?)));
        let (other, used) = others.max_by_key(|(_, used)| severity(now, *used))?;
        let (severity, kernel) = (severity(now, used), command.kernel_name());
        self.found.add(cx, Cause::at(command.place).kernel(kernel).variant(severity), || {
            let mut origins = [object.created.stack, other.created.stack];
            origins.sort();
            let (subject, noun) =
                (words::command(model, command.place, kernel), words::a(object.noun()));
            let diagnostic = Diagnostic::new(
                format!("{subject} uses {noun} whose host memory overlaps that of another in use"),
                "create one buffer over the whole range, and use it or its sub-buffers in both \
                 places",
            )
            .created(object)
            .related(other.created, "the other was created here")
            .related(used.place, "and used here");
            (origins, diagnostic.object(other).severity(severity))
        });
        Some(())
    }
}

impl Rule for OverlappingHostPointers {
    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        command.touching().for_each(|access| _ = self.check(cx, command, access));
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.used.remove(&object.id);
    }

    fn gap(&mut self, _: &mut Context) {
        self.used = FxHashMap::default();
    }

    /// Of the findings about one pair of objects, reports only those of the highest severity.
    fn finish(&mut self, cx: &mut Context) {
        let groups: Vec<_> = self.found.drain().map(|group| group.split()).collect();
        let mut gravest = FxHashMap::default();
        for (_, (origins, diagnostic)) in &groups {
            let known = gravest.entry(*origins).or_insert(None);
            *known = diagnostic.severity.max(*known);
        }
        for (group, (origins, diagnostic)) in groups {
            if diagnostic.severity == gravest[&origins] {
                cx.report_group(group, diagnostic);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    /// A copy reads `M`, which lies in the first 4096 bytes of `Host`. Then comes `rest`.
    fn after_reading_m(rest: &str) -> String {
        format!(
            "M = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host
            EnqueueCopyBuffer source=M
            Finish
            {rest}"
        )
    }

    #[test]
    fn severity_follows_what_is_proven() {
        let severity = |commands| {
            let second = "N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+2048";
            fires(&META, &after_reading_m(&format!("{second}\n{commands}"))).severity
        };
        assert_eq!(severity("EnqueueCopyBuffer source=N !"), Severity::Note);
        assert_eq!(severity("SetKernelArg value=N\nEnqueueTask !"), Severity::Warning);
        assert_eq!(
            severity("EnqueueCopyBuffer source=N\nEnqueueFillBuffer memory=N !"),
            Severity::Error
        );
    }

    #[test]
    fn each_guard_is_silent() {
        for rest in [
            "S = CreateSubBuffer memory=M region=0,64
            EnqueueFillBuffer memory=S size=64",
            "ReleaseMemObject memory=M
            N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+2048
            EnqueueFillBuffer memory=N",
            "N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+2048",
            "N = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+4096
            EnqueueFillBuffer memory=N",
        ] {
            silent(&META, &after_reading_m(rest));
        }
    }
}
