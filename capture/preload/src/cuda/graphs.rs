//! Lists the nodes of each executable graph, after its instantiation and after each change.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::Mutex;

use super::allocations::{self, allocations};
use super::copies::Copy;
use super::driver::Query;
use super::incoming::{Incoming, Shown};
use super::kernels::Launch;
use super::table::{Api, Arg, Call, cu};
use super::{capture, contexts, streams};
use crate::data::EVERYTHING;
use crate::log::Phase;
use crate::os::containers::{Map, PerProcess};
use crate::os::memory::{self, address_of};

/// Of `CUgraphNodeType`.
const KERNEL: u32 = 0;
const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const CHILD: u32 = 4;
const EMPTY: u32 = 5;

static GRAPHS: PerProcess<Mutex<Map<Graph>>> = PerProcess::new();

#[derive(Default)]
struct Graph {
    /// In an order in which they can run.
    nodes: Vec<Node>,
    /// By the handle of the node.
    positions: Map<usize>,
    /// Whether the log has the nodes as they are now.
    is_listed: bool,
    /// Whether a node may run host code, or let another stream wait for it.
    is_opaque: bool,
}

struct Node {
    /// Several for a child graph.
    lines: Vec<Call>,
    is_enabled: bool,
}

fn other_node() -> Vec<Call> {
    vec![Call::new(Api::CudaGraphAddNode)]
}

/// The driver's functions that read a graph.
struct Reader<'a> {
    incoming: &'a Incoming<'a>,
    node_type: Query,
    /// By the type of the node.
    descriptions: [Query; 3],
}

impl<'a> Reader<'a> {
    fn new(incoming: &'a Incoming<'a>) -> Self {
        let names = [
            c"cuGraphKernelNodeGetParams_v2",
            c"cuGraphMemcpyNodeGetParams",
            c"cuGraphMemsetNodeGetParams",
        ];
        let node_type = Query::named(c"cuGraphNodeGetType");
        Self { incoming, node_type, descriptions: names.map(Query::named) }
    }

    /// `None` if the driver does not tell all of them.
    fn nodes(&self, graph: u64) -> Option<Vec<(u64, Vec<Call>)>> {
        let [handles] = lists(c"cuGraphGetNodes", graph)?;
        let with_data = lists(c"cuGraphGetEdges_v2", graph).map(|[from, to, _]| [from, to]);
        let [from, to] = with_data.or_else(|| lists(c"cuGraphGetEdges", graph))?;
        let ordered = in_order(&handles, from.into_iter().zip(to))?;
        Some(
            ordered
                .into_iter()
                .map(|node| (node, self.node(node).unwrap_or_else(other_node)))
                .collect(),
        )
    }

    fn node(&self, node: u64) -> Option<Vec<Call>> {
        // SAFETY: the driver has listed the node. No description is larger than a `CUDA_MEMCPY3D`.
        unsafe {
            let kind: u32 = self.node_type.ask(|out| [node, out])?;
            if kind == CHILD {
                return self.lines(
                    kind,
                    Query::named(c"cuGraphChildGraphNodeGetGraph").ask(|out| [node, out])?,
                );
            }
            let mut description: [u64; 25] = match self.descriptions.get(kind as usize) {
                Some(query) => query.ask(|out| [node, out])?,
                None => Default::default(),
            };
            self.lines(kind, address_of(&mut description))
        }
    }

    /// `description` is the address of the structure for this type of node, or a child graph.
    fn lines(&self, kind: u32, description: u64) -> Option<Vec<Call>> {
        let mut call = Call::new(match kind {
            KERNEL => Api::CudaGraphAddKernelNode,
            MEMCPY => Api::CudaGraphAddMemcpyNode,
            MEMSET => Api::CudaGraphAddMemsetNode,
            CHILD => {
                return Some(self.nodes(description)?.into_iter().flat_map(|(_, it)| it).collect());
            }
            EMPTY => return Some(Vec::new()),
            _ => return None,
        });
        if kind == KERNEL {
            let word = |index: u64| memory::word(description + 8 * index);
            // Only the second version of the structure has a `CUkernel`, after all else.
            let kernel = word(0).filter(|&function| function != 0).or_else(|| word(7))?;
            let sizes = Launch::sizes_at(description + 8);
            let launch = Launch { kernel, sizes, parameters: word(5)?, extra: word(6)? };
            launch.describe(self.incoming.thread, &mut call);
        } else {
            let copy = if kind == MEMCPY { Copy::of_3d } else { Copy::of_memset_node }(description);
            copy.describe(&mut call);
            copy.add_escapes(&mut call);
            allocations().expose(copy.to.address);
        }
        Some(vec![call])
    }
}

/// Calls a function that fills `N` arrays of words, and takes their length last.
fn lists<const N: usize>(name: &CStr, graph: u64) -> Option<[Vec<u64>; N]> {
    let (query, mut count) = (Query::named(name), 0u64);
    let mut fill = |arrays: [u64; N]| {
        let arguments = [&[graph], &arrays[..], &[address_of(&mut count)]].concat();
        // SAFETY: the driver has accepted the graph, and each array is null or has `count` words.
        (unsafe { query.status(&arguments) } == Some(cu::CUDA_SUCCESS)).then_some(count as usize)
    };
    let length = fill([0; N])?;
    let mut lists = std::array::from_fn(|_| vec![0; length]);
    (length == 0 || fill(lists.each_mut().map(|list| list.as_mut_ptr() as u64))? == length)
        .then_some(lists)
}

