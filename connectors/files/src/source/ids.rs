//! What data frames and spreadsheets do to the whole numbers in a column of ids.

/// The reason for a row whose id [`is_shortened`].
pub const SHORTENED: &str = "is an id that a spreadsheet has shortened, so its last digits are lost; export the column \
                             as text, or if the id is meant so, add `:string` to the column's name in the header";

/// Whether a column's name says that it holds ids, as `id`, `from`, `store_id` and `storeId` do.
pub fn is_id_name(name: &str) -> bool {
    let lower = name.trim_start_matches('~').to_ascii_lowercase();
    ["id", "from", "to", "src", "dst", "source", "target"].contains(&lower.as_str())
        || ["_id", " id"].iter().any(|end| lower.ends_with(end))
        || name.ends_with("Id")
}

/// `7` for `7.0`, which is how pandas writes every id of a column that has a gap.
#[inline(always)]
pub fn without_point_zero(text: &[u8]) -> &[u8] {
    /// A longer number may have been rounded on its way through a double.
    const SAFE_DIGITS: usize = 15;
    match text {
        [whole @ .., b'.', b'0'] if (1..=SAFE_DIGITS).contains(&whole.len()) && are_digits(whole) => whole,
        _ => text,
    }
}

/// Whether it is a long number as spreadsheets save it: `1.23457E+15`.
#[inline(always)]
pub fn is_shortened(text: &[u8]) -> bool {
    match text {
        [b'1'..=b'9', fraction @ .., b'E', b'+', b'1'..=b'9', b'0'..=b'9'] => match fraction {
            [b'.' | b',', digits @ ..] => are_digits(digits),
            _ => fraction.is_empty(),
        },
        _ => false,
    }
}

fn are_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}
