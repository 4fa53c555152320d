//! Seeded CSV files, and a checksum that any reader can work out again.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use serde_json::Value;

const WORDS: [&str; 12] = [
    "Shanghai", "Lagos", "Berlin", "Lima", "Osaka", "Toronto", "Mumbai", "Cairo", "Auckland", "Oslo", "Nairobi",
    "Denver",
];

/// Seconds from 1970 to 2024.
const EPOCH_2024: u64 = 1_704_067_200;

/// Keeps a checksum of large keys from overflowing.
const KEY_MODULUS: u64 = 4_294_967_291;

/// What a property holds.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A number below this one.
    Int(u64),
    /// A number with two decimals.
    Double,
    /// Text that seldom repeats.
    Name,
    /// One of a few words, some much more common than others.
    Word,
    /// A time in January 2024.
    Time,
    /// Such a time, as seconds since 1970.
    Seconds,
}

impl Kind {
    /// Its type in a job file.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Int(_) => "int",
            Self::Double => "double",
            Self::Name | Self::Word => "string",
            Self::Time => "datetime",
            Self::Seconds => "long",
        }
    }

    /// Writes a random value, and gives its digest.
    fn write(self, rng: &mut Rng, line: &mut Vec<u8>) -> u64 {
        let start = line.len();
        match self {
            Self::Int(limit) => {
                let value = rng.u64(..limit);
                push_number(line, "", value);
                value
            }
            Self::Double => {
                let cents = rng.u64(..100_000);
                push_number(line, "", cents / 100);
                push_two_digits(line, b'.', cents % 100);
                cents
            }
            Self::Name => {
                push_number(line, "name-", rng.u64(..1_000_000_000));
                (line.len() - start) as u64
            }
            Self::Word => {
                line.extend(WORDS[rng.usize(..WORDS.len()).min(rng.usize(..WORDS.len()))].as_bytes());
                (line.len() - start) as u64
            }
            Self::Time => {
                let second = rng.u64(..31 * 86_400);
                line.extend(b"2024-01");
                push_two_digits(line, b'-', second / 86_400 + 1);
                push_two_digits(line, b' ', second / 3600 % 24);
                push_two_digits(line, b':', second / 60 % 60);
                push_two_digits(line, b':', second % 60);
                EPOCH_2024 + second
            }
            Self::Seconds => {
                let second = EPOCH_2024 + rng.u64(..31 * 86_400);
                push_number(line, "", second);
                second
            }
        }
    }

    /// The digest of a value that was read back as JSON; zero if it is not of this kind.
    pub fn digest(self, value: &Value) -> u64 {
        let time = |text: &str| {
            let rest = text.strip_prefix("2024-01-")?.strip_suffix(".000000")?;
            let mut parts = rest.split([' ', ':']).zip([86_400, 3600, 60, 1]);
            parts.try_fold(EPOCH_2024 - 86_400, |sum, (part, seconds)| Some(sum + part.parse::<u64>().ok()? * seconds))
        };
        let digest = match self {
            Self::Int(_) | Self::Seconds => value.as_u64(),
            Self::Double => value.as_f64().map(|number| (number * 100.0).round() as u64),
            Self::Name | Self::Word => value.as_str().map(|text| text.len() as u64),
            Self::Time => value.as_str().and_then(time),
        };
        digest.unwrap_or_default()
    }

    /// The digest of a column, in DuckDB's SQL.
    fn digest_sql(self, column: &str) -> String {
        match self {
            Self::Int(_) => format!("{column}::hugeint"),
            Self::Double => format!("round({column} * 100)::hugeint"),
            Self::Name | Self::Word => format!("length({column})"),
            Self::Time | Self::Seconds => format!("epoch({column})::hugeint"),
        }
    }
}

fn push_number(line: &mut Vec<u8>, prefix: &str, number: u64) {
    line.extend(prefix.as_bytes());
    line.extend(itoa::Buffer::new().format(number).as_bytes());
}

