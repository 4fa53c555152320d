//! Places the boxes of a diagram: those that are joined near each other, and none over another.

use std::collections::VecDeque;
use std::ops::{Add, Mul, Sub};

use fastrand::Rng;

/// The width that the separate parts of a diagram are packed into, unless they need more.
const PAGE_WIDTH: f64 = 1100.0;

/// A place, a direction or a size.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    /// Never zero, so that it can divide.
    pub fn length(self) -> f64 {
        (self.x * self.x + self.y * self.y).sqrt().max(1e-9)
    }

    pub fn unit(self) -> Self {
        self * (1.0 / self.length())
    }

    /// Turned by a quarter.
    pub fn across(self) -> Self {
        Self::new(self.y, -self.x)
    }

    fn each(self, other: Self, pick: fn(f64, f64) -> f64) -> Self {
        Self::new(pick(self.x, other.x), pick(self.y, other.y))
    }
}

impl Add for Point {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Point {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.x - other.x, self.y - other.y)
    }
}

impl Mul<f64> for Point {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::new(self.x * factor, self.y * factor)
    }
}

/// The centre of each box and the size of the whole, with at least `gap` between boxes. The same input gives the same.
pub fn arrange(sizes: &[Point], joints: &[(usize, usize)], gap: f64) -> (Vec<Point>, Point) {
    let mut neighbours = vec![Vec::new(); sizes.len()];
    for &(a, b) in joints.iter().filter(|(a, b)| a != b) {
        neighbours[a].push(b);
        neighbours[b].push(a);
    }
    let distances: Vec<_> = (0..sizes.len()).map(|start| distances_from(start, &neighbours)).collect();
    let reached = |start: usize| Vec::from_iter((0..sizes.len()).filter(|&other| distances[start][other].is_finite()));
    let mut parts: Vec<_> = (0..sizes.len())
        .map(|start| (start, reached(start)))
        .filter(|(start, members)| members[0] == *start)
        .map(|(_, members)| {
            let padded: Vec<_> = members.iter().map(|&member| sizes[member] + Point::new(gap, gap)).collect();
            let (places, size) = fit(spread(&members, &distances), &padded);
            (members, places, size)
        })
        .collect();

    parts.sort_by(|a, b| b.2.y.total_cmp(&a.2.y));
    let area: f64 = parts.iter().map(|(.., size)| size.x * size.y).sum();
    let width = parts.iter().map(|(.., size)| size.x).fold(PAGE_WIDTH.max(area.sqrt()), f64::max);
    let (mut centres, mut corner, mut whole) =
        (vec![Point::default(); sizes.len()], Point::default(), Point::default());
    for (members, places, size) in parts {
        if corner.x + size.x > width {
            corner = Point::new(0.0, whole.y);
        }
        members.iter().zip(places).for_each(|(&member, place)| centres[member] = corner + place);
        // Joints should lead the way that one reads.
        let own = joints.iter().filter(|(from, _)| members.contains(from));
        if own.map(|&(from, to)| centres[to].x - centres[from].x).sum::<f64>() < 0.0 {
            members.iter().for_each(|&member| centres[member].x = 2.0 * corner.x + size.x - centres[member].x);
        }
        whole = whole.each(corner + size, f64::max);
        corner.x += size.x;
    }
    (centres, whole)
}

/// The length of the shortest way to each box. The joints of a hub are longer, to leave room around it.
fn distances_from(start: usize, neighbours: &[Vec<usize>]) -> Vec<f64> {
    let mut distances = vec![f64::INFINITY; neighbours.len()];
    distances[start] = 0.0;
    let mut queue = VecDeque::from([start]);
    while let Some(near) = queue.pop_front() {
        for &far in &neighbours[near] {
            let crowd = neighbours[near].len().max(neighbours[far].len());
            let distance = distances[near] + (crowd as f64 / 6.0).sqrt().max(1.0);
            if distance < distances[far] {
                distances[far] = distance;
                queue.push_back(far);
            }
        }
    }
    distances
}