/// Puts each node after those that it depends on, and otherwise keeps their order.
fn in_order(nodes: &[u64], edges: impl Iterator<Item = (u64, u64)>) -> Option<Vec<u64>> {
    let positions: Map<usize> = nodes.iter().copied().zip(0..).collect();
    let (mut successors, mut missing) = (vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (from, to) in edges {
        successors[*positions.get(&from)?].push(*positions.get(&to)?);
        missing[positions[&to]] += 1;
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&at| missing[at] == 0).collect();
    let mut ordered = Vec::new();
    while let Some(at) = ready.pop_first() {
        ordered.push(nodes[at]);
        for &next in &successors[at] {
            missing[next] -= 1;
            ready.extend((missing[next] == 0).then_some(next));
        }
    }
    Some(ordered)
}

impl Graph {
    fn set(&mut self, node: u64, lines: Vec<Call>) {
        self.is_opaque |= lines.iter().any(|line| line.api == Api::CudaGraphAddNode);
        self.is_listed = false;
        let position = *self.positions.entry(node).or_insert(self.nodes.len());
        match self.nodes.get_mut(position) {
            Some(known) => known.lines = lines,
            None => self.nodes.push(Node { lines, is_enabled: true }),
        }
    }

    fn list(&mut self, incoming: &Incoming, context: u64, handle: u64) {
        for line in self.nodes.iter().filter(|node| node.is_enabled).flat_map(|node| &node.lines) {
            let mut line = line.clone();
            line.set(Arg::Context, context);
            line.set(Arg::Graph, handle);
            incoming.add_line(line, 0);
        }
        self.is_listed = true;
    }
}

/// Takes an instantiation, or an update of the whole graph.
pub fn instantiate(incoming: &Incoming) -> u64 {
    let (call, mut made) = (contexts::call(incoming), None);
    let context = call.get(Arg::Context);
    let result = incoming.record(call, Shown::Always, |open| {
        made = Some((open.created | open.call.get(Arg::Graph), open.is_logged()));
    });
    let Some((handle, is_logged)) = made else { return result };
    let nodes = Reader::new(incoming).nodes(incoming.get(Arg::Template));
    let (mut graph, mut graphs) = (Graph::default(), GRAPHS.lock());
    nodes
        .unwrap_or_else(|| vec![(0, other_node())])
        .into_iter()
        .for_each(|(node, it)| graph.set(node, it));
    // An update leaves disabled nodes so.
    if let Some(earlier) = graphs.get(&handle).filter(|_| incoming.has(Arg::Graph)) {
        graph
            .nodes
            .iter_mut()
            .zip(&earlier.nodes)
            .for_each(|(new, old)| new.is_enabled = old.is_enabled);
    }
    is_logged.then(|| graph.list(incoming, context, handle));
    graphs.insert(handle, graph);
    result
}

/// Programs change many nodes at a time, so the nodes are listed again only before a launch.
/// `kind` is `None` if the description is a `CUgraphNodeParams`.
pub fn set_node(incoming: &Incoming, kind: Option<u32>) -> u64 {
    incoming.pass_on(|_| {
        let (reader, description) = (Reader::new(incoming), incoming.get(Arg::Description));
        let lines = match (kind, memory::uint(description)) {
            (Some(kind), _) => reader.lines(kind, description),
            (_, Some(MEMCPY)) => reader.lines(MEMCPY, description + 32),
            (_, Some(CHILD)) => {
                memory::word(description + 16).and_then(|it| reader.lines(CHILD, it))
            }
            (_, kind) => kind.and_then(|kind| reader.lines(kind, description + 16)),
        };
        change_node(incoming, |graph, node| graph.set(node, lines.unwrap_or_else(other_node)));
    })
}

pub fn enable_node(incoming: &Incoming) -> u64 {
    incoming.pass_on(|_| {
        change_node(incoming, |graph, node| {
            graph.nodes[graph.positions[&node]].is_enabled = incoming.get(Arg::CudaFlags) != 0;
            graph.is_listed = false;
        });
    })
}

fn change_node(incoming: &Incoming, change: impl FnOnce(&mut Graph, u64)) {
    let (mut graphs, node) = (GRAPHS.lock(), incoming.get(Arg::Node));
    match graphs.get_mut(&incoming.get(Arg::Graph)) {
        Some(graph) if graph.positions.contains_key(&node) => change(graph, node),
        // It is inside a child graph, or of a graph that an update has replaced.
        Some(graph) => graph.set(0, other_node()),
        None => {}
    }
}

pub fn launch(incoming: &Incoming) -> u64 {
    let call = contexts::call(incoming);
    let [context, stream, handle] =
        [Arg::Context, Arg::Stream, Arg::Graph].map(|arg| call.get(arg));
    let (shown, mut is_opaque) = (capture::shown(incoming, stream), true);
    if let Some(graph) = GRAPHS.lock().get_mut(&handle) {
        is_opaque = graph.is_opaque;
        if !graph.is_listed && incoming.thread.phase() == Phase::Recording {
            let mut update = Call::new(Api::CuGraphExecUpdate);
            update.set(Arg::Context, context);
            update.set(Arg::Graph, handle);
            incoming.add_line(update, 0);
            graph.list(incoming, context, handle);
        }
    }
    allocations::start_kernel();
    incoming.record(call, shown, |open| {
        streams::enqueued(open);
        if is_opaque {
            streams::may_have_waited();
            streams::start_write(open, EVERYTHING, None);
        }
    })
}

pub fn forget(handle: u64) {
    GRAPHS.lock().remove(&handle);
}

#[test]
fn nodes_follow_their_dependencies() {
    let edges = [(40, 10), (10, 30), (20, 30)];
    assert_eq!(in_order(&[10, 20, 30, 40], edges.into_iter()), Some(vec![20, 40, 10, 30]));
    assert_eq!(in_order(&[10], edges.into_iter()), None);
}
