//! What a device's name alone proves.

use super::{DeviceKind, Vendor};

pub(super) fn normal(name: &str) -> String {
    name.replace("&nbsp;", " ").replace('_', " ").trim().to_lowercase()
}

/// AMD's code names: the kind, unless the name covers both, and the wavefront.
fn amd(name: &str) -> Option<(Option<DeviceKind>, u64)> {
    let name = normal(name);
    let code_name = name.split([':', '+']).next()?;
    include_str!("amd.tsv").lines().find_map(|row| {
        let (kind, wavefront) =
            row.strip_prefix(code_name)?.strip_prefix('\t')?.split_once('\t')?;
        Some((DeviceKind::from_name(kind), wavefront.parse().ok()?))
    })
}

/// Product lines that exist in one kind only. The first match wins.
const PRODUCT_LINES: [(DeviceKind, &[&str]); 5] = [
    (DeviceKind::Other, &["oclgrind", "fpga"]),
    (DeviceKind::Discrete, &["xe max", "data center gpu", "arc(tm) a", "arc(tm) b5"]),
    (
        DeviceKind::Integrated,
        &["hd graphics", "iris", "mali", "adreno", "powervr", "tegra", "jetson", "apple m"],
    ),
    (
        DeviceKind::Discrete,
        &[
            "geforce gtx",
            "geforce rtx",
            "nvidia rtx",
            "quadro rtx",
            "titan",
            "tesla",
            "nvidia a10",
            "nvidia a30",
            "nvidia a40",
            "nvidia l4",
            "nvidia h100",
            "nvidia h20",
            "nvidia h800",
            "nvidia a800",
            "nvidia b200",
            "instinct mi1",
            "instinct mi2",
            "instinct mi300x",
            "instinct mi325",
            "instinct mi35",
        ],
    ),
    (DeviceKind::Cpu, &["cpu", "pthread-", " processor", "amd epyc"]),
];

pub(super) fn kind(name: &str) -> Option<(DeviceKind, String)> {
    let normal = normal(name);
    let kind = match amd(name) {
        Some((kind, _)) => kind?,
        None => PRODUCT_LINES.iter().find(|(_, words)| words.iter().any(|w| normal.contains(w)))?.0,
    };
    Some((kind, format!("its name, {name}")))
}

pub(super) fn is_gpu(name: &str) -> bool {
    match kind(name) {
        Some((kind, _)) => matches!(kind, DeviceKind::Integrated | DeviceKind::Discrete),
        None => amd(name).is_some() || vendor(name) == Some(Vendor::Nvidia),
    }
}

pub(super) fn wavefront(name: &str) -> Option<u64> {
    Some(amd(name)?.1)
}

/// The vendor in a platform, vendor or device name.
pub(super) fn vendor(text: &str) -> Option<Vendor> {
    const WORDS: [(Vendor, &[&str]); 7] = [
        (Vendor::Pocl, &["pocl", "portable computing", "pthread-"]),
        (Vendor::Nvidia, &["nvidia", "geforce", "quadro", "tesla"]),
        (Vendor::Amd, &["amd", "advanced micro", "radeon"]),
        (Vendor::Intel, &["intel"]),
        (Vendor::Arm, &["mali", "arm platform"]),
        (Vendor::Qualcomm, &["qualcomm", "adreno"]),
        (Vendor::Apple, &["apple"]),
    ];
    let normal = normal(text);
    let by_word = WORDS.iter().find(|(_, words)| words.iter().any(|word| normal.contains(word)));
    by_word.map(|(vendor, _)| *vendor).or_else(|| amd(text).map(|_| Vendor::Amd))
}
