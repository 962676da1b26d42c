use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Access, Command, Launch, Touch};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "aliased-kernel-arguments",
    category: Category::Correctness,
    severity: Severity::Warning,
    needs: &[Need::Qualifiers],
    summary: "A launch gets one image under two access qualifiers, or the same memory in a \
              `restrict` argument and a writable one.",
    why: "`restrict` promises the compiler that no other argument reaches the same bytes, so it \
          may keep stale values in registers. Image caches make the same assumption.",
    fix: "Pass separate memory, or drop `restrict` from the kernel.",
    silent_when: "Neither argument is `restrict`, as in an ordinary in-place kernel; both are \
                  `const`; or they are disjoint sub-buffers, or different pointers into one \
                  allocation. The kernel's indices may never meet, so only the image case is an \
                  error.",
    basis: "OpenCL specification, `clSetKernelArg`; C99, section 6.7.3.1.",
    example: Some(Example {
        before: "
            // Both of the kernel's arguments are `restrict`.
            clSetKernelArg(kernel, 0, sizeof in, &in);
            clSetKernelArg(kernel, 1, sizeof in, &in);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
        after: "
            // Both of the kernel's arguments are `restrict`.
            clSetKernelArg(kernel, 0, sizeof in, &in);
            clSetKernelArg(kernel, 1, sizeof out, &out);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct AliasedKernelArguments;

/// Reports two arguments of one root if they must not share memory.
fn check(cx: &mut Context, command: &Command, launch: &Launch, pair: [&Access; 2]) -> Option<()> {
    let ([first, second], model) = (pair, cx.model);
    let indices = [first.argument()?, second.argument()?];
    let (a, b) = (launch.kernel.declaration(indices[0])?, launch.kernel.declaration(indices[1])?);
    let is_image_clash =
        first.object == second.object && a.access.zip(b.access).is_some_and(|(a, b)| a != b);
    // Both arguments get the same global offset, so it cannot keep them apart.
    let bytes = pair.map(|access| Access { is_part: false, ..*access }.sure_bytes());
    let breaks_restrict = (a.is_restrict || b.is_restrict)
        && first.writes.max(second.writes) != Touch::No
        && bytes[0].overlaps(&bytes[1]);
    let object = model.object(first.object).filter(|_| is_image_clash || breaks_restrict)?;
    cx.report(Cause::at(command.place).kernel(launch.name).variant(&indices[..]), || {
        let [a, b] = indices.map(|index| words::argument(launch.kernel, index));
        let name = model.name(launch.name);
        let diagnostic = if is_image_clash {
            let message = format!(
                "kernel `{name}` gets one image as {a} and {b}, under different access qualifiers"
            );
            Diagnostic::new(message, "write to a second image, and swap the two between launches")
                .severity(Severity::Error)
        } else {
            let message = format!(
                "kernel `{name}` gets the same memory as {a} and {b}, though one is `restrict` and \
                 one is writable"
            );
            Diagnostic::new(
                message,
                "pass separate buffers, or drop `restrict` from these arguments",
            )
        };
        let both = launch.bound().filter(|(index, _)| indices.contains(index));
        both.fold(diagnostic.object(object), |diagnostic, (index, argument)| {
            diagnostic.related(argument.set_at, format!("argument {index} was set here"))
        })
    });
    Some(())
}

impl Rule for AliasedKernelArguments {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(launch) = &command.launch else { return };
        for (position, second) in command.accesses.iter().enumerate() {
            let earlier = command.accesses[..position].iter();
            for first in earlier.filter(|first| first.root == second.root) {
                check(cx, command, launch, [first, second]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    /// A launch whose two arguments have these access and type qualifiers, and these values.
    fn launch([first, second]: [&str; 2], [one, other]: [&str; 2]) -> String {
        format!(
            "%arg global {first}
            %arg global {second}
            Image = CreateImage
            Left = CreateSubBuffer region=0,64
            Right = CreateSubBuffer region=64,64
            SetKernelArg index=0 value={one}
            SetKernelArg index=1 value={other}
            EnqueueTask !"
        )
    }

    #[test]
    fn a_buffer_warns_and_an_image_is_an_error() {
        let buffer = launch(["none const,restrict", "none none"], ["A", "Left"]);
        assert_eq!(fires(&META, &buffer).severity, Severity::Warning);
        let image = launch(["read_only none", "write_only none"], ["Image", "Image"]);
        assert_eq!(fires(&META, &image).severity, Severity::Error);
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, &launch(["none const", "none none"], ["A", "A"]));
        silent(&META, &launch(["none const,restrict", "none const,restrict"], ["A", "A"]));
        silent(&META, &launch(["none restrict", "none restrict"], ["Left", "Right"]));
        silent(&META, &launch(["read_only none", "read_only none"], ["Image", "Image"]));
    }

    #[test]
    fn slices_of_one_allocation_alias_only_if_they_start_together() {
        let slices = |offset| {
            format!(
                "%arg global none const,restrict
                %arg global none restrict
                V = SVMAlloc
                SetKernelArgSVMPointer index=0 svm_ptr=V
                SetKernelArgSVMPointer index=1 svm_ptr=V+{offset}
                EnqueueTask !"
            )
        };
        fires(&META, &slices(0));
        silent(&META, &slices(2048));
    }
}
