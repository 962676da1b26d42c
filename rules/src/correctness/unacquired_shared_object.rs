use rustc_hash::FxHashMap;
use trace_lint_trace::api::constants::{
    CL_D3D10_RESOURCE_NOT_ACQUIRED_KHR, CL_D3D11_RESOURCE_NOT_ACQUIRED_KHR,
};
use trace_lint_trace::api::{Arg, CommandKind, Effect, Interop, ObjectKind};
use trace_lint_trace::model::{Access, Command, CommandId, Model, Object, ObjectId};
use trace_lint_trace::{Call, Place};

use super::{ordering_fix, severity_of};
use crate::subscriptions::Interest;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unacquired-shared-object",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "A command uses an OpenGL, EGL or Direct3D object outside its acquire and release.",
    why: "Outside that pair the object belongs to the graphics API. The command fails or sees \
          undefined contents.",
    fix: "Order the command between an acquire and a release. With OpenGL and EGL, and with \
          Direct3D under `CL_CONTEXT_INTEROP_USER_SYNC`, the program must also finish the graphics \
          work before the acquire and wait for the release.",
    silent_when: "The acquire is ordered first, also from another queue; or the object is only bound \
                  with `clSetKernelArg`. A kernel argument may be unused, so a launch is only a warning.",
    basis: "OpenCL specification, the sections on sharing memory objects with OpenGL, EGL and Direct3D.",
};

#[derive(Clone, Copy)]
enum Owner {
    /// With the release that gave it back, if there was one.
    Graphics(Option<Place>),
    OpenCl {
        acquire: CommandId,
        gate: Option<CommandId>,
        place: Place,
    },
}

#[derive(Default)]
pub struct UnacquiredSharedObject {
    owners: FxHashMap<ObjectId, Owner>,
    interest: Interest,
}

fn unacquired(model: &Model, subject: &str, object: &Object) -> Option<Diagnostic> {
    let memory = object.memory()?;
    let interop = memory.interop?;
    let (api, objects) = match interop {
        Interop::Gl => ("an OpenGL", "GLObjects"),
        Interop::Egl => ("an EGL", "EGLObjectsKHR"),
        Interop::D3d10 => ("a Direct3D 10", "D3D10ObjectsKHR"),
        Interop::D3d11 => ("a Direct3D 11", "D3D11ObjectsKHR"),
    };
    let user_sync = memory
        .context
        .and_then(|id| model.object(id)?.context())
        .is_some_and(|context| context.user_sync);
    let also = match interop {
        _ if user_sync => {
            "; the context has `CL_CONTEXT_INTEROP_USER_SYNC`, so also finish the graphics work first and wait for the release"
        }
        Interop::Gl | Interop::Egl => {
            "; unless you use sync objects, also call `glFinish` first and wait for the release"
        }
        Interop::D3d10 | Interop::D3d11 => "",
    };
    let help =
        format!("put it between `clEnqueueAcquire{objects}` and `clEnqueueRelease{objects}`{also}");
    Some(
        Diagnostic::new(format!("{subject} uses {api} object that is not acquired"), help)
            .created(object),
    )
}

impl UnacquiredSharedObject {
    fn check_use(&self, cx: &mut Context, command: &Command, access: &Access) -> Option<()> {
        let model = cx.model;
        let kernel = command.launch.map(|launch| launch.name);
        let owner = *self.owners.get(&access.root)?;
        // Behind a user event, the acquire may be enqueued later.
        let is_unacquired = match owner {
            Owner::Graphics(_) => command.gate.is_none(),
            Owner::OpenCl { acquire, gate, .. } => command.races_with(model.order(), acquire, gate),
        };
        let object = model.object(access.root).filter(|_| is_unacquired)?;
        let diagnostic = unacquired(model, &words::command(model, command.place, kernel), object)?;
        let diagnostic = match owner {
            Owner::Graphics(None) => diagnostic,
            Owner::Graphics(Some(release)) => diagnostic.related(release, "it was given back here"),
            Owner::OpenCl { acquire, place, .. } => Diagnostic {
                help: ordering_fix(acquire.queue == command.id.queue).to_owned(),
                ..diagnostic
            }
            .related(place, "nothing orders this earlier acquire before it"),
        };
        cx.report(Cause::at(command.place).kernel(kernel), || {
            diagnostic.severity(severity_of(access.touch()))
        });
        Some(())
    }
}

fn check_release(cx: &mut Context, release: &Command, access: &Access) {
    let model = cx.model;
    let Some(past) = model
        .unfinished_accesses(access.root)
        .rfind(|past| release.races_with(model.order(), past.command, past.gate))
    else {
        return;
    };
    cx.report(Cause::at(release.place).kernel(past.kernel), || {
        let message = format!(
            "a shared object is given back while {} may still use it",
            words::command(model, past.place, past.kernel)
        );
        Diagnostic::new(message, ordering_fix(past.command.queue == release.id.queue))
            .related(past.place, "nothing orders this earlier command before the release")
            .severity(severity_of(past.access.touch()))
    });
}

