//! Random valid programs: a loop of random steps, with order added wherever two calls would race.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::naive::{self, Fault};
use crate::program::{Action, CallId, Command, Kernel, Kind, Memory, Program, QUEUES, Work};

/// The program's variables that hold memory. Steps name them by position.
const VARIABLES: [Kind; 8] = {
    use Kind::{Buffer, FineSvm, Host, Svm};
    [Buffer, Buffer, Buffer, Svm, FineSvm, Host, Host, Host]
};
const ROUNDS: usize = 3;
/// What a step of two lines adds to the number of its second.
const SECOND_LINE: usize = 50;
/// Lines from this one on are outside the loop.
const SET_UP: usize = 100;

#[derive(Clone, Debug)]
pub enum Step {
    Upload {
        host: usize,
        device: usize,
        new_data: Option<u64>,
    },
    Download {
        host: usize,
        device: usize,
    },
    /// A download, and an upload of the same bytes.
    RoundTrip {
        host: usize,
        from: usize,
        to: usize,
    },
    Copy(usize, usize),
    Launch(usize, usize),
    LaunchAndWait(usize, usize),
    Unknown(usize, usize),
    Replay,
    Barrier,
    /// Frees a variable's memory, and allocates it anew.
    Reallocate(usize),
    Finish,
    WaitForRecent(Index),
    PollRecent(Index),
    /// The next command waits for a recent one.
    AfterRecent(Index),
    /// The next command waits for a new user event.
    Hold,
    /// A launch on the second queue that waits for a new user event.
    HeldLaunch(usize, usize),
    SetUserEvents,
    HostRead(usize),
    HostWrite(usize, u64),
}

/// A step, with the choices that any step may need.
#[derive(Clone, Debug)]
pub struct Line {
    step: Step,
    queue: usize,
    blocks: bool,
    halves: (usize, usize),
    /// Which kind of order to try first if the step races with an earlier one.
    remedy: usize,
}

fn step() -> impl Strategy<Value = Step> {
    let (device, host) = (|| select(&[0, 0, 0, 1, 1, 2, 3, 3, 4][..]), || 5..8usize);
    let pair = || (device(), device());
    let new_data = prop::option::weighted(0.4, 0..3u64);
    prop_oneof![
        10 => (host(), device(), new_data)
            .prop_map(|(host, device, new_data)| Step::Upload { host, device, new_data }),
        8 => (host(), device()).prop_map(|(host, device)| Step::Download { host, device }),
        3 => (host(), pair()).prop_map(|(host, (from, to))| Step::RoundTrip { host, from, to }),
        2 => pair().prop_map(|(from, to)| Step::Copy(from, to)),
        6 => pair().prop_map(|(input, output)| Step::Launch(input, output)),
        8 => pair().prop_map(|(input, output)| Step::LaunchAndWait(input, output)),
        3 => pair().prop_map(|(input, output)| Step::Unknown(input, output)),
        2 => Just(Step::Replay),
        1 => Just(Step::Barrier),
        3 => select(&[2, 3, 3, 4][..]).prop_map(Step::Reallocate),
        3 => Just(Step::Finish),
        2 => any::<Index>().prop_map(Step::WaitForRecent),
        1 => any::<Index>().prop_map(Step::PollRecent),
        4 => any::<Index>().prop_map(Step::AfterRecent),
        2 => Just(Step::Hold),
        5 => pair().prop_map(|(input, output)| Step::HeldLaunch(input, output)),
        4 => Just(Step::SetUserEvents),
        3 => (4..8usize).prop_map(Step::HostRead),
        1 => (4..8usize, 0..3u64).prop_map(|(variable, value)| Step::HostWrite(variable, value)),
    ]
}