fn push_two_digits(line: &mut Vec<u8>, before: u8, number: u64) {
    line.extend([before, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
}

/// The count of some rows, and a sum that changes if a value does or if it moves to another row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checksum {
    pub rows: u64,
    pub sum: u128,
}

impl Checksum {
    /// Adds a row: its id or its two ends, and the sum of its properties' digests.
    pub fn add(&mut self, keys: &[u64], digests: u64) {
        self.rows += 1;
        self.sum +=
            u128::from(keys.iter().fold(1, |weight, key| weight * 3 + key % KEY_MODULUS)) * u128::from(digests + 1);
    }
}

/// A CSV file: whole-number keys, then properties.
pub struct Table {
    pub name: &'static str,
    pub keys: &'static [&'static str],
    pub properties: &'static [(&'static str, Kind)],
}

impl Table {
    pub fn file(&self) -> String {
        format!("{}.csv", self.name)
    }

    /// Writes a row for each item of `keys`, with `prefix` before each key.
    pub fn generate<const KEYS: usize>(
        &self,
        folder: &Path,
        seed: u64,
        prefix: &str,
        keys: impl Iterator<Item = [u64; KEYS]>,
    ) -> Result<Checksum> {
        let mut file = File::create(folder.join(self.file()))?;
        let header: Vec<&str> = self.keys.iter().chain(self.properties.iter().map(|(name, _)| name)).copied().collect();
        let mut text = (header.join(",") + "\n").into_bytes();
        let (mut rng, mut checksum) = (Rng::with_seed(seed), Checksum::default());
        for keys in keys {
            for key in keys {
                push_number(&mut text, prefix, key);
                text.push(b',');
            }
            let mut digests = 0;
            for (_, kind) in self.properties {
                digests += kind.write(&mut rng, &mut text);
                text.push(b',');
            }
            text.pop();
            text.push(b'\n');
            checksum.add(&keys, digests);
            if text.len() > 1 << 18 {
                file.write_all(&text)?;
                text.clear();
            }
        }
        file.write_all(&text)?;
        // Or the first measured run would pay for it.
        file.sync_all()?;
        Ok(checksum)
    }

    /// The query of the [`Checksum`] of Parquet files whose key columns have these names.
    pub fn checksum_sql(&self, files: &str, keys: &[&str]) -> String {
        let weight = keys.iter().fold("1".to_owned(), |weight, key| {
            format!("({weight} * 3 + ltrim(\"{key}\"::varchar, 'v')::hugeint % {KEY_MODULUS})")
        });
        let digests: Vec<String> = self.properties.iter().map(|(name, kind)| kind.digest_sql(name)).collect();
        format!("select count(*), sum({weight} * ({} + 1)) from read_parquet('{files}')", digests.join(" + "))
    }

    /// The `types:` of its mapping in a job file.
    pub fn types(&self) -> serde_json::Value {
        self.properties.iter().map(|(name, kind)| (*name, kind.type_name())).collect()
    }
}

/// A seeded shuffle of `0..len` that needs no memory.
#[derive(Clone, Copy)]
pub struct Shuffle {
    len: u64,
    bits: u32,
    salt: u64,
}

impl Shuffle {
    pub fn new(len: u64, seed: u64) -> Self {
        Self { len, bits: len.next_power_of_two().ilog2().max(2), salt: Rng::with_seed(seed).u64(..) }
    }

    /// Each step is one-to-one on numbers of `bits` bits, and repeating it leads back into the range.
    pub fn get(self, mut index: u64) -> u64 {
        loop {
            for _ in 0..3 {
                index = index.wrapping_add(self.salt).wrapping_mul(0x9E37_79B9_7F4A_7C15) & ((1 << self.bits) - 1);
                index ^= index >> (self.bits / 2);
            }
            if index < self.len {
                return index;
            }
        }
    }

    pub fn all(self) -> impl Iterator<Item = u64> {
        (0..self.len).map(move |index| self.get(index))
    }
}
