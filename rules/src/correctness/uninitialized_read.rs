use std::cell::Cell;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{
    Access, Binding, Command, Launch, Model, Name, Object, ObjectId, Role, Touch,
};
use trace_lint_trace::operation::{Placement, Shape};
use trace_lint_trace::{AddressSpace, Call, Place};

use crate::{
    Category, Cause, Context, Diagnostic, GroupId, Groups, Meta, Need, Rule, Severity, Threshold,
    words,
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
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[LOOP],
    summary: "A command reads device memory that nothing can have written, or whose contents were \
              discarded.",
    why: "New memory has undefined contents. They are often zero in a test, and left-over data in \
          a long run.",
    fix: "Write or fill the memory first, or create it with `CL_MEM_COPY_HOST_PTR`.",
    silent_when: "It was created from a host pointer or is shared with another API; an earlier \
                  kernel or mapping may have written it, also through a sub-buffer or against its \
                  `CL_MEM_READ_ONLY` flag; or it is mapped as a staging area. These give a note: \
                  repeated reads, as in a timing loop; an input that is written later while a \
                  scalar argument changes, as with a flag for the first step; a context that has \
                  had no program, as in a test of the API; and reads of one buffer after another \
                  before the first launch, as in a dump.",
    basis: "OpenCL specification, `clCreateBuffer` and `clEnqueueMigrateMemObjects`.",
    ..Meta::DEFAULT
};

/// Memory that is not wholly written yet.
#[derive(Default)]
struct Blank {
    /// From the lowest to the highest byte that may have been written.
    written: Option<Range<u64>>,
    discarded_at: Option<Place>,
    /// A kernel that counts as reading it only by its flag, and may be writing it instead.
    flagged_in: Option<Name>,
    fate: Option<Rc<Cell<Fate>>>,
}

/// What became of blank memory that a finding is about.
#[derive(Clone, Copy, Default)]
struct Fate {
    reads: u64,
    is_written: bool,
    /// Its flag was wrong, and the kernel wrote it.
    is_output: bool,
}

impl Blank {
    fn update(&self, change: impl FnOnce(Fate) -> Fate) {
        if let Some(fate) = &self.fate {
            fate.set(change(fate.get()));
        }
    }
}

struct Found {
    diagnostic: Diagnostic,
    fates: Vec<Rc<Cell<Fate>>>,
    has_other_scalars_later: bool,
}

#[derive(Default)]
pub struct UninitializedRead {
    blanks: FxHashMap<ObjectId, Blank>,
    /// The live contexts that have had a program, and whether they have had a launch.
    computing: FxHashMap<ObjectId, bool>,
    /// What the previous command read back, if it was a read.
    read_before: Option<ObjectId>,
    found: Groups<Found>,
    /// By kernel, the findings whose launch had the scalars with this hash, as have all since.
    scalars: FxHashMap<Name, (u64, Vec<GroupId>)>,
}

fn scalars(launch: &Launch) -> u64 {
    let plain = launch.bound().filter_map(|(_, argument)| match argument.binding {
        Binding::Plain(bits) => bits,
        _ => None,
    });
    FxBuildHasher.hash_one(plain.collect::<Vec<_>>())
}

/// Whether the kernel declares the argument as an input; `None` if the trace does not tell.
fn is_declared_input(command: &Command, access: &Access) -> Option<bool> {
    let declared = command.launch?.kernel.declaration(access.argument()?)?;
    Some(declared.is_const || declared.space == AddressSpace::Constant || declared.access.is_some())
}

fn word(model: &Model, command: &Command, reads: &[&Access], object: &Object) -> Diagnostic {
    let subject = words::command(model, command.place, command.kernel_name());
    let message = match command.launch {
        Some(launch) => {
            let indices = reads.iter().filter_map(|access| access.argument());
            let arguments: Vec<_> = indices.map(|at| words::argument(launch.kernel, at)).collect();
            let what = match arguments.len() {
                1 => words::a(object.noun()),
                _ => "memory".to_owned(),
            };
            let arguments = arguments.join(", ");
            format!("{subject} takes {what} that nothing has written as its read-only {arguments}")
        }
        None => {
            format!("{subject} reads bytes of {} that nothing has written", words::a(object.noun()))
        }
    };
    let help =
        "write or fill it first, and check that this is the object and the range that you mean";
    let objects = reads.iter().filter_map(|access| model.object(access.object));
    objects.fold(Diagnostic::new(message, help), Diagnostic::created)
}

impl UninitializedRead {
    fn note_written(&mut self, model: &Model, access: &Access) {
        let Some(blank) = self.blanks.get_mut(&access.root) else { return };
        blank.update(|fate| Fate { is_written: true, ..fate });
        let (span, old) =
            (access.bytes.span(), blank.written.take().unwrap_or(access.bytes.span()));
        let written = blank.written.insert(span.start.min(old.start)..span.end.max(old.end));
        let whole = model.memory(access.root).map_or(0, |root| root.bytes().span().end);
        if written.start == 0 && written.end >= whole {
            self.blanks.remove(&access.root);
        }
    }

