//! What can be said for certain of a program's OpenCL C source, without compiling it.

use crate::wire::outcome;

/// Atomic functions and types, Clang's atomic built-ins, inline assembly, and token pasting, which
/// could put any of those together.
const MAY_BE_ATOMIC: [&str; 7] =
    ["atomic", "Atomic", "atom_", "__sync_", "__builtin_", "asm", "##"];

/// The flags [`outcome::INCLUDES`] and [`outcome::NO_ATOMICS`]. Comments count as code, so it errs
/// towards includes and atomics.
pub fn flags(source: &[u8]) -> u64 {
    let source = String::from_utf8_lossy(source);
    // As the preprocessor does first: other spellings of `#` and `\`, then lines that end in a
    // backslash.
    let source = source.replace("??=", "#").replace("??/", "\\").replace("%:", "#");
    let source = source.replace("\\\r\n", "").replace("\\\n", "");
    let mut directives = source.split('#').skip(1).map(str::trim_start);
    if directives.any(|name| ["include", "import", "/*"].iter().any(|s| name.starts_with(s))) {
        outcome::INCLUDES
    } else if MAY_BE_ATOMIC.iter().any(|word| source.contains(word)) {
        0
    } else {
        outcome::NO_ATOMICS
    }
}

#[test]
fn includes_and_atomics_are_never_missed() {
    for source in ["#include \"a.h\"", "int a;\n #\tinclude <b>", "#/**/include <c>", "??=include"]
    {
        assert_eq!(flags(source.as_bytes()), outcome::INCLUDES, "{source}");
    }
    for source in
        ["atom_add(p, 1)", "ato\\\nmic_inc(p)", "#define F(a) a##mic_inc", "__asm__(\"\")"]
    {
        assert_eq!(flags(source.as_bytes()), 0, "{source}");
    }
    let plain = b"#define include_all 1\nkernel void k(global int *atoms) { atoms[0] = 1; }";
    assert_eq!(flags(plain), outcome::NO_ATOMICS);
}
