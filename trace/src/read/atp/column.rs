//! Parsers for columns that are padded with spaces.
//!
//! Timestamps in such columns are half of a legacy trace. The search for a space, or for the end of
//! a run of them, therefore looks at several bytes at a time, which saves a fifth of the reading.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::combinator::{eof, fail, peek};
use nom::sequence::delimited;

use crate::read::token::{Parsed, decimal};

const EIGHT_SPACES: [u8; 8] = [b' '; 8];

/// The spaces, if any, before a column.
pub(super) fn padding(mut text: &[u8]) -> Parsed<'_, ()> {
    while let Some((&eight, rest)) = text.split_first_chunk() {
        match u64::from_le_bytes(eight) ^ u64::from_le_bytes(EIGHT_SPACES) {
            0 => text = rest,
            // The lowest set bit lies in the first byte that is no space.
            different => return Ok((&text[different.trailing_zeros() as usize / 8..], ())),
        }
    }
    Ok((&text[text.iter().take_while(|&&byte| byte == b' ').count()..], ()))
}

/// The next column, after any padding.
pub(super) fn column(text: &[u8]) -> Parsed<'_, &[u8]> {
    let (text, ()) = padding(text)?;
    match memchr::memchr(b' ', text).unwrap_or(text.len()) {
        0 => fail().parse(text),
        len => Ok((&text[len..], &text[..len])),
    }
}

/// A column that holds a decimal and nothing else.
pub(super) fn decimal_column(text: &[u8]) -> Parsed<'_, u64> {
    delimited(padding, decimal, peek(alt((tag(" "), eof)))).parse(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_column_reads_alike_at_any_padding(
            number: u64,
            shift in 0..64u32,
            width in 0..45usize,
            rest in "( [ 0-9a-z]{0,12})?",
        ) {
            let number = number >> shift;
            let text = format!("{number:>width$}{rest}");
            let (digits, rest) = (number.to_string(), rest.as_bytes());
            prop_assert_eq!(decimal_column(text.as_bytes()), Ok((rest, number)));
            prop_assert_eq!(column(text.as_bytes()), Ok((rest, digits.as_bytes())));
        }
    }

    #[test]
    fn a_decimal_column_holds_nothing_else() {
        for text in ["", "   ", " 12x", " -1", "1,000", "18446744073709551616"] {
            assert!(decimal_column(text.as_bytes()).is_err(), "{text}");
        }
        assert!(decimal_column(b"12\xe9").is_err());
    }
}
