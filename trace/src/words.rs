//! Wording that findings and reports share.

use crate::Place;
use crate::model::{Kernel, Model, Name};

/// `1 buffer`, `1,200 buffers`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `once`, `12 times`.
pub fn times(number: u64) -> String {
    if number == 1 { "once".to_owned() } else { count(number, "time") }
}

/// `a, b and 5 more`.
pub fn some_of(items: &[impl ToString], limit: usize) -> String {
    let shown: Vec<_> = items.iter().take(limit).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {} more", shown.join(", "), grouped(rest as u64)),
    }
}

/// `a buffer`, `an image`, `an HSA signal`.
pub fn a(noun: &str) -> String {
    let is_spoken_with_vowel = noun.starts_with(['a', 'e', 'i', 'o', 'H', 'S']);
    format!("{} {noun}", if is_spoken_with_vowel { "an" } else { "a" })
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Three significant digits in the largest unit that fits.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// `512 B`, `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// `840 ns`, `12.5 ms`.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// `640x480`.
pub fn sizes(sizes: &[u64]) -> String {
    sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

/// ``kernel `blur` `` for a launch, else the name of the call.
pub fn command(model: &Model, place: Place, kernel: Option<Name>) -> String {
    match kernel {
        Some(name) => format!("kernel `{}`", model.name(name)),
        None => format!("`{}`", place.api.name()),
    }
}

/// ``argument 2 (`input`)``, or without the name where the trace lacks it.
pub fn argument(kernel: &Kernel, index: u32) -> String {
    match kernel.declaration(index).filter(|declared| !declared.name.is_empty()) {
        Some(declared) => format!("argument {index} (`{}`)", declared.name),
        None => format!("argument {index}"),
    }
}

/// `float* input`, if the trace has the argument's type and name.
pub fn declaration(kernel: &Kernel, index: u32) -> Option<String> {
    let declared = kernel.declaration(index).filter(|declared| !declared.type_name.is_empty())?;
    Some(format!("{} {}", declared.type_name, declared.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!(count(1_002_003, "call"), "1,002,003 calls");
        assert_eq!([bytes(512), bytes(3 << 19), bytes(16 << 20)], ["512 B", "1.50 MiB", "16 MiB"]);
        assert_eq!([duration(840), duration(12_540_000)], ["840 ns", "12.5 ms"]);
    }
}
