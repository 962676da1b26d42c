//! The API families. Each lowers its calls to [`Operation`]s, and owns its status codes and the
//! words that advice uses.

pub mod cuda;
mod hip;
pub mod hsa;
pub mod opencl;
mod vocabulary;

use std::borrow::Cow;

pub use vocabulary::Vocabulary;

use crate::api::{Api, Arg, Effect, ObjectKind, Status};
use crate::model::{Model, Object};
use crate::operation::Operation;
use crate::{Call, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    OpenCl,
    Hsa,
    Cuda,
    Hip,
}

/// What an error code says about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The driver does not have the property that a query asked for.
    NoAnswer,
    /// The machine has no platform, or no device of the type asked for.
    NotFound(ObjectKind),
    /// An argument is no valid object of this kind.
    Invalid(ObjectKind),
    /// The same call may succeed with a smaller size.
    TooLarge,
    /// The same call may succeed with other properties or another format.
    Unsupported,
    /// A stored binary is refused. A build from source may still succeed.
    BadBinary,
    NotBuilt,
    UnsetArguments,
    /// A command that the call waited for ended with an error.
    CommandFailed,
    /// A kernel has faulted, and every later call in its context fails too.
    ContextLost,
    Other,
}

/// The cause of a failed call, as far as the trace shows it.
pub struct Explanation<'m> {
    /// Continues "the call failed with ...:".
    pub cause: String,
    pub help: Cow<'static, str>,
    /// The objects whose creation is worth showing.
    pub objects: Vec<&'m Object>,
    pub related: Vec<(Place, String)>,
}

impl<'m> Explanation<'m> {
    fn new(cause: impl Into<String>, help: impl Into<Cow<'static, str>>) -> Self {
        Self { cause: cause.into(), help: help.into(), objects: Vec::new(), related: Vec::new() }
    }

    fn object(mut self, object: &'m Object) -> Self {
        self.objects.push(object);
        self
    }

    fn related(mut self, place: Place, label: impl Into<String>) -> Self {
        self.related.push((place, label.into()));
        self
    }
}

impl Family {
    pub const ALL: &[Self] = &[Self::OpenCl, Self::Hsa, Self::Cuda, Self::Hip];
    /// Those whose traces show commands with their memory and their order, as most rules need.
    pub const WITH_COMMANDS: &[Self] = &[Self::OpenCl, Self::Cuda, Self::Hip];
    pub const WITH_STREAMS: &[Self] = &[Self::Cuda, Self::Hip];

    /// As in the JSON report.
    pub fn id(self) -> &'static str {
        match self {
            Self::OpenCl => "opencl",
            Self::Hsa => "hsa",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "OpenCL",
            Self::Hsa => "HSA",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
        }
    }

    pub fn has_streams(self) -> bool {
        Self::WITH_STREAMS.contains(&self)
    }

    /// What a program creates first and releases last.
    pub(crate) fn outermost_object(self) -> ObjectKind {
        match self {
            Self::OpenCl | Self::Cuda | Self::Hip => ObjectKind::Context,
            Self::Hsa => hsa::RUNTIME,
        }
    }

    /// Whether an object of this kind can be retained, and so need several releases.
    pub fn counts_references(self, kind: ObjectKind) -> bool {
        Api::ALL.iter().any(|api| api.family() == self && api.effect() == Effect::Retain(kind))
    }

    /// Whether commands may stay on the host until their queue is flushed.
    pub fn needs_flush(self) -> bool {
        self == Self::OpenCl
    }

    /// Whether a command that runs on the host may call the API.
    pub fn allows_calls_from_commands(self) -> bool {
        !self.has_streams()
    }

    pub fn status_name(self, status: Status) -> Cow<'static, str> {
        let names = match self {
            Self::OpenCl => crate::api::constants::STATUSES,
            Self::Hsa => crate::api::constants::HSA_STATUSES,
            Self::Cuda | Self::Hip => crate::api::constants::CUDA_STATUSES,
        };
        match names.name(status.0) {
            Some(name) => name.into(),
            None if status == Status::UNKNOWN_ERROR => "an unrecorded error code".into(),
            None if status == Status::UNRECORDED => "unknown".into(),
            None => status.0.to_string().into(),
        }
    }
}

