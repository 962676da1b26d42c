//! For the rules that follow bytes from buffer to buffer, and advise keeping them on the device.

use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::model::{
    CallId, Command, Content, DeviceId, Memory, Object, ObjectId, Origin,
};

use super::Transfer;
use crate::{Cause, Change, Context, Cost, GroupId, Route};

/// Few devices have less, in bytes.
const ASSUMED_DEVICE_MEMORY: u64 = 1 << 30;

/// A host copies at least this many bytes in a nanosecond.
const SLOWEST_COPY: f32 = 4.0;

/// Bytes that reach the device, by a write or with the creation of a buffer.
#[derive(Clone, Copy)]
pub struct Upload {
    pub transfer: Transfer,
    /// `None` if they have no hash, or repeat one pattern and so equal others by chance.
    pub hash: Option<u64>,
    pub context: Option<ObjectId>,
    /// `None` for a creation in a context of several devices.
    pub device: Option<DeviceId>,
    /// They go to a framework's array, which lies wherever its pool has room.
    pub is_pooled: bool,
    /// The call that created the buffer, if it was made for these bytes alone.
    creation: Option<CallId>,
}

impl Upload {
    pub fn fills_new_buffer(&self) -> bool {
        self.creation.is_some()
    }

    /// The host's time before the call in which a framework has copied the bytes aside.
    pub fn staging(&self, cx: &Context) -> f32 {
        let call = cx.framework_call(self.transfer.cause.place);
        let bytes =
            call.filter(|call| call.framework.stages_uploads()).map(|_| self.transfer.bytes);
        cx.timing().step.cost.work.min(bytes.unwrap_or(0) as f32 / SLOWEST_COPY)
    }

    /// With the group's fix, the kernels get the buffer that has the bytes already. The upload
    /// goes, and so does a buffer that was made for it.
    pub fn leave_out(&self, cx: &mut Context, group: GroupId) {
        let change = match self.staging(cx) {
            0.0 => Change::Remove,
            ns => Change::To(Cost { work: cx.timing().step.cost.work - ns, ..Cost::default() }),
        };
        cx.change(group, cx.model.call(), change);
        if let Some(creation) = self.creation.filter(|&creation| creation != cx.model.call()) {
            cx.change(group, creation, Change::Remove);
        }
    }

    /// With the group's fix, a copy on the device takes the upload's place.
    pub fn copy_instead(&self, cx: &mut Context, group: GroupId) {
        let (step, driver) = (cx.timing().step, cx.timing().driver());
        let copying = driver.transfer(Route::Copy, self.transfer.bytes).unwrap_or(0.0);
        let (call, device) = (driver.enqueue(), driver.empty_command() + copying);
        cx.change(group, step.call, Change::To(Cost { call, device, ..step.cost.dropped() }));
    }
}

/// How much the program had allocated and uploaded at some time, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Volume(u64);

/// Finds the uploads. A rule passes on its hooks for memory objects and for writes.
#[derive(Default)]
pub struct Uploads {
    /// The buffers that nothing has been written to, with their creation.
    new_buffers: FxHashMap<ObjectId, CallId>,
    pub volume: Volume,
    /// The bytes that pools hold. They grow to what the program needs at most.
    pooled: u64,
}

fn telling_hash(call: &Call) -> Option<u64> {
    call.details.filter(|details| !details.uniform)?.hash
}

fn pooled_bytes(object: &Object) -> u64 {
    let counts = |memory: &&Memory| {
        memory.pool.is_some_and(|pool| !pool.reserves_device())
            && !memory.properties.is_host_visible
    };
    object.memory().filter(counts).and_then(|memory| memory.size).unwrap_or(0)
}

impl Uploads {
    pub fn created(&mut self, cx: &Context, call: &Call, object: &Object) -> Option<Upload> {
        let memory = object.memory().filter(|memory| memory.parent.is_none())?;
        let bytes = memory.size?;
        self.volume.0 = self.volume.0.saturating_add(bytes);
        self.pooled = self.pooled.saturating_add(pooled_bytes(object));
        let mut contents = cx.model.contents_of(object.id);
        let Some(Content { origin: Origin::Creation, call: creation, .. }) = contents.next() else {
            self.new_buffers.insert(object.id, cx.model.call());
            return None;
        };
        Some(Upload {
            transfer: Transfer { cause: Cause::at(call.place), root: object.id, bytes },
            hash: telling_hash(call),
            context: memory.context,
            device: memory.context.and_then(|context| cx.model.sole_device_id(context)),
            is_pooled: false,
            creation: Some(*creation),
        })
    }

    pub fn written(&mut self, cx: &Context, call: &Call, command: &Command) -> Option<Upload> {
        let (transfer, target) = Transfer::of(command).zip(command.accesses.first())?;
        let is_whole = command.is_first_use && target.object == target.root && !target.is_part;
        let is_made_for_it =
            cx.model.object(target.root).is_some_and(|root| !cx.model.has_seen_launch(root));
        let creation = self.new_buffers.remove(&target.root).filter(|_| is_whole && is_made_for_it);
        if creation.is_none() {
            self.volume.0 = self.volume.0.saturating_add(transfer.bytes);
        }
        let (context, device) = (command.queue.context, Some(command.device()));
        let is_pooled = cx.model.is_pooled(target.root);
        Some(Upload { transfer, hash: telling_hash(call), context, device, is_pooled, creation })
    }

    pub fn released(&mut self, object: &Object) {
        self.new_buffers.remove(&object.id);
        self.pooled = self.pooled.saturating_sub(pooled_bytes(object));
    }

    /// Whether the bytes could surely have stayed on the device, beside all that has come `since`.
    /// If not, the program may be making room.
    pub fn would_fit(&self, cx: &Context, upload: &Upload, since: Volume) -> bool {
        let memory = upload.device.and_then(|device| cx.model.device(device).facts.global_memory);
        let room = memory.unwrap_or(ASSUMED_DEVICE_MEMORY).saturating_sub(self.pooled);
        self.volume.0 - since.0 <= room / 2
    }
}