/// The body of a loop. Each has steps of only a few kinds, so that rare kinds meet too.
pub fn lines() -> impl Strategy<Value = Vec<Line>> {
    let queue = select(&[0, 0, 0, 0, 0, 1, 1, 2][..]);
    let halves = select(&[(0, 2), (0, 2), (0, 2), (0, 1), (1, 2)][..]);
    let line = (step(), queue, prop::bool::weighted(0.6), halves, 0..3usize).prop_map(
        |(step, queue, blocks, halves, remedy)| Line { step, queue, blocks, halves, remedy },
    );
    (prop::collection::vec(line, 30), 2..7usize, 3..10usize).prop_map(|(all, kinds, length)| {
        let kind = |line: &Line| std::mem::discriminant(&line.step);
        let kinds: Vec<_> = all[..kinds].iter().map(kind).collect();
        all.into_iter().filter(|line| kinds.contains(&kind(line))).take(length).collect()
    })
}

struct Builder {
    program: Program,
    variables: Vec<Memory>,
    memories: usize,
    recorded: Kernel,
    /// User events without a status.
    unset: Vec<CallId>,
    /// The event that the next command waits for.
    for_next_command: Option<CallId>,
}

impl Builder {
    fn new() -> Self {
        let variables: Vec<_> =
            (0..).zip(VARIABLES).map(|(number, kind)| Memory { kind, number }).collect();
        let mut program = Program::default();
        for &memory in variables.iter().filter(|memory| memory.kind != Kind::Host) {
            program.push(SET_UP + memory.number, Action::Allocate(memory));
        }
        let recorded = Kernel { input: variables[0], output: variables[1] };
        program.push(SET_UP + 10, Action::Record(recorded));
        let memories = variables.len();
        Self { program, variables, memories, recorded, unset: Vec::new(), for_next_command: None }
    }

    fn enqueue(&mut self, number: usize, queue: usize, work: Work, blocks: bool) {
        let wait_list = Vec::from_iter(self.for_next_command.take());
        self.program.push(number, Action::Enqueue(Command { queue, work, wait_list, blocks }));
    }

    fn copy(&mut self, number: usize, line: &Line, from: usize, to: usize) {
        let (from, to) = (self.variables[from], self.variables[to]);
        let can_block = (from.kind, to.kind) != (Kind::Buffer, Kind::Buffer);
        if from != to {
            let work = Work::Copy { from, to, halves: line.halves.0..line.halves.1 };
            self.enqueue(number, line.queue, work, line.blocks && can_block);
        }
    }

    fn kernel(&self, input: usize, output: usize) -> Kernel {
        Kernel { input: self.variables[input], output: self.variables[output] }
    }

    fn recent_command(&self, index: Index) -> Option<CallId> {
        let commands = self.program.calls.iter().rev().filter(|call| call.command().is_some());
        let recent: Vec<_> = commands.take(3).map(|call| call.id).collect();
        (!recent.is_empty()).then(|| *index.get(&recent))
    }

    fn reallocate(&mut self, number: usize, line: &Line, variable: usize) {
        let old = self.variables[variable];
        if line.blocks || old.kind == Kind::Buffer {
            self.program.push(number, Action::Free(old));
        } else {
            self.enqueue(number, line.queue, Work::Free(old), false);
        }
        self.variables[variable].number = self.memories;
        self.memories += 1;
        self.program.push(number, Action::Allocate(self.variables[variable]));
    }

    fn hold_next_command(&mut self, number: usize) {
        self.for_next_command = Some(self.program.push(number, Action::CreateUserEvent));
        self.unset.extend(self.for_next_command);
    }

    fn set_user_events(&mut self, number: usize) {
        for event in self.unset.drain(..) {
            self.program.push(number, Action::SetUserEvent(event));
        }
    }

