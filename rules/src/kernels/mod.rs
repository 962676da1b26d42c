//! Launches that leave a device idle, and set-up that is repeated around them.

mod launch_bound_kernels;
mod partial_wavefront;
mod setup_churn;
mod underfilled_device;

crate::engine::rules! {
    partial_wavefront::PartialWavefront,
    underfilled_device::UnderfilledDevice,
    launch_bound_kernels::LaunchBoundKernels,
    setup_churn::SetupChurn,
}
