//! The JSON that `devices` prints and `--devices` reads.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trace_lint_trace::api::constants::{
    CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU,
};
use trace_lint_trace::device::{DeviceFacts, DeviceKind};

use super::Device;

const VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not the output of `trace-lint devices --format json`: {0}")]
    Malformed(serde_json::Error),
    #[error("it has format version {0}, which needs a newer trace-lint")]
    TooNew(u64),
    #[error("it lists no device")]
    Empty,
    #[error("device {0} in it has no name")]
    Nameless(usize),
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: Option<u64>,
    devices: Vec<T>,
}

#[derive(Serialize)]
struct Entry<'a> {
    kind: &'static str,
    evidence: String,
    #[serde(flatten)]
    device: &'a Device,
}

pub fn to_json(devices: &[Device]) -> impl Serialize {
    let entries = devices.iter().map(|device| {
        let (kind, evidence) = device.facts().kind();
        Entry { kind: kind.as_str(), evidence, device }
    });
    File { version: Some(VERSION), devices: entries.collect() }
}

/// Reads what [`to_json`] wrote, in this release or an earlier one.
pub fn read_facts(json: &str) -> Result<Vec<DeviceFacts>, FileError> {
    let file: File<Map<String, Value>> =
        serde_json::from_str(json).map_err(FileError::Malformed)?;
    if let Some(version) = file.version.filter(|&version| version > VERSION) {
        return Err(FileError::TooNew(version));
    }
    let devices: Vec<DeviceFacts> = file.devices.iter().map(facts).collect();
    match devices.iter().position(|device| device.name.is_none()) {
        Some(index) => Err(FileError::Nameless(index + 1)),
        None if devices.is_empty() => Err(FileError::Empty),
        None => Ok(devices),
    }
}

pub(super) fn facts(fields: &Map<String, Value>) -> DeviceFacts {
    let mut facts = DeviceFacts::default();
    for (key, value) in fields {
        match value {
            Value::String(text) => facts.set(key, text),
            Value::Number(_) | Value::Bool(_) => facts.set(key, &value.to_string()),
            _ => {}
        }
    }
    facts.preferred_multiple =
        facts.preferred_multiple.or_else(|| fields.get("kernel_multiple")?.as_u64());

    // A kind that the other fields do not yield was written by the user, who knows better.
    let stated = fields.get("kind").and_then(Value::as_str).and_then(DeviceKind::from_name);
    let (device_type, unified) = match stated.filter(|&kind| kind != facts.kind().0) {
        Some(DeviceKind::Integrated) => (CL_DEVICE_TYPE_GPU, Some(true)),
        Some(DeviceKind::Discrete) => (CL_DEVICE_TYPE_GPU, Some(false)),
        Some(DeviceKind::Cpu) => (CL_DEVICE_TYPE_CPU, None),
        Some(DeviceKind::Other) => (CL_DEVICE_TYPE_ACCELERATOR, None),
        Some(DeviceKind::Unknown) | None => return facts,
    };
    let device_type = Some(device_type);
    DeviceFacts { device_type, host_unified_memory: unified, integrated_memory: None, ..facts }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_survive_the_file() {
        let mut device = Device { name: Some("Gerät".into()), ..Device::default() };
        device.measured.command_ns = Some(2500);
        let json = serde_json::to_string(&to_json(std::slice::from_ref(&device))).unwrap();
        assert_eq!(read_facts(&json).unwrap(), [device.facts()]);
        assert_eq!(device.facts().command_ns, Some(2500));
    }

    #[test]
    fn a_stated_kind_holds() {
        let json = r#"{"devices": [{"name": "Tahiti", "kind": "integrated"}]}"#;
        assert_eq!(read_facts(json).unwrap()[0].kind().0, DeviceKind::Integrated);
    }

    #[test]
    fn other_files_are_refused_with_the_cause() {
        for (json, cause) in [
            ("Device 0: Tahiti", "not the output"),
            (r#"{"version": 1, "findings": []}"#, "missing field `devices`"),
            (r#"{"version": 2, "devices": []}"#, "newer"),
            (r#"{"devices": []}"#, "no device"),
            (r#"{"devices": [{"kind": "cpu"}]}"#, "no name"),
        ] {
            let message = read_facts(json).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
