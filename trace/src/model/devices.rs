//! Gathers what the header, the queries and the user say of each device.

use rustc_hash::FxHashMap;

use super::{Model, ObjectId};
use crate::device::{DeviceFacts, DeviceKind, Vendor, Version};
use crate::operation::Fact;
use crate::{Call, TraceInfo};

/// Sub-devices can be created without end. Those past this share one unknown device.
const MAX_DEVICES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeviceId(u32);

impl DeviceId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What the user says of the traced machine. The analyzing machine is never asked.
#[derive(Clone, Debug, Default)]
pub struct DeviceHints {
    /// The kind of every device.
    pub kind: Option<DeviceKind>,
    /// Saved properties, applied to devices of the same name.
    pub saved: Vec<DeviceFacts>,
}

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub facts: DeviceFacts,
    pub kind: DeviceKind,
    pub evidence: String,
    /// Whose driver runs it.
    pub vendor: Vendor,
    /// True also where it is unknown whether the GPU is integrated or discrete.
    pub is_gpu: bool,
    pub wavefront: Option<u64>,
    /// It has had a queue.
    pub is_used: bool,
    from_map_comment: DeviceKind,
}

impl Device {
    pub fn name(&self) -> &str {
        self.facts.name.as_deref().unwrap_or("unnamed device")
    }
}

pub(super) struct Devices {
    all: Vec<Device>,
    by_handle: FxHashMap<u64, DeviceId>,
    by_name: FxHashMap<String, DeviceId>,
    forced_kind: Option<DeviceKind>,
    /// The header's devices, which have names but no handles.
    listed: Vec<DeviceFacts>,
    saved: Vec<DeviceFacts>,
    oldest_version: Option<Version>,
}

impl Devices {
    pub fn new(info: &TraceInfo, hints: &DeviceHints) -> Self {
        let listed = info.devices.iter().filter(|(handle, _)| handle.is_none());
        let mut devices = Self {
            all: Vec::new(),
            by_handle: FxHashMap::default(),
            by_name: FxHashMap::default(),
            forced_kind: hints.kind,
            listed: listed.map(|(_, facts)| facts.clone()).collect(),
            saved: hints.saved.clone(),
            oldest_version: None,
        };
        for (handle, facts) in
            info.devices.iter().filter_map(|(handle, facts)| Some(((*handle)?, facts)))
        {
            let id = devices.with_handle(handle);
            devices.update(id, |known| *known = facts.clone());
        }
        devices
    }

    fn add(&mut self) -> DeviceId {
        if self.all.len() <= MAX_DEVICES {
            self.all.push(Device::default());
            self.update(DeviceId(self.all.len() as u32 - 1), |_| {});
        }
        DeviceId(self.all.len() as u32 - 1)
    }

    pub fn with_handle(&mut self, handle: u64) -> DeviceId {
        self.by_handle.get(&handle).copied().unwrap_or_else(|| {
            let id = self.add();
            self.by_handle.insert(handle, id);
            id
        })
    }

