//! A device's properties, from its driver's answers to queries.

use serde::{Deserialize, Serialize};
use trace_lint_trace::api::constants::*;
use trace_lint_trace::device::{DeviceFacts, Version};

use super::Measurements;

// Queries of extensions, as in the Khronos header cl_ext.h.
const UUID_KHR: u64 = 0x106A;
const DRIVER_UUID_KHR: u64 = 0x106B;
const LUID_VALID_KHR: u64 = 0x106C;
const LUID_KHR: u64 = 0x106D;
const PCI_BUS_INFO_KHR: u64 = 0x410F;
const COMPUTE_CAPABILITY_NV: [u64; 2] = [0x4000, 0x4001];
const TOPOLOGY_AMD: u64 = 0x4037;
const SUB_GROUP_SIZES_INTEL: u64 = 0x4108;
const USM_INTEL: [(u64, &str); 5] = [
    (0x4190, "host"),
    (0x4191, "device"),
    (0x4192, "shared"),
    (0x4193, "cross-device"),
    (0x4194, "system"),
];
const IP_VERSION_INTEL: u64 = 0x4250;
const NUM_SLICES_INTEL: u64 = 0x4252;
const NUM_SUB_SLICES_PER_SLICE_INTEL: u64 = 0x4253;
const NUM_EUS_PER_SUB_SLICE_INTEL: u64 = 0x4254;

/// `None` is unknown. A field that `DeviceFacts` has too means the same. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: Option<String>,
    pub board_name: Option<String>,
    pub vendor: Option<String>,
    pub vendor_id: Option<u64>,
    pub platform_name: Option<String>,
    pub platform_vendor: Option<String>,
    pub platform_version: Option<String>,
    pub version: Option<String>,
    pub driver_version: Option<String>,
    pub device_type: Option<u64>,
    pub host_unified_memory: Option<bool>,
    pub integrated_memory: Option<bool>,
    pub compute_units: Option<u64>,
    pub clock_mhz: Option<u64>,
    pub address_bits: Option<u64>,
    pub max_work_group_size: Option<u64>,
    pub max_work_item_sizes: Option<Vec<u64>>,
    pub preferred_multiple: Option<u64>,
    pub global_memory: Option<u64>,
    pub max_allocation: Option<u64>,
    pub global_cache: Option<u64>,
    pub local_memory: Option<u64>,
    pub constant_memory: Option<u64>,
    pub base_alignment: Option<u64>,
    pub images: Option<bool>,
    pub fp16: Option<bool>,
    pub fp64: Option<bool>,
    pub sub_groups: Option<bool>,
    pub sub_group_sizes: Option<Vec<u64>>,
    /// The kinds of shared virtual memory.
    pub svm: Option<Vec<String>>,
    /// The kinds of Intel's unified shared memory.
    pub usm: Option<Vec<String>>,
    /// The extensions that share objects with a graphics or media API.
    pub sharing: Option<Vec<String>>,
    pub uuid: Option<String>,
    pub driver_uuid: Option<String>,
    pub luid: Option<String>,
    pub pci_address: Option<String>,
    pub nvidia_compute_capability: Option<String>,
    pub intel_ip_version: Option<u64>,
    pub intel_slices: Option<u64>,
    pub intel_sub_slices_per_slice: Option<u64>,
    pub intel_eus_per_sub_slice: Option<u64>,
    pub extensions: Option<Vec<String>>,
    #[serde(flatten)]
    pub measured: Measurements,
    #[serde(flatten)]
    pub conditions: Option<Conditions>,
}

/// How a GPU fared while a program was recorded. The fields are those of `DeviceFacts`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub lowest_clock_mhz: Option<u64>,
    pub highest_clock_mhz: Option<u64>,
    pub throttled_percent: u64,
    pub other_processes: u64,
}

