//! Reads a thread's frames out of CPython's own structures.
//!
//! It never takes the GIL, which can take milliseconds and can deadlock. A thread that is inside a
//! native call cannot change its own frames, and they keep their code objects alive. Each address
//! is checked all the same, in case a build has another layout than its version promises.

use super::memo::Input;
use crate::os::containers::key;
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

/// How much of a line table tells two code objects apart that agree in everything else.
const COMPARED_BYTES: usize = 64;
/// The distance from `co_firstlineno` to `co_version`.
const VERSION_AFTER_FIRST_LINE: u64 = 24;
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

impl Code<'_> {
    /// A hash that tells it from other code, also from code that had its address before it.
    pub fn identity(&self, address: u64) -> u64 {
        let length = self.line_table.len();
        let table_start = &self.line_table[..length.min(COMPARED_BYTES)];
        key((address, &self.file, &self.function, self.first_line, length, table_start))
    }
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
}

/// Reads the interpreter's objects, and notes each word that it has read.
pub struct Reader<'a> {
    pub layout: &'a Layout,
    pub inputs: &'a mut Vec<Input>,
}

impl Reader<'_> {
    fn word(&mut self, object: u64, offset: u64) -> Option<u64> {
        let address = object.checked_add(offset)?;
        let value = memory::word(address)?;
        self.inputs.push(Input { value, address });
        Some(value)
    }

    /// A field of 32 bits or fewer, with what follows it in its word. The system is little-endian.
    fn small(&mut self, object: u64, offset: u64) -> Option<u32> {
        Some((self.word(object, offset & !7)? >> (offset % 8 * 8)) as u32)
    }

    /// Only the first `noted` bytes count as read.
    fn bytes<'a>(&mut self, start: u64, length: u64, noted: u64) -> Option<&'a [u8]> {
        (0..length.min(noted))
            .step_by(8)
            .try_for_each(|offset| self.word(start, offset).map(drop))?;
        memory::bytes(start, length)
    }

    pub fn type_of(&mut self, object: u64) -> Option<u64> {
        self.word(object, self.layout.object - 8)
    }

    pub fn innermost_frame(&mut self, thread_state: u64) -> Option<u64> {
        let mut pointers = self.layout.current_frame.iter();
        pointers.try_fold(thread_state, |from, &to| self.word(from, to)).filter(|&frame| frame != 0)
    }

    pub fn caller(&mut self, frame: u64) -> Option<u64> {
        self.word(frame, self.layout.previous).filter(|&frame| frame != 0)
    }

    /// The frame's code object, and the offset of its last instruction in bytes. `None` for a frame
    /// that a traceback leaves out.
    pub fn position(&mut self, frame: u64, code_type: u64) -> Option<(u64, u64)> {
        let layout = self.layout;
        // Frames in which C code entered the interpreter leave some of their fields unset.
        let owner = layout.inline.map_or(Some(0), |inline| self.small(frame, inline.owner))? as u8;
        (owner < OWNED_BY_INTERPRETER).then_some(())?;
        // From 3.14 on, the lowest bits of the reference are flags.
        let code = self.word(frame, layout.code)? & !7;
        (self.type_of(code)? == code_type).then_some(())?;
        let Some(inline) = layout.inline else {
            let index = u64::try_from(self.small(frame, layout.instruction)? as i32).ok()?;
            return Some((code, if layout.minor_version == 9 { index } else { index * 2 }));
        };
        let bytecode = match inline.copies {
            Some([copies, index]) => {
                let (copies, index) = (self.word(code, copies)?, self.small(frame, index)?);
                self.word(copies, 8 + 8 * u64::from(index))?
            }
            None => code + inline.bytecode,
        };
        let offset = self.word(frame, layout.instruction)?.checked_sub(bytecode)?;
        let has_started = offset / 2 >= self.small(code, inline.first_traceable)?.into();
        (has_started || owner == OWNED_BY_GENERATOR).then_some((code, offset))
    }

    pub fn code<'a>(&mut self, code: u64) -> Option<Code<'a>> {
        // From 3.12 on each code object has a number of its own, or 0 once those have run out. That
        // one word then stands for all the others.
        let version = self.layout.first_line + VERSION_AFTER_FIRST_LINE;
        if self.layout.minor_version >= 12 && self.small(code, version)? != 0 {
            return Reader { layout: self.layout, inputs: &mut Vec::new() }.content(code);
        }
        self.content(code)
    }

    fn content<'a>(&mut self, code: u64) -> Option<Code<'a>> {
        let layout = self.layout;
        // A `bytes` object has its length, its hash and then its content.
        let table = self.word(code, layout.line_table)?;
        let length = self.word(table, layout.object)?;
        Some(Code {
            file: self.text(code, layout.filename).unwrap_or_default(),
            function: self.text(code, layout.filename + 8).unwrap_or_default(),
            first_line: self.small(code, layout.first_line)?,
            line_table: self.bytes(table + layout.object + 16, length, COMPARED_BYTES as u64)?,
        })
    }

    /// A string has its length, its hash and then its state. Only a subclass's is not compact.
    fn text<'a>(&mut self, owner: u64, offset: u64) -> Option<Text<'a>> {
        let (layout, string) = (self.layout, self.word(owner, offset)?);
        let state = self.small(string, layout.object + 16)? >> layout.string_kind_bit;
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        (is_compact && width <= 4).then_some(())?;
        let length = self.word(string, layout.object)?.checked_mul(width.into())?;
        let start = string + layout.string_headers[usize::from(!is_ascii)];
        Some(Text { bytes: self.bytes(start, length, length)?, width: width as usize })
    }
}

#[test]
fn only_known_versions_have_a_layout() {
    let object_size = |version| Layout::of_version(version).map(|layout| layout.object);
    assert_eq!(object_size("3.13.1 (main, Dec  3 2024)"), Some(16));
    assert_eq!(object_size("3.13.1 experimental free-threading build (main)"), Some(32));
    assert_eq!(["2.7.18", "3.8.20", "3.15.0a1", "3.90.0", ""].map(object_size), [None; 5]);
}
