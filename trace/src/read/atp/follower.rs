//! Pairs each call with its line in a companion section, though either may have lost lines.

use std::io;

use super::sections::ThreadBlock;
use crate::Outcome;
use crate::api::Api;
use crate::read::batch::{BatchParser, Store};
use crate::read::cursor::{Cursor, Pace};

/// A line that belongs to one call, and names it.
pub(super) trait Companion: Send + 'static {
    const NOUN: &str;
    type Store: Store;

    fn api(&self) -> Api;
}

pub(super) struct Follower<T: Companion> {
    cursor: Cursor<T, T::Store>,
    is_paired: bool,
}

/// The call that is looking for its line.
#[derive(Clone, Copy)]
pub(super) struct Leader {
    /// `None` for a damaged line.
    pub api: Option<Api>,
    pub next_api: Option<Api>,
    pub lines_after: u64,
}

impl<T: Companion> Follower<T> {
    pub fn new(thread: &ThreadBlock, parser: BatchParser<T, T::Store>, pace: Pace) -> Self {
        Self { cursor: Cursor::new(&thread.block, parser, pace), is_paired: false }
    }

    pub fn prepare(&mut self) -> io::Result<()> {
        self.cursor.peek().map(drop)
    }

    /// Moves to the line of `api` if that is the next one, as it is in an undamaged file.
    #[inline]
    pub fn follow_quickly(&mut self, api: Api) -> io::Result<bool> {
        let next = self.cursor.peek()?.and_then(|line| line.parsed.as_ref().ok());
        self.is_paired = next.is_some_and(|line| line.api() == api);
        if self.is_paired {
            self.cursor.take();
        }
        Ok(self.is_paired)
    }

    /// Finds the leader's line after a mismatch, and says whether lines of lost calls were passed.
    /// The section with more lines left is the one to skip in.
    #[cold]
    pub fn resynchronize(&mut self, leader: Leader, outcome: &mut Outcome) -> io::Result<bool> {
        let mut first_passed = None;
        self.is_paired = false;
        while let Some(line) = self.cursor.peek()? {
            let api = line.parsed.as_ref().ok().map(T::api);
            let second = self.cursor.at_hand(1);
            let surplus = (self.cursor.remaining.saturating_sub(1)).cmp(&leader.lines_after);
            if api.is_some() && api == leader.api {
                self.cursor.take();
                self.is_paired = true;
                break;
            }
            let belongs_to_next = api.is_some() && api == leader.next_api;
            let is_extra = leader.api.is_some() && second.map(T::api) == leader.api;
            if belongs_to_next
                && (surplus.is_lt() || (surplus.is_eq() && leader.api.is_some() && !is_extra))
            {
                break;
            }
            if surplus.is_lt() && api.is_some() && leader.api.is_some() {
                break;
            }
            let number = self.cursor.take();
            if api.is_none() {
                outcome.problem(number, format!("this {} line is damaged", T::NOUN));
            }
            if surplus.is_le() && !(is_extra && api.is_some()) {
                break;
            }
            if api.is_some() {
                first_passed.get_or_insert(number);
            }
        }
        if let Some(number) = first_passed {
            outcome.problem(number, format!("the call of this {} line is missing", T::NOUN));
        }
        Ok(first_passed.is_some())
    }

    /// The first line that is left over once the calls have ended.
    pub fn leftover(&mut self) -> io::Result<Option<u32>> {
        Ok(self.cursor.peek()?.is_some().then(|| self.cursor.take()))
    }

    #[inline]
    pub fn paired(&self) -> Option<(&T, &T::Store)> {
        self.is_paired.then(|| Some((self.cursor.taken().ok()?, self.cursor.store())))?
    }
}