impl Device {
    /// `ask` answers the queries of the device and of its platform.
    pub(crate) fn from_answers(ask: impl Fn(u64) -> Option<Vec<u8>>) -> Self {
        let string = |name| ask(name).and_then(text);
        let count = |name| ask(name).as_deref().and_then(number);
        let flag = |name| count(name).map(|value| value != 0);
        let extensions: Option<Vec<String>> = ask(CL_DEVICE_EXTENSIONS).map(|list| {
            text(list).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
        });
        let lists = |name: &str| extensions.as_ref().map(|all| all.iter().any(|own| own == name));
        // Without the extension, a vendor's number may mean something else to this driver.
        let vendor = |extension, name| lists(extension)?.then(|| ask(name))?;
        let vendor_count = |extension, name| vendor(extension, name).as_deref().and_then(number);
        let nvidia = |name| vendor_count("cl_nv_device_attribute_query", name);
        let intel = |name| vendor_count("cl_intel_device_attribute_query", name);
        let amd = |name| vendor("cl_amd_device_attribute_query", name);
        let identity = |name| vendor("cl_khr_device_uuid", name);
        let version = string(CL_DEVICE_VERSION);
        let before_svm = version.as_deref().and_then(Version::parse).is_some_and(|v| v.0 < 2);
        let usm = |&(name, kind): &(u64, &str)| {
            let capabilities = vendor_count("cl_intel_unified_shared_memory", name)?;
            (capabilities != 0).then(|| kind.to_owned())
        };
        let sub_group_extension = ["cl_khr_subgroups", "cl_intel_subgroups"].map(lists);

        Self {
            name: string(CL_DEVICE_NAME),
            board_name: amd(CL_DEVICE_BOARD_NAME_AMD).and_then(text),
            vendor: string(CL_DEVICE_VENDOR),
            vendor_id: count(CL_DEVICE_VENDOR_ID),
            platform_name: string(CL_PLATFORM_NAME),
            platform_vendor: string(CL_PLATFORM_VENDOR),
            platform_version: string(CL_PLATFORM_VERSION),
            version,
            driver_version: string(CL_DRIVER_VERSION),
            device_type: count(CL_DEVICE_TYPE),
            host_unified_memory: flag(CL_DEVICE_HOST_UNIFIED_MEMORY),
            integrated_memory: nvidia(CL_DEVICE_INTEGRATED_MEMORY_NV).map(|value| value != 0),
            compute_units: count(CL_DEVICE_MAX_COMPUTE_UNITS),
            clock_mhz: count(CL_DEVICE_MAX_CLOCK_FREQUENCY),
            address_bits: count(CL_DEVICE_ADDRESS_BITS),
            max_work_group_size: count(CL_DEVICE_MAX_WORK_GROUP_SIZE),
            max_work_item_sizes: ask(CL_DEVICE_MAX_WORK_ITEM_SIZES).map(sizes),
            preferred_multiple: nvidia(CL_DEVICE_WARP_SIZE_NV)
                .or_else(|| number(&amd(CL_DEVICE_WAVEFRONT_WIDTH_AMD)?))
                .or_else(|| count(CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE))
                .filter(|&multiple| multiple > 0),
            global_memory: count(CL_DEVICE_GLOBAL_MEM_SIZE),
            max_allocation: count(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            global_cache: count(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
            local_memory: count(CL_DEVICE_LOCAL_MEM_SIZE),
            constant_memory: count(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE),
            base_alignment: count(CL_DEVICE_MEM_BASE_ADDR_ALIGN).map(|bits| bits / 8),
            images: flag(CL_DEVICE_IMAGE_SUPPORT),
            fp16: lists("cl_khr_fp16"),
            fp64: any([flag(CL_DEVICE_DOUBLE_FP_CONFIG), lists("cl_khr_fp64")]),
            sub_groups: any([flag(CL_DEVICE_MAX_NUM_SUB_GROUPS), any(sub_group_extension)]),
            sub_group_sizes: vendor("cl_intel_required_subgroup_size", SUB_GROUP_SIZES_INTEL)
                .map(sizes),
            svm: count(CL_DEVICE_SVM_CAPABILITIES).or(before_svm.then_some(0)).map(svm_kinds),
            usm: extensions.as_ref().map(|_| USM_INTEL.iter().filter_map(usm).collect()),
            sharing: (extensions.as_ref())
                .map(|all| all.iter().filter(|name| is_sharing(name)).cloned().collect()),
            uuid: identity(UUID_KHR).and_then(uuid),
            driver_uuid: identity(DRIVER_UUID_KHR).and_then(uuid),
            luid: identity(LUID_VALID_KHR)
                .filter(|valid| number(valid).is_some_and(|valid| valid != 0))
                .and_then(|_| identity(LUID_KHR))
                .map(|bytes| hex(&bytes)),
            pci_address: vendor("cl_khr_pci_bus_info", PCI_BUS_INFO_KHR)
                .and_then(pci_address)
                .or_else(|| amd_pci_address(&amd(TOPOLOGY_AMD)?)),
            nvidia_compute_capability: match COMPUTE_CAPABILITY_NV.map(nvidia) {
                [Some(major), Some(minor)] => Some(format!("{major}.{minor}")),
                _ => None,
            },
            intel_ip_version: intel(IP_VERSION_INTEL),
            intel_slices: intel(NUM_SLICES_INTEL),
            intel_sub_slices_per_slice: intel(NUM_SUB_SLICES_PER_SLICE_INTEL),
            intel_eus_per_sub_slice: intel(NUM_EUS_PER_SUB_SLICE_INTEL),
            extensions: extensions.clone(),
            ..Self::default()
        }
    }

    pub fn facts(&self) -> DeviceFacts {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::Object(fields)) => super::file::facts(&fields),
            _ => DeviceFacts::default(),
        }
    }

