//! The files of `torch.profiler` and of Nsight Systems.

mod kineto;
mod nsight;
mod rules;

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::project::Project;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// What the report says of the file `name`.
fn trace_report(project: &Project, name: &str) -> Value {
    project.run(&format!("{name} --format json")).json()["traces"][0].take()
}

fn calls(project: &Project, name: &str) -> Vec<Value> {
    let text = project.run(&format!("calls {name} --format json")).stdout;
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One field of each item of a list.
fn column<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    items.into_iter().map(|item| item[key].clone()).collect()
}

/// Composes a file of `torch.profiler`. Times are microseconds, and one thread makes all calls.
struct Profile {
    device: &'static str,
    events: Vec<Value>,
    now: u64,
    /// When each stream is idle again.
    idle: [u64; 2],
    correlation: u64,
}

impl Profile {
    fn new(device: &'static str) -> Self {
        Self { device, events: Vec::new(), now: 1000, idle: [0; 2], correlation: 0 }
    }

    fn nvidia() -> Self {
        Self::new("NVIDIA H100 80GB HBM3")
    }

    fn event(&mut self, category: &str, name: &str, [start, length]: [u64; 2], mut args: Value) {
        args["correlation"] = self.correlation.into();
        self.events.push(json!({
            "ph": "X", "cat": category, "name": name, "tid": 1, "ts": start, "dur": length, "args": args
        }));
    }

    fn call_with(&mut self, name: &str, length: u64, args: Value) -> &mut Self {
        self.correlation += 1;
        self.event("cuda_runtime", name, [self.now, length], args);
        self.now += length + 1;
        self
    }

    fn call(&mut self, name: &str) -> &mut Self {
        self.call_with(name, 4, json!({}))
    }

    /// A call that returns when `stream` is idle.
    fn wait(&mut self, name: &str, stream: usize) -> &mut Self {
        self.call_with(name, self.idle[stream].saturating_sub(self.now) + 2, json!({}))
    }

    /// What the latest call makes the device do.
    fn activity(&mut self, category: &str, name: &str, length: u64, mut args: Value) -> &mut Self {
        let stream = args["stream"].as_u64().unwrap_or(0);
        args["stream"] = stream.into();
        let start = self.idle[stream as usize].max(self.now);
        self.idle[stream as usize] = start + length;
        self.event(category, name, [start, length], args);
        self
    }

    fn kernel(&mut self, stream: usize, length: u64) -> &mut Self {
        let args = json!({"stream": stream, "grid": [1024, 1, 1], "block": [256, 1, 1]});
        self.activity("kernel", "stir", length, args)
    }

    fn launch(&mut self, stream: usize, length: u64) -> &mut Self {
        self.call("cudaLaunchKernel").kernel(stream, length)
    }

    fn project(&self) -> Project {
        let devices = [json!({"id": 0, "name": self.device, "numSms": 132, "warpSize": 32})];
        let project = Project::new();
        let file = json!({"deviceProperties": devices, "traceEvents": self.events});
        project.write("app.json", file.to_string());
        project
    }

    fn report(&self) -> Value {
        trace_report(&self.project(), "app.json")
    }

    /// The messages of one rule, however little it would save.
    fn messages(&self, rule: &str) -> Vec<Value> {
        let project = self.project();
        let floors = "min-saving-us = 0\nmin-share-percent = 0";
        project.write("trace-lint.toml", format!("[thresholds.{rule}]\n{floors}"));
        project.findings(&format!("app.json --select {rule}"), "message")
    }
}
