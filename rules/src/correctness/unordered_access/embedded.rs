//! A framework's kernels take most of their pointers inside structs. A word there can be stale
//! padding, so it counts only if it is the very start of a pending copy's target, again and again.

use rustc_hash::FxHashSet;
use trace_lint_trace::Place;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{AccessClass, Command, EmbeddedPointer, PastAccess, Touch, Use};

use crate::{Cause, Context, Diagnostic, Groups, Idiom, Severity, words};

const REPEATS: u64 = 3;

/// By the position of the word, each with the first copy.
#[derive(Default)]
pub(super) struct EmbeddedPointers(Groups<Place>);

impl EmbeddedPointers {
    pub fn check(&mut self, cx: &mut Context, command: &Command) {
        let (model, order) = (cx.model, cx.model.order());
        let Some(launch) = command.launch.filter(|_| !command.is_replayed) else { return };
        if order.independent_commands() < 2 {
            return;
        }
        for &EmbeddedPointer { allocation, offset, position } in &launch.kernel.embedded {
            let is_copy = |past: AccessClass| {
                matches!(past.kind, CommandKind::Write | CommandKind::Copy)
                    && past.writes == Touch::Yes
            };
            let is_target = |past: &Use<PastAccess>| {
                past.value.access.bytes.span().start == offset
                    && !past.may_be_ordered_with(order, command)
            };
            let byte = (allocation, offset..offset + 1);
            let copy = model.accesses().find_unordered(order, command, byte, is_copy, is_target);
            if let Some(copy) = copy.filter(|_| model.is_pooled(allocation)) {
                let cause = Cause::at(command.place).kernel(launch.name).variant(position);
                self.0.add(cx, cause, || copy.value.place);
            }
        }
    }

    pub fn report(&mut self, cx: &mut Context) {
        let mut lines = FxHashSet::default();
        for group in self.0.drain().filter(|group| group.count >= REPEATS) {
            if !lines.insert(cx.line_of(group.cause.place.stack)) {
                continue;
            }
            let message = format!(
                "a kernel is given memory that a copy on another stream may still be writing, {}",
                words::times(group.count)
            );
            let help = group.cause.place.api.vocabulary().order_after;
            let diagnostic = Diagnostic::new(message, help)
                .idiom(Idiom::OrderStreams)
                .severity(Severity::Warning)
                .related(group.data, "the copy, not known to be complete")
                .note("the address lies inside a struct, so the kernel need not use it");
            cx.report_group(group, diagnostic);
        }
    }
}
