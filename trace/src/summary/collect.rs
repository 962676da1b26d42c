use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{ApiRow, ContextRow, KernelRow, Summary, Tally, TopRow, TransferRow};
use crate::api::{Api, CommandKind, ObjectKind};
use crate::model::{Command, DeviceId, Launch, Model, Name, Object, Observer, Queue, Route};
use crate::{Call, DeviceTimes};

const TOP: usize = 10;
/// A program can create queues, contexts and kernel names without end.
const MAX_ROWS: usize = 1000;
const MOVES_BYTES: [CommandKind; 5] = {
    use CommandKind::*;
    [Read, Write, Map, Copy, Fill]
};

/// Rows by key. Once it is full, new keys share the row `None`.
struct Table<K, V> {
    rows: IndexMap<Option<K>, V, FxBuildHasher>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: IndexMap::default() }
    }
}

impl<K: Hash + Eq, V: Default> Table<K, V> {
    fn row(&mut self, key: K) -> &mut V {
        let key = Some(key);
        let has_room = self.rows.len() < MAX_ROWS || self.rows.contains_key(&key);
        self.rows.entry(key.filter(|_| has_room)).or_default()
    }
}

fn describe(route: Route, model: &Model) -> String {
    let name = |device| model.device(device).name();
    match route {
        Route::Queue { context, queue } => format!("context {context}, queue {queue}"),
        Route::Devices(Some(from), to) => format!("{} to {}", name(from), name(to)),
        Route::Devices(None, by) => format!("by {}", name(by)),
    }
}

#[derive(Default)]
struct ContextTotals {
    row: ContextRow,
    launches: IndexMap<DeviceId, Tally, FxBuildHasher>,
}

impl ContextTotals {
    fn tally(&mut self, kind: CommandKind, device: DeviceId) -> Option<&mut Tally> {
        Some(match kind {
            CommandKind::Launch => self.launches.entry(device).or_default(),
            CommandKind::Read => &mut self.row.reads,
            CommandKind::Write => &mut self.row.writes,
            CommandKind::Map => &mut self.row.maps,
            CommandKind::Copy => &mut self.row.copies,
            CommandKind::Fill => &mut self.row.fills,
            _ => return None,
        })
    }
}

/// Observes a replay and gives its [`Summary`].
pub struct Summarizer {
    summary: Summary,
    /// Calls and failures, by [`Api`] and, for those that it lacks, by name.
    apis: Vec<(Tally, u64)>,
    other_apis: Table<String, (Tally, u64)>,
    kernels: Table<(Name, DeviceId), Tally>,
    transfers: IndexMap<(Api, CommandKind), Table<Route, Tally>, FxBuildHasher>,
    /// Those that copy host memory, by context.
    creations: IndexMap<Api, Table<u32, Tally>, FxBuildHasher>,
    contexts: Table<u32, ContextTotals>,
}

impl Default for Summarizer {
    fn default() -> Self {
        Self {
            summary: Summary::default(),
            apis: vec![Default::default(); Api::ALL.len()],
            other_apis: Table::default(),
            kernels: Table::default(),
            transfers: IndexMap::default(),
            creations: IndexMap::default(),
            contexts: Table::default(),
        }
    }
}

/// Keeps the longest rows, and builds one only if it is among them.
fn rank(top: &mut Vec<TopRow>, duration: Option<u64>, row: impl FnOnce(u64) -> TopRow) {
    let Some(duration) = duration.filter(|&ns| top.len() < TOP || top[TOP - 1].duration_ns < ns)
    else {
        return;
    };
    top.insert(top.partition_point(|other| other.duration_ns >= duration), row(duration));
    top.truncate(TOP);
}

