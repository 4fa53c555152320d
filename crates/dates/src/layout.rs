//! Patterns in which each digit has a fixed place, as in `yyyy-MM-dd HH:mm:ss`. Most are such, and most texts fill every
//! place, so they can be read without a search for where each number ends.

use chrono::{NaiveDate, NaiveTime};

use crate::Moment;
use crate::pattern::Item;

/// The fields that a layout can have, from the year down, each with its digits.
const FIELDS: [(u8, usize); 7] = [(b'y', 4), (b'M', 2), (b'd', 2), (b'H', 2), (b'm', 2), (b's', 2), (b'S', 3)];
const DATE_FIELDS: usize = 3;

/// The places of a whole date, and of any of the other [`FIELDS`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    length: usize,
    /// Where each field starts.
    starts: [Option<usize>; FIELDS.len()],
    /// The bytes between the numbers, by place.
    marks: Vec<(usize, u8)>,
}

impl Layout {
    /// The layouts of a pattern: with all of its optional parts, and without those at its end.
    pub fn all(items: &[Item]) -> Vec<Self> {
        let (mut layout, mut all) = (Self::default(), Vec::new());
        if layout.extend(items, &mut all).is_some() {
            all.push(layout);
        }
        all.retain(|layout| layout.starts[..DATE_FIELDS].iter().all(Option::is_some));
        all
    }

    fn extend(&mut self, items: &[Item], shorter: &mut Vec<Self>) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Text(text) => {
                    self.marks.extend((self.length..).zip(text.bytes()));
                    self.length += text.len();
                }
                Item::Field(letter, count) => {
                    self.starts[FIELDS.iter().position(|field| *field == (*letter, *count))?] = Some(self.length);
                    self.length += count;
                }
                Item::Optional(inner) if index + 1 == items.len() => {
                    shorter.push(self.clone());
                    self.extend(inner, shorter)?;
                }
                Item::Optional(_) => return None,
            }
        }
        Some(())
    }

    #[inline]
    pub fn read(&self, text: &[u8]) -> Option<Moment> {
        if text.len() != self.length || self.marks.iter().any(|&(place, mark)| text[place] != mark) {
            return None;
        }
        let mut numbers = [0; FIELDS.len()];
        for ((number, start), (_, digits)) in numbers.iter_mut().zip(self.starts).zip(FIELDS) {
            let Some(start) = start else { continue };
            for byte in &text[start..start + digits] {
                *number = *number * 10 + char::from(*byte).to_digit(10)?;
            }
        }
        let [year, month, day, hour, minute, second, milli] = numbers;
        let time = match self.starts[DATE_FIELDS..] {
            [None, None, None, _] => None,
            _ => Some(NaiveTime::from_hms_milli_opt(hour, minute, second, milli)?),
        };
        Some(Moment { date: Some(NaiveDate::from_ymd_opt(year as i32, month, day)?), time, ..Moment::default() })
    }
}

#[cfg(test)]
mod tests {
    use crate::{Pattern, Zone};

    #[test]
    fn a_layout_changes_no_reading() {
        let patterns =
            "yyyy-MM-dd[ HH:mm:ss[.SSS]] ; yyyyMMdd[HHmmss] ; dd/MM/yyyy HH ; yyyy年MM月dd日 ; yyyy-MM-dd[ H]";
        let texts = "2024-02-29 23:59:58.123 ; 20240229235958 ; 29/02/2024 23 ; 2024年02月29日 ; 2024-02-29 3";
        for (pattern, text) in patterns.split(" ; ").zip(texts.split(" ; ")) {
            let fast: Pattern = pattern.parse().unwrap();
            let mut plain = fast.clone();
            plain.layouts.iter_mut().for_each(Vec::clear);
            assert!(fast != plain && fast.read(text.as_bytes(), Zone::default()).is_some(), "{pattern}");
            for (place, byte) in (0..text.len()).flat_map(|place| b"0369 -x".map(|byte| (place, byte))) {
                let mut changed = text.as_bytes().to_vec();
                changed[place] = byte;
                for text in [&changed[..], &changed[..=place]] {
                    assert_eq!(fast.read(text, Zone::default()), plain.read(text, Zone::default()), "{text:?}");
                }
            }
        }
    }
}
