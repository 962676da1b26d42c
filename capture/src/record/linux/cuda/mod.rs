//! What the conversion of a log does for CUDA, and the watch on its GPUs.

mod activity;
mod index;
mod kernels;
mod lines;
mod monitor;
mod origin;
mod ranges;

pub use index::Index;
pub use lines::Lines;
pub use monitor::{Gpu, Monitor};
pub use origin::Origin;