impl Summarizer {
    pub fn finish(self, model: &Model) -> Summary {
        const REST: &str = "(others)";
        let mut summary = self.summary;
        summary.kernel_ns = summary.kernel_ns.or((summary.launches == 0).then_some(0));
        let known = Api::ALL.iter().map(|api| api.name().to_owned()).zip(self.apis);
        let others = self
            .other_apis
            .rows
            .into_iter()
            .map(|(name, row)| (name.unwrap_or(REST.to_owned()), row));
        summary.apis = (known.chain(others).filter(|(_, (calls, _))| calls.count > 0))
            .map(|(name, (calls, failures))| ApiRow { name, calls, failures })
            .collect();
        summary.kernels = (self.kernels.rows.into_iter())
            .map(|(key, launches)| KernelRow {
                name: key.map_or(REST, |(name, _)| model.name(name)).to_owned(),
                device: key.map_or(REST, |(_, device)| model.device(device).name()).to_owned(),
                launches,
            })
            .collect();
        for ((api, kind), routes) in self.transfers {
            summary.transfers.extend(routes.rows.into_iter().map(|(route, transfers)| {
                let route = route.map_or(REST.to_owned(), |route| describe(route, model));
                TransferRow { api: api.name(), kind, route, transfers }
            }));
        }
        for (api, contexts) in self.creations {
            summary.transfers.extend(contexts.rows.into_iter().map(|(context, transfers)| {
                let route = context.map_or(REST.to_owned(), |number| format!("context {number}"));
                TransferRow { api: api.name(), kind: CommandKind::Write, route, transfers }
            }));
        }
        summary.contexts = (self.contexts.rows.into_iter())
            .map(|(number, totals)| {
                let named = |(device, tally)| (model.device(device).name().to_owned(), tally);
                ContextRow {
                    number,
                    launches: totals.launches.into_iter().map(named).collect(),
                    ..totals.row
                }
            })
            .collect();
        summary.apis.sort_by_key(|row| Reverse(row.calls.total_ns));
        summary.kernels.sort_by_key(|row| Reverse(row.launches.total_ns));
        summary.transfers.sort_by_key(|row| Reverse(row.transfers.total_ns));
        summary.contexts.sort_by_key(|row| row.number.unwrap_or(u32::MAX));
        summary
    }
}

impl Observer for Summarizer {
    fn call(&mut self, model: &Model, call: &Call) {
        let (calls, failures) = match call.api() {
            api if api.is_catch_all() => self.other_apis.row(call.name().into_owned()),
            _ if !call.is_record() => return,
            api => &mut self.apis[api as usize],
        };
        calls.add(call.repeats, model.info().coverage.host_times.then(|| call.duration()), 0);
        *failures += u64::from(call.failed());
        let span = &mut self.summary.span;
        span.start = if span.end == 0 { call.place.time } else { span.start.min(call.place.time) };
        span.end = span.end.max(call.end);
    }

    fn created(&mut self, model: &Model, call: &Call, object: &Object) {
        if let Some(&Queue { route: Route::Queue { context, .. }, .. }) = object.queue() {
            self.contexts.row(context).row.queues += 1;
        } else if let Some(memory) = object.memory().filter(|_| object.kind == ObjectKind::Memory)
            && let Some(context) = memory.context.and_then(|id| model.object(id)?.context())
        {
            let row = &mut self.contexts.row(context.number).row;
            *if memory.is_image() { &mut row.images } else { &mut row.buffers } += 1;
            if memory.properties.is_initialized && memory.parent.is_none() {
                let tally = self.creations.entry(call.api()).or_default().row(context.number);
                let duration = model.info().coverage.host_times.then(|| call.duration());
                tally.add(1, duration, memory.size.unwrap_or(0));
            }
        }
    }

    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        let duration = command.times.map(DeviceTimes::duration);
        let (route, device, bytes) = (command.queue.route, command.device(), command.bytes);
        let top_row = |name: &str, duration_ns| TopRow {
            name: name.to_owned(),
            device: model.device(device).name().to_owned(),
            route: describe(route, model),
            duration_ns,
            bytes,
            global_size: Vec::new(),
            local_size: Vec::new(),
            place: call.place,
        };
        if let Route::Queue { context, .. } = route
            && let Some(tally) = self.contexts.row(context).tally(command.kind, device)
        {
            tally.add(1, duration, bytes.unwrap_or(0));
        }
        if let (CommandKind::Launch | CommandKind::Replay, Some(duration)) =
            (command.kind, duration)
        {
            let sum = self.summary.kernel_ns.get_or_insert(0);
            *sum = sum.saturating_add(duration);
        }
        if let Some(Launch { name, grid, .. }) = command.launch {
            self.summary.launches += 1;
            let is_estimate = command.times.is_some_and(|times| times.is_estimate);
            let tally = self.kernels.row((name, device));
            tally.add(1, duration, 0);
            tally.estimated += u64::from(is_estimate);
            self.summary.has_estimates |= is_estimate;
            let sizes = |sizes: [u64; 3]| sizes[..grid.dimensions].to_vec();
            rank(&mut self.summary.top_kernels, duration.filter(|_| !is_estimate), |ns| TopRow {
                bytes: None,
                route: if let Route::Queue { .. } = route {
                    describe(route, model)
                } else {
                    String::new()
                },
                global_size: sizes(grid.global),
                local_size: grid.local.map(sizes).unwrap_or_default(),
                ..top_row(model.name(name), ns)
            });
        } else if MOVES_BYTES.contains(&command.kind) {
            let routes = self.transfers.entry((call.api(), command.kind)).or_default();
            routes.row(route).add(1, duration, bytes.unwrap_or(0));
            rank(&mut self.summary.top_transfers, duration, |ns| top_row(call.api().name(), ns));
        }
    }
}
