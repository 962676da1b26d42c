//! What is known of a device, and the kind that follows from it.

mod names;

use std::fmt;
use std::str::FromStr;

use crate::api::constants::{
    CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_CUSTOM, CL_DEVICE_TYPE_GPU,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DeviceKind {
    /// A GPU that shares the host's memory.
    Integrated,
    Discrete,
    Cpu,
    /// An accelerator, a custom device or a simulator.
    Other,
    #[default]
    Unknown,
}

impl DeviceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Integrated => "integrated",
            Self::Discrete => "discrete",
            Self::Cpu => "cpu",
            Self::Other => "other",
            Self::Unknown => "unknown",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Integrated, Self::Discrete, Self::Cpu, Self::Other, Self::Unknown]
            .into_iter()
            .find(|kind| kind.as_str() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Vendor {
    Amd,
    Nvidia,
    Intel,
    Arm,
    Qualcomm,
    Apple,
    /// PoCL, whatever it runs on.
    Pocl,
    #[default]
    Unknown,
}

/// An OpenCL version: major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

impl Version {
    /// Reads `OpenCL 1.2 anything`, the form that the specification prescribes.
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.strip_prefix("OpenCL ")?.split(' ').next()?.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

macro_rules! facts {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// The properties of a device that analysis uses. `None` is unknown.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct DeviceFacts { $($(#[$doc])* pub $field: Option<$type>,)* }

        impl DeviceFacts {
            /// The known facts by field name, which is their key in a recorded trace.
            pub fn entries(&self) -> Vec<(&'static str, String)> {
                [$((stringify!($field), self.$field.as_ref().map(ToString::to_string))),*]
                    .into_iter()
                    .filter_map(|(key, value)| Some((key, value?)))
                    .collect()
            }

            /// The reverse of [`Self::entries`]. A key of a later release is ignored.
            pub fn set(&mut self, key: &str, value: &str) {
                match key {
                    $(stringify!($field) => self.$field = <$type>::from_str(value).ok(),)*
                    _ => {}
                }
            }

            /// Takes from `other` what is unknown here.
            pub fn fill_from(&mut self, other: &Self) {
                $(if self.$field.is_none() { self.$field.clone_from(&other.$field); })*
            }
        }
    };
}

facts! {
    name: String,
    vendor: String,
    platform_name: String,
    platform_version: String,
    /// `CL_DEVICE_VERSION`.
    version: String,
    driver_version: String,
    /// The bits of `CL_DEVICE_TYPE`.
    device_type: u64,
    /// `CL_DEVICE_HOST_UNIFIED_MEMORY`.
    host_unified_memory: bool,
    /// A vendor's own query for an integrated GPU, such as `CL_DEVICE_INTEGRATED_MEMORY_NV`.
    integrated_memory: bool,
    compute_units: u64,
    max_work_group_size: u64,
    /// Wavefront or warp: the multiple that a work-group size should be.
    preferred_multiple: u64,
    global_memory: u64,
    max_allocation: u64,
    /// Of a sub-buffer's origin, in bytes.
    base_alignment: u64,
    /// Measured, in bytes per second, from pinned host memory to the device.
    pinned_write_bandwidth: u64,
    /// Measured, in bytes per second, from the device to pinned host memory.
    pinned_read_bandwidth: u64,
    /// Measured: what profiling adds to the host time of one enqueue, in nanoseconds.
    profiling_enqueue_ns: u64,
    /// Measured: what profiling adds to a command that the host waits for, in nanoseconds.
    profiling_round_trip_ns: u64,
    /// Measured without profiling: one short command in a long run of them, in nanoseconds.
    command_ns: u64,
    /// Measured without profiling: one short command and a wait for it, in nanoseconds.
    round_trip_ns: u64,
    /// Measured without profiling: the host's time in one enqueue of an empty kernel.
    enqueue_ns: u64,
    /// Measured: what profiling reports as the duration of an empty kernel.
    empty_kernel_ns: u64,
    /// Measured without profiling: one non-blocking write of a few bytes in a long run of them.
    small_write_ns: u64,
    /// Measured: what profiling adds to `small_write_ns`.
    profiling_write_ns: u64,
    /// Measured without profiling: one blocking write of a few bytes.
    blocking_write_ns: u64,
    /// Measured: what profiling adds to `blocking_write_ns`.
    profiling_blocking_write_ns: u64,
    /// Measured, in bytes per second, from ordinary host memory to the device.
    pageable_write_bandwidth: u64,
    /// Measured, in bytes per second, from one buffer to another.
    copy_bandwidth: u64,
    /// Measured: how many work-groups of an empty kernel the device starts in a second.
    work_group_rate: u64,
    /// Seen during the run, while the GPU was not idle: the clock of its compute units.
    lowest_clock_mhz: u64,
    highest_clock_mhz: u64,
    /// Seen likewise: how often power or heat held that clock down.
    throttled_percent: u64,
    /// Seen during the run: the most processes on the GPU that were not the recorded command's.
    other_processes: u64,
}

const CLASSES: u64 =
    CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;

impl DeviceFacts {
    /// The device's kind and the evidence for it. Queries come before the name.
    pub fn kind(&self) -> (DeviceKind, String) {
        self.queried_kind()
            .map(|(kind, evidence)| (kind, evidence.to_owned()))
            .or_else(|| names::kind(self.name.as_deref()?))
            .unwrap_or((DeviceKind::Unknown, "neither a query nor the name shows it".to_owned()))
    }

    /// The kind, where the driver's own answers settle it.
    pub fn queried_kind(&self) -> Option<(DeviceKind, &'static str)> {
        use DeviceKind::*;
        let class = self.device_type.map(|bits| bits & CLASSES);
        match class {
            Some(CL_DEVICE_TYPE_CPU) => return Some((Cpu, "its device type is CPU")),
            Some(CL_DEVICE_TYPE_GPU | 0) | None => {}
            Some(_) => return Some((Other, "its device type is neither just CPU nor just GPU")),
        }
        // OpenCL 3.0 deprecates the unified-memory query, so a vendor's own query comes first.
        match (self.integrated_memory, self.host_unified_memory) {
            (Some(true), _) => Some((Integrated, "the vendor's query reports integrated memory")),
            (Some(false), _) => Some((Discrete, "the vendor's query reports memory of its own")),
            // A CPU has unified memory too.
            (_, Some(true)) if self.is_gpu() => {
                Some((Integrated, "a GPU for which CL_DEVICE_HOST_UNIFIED_MEMORY is true"))
            }
            (_, Some(false)) if self.is_gpu() => {
                Some((Discrete, "a GPU for which CL_DEVICE_HOST_UNIFIED_MEMORY is false"))
            }
            _ => None,
        }
    }

    /// True also where it is unknown whether the GPU is integrated or discrete.
    pub fn is_gpu(&self) -> bool {
        match self.device_type.map(|bits| bits & CLASSES) {
            Some(0) | None => self.name.as_deref().is_some_and(names::is_gpu),
            Some(class) => class == CL_DEVICE_TYPE_GPU,
        }
    }

    /// Whose driver runs the device. That, not the chip, decides what a call costs.
    pub fn driver_vendor(&self) -> Vendor {
        let texts = [&self.platform_name, &self.platform_version, &self.vendor, &self.name];
        texts.into_iter().flatten().find_map(|text| names::vendor(text)).unwrap_or_default()
    }

    /// The wavefront from a query, else from the name. Never a guess.
    pub fn wavefront(&self) -> Option<u64> {
        self.preferred_multiple
            .filter(|&multiple| multiple > 0)
            .or_else(|| names::wavefront(self.name.as_deref()?))
            .or((self.driver_vendor() == Vendor::Nvidia).then_some(32))
    }

    /// The newest OpenCL that both the platform and the device offer.
    pub fn opencl_version(&self) -> Option<Version> {
        let texts = [&self.platform_version, &self.version];
        texts.into_iter().flatten().filter_map(|text| Version::parse(text)).min()
    }

    /// Notes that the device is a GPU, or else a CPU.
    pub(crate) fn add_type(&mut self, is_gpu: bool) {
        *self.device_type.get_or_insert(0) |=
            if is_gpu { CL_DEVICE_TYPE_GPU } else { CL_DEVICE_TYPE_CPU };
    }

    /// Whether `name`, as a header, a timestamp line or a query spells it, is this device's.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_deref().is_some_and(|own| names::normal(own) == names::normal(name))
    }
}