    /// Whether the access reads bytes that nothing has written. If so, it is counted.
    fn is_blank(&mut self, model: &Model, command: &Command, access: &Access) -> bool {
        let Some((blank, root)) = self.blanks.get_mut(&access.root).zip(model.object(access.root))
        else {
            return false;
        };
        let span = access.bytes.span();
        let meets = |written: &Range<u64>| written.start < span.end && span.start < written.end;
        if span.is_empty()
            || blank.written.as_ref().is_some_and(meets)
            || model.may_be_used_unseen(root)
        {
            return false;
        }
        // Programs map such a buffer just to get pinned memory for their transfers.
        let is_pinned =
            root.memory().is_some_and(|it| it.properties.placement == Placement::Pinned);
        if command.kind == CommandKind::Map && is_pinned {
            return false;
        }
        // Something else wants the bytes after that kernel, so they are its output.
        if blank.flagged_in.is_some() && blank.flagged_in != command.kernel_name() {
            blank.update(|fate| Fate { is_output: true, ..fate });
            self.blanks.remove(&access.root);
            return false;
        }
        if is_declared_input(command, access).is_none() {
            blank.flagged_in = command.kernel_name();
        }
        blank.fate.get_or_insert_default();
        blank.update(|fate| Fate { reads: fate.reads + 1, ..fate });
        true
    }

    fn check(&mut self, cx: &mut Context, command: &Command) {
        let model = cx.model;
        let reads = command
            .accesses
            .iter()
            .filter(|it| it.reads >= Touch::Likely && it.role != Role::HostSide);
        let reads: Vec<_> = reads.filter(|access| self.is_blank(model, command, access)).collect();
        let Some((first, object)) =
            reads.first().and_then(|it| Some((it, model.object(it.object)?)))
        else {
            return;
        };
        let is_in_dump = command.kind == CommandKind::Read
            && self.read_before.is_some_and(|it| it != first.root);
        let computes = command.queue.context.is_none_or(|id| {
            self.computing.get(&id).is_some_and(|&has_launched| has_launched || !is_in_dump)
        });
        let cause = Cause::at(command.place).kernel(command.kernel_name());
        let group = self.found.add(cx, cause.variant((first.argument(), computes)), || {
            let blanks = || reads.iter().filter_map(|access| self.blanks.get(&access.root));
            let discarded_at = blanks().find_map(|blank| blank.discarded_at);
            let mut diagnostic = word(model, command, &reads, object)
                .related(discarded_at, "this call discarded the contents");
            if !computes {
                diagnostic = diagnostic.only_a_note(
                    "its context has computed nothing yet, so the contents may not matter",
                );
            }
            let fates = blanks().filter_map(|blank| blank.fate.clone()).collect();
            Found { diagnostic, fates, has_other_scalars_later: false }
        });
        if let Some(launch) = command.launch.filter(|_| group.count == 1) {
            self.scalars
                .entry(launch.name)
                .or_insert((scalars(&launch), Vec::new()))
                .1
                .push(group.id);
        }
    }

    fn compare_scalars(&mut self, launch: &Launch) {
        if self.scalars.get(&launch.name).is_some_and(|(hash, _)| *hash != scalars(launch)) {
            for id in self.scalars.remove(&launch.name).unwrap_or_default().1 {
                self.found
                    .get_mut(id)
                    .into_iter()
                    .for_each(|it| it.data.has_other_scalars_later = true);
            }
        }
    }
}

impl Rule for UninitializedRead {
    fn tracks(&self, kind: ObjectKind) -> bool {
        use ObjectKind::{Allocation, Context, Memory, Program};
        matches!(kind, Memory | Allocation | Program | Context)
    }

    fn created(&mut self, _: &mut Context, _: &Call, object: &Object) {
        if let Some(context) = object.program().and_then(|program| program.context) {
            self.computing.entry(context).or_default();
        }
        let Some(memory) = object.memory().filter(|memory| memory.parent.is_none()) else { return };
        let has_contents = memory.properties.is_initialized || memory.is_visible_outside();
        if !has_contents && memory.shape != Shape::Pipe {
            self.blanks.insert(object.id, Blank::default());
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.blanks.remove(&object.id);
        if !object.has_dependants() {
            self.computing.remove(&object.id);
        }
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        if let Some(launch) = &command.launch {
            self.compare_scalars(launch);
            let context = command.queue.context.and_then(|id| self.computing.get_mut(&id));
            context.into_iter().for_each(|has_launched| *has_launched = true);
        }
        // Writes first, since one launch can take a buffer as both its input and its output.
        for access in command.accesses {
            if access.writes != Touch::No || is_declared_input(command, access) == Some(false) {
                self.note_written(model, access);
            }
        }
        // Behind a user event, the writer may be enqueued later.
        if !command.is_held && !self.blanks.is_empty() {
            self.check(cx, command);
        }
        for access in command.accesses {
            if command.kind == CommandKind::Map {
                self.note_written(model, access);
            } else if command.discards
                && access.object == access.root
                && model.memory(access.root).is_some_and(|it| !it.is_visible_outside())
                && !model.is_mapped(access.root)
                && model.order().is_nothing_held()
            {
                self.blanks.insert(
                    access.root,
                    Blank { discarded_at: Some(command.place), ..Blank::default() },
                );
            }
        }
        let read = command.accesses.first().filter(|_| command.kind == CommandKind::Read);
        self.read_before = read.map(|access| access.root);
    }

    fn finish(&mut self, cx: &mut Context) {
        for (group, found) in self.found.drain().map(|group| group.split()) {
            let all = |is: &dyn Fn(Fate) -> bool| found.fates.iter().all(|fate| is(fate.get()));
            let excuse = if all(&|fate| fate.is_output) {
                continue;
            } else if all(&|fate| fate.reads >= cx.threshold(&LOOP)) {
                Some(
                    "it is read repeatedly, as in a timing loop, where the contents may not matter",
                )
            } else {
                (found.has_other_scalars_later && all(&|fate| fate.is_written)).then_some(
                    "it is written later and a scalar argument changes, so the kernel may skip it \
                     in the first step",
                )
            };
            cx.report_group(
                group,
                excuse.into_iter().fold(found.diagnostic, Diagnostic::only_a_note),
            );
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
