//! Pairs each call with its lines in the other sections: its timestamp, call site and details.
//!
//! In a whole file, the nth line of a thread's block belongs to its nth call. Each line repeats
//! the call's name, so that the pairing can recover where either side has lost lines.

use std::cmp::Ordering;
use std::io;

use super::lines::Lines;
use super::sections::Family;
use crate::Outcome;
use crate::api::Api;

/// A line that belongs to one call, and names it.
pub(super) trait Companion: Sized {
    /// What messages call such a line.
    const NOUN: &str;

    /// `None` for a damaged line.
    fn parse(family: Family, line: &[u8]) -> Option<Self>;

    fn api(&self) -> Api;
}

/// The call that is looking for its lines.
pub(super) struct CurrentCall<'c, 'a> {
    pub family: Family,
    /// [`Api::Gap`] if its line is damaged.
    pub api: Api,
    /// The lines of the calls after it.
    pub later_calls: &'c mut Lines<'a>,
}

/// Takes the call's line from `lines`. Also says whether lines were skipped on the way, because
/// their calls are missing.
pub(super) fn pair<T: Companion>(
    call: &mut CurrentCall,
    lines: &mut Lines,
    outcome: &mut Outcome,
) -> io::Result<(Option<T>, bool)> {
    let mut has_lost_calls = false;
    while let Some((number, text)) = lines.next()? {
        let named = match T::parse(call.family, text) {
            Some(line) if line.api() == call.api => return Ok((Some(line), has_lost_calls)),
            other => other.map(|line| line.api()),
        };
        lines.put_back();
        let owner = owner::<T>(named, call, lines)?;
        if owner == Owner::Later {
            break;
        }
        lines.next()?;
        if named.is_none() {
            outcome.problem(number, format!("this {} line is damaged", T::NOUN));
        } else if owner == Owner::Lost && !has_lost_calls {
            outcome.problem(number, format!("the call of this {} line is missing", T::NOUN));
            has_lost_calls = true;
        }
        if owner == Owner::Current {
            break;
        }
    }
    Ok((None, has_lost_calls))
}

/// The call that a line belongs to.
#[derive(PartialEq)]
enum Owner {
    /// The line is the current call's, but one of the two is damaged.
    Current,
    /// The current call has lost its line.
    Later,
    /// The line's own call is missing.
    Lost,
}

/// Guesses which call the next of `lines` belongs to, given that it does not name the current one.
/// `named` is the function that it does name, or `None` if the line is damaged.
fn owner<T: Companion>(
    named: Option<Api>,
    call: &mut CurrentCall,
    lines: &mut Lines,
) -> io::Result<Owner> {
    let next_call = call.later_calls.peek(0)?.and_then(|text| call.family.parse_call(text));
    let fits_next_call = next_call.is_some_and(|next| Some(next.named_api()) == named);
    let second_line = lines.peek(1)?.and_then(|text| T::parse(call.family, text));
    let second_fits = second_line.is_some_and(|line| line.api() == call.api);
    let are_both_whole = named.is_some() && call.api != Api::Gap;
    // The side with fewer lines left is the one that has lost some.
    Ok(match lines.remaining.saturating_sub(1).cmp(&call.later_calls.remaining) {
        Ordering::Greater => Owner::Lost,
        Ordering::Less if are_both_whole || fits_next_call => Owner::Later,
        // Each side has lost as many, so the neighbouring lines decide.
        Ordering::Equal if are_both_whole && second_fits => Owner::Lost,
        Ordering::Equal if are_both_whole && fits_next_call => Owner::Later,
        _ => Owner::Current,
    })
}
