//! The legacy call-site section: one frame per call.

use rustc_hash::FxHashMap;

use super::companion::Companion;
use super::sections::Family;
use super::{call, hsa};
use crate::api::Api;
use crate::read::token::{self, whole};
use crate::{Frame, Outcome, StackId};

pub(super) struct Site {
    api: Api,
    /// What follows the call's name.
    pub text: Vec<u8>,
}

impl Companion for Site {
    const NOUN: &str = "call-site";

    fn parse(_: Family, line: &[u8]) -> Option<Self> {
        let (rest, name) = token::word(line).ok()?;
        let api = hsa::api_named(name).or_else(|| call::api_named(name))?;
        Some(Site { api, text: rest.trim_ascii_start().to_vec() })
    }

    fn api(&self) -> Api {
        self.api
    }
}

/// Gives each distinct site a stack of one frame.
#[derive(Default)]
pub(super) struct Sites(FxHashMap<Vec<u8>, StackId>);

impl Sites {
    pub fn intern(&mut self, text: &[u8], outcome: &mut Outcome) -> StackId {
        if let Some(&known) = self.0.get(text) {
            return known;
        }
        let stack = frame(text).map_or(StackId::NONE, |frame| {
            let stack = StackId(self.0.len() as u32 + 1);
            outcome.stacks.insert(stack, vec![frame]);
            stack
        });
        self.0.insert(text.to_vec(), stack);
        stack
    }
}

/// `function TAB line TAB file`, or an address alone.
fn frame(text: &[u8]) -> Option<Frame> {
    let mut fields = text.split(|&byte| byte == b'\t');
    let function = fields.next().filter(|&name| name != b"NA").map(token::without_entities);
    let line = fields.next().and_then(|line| whole(token::decimal, line)?.try_into().ok());
    let mut frame = Frame { function: function.unwrap_or_default(), ..Frame::default() };
    // Without a file the line means nothing.
    if let (Some(line), Some(file @ [_, ..])) = (line, fields.next()) {
        (frame.line, frame.file) = (line, token::without_entities(file));
    }
    (frame != Frame::default()).then_some(frame)
}
