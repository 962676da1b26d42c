use trace_lint_trace::Call;
use trace_lint_trace::api::Effect;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::Object;

use super::{counts_references, with_life_of};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "excess-release",
    category: Category::Lifetime,
    severity: Severity::Error,
    api_families: Family::ALL,
    needs: &[Need::Handles],
    supersedes: &["failed-call"],
    summary: "An object is released more often than it was created and retained.",
    why: "The extra release frees memory twice, or takes away a reference that the driver or \
          another object still counts on.",
    fix: "Remove one release, or retain the object for its second owner.",
    silent_when: "The object is a root device, or was created before the trace began; or retains \
                  may be missing from a filtered or damaged trace.",
    basis: "OpenCL specification, the `clRelease` functions; the HSA runtime's destroy and free \
            functions.",
    example: Some(Example {
        before: "
            cl_mem borrowed = out;
            clReleaseMemObject(out);
            clReleaseMemObject(borrowed);",
        after: "
            cl_mem borrowed = out;
            clRetainMemObject(borrowed);
            clReleaseMemObject(out);
            clReleaseMemObject(borrowed);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct ExcessRelease;

impl Rule for ExcessRelease {
    fn stale(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let (model, Effect::Release(_)) = (cx.model, call.api().effect()) else { return };
        cx.report(Cause::at(call.place), || {
            let (name, noun) = (call.api().name(), words::a(object.noun()));
            let diagnostic = match counts_references(object) {
                true => Diagnostic::new(
                    format!("`{name}` releases {noun} that has no reference left"),
                    "remove this release, or retain the object where its second owner gets it",
                ),
                false => Diagnostic::new(
                    format!("`{name}` releases {noun} a second time"),
                    "remove one of the two releases",
                ),
            };
            with_life_of(model, diagnostic, object, call)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    #[test]
    fn one_release_too_many_fires() {
        fires(&META, "RetainMemObject\nReleaseMemObject\nReleaseMemObject\nReleaseMemObject !");
        fires(&META, "V = SVMAlloc\nEnqueueSVMFree svm_pointers=V\nSVMFree svm_ptr=V !");
    }

    #[test]
    fn each_guard_is_silent() {
        for script in [
            "ReleaseDevice\nReleaseDevice",
            "ReleaseEvent event=Foreign\nReleaseEvent event=Foreign",
            "%filter clRetainMemObject\nReleaseMemObject\nReleaseMemObject",
            "CL_OUT_OF_RESOURCES = ReleaseMemObject\nReleaseMemObject",
            "damage\nReleaseMemObject\nReleaseMemObject",
            "V = SVMAlloc\nEnqueueSVMFree svm_pointers=V callback=0x1\nSVMFree svm_ptr=V",
        ] {
            silent(&META, script);
        }
    }

    #[test]
    fn the_default_device_queue_has_a_reference_for_each_creation() {
        fires(
            &META,
            "repeat 2
                D = CreateCommandQueue properties=CL_QUEUE_ON_DEVICE|CL_QUEUE_ON_DEVICE_DEFAULT
            end
            ReleaseCommandQueue queue=D
            ReleaseCommandQueue queue=D
            ReleaseCommandQueue queue=D !",
        );
    }

    #[test]
    fn a_release_may_end_after_its_address_is_reissued() {
        silent(
            &META,
            "ReleaseMemObject took=9000
            A = CreateBuffer thread=2 at=500
            ReleaseMemObject thread=2 after=20000",
        );
    }

    #[test]
    fn only_what_precedes_damage_is_proven() {
        let twice = "M = CreateBuffer\nReleaseMemObject memory=M\nReleaseMemObject memory=M !";
        assert_eq!(fires(&META, &format!("{twice}\ndamage")).severity, Severity::Error);
        assert_eq!(fires(&META, &format!("damage\n{twice}")).severity, Severity::Warning);
    }
}