    /// For an HSA agent, or the device of a foreign queue.
    pub fn with_name(&mut self, name: &str) -> DeviceId {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let id = self.add();
            self.by_name.insert(name.to_owned(), id);
            self.update(id, |facts| facts.name = (!name.is_empty()).then(|| name.to_owned()));
            self.mark_used(id);
            id
        })
    }

    pub fn mark_used(&mut self, id: DeviceId) {
        self.all[id.0 as usize].is_used = true;
    }

    /// Takes the name from a timestamp line and the kind from a map's comment.
    pub fn seen_in_command(&mut self, id: DeviceId, call: &Call) {
        let device = &mut self.all[id.0 as usize];
        if call.map_device != DeviceKind::Unknown && call.map_device != device.from_map_comment {
            device.from_map_comment = call.map_device;
            self.update(id, |_| {});
        }
        if self.all[id.0 as usize].facts.name.is_none()
            && let Some(execution) = call.execution.filter(|e| !e.device.is_empty())
        {
            let name = String::from_utf8_lossy(execution.device).into_owned();
            self.update(id, |facts| facts.name = Some(name));
        }
    }

    pub fn learn(&mut self, fact: &Fact) {
        match *fact {
            Fact::Device(handle, ref facts) => {
                let (id, mut facts) = (self.with_handle(handle), DeviceFacts::clone(facts));
                facts.fill_from(&self.all[id.0 as usize].facts);
                if facts != self.all[id.0 as usize].facts {
                    self.update(id, |known| *known = facts);
                }
            }
            Fact::DeviceTypes { devices, are_gpus } => {
                for &handle in devices {
                    let id = self.with_handle(handle);
                    self.update(id, |facts| facts.add_type(are_gpus));
                }
            }
            Fact::PlatformVersion(version) => {
                self.oldest_version = self.oldest_version.into_iter().chain([version]).min();
            }
            Fact::Kernel(..) | Fact::Handles(..) => {}
        }
    }

    fn update(&mut self, id: DeviceId, change: impl FnOnce(&mut DeviceFacts)) {
        let device = &mut self.all[id.0 as usize];
        if (id.0 as usize) < MAX_DEVICES {
            change(&mut device.facts);
        }
        let facts = &mut device.facts;
        if facts.is_named("CPU_Device") {
            facts.device_type = None;
            facts.add_type(false);
        }
        let mut is_from_file = false;
        for (candidates, is_saved) in [(&self.listed, false), (&self.saved, true)] {
            if let Some(known) = matching(facts, candidates) {
                is_from_file = is_saved && facts.queried_kind().is_none();
                facts.name.clone_from(&known.name);
                facts.fill_from(known);
            }
        }
        (device.kind, device.evidence) =
            match (self.forced_kind, facts.queried_kind(), device.from_map_comment) {
                (Some(kind), ..) => (kind, "given with --device-kind".to_owned()),
                (_, Some((kind, evidence)), _) if is_from_file => {
                    (kind, format!("{evidence}, in the saved device file"))
                }
                (_, Some(_), _) | (_, None, DeviceKind::Unknown) => facts.kind(),
                (_, None, kind) => (kind, "the profiler's comment on a map".to_owned()),
            };
        device.is_gpu = match device.kind {
            DeviceKind::Unknown => facts.is_gpu(),
            kind => matches!(kind, DeviceKind::Integrated | DeviceKind::Discrete),
        };
        device.vendor = facts.driver_vendor();
        device.wavefront = facts.wavefront();
    }
}

/// The candidate of the same name. `CPU_Device` stands for any CPU, so it matches a sole one.
fn matching<'a>(facts: &DeviceFacts, candidates: &'a [DeviceFacts]) -> Option<&'a DeviceFacts> {
    let name = facts.name.as_deref()?;
    if !facts.is_named("CPU_Device") {
        // One GPU can be listed for OpenCL and for CUDA, with other costs.
        let named = candidates.iter().filter(|candidate| candidate.is_named(name));
        return named.min_by_key(|candidate| candidate.platform_name != facts.platform_name);
    }
    let mut cpus =
        candidates.iter().filter(|c| candidates.len() == 1 || c.kind().0 == DeviceKind::Cpu);
    cpus.next().filter(|_| cpus.next().is_none())
}

impl Model<'_> {
    pub fn device(&self, id: DeviceId) -> &Device {
        &self.devices.all[id.0 as usize]
    }

    /// The device of a context, if it has only one.
    pub fn sole_device_id(&self, context: ObjectId) -> Option<DeviceId> {
        match self.object(context)?.context()?.devices[..] {
            [device] => Some(device),
            _ => None,
        }
    }

    pub fn sole_device(&self, context: ObjectId) -> Option<&Device> {
        Some(self.device(self.sole_device_id(context)?))
    }

    /// The devices that the program used, one of each name. If it used none, those that are named.
    pub fn devices(&self) -> Vec<Device> {
        let all = &self.devices.all;
        let any_used = all.iter().any(|device| device.is_used);
        let mut shown: Vec<Device> = Vec::new();
        for device in
            all.iter().filter(|d| if any_used { d.is_used } else { d.facts.name.is_some() })
        {
            if shown.iter().all(|other| other.facts.name != device.facts.name) {
                shown.push(device.clone());
            }
        }
        // A queue that never had a command leaves its device's name to the header.
        if shown.iter().all(|device| device.facts.name.is_none()) && !self.devices.listed.is_empty()
        {
            let mut listed = Devices::new(
                self.info,
                &DeviceHints { kind: self.devices.forced_kind, saved: self.devices.saved.clone() },
            );
            let names = self.devices.listed.iter().filter_map(|facts| facts.name.as_deref());
            names.for_each(|name| _ = listed.with_name(name));
            shown = listed.all.into_iter().filter(|device| device.is_used).collect();
        }
        shown
    }

    /// The newest OpenCL that every platform and device in use offers, if that is known.
    pub fn opencl_version(&self) -> Option<Version> {
        let versions =
            self.devices().into_iter().filter_map(|device| device.facts.opencl_version());
        versions.min().or(self.devices.oldest_version)
    }
}
