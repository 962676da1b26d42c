use std::cell::Cell;
use std::rc::Rc;

use trace_lint_trace::Call;
use trace_lint_trace::api::constants::*;
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Access, Command, Model, Object, ObjectId, ObjectMap, Shape, Touch};

use crate::{
    Category, Cause, Context, Diagnostic, Groups, Meta, Need, Rule, Severity, Threshold, words,
};

const LOOP: Threshold = Threshold {
    name: "timing-loop",
    default: 3,
    meaning: "This many reads of one unwritten object are taken for a benchmark, and give a note",
};

pub static META: Meta = Meta {
    id: "uninitialized-read",
    category: Category::Correctness,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[LOOP],
    summary: "A command reads device memory that nothing can have written.",
    why: "New memory has undefined contents. They are often zero in a test, and left-over data in \
          a long run.",
    fix: "Write or fill the memory first, or create it with `CL_MEM_COPY_HOST_PTR`.",
    silent_when: "It was created from a host pointer or is shared with another API; an earlier \
                  kernel or mapping may have written it, also through a sub-buffer; or it is mapped \
                  as a staging area. Repeated reads, as in a timing loop, give a note; so do a \
                  context that has had no program, as in a test of the API, and reads of one \
                  buffer after another before the first launch, as in a dump.",
    basis: "OpenCL specification, `clCreateBuffer`.",
};

/// An allocation that is not wholly written yet.
#[derive(Default)]
struct Blank {
    /// From the lowest to the highest byte that may have been written.
    written: Option<(u64, u64)>,
    reads: Option<Rc<Cell<u64>>>,
}

#[derive(Default)]
pub struct UninitializedRead {
    /// Boxed only once a command touches it.
    blanks: ObjectMap<Option<Box<Blank>>>,
    /// The live contexts that have had a program, and whether they have had a launch.
    computing: ObjectMap<bool>,
    /// What the previous command read back, if it was a read.
    read_before: Option<ObjectId>,
    found: Groups<(Diagnostic, Rc<Cell<u64>>)>,
}

impl UninitializedRead {
    fn follow(&mut self, model: &Model, command: &Command) {
        // Writes first, since one launch can take a buffer as both its input and its output.
        for access in command.accesses.iter().filter(|access| access.writes != Touch::No) {
            self.note_written(model, access);
        }
        // Behind a user event, the writer may be enqueued later.
        for access in command
            .accesses
            .iter()
            .filter(|access| access.reads >= Touch::Likely && command.gate.is_none())
        {
            self.check(model, command, access);
        }
        if command.kind == CommandKind::Map {
            command.accesses.iter().for_each(|access| self.note_written(model, access));
        }
    }

    fn note_written(&mut self, model: &Model, access: &Access) {
        let Some(blank) = self.blanks.get_mut(access.root) else { return };
        let span = access.bytes.span();
        let written = blank.as_ref().and_then(|blank| blank.written);
        let (start, end) = written.map_or((span.start, span.end), |(start, end)| {
            (start.min(span.start), end.max(span.end))
        });
        if start == 0 && model.memory(access.root).is_none_or(|root| end >= root.bytes().span().end)
        {
            self.blanks.remove(access.root);
        } else {
            blank.get_or_insert_default().written = Some((start, end));
        }
    }

    fn check(&mut self, model: &Model, command: &Command, access: &Access) {
        let Some(blank) = self.blanks.get_mut(access.root) else { return };
        let Some(object) = model.object(access.object) else { return };
        let blank = blank.get_or_insert_default();
        let span = access.bytes.span();
        if span.is_empty()
            || blank.written.is_some_and(|(start, end)| start < span.end && span.start < end)
        {
            return;
        }
        // Programs map such a buffer just to get pinned memory for their transfers.
        if command.kind == CommandKind::Map
            && object.memory().is_some_and(|memory| memory.has(CL_MEM_ALLOC_HOST_PTR))
        {
            return;
        }
        let reads = blank.reads.get_or_insert_default();
        reads.set(reads.get() + 1);
        let kernel = command.launch.map(|launch| launch.name);
        let is_in_dump = command.kind == CommandKind::Read
            && self.read_before.is_some_and(|other| other != access.root);
        let computes = command.queue.context.is_none_or(|id| {
            self.computing.get(id).is_some_and(|&has_launched| has_launched || !is_in_dump)
        });
        let cause = Cause::at(command.place).kernel(kernel).variant((access.argument, computes));
        self.found.add(cause, || {
            let (subject, noun) = (words::command(model, command.place, kernel), words::a(object.noun()));
            let message = match (command.launch, access.argument) {
                (Some(launch), Some(index)) => format!("{subject} takes {noun} that nothing has written as its read-only {}", words::argument(launch.kernel, index)),
                _ => format!("{subject} reads bytes of {noun} that nothing has written"),
            };
            let help = "write or fill it first, and check that this is the object and the range that you mean";
            let mut diagnostic = Diagnostic::new(message, help).created(object);
            if !computes {
                diagnostic = diagnostic.severity(Severity::Note).note("its context has computed nothing yet, so the contents may not matter");
            }
            (diagnostic, reads.clone())
        });
    }
}

