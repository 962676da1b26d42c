//! The commands that need a live OpenCL driver: `devices`, `record`, and the first half of `run`.

mod devices;
mod record;

pub use devices::{DevicesArgs, devices, load_devices};
pub use record::{ProgramArgs, RecordArgs, Recording, RunArgs, record, record_for_run};
