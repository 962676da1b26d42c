//! What the recorder found out under `--sanitize`.

/// What it adds to one call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sanitized {
    /// How many guard bytes follow a new buffer.
    pub guard: u64,
    /// The word that a new buffer was filled with.
    pub pattern: Option<u32>,
    /// The bytes that the call brought to the host were searched for patterns.
    pub is_searched: bool,
    pub unwritten: Option<Unwritten>,
    /// The arguments of a launch that were checked in any way, by index.
    pub arguments: Vec<(u32, ArgumentCheck)>,
}

/// A pattern that has come back to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unwritten {
    pub pattern: u32,
    pub bytes: u64,
    /// The offset of the first of them among the bytes of the call.
    pub first: u64,
}

impl Unwritten {
    /// What NVIDIA's GPUs make of any pattern in `float` arithmetic. It is also `INT_MAX`.
    pub const CANONICAL_NAN: u32 = 0x7FFF_FFFF;
}

/// Each field is `None` if that check was not made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArgumentCheck {
    pub guard: Option<Guard>,
    /// The bytes of the memory object differed after the launch.
    pub is_changed: Option<bool>,
    /// The host's array that the buffer lives in had changed since the last command or unmap.
    pub is_changed_by_host: Option<bool>,
}

/// The state of the bytes after a buffer's end, once a launch is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Intact,
    /// They are changed up to this many bytes past the end.
    Overrun(u64),
    /// All of this many are, so the kernel may have written further.
    OverrunThrough(u64),
}

impl Sanitized {
    pub fn argument(&self, index: u32) -> ArgumentCheck {
        let found = self.arguments.iter().find(|(checked, _)| *checked == index);
        found.map(|(_, check)| *check).unwrap_or_default()
    }
}
