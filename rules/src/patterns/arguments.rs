//! Questions about the memory that a kernel is given.

use trace_lint_trace::AddressSpace;
use trace_lint_trace::model::{Access, Command, Memory, Model, ObjectId};

/// Whether the kernel declares the argument as an input; `None` if the trace does not tell.
pub fn is_declared_input(command: &Command, access: &Access) -> Option<bool> {
    let declared = command.launch?.kernel.declaration(access.argument()?)?;
    Some(declared.is_const || declared.space == AddressSpace::Constant || declared.access.is_some())
}

/// Whether another memory object lives in the same memory of the host's.
pub fn shares_array(model: &Model, root: ObjectId) -> bool {
    let array = model.memory(root).and_then(Memory::address_range);
    array.is_some_and(|array| model.borrowing(array).any(|other| other != root))
}
