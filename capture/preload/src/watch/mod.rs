//! Watches the host memory of non-blocking transfers, for any API, and logs what the program does
//! to it too early: it frees the memory, returns from its stack frame, changes it, or touches it.
//!
//! A watch ends no later than the program can know that its transfer is complete. Where the order
//! of commands is in doubt, it ends sooner. Only the analysis decides what is a finding.
//!
//! A front end calls [`check_frames`] in each call, [`before_use`] and [`enqueued`] around each
//! command, [`waited`] when the program learns that commands are complete, and [`forget`] where it
//! may have learnt anything.

mod frames;
mod frees;
mod order;
mod protection;
mod table;
mod transfers;
mod witness;

pub use frees::enter_free;
pub use order::{Awaited, Command};
pub use protection::Protectable;
pub use table::is_active;
pub use transfers::{Transfer, before_use, check_frames, enqueued, forget, waited};
pub use witness::Witness;
