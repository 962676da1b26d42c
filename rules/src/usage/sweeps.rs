//! Recognises tuners, which try variants of a kernel in turn and repeat everything on purpose.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_lint_trace::Call;
use trace_lint_trace::api::Arg;
use trace_lint_trace::model::{Launch, Model, Name, ObjectId};

/// It takes this many variants to make a sweep.
const VARIANTS: usize = 3;
const REMEMBERED: usize = 8;
/// Further kernels are taken not to be swept.
const MAX_KERNELS: usize = 1 << 14;

#[derive(Default)]
struct Kernel {
    launches: u64,
    /// The kernel object and the local size of the latest launch.
    latest: Option<(ObjectId, Option<[u64; 3]>)>,
    local_sizes: Vec<[u64; 3]>,
    /// Hashes of recent builds and local sizes, the latest last.
    variants: Vec<u64>,
    tried: usize,
    revisited: usize,
}

impl Kernel {
    /// A program that needs several variants comes back to them.
    fn is_swept(&self) -> bool {
        self.tried >= VARIANTS && self.revisited < self.tried
    }
}

#[derive(Default)]
pub struct Sweeps {
    /// By [`Name::index`].
    kernels: Vec<Kernel>,
    /// Of live programs whose source is known: a hash of that and the options.
    builds: FxHashMap<ObjectId, u64>,
    /// The same for live kernels, which can outlive their programs.
    kernel_builds: FxHashMap<ObjectId, u64>,
}

impl Sweeps {
    pub(crate) fn build(&mut self, model: &Model, call: &Call) {
        let Some(object) = model.argument(call, Arg::Program) else { return };
        if let Some(source) = object.program().and_then(|program| program.hash) {
            self.builds
                .insert(object.id, FxBuildHasher.hash_one((source, call.text(Arg::Options))));
        }
    }

    pub(crate) fn kernel_created(&mut self, kernel: ObjectId, program: Option<ObjectId>) {
        if let Some(&build) = program.and_then(|program| self.builds.get(&program)) {
            self.kernel_builds.insert(kernel, build);
        }
    }

    pub(crate) fn released(&mut self, id: ObjectId) {
        self.builds.remove(&id);
        self.kernel_builds.remove(&id);
    }

    /// Returns whether this build and local size of the kernel are new.
    #[inline]
    pub(super) fn launch(&mut self, launch: &Launch) -> bool {
        let index = launch.name.index();
        if index >= MAX_KERNELS {
            return true;
        }
        if self.kernels.len() <= index {
            self.kernels.resize_with(index + 1, Kernel::default);
        }
        let kernel = &mut self.kernels[index];
        kernel.launches += 1;
        if kernel
            .latest
            .as_ref()
            .is_some_and(|(id, local)| *id == launch.kernel_id && *local == launch.local)
        {
            return false;
        }
        kernel.latest = Some((launch.kernel_id, launch.local));
        self.change(launch)
    }

    /// The launch has another kernel object or local size than the latest of its name.
    #[inline(never)]
    fn change(&mut self, launch: &Launch) -> bool {
        let kernel = &mut self.kernels[launch.name.index()];
        let is_new = |local: &[u64; 3]| {
            kernel.local_sizes.len() < VARIANTS && !kernel.local_sizes.contains(local)
        };
        if let Some(local) = launch.local.filter(is_new) {
            kernel.local_sizes.push(local);
        }
        let build = self.kernel_builds.get(&launch.kernel_id).ok_or(launch.kernel.program);
        let variant = FxBuildHasher.hash_one((build, launch.local));
        let known = kernel.variants.iter().position(|&known| known == variant);
        match known {
            Some(position) if position + 1 == kernel.variants.len() => return false,
            Some(position) => {
                kernel.variants.remove(position);
                kernel.revisited += 1;
            }
            None => kernel.tried += 1,
        }
        if kernel.variants.len() == REMEMBERED {
            kernel.variants.remove(0);
        }
        kernel.variants.push(variant);
        known.is_none()
    }

    /// Whether the program tries several builds or local sizes of this kernel.
    pub fn is_swept(&self, name: Name) -> bool {
        self.kernels
            .get(name.index())
            .is_some_and(|kernel| kernel.is_swept() || kernel.local_sizes.len() == VARIANTS)
    }

    /// Whether most launches belong to sweeps.
    pub fn is_tuner(&self) -> bool {
        let launches = |is_swept| -> u64 {
            self.kernels
                .iter()
                .filter(|kernel| kernel.is_swept() == is_swept)
                .map(|kernel| kernel.launches)
                .sum()
        };
        launches(true) > launches(false)
    }
}
