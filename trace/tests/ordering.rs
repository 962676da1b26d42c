//! Holds the model's happens-before relation against a naive transitive closure.

use std::collections::BTreeSet;
use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use trace_lint_trace::Call;
use trace_lint_trace::model::{Command, CommandId, DeviceHints, Model, Observer};
use trace_lint_trace::script::Script;

/// Those from index 2 on are out-of-order.
const QUEUES: [&str; 4] = ["Q", "Q2", "O1", "O2"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Task,
    BlockingRead,
    Marker,
    Barrier,
}

#[derive(Clone, Debug)]
enum Step {
    Enqueue(Kind, usize, Vec<Index>),
    Finish(usize),
    Wait(Vec<Index>),
    Poll(Index),
    Callback(Index),
    UserEvent,
    SetUserEvent,
}

fn steps(host_weight: u32, len: usize) -> impl Strategy<Value = Vec<(Step, u8)>> {
    let kind = prop_oneof![
        20 => Just(Kind::Task),
        host_weight => Just(Kind::BlockingRead),
        2 => Just(Kind::Marker),
        host_weight => Just(Kind::Barrier),
    ];
    let events = |least| prop::collection::vec(any::<Index>(), least..3);
    let step = prop_oneof![
        30 => (kind, 0..QUEUES.len(), events(0)).prop_map(|(kind, queue, list)| Step::Enqueue(kind, queue, list)),
        host_weight => (0..QUEUES.len()).prop_map(Step::Finish),
        host_weight => events(1).prop_map(Step::Wait),
        host_weight => any::<Index>().prop_map(Step::Poll),
        host_weight => any::<Index>().prop_map(Step::Callback),
        1 => Just(Step::UserEvent),
        1 => Just(Step::SetUserEvent),
    ];
    prop::collection::vec((step, 1..4u8), 1..len)
}

/// A command, or a user event if it has no queue.
struct Node {
    queue: Option<(usize, Kind)>,
    before: BTreeSet<usize>,
}

/// The specification's rules, with every predecessor of every command written out.
#[derive(Default)]
struct Naive {
    nodes: Vec<Node>,
    complete: BTreeSet<usize>,
    script: String,
}

impl Naive {
    fn closure(&self, direct: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        direct
            .into_iter()
            .flat_map(|node| self.nodes[node].before.iter().copied().chain([node]))
            .collect()
    }

    fn pick(&self, list: &[Index]) -> (Vec<usize>, String) {
        let nodes: Vec<usize> = list
            .iter()
            .filter(|_| !self.nodes.is_empty())
            .map(|pick| pick.index(self.nodes.len()))
            .collect();
        let names: Vec<String> = nodes.iter().map(|node| format!("E{node}")).collect();
        (nodes, if names.is_empty() { "NULL".to_owned() } else { names.join(",") })
    }

