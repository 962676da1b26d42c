//! What rules report. It is data: rendering is elsewhere.

use std::cmp::Reverse;

use trace_lint_trace::model::Object;
use trace_lint_trace::{Call, Place};

use crate::{Caller, Idiom, Meta, Severity};

/// Another call that a finding involves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Related {
    pub place: Place,
    pub label: String,
}

/// The life of an object that a finding involves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    pub noun: &'static str,
    pub handle: u64,
    /// In time order.
    pub events: Vec<Related>,
}

impl History {
    pub fn of(object: &Object) -> Self {
        let event = |place, label: &str| Related { place, label: label.to_owned() };
        let mut events =
            vec![event(object.created, if object.is_foreign { "first seen" } else { "created" })];
        if object.counted() != object.created {
            events.push(match object.references {
                0 => event(object.counted(), "released"),
                count => event(object.counted(), &format!("reference count became {count}")),
            });
        }
        Self { noun: object.noun(), handle: object.handle, events }
    }
}

/// Wall time that the fix gives back, over all occurrences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saving {
    pub ns: u64,
    /// What each repeating step gains, for a fault that lies in those.
    pub per_step_ns: Option<u64>,
    /// The recorder's overhead is unknown, so the figure is to be worded "at most".
    pub is_upper_bound: bool,
}

/// `heading: item, item, ...`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Brief {
    pub heading: &'static str,
    pub item: String,
}

/// The wording of a finding. Text may come from the trace, and must stay text in every output.
#[derive(Clone, Debug, Default)]
pub struct Diagnostic {
    /// What is wrong: one line, in lower case, with no full stop.
    pub message: String,
    /// The smallest fix.
    pub help: String,
    /// The kind of that fix. Where a framework made the call, its words for this replace `help`.
    /// A proposal without one is withheld there, since a script could not follow it.
    pub idiom: Option<Idiom>,
    /// Causes and caveats.
    pub notes: Vec<String>,
    /// A compiler's whole log, for reports with room for it. The notes quote its first lines.
    pub log: Option<String>,
    pub related: Vec<Related>,
    pub objects: Vec<History>,
    /// Set where the finding is so minor that a text report lists it on a line with its like.
    pub brief: Option<Brief>,
    /// Where it differs from the rule's.
    pub severity: Option<Severity>,
    /// The call returned an error, which stays proven whatever else the trace has lost.
    pub is_about_failure: bool,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), ..Self::default() }
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    pub fn idiom(self, idiom: Idiom) -> Self {
        Self { idiom: Some(idiom), ..self }
    }

    pub fn about_failure(self) -> Self {
        Self { is_about_failure: true, ..self }
    }

    /// For a finding that explains why `call` failed.
    pub fn failed(self, call: &Call) -> Self {
        self.note(format!("the call failed with {}", call.status_name())).about_failure()
    }

    /// Lowers it to a note, and says why.
    pub fn only_a_note(self, reason: impl Into<String>) -> Self {
        self.severity(Severity::Note).note(reason)
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn related(mut self, place: impl Into<Option<Place>>, label: impl Into<String>) -> Self {
        self.related.extend(place.into().map(|place| Related { place, label: label.into() }));
        self
    }

    /// For a finding that the absence of a call proves, in a trace that may lack its last calls.
    pub fn may_be_among_lost_calls(self, missing: &str) -> Self {
        self.only_a_note(format!(
            "the legacy profiler can lose a program's last calls, and the {missing} may be among \
             them"
        ))
    }

    /// Adds the object's history.
    pub fn object(mut self, object: &Object) -> Self {
        self.objects.push(History::of(object));
        self
    }

    /// Adds the object's history, and its creation as a related place.
    pub fn created(self, object: &Object) -> Self {
        if object.is_foreign {
            return self.object(object);
        }
        self.related(object.created, format!("the {} was created here", object.noun()))
            .object(object)
    }
}

/// One line to change, with all its occurrences.
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static Meta,
    pub severity: Severity,
    pub diagnostic: Diagnostic,
    /// It is about wasted time, so its severity depends on times. Otherwise it is about a bug.
    pub is_proposal: bool,
    pub saving: Option<Saving>,
    pub kernel: Option<String>,
    /// Tells apart causes at one place. It is the same in every run of the program.
    pub variant: u64,
    /// Exact.
    pub count: u64,
    /// The first few, and never none. The first is the finding's place.
    pub occurrences: Vec<Place>,
    /// The call stacks that lead to the line. The first is that of the finding's place.
    pub callers: Vec<Caller>,
    /// The parts of its saving that lie in marked ranges, by the range's position.
    pub(crate) marked_savings: Vec<(usize, u64)>,
}

impl Finding {
    pub fn place(&self) -> Place {
        self.occurrences[0]
    }

    /// Sorts errors first, then warnings about bugs, then other warnings and notes by saving.
    pub fn urgency(
        severity: Severity,
        is_proposal: bool,
        saving_ns: Option<u64>,
    ) -> impl Ord + use<> {
        Reverse((severity, severity > Severity::Note && !is_proposal, saving_ns))
    }
}
