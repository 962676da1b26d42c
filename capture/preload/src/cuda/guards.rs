//! Allocates memory with the padding of `--sanitize`, and keeps the program from seeing it.

use super::allocations::allocations;
use super::copies::Copy;
use super::device::Stream;
use super::incoming::{Incoming, Open};
use super::table::{Api, Arg};
use crate::os::memory;
use crate::sanitize::{Buffer, Device, Padding, buffers};
use crate::wire::control;

/// `CU_POINTER_ATTRIBUTE_RANGE_SIZE`.
const RANGE_SIZE: u32 = 12;

fn wanted(open: &Open) -> Option<Padding> {
    let size = open.call.get(Arg::Size);
    (size > 0 && open.incoming.thread.records(control::WITH_SANITIZER)).then_some(())?;
    match open.call.api {
        Api::CuMemAlloc if open.is_logged() => {
            Some(Padding::new(size, u64::MAX)?.with_pattern(size, open.log.call_site))
        }
        // The driver puts several small allocations on one page, which could then not be protected.
        Api::CuMemAllocHost | Api::CuMemHostAlloc => {
            let guard = size.checked_next_multiple_of(memory::page_size())? - size;
            Some(Padding { guard, pattern: None })
        }
        _ => None,
    }
}

/// Forwards an allocation. Returns its padding, if it is of a kind that gets one.
pub fn allocate(open: &mut Open) -> Option<Padding> {
    let (incoming, size) = (open.incoming, open.call.get(Arg::Size));
    if let Some((mut padding, at)) =
        wanted(open).zip(incoming.target.function.signature.position(Arg::Size))
    {
        let mut values = incoming.values;
        values[at] = size + padding.guard;
        open.forward_with(&values);
        if open.succeeded() {
            let (handle, guard) = (open.created, padding.guard);
            padding.pattern = padding.pattern.filter(|pattern| {
                let fill = |it: &Stream| it.fill(handle, 0, size + guard, &pattern.to_ne_bytes());
                Stream::with_new(incoming.thread, fill).is_some()
            });
            if open.call.api == Api::CuMemAlloc {
                let (root, pattern) = (handle, padding.pattern);
                buffers().add(Buffer { handle, root, size, guard, pattern, ..Buffer::default() });
            }
            return Some(padding);
        }
    }
    // Without the padding, there may be room.
    open.forward();
    None
}

/// Whether the driver would refuse the copy, had its allocations no padding.
pub fn is_reached_by(copy: &Copy) -> bool {
    let ranges = [copy.to, copy.from].map(|side| Some(copy.layout(side)?.range()));
    ranges.into_iter().flatten().any(|range| {
        let mut table = allocations();
        table.at(range.start).is_some_and(|(_, it)| it.guard.is_some() && range.end > it.end)
    })
}

/// Takes a query that may ask for the size of an allocation.
pub fn hide(incoming: &Incoming) -> u64 {
    incoming.pass_on(|_| {
        let found = allocations().at(incoming.get(Arg::Address)).and_then(|(start, allocation)| {
            allocation.guard.map(|guard| (allocation.end - start, guard))
        });
        let Some((size, guard)) = found else { return };
        let [answers, attributes] = [Arg::Answers, Arg::Attributes].map(|arg| incoming.get(arg));
        let place = if incoming.has(Arg::Count) {
            let is_size = |index: &u64| memory::uint(attributes + 4 * index) == Some(RANGE_SIZE);
            let index = (0..incoming.get(Arg::Count)).find(is_size);
            index.and_then(|index| memory::word(answers + 8 * index))
        } else {
            Some(answers)
                .filter(|_| !incoming.has(Arg::Attributes) || attributes as u32 == RANGE_SIZE)
        };
        if let Some(place) = place.filter(|&place| memory::word(place) == Some(size + guard)) {
            // SAFETY: the driver has just written the size there.
            unsafe { memory::write(place, &size.to_ne_bytes()) };
        }
    })
}
