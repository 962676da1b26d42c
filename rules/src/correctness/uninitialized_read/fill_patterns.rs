//! Follows the patterns that `--sanitize` fills new buffers with, and words those that come back.
//!
//! A pattern counts only where commands can have carried it. Freed memory holds old patterns too.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Access, Command, Model, Name, Object, ObjectId, Role, Touch};
use trace_lint_trace::operation::{Placement, Shape};
use trace_lint_trace::sanitizer::Unwritten;
use trace_lint_trace::{Call, Place};

use crate::{Cause, Context, Diagnostic, words};

/// How many patterns are followed in one buffer.
const MAX_PATTERNS: usize = 32;

const UNFILLED: &str = "some new memory got no pattern, as images, shared, pitched or \
                        stream-ordered memory and buffers above 256 MiB do not, so only its calls \
                        were checked";
const UNSEARCHED: &str = "--sanitize did not search every download for its pattern: it searches \
                          the first from each line and then ever fewer, and only maps that block \
                          and are for reading";

/// A buffer that was filled.
struct Source {
    pattern: u32,
    root: ObjectId,
    created: Place,
    noun: &'static str,
}

/// A pattern that a buffer may hold.
#[derive(Clone)]
struct Trail {
    source: Rc<Source>,
    /// The first command that can have taken it out of its source.
    carrier: Option<(Place, Option<Name>)>,
}

#[derive(Default)]
struct Held {
    trails: Vec<Trail>,
    /// The latest command that may have written the buffer is a launch that declares it as `float`.
    is_float: bool,
}

/// By root.
#[derive(Default)]
pub(super) struct FillPatterns(FxHashMap<ObjectId, Held>);

fn is_float(command: &Command, access: &Access) -> Option<bool> {
    let declared = command.launch?.kernel.declaration(access.argument()?)?;
    Some(declared.type_name.contains("float"))
}

fn is_pinned(model: &Model, root: ObjectId) -> bool {
    model.memory(root).is_some_and(|memory| memory.properties.placement == Placement::Pinned)
}

impl FillPatterns {
    pub fn note_created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(memory) = object.memory().filter(|memory| memory.parent.is_none()) else { return };
        let Some(pattern) = call.sanitized().and_then(|sanitized| sanitized.pattern) else {
            let is_blank = !memory.properties.is_initialized && !memory.is_visible_outside();
            let is_exempt = memory.shape == Shape::Pipe || is_pinned(cx.model, object.id);
            if is_blank && !is_exempt {
                cx.unchecked(UNFILLED);
            }
            return;
        };
        let source = Source { pattern, root: object.id, created: call.place, noun: object.noun() };
        let trails = vec![Trail { source: Rc::new(source), carrier: None }];
        self.0.insert(object.id, Held { trails, is_float: false });
    }

    pub fn forget(&mut self, root: ObjectId) {
        self.0.remove(&root);
    }

    pub fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let is_download = command.kind == CommandKind::Read
            || command.kind == CommandKind::Map
                && command.mapping.is_some_and(|mapping| mapping.mode.access.reads);
        match command.accesses.first() {
            Some(read) if is_download => self.check(cx, call, command, read),
            _ => self.carry(cx.model, command),
        }
    }

    fn carry(&mut self, model: &Model, command: &Command) {
        let on_device = || command.accesses.iter().filter(|access| access.role != Role::HostSide);
        // A kernel that only writes a buffer by its flag can read it all the same.
        let read = on_device().filter(|it| it.reads != Touch::No || command.launch.is_some());
        let held = read.filter_map(|access| self.0.get(&access.root));
        let carried: Vec<Trail> = held.flat_map(|held| held.trails.iter().cloned()).collect();
        for written in on_device().filter(|access| access.writes != Touch::No) {
            let whole = model.memory(written.root).map(|root| root.bytes());
            if written.writes == Touch::Yes && whole.is_some_and(|it| written.bytes.covers(&it)) {
                self.forget(written.root);
            }
            if carried.is_empty() {
                continue;
            }
            let held = self.0.entry(written.root).or_default();
            held.is_float = is_float(command, written).unwrap_or(false);
            for Trail { source, carrier } in &carried {
                let is_new = held.trails.iter().all(|it| it.source.pattern != source.pattern);
                if is_new && held.trails.len() < MAX_PATTERNS {
                    let carrier = carrier.or(Some((command.place, command.kernel_name())));
                    held.trails.push(Trail { source: source.clone(), carrier });
                }
            }
        }
    }

    fn check(&self, cx: &mut Context, call: &Call, command: &Command, read: &Access) {
        let Some(held) = self.0.get(&read.root) else { return };
        let Some(sanitized) = call.sanitized().filter(|sanitized| sanitized.is_searched) else {
            return cx.unchecked(UNSEARCHED);
        };
        let (model, Some(found)) = (cx.model, sanitized.unwritten) else { return };
        let Some(object) = model.object(read.object) else { return };
        let subject = format!(
            "{} of this `{}`, from byte {} on,",
            words::count(found.bytes, "byte"),
            command.place.api.name(),
            words::grouped(found.first)
        );
        let cause = Cause::at(command.place);
        match held.trails.iter().find(|trail| trail.source.pattern == found.pattern) {
            Some(trail) if trail.source.root == read.root => {
                cx.report(cause.variant("unwritten"), || unwritten(&subject).created(object));
            }
            Some(trail) => cx.report(cause.variant("spread"), || {
                spread(model, &subject, trail, is_pinned(model, read.root))
            }),
            None if found.pattern == Unwritten::CANONICAL_NAN && held.is_float => {
                cx.report(cause.variant("nan"), || not_a_number(&subject, held));
            }
            None => {}
        }
    }
}

