//! The checks of `--sanitize`, for any API. They change the program's memory and timing.
//!
//! A front end pads each new buffer as [`Padding`] says, keeps the table of [`buffers`] up to date,
//! and brackets each command with a [`Command`].

mod buffers;
mod launches;
mod padding;
mod schedule;

pub use buffers::{Buffer, buffers};
pub use launches::{Command, Device, WaitError, poll};
pub use padding::{Padding, own_pages};

use self::schedule::schedule;
use crate::data::{Layout, Search};

/// Whether to look for patterns in these bytes of a buffer, which a call brings to the host.
pub fn search(call_site: u64, buffer: u64, layout: &Layout) -> Option<Search> {
    let bytes = layout.bytes();
    let is_due = schedule().is_due(call_site, bytes);
    let is_affordable = is_due && schedule().can_search(bytes);
    is_affordable.then(|| Search { own: buffers().get(buffer).and_then(|it| it.pattern) })
}