    fn add(&mut self, number: usize, line: &Line) {
        let queue = line.queue;
        let mut then = None;
        match line.step {
            Step::Upload { host, device, new_data } => {
                if let Some(value) = new_data {
                    self.program.push(number, Action::HostWrite(self.variables[host], value));
                }
                self.copy(number, line, host, device);
            }
            Step::Download { host, device } => self.copy(number, line, device, host),
            Step::RoundTrip { host, from, to } => {
                self.copy(number, line, from, host);
                self.copy(number + SECOND_LINE, line, host, to);
            }
            Step::Copy(from, to) => self.copy(number, line, from, to),
            Step::Launch(input, output) | Step::LaunchAndWait(input, output) => {
                self.enqueue(number, queue, Work::Launch(self.kernel(input, output)), false);
                then =
                    matches!(line.step, Step::LaunchAndWait(..)).then_some(Action::Finish(queue));
            }
            Step::Unknown(input, output) => {
                self.enqueue(number, queue, Work::Unknown(self.kernel(input, output)), false);
            }
            Step::Replay => self.enqueue(number, 0, Work::Replay(self.recorded), false),
            Step::Barrier => self.enqueue(number, queue, Work::Barrier, false),
            Step::Reallocate(variable) => self.reallocate(number, line, variable),
            Step::Finish => then = Some(Action::Finish(queue)),
            Step::WaitForRecent(index) => then = self.recent_command(index).map(Action::WaitFor),
            Step::PollRecent(index) => then = self.recent_command(index).map(Action::Poll),
            Step::AfterRecent(index) => self.for_next_command = self.recent_command(index),
            Step::Hold => self.hold_next_command(number),
            Step::HeldLaunch(input, output) => {
                self.hold_next_command(number);
                self.enqueue(number, 1, Work::Launch(self.kernel(input, output)), false);
            }
            Step::SetUserEvents => self.set_user_events(number),
            Step::HostRead(variable) => then = Some(Action::HostRead(self.variables[variable])),
            Step::HostWrite(variable, value) => {
                then = Some(Action::HostWrite(self.variables[variable], value));
            }
        }
        if let Some(action) = then {
            self.program.push(number, action);
        }
    }

    fn finish(mut self) -> Program {
        for queue in 0..QUEUES.len() {
            self.program.push(SET_UP + 20 + queue, Action::Finish(queue));
        }
        for memory in self.variables.into_iter().filter(|memory| memory.kind >= Kind::FineSvm) {
            self.program.push(SET_UP + 30, Action::HostRead(memory));
        }
        self.program
    }
}

/// The program with one more way for `earlier` and `later` not to race.
fn with_order(program: &Program, earlier: CallId, later: CallId, remedy: usize) -> Option<Program> {
    let (mut program, position) = (program.clone(), program.position(later));
    let queue_of = |id| Some(program.calls[program.position(id)].command()?.queue);
    let line = program.calls[position].line + 1000 * (remedy + 1);
    match remedy {
        0 => _ = program.insert(position, line, Action::Finish(queue_of(earlier)?)),
        1 => _ = program.insert(position, line, Action::WaitFor(earlier)),
        2 => {
            let wait_list = &mut program.calls[position].command_mut()?.wait_list;
            wait_list.push(Some(earlier).filter(|event| !wait_list.contains(event))?);
        }
        // A user event holds back `earlier`, so `later` has to go first.
        _ if matches!(program.calls.get(position + 1)?.action, Action::Finish(_)) => return None,
        _ => _ = program.insert(position + 1, line, Action::Finish(queue_of(later)?)),
    }
    Some(program)
}

/// `None` if the steps cannot be made valid, as when the host waits for a held command.
pub fn program(lines: &[Line]) -> Option<Program> {
    let mut builder = Builder::new();
    for _ in 0..ROUNDS {
        (1..).zip(lines).for_each(|(number, line)| builder.add(number, line));
        builder.set_user_events(SET_UP - 1);
    }
    let mut program = builder.finish();
    loop {
        let (earlier, later) = match naive::run(&program) {
            Ok(_) => return Some(program),
            Err(Fault::Deadlock | Fault::UseAfterFree) => return None,
            Err(Fault::Race { earlier, later, .. }) => (earlier, later),
        };
        let line = lines.get(program.calls[program.position(later)].line - 1);
        let remedies = [line.map_or(0, |line| line.remedy), 1, 3].into_iter();
        program = remedies
            .filter_map(|remedy| with_order(&program, earlier, later, remedy))
            .find(|program| !matches!(naive::run(program), Err(Fault::Deadlock)))?;
    }
}
