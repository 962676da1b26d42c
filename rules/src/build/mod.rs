//! Time spent in the compiler, and code that it left slow.

pub(crate) mod repeated_build;
mod unoptimized_build;

crate::engine::rules! {
    unoptimized_build::UnoptimizedBuild,
    repeated_build::RepeatedBuild,
}
