//! Reads a thread's frames out of CPython's own structures.
//!
//! It never takes the GIL, which can take milliseconds and can deadlock. A thread that is inside a
//! native call cannot change its own frames, and they keep their code objects alive. Each address is
//! checked all the same, in case a build has another layout than its version promises.

use crate::os::memory;

/// Byte offsets in the structures of one version, as `offsetof` gives them on a 64-bit system.
#[derive(Clone, Copy)]
pub struct Layout {
    pub minor_version: u64,
    /// The size of `PyObject`, whose last word is the type.
    object: u64,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`, which the characters follow.
    string_headers: [u64; 2],
    /// The lowest bit of `kind` in a string's state. `compact` and `ascii` follow its three bits.
    string_kind_bit: u32,
    /// The pointers that lead from `PyThreadState` to its innermost frame.
    current_frame: &'static [u64],
    /// In a frame: its caller, its code object and its last instruction.
    previous: u64,
    code: u64,
    instruction: u64,
    /// In `PyCodeObject`. `co_name` follows `co_filename`.
    filename: u64,
    first_line: u64,
    line_table: u64,
    /// From 3.11 on, where the last instruction is an address and no longer an index.
    inline: Option<InlineCode>,
}

#[derive(Clone, Copy)]
struct InlineCode {
    /// In a frame.
    owner: u64,
    /// In `PyCodeObject`: `co_code_adaptive` and `_co_firsttraceable`.
    bytecode: u64,
    first_traceable: u64,
    /// Where each thread has a copy of the bytecode: `co_tlbc`, and the frame's `tlbc_index`.
    copies: Option<[u64; 2]>,
}

const OWNED_BY_GENERATOR: u8 = 1;
/// This owner and those above it mark a frame where C code entered the interpreter.
const OWNED_BY_INTERPRETER: u8 = 3;

const fn inline(owner: u64, bytecode: u64, first_traceable: u64) -> Option<InlineCode> {
    Some(InlineCode { owner, bytecode, first_traceable, copies: None })
}

const V3_9: Layout = Layout {
    minor_version: 9,
    object: 16,
    string_headers: [48, 72],
    string_kind_bit: 2,
    current_frame: &[24],
    previous: 24,
    code: 32,
    instruction: 104,
    filename: 104,
    first_line: 40,
    line_table: 120,
    inline: None,
};
const V3_10: Layout = Layout { minor_version: 10, instruction: 96, ..V3_9 };
const V3_11: Layout = Layout {
    minor_version: 11,
    current_frame: &[56, 8],
    previous: 48,
    instruction: 56,
    filename: 112,
    first_line: 72,
    line_table: 136,
    inline: inline(69, 184, 168),
    ..V3_10
};
const V3_12: Layout = Layout {
    minor_version: 12,
    string_headers: [40, 56],
    current_frame: &[56, 0],
    previous: 8,
    code: 0,
    first_line: 68,
    inline: inline(70, 192, 176),
    ..V3_11
};
const V3_13: Layout =
    Layout { minor_version: 13, current_frame: &[72], inline: inline(70, 200, 184), ..V3_12 };
const V3_14: Layout = Layout { minor_version: 14, inline: inline(74, 208, 192), ..V3_13 };
const V3_13_FREE_THREADED: Layout = Layout {
    object: 32,
    string_headers: [56, 72],
    filename: 128,
    first_line: 84,
    line_table: 152,
    inline: inline(70, 216, 200),
    ..V3_13
};
const V3_14_FREE_THREADED: Layout = Layout {
    minor_version: 14,
    string_kind_bit: 8,
    inline: Some(InlineCode {
        owner: 78,
        bytecode: 232,
        first_traceable: 208,
        copies: Some([224, 72]),
    }),
    ..V3_13_FREE_THREADED
};

/// What identifies a function's code, and gives its lines.
pub struct Code<'a> {
    pub file: Text<'a>,
    pub function: Text<'a>,
    pub first_line: u32,
    pub line_table: &'a [u8],
}

/// A Python string: code points of 1, 2 or 4 bytes each.
#[derive(Default, Hash)]
pub struct Text<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Text<'_> {
    pub fn to_utf8(&self) -> String {
        let code_point =
            |bytes: &[u8]| bytes.iter().rfold(0, |all, &byte| all << 8 | u32::from(byte));
        let code_points = self.bytes.chunks(self.width.max(1)).map(code_point);
        code_points.map(|c| char::from_u32(c).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

fn field(object: u64, offset: u64) -> Option<u64> {
    memory::word(object.checked_add(offset)?)
}

fn int_field(object: u64, offset: u64) -> Option<u32> {
    memory::uint(object.checked_add(offset)?)
}

impl Layout {
    /// Takes the text of `sys.version`.
    pub fn of_version(version: &str) -> Option<Self> {
        let minor = version.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        let known: &[Self] = match version.contains("free-threading") {
            true => &[V3_13_FREE_THREADED, V3_14_FREE_THREADED],
            false => &[V3_9, V3_10, V3_11, V3_12, V3_13, V3_14],
        };
        known.iter().copied().find(|layout| layout.minor_version == minor)
    }

    pub fn type_of(&self, object: u64) -> Option<u64> {
        field(object, self.object - 8)
    }

    /// The addresses of a thread's frames, innermost first.
    pub fn frames(&self, thread_state: u64) -> impl Iterator<Item = u64> {
        let innermost =
            self.current_frame.iter().try_fold(thread_state, |from, &to| field(from, to));
        let frames = std::iter::successors(innermost, |&frame| field(frame, self.previous));
        frames.take_while(|&frame| frame != 0)
    }

    /// The frame's code object, and the offset of its last instruction in bytes. `None` for a frame
    /// that a traceback leaves out.
    pub fn position(&self, frame: u64, code_type: u64) -> Option<(u64, u64)> {
        // From 3.14 on, the lowest bits of the reference are flags.
        let code = field(frame, self.code)? & !7;
        (self.type_of(code)? == code_type).then_some(())?;
        let Some(inline) = self.inline else {
            let index = u64::try_from(int_field(frame, self.instruction)? as i32).ok()?;
            return Some((code, if self.minor_version == 9 { index } else { index * 2 }));
        };
        let bytecode = match inline.copies {
            Some([copies, index]) => {
                field(field(code, copies)?, 8 + 8 * u64::from(int_field(frame, index)?))?
            }
            None => code + inline.bytecode,
        };
        let offset = field(frame, self.instruction)?.checked_sub(bytecode)?;
        let has_started = offset / 2 >= int_field(code, inline.first_traceable)?.into();
        let owner = int_field(frame, inline.owner)? as u8;
        let is_shown = owner == OWNED_BY_GENERATOR || has_started && owner < OWNED_BY_INTERPRETER;
        is_shown.then_some((code, offset))
    }

    pub fn code<'a>(&self, code: u64) -> Option<Code<'a>> {
        // A `bytes` object has its length, its hash and then its content.
        let table = field(code, self.line_table)?;
        let length = field(table, self.object)?;
        Some(Code {
            file: self.text(field(code, self.filename)?).unwrap_or_default(),
            function: self.text(field(code, self.filename + 8)?).unwrap_or_default(),
            first_line: int_field(code, self.first_line)?,
            line_table: memory::bytes(table + self.object + 16, length)?,
        })
    }

    /// A string has its length, its hash and then its state. Only a subclass's is not compact.
    fn text<'a>(&self, string: u64) -> Option<Text<'a>> {
        let state = int_field(string, self.object + 16)? >> self.string_kind_bit;
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        let length = field(string, self.object)?.checked_mul(width.into())?;
        let start = string + self.string_headers[usize::from(!is_ascii)];
        (is_compact && width <= 4).then_some(())?;
        Some(Text { bytes: memory::bytes(start, length)?, width: width as usize })
    }
}

#[test]
fn only_known_versions_have_a_layout() {
    let object_size = |version| Layout::of_version(version).map(|layout| layout.object);
    assert_eq!(object_size("3.13.1 (main, Dec  3 2024)"), Some(16));
    assert_eq!(object_size("3.13.1 experimental free-threading build (main)"), Some(32));
    assert_eq!(["2.7.18", "3.8.20", "3.15.0a1", "3.90.0", ""].map(object_size), [None; 5]);
}
