//! Remembers walks of a stack by the words of memory that they read.
//!
//! A walk is a function of those words. While they are unchanged it gives the same stack again, and
//! comparing them takes a tenth of the time.

use rustc_hash::FxHashMap;

/// A value that a walk depends on.
#[derive(Clone, Copy, PartialEq)]
pub struct Input {
    pub value: u64,
    /// Where it was read, or 0 for the register that the walk began with.
    pub address: u64,
}

/// The memo starts afresh when it holds this many inputs, counting a few more for each walk.
const CAPACITY: usize = 1 << 18;

/// Walks from one start form a tree, in which each holds only the inputs after its branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Branch {
    Start([u64; 2]),
    /// The walk with this number has another value than `value` at its input `position`.
    From {
        walk: u32,
        position: u32,
        value: u64,
    },
}

struct Walk {
    number: u32,
    inputs: Box<[Input]>,
    id: u64,
}

#[derive(Default)]
pub struct Memo {
    walks: FxHashMap<Branch, Walk>,
    size: usize,
}

/// Where to remember a walk that was not found.
pub struct Vacancy {
    branch: Branch,
    inputs_before: usize,
}

impl Memo {
    /// `start` and `register` are all that the walk begins with.
    ///
    /// # Safety
    /// Each remembered input's address must follow from `start` and the inputs before it, and must
    /// be readable whenever those have the same values.
    #[inline]
    pub unsafe fn find(&self, start: [u64; 2], register: u64) -> Result<u64, Vacancy> {
        let (mut branch, mut inputs_before) = (Branch::Start(start), 0);
        while let Some(walk) = self.walks.get(&branch) {
            let difference = (0..).zip(&walk.inputs).find_map(|(position, input)| {
                let value = match input.address {
                    0 => register,
                    // SAFETY: the inputs before it are unchanged, so a new walk would read it too.
                    address => unsafe { (address as *const u64).read_unaligned() },
                };
                (value != input.value).then_some((position, value))
            });
            let Some((position, value)) = difference else { return Ok(walk.id) };
            branch = Branch::From { walk: walk.number, position, value };
            inputs_before += position as usize + 1;
        }
        Err(Vacancy { branch, inputs_before })
    }

    /// Takes all inputs of the walk.
    pub fn insert(&mut self, vacancy: Vacancy, inputs: &[Input], id: u64) {
        let Some(inputs) = inputs.get(vacancy.inputs_before..) else { return };
        let number = self.walks.len() as u32;
        self.walks.insert(vacancy.branch, Walk { number, inputs: inputs.into(), id });
        self.size += inputs.len() + 4;
        if self.size > CAPACITY {
            *self = Self::default();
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
            let found = unsafe { memo.find([7, 7], 0) }
                .map_err(|vacancy| memo.insert(vacancy, &inputs, id));
            assert_eq!(found.ok(), is_known.then_some(id));
        }
    }
}
