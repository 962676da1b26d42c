//! Remembers walks of a stack by the words of memory that they read.
//!
//! A walk is a function of those words. While they are unchanged it gives the same stack again, and
//! comparing them takes a tenth of the time.

use crate::os::containers::{Cache, key};

/// A value that a walk depends on.
#[derive(Clone, Copy)]
pub struct Input {
    pub value: u64,
    /// Where it was read, or 0 for the register that the walk began with.
    pub address: u64,
}

/// A longer walk is not worth its memory.
const MAX_INPUTS: usize = 1024;

struct Walk {
    inputs: Box<[Input]>,
    id: u64,
}

/// Walks from one start form a tree. Where a walk's input has another value now, the position and
/// that value give the key of the next walk to try.
#[derive(Default)]
pub struct Memo(Cache<Walk, 2048>);

/// Where to remember a walk that was not found.
pub struct Vacancy(u64);

impl Memo {
    /// `start` is a hash of all that the walk begins with, except for `register`.
    ///
    /// # Safety
    /// Each remembered input's address must follow from `start` and the inputs before it, and must
    /// be readable whenever those have the same values.
    #[inline]
    pub unsafe fn find(&self, start: u64, register: u64) -> Result<u64, Vacancy> {
        let (mut place, mut agreed) = (start, 0);
        while let Some(walk) = self.0.get(place) {
            let difference = walk.inputs.iter().enumerate().find_map(|(position, input)| {
                let now = match input.address {
                    0 => register,
                    // SAFETY: the inputs before it are unchanged, so a new walk would read it too.
                    address => unsafe { (address as *const u64).read_unaligned() },
                };
                (now != input.value).then_some((position, now))
            });
            match difference {
                None => return Ok(walk.id),
                // Only two keys that collide lead here, and they must not lead in a circle.
                Some((position, _)) if position < agreed => break,
                Some((position, now)) => {
                    (place, agreed) = (key((place, position, now)), position + 1)
                }
            }
        }
        Err(Vacancy(place))
    }

    pub fn insert(&mut self, vacancy: Vacancy, inputs: &[Input], id: u64) {
        if inputs.len() <= MAX_INPUTS {
            self.0.insert(vacancy.0, Walk { inputs: inputs.into(), id });
        }
    }
}

#[test]
fn each_state_of_memory_finds_its_own_walk() {
    let (mut memo, words) = (Memo::default(), [std::cell::Cell::new(0u64), 0.into()]);
    let states = || (0..10).flat_map(|a| (0..10).map(move |b| [a, b]));
    for is_known in [false, true] {
        for (id, state) in (0..).zip(states()) {
            words.iter().zip(state).for_each(|(word, value)| word.set(value));
            let inputs = words
                .each_ref()
                .map(|word| Input { value: word.get(), address: word.as_ptr() as u64 });
            // SAFETY: the inputs are live variables.
            let found =
                unsafe { memo.find(7, 0) }.map_err(|vacancy| memo.insert(vacancy, &inputs, id));
            assert_eq!(found.ok(), is_known.then_some(id));
        }
    }
}
