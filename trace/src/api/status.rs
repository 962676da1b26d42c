use std::fmt;

use super::constants::{HSA_STATUS_INFO_BREAK, HSA_STATUSES, STATUSES};

/// The outcome of a call. OpenCL errors are negative and HSA errors positive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    /// The call failed, and the trace does not say with which code.
    pub const UNKNOWN_ERROR: Self = Self(i32::MIN);

    #[inline]
    pub fn is_error(self) -> bool {
        self.0 != 0 && self.0 != HSA_STATUS_INFO_BREAK
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match STATUSES.name(self.0).or(HSA_STATUSES.name(self.0)) {
            Some(name) => f.write_str(name),
            None if *self == Self::UNKNOWN_ERROR => f.write_str("an unrecorded error code"),
            None => write!(f, "{}", self.0),
        }
    }
}
