//! What the answers to a program's own queries teach the model.

use super::{Model, ObjectId, Observer, WaitKind};
use crate::api::constants::*;
use crate::api::{Api, Arg, ObjectKind};
use crate::{Call, Value};

impl Model<'_> {
    #[inline]
    pub(super) fn learn(
        &mut self,
        call: &Call,
        subject: Option<ObjectId>,
        observer: &mut impl Observer,
    ) {
        let query = call.number(Arg::ParamName).unwrap_or(0);
        match (call.api(), query) {
            (Api::GetDeviceIDs, _) => self.devices.learn_type(call),
            (Api::GetDeviceInfo, _) => self.devices.learn(call),
            (Api::GetPlatformInfo, CL_PLATFORM_VERSION) => {
                self.devices.learn_platform_version(call)
            }
            (Api::GetEventInfo, CL_EVENT_COMMAND_EXECUTION_STATUS) => {
                match call.value(Arg::ParamValue) {
                    Value::Number(CL_QUEUED | CL_SUBMITTED | CL_RUNNING) | Value::Null => {}
                    Value::Number(_) => self.saw_complete(WaitKind::Poll, call, subject, observer),
                    _ => self.assume_complete(subject),
                }
            }
            // Only a complete command has these times.
            (Api::GetEventProfilingInfo, _) => {
                self.saw_complete(WaitKind::Poll, call, subject, observer)
            }
            (
                _,
                CL_QUEUE_CONTEXT | CL_MEM_CONTEXT | CL_SAMPLER_CONTEXT | CL_PROGRAM_CONTEXT
                | CL_KERNEL_CONTEXT | CL_EVENT_CONTEXT,
            ) => {
                self.handed_out(ObjectKind::Context, call);
            }
            (_, CL_EVENT_COMMAND_QUEUE | CL_QUEUE_DEVICE_DEFAULT) => {
                self.handed_out(ObjectKind::Queue, call)
            }
            (_, CL_MEM_ASSOCIATED_MEMOBJECT | CL_IMAGE_BUFFER) => {
                self.handed_out(ObjectKind::Memory, call)
            }
            (
                _,
                CL_QUEUE_DEVICE | CL_CONTEXT_DEVICES | CL_PROGRAM_DEVICES | CL_DEVICE_PARENT_DEVICE,
            ) => {
                self.handed_out(ObjectKind::Device, call);
            }
            (_, CL_KERNEL_PROGRAM) => self.handed_out(ObjectKind::Program, call),
            (Api::GetKernelInfo | Api::GetKernelWorkGroupInfo, _) => {
                self.learn_of_kernel(call, subject, query)
            }
            _ => {}
        }
    }

    /// A query may return an object that the program has released, and that it may then use.
    fn handed_out(&mut self, kind: ObjectKind, call: &Call) {
        let Some(handles) = call.list(Arg::ParamValue) else {
            return self.objects.doubt_released(kind);
        };
        for &handle in handles {
            if let Some(id) = self.objects.find(kind, handle).filter(|o| !o.is_live()).map(|o| o.id)
            {
                self.exempt(id);
            }
        }
    }
}
