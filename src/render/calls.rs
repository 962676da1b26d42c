//! The flattened call records, as the rules see them.

use std::fmt::Write as _;
use std::io::{self, Write};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value as Json, json};
use trace_lint_trace::Value;
use trace_lint_trace::api::{Arg, ArgKind, Returns, Status};
use trace_lint_trace::family::Family;

use super::json;
use crate::calls::{Annotated, Involved};
use crate::redact;
use crate::report::Frame;
use crate::text::Text;

#[derive(Serialize)]
struct Record<'a> {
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
    /// The handle of each object that it makes or uses, by the object's name.
    objects: IndexMap<&'a str, String>,
    kernel: Option<&'a str>,
    hash: Option<String>,
    #[serde(flatten)]
    site: Option<&'a Frame>,
    source_line: Option<&'a Text>,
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

impl<'a> Record<'a> {
    fn new(&Annotated { call, time, involved, site }: &Annotated<'a>) -> Self {
        let has_times = time.is_some();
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
            result: has_result.then(|| hex(call.result)),
            repeats: call.repeats,
            arguments,
            objects: involved.objects.iter().map(|it| (&*it.name, hex(it.handle))).collect(),
            kernel: involved.kernel.as_deref(),
            hash: call.details.and_then(|details| details.hash).map(hex),
            site: site.map(|site| &site.frame),
            source_line: site.and_then(|site| site.source_line.as_ref()),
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

fn hex(number: u64) -> String {
    format!("{number:#x}")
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
        _ => json!(hex(number)),
    };
    Some(match value {
        Value::Unknown => return None,
        Value::Null => Json::Null,
        Value::Number(value) => number(value),
        Value::List(values) => values.iter().copied().map(number).collect(),
        Value::Text(text) => json!(redact::macro_values(&text)),
    })
}

pub fn write_json(out: &mut dyn Write, annotated: &Annotated) -> io::Result<()> {
    writeln!(out, "{}", json::line(&Record::new(annotated))?)
}

pub fn write_text(out: &mut dyn Write, annotated: &Annotated) -> io::Result<()> {
    let (record, Annotated { call, time, involved, .. }) = (Record::new(annotated), annotated);
    let mut line = String::new();
    if let Some(time) = *time {
        let (ms, us) = (time as f64 / 1e6, call.duration() as f64 / 1e3);
        let _ = write!(line, "{ms:>13.6} ms {us:>12.3} µs  ");
    }
    let argument = |(name, value)| format!("{name}={}", plain(value, involved));
    let arguments = record.arguments.iter().map(argument).collect::<Vec<_>>().join(", ");
    let (thread, index, api) = (record.thread, record.index, record.api.raw());
    let _ = write!(line, "thread {thread} #{index:<5} {api}({arguments})");
    let _ = match (&record.status, &record.result) {
        (None, _) => write!(line, " did not return"),
        (_, Some(result)) if call.succeeded() => match name_of(result, involved) {
            Some(name) => write!(line, " = {name} ({result})"),
            None => write!(line, " = {result}"),
        },
        (Some(status), _) => write!(line, " = {status}"),
    };
    let used = involved.objects.iter().filter(|object| object.is_used_by_launch);
    let used: Vec<_> = used.map(|object| &*object.name).collect();
    let code = record.source_line.map(|code| format!(": {}", code.raw().trim()));
    let details = [
        record.kernel.map(|kernel| format!("kernel {kernel}")),
        (!used.is_empty()).then(|| format!("uses {}", used.join(" "))),
        record.hash.map(|hash| format!("hash {hash}")),
        (record.repeats > 1).then(|| format!("{} times", record.repeats)),
        record.site.map(|frame| format!("in {frame}{}", code.unwrap_or_default())),
    ];
    details.into_iter().flatten().for_each(|detail| _ = write!(line, ", {detail}"));
    writeln!(out, "{}", Text::from(line))
}

/// `buffer3` for a handle, or `allocation0+64` for a pointer.
fn name_of(value: &str, involved: &Involved) -> Option<String> {
    let value = u64::from_str_radix(value.strip_prefix("0x")?, 16).ok()?;
    let object = involved.objects.iter().find(|object| object.value == value)?;
    Some(match object.offset {
        0 => object.name.to_string(),
        offset => format!("{}+{offset}", object.name),
    })
}

fn plain(value: &Json, involved: &Involved) -> String {
    match value {
        Json::Null => "NULL".to_owned(),
        Json::String(text) if text.is_empty() || text.contains(' ') => format!("\"{text}\""),
        Json::String(text) => name_of(text, involved).unwrap_or_else(|| text.clone()),
        Json::Array(values) => {
            let values: Vec<_> = values.iter().map(|value| plain(value, involved)).collect();
            format!("[{}]", values.join(","))
        }
        _ => value.to_string(),
    }
}
