/// The words that advice uses for one API, or for one style of memory within it. Each field's
/// comment is a sentence that it fits into.
#[derive(Debug)]
pub struct Vocabulary {
    /// "The _ is released."
    pub queue: &'static str,
    /// "The _ keeps the order."
    pub short_queue: &'static str,
    pub allocation: &'static str,
    pub graph: &'static str,
    pub program: &'static str,
    /// "The launch has 4 _s, of one _ each."
    pub work_group: &'static str,
    pub work_item: &'static str,
    /// A whole piece of advice: how to order a command after one on another queue.
    pub order_after: &'static str,
    /// "Launch with _ that is a multiple of 32."
    pub group_size: &'static str,
    /// "Do the work of many launches in one, or _", if there is a cheaper way to launch them.
    pub launch_together: Option<&'static str>,
    /// "Call _ on the queue."
    pub flush: &'static str,
    /// "The device can start after _."
    pub submission: &'static str,
    /// "Wait for the event with _."
    pub wait_for_event: &'static str,
    /// "Have _ tell the thread."
    pub set_callback: &'static str,
    /// "In the command's place, _, and wait for that."
    pub marker: &'static str,
    /// "Make one command of them, and _", if commands have wait lists and events of their own.
    pub join_wait_lists: Option<&'static str>,
    /// "_, and keep the source unchanged."
    pub stop_blocking: &'static str,
    /// "_ where the event is not needed."
    pub omit_event: &'static str,
    /// "_ before the event is released."
    pub set_user_event: &'static str,
    /// "Call _ for each argument."
    pub set_argument: &'static str,
    /// "Get another kernel object from _."
    pub new_kernel: &'static str,
    /// "Create the program from _."
    pub program_binary: &'static str,
    /// "Read the compiler's log: _."
    pub build_log: &'static str,
    /// "The kernel is built with _."
    pub no_optimization: &'static str,
    /// "Call _ before the release."
    pub unmap: &'static str,
    /// "Wait for the command first, or _."
    pub free_in_order: &'static str,
    /// "Copy on the device, as with _."
    pub device_copy: &'static str,
    /// "Keep the data in _."
    pub pinned_memory: &'static str,
    /// Whole pieces of advice: how to read, to write all of a range and to write only some of its
    /// bytes, in memory that host and device share.
    pub read_in_place: &'static str,
    pub write_in_place: &'static str,
    pub update_in_place: &'static str,
    /// "Read them in one _", and the same for writes, if there are calls for evenly spaced pieces.
    pub strided_transfers: Option<[&'static str; 2]>,
}

impl Vocabulary {
    /// Names no function.
    pub const PLAIN: Self = Self {
        queue: "queue",
        short_queue: "queue",
        allocation: "allocation",
        graph: "graph",
        program: "program",
        work_group: "work-group",
        work_item: "work-item",
        group_size: "a local size",
        order_after: "make this command wait for the earlier one",
        launch_together: None,
        flush: "a flush",
        submission: "the enqueues",
        wait_for_event: "a blocking wait",
        set_callback: "a callback",
        marker: "enqueue a marker",
        join_wait_lists: None,
        stop_blocking: "use the non-blocking form",
        omit_event: "ask for no event",
        set_user_event: "set its status",
        set_argument: "the function that sets arguments",
        new_kernel: "the program",
        program_binary: "the first build's binary",
        build_log: "the driver has it",
        no_optimization: "optimization switched off",
        unmap: "the unmap",
        free_in_order: "free the memory in the queue's order",
        device_copy: "a copy command",
        pinned_memory: "pinned memory",
        read_in_place: "allocate memory that both can address, and use the results in place",
        write_in_place: "allocate memory that both can address, and produce the data in place",
        update_in_place: "allocate memory that both can address, and change the data in place",
        strided_transfers: None,
    };
}
