//! A program as a list of calls, and the script that a recorder would make of it.

use std::fmt;
use std::ops::Range;

use crate::naive::Run;

/// The last is out-of-order.
pub const QUEUES: [&str; 3] = ["Q", "Q2", "OutOfOrder"];
/// Every memory has two halves of this many bytes.
const HALF: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Buffer,
    Svm,
    /// The host loads and stores it directly.
    FineSvm,
    Host,
    /// Stands for the state of the command buffer, which allows one replay at a time.
    CommandBuffer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory {
    pub kind: Kind,
    pub number: usize,
}

impl fmt::Display for Memory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}{}", self.kind, self.number)
    }
}

/// It reads `input`, and reads and writes `output`.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub input: Memory,
    pub output: Memory,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// Also an upload or a download.
    Copy {
        from: Memory,
        to: Memory,
        halves: Range<usize>,
    },
    Launch(Kernel),
    /// Of the command buffer, which holds one launch.
    Replay(Kernel),
    /// An extension's command, of which the trace shows only the name and the queue.
    Unknown(Kernel),
    Free(Memory),
    Marker,
    Barrier,
}

/// Stays with a call when others are added or taken out. It also names the call's event.
pub type CallId = usize;

#[derive(Clone, Debug)]
pub struct Command {
    pub queue: usize,
    pub work: Work,
    pub wait_list: Vec<CallId>,
    pub blocks: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    Allocate(Memory),
    Free(Memory),
    Record(Kernel),
    Enqueue(Command),
    Finish(usize),
    WaitFor(CallId),
    /// Polls until the command is complete.
    Poll(CallId),
    CreateUserEvent,
    SetUserEvent(CallId),
    /// No trace shows these two.
    HostWrite(Memory, u64),
    HostRead(Memory),
    TakenOut,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    /// Its line in the source, which the rounds of a loop share.
    pub line: usize,
    pub action: Action,
}

impl Call {
    pub fn command(&self) -> Option<&Command> {
        if let Action::Enqueue(command) = &self.action { Some(command) } else { None }
    }

    pub fn command_mut(&mut self) -> Option<&mut Command> {
        if let Action::Enqueue(command) = &mut self.action { Some(command) } else { None }
    }

