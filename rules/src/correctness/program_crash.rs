use std::collections::VecDeque;

use trace_lint_trace::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Binding, Command, CommandId, Kernel, Model, Object};
use trace_lint_trace::operation::{Grid, Operation, Work};
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Meta, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "program-crash",
    category: Category::Correctness,
    severity: Severity::Warning,
    summary: "The program crashed, and these were its last launches.",
    why: "A kernel that runs past the end of a buffer can corrupt the driver or, on a CPU, the \
          program's heap. The crash then comes in a later call, far from its cause.",
    fix: "Hold each launch's number of work-items and its scalar arguments against the sizes of \
          its buffers.",
    silent_when: "The program was ended from outside, or its trace does not show how it ended. If \
                  no call was in progress and all kernels had finished on a GPU, the finding is a \
                  note.",
    basis: "It follows from the signal that ended the program.",
    ..Meta::DEFAULT
};

const LAUNCHES_SHOWN: usize = 3;

struct Launched {
    place: Place,
    description: String,
    /// `None` if its call never returned.
    command: Option<CommandId>,
}

#[derive(Default)]
pub struct ProgramCrash {
    /// The newest last.
    launches: VecDeque<Launched>,
    in_progress: Vec<Place>,
    has_run_on_host: bool,
}

/// `` `float* out` is 4 KiB ``, `` `int n` is 1024 ``.
fn describe_argument(
    model: &Model,
    kernel: &Kernel,
    index: u32,
    binding: Binding,
) -> Option<String> {
    let size = |id| model.memory(id)?.size;
    let is_float = |name| kernel.declaration(index).is_some_and(|it| it.type_name == name);
    let value = match binding {
        Binding::Object(id) => words::bytes(size(id)?),
        Binding::Pointer { allocation, offset } => {
            words::bytes(size(allocation)?.saturating_sub(offset))
        }
        Binding::Plain(Some(bits)) if is_float("float") => f32::from_bits(bits as u32).to_string(),
        Binding::Plain(Some(bits)) if is_float("double") => f64::from_bits(bits).to_string(),
        Binding::Plain(Some(bits)) if is_float("int") => (bits as i32).to_string(),
        Binding::Plain(bits) => bits?.to_string(),
        Binding::Unknown | Binding::Refused => return None,
    };
    let name = words::declaration(kernel, index).map(|declaration| format!("`{declaration}`"));
    Some(format!("{} is {value}", name.unwrap_or_else(|| words::argument(kernel, index))))
}

fn describe(model: &Model, kernel: &Kernel, grid: Grid) -> String {
    let name = kernel.name.map_or("(unnamed kernel)", |name| model.name(name));
    let arguments = kernel.bound();
    let arguments =
        arguments.filter_map(|(at, it)| describe_argument(model, kernel, at, it.binding));
    let items = format!("{} work-items", words::sizes(&grid.global[..grid.dimensions]));
    let parts: Vec<_> = [items].into_iter().chain(arguments).collect();
    format!("kernel `{name}`: {}", parts.join(", "))
}

impl Rule for ProgramCrash {
    fn watches(&self, api: Api) -> bool {
        api.effect() != Effect::Pseudo
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        if cx.model.info().crash.is_none() || call.failed() {
            return;
        }
        self.in_progress.extend((!call.returned).then_some(call.place));
        if let Operation::Enqueue(enqueue) = call.operation()
            && let Work::Launch { grid, .. } = enqueue.work
            && let Some(kernel) = cx.model.argument(call, Arg::Kernel).and_then(Object::kernel)
        {
            self.launches.drain(..self.launches.len().saturating_sub(LAUNCHES_SHOWN - 1));
            let description = describe(cx.model, kernel, grid);
            self.launches.push_back(Launched { place: call.place, description, command: None });
        }
    }

    fn tracks(&self, _: ObjectKind) -> bool {
        false
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        if let Some(launched) = self.launches.back_mut().filter(|it| it.place == call.place) {
            launched.command = Some(command.id);
            self.has_run_on_host |= cx.model.device(command.device()).kind == DeviceKind::Cpu;
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        let (order, Some(signal)) = (cx.model.order(), cx.model.info().crash) else { return };
        let (last_launch, in_progress) = (self.launches.back(), self.in_progress.last().copied());
        let Some(place) = in_progress.or(last_launch.map(|launch| launch.place)) else { return };
        let when = match in_progress {
            Some(call) => format!("inside `{}`", call.api.name()),
            None => "after this launch".to_owned(),
        };
        let help = match last_launch {
            Some(_) => "compare each launch's work-items and scalars with the sizes of its buffers",
            None => "check the pointers and sizes that this call was given",
        };
        let mut diagnostic =
            Diagnostic::new(format!("the program crashed with {signal} {when}"), help);
        for &other in self.in_progress.iter().filter(|&&other| other != place) {
            diagnostic = diagnostic.related(other, "another thread was in this call");
        }
        let is_unfinished =
            |launch: &Launched| launch.command.is_none_or(|id| !order.is_complete(id));
        for launch in self.launches.iter().rev() {
            let state = if is_unfinished(launch) { "unfinished" } else { "finished" };
            diagnostic =
                diagnostic.related(launch.place, format!("{state} {}", launch.description));
        }
        if in_progress.is_none()
            && !self.has_run_on_host
            && !self.launches.iter().any(is_unfinished)
        {
            diagnostic = diagnostic
                .only_a_note("no call was in progress, so the cause may be the host's own code");
        }
        cx.report(Cause::at(place), || diagnostic);
    }
}
