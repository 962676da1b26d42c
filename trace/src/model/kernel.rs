//! Kernels and the arguments that are bound to them.

use std::sync::Arc;

use super::object::Data;
use super::{CommandId, Model, Name, Object, ObjectId, Observer};
use crate::api::constants::*;
use crate::api::{Api, Arg, ObjectKind};
use crate::{AddressSpace, ArgumentFacts, Call, KernelFacts, Place, Value};

/// Later arguments count as unseen, so that an index in a file cannot claim much memory.
const MAX_ARGUMENTS: u64 = 256;
/// No handle lies in the first page, and most scalars do.
const LOWEST_HANDLE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// A scalar, local memory or a null pointer.
    Plain,
    /// A memory object or a sampler.
    Object(ObjectId),
    /// An address in an SVM allocation.
    Svm { allocation: ObjectId, offset: u64 },
    /// It may be any memory.
    Unknown,
}

impl Binding {
    #[inline]
    pub fn object(self) -> Option<ObjectId> {
        match self {
            Self::Object(id) | Self::Svm { allocation: id, .. } => Some(id),
            Self::Plain | Self::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub binding: Binding,
    pub set_at: Place,
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub name: Option<Name>,
    pub program: Option<ObjectId>,
    /// By index, up to the highest that was set.
    pub arguments: Vec<Option<Argument>>,
    pub argument_count: Option<u32>,
    pub max_work_group_size: Option<u64>,
    pub preferred_multiple: Option<u64>,
    pub required_work_group_size: Option<[u64; 3]>,
    /// See [`super::Program::unoptimized_build`].
    pub unoptimized_build: Option<Place>,
    /// Arguments may have been set by calls that the trace lacks.
    pub has_unseen_arguments: bool,
    /// It may follow pointers to SVM that is not among its arguments.
    pub uses_indirect_memory: bool,
    pub last_launch: Option<CommandId>,
    facts: Option<Arc<KernelFacts>>,
}

impl Kernel {
    /// How the argument is declared, if the trace has qualifiers.
    #[inline]
    pub fn declaration(&self, index: u32) -> Option<&ArgumentFacts> {
        self.facts.as_ref()?.arguments.get(index as usize)
    }

    /// The arguments that are set, with their indices.
    #[inline]
    pub fn bound(&self) -> impl Iterator<Item = (u32, &Argument)> {
        (0..).zip(&self.arguments).filter_map(|(index, argument)| Some((index, argument.as_ref()?)))
    }
}

impl Model<'_> {
    pub(super) fn new_kernel(&mut self, call: &Call, position: usize) -> Kernel {
        if call.api() == Api::CloneKernel {
            let original = self.argument(call, Arg::Kernel).and_then(|object| {
                let has_unseen_arguments = !self.shows_arguments(object);
                Some(Kernel { has_unseen_arguments, last_launch: None, ..object.kernel()?.clone() })
            });
            return original.unwrap_or(Kernel { has_unseen_arguments: true, ..Kernel::default() });
        }
        let row = call.details.and_then(|details| details.kernels.get(position));
        let facts = row.and_then(|row| self.info.kernels.get(row));
        let name = call.text(Arg::Name).or(facts.map(|facts| facts.name.as_str().into()));
        let name = name.filter(|name| !name.is_empty()).map(|name| self.names.intern(&name));
        let program = self.argument(call, Arg::Program);
        Kernel {
            name,
            program: program.map(|program| program.id),
            argument_count: facts.and_then(|facts| facts.argument_count),
            max_work_group_size: facts.and_then(|facts| facts.max_work_group_size),
            preferred_multiple: facts.and_then(|facts| facts.preferred_multiple),
            required_work_group_size: facts.and_then(|facts| facts.required_work_group_size),
            unoptimized_build: program.and_then(|program| program.program()?.unoptimized_build),
            has_unseen_arguments: self.info.coverage.filtered.iter().any(|api| {
                api.has(Arg::Kernel) && api.has(Arg::Index) && *api != Api::GetKernelArgInfo
            }),
            facts: facts.cloned(),
            ..Kernel::default()
        }
    }

    /// Whether the trace shows every argument that was set on this kernel.
    #[inline]
    pub fn shows_arguments(&self, kernel: &Object) -> bool {
        !self.objects.lived_through_gap(kernel.id)
            && kernel.kernel().is_some_and(|k| !k.has_unseen_arguments)
    }

    /// The kernel that `call` names, adopted if its creation is not in the trace.
    #[inline]
    pub(super) fn kernel_of(&mut self, call: &Call, found: Option<ObjectId>) -> ObjectId {
        let found = found.and_then(|id| self.objects.get(id));
        match found.filter(|object| object.is_live() || self.is_surely_released(object)) {
            Some(object) => object.id,
            None => self.adopt_kernel(call),
        }
    }

    #[cold]
    fn adopt_kernel(&mut self, call: &Call) -> ObjectId {
        let kernel = Box::new(Kernel { has_unseen_arguments: true, ..Kernel::default() });
        let handle = call.number(Arg::Kernel).unwrap_or(0);
        self.adopt(ObjectKind::Kernel, handle, call.place, Data::Kernel(kernel))
    }

    #[inline]
    fn kernel_mut(&mut self, id: Option<ObjectId>) -> Option<&mut Kernel> {
        self.objects.get_mut(id?)?.kernel_mut()
    }

    #[inline]
    pub(super) fn set_argument(
        &mut self,
        call: &Call,
        kernel: Option<ObjectId>,
        observer: &mut impl Observer,
    ) {
        let kernel = self.kernel_of(call, kernel);
        let size = call.number(Arg::Size).unwrap_or(0);
        let is_pointer_sized = size == 8 || (size == 4 && !self.is_64_bit);
        let binding = match call.number(Arg::Value) {
            Some(value) if is_pointer_sized && value >= LOWEST_HANDLE => {
                self.bind(call, kernel, value, observer)
            }
            _ => Binding::Plain,
        };
        self.is_64_bit |= size == 8 && matches!(binding, Binding::Object(_));
        self.store_argument(kernel, call, binding);
    }

    /// A pointer-sized scalar looks like a handle, so only a unique match binds.
    #[inline]
    fn bind(
        &self,
        call: &Call,
        kernel: ObjectId,
        value: u64,
        observer: &mut impl Observer,
    ) -> Binding {
        let index = call.number(Arg::Index).unwrap_or(0) as u32;
        let declared =
            self.objects.get(kernel).and_then(|object| object.kernel()?.declaration(index));
        if declared
            .is_some_and(|declared| declared.space == AddressSpace::Private && !declared.is_sampler)
        {
            return Binding::Plain;
        }
        if !self.info.coverage.whole_arguments {
            let found = self.objects.with_low_half(value as u32);
            return match found.map(|mut found| (found.next(), found.next())) {
                Some((None, _)) => Binding::Plain,
                Some((Some(only), None)) => Binding::Object(only.id),
                _ => Binding::Unknown,
            };
        }
        let found =
            [ObjectKind::Memory, ObjectKind::Sampler].map(|kind| self.objects.find(kind, value));
        match found.into_iter().flatten().max_by_key(|object| (object.is_live(), object.id)) {
            Some(object) if object.is_live() => Binding::Object(object.id),
            Some(object) => {
                if self.is_surely_released(object) {
                    observer.stale(self, call, object);
                }
                Binding::Unknown
            }
            None if declared.is_some() => Binding::Unknown,
            None => Binding::Plain,
        }
    }

    pub(super) fn set_svm_argument(&mut self, call: &Call, kernel: Option<ObjectId>) {
        let kernel = self.kernel_of(call, kernel);
        let binding = match call.number(Arg::SvmPtr) {
            Some(0) => Binding::Plain,
            pointer => (pointer.and_then(|pointer| self.svm_at(pointer))).map_or(
                Binding::Unknown,
                |(allocation, offset)| Binding::Svm { allocation, offset },
            ),
        };
        self.store_argument(kernel, call, binding);
    }

    #[inline]
    fn store_argument(&mut self, kernel: ObjectId, call: &Call, binding: Binding) {
        let Some(kernel) = self.kernel_mut(Some(kernel)) else { return };
        let Some(index) = call.number(Arg::Index).filter(|&index| index < MAX_ARGUMENTS) else {
            kernel.has_unseen_arguments = true;
            return;
        };
        if kernel.arguments.len() <= index as usize {
            kernel.arguments.resize(index as usize + 1, None);
        }
        kernel.arguments[index as usize] = Some(Argument { binding, set_at: call.place });
    }

    pub(super) fn set_exec_info(&mut self, kernel: Option<ObjectId>) {
        if let Some(kernel) = self.kernel_mut(kernel) {
            kernel.uses_indirect_memory = true;
        }
    }

    pub(super) fn forget_arguments(&mut self, kernel: ObjectId) {
        if let Some(kernel) = self.kernel_mut(Some(kernel)) {
            kernel.arguments.clear();
            kernel.has_unseen_arguments = true;
        }
    }

    pub(super) fn learn_of_kernel(&mut self, call: &Call, kernel: Option<ObjectId>, query: u64) {
        let name = call.text(Arg::ParamValue).filter(|_| query == CL_KERNEL_FUNCTION_NAME);
        let name = name.map(|name| self.names.intern(&name));
        let Some(kernel) = self.kernel_mut(kernel) else { return };
        kernel.name = kernel.name.or(name);
        match (query, call.value(Arg::ParamValue)) {
            (CL_KERNEL_NUM_ARGS, Value::Number(count)) => {
                kernel.argument_count = count.try_into().ok()
            }
            (CL_KERNEL_WORK_GROUP_SIZE, Value::Number(size @ 1..)) => {
                kernel.max_work_group_size = Some(size)
            }
            (CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, Value::Number(multiple @ 1..)) => {
                kernel.preferred_multiple = Some(multiple);
            }
            (CL_KERNEL_COMPILE_WORK_GROUP_SIZE, Value::List(&[x, y, z])) if x > 0 => {
                kernel.required_work_group_size = Some([x, y, z]);
            }
            _ => {}
        }
    }
}
