use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{ApiRow, ContextRow, KernelRow, Summary, Tally, TopRow, TransferRow};
use crate::api::{Api, CommandKind};
use crate::model::{Command, DeviceId, HsaCommand, Model, Name, Object, Observer, Shape};
use crate::{Call, DeviceTimes};

const TOP: usize = 10;
/// A program can create queues, contexts and kernel names without end.
const MAX_ROWS: usize = 1000;

/// Rows by key. Once it is full, new keys share the row `None`.
struct Table<K, V> {
    rows: IndexMap<Option<K>, V, FxBuildHasher>,
    /// The index of the latest row, which is usually the next.
    latest: usize,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: IndexMap::default(), latest: 0 }
    }
}

impl<K: Hash + Eq, V: Default> Table<K, V> {
    #[inline]
    fn row(&mut self, key: K) -> &mut V {
        let key = Some(key);
        if self.rows.get_index(self.latest).is_none_or(|(latest, _)| *latest != key) {
            let has_room = self.rows.len() < MAX_ROWS || self.rows.contains_key(&key);
            let entry = self.rows.entry(key.filter(|_| has_room));
            self.latest = entry.index();
            return entry.or_default();
        }
        &mut self.rows[self.latest]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Route {
    Queue { context: u32, queue: u32 },
    Agents(Option<DeviceId>, DeviceId),
}

impl Route {
    fn describe(self, model: &Model) -> String {
        match self {
            Self::Queue { context, queue } => format!("context {context}, queue {queue}"),
            Self::Agents(Some(from), to) => {
                format!("{} to {}", model.device(from).name(), model.device(to).name())
            }
            Self::Agents(None, by) => format!("by {}", model.device(by).name()),
        }
    }
}

#[derive(Default)]
struct ContextTotals {
    row: ContextRow,
    launches: Vec<(DeviceId, Tally)>,
}

/// Observes a replay and gives its [`Summary`].
pub struct Summarizer {
    summary: Summary,
    /// Calls and failures, by [`Api`] and, for those that it lacks, by name.
    apis: Vec<(Tally, u64)>,
    other_apis: Table<String, (Tally, u64)>,
    kernels: Table<(Name, DeviceId), Tally>,
    transfers: IndexMap<(Api, CommandKind), Table<Route, Tally>, FxBuildHasher>,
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
            contexts: Table::default(),
        }
    }
}

/// Keeps the longest rows, and builds one only if it is among them.
#[inline]
fn rank(top: &mut Vec<TopRow>, duration: Option<u64>, row: impl FnOnce(u64) -> TopRow) {
    let Some(duration) = duration.filter(|&ns| top.len() < TOP || top[TOP - 1].duration_ns < ns)
    else {
        return;
    };
    top.insert(top.partition_point(|other| other.duration_ns >= duration), row(duration));
    top.truncate(TOP);
}

impl Summarizer {
    #[inline]
    fn launch(&mut self, name: Name, device: DeviceId, duration: Option<u64>) {
        self.summary.launches += 1;
        self.summary.kernel_ns = self.summary.kernel_ns.saturating_add(duration.unwrap_or(0));
        self.kernels.row((name, device)).add(1, duration, 0);
    }