    /// Whether measurements of one hold for the other.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let key = |device: &Self| {
            let names = [&device.name, &device.platform_name, &device.driver_version];
            (names.map(Clone::clone), device.global_memory)
        };
        key(self) == key(other)
    }
}

pub(super) fn text(bytes: Vec<u8>) -> Option<String> {
    let text = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub(super) fn number(bytes: &[u8]) -> Option<u64> {
    let wide = bytes.try_into().map(u64::from_ne_bytes);
    wide.or(bytes.try_into().map(|narrow| u32::from_ne_bytes(narrow).into())).ok()
}

fn sizes(bytes: Vec<u8>) -> Vec<u64> {
    bytes.chunks(size_of::<usize>()).filter_map(number).collect()
}

/// Unknown only if neither says.
fn any(answers: [Option<bool>; 2]) -> Option<bool> {
    answers.into_iter().flatten().max()
}

fn svm_kinds(bits: u64) -> Vec<String> {
    let kinds = SVM_FLAGS.0.iter().filter(|(_, bit)| bits & bit != 0);
    let plain = |name: &str| name.trim_start_matches("CL_DEVICE_SVM_").replace('_', "-");
    kinds.map(|(name, _)| plain(name).to_lowercase()).collect()
}

fn is_sharing(extension: &str) -> bool {
    ["_sharing", "_gl_", "_egl_", "_d3d", "_dx9_"].iter().any(|part| extension.contains(part))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn uuid(bytes: Vec<u8>) -> Option<String> {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
    (bytes.len() == 16).then(|| groups.map(|group| hex(&bytes[group])).join("-"))
}

pub(super) fn pci_address(bytes: Vec<u8>) -> Option<String> {
    match bytes.chunks(4).filter_map(number).collect::<Vec<_>>()[..] {
        [domain, bus, device, function] => {
            Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
        }
        _ => None,
    }
}

/// `cl_device_topology_amd`: a type, which is 1 for PCIe, padding, and the address.
fn amd_pci_address(bytes: &[u8]) -> Option<String> {
    let &[bus, device, function] = bytes.get(21..24)? else { return None };
    (number(&bytes[..4])? == 1).then(|| format!("{bus:02x}:{device:02x}.{function:x}"))
}

#[cfg(test)]
mod tests {
    use trace_lint_trace::device::DeviceKind;

    use super::*;

    fn gpu(extensions: &str, answers: &[(u64, &[u8])]) -> Device {
        Device::from_answers(|name| match name {
            CL_DEVICE_EXTENSIONS => Some(format!("{extensions}\0").into()),
            CL_DEVICE_TYPE => Some(CL_DEVICE_TYPE_GPU.to_ne_bytes().into()),
            _ => answers.iter().find(|(known, _)| *known == name).map(|(_, bytes)| bytes.to_vec()),
        })
    }

    const YES: &[u8] = &1u32.to_ne_bytes();

    #[test]
    fn a_refused_query_is_unknown() {
        assert_eq!(Device::from_answers(|_| None), Device::default());
        assert_eq!(gpu("", &[]).facts().kind().0, DeviceKind::Unknown);
    }

    #[test]
    fn a_vendors_query_counts_only_with_its_extension() {
        let answers =
            [(CL_DEVICE_INTEGRATED_MEMORY_NV, YES), (CL_DEVICE_HOST_UNIFIED_MEMORY, &[0; 4])];
        let kind = |extensions| gpu(extensions, &answers).facts().kind().0;
        assert_eq!(kind("cl_nv_device_attribute_query"), DeviceKind::Integrated);
        assert_eq!(kind("cl_khr_fp16"), DeviceKind::Discrete);
    }

    #[test]
    fn identity_and_support_are_decoded() {
        let device = gpu(
            "cl_khr_device_uuid cl_khr_pci_bus_info cl_intel_device_attribute_query \
             cl_intel_unified_shared_memory cl_khr_gl_sharing cl_khr_d3d11_sharing cl_khr_fp16",
            &[
                (UUID_KHR, &std::array::from_fn::<u8, 16, _>(|byte| byte as u8)),
                (LUID_VALID_KHR, YES),
                (LUID_KHR, &[0xAB; 8]),
                (PCI_BUS_INFO_KHR, &[0u32, 0x3B, 2, 1].map(u32::to_ne_bytes).concat()),
                (NUM_SLICES_INTEL, YES),
                (USM_INTEL[1].0, &3u64.to_ne_bytes()),
                (CL_DEVICE_SVM_CAPABILITIES, &9u64.to_ne_bytes()),
                (CL_DEVICE_MEM_BASE_ADDR_ALIGN, &1024u32.to_ne_bytes()),
            ],
        );
        assert_eq!(device.uuid.as_deref(), Some("00010203-0405-0607-0809-0a0b0c0d0e0f"));
        assert_eq!(device.luid.as_deref(), Some("abababababababab"));
        assert_eq!(device.pci_address.as_deref(), Some("0000:3b:02.1"));
        assert_eq!((device.intel_slices, device.intel_ip_version), (Some(1), None));
        assert_eq!((device.fp16, device.fp64), (Some(true), Some(false)));
        assert_eq!(device.facts().base_alignment, Some(128));
        assert_eq!(device.usm.unwrap(), ["device"]);
        assert_eq!(device.svm.unwrap(), ["coarse-grain-buffer", "atomics"]);
        assert_eq!(device.sharing.unwrap(), ["cl_khr_gl_sharing", "cl_khr_d3d11_sharing"]);
    }

    #[test]
    fn amd_has_a_pci_query_of_its_own() {
        let topology = [YES, &[0; 17], &[0x43, 0, 0]].concat();
        let device = gpu("cl_amd_device_attribute_query", &[(TOPOLOGY_AMD, &topology)]);
        assert_eq!(device.pci_address.as_deref(), Some("43:00.0"));
    }

    #[test]
    fn the_recorder_makes_every_query_that_the_facts_need() {
        let all = "cl_nv_device_attribute_query cl_amd_device_attribute_query\0";
        let answer =
            |name| Some(if name == CL_DEVICE_EXTENSIONS { all.into() } else { b"abcd".to_vec() });
        let recorded = |name: u64| {
            name < CL_DEVICE_TYPE
                || trace_lint_preload::wire::DEVICE_QUERIES.iter().any(|q| q.0 == name as u32)
        };
        let partial = Device::from_answers(|name| answer(name).filter(|_| recorded(name)));
        assert_eq!(partial.facts(), Device::from_answers(answer).facts());
    }
}
