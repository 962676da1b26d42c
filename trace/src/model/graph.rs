//! Commands that are recorded once and replayed, as in a command buffer.

use std::rc::Rc;

use super::access::{Body, Unseen};
use super::enqueue::Submission;
use super::order::Dependencies;
use super::{Argument, CommandId, Model, Object, ObjectId, Observer};
use crate::Call;
use crate::api::{CommandKind, ObjectKind};
use crate::operation::Work;

#[derive(Debug)]
pub struct Graph {
    pub(super) queue: Option<ObjectId>,
    /// A call that the model does not know may have added or changed commands.
    pub(super) is_incomplete: bool,
    can_overlap: bool,
    nodes: Rc<Vec<Node>>,
    last_replay: Option<CommandId>,
}

#[derive(Clone, Debug)]
struct Node {
    body: Body,
    arguments: Vec<Option<Argument>>,
}

impl Graph {
    pub(super) fn new(queue: Option<ObjectId>, can_overlap: bool) -> Self {
        Self { queue, is_incomplete: false, can_overlap, nodes: Rc::default(), last_replay: None }
    }
}

impl Node {
    /// The objects that the graph keeps alive for it.
    fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let kernel = self.body.launch.map(|(kernel, _)| kernel);
        self.body.accesses.iter().map(|access| access.object).chain(kernel)
    }
}

impl Model<'_> {
    fn graph_mut(&mut self, handle: u64) -> Option<&mut Graph> {
        self.objects.find_mut((ObjectKind::Graph, handle)).filter(|it| it.is_live())?.graph_mut()
    }

    pub(super) fn record(&mut self, graph: u64, work: &Work, call: &Call) {
        let body = self.resolve(work, call);
        let kernel = body.launch.and_then(|(kernel, _)| self.object(kernel)?.kernel());
        let node = Node { arguments: kernel.map_or(Vec::new(), |it| it.arguments.clone()), body };
        let Some(graph) = self.graph_mut(graph) else { return };
        // Such a node can record an event, or wait for one.
        graph.is_incomplete |= node.body.kind == CommandKind::Other;
        let objects: Vec<_> = node.objects().collect();
        Rc::make_mut(&mut graph.nodes).push(node);
        objects.into_iter().for_each(|id| self.objects.hold(id));
    }

    pub(super) fn clear_graph(&mut self, handle: u64) {
        self.graph_mut(handle).into_iter().for_each(|graph| graph.is_incomplete = false);
        self.id_of(ObjectKind::Graph, handle).into_iter().for_each(|id| self.forget_graph(id));
    }

    pub(super) fn forget_graph(&mut self, id: ObjectId) {
        let Some(graph) = self.objects.get_mut(id).and_then(Object::graph_mut) else { return };
        let nodes = std::mem::take(&mut graph.nodes);
        nodes.iter().flat_map(Node::objects).for_each(|id| self.objects.let_go(id));
    }

    /// Submits the graph's commands one after the other, so that none races with another. Leaves
    /// the last in `waits`, and returns what the graph may touch besides.
    pub(super) fn replay(
        &mut self,
        handle: u64,
        whole: Submission,
        waits: &mut Dependencies,
        call: &Call,
        observer: &mut impl Observer,
    ) -> Unseen {
        let object = self.find(ObjectKind::Graph, handle);
        let object = object.filter(|it| it.is_live() && !self.objects.lived_through_gap(it.id));
        let Some(graph) = object.and_then(Object::graph).filter(|it| !it.is_incomplete) else {
            self.order.assume_everything(waits);
            return Unseen::Anything;
        };
        let nodes = graph.nodes.clone();
        // The driver refuses a replay while the one before is unfinished.
        if let Some(previous) = graph.last_replay.filter(|_| !graph.can_overlap) {
            self.reliance.rely_on(&self.order, previous, call.place);
        }
        for node in nodes.iter() {
            let how = Submission { has_event: false, recorded: Some(&node.arguments), ..whole };
            waits.direct =
                self.submit(&node.body, how, waits, call, observer).into_iter().collect();
        }
        Unseen::Nothing
    }

    pub(super) fn note_replay(&mut self, handle: u64, end: CommandId) {
        self.graph_mut(handle).into_iter().for_each(|graph| graph.last_replay = Some(end));
    }
}