    fn on_queue(&self, queue: usize) -> impl Iterator<Item = (usize, Kind)> + '_ {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(move |(index, node)| {
            node.queue.filter(|on| on.0 == queue).map(|on| (index, on.1))
        })
    }

    fn host_learns(&mut self, nodes: Vec<usize>, call: String) {
        self.complete.extend(self.closure(nodes));
        self.script += &call;
    }

    fn add(&mut self, step: &Step, thread: u8) {
        let id = self.nodes.len();
        match step {
            &Step::Enqueue(kind, queue, ref list) => {
                let (mut direct, names) = self.pick(list);
                let waits_for_all = queue < 2
                    || (direct.is_empty() && matches!(kind, Kind::Marker | Kind::Barrier));
                direct.extend(
                    self.on_queue(queue)
                        .filter(|(_, kind)| waits_for_all || *kind == Kind::Barrier)
                        .map(|(node, _)| node),
                );
                let before = self.closure(direct).union(&self.complete).copied().collect();
                self.nodes.push(Node { queue: Some((queue, kind)), before });
                let call = match kind {
                    Kind::Task => "EnqueueTask",
                    Kind::BlockingRead => "EnqueueReadBuffer blocking=1",
                    Kind::Marker => "EnqueueMarkerWithWaitList",
                    Kind::Barrier => "EnqueueBarrierWithWaitList",
                };
                let call = format!("{call} queue={} wait_list={names} event=E{id}", QUEUES[queue]);
                self.host_learns(
                    if kind == Kind::BlockingRead { vec![id] } else { Vec::new() },
                    call,
                );
            }
            &Step::Finish(queue) => {
                self.host_learns(
                    self.on_queue(queue).map(|(node, _)| node).collect(),
                    format!("Finish queue={}", QUEUES[queue]),
                );
            }
            Step::UserEvent => {
                self.nodes.push(Node { queue: None, before: BTreeSet::new() });
                _ = write!(self.script, "E{id} = CreateUserEvent");
            }
            Step::SetUserEvent => {
                let Some(node) = (0..id).find(|node| {
                    self.nodes[*node].queue.is_none() && !self.complete.contains(node)
                }) else {
                    return;
                };
                self.host_learns(vec![node], format!("SetUserEventStatus event=E{node}"));
            }
            _ if id == 0 => return,
            Step::Wait(list) => {
                let (nodes, names) = self.pick(list);
                self.host_learns(nodes, format!("WaitForEvents wait_list={names}"));
            }
            Step::Poll(pick) => {
                let (nodes, name) = self.pick(&[*pick]);
                let query = "param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=CL_COMPLETE";
                self.host_learns(nodes, format!("GetEventInfo event={name} {query}"));
            }
            Step::Callback(pick) => {
                let (nodes, name) = self.pick(&[*pick]);
                self.host_learns(nodes, format!("SetEventCallback event={name}\nenter SetEventCallback {name} thread={thread}\nexit"));
            }
        }
        _ = writeln!(self.script, " thread={thread}");
    }
}

/// For each command, the positions of the earlier ones that the model puts before it.
#[derive(Default)]
struct Answers {
    ids: Vec<CommandId>,
    before: Vec<BTreeSet<usize>>,
}

impl Observer for Answers {
    fn command(&mut self, model: &Model, _: &Call, command: &Command) {
        self.before.push(
            (0..self.ids.len())
                .filter(|&earlier| command.follows(model.order(), self.ids[earlier]))
                .collect(),
        );
        self.ids.push(command.id);
    }
}

/// What the naive closure and the model say, in the same terms.
fn both(steps: &[(Step, u8)]) -> [Vec<BTreeSet<usize>>; 2] {
    let script = "O1 = CreateCommandQueue properties=1\nO2 = CreateCommandQueue properties=1\n";
    let mut naive = Naive { script: script.to_owned(), ..Naive::default() };
    steps.iter().for_each(|(step, thread)| naive.add(step, *thread));
    let commands: Vec<usize> =
        (0..naive.nodes.len()).filter(|&node| naive.nodes[node].queue.is_some()).collect();
    let positions = |&node: &usize| {
        naive.nodes[node].before.iter().filter_map(|n| commands.binary_search(n).ok()).collect()
    };

    [commands.iter().map(positions).collect(), answers(&naive.script)]
}

fn answers(script: &str) -> Vec<BTreeSet<usize>> {
    let trace = Script::new(script).trace();
    let (mut model, mut answers) =
        (Model::new(trace.info(), &DeviceHints::default()), Answers::default());
    trace.replay(|call| model.apply(call, &mut answers)).unwrap();
    answers.before
}

#[test]
fn two_long_chains_on_one_queue_stay_apart() {
    let before = answers(
        "O = CreateCommandQueue properties=1
        EnqueueTask queue=O event=Even
        EnqueueTask queue=O event=Odd
        repeat 200
            EnqueueTask queue=O wait_list=Even event=Even
            EnqueueTask queue=O wait_list=Odd event=Odd
        end",
    );
    assert_eq!(before[401], (1..401).step_by(2).collect());
}

#[test]
fn a_chain_through_many_queues_stays_ordered() {
    let before = answers(
        "EnqueueTask event=E
        repeat 200
            R$i = CreateCommandQueue
            EnqueueTask queue=R$i wait_list=E event=E
        end",
    );
    assert_eq!(before[200].len(), 200);
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_order_is_exact(steps in steps(2, 80)) {
        let [naive, model] = both(&steps);
        prop_assert_eq!(naive, model);
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_order_is_exact_with_hundreds_of_commands_in_flight(steps in steps(0, 900)) {
        let [naive, model] = both(&steps);
        prop_assert_eq!(naive, model);
    }
}