fn unwritten(subject: &str) -> Diagnostic {
    Diagnostic::new(
        format!("{subject} were never written, or only added to"),
        "if the program takes them for zeros, fill the memory first",
    )
    .only_a_note("they hold the pattern of --sanitize; an output may be partly filled on purpose")
}

fn spread(model: &Model, subject: &str, trail: &Trail, is_to_pinned: bool) -> Diagnostic {
    let Source { created, noun, .. } = *trail.source;
    let mut diagnostic = Diagnostic::new(
        format!("{subject} come from bytes of another {noun} that nothing has written"),
        format!("write or fill all of that {noun} first, or keep the commands to its written part"),
    )
    .related(created, format!("that {noun} was created here"))
    .note("they hold the pattern that --sanitize filled it with; without that they are undefined");
    if let Some((place, kernel)) = trail.carrier {
        let carrier = words::command(model, place, kernel);
        diagnostic = diagnostic.related(place, format!("{carrier} may have read them here"));
        if is_to_pinned && kernel.is_none() {
            return diagnostic
                .only_a_note("the copy may only stage an output that is partly filled");
        }
    }
    diagnostic
}

fn not_a_number(subject: &str, held: &Held) -> Diagnostic {
    let diagnostic = Diagnostic::new(
        format!("{subject} are NaNs that may come from memory that nothing has written"),
        "if they are no NaNs without --sanitize, fill the memory first",
    )
    .only_a_note("the pattern of --sanitize is a NaN, and this device does not keep its bits");
    let sources = held.trails.iter().take(3).map(|trail| &trail.source);
    sources.fold(diagnostic, |diagnostic, source| {
        diagnostic.related(source.created, format!("this {} may be that memory", source.noun))
    })
}

#[cfg(test)]
mod tests {
    use super::super::META;
    use crate::Severity;
    use crate::testing::{fires, silent, unchecked};

    /// Half of `In` is written, a kernel takes it and `Out`, and `Out` is read.
    fn run(upload: &str, details: &str) -> String {
        format!(
            "%sanitized
            %arg global none const
            %arg global none none
            In = CreateBuffer pattern=0x7ff81001
            Out = CreateBuffer pattern=0x7ff81002
            EnqueueWriteBuffer memory=In {upload}
            SetKernelArg index=0 value=In
            SetKernelArg index=1 value=Out
            EnqueueTask
            EnqueueReadBuffer memory=Out blocking=1 {details} !"
        )
    }

    #[test]
    fn its_own_pattern_is_a_note_and_another_buffers_a_warning() {
        let severity = |pattern| {
            let details = format!("searched unwritten={pattern},2048,2048");
            fires(&META, &run("size=2048", &details)).severity
        };
        assert_eq!(severity("0x7ff81002"), Severity::Note);
        assert_eq!(severity("0x7ff81001"), Severity::Warning);
        assert_eq!(severity("0x7fffffff"), Severity::Note);
        silent(&META, &run("size=2048", "searched"));
    }

    #[test]
    fn a_pattern_that_no_command_can_have_carried_is_old_memory() {
        silent(&META, &run("size=4096", "searched unwritten=0x7ff81001,64,0"));
        silent(&META, &run("size=2048", "searched unwritten=0x7ff81003,64,0"));
    }

    #[test]
    fn the_largest_int_is_no_nan() {
        let script = "%sanitized
            %arg global none none int* distances
            Out = CreateBuffer pattern=0x7ff81002
            SetKernelArg value=Out
            EnqueueTask
            EnqueueReadBuffer memory=Out searched unwritten=0x7fffffff,64,0";
        silent(&META, script);
    }

    #[test]
    fn a_fault_that_the_calls_show_is_reported_once() {
        let script = "%sanitized
            M = CreateBuffer pattern=0x7ff81001
            EnqueueCopyBuffer source=M !
            EnqueueReadBuffer memory=B searched unwritten=0x7ff81001,4096,0";
        fires(&META, script);
    }

    #[test]
    fn what_was_not_searched_or_filled_is_listed() {
        unchecked(&META, &run("size=2048", ""), "did not search");
        unchecked(&META, "%sanitized\nV = SVMAlloc", "no pattern");
    }
}
