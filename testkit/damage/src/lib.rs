//! Gives a parser seeded, damaged copies of good input.
//!
//! It is apart from the test kit, which takes far longer to build than the tests of a parser.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// No sample is near this size, so an allocation of it has trusted a damaged length.
const HUGE: usize = 80 << 20;

/// What lengths, numbers and brackets look like at their worst.
const EXTREMES: &[&[u8]] = &[
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0\0\0\0\0",
    b"\x7f\xff\xff\xff\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\x7f",
    b"-",
    b"999999999",
    b"9223372036854775807",
    b"999999999999999999999999999999999999999999",
    b"e999999999",
    b"\\",
    b"\"",
    "é".as_bytes(),
];

/// Calls `parse` with each sample, and with `rounds` damaged copies. It says whether it took its input.
///
/// Panics unless it takes each sample and refuses some copy, and if it panics or makes a huge allocation on this thread.
#[track_caller]
pub fn survives(samples: &[impl AsRef<[u8]>], rounds: usize, mut parse: impl FnMut(&[u8]) -> bool) {
    let mut is_taken = |input: &[u8]| {
        LARGEST.set(0);
        let shown = input.escape_ascii();
        let is_taken = catch_unwind(AssertUnwindSafe(|| parse(input))).unwrap_or_else(|_| panic!("on b\"{shown}\""));
        assert!(LARGEST.get() < HUGE, "{} bytes were allocated for b\"{shown}\"", LARGEST.get());
        is_taken
    };
    for sample in samples {
        assert!(is_taken(sample.as_ref()), "the sample b\"{}\" is refused", sample.as_ref().escape_ascii());
    }
    let factor = std::env::var("GRAPHFERRY_DAMAGE_TIMES").map_or(1, |times| times.parse().expect("a number"));
    let (mut rng, copies) = (Rng::with_seed(1), samples.iter().cycle().take(rounds * factor));
    let refused = copies.filter(|sample| !is_taken(&damaged(sample.as_ref(), &mut rng))).count();
    assert!(refused > 0, "no damage was noticed");
}

fn damaged(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let (extreme, some) = (EXTREMES[rng.usize(..EXTREMES.len())], rng.usize(1..9));
        let from = rng.usize(..sample.len().max(1));
        let (removed, added) = match rng.u8(..9) {
            0 => (bytes.len(), Vec::new()),
            1 => (some, Vec::new()),
            2 => (1, vec![rng.u8(..)]),
            3 => (1, vec![rng.u8(..20)]),
            4 => (1, bytes.get(start).map(|byte| byte ^ (1 << rng.u8(..8))).into_iter().collect()),
            5 => (extreme.len(), extreme.to_vec()),
            6 => (0, extreme.to_vec()),
            7 => (0, sample.iter().skip(from).take(some).copied().collect()),
            _ => (0, bytes[start..].iter().take(some).copied().collect::<Vec<_>>().repeat(rng.usize(..200))),
        };
        bytes.splice(start..bytes.len().min(start + removed), added);
    }
    bytes
}

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

/// The system's allocator, which notes each thread's largest request.
struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[expect(unsafe_code, reason = "an allocator cannot be written without; each call goes on to the system's unchanged")]
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(size));
        unsafe { System.realloc(memory, layout, size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_careless_parser_is_caught() {
        let passes = |parse: fn(&[u8]) -> bool| catch_unwind(|| survives(&[b"\0\0\0\x01a"], 1000, parse)).is_ok();
        fn length(bytes: &[u8]) -> usize {
            bytes.first_chunk().map_or(0, |length| u32::from_be_bytes(*length) as usize)
        }
        assert!(passes(|bytes| bytes.len() == length(bytes) + 4));
        assert!(!passes(|bytes| bytes[4..].len() == length(bytes)));
        assert!(!passes(|bytes| bytes.len() == Vec::<u8>::with_capacity(length(bytes)).capacity() + 4));
        assert!(!passes(|_| true) && !passes(|_| false));
    }
}
