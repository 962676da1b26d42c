//! The leaf parsers that both formats share. They run several times per call, so they are written
//! for speed; the grammars above them are nom combinators.

use nom::Parser;

use crate::api::{Status, constants};

pub(super) type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

#[inline]
pub(super) fn fail<'a, T>() -> Parsed<'a, T> {
    Err(nom::Err::Error(()))
}

/// The result of `parser`, if it takes all of `text`.
#[inline]
pub(super) fn whole<'a, T>(
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    text: &'a [u8],
) -> Option<T> {
    parser.parse(text).ok().and_then(|(rest, value)| rest.is_empty().then_some(value))
}

/// Matches fixed text. Its length is a constant, so this compiles to a plain comparison.
#[inline]
pub(super) fn literal<'a, const N: usize>(
    expected: &'static [u8; N],
) -> impl Fn(&'a [u8]) -> Parsed<'a, ()> {
    move |text| match text.split_first_chunk::<N>() {
        Some((found, rest)) if found == expected => Ok((rest, ())),
        _ => fail(),
    }
}

/// The leading decimal digits among eight bytes, read as one word: their value and their number.
#[inline(always)]
fn leading_digits(eight: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(eight) ^ (0x30 * EACH);
    let count = ((word | word.wrapping_add(0x06 * EACH)) & (0xF0 * EACH)).trailing_zeros() / 8;
    let digits = word.unbounded_shl(64 - 8 * count);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let quads = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((quads & 0xFFFF) * 10_000 + (quads >> 32), count as usize)
}

#[inline(always)]
pub(super) fn decimal(text: &[u8]) -> Parsed<'_, u64> {
    const POWERS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];
    match text.first_chunk().copied().map(leading_digits) {
        Some((value, count @ 1..8)) => return Ok((&text[count..], value)),
        Some((high, 8)) => {
            // Where the text ends early, its last eight bytes hold the rest of the number.
            let from = text.len().min(16) - 8;
            let eight = text[from..].first_chunk().map_or(0, |eight| u64::from_le_bytes(*eight));
            let rest = eight.unbounded_shr(8 * (8 - from) as u32);
            if let (low, count @ 0..8) = leading_digits(rest.to_le_bytes()) {
                return Ok((&text[8 + count..], high * POWERS[count] + low));
            }
        }
        _ => {}
    }
    digit_by_digit(text)
}

fn digit_by_digit(text: &[u8]) -> Parsed<'_, u64> {
    nom::character::complete::u64(text)
}

/// A decimal that may be negative, sign-extended.
#[inline]
pub(super) fn signed(text: &[u8]) -> Parsed<'_, u64> {
    match text {
        [b'-', digits @ ..] => decimal(digits).map(|(rest, value)| (rest, value.wrapping_neg())),
        _ => decimal(text),
    }
}

static HEX_DIGITS: [u8; 256] = {
    let mut digits = [u8::MAX; 256];
    let mut digit = 0;
    while digit < 16 {
        digits[b"0123456789abcdef"[digit] as usize] = digit as u8;
        digits[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
        digit += 1;
    }
    digits
};

/// Up to 16 hexadecimal digits, with or without `0x`.
#[inline]
pub(super) fn hex(text: &[u8]) -> Parsed<'_, u64> {
    let text = text.strip_prefix(b"0x").unwrap_or(text);
    let (mut value, mut at) = (0u64, 0);
    while let Some(digit @ 0..16) = text.get(at).map(|&byte| HEX_DIGITS[usize::from(byte)]) {
        value = value << 4 | u64::from(digit);
        at += 1;
    }
    if (1..=16).contains(&at) { Ok((&text[at..], value)) } else { fail() }
}

static IS_WORD: [bool; 256] = {
    let mut is_word = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        is_word[byte as usize] = u8::is_ascii_alphanumeric(&byte) || byte == b'_';
        byte += 1;
    }
    is_word
};

/// A C identifier.
#[inline]
pub(super) fn word(text: &[u8]) -> Parsed<'_, &[u8]> {
    match text.iter().position(|&byte| !IS_WORD[usize::from(byte)]).unwrap_or(text.len()) {
        0 => fail(),
        len => Ok((&text[len..], &text[..len])),
    }
}