impl Rule for UnacquiredSharedObject {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn created(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object
            .memory()
            .is_some_and(|memory| memory.interop.is_some() && memory.root == object.id)
        {
            self.owners.insert(object.id, Owner::Graphics(None));
            self.interest.rouse(cx);
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.owners.remove(&object.id);
    }

    fn follows(&self, _: CommandKind) -> bool {
        self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if self.owners.is_empty() {
            return;
        }
        let new_owner = match command.kind {
            CommandKind::Acquire => {
                Owner::OpenCl { acquire: command.id, gate: command.gate, place: command.place }
            }
            CommandKind::Release => Owner::Graphics(Some(command.place)),
            _ => {
                command
                    .accesses
                    .iter()
                    .filter(|access| access.touches())
                    .find_map(|access| self.check_use(cx, command, access));
                return;
            }
        };
        if command.has_unseen_accesses {
            cx.skip("the log does not show which objects are acquired; record the program with `trace-lint run`");
            return self.owners.clear();
        }
        for access in command.accesses {
            let Some(owner) = self.owners.get_mut(&access.root) else { continue };
            *owner = new_owner;
            if command.kind == CommandKind::Release {
                check_release(cx, command, access);
            }
        }
    }

    fn failed(&mut self, cx: &mut Context, call: &Call) {
        let is_refusal = matches!(
            call.status.0,
            CL_D3D10_RESOURCE_NOT_ACQUIRED_KHR | CL_D3D11_RESOURCE_NOT_ACQUIRED_KHR
        );
        if !is_refusal || call.api().effect() == Effect::Enqueue(CommandKind::Release) {
            return;
        }
        let model = cx.model;
        let named = [Arg::Mem, Arg::SrcMem, Arg::DstMem]
            .into_iter()
            .filter_map(|arg| Some(model.argument(call, arg)?.id));
        let kernel = model.argument(call, Arg::Kernel).and_then(Object::kernel);
        let bound = kernel
            .into_iter()
            .flat_map(|kernel| kernel.bound())
            .filter_map(|(_, argument)| argument.binding.object());
        let object =
            named.chain(bound).find(|id| matches!(self.owners.get(id), Some(Owner::Graphics(_))));
        let name = kernel.and_then(|kernel| kernel.name);
        let subject = words::command(model, call.place, name);
        if let Some(diagnostic) =
            object.and_then(|id| unacquired(model, &subject, model.object(id)?))
        {
            cx.report(Cause::at(call.place).kernel(name), || {
                diagnostic.note(format!("the call failed with {}", call.status)).about_failure()
            });
        }
    }

    fn gap(&mut self, _: &mut Context) {
        self.owners.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    const GL: &str = "G = CreateFromGLBuffer\nSetKernelArg value=G";
    const ACQUIRE: &str = "EnqueueAcquireGLObjects objects=G event=E";

    #[test]
    fn use_before_the_acquire_and_after_the_release_fires() {
        let finding = fires(&META, &format!("{GL}\nEnqueueTask !"));
        assert_eq!(
            finding.diagnostic.message,
            "kernel `k` uses an OpenGL object that is not acquired"
        );
        fires(
            &META,
            &format!(
                "{GL}\n{ACQUIRE}\nEnqueueTask\nEnqueueReleaseGLObjects objects=G\nEnqueueReadBuffer memory=G !"
            ),
        );
    }

    #[test]
    fn the_pair_must_be_ordered_around_the_use() {
        fires(&META, &format!("{GL}\n{ACQUIRE}\nEnqueueTask queue=Q2 !"));
        fires(
            &META,
            &format!("{GL}\n{ACQUIRE}\nEnqueueTask\nEnqueueReleaseGLObjects queue=Q2 objects=G !"),
        );
        silent(&META, &format!("{GL}\n{ACQUIRE}\nEnqueueTask queue=Q2 wait_list=E"));
    }

    #[test]
    fn binding_is_no_use() {
        silent(&META, GL);
    }

    #[test]
    fn direct3d_needs_the_programs_own_waits_only_under_user_sync() {
        for version in ["10", "11"] {
            let help = |sync| {
                let script = format!("C2 = CreateContext properties=CL_CONTEXT_INTEROP_USER_SYNC,{sync},0
                    D = CreateFromD3D{version}BufferKHR context=C2\nCL_D3D{version}_RESOURCE_NOT_ACQUIRED_KHR = EnqueueReadBuffer memory=D !");
                fires(&META, &script).diagnostic.help
            };
            assert!(help(1).contains("wait for the release") && !help(0).contains("wait"));
            silent(
                &META,
                &format!(
                    "D = CreateFromD3D{version}BufferKHR\nEnqueueAcquireD3D{version}ObjectsKHR objects=D\nEnqueueReadBuffer memory=D"
                ),
            );
        }
    }
}
