//! `devices`, and the file that it saves.

use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{BinaryBytes, DecimalBytes};
use trace_lint_capture::probe::{self, Device};
use trace_lint_trace::device::DeviceFacts;

use crate::text::{self, Text};
use crate::{output, render};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DevicesFormat {
    Text,
    /// What `--devices` reads
    Json,
}

#[derive(Clone, Debug, clap::Args)]
pub struct DevicesArgs {
    /// How to print the devices
    #[arg(long, value_enum, default_value = "text")]
    pub format: DevicesFormat,
    /// Only query the devices; do not run the short benchmark on each
    #[arg(long)]
    pub no_measure: bool,
}

/// Prints this machine's OpenCL and CUDA devices.
pub fn devices(args: &DevicesArgs) -> Result<()> {
    let devices = probe::devices(!args.no_measure)?;
    output::stdout(|out| match args.format {
        DevicesFormat::Json => render::json::write(out, &probe::to_json(&devices)),
        DevicesFormat::Text => {
            write!(out, "{}", devices.iter().map(describe).collect::<Vec<_>>().join("\n"))
        }
    })
}

/// Reads the saved output of `devices --format json`.
pub fn load_devices(path: &Path) -> Result<Vec<DeviceFacts>> {
    let facts = probe::read_facts(&text::read_file(path)?);
    facts.with_context(|| format!("cannot use the device file {}", path.display()))
}

fn describe(device: &Device) -> String {
    let (facts, measured) = (device.facts(), &device.measured);
    let (kind, evidence) = facts.kind();
    let number = |value: Option<u64>| value.map(|value| value.to_string());
    let unit = |value: Option<u64>, unit| value.map(|value| format!("{value} {unit}"));
    let bytes = |value: Option<u64>| value.map(|value| BinaryBytes(value).to_string());
    let rate = |value: Option<u64>| value.map(|value| format!("{}/s", DecimalBytes(value)));
    let flag = |value: Option<bool>| value.map(|value| if value { "yes" } else { "no" }.to_owned());
    let sizes = |values: &Option<Vec<u64>>, separator| {
        Some(values.as_ref()?.iter().map(u64::to_string).collect::<Vec<_>>().join(separator))
    };
    let list = |values: &Option<Vec<String>>| {
        values
            .as_ref()
            .map(|values| if values.is_empty() { "none".into() } else { values.join(", ") })
    };

    let standard = [
        ("kind", Some(format!("{} ({evidence})", kind.as_str()))),
        ("vendor", device.vendor.clone()),
        ("platform", device.platform_name.clone()),
        ("version", device.version.clone()),
        ("driver", device.driver_version.clone()),
        ("host-unified memory", flag(device.host_unified_memory)),
        ("compute units", number(device.compute_units)),
        ("clock", unit(device.clock_mhz, "MHz")),
        ("work-group limit", number(device.max_work_group_size)),
        ("limit by dimension", sizes(&device.max_work_item_sizes, " x ")),
        ("preferred multiple", number(facts.preferred_multiple)),
        ("global memory", bytes(device.global_memory)),
        ("largest allocation", bytes(device.max_allocation)),
        ("global cache", bytes(device.global_cache)),
        ("local memory", bytes(device.local_memory)),
        ("constant memory", bytes(device.constant_memory)),
        ("base alignment", unit(device.base_alignment, "bytes")),
        ("images", flag(device.images)),
        ("fp16", flag(device.fp16)),
        ("fp64", flag(device.fp64)),
        ("sub-groups", flag(device.sub_groups)),
        ("SVM", list(&device.svm)),
        ("USM", list(&device.usm)),
        ("sharing", list(&device.sharing)),
    ];
    let where_offered = [
        ("board", device.board_name.clone()),
        ("sub-group sizes", sizes(&device.sub_group_sizes, ", ")),
        ("UUID", device.uuid.clone()),
        ("LUID", device.luid.clone()),
        ("PCI address", device.pci_address.clone()),
        ("compute capability", device.nvidia_compute_capability.clone()),
        ("IP version", device.intel_ip_version.map(|version| format!("{version:#x}"))),
        ("slices", number(device.intel_slices)),
        ("sub-slices per slice", number(device.intel_sub_slices_per_slice)),
        ("EUs per sub-slice", number(device.intel_eus_per_sub_slice)),
        ("pinned write", rate(measured.pinned_write_bandwidth)),
        ("pinned read", rate(measured.pinned_read_bandwidth)),
        ("pageable write", rate(measured.pageable_write_bandwidth)),
        ("copy", rate(measured.copy_bandwidth)),
        ("short command", unit(measured.command_ns, "ns")),
        ("command and wait", unit(measured.round_trip_ns, "ns")),
        ("profiling an enqueue", unit(measured.profiling_enqueue_ns, "ns more")),
        ("profiling a wait", unit(measured.profiling_round_trip_ns, "ns more")),
    ];

    let mut text =
        format!("{}\n", Text::from(device.name.as_deref().unwrap_or("(unnamed device)")));
    let offered = where_offered.into_iter().filter(|(_, value)| value.is_some());
    for (label, value) in standard.into_iter().chain(offered) {
        let _ =
            writeln!(text, "  {label:<21} {}", Text::from(value.as_deref().unwrap_or("unknown")));
    }
    text
}
