//! Objects that live too long, or not long enough.

mod abandoned_user_event;
mod excess_release;
mod growing_object_count;
mod leaked_mapping;
mod leaked_object;
mod released_kernel_argument;
mod svm_freed_in_use;
mod use_after_release;

use trace_lint_trace::model::{Model, Object, ObjectId};
use trace_lint_trace::{Call, Format};

use crate::{Cause, Diagnostic, Groups, Severity};

crate::registry::rules! {
    abandoned_user_event::AbandonedUserEvent,
    excess_release::ExcessRelease,
    growing_object_count::GrowingObjectCount,
    leaked_mapping::LeakedMapping,
    leaked_object::LeakedObject,
    released_kernel_argument::ReleasedKernelArgument,
    svm_freed_in_use::SvmFreedInUse,
    use_after_release::UseAfterRelease,
}

/// Groups the objects that the program is known to hold still by where they were created, and
/// shows each to `visit`, oldest first.
fn survivors<T: Default>(model: &Model, mut visit: impl FnMut(&mut T, &Object)) -> Groups<T> {
    let mut ids: Vec<ObjectId> = model
        .live_objects()
        .filter(|object| model.is_counted(object))
        .map(|object| object.id)
        .collect();
    // They come in long sorted runs, which only the stable sort makes use of.
    ids.sort();
    let mut groups = Groups::default();
    for object in ids.into_iter().filter_map(|id| model.object(id)) {
        visit(&mut groups.add(Cause::at(object.created), T::default).data, object);
    }
    groups
}

/// Adds the places of a released object's life, and what came of the call that used it.
fn with_life_of(model: &Model, diagnostic: Diagnostic, object: &Object, call: &Call) -> Diagnostic {
    let diagnostic = diagnostic
        .created(object)
        .related(object.counted(), "its last reference was released here");
    match call {
        Call { returned: false, .. } => diagnostic.note("the program ended inside this call"),
        _ if call.status.is_error() => {
            diagnostic.note(format!("the call failed with {}", call.status)).about_failure()
        }
        _ if model.info().format == Format::InterceptLog => diagnostic
            .severity(Severity::Warning)
            .note("the driver accepted the handle, and a log cannot show that it has lost no call"),
        _ => diagnostic,
    }
}
