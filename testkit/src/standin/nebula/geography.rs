//! Shapes, as Thrift, WKT and WKB.

use std::fmt::{self, Display};

use super::value::joined;
use crate::fields;
use crate::standin::thrift::{STRUCT, Thrift};

/// A point has one ring of one position, and a line has one ring.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub struct Geography {
    /// An index of [`SHAPES`], from 1.
    pub shape: u8,
    pub rings: Vec<Vec<[f64; 2]>>,
}

/// The shapes, at the numbers that Thrift, WKB and a column's type all give them.
pub const SHAPES: [&str; 4] = ["", "point", "linestring", "polygon"];

/// A position on a sphere of radius 1.
type Unit = [f64; 3];

fn unit(position: [f64; 2]) -> Unit {
    let [x, y] = position.map(f64::to_radians);
    [x.cos() * y.cos(), x.sin() * y.cos(), y.sin()]
}

/// Positive if three positions go round to the left.
fn turn(a: Unit, b: Unit, c: Unit) -> f64 {
    (0..3).map(|i| a[i] * (b[(i + 1) % 3] * c[(i + 2) % 3] - b[(i + 2) % 3] * c[(i + 1) % 3])).sum()
}

impl Geography {
    /// Reads WKT, drops repeated positions, and checks what is left.
    pub fn parse(text: &str) -> Option<Self> {
        fn inside(text: &str) -> Option<&str> {
            text.trim().strip_prefix('(')?.strip_suffix(')')
        }
        let (name, rest) = text.split_at(text.find('(')?);
        let shape = SHAPES.iter().position(|shape| shape.eq_ignore_ascii_case(name.trim()))? as u8;
        let rings = match shape {
            3 => inside(rest)?
                .trim()
                .split_inclusive(')')
                .map(|ring| ring.trim_start().trim_start_matches(','))
                .collect(),
            _ => vec![rest],
        };
        let position = |text: &str| {
            let numbers: Option<Vec<f64>> = text.split_whitespace().map(|number| number.parse().ok()).collect();
            <[f64; 2]>::try_from(numbers?).ok()
        };
        let rings = rings.into_iter().map(|ring| inside(ring)?.split(',').map(position).collect());
        Self { shape, rings: rings.collect::<Option<_>>()? }.checked()
    }

    pub fn checked(mut self) -> Option<Self> {
        self.rings.iter_mut().for_each(Vec::dedup);
        let whole = |ring: &Vec<[f64; 2]>| match self.shape {
            1 => ring.len() == 1,
            2 => ring.len() >= 2,
            3 => ring.len() >= 4 && ring.first() == ring.last(),
            _ => false,
        };
        let on_earth = self.rings.iter().flatten().all(|[x, y]| x.abs() <= 180.0 && y.abs() <= 90.0);
        (on_earth && !self.rings.is_empty() && self.rings.iter().all(whole) && !self.is_tangled()).then_some(self)
    }

    /// Whether a polygon has a ring that meets itself, or two sides that cross on the globe.
    fn is_tangled(&self) -> bool {
        let rings = || self.rings.iter().filter(|_| self.shape == 3);
        let sides: Vec<_> =
            rings().flat_map(|ring| ring.windows(2)).map(|ends| [unit(ends[0]), unit(ends[1])]).collect();
        let cross = |&[a, b]: &[Unit; 2], &[c, d]: &[Unit; 2]| {
            let turns = [turn(a, c, b), turn(c, b, d), turn(b, d, a), turn(d, a, c)];
            let apart = ![a, b].iter().any(|end| [c, d].contains(end));
            apart && (turns.iter().all(|&turn| turn > 0.0) || turns.iter().all(|&turn| turn < 0.0))
        };
        rings().any(|ring| (1..ring.len()).any(|at| ring[at + 1..].contains(&ring[at])))
            || (0..sides.len()).any(|at| sides[..at].iter().any(|other| cross(&sides[at], other)))
    }

    pub fn from_thrift(union: &Thrift) -> Self {
        let (shape, inner) = union.fields().first().map_or((0, union), |(id, inner)| (*id as u8, inner.at(1)));
        let position = |position: &Thrift| [position.at(1).double(), position.at(2).double()];
        let ring = |ring: &Thrift| ring.items().iter().map(position).collect();
        let rings = match (shape, inner) {
            (1, _) => vec![vec![position(inner)]],
            (2, _) => vec![ring(inner)],
            // With the type that is right by the IDL, the server reads no rings.
            (3, Thrift::List(STRUCT, rings)) => rings.iter().map(ring).collect(),
            _ => vec![],
        };
        Self { shape, rings }
    }

    pub fn to_thrift(&self) -> Thrift {
        let position = |[x, y]: &[f64; 2]| fields![*x, *y];
        let ring = |ring: &Vec<[f64; 2]>| Thrift::structs(ring.iter().map(position));
        let inner = match self.shape {
            1 => position(&self.rings[0][0]),
            2 => ring(&self.rings[0]),
            _ => Thrift::structs(self.rings.iter().map(ring)),
        };
        fields![].with(self.shape.into(), fields![inner])
    }

    pub fn to_wkb(&self) -> Vec<u8> {
        let mut out = vec![1, self.shape, 0, 0, 0];
        if self.shape == 3 {
            out.extend((self.rings.len() as u32).to_le_bytes());
        }
        for ring in &self.rings {
            if self.shape > 1 {
                out.extend((ring.len() as u32).to_le_bytes());
            }
            out.extend(ring.iter().flatten().flat_map(|number| number.to_le_bytes()));
        }
        out
    }

    pub fn from_wkb(bytes: &[u8]) -> Option<Self> {
        fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
            rest.split_off(..N)?.try_into().ok()
        }
        let &[1, shape @ 1..=3, 0, 0, 0, ref rest @ ..] = bytes else { return None };
        let rest = &mut &*rest;
        let count = |rest: &mut &[u8], counted| if counted { take(rest).map(u32::from_le_bytes) } else { Some(1) };
        let number = |rest: &mut &[u8]| take(rest).map(f64::from_le_bytes);
        let ring =
            |rest: &mut &[u8]| (0..count(rest, shape > 1)?).map(|_| Some([number(rest)?, number(rest)?])).collect();
        Some(Self { shape, rings: (0..count(rest, shape == 3)?).map(|_| ring(rest)).collect::<Option<_>>()? })
    }
}

impl Display for Geography {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ring = |ring: &Vec<[f64; 2]>| format!("({})", joined(ring.iter().map(|[x, y]| format!("{x} {y}")), ", "));
        let (name, rings) =
            (SHAPES[usize::from(self.shape) % 4].to_uppercase(), joined(self.rings.iter().map(ring), ", "));
        match self.shape {
            // The server's own slip, which shows that it read no rings.
            3 if rings.is_empty() => out.write_str("POLYGO)"),
            3 => write!(out, "{name}({rings})"),
            _ => write!(out, "{name}{rings}"),
        }
    }
}
