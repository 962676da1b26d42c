//! One event of the file, in Chrome's trace format.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Fault, first_value};
use crate::read::profile::{Context, Correlation, LaunchShape, RangeKind};
use crate::read::record::MAX_TIME;

/// An event with a start and an end, of a category that trace-lint reads.
pub(super) struct Span<'a> {
    pub kind: Kind,
    pub name: Cow<'a, str>,
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Range(RangeKind),
    Call,
    /// The driver's own record of a call that waits.
    Wait,
    Kernel,
    Copy,
    Fill,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    ph: Cow<'a, str>,
    #[serde(borrow, default)]
    cat: Cow<'a, str>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    /// These stay text until the category shows that they are needed.
    tid: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

/// Numbers stay text here, since those of a HIP call are in quotes.
#[derive(Default, Deserialize)]
pub(super) struct Arguments<'a> {
    #[serde(borrow)]
    pub correlation: Option<&'a RawValue>,
    pub device: Option<&'a RawValue>,
    pub context: Option<&'a RawValue>,
    pub stream: Option<&'a RawValue>,
    pub grid: Option<&'a RawValue>,
    pub block: Option<&'a RawValue>,
    pub bytes: Option<&'a RawValue>,
    pub size: Option<&'a RawValue>,
    /// In a HIP call, the `hipMemcpyKind`.
    pub kind: Option<&'a RawValue>,
    pub wait_on_stream: Option<&'a RawValue>,
    pub wait_on_cuda_event_record_corr_id: Option<&'a RawValue>,
}

/// Microseconds since 1970 with three decimals have more digits than a float.
fn nanoseconds(microseconds: &RawValue) -> Option<u64> {
    let text = microseconds.get().trim_matches('"');
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let exact = || {
        let digits =
            fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| fraction.bytes())?;
        let digits = digits.chain(*b"000").take(3);
        let fraction = digits.fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0'));
        whole.parse::<u64>().ok()?.checked_mul(1000)?.checked_add(fraction)
    };
    let rounded = || Some((text.parse::<f64>().ok()? * 1000.0).round() as u64);
    exact().or_else(rounded).filter(|&time| time < MAX_TIME / 2)
}

pub(super) fn number(value: Option<&RawValue>) -> Option<u64> {
    value?.get().trim_matches('"').parse().ok()
}

/// Kineto writes -1, with or without a sign, where it does not know one.
pub(super) fn id(value: Option<&RawValue>) -> Option<u32> {
    u32::try_from(number(value)?).ok().filter(|&id| id != u32::MAX)
}

/// The event at the start of `text` if it is a [`Span`], and its length.
pub(super) fn parse(text: &str) -> Result<(Option<Span<'_>>, usize), Fault> {
    let (event, length) = first_value::<Event>(text)?;
    let span = event.kind().map(|kind| event.into_span(kind).ok_or(Fault::Damaged));
    Ok((span.transpose()?, length))
}

impl<'a> Event<'a> {
    /// The capitalized categories are those of PyTorch before 1.13.
    fn kind(&self) -> Option<Kind> {
        Some(match &*self.cat {
            // Flow arrows, counters, instants and the names of threads.
            _ if self.ph != "X" => return None,
            "cpu_op" | "Operator" if self.name.starts_with("ProfilerStep#") => {
                Kind::Range(RangeKind::Marked)
            }
            "cpu_op" | "Operator" => Kind::Range(RangeKind::Operator),
            "user_annotation" => Kind::Range(RangeKind::Marked),
            // Built-in functions and modules have no file, and their names hold addresses.
            "python_function" if self.name.contains("): ") => Kind::Range(RangeKind::Python),
            "cuda_runtime" | "cuda_driver" | "Runtime" => Kind::Call,
            "cuda_sync" => Kind::Wait,
            "kernel" | "Kernel" => Kind::Kernel,
            "gpu_memcpy" | "Memcpy" => Kind::Copy,
            "gpu_memset" | "Memset" => Kind::Fill,
            _ => return None,
        })
    }

    fn into_span(self, kind: Kind) -> Option<Span<'a>> {
        let start = nanoseconds(self.ts?)?;
        let end = start + self.dur.map_or(Some(0), nanoseconds)?;
        let arguments = match self.args.filter(|_| !matches!(kind, Kind::Range(_))) {
            Some(args) => serde_json::from_str(args.get()).ok()?,
            None => Arguments::default(),
        };
        let tid = self.tid.map_or("0", |tid| tid.get().trim_matches('"'));
        let thread = tid.parse().map(i64::unsigned_abs);
        let thread = thread.unwrap_or_else(|_| u64::from(FxBuildHasher.hash_one(tid) as u32));
        Some(Span { kind, name: self.name, start, end, thread, arguments })
    }
}

impl Arguments<'_> {
    pub fn correlation(&self) -> Correlation {
        Correlation { process: 0, id: number(self.correlation).unwrap_or(0) as u32 }
    }

    pub fn context(&self) -> Context {
        let [device, number] = [self.device, self.context].map(|it| id(it).unwrap_or(0));
        Context { process: 0, device, number }
    }

    pub fn shape(&self) -> Option<LaunchShape> {
        let triple = |value: &RawValue| serde_json::from_str(value.get()).ok();
        Some(LaunchShape { grid: triple(self.grid?)?, block: triple(self.block?)? })
    }
}
