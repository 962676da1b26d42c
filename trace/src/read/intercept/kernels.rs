//! Finds the kernel of a line that shows only its name, as that of `clSetKernelExecInfo` does.

use std::collections::BTreeMap;

use crate::api::{Api, Arg, Effect, ObjectKind};
use crate::read::record::{Argument, Invocation};

#[derive(Default)]
struct Kernel {
    references: u64,
    /// The name given to `clCreateKernel`, if that created it.
    source_name: Option<Vec<u8>>,
    /// The name in parentheses on a line that showed its handle too. The layer may shorten or
    /// demangle the source name for this, or add a hash to it.
    logged_name: Option<Vec<u8>>,
}

/// The kernels that the program holds, by handle.
#[derive(Default)]
pub(super) struct Kernels(BTreeMap<u64, Kernel>);

impl Kernels {
    /// Takes note of a successful call, and of the name in parentheses on its line.
    pub fn observe(&mut self, call: &Invocation, logged_name: Option<&[u8]>) {
        if call.api.effect() == Effect::Create(ObjectKind::Kernel) {
            let source_name = match call.argument(Arg::Name) {
                Some(Argument::Text(name)) => Some(name),
                _ => None,
            };
            let handles = match call.argument(Arg::Created) {
                Some(Argument::List(handles)) => handles,
                _ => std::slice::from_ref(&call.result),
            };
            for &handle in handles.iter().filter(|&&handle| handle != 0) {
                let source_name = source_name.cloned();
                self.0.insert(handle, Kernel { references: 1, source_name, logged_name: None });
            }
        } else if let Some(Argument::Number(handle)) = call.argument(Arg::Kernel)
            && let Some(kernel) = self.0.get_mut(handle)
        {
            match call.api {
                Api::RetainKernel => kernel.references += 1,
                Api::ReleaseKernel if kernel.references > 1 => kernel.references -= 1,
                Api::ReleaseKernel => _ = self.0.remove(handle),
                _ if kernel.logged_name.is_none() => {
                    kernel.logged_name = logged_name.map(<[u8]>::to_vec);
                }
                _ => {}
            }
        }
    }

    /// The handles of all kernels that the layer may log under `name`.
    pub fn named(&self, name: &[u8]) -> Vec<u64> {
        let is_source_name = self.0.values().any(|k| k.source_name.as_deref() == Some(name));
        let may_match = |kernel: &Kernel| match (&kernel.logged_name, &kernel.source_name) {
            (Some(logged), _) => logged == name,
            (None, Some(source)) if is_source_name => source == name,
            (None, _) => true,
        };
        self.0.iter().filter(|(_, kernel)| may_match(kernel)).map(|(&handle, _)| handle).collect()
    }
}