    pub fn finish(self, model: &Model) -> Summary {
        const REST: &str = "(others)";
        let mut summary = self.summary;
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
                let route = route.map_or(REST.to_owned(), |route| route.describe(model));
                TransferRow { api: api.name(), kind, route, transfers }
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

fn top_row(name: &str, device: &str, route: String, call: &Call, duration_ns: u64) -> TopRow {
    let (name, device, place) = (name.to_owned(), device.to_owned(), call.place);
    TopRow {
        name,
        device,
        route,
        duration_ns,
        bytes: None,
        global_size: Vec::new(),
        local_size: Vec::new(),
        place,
    }
}

impl Observer for Summarizer {
    #[inline]
    fn call(&mut self, model: &Model, call: &Call) {
        let (calls, failures) = match call.api() {
            Api::Unknown | Api::HsaOther => self.other_apis.row(call.name().into_owned()),
            _ if !call.is_record() => return,
            api => &mut self.apis[api as usize],
        };
        calls.add(call.repeats, model.info().coverage.host_times.then(|| call.duration()), 0);
        *failures += u64::from(call.returned && call.status.is_error());
        let span = &mut self.summary.span;
        span.start = if span.end == 0 { call.place.time } else { span.start.min(call.place.time) };
        span.end = span.end.max(call.end);
    }

    #[inline]
    fn created(&mut self, model: &Model, _: &Call, object: &Object) {
        if let Some(queue) = object.queue() {
            self.contexts.row(queue.context_number).row.queues += 1;
        } else if let Some(memory) = object.memory().filter(|memory| memory.shape != Shape::Svm) {
            let Some(context) = memory.context.and_then(|id| model.object(id)?.context()) else {
                return;
            };
            let row = &mut self.contexts.row(context.number).row;
            *if memory.is_image() { &mut row.images } else { &mut row.buffers } += 1;
        }
    }

    #[inline]
    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        let duration = command.times.map(DeviceTimes::duration);
        let (context, device) = (command.queue.context_number, command.device());
        let route = Route::Queue { context, queue: command.queue.number };
        let row =
            |name, ns| top_row(name, model.device(device).name(), route.describe(model), call, ns);
        let totals = self.contexts.row(context);
        if let Some(launch) = &command.launch {
            let known = totals.launches.iter().position(|(known, _)| *known == device);
            let position = known.unwrap_or_else(|| {
                totals.launches.push((device, Tally::default()));
                totals.launches.len() - 1
            });
            totals.launches[position].1.add(1, duration, 0);
            self.launch(launch.name, device, duration);
            return rank(&mut self.summary.top_kernels, duration, |ns| TopRow {
                global_size: launch.global[..launch.dimensions].to_vec(),
                local_size: launch
                    .local
                    .map_or(Vec::new(), |local| local[..launch.dimensions].to_vec()),
                ..row(model.name(launch.name), ns)
            });
        }
        let of_context = match command.kind {
            CommandKind::Read => &mut totals.row.reads,
            CommandKind::Write => &mut totals.row.writes,
            CommandKind::Map => &mut totals.row.maps,
            CommandKind::Copy => &mut totals.row.copies,
            CommandKind::Fill => &mut totals.row.fills,
            _ => return,
        };
        let bytes = command.bytes;
        of_context.add(1, duration, bytes.unwrap_or(0));
        self.transfers.entry((call.api(), command.kind)).or_default().row(route).add(
            1,
            duration,
            bytes.unwrap_or(0),
        );
        rank(&mut self.summary.top_transfers, duration, |ns| TopRow {
            bytes,
            ..row(call.api().name(), ns)
        });
    }

    fn hsa_command(&mut self, model: &Model, call: &Call, command: &HsaCommand) {
        let duration = command.times.map(DeviceTimes::duration);
        let device = model.device(command.device).name();
        if let Some(name) = command.kernel {
            self.launch(name, command.device, duration);
            return rank(&mut self.summary.top_kernels, duration, |ns| TopRow {
                global_size: command.global.to_vec(),
                local_size: command.local.to_vec(),
                ..top_row(model.name(name), device, String::new(), call, ns)
            });
        }
        let (route, bytes) = (Route::Agents(command.source, command.device), command.bytes);
        self.transfers.entry((call.api(), CommandKind::Copy)).or_default().row(route).add(
            1,
            duration,
            bytes.unwrap_or(0),
        );
        rank(&mut self.summary.top_transfers, duration, |ns| TopRow {
            bytes,
            ..top_row(call.api().name(), device, route.describe(model), call, ns)
        });
    }
}