/// Skips a column's padding.
#[inline(always)]
pub(super) fn skip_spaces(mut text: &[u8]) -> &[u8] {
    while let Some(eight) = text.first_chunk() {
        let different = u64::from_le_bytes(*eight) ^ u64::from_le_bytes([b' '; 8]);
        if different != 0 {
            return &text[different.trailing_zeros() as usize / 8..];
        }
        text = &text[8..];
    }
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

/// The next column, after any padding.
#[inline]
pub(super) fn column(text: &[u8]) -> Parsed<'_, &[u8]> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let text = skip_spaces(text);
    let (words, tail) = text.as_chunks::<8>();
    let in_words = words.iter().enumerate().find_map(|(index, eight)| {
        let word = u64::from_le_bytes(*eight) ^ (0x20 * EACH);
        let spaces = word.wrapping_sub(EACH) & !word & (0x80 * EACH);
        (spaces != 0).then(|| 8 * index + spaces.trailing_zeros() as usize / 8)
    });
    let in_tail = || 8 * words.len() + tail.iter().take_while(|&&byte| byte != b' ').count();
    match in_words.unwrap_or_else(in_tail) {
        0 => fail(),
        len => Ok((&text[len..], &text[..len])),
    }
}

/// A decimal column, after any padding.
#[inline(always)]
pub(super) fn decimal_column(text: &[u8]) -> Parsed<'_, u64> {
    match decimal(skip_spaces(text))? {
        (rest @ ([] | [b' ', ..]), value) => Ok((rest, value)),
        _ => fail(),
    }
}

#[inline]
pub(super) fn decimal_columns<const N: usize>(mut text: &[u8]) -> Parsed<'_, [u64; N]> {
    let mut values = [0; N];
    for value in &mut values {
        (text, *value) = decimal_column(text)?;
    }
    Ok((text, values))
}

/// A status by name or as a negative number. Anything else is damage, which must not pass for a
/// failed call.
#[inline]
pub(super) fn status(text: &[u8]) -> Parsed<'_, Status> {
    if let Some(rest) = text.strip_prefix(b"CL_SUCCESS") {
        return Ok((rest, Status::SUCCESS));
    }
    if let [b'-', ..] = text {
        let (rest, code) = signed(text)?;
        return i32::try_from(code as i64).map_or(fail(), |code| Ok((rest, Status(code))));
    }
    let (rest, name) = word(text)?;
    match constants::value_of(name).map(|code| code as i64) {
        Some(code) if code < 0 => Ok((rest, Status(code as i32))),
        None if name.starts_with(b"CL_INVALID_") => Ok((rest, Status::UNKNOWN_ERROR)),
        _ => fail(),
    }
}

/// Splits at the first `separator`.
pub(super) fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memchr::memmem::find(text, separator).map(|at| (&text[..at], &text[at + separator.len()..]))
}

/// Splits at the last `separator`.
pub(super) fn rsplit_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memchr::memmem::rfind(text, separator).map(|at| (&text[..at], &text[at + separator.len()..]))
}

/// Decodes the HTML entities that stand for spaces and separators in names.
pub(super) fn without_entities(text: &[u8]) -> String {
    const ENTITIES: [(&str, &str); 7] = [
        ("&nbsp;", " "),
        ("&comma;", ","),
        ("&#35;", "#"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#64;", "@"),
        ("&amp;", "&"),
    ];
    let text = String::from_utf8_lossy(text).into_owned();
    if !text.contains('&') {
        return text;
    }
    ENTITIES.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_read_as_the_standard_library_reads_them(value: u64, shift in 0..64u32, tail in "[ ;:/,]{0,9}") {
            let value = value >> shift;
            let (text, hex_text) = (format!("{value}{tail}"), format!("0x{value:X}{tail}"));
            prop_assert_eq!(decimal(text.as_bytes()), Ok((tail.as_bytes(), value)));
            let len = text.find(' ').unwrap_or(text.len());
            prop_assert_eq!(column(format!("{:9}{text}", "").as_bytes()).unwrap().1.len(), len);
            prop_assert_eq!(hex(hex_text.as_bytes()), Ok((tail.as_bytes(), value)));
        }
    }

    #[test]
    fn a_number_past_64_bits_is_refused() {
        assert_eq!(whole(decimal, b"18446744073709551615"), Some(u64::MAX));
        assert_eq!(whole(decimal, b"18446744073709551616"), None);
        assert_eq!(whole(hex, b"0x10000000000000000"), None);
    }

    #[test]
    fn a_garbled_status_is_no_failure() {
        assert_eq!(whole(status, b"CL_OUT_OF_RESOURCES"), Some(Status(-5)));
        assert_eq!(whole(status, b"-9999"), Some(Status(-9999)));
        assert_eq!(whole(status, b"CL_SUCXESS"), None);
        assert_eq!(whole(status, b"CL_TRUE"), None);
    }
}
