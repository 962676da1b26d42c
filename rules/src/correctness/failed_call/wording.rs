//! The words for a failed call, and for the calls that fail because of it.

use trace_lint_trace::api::{Arg, Status};
use trace_lint_trace::family::Failure;
use trace_lint_trace::model::Model;
use trace_lint_trace::operation::Operation;
use trace_lint_trace::{Call, Place};

use crate::{Diagnostic, Severity, words};

const MAX_LOG_LINES: usize = 10;
const MAX_FOLLOWERS: usize = 5;

pub(super) fn failed_call(model: &Model, call: &Call, failure: Failure) -> Diagnostic {
    let kernel = model.argument(call, Arg::Kernel).and_then(|kernel| kernel.kernel()?.name);
    let of = kernel.map_or(String::new(), |name| format!(" for kernel `{}`", model.name(name)));
    let message = format!("`{}`{of} failed with {}", call.name(), call.status_name());
    let diagnostic = match call.explain(model) {
        Some(why) => {
            let mut diagnostic = Diagnostic::new(format!("{message}: {}", why.cause), why.help);
            diagnostic = why.objects.into_iter().fold(diagnostic, Diagnostic::created);
            for (place, label) in why.related {
                diagnostic = diagnostic.related(place, label);
            }
            diagnostic
        }
        None if call.api().compiles() => with_build_log(model, call, message),
        None => Diagnostic::new(
            message,
            "the trace does not show the cause; check the sizes, flags and objects that this \
             call is given, and handle its status",
        ),
    };
    // Clean-up code often releases what it may never have created, as it would with `free`.
    let is_harmless = matches!(failure, Failure::Invalid(_))
        && matches!(call.operation(), Operation::Release { object: (_, 0), .. });
    Diagnostic { severity: is_harmless.then_some(Severity::Note), ..diagnostic.about_failure() }
}

fn with_build_log(model: &Model, call: &Call, message: String) -> Diagnostic {
    let log = call.details.and_then(|details| model.info().build_logs.get(&details.log?));
    let lines = log.into_iter().flat_map(|log| log.lines()).filter(|line| !line.trim().is_empty());
    let help = format!("read the compiler's log: {}", call.api().vocabulary().build_log);
    let diagnostic = Diagnostic { log: log.cloned(), ..Diagnostic::new(message, help) };
    lines.take(MAX_LOG_LINES).fold(diagnostic, Diagnostic::note)
}

pub(super) fn failed_command(call: &Call, status: Status, what: &str) -> Diagnostic {
    let message = format!("{what} ended with {}", call.api().family().status_name(status));
    let help = "check the event's status after the wait; the command's results are undefined";
    Diagnostic::new(message, help).about_failure()
}

/// Shows the first few calls that failed because of this failure, and counts the rest.
pub(super) fn with_followers(
    mut diagnostic: Diagnostic,
    mut followers: impl Iterator<Item = (Place, String)>,
) -> Diagnostic {
    for (place, label) in followers.by_ref().take(MAX_FOLLOWERS) {
        diagnostic = diagnostic.related(place, label);
    }
    match followers.count() as u64 {
        0 => diagnostic,
        rest => diagnostic.note(format!("it also made {} fail", words::count(rest, "later call"))),
    }
}