impl Rule for UninitializedRead {
    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(
            kind,
            ObjectKind::Memory | ObjectKind::Svm | ObjectKind::Program | ObjectKind::Context
        )
    }

    fn created(&mut self, _: &mut Context, _: &Call, object: &Object) {
        if let Some(context) = object.program().and_then(|program| program.context) {
            self.computing.get_or_insert_with(context, || false);
        }
        let Some(memory) = object.memory().filter(|memory| memory.root == object.id) else {
            return;
        };
        // The host writes fine-grained SVM with no call at all.
        let has_contents =
            memory.has(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR | CL_MEM_SVM_FINE_GRAIN_BUFFER);
        if !has_contents
            && !memory.is_external
            && !matches!(memory.shape, Shape::Unknown | Shape::Pipe)
        {
            self.blanks.get_or_insert_with(object.id, || None);
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        if object.memory().is_some() {
            self.blanks.remove(object.id);
        } else if object.context().is_some() && !object.has_dependants() {
            self.computing.remove(object.id);
        }
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if command.has_unseen_accesses {
            self.gap(cx);
        }
        if let Some(has_launched) = command.queue.context.and_then(|id| self.computing.get_mut(id))
        {
            *has_launched |= command.kind == CommandKind::Launch;
        }
        if command.accesses.iter().any(|access| self.blanks.get(access.root).is_some()) {
            self.follow(cx.model, command);
        }
        let read = command.accesses.first().filter(|_| command.kind == CommandKind::Read);
        self.read_before = read.map(|access| access.root);
    }

    fn gap(&mut self, _: &mut Context) {
        self.blanks.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        for group in self.found.drain() {
            let (mut diagnostic, reads) = group.data.clone();
            if reads.get() >= cx.threshold(&LOOP) {
                diagnostic = diagnostic.severity(Severity::Note).note(
                    "it is read repeatedly, as in a timing loop, where the contents may not matter",
                );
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
    fn reads_copies_and_kernel_inputs_fire() {
        assert_eq!(fires(&META, "EnqueueReadBuffer !").severity, Severity::Warning);
        fires(&META, "EnqueueWriteBuffer size=1024\nEnqueueCopyBuffer src_offset=1024 size=1024 !");
        let finding = fires(&META, "%arg global none const\nSetKernelArg value=A\nEnqueueTask !");
        assert_eq!(
            finding.diagnostic.message,
            "kernel `k` takes a buffer that nothing has written as its read-only argument 0 (`arg0`)"
        );
    }

    #[test]
    fn any_possible_writer_silences_it() {
        for writer in [
            "EnqueueFillBuffer size=4",
            "SetKernelArg value=A\nEnqueueTask",
            "S = CreateSubBuffer region=0,64\nSetKernelArg value=S\nEnqueueTask",
            "X = EnqueueMapBuffer map_flags=CL_MAP_WRITE\nEnqueueUnmapMemObject mapped_ptr=X",
            "EnqueueTask kernel=Foreign",
            "EnqueueVendorCommandEXT memory=B",
            "%filter clSetKernelArg",
        ] {
            silent(&META, &format!("{writer}\nEnqueueReadBuffer"));
        }
    }

    #[test]
    fn memory_may_be_born_with_contents() {
        for creation in [
            "CreateBuffer flags=CL_MEM_COPY_HOST_PTR",
            "CreateFromGLBuffer",
            "CreateBufferWithProperties properties=8288,3,0",
        ] {
            silent(&META, &format!("M = {creation}\nEnqueueReadBuffer memory=M"));
        }
    }

    #[test]
    fn a_staging_map_is_no_read() {
        silent(
            &META,
            "M = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR\nX = EnqueueMapBuffer memory=M",
        );
    }

    #[test]
    fn a_context_without_a_program_gives_a_note() {
        let script = "%bare\nC = CreateContext\nQ = CreateCommandQueue\nA = CreateBuffer\nEnqueueReadBuffer !";
        assert_eq!(fires(&META, script).severity, Severity::Note);
    }

    #[test]
    fn a_dump_before_the_first_launch_gives_a_note() {
        let dump = "EnqueueWriteBuffer\nEnqueueReadBuffer\nEnqueueReadBuffer memory=B !";
        assert_eq!(fires(&META, dump).severity, Severity::Note);
        assert_eq!(fires(&META, &format!("EnqueueTask\n{dump}")).severity, Severity::Warning);
    }

    #[test]
    fn a_timing_loop_gives_a_note() {
        assert_eq!(fires(&META, "repeat 5\nEnqueueReadBuffer !\nend").severity, Severity::Note);
    }
}
