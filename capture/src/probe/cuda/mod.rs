//! CUDA's devices, from a driver that is opened at run time.

mod driver;
mod measure;

use std::path::Path;

use trace_lint_preload::wire::cuda::{describe_device, query};
use trace_lint_trace::api::constants::CL_DEVICE_TYPE_GPU;

use super::device::{number, pci_address, text, uuid};
use super::{Device, Measurements, isolate};
use driver::Driver;

const PLATFORM: &str = "CUDA";

/// Empty where there is no driver, or it finds no GPU.
pub fn devices(measure: bool) -> Vec<Device> {
    let mut devices =
        isolate::run(|| Some(list(&Driver::load(None)?))).flatten().unwrap_or_default();
    for (ordinal, device) in (0..).zip(&mut devices).filter(|_| measure) {
        let measured = isolate::run(|| measure::device(&Driver::load(None)?, ordinal, None));
        device.measured = measured.flatten().unwrap_or_default();
    }
    devices
}

/// The very GPU if it is visible, else one like it.
pub fn measure_like(
    path: Option<&Path>,
    cupti: Option<&Path>,
    recorded: &Device,
) -> Option<Measurements> {
    let driver = Driver::load(path)?;
    let alike = (0..).zip(list(&driver)).filter(|(_, device)| device.is_like(recorded));
    let (ordinal, _) = alike.min_by_key(|(_, device)| device.uuid != recorded.uuid)?;
    measure::device(&driver, ordinal, cupti)
}

fn list(driver: &Driver) -> Vec<Device> {
    let describe = |ordinal| {
        // SAFETY: that function passes what CUDA documents.
        let answers = describe_device(ordinal, |name, arguments| unsafe {
            driver.call(name, arguments).is_some()
        });
        let answer = |query| answers.iter().find(|(own, _)| *own == query);
        Device::from_cuda_answers(|query| Some(&answer(query)?.1))
    };
    // SAFETY: the answer is an `int`.
    (0..unsafe { driver.ask(c"cuDeviceGetCount", &[]) }.unwrap_or(0)).map(describe).collect()
}

impl Device {
    pub(crate) fn from_cuda_answers<'a>(answer: impl Fn(u32) -> Option<&'a [u8]>) -> Self {
        let bytes = |query| answer(query).map(<[u8]>::to_vec);
        let count = |query| answer(query).and_then(number);
        let version =
            count(query::VERSION).map(|it| format!("CUDA {}.{}", it / 1000, it % 1000 / 10));
        let address: Option<Vec<&[u8]>> = query::PCI_ADDRESS.into_iter().map(&answer).collect();
        let [major, minor] = query::COMPUTE_CAPABILITY.map(count);
        Self {
            name: bytes(query::NAME).and_then(text),
            vendor: Some("NVIDIA Corporation".to_owned()),
            platform_name: Some(PLATFORM.to_owned()),
            version,
            device_type: Some(CL_DEVICE_TYPE_GPU),
            integrated_memory: count(query::INTEGRATED).map(|value| value != 0),
            compute_units: count(query::MULTIPROCESSORS),
            clock_mhz: count(query::CLOCK_KHZ).map(|clock| clock / 1000),
            max_work_group_size: count(query::MAX_THREADS_PER_BLOCK),
            max_work_item_sizes: query::MAX_BLOCK_DIM.into_iter().map(count).collect(),
            preferred_multiple: count(query::WARP_SIZE),
            global_memory: count(query::MEMORY),
            global_cache: count(query::L2_CACHE),
            local_memory: count(query::SHARED_MEMORY_PER_BLOCK),
            constant_memory: count(query::CONSTANT_MEMORY),
            uuid: bytes(query::UUID).and_then(uuid),
            pci_address: address
                .and_then(|parts| pci_address([parts.concat(), vec![0; 4]].concat())),
            nvidia_compute_capability: major
                .zip(minor)
                .map(|(major, minor)| format!("{major}.{minor}")),
            ..Self::default()
        }
    }

    pub fn is_cuda(&self) -> bool {
        self.platform_name.as_deref() == Some(PLATFORM)
    }
}
