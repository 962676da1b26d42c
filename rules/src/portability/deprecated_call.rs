use trace_lint_trace::Call;
use trace_lint_trace::api::Api;
use trace_lint_trace::device::Version;

use crate::{
    Category, Cause, Context, Diagnostic, Example, Groups, Meta, Rule, Severity, Threshold,
};

const TARGET: Threshold = Threshold {
    name: "target-version",
    default: 300,
    meaning: "The oldest OpenCL that the program must run on, as in `CL_TARGET_OPENCL_VERSION`",
};

pub static META: Meta = Meta {
    id: "deprecated-call",
    category: Category::Portability,
    severity: Severity::Note,
    thresholds: &[TARGET],
    summary: "A function is called that the platform's OpenCL version has deprecated.",
    why: "Headers hide deprecated functions behind macros, and a later platform may drop them.",
    fix: "Call the replacement, unless the program must also run on versions that lack it.",
    silent_when: "The version is unknown, or the platform, the device or `target-version` is older \
                  than the deprecation. Each function is reported once.",
    basis: "OpenCL specification, appendix E.",
    example: Some(Example {
        before: "
            cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);",
        after: "
            cl_command_queue queue =
                clCreateCommandQueueWithProperties(context, device, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

/// The version that deprecated the function, and what to do instead.
fn deprecation(api: Api) -> Option<(Version, &'static str)> {
    use Api::*;
    Some(match api {
        SetCommandQueueProperty => (Version(1, 1), "pass the properties when the queue is created"),
        CreateImage2D | CreateImage3D => (Version(1, 2), "use `clCreateImage`"),
        CreateFromGLTexture2D | CreateFromGLTexture3D => {
            (Version(1, 2), "use `clCreateFromGLTexture`")
        }
        EnqueueMarker => (Version(1, 2), "use `clEnqueueMarkerWithWaitList`"),
        EnqueueBarrier | EnqueueWaitForEvents => {
            (Version(1, 2), "use `clEnqueueBarrierWithWaitList`")
        }
        UnloadCompiler => (Version(1, 2), "use `clUnloadPlatformCompiler`"),
        GetExtensionFunctionAddress => {
            (Version(1, 2), "use `clGetExtensionFunctionAddressForPlatform`")
        }
        EnqueueTask => {
            (Version(2, 0), "use `clEnqueueNDRangeKernel` with global and local sizes of 1")
        }
        CreateCommandQueue => (Version(2, 0), "use `clCreateCommandQueueWithProperties`"),
        CreateSampler => (Version(2, 0), "use `clCreateSamplerWithProperties`"),
        _ => return None,
    })
}

#[derive(Default)]
pub struct DeprecatedCall {
    calls: Groups,
}

impl Rule for DeprecatedCall {
    fn watches(&self, api: Api) -> bool {
        deprecation(api).is_some()
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        self.calls.add(cx, Cause::anywhere(call.place), || ());
    }

    fn finish(&mut self, cx: &mut Context) {
        let target = cx.threshold(&TARGET).min(990);
        let target = Version((target / 100) as u8, (target / 10 % 10) as u8);
        for group in self.calls.drain() {
            let Some(version) = cx.model.opencl_version() else {
                return cx.skip("the platform's OpenCL version is unknown; pass --devices");
            };
            let api = group.cause.place.api;
            let Some((since, replacement)) = deprecation(api) else { continue };
            if since > version.min(target) {
                continue;
            }
            let message = format!("`{}` has been deprecated since OpenCL {since}", api.name());
            let help = format!("{replacement}, if the program can require OpenCL {since}");
            cx.report_group(group, Diagnostic::new(message, help));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    const CALLS: &str = "Q3 = CreateCommandQueue !\nQ4 = CreateCommandQueue !";

    #[test]
    fn each_function_is_reported_once() {
        let finding = fires(&META, &format!("%fact platform_version OpenCL 3.0 X\n{CALLS}"));
        assert_eq!(
            finding.diagnostic.message,
            "`clCreateCommandQueue` has been deprecated since OpenCL 2.0"
        );
        assert_eq!(finding.count, 2);
    }

    #[test]
    fn an_unknown_version_proves_nothing() {
        silent(&META, CALLS);
    }

    #[test]
    fn an_older_device_needs_the_old_call() {
        silent(
            &META,
            &format!("%fact platform_version OpenCL 2.1 X\n%fact version OpenCL 1.2 X\n{CALLS}"),
        );
    }
}