    fn uses_event_of(&self, id: CallId) -> bool {
        match &self.action {
            Action::Enqueue(command) => command.wait_list.contains(&id),
            Action::WaitFor(event) | Action::Poll(event) => *event == id,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub calls: Vec<Call>,
}

impl Program {
    pub fn insert(&mut self, position: usize, line: usize, action: Action) -> CallId {
        let id = self.calls.len();
        self.calls.insert(position, Call { id, line, action });
        id
    }

    pub fn push(&mut self, line: usize, action: Action) -> CallId {
        self.insert(self.calls.len(), line, action)
    }

    pub fn position(&self, id: CallId) -> usize {
        self.calls.iter().position(|call| call.id == id).unwrap()
    }

    /// The lines of the script, each with the call that it belongs to. `run` gives the hashes.
    pub fn script(&self, run: &Run) -> Vec<(Option<CallId>, String)> {
        let scene = [
            "%arg global none const",
            "%arg global none none",
            "OutOfOrder = CreateCommandQueue properties=CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE",
        ];
        let mut lines = Vec::from(scene.map(|line| (None, line.to_owned())));
        for call in &self.calls {
            let text = self.text(call, run);
            let with_site = |line| (Some(call.id), format!("{line} stack={}", call.line));
            lines.extend(text.lines().map(with_site));
        }
        lines
    }

    fn text(&self, call: &Call, run: &Run) -> String {
        match &call.action {
            Action::Allocate(memory) => match memory.kind {
                Kind::Buffer => format!("{memory} = CreateBuffer"),
                Kind::FineSvm => format!("{memory} = SVMAlloc flags=CL_MEM_SVM_FINE_GRAIN_BUFFER"),
                _ => format!("{memory} = SVMAlloc"),
            },
            Action::Free(memory) => match memory.kind {
                Kind::Buffer => format!("ReleaseMemObject memory={memory}"),
                _ => format!("SVMFree svm_ptr={memory}"),
            },
            Action::Record(kernel) => format!(
                "{}G = CreateCommandBufferKHR queues=Q
                CommandNDRangeKernelKHR command_buffer=G",
                arguments(kernel)
            ),
            Action::Enqueue(command) => self.enqueue(call.id, command, run),
            Action::Finish(queue) => format!("Finish queue={}", QUEUES[*queue]),
            Action::WaitFor(event) => format!("WaitForEvents wait_list=E{event}"),
            Action::Poll(event) => format!(
                "GetEventInfo event=E{event} param_name=CL_EVENT_COMMAND_EXECUTION_STATUS \
                 param_value=CL_COMPLETE"
            ),
            Action::CreateUserEvent => format!("E{} = CreateUserEvent", call.id),
            Action::SetUserEvent(event) => format!("SetUserEventStatus event=E{event}"),
            Action::HostWrite(..) | Action::HostRead(_) | Action::TakenOut => String::new(),
        }
    }

    fn enqueue(&self, id: CallId, command: &Command, run: &Run) -> String {
        let queue = QUEUES[command.queue];
        let mut text = match &command.work {
            Work::Copy { from, to, halves } => {
                let (before, after) = run.hashes(id);
                let copy = copy(*from, *to, halves, command.blocks);
                format!("{copy} hash={after:#x} host_hash={before:#x} queue={queue}")
            }
            Work::Launch(kernel) => {
                format!("{}EnqueueNDRangeKernel queue={queue}", arguments(kernel))
            }
            Work::Replay(_) => "EnqueueCommandBufferKHR command_buffer=G".to_owned(),
            Work::Unknown(_) => {
                return format!("EnqueueVendorCommandEXT queue={queue} memory=NULL");
            }
            Work::Free(memory) => format!("EnqueueSVMFree svm_pointers={memory} queue={queue}"),
            Work::Marker => format!("EnqueueMarkerWithWaitList queue={queue}"),
            Work::Barrier => format!("EnqueueBarrierWithWaitList queue={queue}"),
        };
        if !command.wait_list.is_empty() {
            let events: Vec<_> = command.wait_list.iter().map(|id| format!("E{id}")).collect();
            text += &format!(" wait_list={}", events.join(","));
        }
        if self.calls.iter().any(|call| call.uses_event_of(id)) {
            text += &format!(" event=E{id}");
        }
        text
    }
}

fn arguments(kernel: &Kernel) -> String {
    let set = |index, memory: Memory| match memory.kind {
        Kind::Buffer => format!("SetKernelArg index={index} value={memory}\n"),
        _ => format!("SetKernelArgSVMPointer index={index} svm_ptr={memory}\n"),
    };
    set(0, kernel.input) + &set(1, kernel.output)
}

fn copy(from: Memory, to: Memory, halves: &Range<usize>, blocks: bool) -> String {
    let (at, size, blocking) = (halves.start * HALF, halves.len() * HALF, u8::from(blocks));
    let call = match (from.kind, to.kind) {
        (Kind::Buffer, Kind::Buffer) => {
            let offsets = format!("src_offset={at} dst_offset={at}");
            return format!(
                "EnqueueCopyBuffer source={from} destination={to} {offsets} size={size}"
            );
        }
        (Kind::Buffer, _) => format!("ReadBuffer memory={from} offset={at} host_ptr={to}+{at}"),
        (_, Kind::Buffer) => format!("WriteBuffer memory={to} offset={at} host_ptr={from}+{at}"),
        _ => format!("SVMMemcpy src_ptr={from}+{at} dst_ptr={to}+{at}"),
    };
    format!("Enqueue{call} size={size} blocking={blocking}")
}
