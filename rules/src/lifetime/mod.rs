//! Objects that live too long, or not long enough.

mod abandoned_user_event;
mod excess_release;
mod growing_object_count;
mod host_memory_freed_in_flight;
mod leaked_mapping;
mod leaked_object;
mod released_kernel_argument;
mod svm_freed_in_use;
mod use_after_release;

use trace_lint_trace::Call;
use trace_lint_trace::model::{Model, Object};

use crate::{Cause, Context, Diagnostic, Groups, Severity};

crate::engine::rules! {
    abandoned_user_event::AbandonedUserEvent,
    excess_release::ExcessRelease,
    growing_object_count::GrowingObjectCount,
    host_memory_freed_in_flight::HostMemoryFreedInFlight,
    leaked_mapping::LeakedMapping,
    leaked_object::LeakedObject,
    released_kernel_argument::ReleasedKernelArgument,
    svm_freed_in_use::SvmFreedInUse,
    use_after_release::UseAfterRelease,
}

/// The objects that the program is known to hold still, by where they were created, oldest first.
fn survivors<'m>(cx: &mut Context<'m>) -> Groups<Vec<&'m Object>> {
    let model = cx.model;
    let mut objects: Vec<_> =
        model.live_objects().filter(|object| model.shows_whole_life(object)).collect();
    objects.sort_by_key(|object| object.id);
    let mut groups = Groups::default();
    for object in objects {
        groups.add(cx, Cause::at(object.created), Vec::new).data.push(object);
    }
    groups
}

fn counts_references(object: &Object) -> bool {
    object.created.api.family().counts_references(object.kind)
}

/// Adds the places of a released object's life, and what came of the call that used it.
fn with_life_of(model: &Model, diagnostic: Diagnostic, object: &Object, call: &Call) -> Diagnostic {
    let released = match counts_references(object) {
        true => "its last reference was released here",
        false => "it was released here",
    };
    let diagnostic = diagnostic.created(object).related(object.counted(), released);
    if !call.returned {
        diagnostic.note("the program ended inside this call")
    } else if call.failed() {
        diagnostic.failed(call)
    } else if model.info().can_lose_calls() {
        let reason =
            "the driver accepted the handle, and a log cannot show that it has lost no call";
        diagnostic.severity(Severity::Warning).note(reason)
    } else {
        diagnostic
    }
}
