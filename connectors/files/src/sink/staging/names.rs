//! File and folder names for tables and labels.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

/// Leaves room for a suffix and extensions within the 255 bytes that filesystems allow.
const MAX_BYTES: usize = 160;

/// Hands out the names within one folder. They differ even where letter case is ignored.
#[derive(Debug, Default)]
pub struct SafeNames {
    taken: HashSet<String>,
}

impl SafeNames {
    /// Marks a name as taken, and says whether it was free.
    pub fn reserve(&mut self, name: &str) -> bool {
        self.taken.insert(name.to_uppercase().to_lowercase())
    }

    /// A free name that looks like `label`, and is not hidden, a pattern or a path.
    pub fn claim(&mut self, label: &str) -> String {
        let mut name = String::new();
        for (at, character) in label.char_indices() {
            if name.len() >= MAX_BYTES {
                break;
            }
            // Spark skips names that start with `_`.
            let plain = match character {
                '_' => at > 0,
                '.' | ' ' => at > 0 && at + 1 < label.len(),
                other => other == '-' || other.is_alphanumeric(),
            };
            if plain {
                name.push(character);
            } else {
                name.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
            }
        }
        if (1..MAX_BYTES).contains(&name.len()) && self.reserve(&name) {
            return name;
        }
        let mut suffix = xxh3_64(label.as_bytes()) as u32;
        while !self.reserve(&format!("{name}~{suffix:08x}")) {
            suffix = suffix.wrapping_add(1);
        }
        format!("{name}~{suffix:08x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_labels_stay_and_others_are_escaped() {
        let mut names = SafeNames::default();
        let labels = ["Airport", "机场", "has_part", "..", "a/b", "_x", "k=*", "50%"];
        let expected = ["Airport", "机场", "has_part", "%2E%2E", "a%2Fb", "%5Fx", "k%3D%2A", "50%25"];
        assert_eq!(labels.map(|label| names.claim(label)), expected);
    }

    #[test]
    fn alike_and_long_labels_get_distinct_short_names() {
        let mut names = SafeNames::default();
        let (long, longer) = ("é".repeat(300), "é".repeat(301));
        let claimed = ["city", "City", "city", "", &long, &longer].map(|label| names.claim(label).to_lowercase());
        assert_eq!(claimed.iter().collect::<HashSet<_>>().len(), claimed.len());
        assert!(claimed.iter().all(|name| (1..200).contains(&name.len())));
    }
}