#[cfg(test)]
mod tests {
    use super::DeviceKind::*;
    use super::*;

    fn named(name: &str) -> DeviceFacts {
        DeviceFacts { name: Some(name.to_owned()), ..DeviceFacts::default() }
    }

    #[test]
    fn a_name_gives_only_the_kind_it_proves() {
        for (name, kind) in [
            ("Tahiti", Discrete),
            ("Bristol_Ridge", Integrated),
            ("gfx906:sramecc+:xnack-", Discrete),
            ("gfx942", Unknown),
            ("CPU_Device", Cpu),
            ("Intel(R) Xeon(R) CPU E5-2640 v4 @ 2.40GHz", Cpu),
            ("NVIDIA_H100_80GB_HBM3", Discrete),
            ("NVIDIA GeForce RTX 3080", Discrete),
            ("GeForce 9400M", Unknown),
            ("NVIDIA Tegra X1", Integrated),
            ("NVIDIA GH200 480GB", Unknown),
            ("Intel(R) Gen9 HD Graphics NEO", Integrated),
            ("Intel(R) Iris(R) Xe MAX Graphics", Discrete),
            ("Intel(R) Arc(TM) A770 Graphics", Discrete),
            ("Intel(R) Arc(TM) Graphics", Unknown),
            ("Mali-G78", Integrated),
            ("Oclgrind Simulator", Other),
        ] {
            assert_eq!(named(name).kind().0, kind, "{name}");
        }
    }

    #[test]
    fn a_query_beats_the_name() {
        let facts = DeviceFacts { host_unified_memory: Some(true), ..named("gfx942") };
        assert_eq!(facts.kind().0, Integrated);
    }

    #[test]
    fn entries_round_trip() {
        let facts = DeviceFacts { compute_units: Some(132), ..named("A = B") };
        let mut read = DeviceFacts::default();
        facts.entries().iter().for_each(|(key, value)| read.set(key, value));
        assert_eq!(read, facts);
    }
}
