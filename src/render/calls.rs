//! The flattened call records, as the rules see them.

use std::fmt::Write as _;
use std::io::{self, Write};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value as Json, json};
use trace_lint_trace::api::{Arg, ArgKind, Returns, Status};
use trace_lint_trace::family::Family;
use trace_lint_trace::{Call, Value};

use super::json;
use crate::redact;
use crate::text::Text;

#[derive(Serialize)]
struct Record {
    thread: u64,
    index: u32,
    api: Text,
    trace_line: u32,
    start_ns: Option<u64>,
    end_ns: Option<u64>,
    /// `None` if the call never returned.
    status: Option<String>,
    result: Option<String>,
    repeats: u32,
    arguments: IndexMap<String, Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Command>,
}

#[derive(Serialize)]
struct Command {
    device: Text,
    kernel: Option<Text>,
    bytes: Option<u64>,
    start_ns: Option<u64>,
    end_ns: Option<u64>,
    times_are_estimates: bool,
}

impl Record {
    fn new(call: &Call, has_times: bool) -> Self {
        let mut arguments = IndexMap::new();
        for (position, (arg, value)) in call.arguments().enumerate() {
            let is_named = arg != Arg::Skipped && !arguments.contains_key(arg.name());
            if let Some(value) = argument(call.api().family(), arg, value) {
                arguments.insert(
                    if is_named { arg.name().to_owned() } else { format!("arg{position}") },
                    value,
                );
            }
        }
        let text = |bytes| Text::from(String::from_utf8_lossy(bytes));
        let has_result = call.returned && call.api().signature().returns == Returns::Pointer;
        Self {
            thread: call.place.thread,
            index: call.place.index,
            api: call.name().into(),
            trace_line: call.place.line,
            start_ns: has_times.then_some(call.place.time),
            end_ns: has_times.then_some(call.end),
            status: call.returned.then(|| call.status_name().into_owned()),
            result: has_result.then(|| format!("{:#x}", call.result)),
            repeats: call.repeats,
            arguments,
            command: call.execution.map(|execution| Command {
                device: text(execution.device),
                kernel: (!execution.kernel.is_empty()).then(|| text(execution.kernel)),
                bytes: execution.bytes,
                start_ns: execution.times.map(|times| times.started),
                end_ns: execution.times.map(|times| times.ended),
                times_are_estimates: execution.times.is_some_and(|times| times.is_estimate),
            }),
        }
    }
}

/// `None` for what the trace does not show. Handles are text, as not all JSON readers have 64 bits.
fn argument(family: Family, arg: Arg, value: Value) -> Option<Json> {
    use ArgKind::*;
    let number = |number: u64| match arg.kind() {
        Enum(names) => names.name(number).map_or(json!(number), |name| json!(name)),
        Flags(names) => json!(names.flags(number)),
        ErrorOut | StatusesOut(_) => json!(family.status_name(Status(number as i32))),
        ExecutionStatus => json!(number as i32),
        Uint | Size | UintOut | SizeOut | Sizes(_) | Triple | ImageDescription | BufferRegion
        | InfoValue => json!(number),
        _ => json!(format!("{number:#x}")),
    };
    Some(match value {
        Value::Unknown => return None,
        Value::Null => Json::Null,
        Value::Number(value) => number(value),
        Value::List(values) => values.iter().copied().map(number).collect(),
        Value::Text(text) => json!(redact::macro_values(&text)),
    })
}

pub fn write_json(out: &mut dyn Write, call: &Call, has_times: bool) -> io::Result<()> {
    writeln!(out, "{}", json::line(&Record::new(call, has_times))?)
}

/// `origin` is the time of the first call, in a trace that has times.
pub fn write_text(out: &mut dyn Write, call: &Call, origin: Option<u64>) -> io::Result<()> {
    let record = Record::new(call, origin.is_some());
    let mut line = String::new();
    if let Some(origin) = origin {
        let since = (i128::from(call.place.time) - i128::from(origin)) as f64;
        let _ =
            write!(line, "{:>13.6} ms {:>12.3} µs  ", since / 1e6, call.duration() as f64 / 1e3);
    }
    let arguments: Vec<_> =
        record.arguments.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect();
    let _ = write!(
        line,
        "thread {} #{:<5} {}({})",
        record.thread,
        record.index,
        record.api.raw(),
        arguments.join(", ")
    );
    let _ = match (&record.status, &record.result) {
        (None, _) => write!(line, " did not return"),
        (_, Some(result)) if call.succeeded() => write!(line, " = {result}"),
        (Some(status), _) => write!(line, " = {status}"),
    };
    if let Some(kernel) = record.command.and_then(|command| command.kernel) {
        let _ = write!(line, ", kernel {}", kernel.raw());
    }
    if record.repeats > 1 {
        let _ = write!(line, ", {} times", record.repeats);
    }
    writeln!(out, "{}", Text::from(line))
}

fn plain(value: &Json) -> String {
    match value {
        Json::Null => "NULL".to_owned(),
        Json::String(text) if text.is_empty() || text.contains(' ') => format!("\"{text}\""),
        Json::String(text) => text.clone(),
        Json::Array(values) => {
            format!("[{}]", values.iter().map(plain).collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}
