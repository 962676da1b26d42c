//! Lines that carry their own time: markers, callbacks and HSA dispatches.

use nom::Parser;

use super::stamp;
use crate::DeviceTimes;
use crate::api::Api;
use crate::call::{Arena, Stored};
use crate::read::entry::{Entry, MAX_TIME};
use crate::read::token::{self, column, decimal_column, whole, without_entities};

pub(super) struct Timed {
    /// `None` for a valid line that says nothing of use.
    pub entry: Option<Entry>,
    pub time: u64,
    pub device_times: Option<DeviceTimes>,
}

fn timed<const N: usize>(
    api: Api,
    time: u64,
    values: [Stored; N],
    arena: &mut Arena,
) -> Option<Timed> {
    let entry = Some(Entry::new(api, arena.add_values(values)));
    (time < MAX_TIME).then_some(Timed { entry, time, device_times: None })
}

fn name(text: &[u8], arena: &mut Arena) -> Stored {
    Stored::Text(arena.add_text(without_entities(text.trim_ascii()).as_bytes()))
}

pub(super) fn marker(line: &[u8], arena: &mut Arena) -> Option<Timed> {
    match column(line).ok()? {
        (rest, b"clBeginPerfMarker") => {
            let (group, (label, time)) = (column, decimal_column).parse(rest).ok()?;
            timed(Api::MarkerBegin, time, [name(label, arena), name(group, arena)], arena)
        }
        (rest, b"clEndPerfMarker") => {
            timed(Api::MarkerEnd, decimal_column(rest).ok()?.1, [], arena)
        }
        (rest, b"clEndPerfMarkerEx") => {
            let (rest, time) = decimal_column(rest).ok()?;
            let (label, group) =
                token::rsplit_once(rest.trim_ascii(), b"   ").unwrap_or((rest, b""));
            timed(Api::MarkerEnd, time, [name(label, arena), name(group, arena)], arena)
        }
        _ => None,
    }
}

pub(super) fn callback(line: &[u8], arena: &mut Arena) -> Option<Timed> {
    match (column, decimal_column).parse(line).ok()? {
        (_, (b"exit", time)) => timed(Api::CallbackExit, time, [], arena),
        (rest, (b"enter", time)) => {
            let (_, (api, handle, status)) = (column, column, column).parse(rest).ok()?;
            let api = Api::from_name(api).unwrap_or(Api::Unknown) as u64;
            let handle = if handle == b"NULL" { 0 } else { whole(token::hex, handle)? };
            let values = [api, handle, whole(token::signed, status)?];
            timed(Api::CallbackEnter, time, values.map(Stored::Number), arena)
        }
        _ => None,
    }
}

pub(super) fn dispatch(line: &[u8], arena: &mut Arena) -> Option<Timed> {
    let has = |text: &[u8]| token::split_once(line, text).is_some();
    if has(b"HSA_PACKET_TYPE_BARRIER_") || has(b"HSA_PACKET_TYPE_AGENT_DISPATCH") {
        return Some(Timed { entry: None, time: 0, device_times: None });
    }
    let (rest, (kernel, _object, started, ended, agent)) =
        (column, column, decimal_column, decimal_column, column).parse(line).ok()?;
    let [global, local] = match packet_sizes(rest) {
        Some(sizes) => sizes.map(|size| Stored::List(arena.add_numbers(size))),
        None => [Stored::Unknown; 2],
    };
    let values = [name(kernel, arena), name(agent, arena), global, local];
    let timed = timed(Api::HsaDispatch, started, values, arena)?;
    Some(Timed { device_times: stamp::device_times(started, ended, started), ..timed })
}

/// The grid and the work-group of the packet, which only the long form has.
fn packet_sizes(text: &[u8]) -> Option<[Vec<u64>; 2]> {
    let (_, packet) = token::split_once(token::split_once(text, b"_KERNEL_DISPATCH")?.1, b"{")?;
    let fields: Option<Vec<u64>> = packet
        .split(|&byte| byte == b',')
        .take(9)
        .map(|field| whole(token::decimal, field))
        .collect();
    let fields = fields.filter(|fields| fields.len() == 9)?;
    let dimensions = (fields[1] & 3).max(1) as usize;
    Some([fields[6..][..dimensions].to_vec(), fields[2..][..dimensions].to_vec()])
}
