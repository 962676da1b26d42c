//! The small parsers that the formats share.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{self as character, char};
use nom::combinator::{all_consuming, fail, opt, peek, value};
use nom::sequence::preceded;

use crate::api::{Status, constants};

pub(super) type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

/// The result of `parser`, if it takes all of `text`.
pub(super) fn whole<'a, T>(
    parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    text: &'a [u8],
) -> Option<T> {
    leading(all_consuming(parser), text)
}

/// The result of `parser`, whatever follows.
pub(super) fn leading<'a, T>(
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    text: &'a [u8],
) -> Option<T> {
    parser.parse(text).ok().map(|(_, value)| value)
}

pub(super) fn decimal(text: &[u8]) -> Parsed<'_, u64> {
    character::u64(text)
}

/// A decimal that may be negative, sign-extended.
pub(super) fn signed(text: &[u8]) -> Parsed<'_, u64> {
    alt((decimal, preceded(char('-'), decimal).map(u64::wrapping_neg))).parse(text)
}

/// Up to 16 hexadecimal digits, with or without `0x`.
pub(super) fn hex(text: &[u8]) -> Parsed<'_, u64> {
    let (text, _) = opt(tag("0x")).parse(text)?;
    let digits = text.iter().map_while(|&byte| char::from(byte).to_digit(16));
    match digits.fold((0, 0), |(number, len), digit| (number << 4 | u64::from(digit), len + 1)) {
        (number, len @ 1..=16) => Ok((&text[len..], number)),
        _ => fail().parse(text),
    }
}

/// Letters, digits and underscores.
pub(super) fn word(text: &[u8]) -> Parsed<'_, &[u8]> {
    take_while1(|byte: u8| byte.is_ascii_alphanumeric() || byte == b'_').parse(text)
}

/// A status by name or as a negative number. Anything else is damage, which must not pass for a
/// failed call.
pub(super) fn status(text: &[u8]) -> Parsed<'_, Status> {
    let error_named = |name| match constants::value_of(name).map(|code| code as i64) {
        Some(code) => (code < 0).then_some(Status(code as i32)),
        None => <[u8]>::starts_with(name, b"CL_INVALID_").then_some(Status::UNKNOWN_ERROR),
    };
    alt((
        value(Status::SUCCESS, tag("CL_SUCCESS")),
        preceded(peek(char('-')), character::i32).map(Status),
        word.map_opt(error_named),
    ))
    .parse(text)
}

/// A name such as `CUDA_ERROR_NOT_READY`, or the number of a code that has none.
pub(super) fn cuda_status(text: &[u8]) -> Parsed<'_, Status> {
    let named = preceded(peek(tag("CUDA_")), word).map_opt(constants::value_of);
    alt((named.map(|code| code as i32), character::i32)).map(Status).parse(text)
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
    use super::*;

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