impl Api {
    pub fn vocabulary(self) -> &'static Vocabulary {
        match self.family() {
            Family::OpenCl => opencl::vocabulary(self),
            Family::Hsa => &Vocabulary::PLAIN,
            Family::Cuda => cuda::vocabulary(self),
            Family::Hip => &hip::VOCABULARY,
        }
    }

    /// What a user of this call would call an object of this kind.
    pub fn noun(self, kind: ObjectKind) -> &'static str {
        match kind {
            ObjectKind::Platform => "platform",
            ObjectKind::Device => "sub-device",
            ObjectKind::Context => "context",
            ObjectKind::Queue => self.vocabulary().queue,
            ObjectKind::Memory => "memory object",
            ObjectKind::Allocation => self.vocabulary().allocation,
            ObjectKind::Sampler => "sampler",
            ObjectKind::Program => self.vocabulary().program,
            ObjectKind::Kernel => "kernel",
            ObjectKind::Event => "event",
            ObjectKind::Graph => self.vocabulary().graph,
            ObjectKind::File => "SSG file",
            ObjectKind::Resource(_) if self.family() == Family::Cuda => cuda::noun(kind),
            ObjectKind::Resource(number) => hsa::NOUNS[usize::from(number)],
        }
    }

    /// The function that releases an object of this kind that `self` created.
    pub fn releaser(self, kind: ObjectKind) -> Option<Self> {
        let paired = match self.family() {
            Family::OpenCl => opencl::releaser(self),
            Family::Hsa => hsa::releaser(self),
            Family::Cuda => cuda::releaser(self),
            Family::Hip => None,
        };
        let releases =
            |api: &Self| api.family() == self.family() && api.effect() == Effect::Release(kind);
        paired.or_else(|| Self::ALL.iter().copied().find(releases))
    }
}

impl<'a> Call<'a> {
    /// What the call asks for, whether or not it succeeded.
    pub fn operation(&self) -> Operation<'a> {
        let range_name = || self.text(Arg::Name).filter(|name| !name.is_empty());
        match (self.api(), self.api().family()) {
            (Api::Gap, _) => Operation::Gap,
            (Api::MarkerBegin, _) => Operation::BeginRange(range_name()),
            (Api::MarkerEnd, _) => Operation::EndRange(range_name()),
            (_, Family::OpenCl) => opencl::lower(self),
            (_, Family::Hsa) => hsa::lower(self),
            (_, Family::Cuda | Family::Hip) => cuda::lower(self),
        }
    }

    /// Whether it returned an error. A call that never returned has neither failed nor succeeded.
    pub fn failed(&self) -> bool {
        let is_error = || match self.api().family() {
            Family::OpenCl => true,
            Family::Hsa => hsa::is_error(self.status),
            Family::Cuda | Family::Hip => cuda::is_error(self.status),
        };
        self.status != Status::SUCCESS && self.returned && is_error()
    }

    pub fn succeeded(&self) -> bool {
        self.returned && !self.failed()
    }

    pub fn status_name(&self) -> Cow<'static, str> {
        let of_runtime = cuda::runtime_status_name(self).map(Cow::Owned);
        of_runtime.unwrap_or_else(|| self.api().family().status_name(self.status))
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failed().then(|| match self.api().family() {
            Family::OpenCl => opencl::failure(self),
            Family::Hsa => hsa::failure(self),
            Family::Cuda | Family::Hip => cuda::failure(self),
        })
    }

    /// Whether the thread can be held up in the call until the device or a compiler is done.
    pub fn can_block(&self) -> bool {
        match self.api().family() {
            Family::OpenCl => opencl::can_block(self),
            Family::Hsa => false,
            Family::Cuda | Family::Hip => cuda::can_block(self),
        }
    }

    /// Why the call failed. `model` must not have applied any later call yet.
    pub fn explain<'m>(&self, model: &'m Model) -> Option<Explanation<'m>> {
        match self.api().family() {
            Family::OpenCl => opencl::explain(model, self),
            Family::Hsa => None,
            Family::Cuda | Family::Hip => cuda::explain(model, self),
        }
    }
}
