//! For the rules that read what `--sanitize` found out about a launch.

use trace_lint_trace::Call;
use trace_lint_trace::model::Access;
use trace_lint_trace::sanitizer::ArgumentCheck;

/// Why a launch has no result for an argument that could have had one.
pub const NOT_EVERY_LAUNCH: &str = "--sanitize did not check every launch: it checks the first \
                                    from each line and then ever fewer, and none that it cannot \
                                    wait for or whose buffer is mapped or too large";

/// The results for the kernel argument that makes this access.
pub fn check_of(call: &Call, access: &Access) -> ArgumentCheck {
    let found = call.sanitized().zip(access.argument());
    found.map(|(sanitized, index)| sanitized.argument(index)).unwrap_or_default()
}
