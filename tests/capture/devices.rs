//! `devices`, and the file that it saves.

use std::fs;

use serde_json::Value;

use crate::support::*;

#[test]
fn pocl_is_a_cpu() {
    let bench = bench!();
    let file: Value = serde_json::from_slice(&bench.run("devices --format json").stdout).unwrap();
    let mut devices = file["devices"].as_array().unwrap().iter();
    let Some(pocl) =
        devices.find(|device| device["platform_name"] == "Portable Computing Language")
    else {
        return assert!(std::env::var_os("CI").is_none(), "PoCL is not installed");
    };
    assert_eq!(
        (&pocl["kind"], &pocl["evidence"]),
        (&"cpu".into(), &"its device type is CPU".into())
    );
    for key in ["compute_units", "base_alignment", "pinned_write_bandwidth", "round_trip_ns"] {
        assert!(pocl[key].as_u64().unwrap() > 0, "{key}");
    }
    assert_eq!(pocl["intel_slices"], Value::Null);

    let text = stdout(&bench.run("devices --no-measure"));
    assert!(text.contains("cpu (its device type is CPU)") && !text.contains("pinned"), "{text}");
}

#[test]
fn a_missing_loader_or_platform_says_what_to_install() {
    let bench = bench!();
    let mut devices = bench.trace_lint("devices");
    devices.env("OCL_ICD_VENDORS", bench.path("tmp")).env_remove("OCL_ICD_FILENAMES");
    assert_fails(&devices.output().unwrap(), "pocl-opencl-icd");

    for name in ["libOpenCL.so", "libOpenCL.so.1"] {
        fs::write(bench.path(name), "").unwrap();
    }
    let output = devices.env("LD_LIBRARY_PATH", bench.path(".")).output().unwrap();
    assert_fails(&output, "ocl-icd-libopencl1");
}

/// The file is the output of the first release, and must open in every later one.
#[test]
fn a_saved_file_applies_to_a_trace_from_its_machine() {
    let bench = Bench::new();
    let saved = fs::read_to_string(source("devices-v1.json")).unwrap();
    let facts = trace_lint::live::load_devices(&source("devices-v1.json")).unwrap();
    assert!(
        facts.iter().all(|device| device.compute_units.is_some() && device.command_ns.is_some())
    );

    // As PowerShell saves it, and with a kind that the name alone would not give.
    let edited = saved
        .replace(facts[0].name.as_deref().unwrap(), "NVIDIA H100 80GB HBM3")
        .replace("\"discrete\"", "\"other\"")
        .replace("\"cpu\"", "\"other\"");
    let wide: Vec<u8> =
        format!("\u{FEFF}{edited}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(bench.path("devices.json"), wide).unwrap();
    for (options, kind) in
        [("--format json", "discrete"), ("--format json --devices devices.json", "other")]
    {
        let output =
            bench.trace_lint(options).arg(source("../traces/h100-clfft.atp")).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["traces"][0]["devices"][0]["kind"], kind);
    }
}
