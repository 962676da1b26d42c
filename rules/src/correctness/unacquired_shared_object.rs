use rustc_hash::FxHashMap;
use trace_lint_trace::api::constants::{
    CL_D3D10_RESOURCE_NOT_ACQUIRED_KHR, CL_D3D11_RESOURCE_NOT_ACQUIRED_KHR,
};
use trace_lint_trace::api::{Arg, CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{
    Access, Command, CommandId, Kernel, Model, Object, ObjectId, PastAccess, Use,
};
use trace_lint_trace::operation::Interop;
use trace_lint_trace::{Call, Place};

use crate::patterns::{ordering_fix, severity_of};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unacquired-shared-object",
    category: Category::Correctness,
    severity: Severity::Error,
    needs: &[Need::Ordering],
    supersedes: &["failed-call"],
    summary: "A command uses an OpenGL, EGL or Direct3D object outside its acquire and release.",
    why: "Outside that pair the object belongs to the graphics API. The command fails or sees \
          undefined contents.",
    fix: "Order the command between an acquire and a release. With OpenGL and EGL, and with \
          Direct3D under `CL_CONTEXT_INTEROP_USER_SYNC`, the program must also finish the graphics \
          work before the acquire and wait for the release.",
    silent_when: "The acquire is ordered first, also from another queue; or the object is only \
                  bound with `clSetKernelArg`. A kernel argument may be unused, so a launch is \
                  only a warning.",
    basis: "OpenCL specification, the sections on sharing memory objects with OpenGL, EGL and \
            Direct3D.",
    example: Some(Example {
        before: "
            cl_mem out = clCreateFromGLBuffer(context, CL_MEM_WRITE_ONLY, vertices, NULL);
            clSetKernelArg(kernel, 0, sizeof out, &out);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
        after: "
            cl_mem out = clCreateFromGLBuffer(context, CL_MEM_WRITE_ONLY, vertices, NULL);
            clSetKernelArg(kernel, 0, sizeof out, &out);
            clEnqueueAcquireGLObjects(queue, 1, &out, 0, NULL, NULL);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
            clEnqueueReleaseGLObjects(queue, 1, &out, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

/// The API that may use a shared object now.
#[derive(Clone, Copy)]
enum Owner {
    /// With the release that gave it back, if there was one.
    Graphics(Option<Place>),
    /// With the acquire, unless a user event held that back, so that its order is unknown.
    OpenCl(Option<(CommandId, Place)>),
}

#[derive(Default)]
pub struct UnacquiredSharedObject {
    owners: FxHashMap<ObjectId, Owner>,
}

fn unacquired(model: &Model, subject: &str, object: &Object) -> Option<Diagnostic> {
    let interop = object.memory()?.properties.interop?;
    let (api, objects) = match interop {
        Interop::Gl => ("an OpenGL", "GLObjects"),
        Interop::Egl => ("an EGL", "EGLObjectsKHR"),
        Interop::D3d10 => ("a Direct3D 10", "D3D10ObjectsKHR"),
        Interop::D3d11 => ("a Direct3D 11", "D3D11ObjectsKHR"),
    };
    let context = model.context_of(object).and_then(Object::context);
    let also = match interop {
        _ if context.is_some_and(|context| context.has_user_sync) => {
            "; the context has `CL_CONTEXT_INTEROP_USER_SYNC`, so also finish the graphics work \
             first and wait for the release"
        }
        Interop::Gl | Interop::Egl => {
            "; unless you use sync objects, also call `glFinish` first and wait for the release"
        }
        Interop::D3d10 | Interop::D3d11 => "",
    };
    let message = format!("{subject} uses {api} object that is not acquired");
    let help =
        format!("put it between `clEnqueueAcquire{objects}` and `clEnqueueRelease{objects}`");
    Some(Diagnostic::new(message, help + also).created(object))
}

impl UnacquiredSharedObject {
    fn check_use(&self, cx: &mut Context, command: &Command, access: &Access) -> Option<()> {
        let (model, kernel) = (cx.model, command.kernel_name());
        // Behind a user event, the acquire may be enqueued later.
        let owner = *self.owners.get(&access.root).filter(|_| !command.is_held)?;
        let word = || {
            unacquired(
                model,
                &words::command(model, command.place, kernel),
                model.object(access.root)?,
            )
        };
        let diagnostic = match owner {
            Owner::Graphics(release) => word()?.related(release, "it was given back here"),
            Owner::OpenCl(acquire) => {
                let (id, place) = acquire.filter(|&(id, _)| !command.follows(model.order(), id))?;
                Diagnostic { help: ordering_fix(model, id, command), ..word()? }
                    .related(place, "nothing orders this earlier acquire before it")
            }
        };
        cx.report(Cause::at(command.place).kernel(kernel), || {
            diagnostic.severity(severity_of(access.touch()))
        });
        Some(())
    }
}

fn check_release(cx: &mut Context, release: &Command, access: &Access) {
    let (model, order) = (cx.model, cx.model.order());
    let is_racing = |past: &Use<PastAccess>| !past.may_be_ordered_with(order, release);
    let all = (access.root, 0..u64::MAX);
    let Some(found) = model.accesses().find_unordered(order, release, all, |_| true, is_racing)
    else {
        return;
    };
    let past = found.value;
    cx.report(Cause::at(release.place).kernel(past.kernel), || {
        let user = words::command(model, past.place, past.kernel);
        let message = format!("a shared object is given back while {user} may still use it");
        Diagnostic::new(message, ordering_fix(model, found.command, release))
            .related(past.place, "nothing orders this earlier command before the release")
            .severity(severity_of(past.access.touch()))
    });
}

impl Rule for UnacquiredSharedObject {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn created(&mut self, _: &mut Context, _: &Call, object: &Object) {
        let Some(memory) = object.memory() else { return };
        if memory.properties.interop.is_some() && memory.parent.is_none() {
            self.owners.insert(object.id, Owner::Graphics(None));
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.owners.remove(&object.id);
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let new_owner = match command.kind {
            _ if self.owners.is_empty() => return,
            CommandKind::Acquire => {
                Owner::OpenCl((!command.is_held).then_some((command.id, command.place)))
            }
            CommandKind::Release => Owner::Graphics(Some(command.place)),
            _ => {
                command.touching().find_map(|access| self.check_use(cx, command, access));
                return;
            }
        };
        if command.has_unseen_accesses {
            cx.skip(
                "the log does not show which objects are acquired; record the program with \
                 `trace-lint run`",
            );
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
        let refusals = [CL_D3D10_RESOURCE_NOT_ACQUIRED_KHR, CL_D3D11_RESOURCE_NOT_ACQUIRED_KHR];
        if !refusals.contains(&call.status.0)
            || call.api().effect() == Effect::Enqueue(CommandKind::Release)
        {
            return;
        }
        let model = cx.model;
        let named = call.handles().filter_map(|(kind, handle)| Some(model.find(kind, handle)?.id));
        let kernel = model.argument(call, Arg::Kernel).and_then(Object::kernel);
        let arguments = kernel.into_iter().flat_map(Kernel::bound);
        let bound = arguments.filter_map(|(_, argument)| argument.binding.object());
        let id =
            named.chain(bound).find(|id| matches!(self.owners.get(id), Some(Owner::Graphics(_))));
        let name = kernel.and_then(|kernel| kernel.name);
        let subject = words::command(model, call.place, name);
        if let Some(diagnostic) = id.and_then(|id| unacquired(model, &subject, model.object(id)?)) {
            cx.report(Cause::at(call.place).kernel(name), || diagnostic.failed(call));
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

    /// `commands` follow the binding of the OpenGL buffer `G` to the kernel.
    fn shared(commands: &str) -> String {
        format!("G = CreateFromGLBuffer\nSetKernelArg value=G\n{commands}")
    }

    #[test]
    fn use_before_the_acquire_and_after_the_release_fires() {
        let commands = "EnqueueTask !
            EnqueueAcquireGLObjects objects=G
            EnqueueTask
            EnqueueReleaseGLObjects objects=G
            EnqueueReadBuffer memory=G !";
        fires(&META, &shared(commands));
    }

    #[test]
    fn the_pair_must_be_ordered_around_the_use() {
        let acquired = |rest| shared(&format!("EnqueueAcquireGLObjects objects=G event=E\n{rest}"));
        fires(&META, &acquired("EnqueueTask queue=Q2 !"));
        fires(&META, &acquired("EnqueueTask\nEnqueueReleaseGLObjects queue=Q2 objects=G !"));
        silent(&META, &acquired("EnqueueTask queue=Q2 wait_list=E"));
    }

    #[test]
    fn binding_is_no_use() {
        silent(&META, &shared(""));
    }

    #[test]
    fn direct3d_needs_the_programs_own_waits_only_under_user_sync() {
        for version in ["10", "11"] {
            let help = |sync| {
                let script = format!(
                    "C2 = CreateContext properties=CL_CONTEXT_INTEROP_USER_SYNC,{sync},0
                    D = CreateFromD3D{version}BufferKHR context=C2
                    CL_D3D{version}_RESOURCE_NOT_ACQUIRED_KHR = EnqueueReadBuffer memory=D !"
                );
                fires(&META, &script).diagnostic.help
            };
            assert!(help(1).contains("wait for the release") && !help(0).contains("wait"));
            let acquired = format!(
                "D = CreateFromD3D{version}BufferKHR
                EnqueueAcquireD3D{version}ObjectsKHR objects=D
                EnqueueReadBuffer memory=D"
            );
            silent(&META, &acquired);
        }
    }
}
