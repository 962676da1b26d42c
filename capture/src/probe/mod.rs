//! Asks this machine's OpenCL and CUDA drivers about their devices.

mod cuda;
mod device;
mod file;
mod isolate;
mod measure;
mod opencl;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use device::{Conditions, Device};
pub use file::{FileError, read_facts, to_json};
pub use measure::Measurements;
use opencl::{Handle, OpenCl};

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(
        "no OpenCL loader is installed ({0}). Install one (Debian and Ubuntu: ocl-icd-libopencl1; \
         Fedora and Arch: ocl-icd; Windows: it comes with the GPU's driver), and a driver for \
         your device"
    )]
    NoLoader(String),
    #[error(
        "the OpenCL loader finds no platform. Install the OpenCL driver for your device (NVIDIA: \
         nvidia-opencl-icd; AMD: rocm-opencl-runtime or mesa-opencl-icd; Intel: intel-opencl-icd; \
         any CPU: pocl-opencl-icd), and check that /etc/OpenCL/vendors or OCL_ICD_VENDORS lists it"
    )]
    NoPlatform,
    #[error(
        "no OpenCL platform ({0}) offers a device. Check that the device's kernel driver is \
         loaded and that you may use it, or install pocl-opencl-icd to run on the CPU"
    )]
    NoDevice(String),
    #[error("an OpenCL driver crashed or hung while it was asked for its devices")]
    DriverFailed,
}

/// The devices of every OpenCL platform, then CUDA's. With `measure`, each also runs a short
/// benchmark.
pub fn devices(measure: bool) -> Result<Vec<Device>, Error> {
    match (opencl_devices(measure), cuda::devices(measure)) {
        (Err(error), cuda) if cuda.is_empty() => Err(error),
        (opencl, cuda) => Ok([opencl.unwrap_or_default(), cuda].concat()),
    }
}

fn opencl_devices(measure: bool) -> Result<Vec<Device>, Error> {
    let list = || -> Result<Vec<Device>, Error> {
        let opencl = OpenCl::load(None)?;
        Ok(opencl.devices()?.into_iter().map(|device| describe(&opencl, device)).collect())
    };
    let mut devices = isolate::run(list).ok_or(Error::DriverFailed)??;
    for (index, device) in devices.iter_mut().enumerate().filter(|_| measure) {
        let measured = isolate::run(|| {
            let opencl = OpenCl::load(None).ok()?;
            Some(measure::device(&opencl, *opencl.devices().ok()?.get(index)?))
        });
        device.measured = measured.flatten().unwrap_or_default();
    }
    Ok(devices)
}

/// Measures the device that a recorded program reached through `loader`, if it is there for us too.
/// `cupti` is the library that timed its CUDA commands.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn measure_like(loader: &Path, cupti: Option<&Path>, recorded: &Device) -> Measurements {
    let measured = isolate::run(|| {
        isolate::silence();
        if recorded.is_cuda() {
            return cuda::measure_like(Some(loader), cupti, recorded);
        }
        let opencl = OpenCl::load(Some(loader)).ok()?;
        let devices = opencl.devices().ok()?;
        let same = devices.into_iter().find(|&device| describe(&opencl, device).is_like(recorded));
        Some(measure::device(&opencl, same?))
    });
    measured.flatten().unwrap_or_default()
}

fn describe(opencl: &OpenCl, device: Handle) -> Device {
    Device::from_answers(|name| opencl.answer(device, name))
}