/// Places whose distances are nearly those given, by stochastic gradient descent on their stress.
fn spread(members: &[usize], distances: &[Vec<f64>]) -> Vec<Point> {
    const ROUNDS: u32 = 30;
    let pairs = (0..members.len()).flat_map(|a| (0..a).map(move |b| (a, b, distances[members[a]][members[b]])));
    let mut pairs: Vec<_> = pairs.collect();
    let first_rate = pairs.iter().map(|pair| pair.2 * pair.2).fold(1.0, f64::max);
    let mut random = Rng::with_seed(0);
    let attempt = |_| {
        let mut places: Vec<_> = members.iter().map(|_| Point::new(random.f64(), random.f64())).collect();
        for round in 0..ROUNDS {
            let rate = first_rate * (0.05 / first_rate).powf(f64::from(round) / f64::from(ROUNDS - 1));
            random.shuffle(&mut pairs);
            for &(a, b, wanted) in &pairs {
                let apart = places[a] - places[b];
                let step = apart * ((rate / (wanted * wanted)).min(1.0) * (1.0 - wanted / apart.length()) / 2.0);
                (places[a], places[b]) = (places[a] - step, places[b] + step);
            }
        }
        let strain = |&(a, b, wanted): &(usize, usize, f64)| ((places[a] - places[b]).length() / wanted - 1.0).powi(2);
        (pairs.iter().map(strain).sum::<f64>(), places)
    };
    // A bad start can leave a small diagram twisted, where it shows most and more tries cost least.
    let attempts = (0..(200 / members.len()).clamp(1, 8)).map(attempt);
    attempts.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, places)| places).unwrap_or_default()
}

/// Turns places to lie flat, scales them to their boxes and parts those that overlap. Gives the size of the whole too.
fn fit(mut places: Vec<Point>, sizes: &[Point]) -> (Vec<Point>, Point) {
    let mean = |points: &[Point]| points.iter().fold(Point::default(), |a, b| a + *b) * (1.0 / points.len() as f64);
    let (centre, unit) = (mean(&places), mean(sizes));
    let moment = |part: fn(Point) -> f64| places.iter().map(|place| part(*place - centre)).sum::<f64>();
    let angle = moment(|it| 2.0 * it.x * it.y).atan2(moment(|it| it.x * it.x - it.y * it.y)) / 2.0;
    let (sin, cos) = angle.sin_cos();
    for place in &mut places {
        let Point { x, y } = *place - centre;
        *place = Point::new((x * cos + y * sin) * unit.x, (y * cos - x * sin) * unit.y.max(0.6 * unit.x));
    }
    // A page scrolls down, but what is too wide for it gets small. A crowd would only be squeezed into columns.
    let reach = places.iter().map(|place| place.x.abs()).fold(1.0, f64::max);
    let squeeze = (PAGE_WIDTH / (2.0 * reach + unit.x)).clamp(if places.len() > 70 { 1.0 } else { 0.6 }, 1.0);
    places.iter_mut().for_each(|place| *place = Point::new(place.x * squeeze, place.y / squeeze.sqrt()));
    while push_apart(&mut places, sizes) {
        places.iter_mut().for_each(|place| *place = *place * 1.002);
    }
    let corners = |side: f64| places.iter().zip(sizes).map(move |(place, size)| *place + *size * side);
    let least = corners(-0.5).reduce(|a, b| a.each(b, f64::min)).unwrap_or_default();
    let most = corners(0.5).reduce(|a, b| a.each(b, f64::max)).unwrap_or_default();
    (places.iter().map(|place| *place - least).collect(), most - least)
}

/// Moves each two boxes that overlap the shorter way apart, and says whether there were any.
fn push_apart(places: &mut [Point], sizes: &[Point]) -> bool {
    let mut moved = false;
    for (a, b) in (0..places.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let apart = places[a] - places[b];
        let overlap = (sizes[a] + sizes[b]) * 0.5 - Point::new(apart.x.abs(), apart.y.abs());
        if overlap.x > 1.0 && overlap.y > 1.0 {
            let step = match overlap.x < overlap.y {
                true => Point::new(overlap.x.copysign(apart.x) / 2.0, 0.0),
                false => Point::new(0.0, overlap.y.copysign(apart.y) / 2.0),
            };
            (places[a], places[b], moved) = (places[a] + step, places[b] - step, true);
        }
    }
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_stay_apart_and_inside() {
        let mut random = Rng::with_seed(1);
        for count in [1, 2, 7, 40, 150] {
            let size = |_| Point::new(random.u8(40..240).into(), random.u8(20..120).into());
            let sizes: Vec<_> = (0..count).map(size).collect();
            let hub = (0..count / 2).map(|leaf| (0, leaf));
            let joints: Vec<_> =
                hub.chain((0..count).map(|_| (random.usize(..count), random.usize(..count)))).collect();
            let (centres, whole) = arrange(&sizes, &joints, 10.0);
            for a in 0..count {
                let (least, most) = (centres[a] - sizes[a] * 0.5, centres[a] + sizes[a] * 0.5);
                assert!(least.x >= 0.0 && least.y >= 0.0 && most.x <= whole.x && most.y <= whole.y);
                for b in 0..a {
                    let (apart, needed) = (centres[a] - centres[b], (sizes[a] + sizes[b]) * 0.5);
                    assert!(apart.x.abs() >= needed.x || apart.y.abs() >= needed.y, "{a} and {b} of {count}");
                }
            }
        }
    }
}
