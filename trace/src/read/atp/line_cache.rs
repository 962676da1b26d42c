//! Avoids parsing an OpenCL call line again.
//!
//! A program's loops repeat most lines to the letter, and most others up to their last argument,
//! which is a new event or a kernel argument's value.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::call;
use crate::api::Arg;
use crate::read::record::{Argument, Invocation};
use crate::read::token::{hex, whole};

/// The cache is emptied once its lines add up to this many bytes.
const CAPACITY: usize = 256 << 10;

#[derive(Default)]
pub(super) struct LineCache {
    by_line: FxHashMap<Box<[u8]>, Rc<Invocation>>,
    /// By the text before the digits of the last argument.
    by_prefix: FxHashMap<Box<[u8]>, Rc<Invocation>>,
    bytes: usize,
}

impl LineCache {
    /// Gives what [`call::line`] gives.
    pub fn parse(&mut self, line: &[u8]) -> Option<Rc<Invocation>> {
        if let Some(call) = self.by_line.get(line) {
            return Some(call.clone());
        }
        let split = split_last_number(line);
        if let Some((prefix, number)) = split
            && let Some(call) = self.by_prefix.get_mut(prefix)
        {
            *Rc::make_mut(call).arguments.last_mut()? = Argument::Number(number);
            return Some(call.clone());
        }
        let call = Rc::new(call::line(line)?);
        if self.bytes > CAPACITY {
            *self = Self::default();
        }
        self.bytes += line.len();
        self.by_line.insert(line.into(), call.clone());
        // An error code decides the status too, so it cannot simply be exchanged.
        if let Some((prefix, number)) = split
            && call.arguments.last() == Some(&Argument::Number(number))
            && !call.api.has(Arg::Errcode)
        {
            self.by_prefix.insert(prefix.into(), call.clone());
        }
        Some(call)
    }
}

/// Takes `0x12` or `[0x12]` off the end of a line, and gives the text before its digits.
fn split_last_number(line: &[u8]) -> Option<(&[u8], u64)> {
    let text = line.strip_suffix(b" )")?;
    let (text, is_bracketed) = text.strip_suffix(b"]").map_or((text, false), |text| (text, true));
    let (before, digits) = text.split_at(text.iter().rposition(|b| !b.is_ascii_hexdigit())? + 1);
    let is_whole_argument = match before {
        [.., b';', b'[', b'0', b'x'] => is_bracketed,
        [.., b';', b'0', b'x'] | [.., b'(', b' ', b'0', b'x'] => !is_bracketed,
        _ => false,
    };
    is_whole_argument.then(|| Some((before, whole(hex, digits)?)))?
}
