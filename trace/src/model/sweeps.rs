//! Recognises programs that try variants of a kernel in turn, such as builds or local sizes, and
//! repeat work around each on purpose.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{CommandId, Kernel, Name};

/// It takes this many variants of a kernel to make a sweep.
const SWEEP: usize = 3;
/// A program with a few phases has fewer timed variants of a kernel than this. A tuner has more.
const TUNING: usize = 8;

#[derive(Default)]
struct Variants {
    launches: u64,
    /// Each variant is a hash of a build and a local size.
    latest: Option<u64>,
    tried: FxHashSet<u64>,
    /// Those of which the program has waited for a launch, with no other launch behind it.
    timed: FxHashSet<u64>,
    /// How often it came back to a variant. A program that needs several does so all the time.
    returns: usize,
    local_sizes: FxHashSet<[u64; 3]>,
}

#[derive(Default)]
pub struct Sweeps {
    kernels: FxHashMap<Name, Variants>,
    /// The latest launch, unless it has counted as timed.
    latest: Option<(CommandId, Name)>,
}

impl Sweeps {
    /// Returns whether this variant of the kernel is new.
    pub(super) fn launch(
        &mut self,
        kernel: &Kernel,
        local: Option<[u64; 3]>,
        id: CommandId,
    ) -> bool {
        let Some(name) = kernel.name else { return false };
        self.latest = Some((id, name));
        let variants = self.kernels.entry(name).or_default();
        variants.launches += 1;
        let variant = FxBuildHasher.hash_one((kernel.code.hash.ok_or(kernel.program), local));
        if variants.latest.replace(variant) == Some(variant) {
            return false;
        }
        variants.local_sizes.extend(local);
        let is_new = variants.tried.insert(variant);
        variants.returns += usize::from(!is_new);
        is_new
    }

    /// The host has waited for this command, or asked for its times.
    pub(super) fn awaited(&mut self, id: CommandId) {
        let launch = self.latest.take_if(|(latest, _)| *latest == id);
        if let Some(variants) = launch.and_then(|(_, name)| self.kernels.get_mut(&name)) {
            variants.timed.extend(variants.latest);
        }
    }

    /// Whether the program tries several builds or local sizes of this kernel.
    pub fn is_swept(&self, name: Name) -> bool {
        self.kernels.get(&name).is_some_and(|it| {
            it.local_sizes.len() >= SWEEP
                || (it.tried.len() >= SWEEP && it.returns < it.tried.len())
        })
    }

    /// Whether most launches are of kernels of which it times several variants. It waits for those
    /// to read a clock.
    pub fn times_variants(&self) -> bool {
        self.mostly_times(SWEEP)
    }

    /// Whether it times so many variants that its other work is set-up for them.
    pub fn is_tuner(&self) -> bool {
        self.mostly_times(TUNING)
    }

    fn mostly_times(&self, variants: usize) -> bool {
        let is_timed = |it: &&Variants| it.timed.len() >= variants && it.returns < it.tried.len();
        let timed: u64 = self.kernels.values().filter(is_timed).map(|it| it.launches).sum();
        2 * timed > self.kernels.values().map(|it| it.launches).sum()
    }
}
