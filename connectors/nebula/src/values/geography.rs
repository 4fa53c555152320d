//! Shapes, and their well-known text (WKT).

use graphferry_model::parse;

use crate::schema::Shape;
use crate::wire::Geography;

type Point = [f64; 2];

/// The server takes points that differ by fewer degrees than this for the same.
const NEAR: f64 = 1e-8;

/// Reads a shape, drops repeated points as graphd does, and checks all that needs no [proof](needs_proof).
pub fn parse(text: &[u8], wanted: Option<Shape>) -> Result<Geography, &'static str> {
    let mut geography = Text(text)
        .geography()
        .ok_or("a geography is a POINT, LINESTRING or POLYGON in WKT, such as POINT(8.5 47.4)")?;
    let shape = match &mut geography {
        Geography::Point(point) => {
            check_range(&[*point])?;
            Shape::Point
        }
        Geography::Line(line) => {
            tidy(line, 2, "a line needs two different points")?;
            Shape::Line
        }
        Geography::Polygon(rings) => {
            for ring in rings {
                tidy(ring, 4, "a ring needs three different points, and then the first again")?;
                if !same(ring[0], ring[ring.len() - 1]) {
                    return Err("a ring must end at its first point");
                }
            }
            Shape::Polygon
        }
    };
    match wanted.filter(|wanted| *wanted != shape) {
        None => Ok(geography),
        Some(Shape::Point) => Err("the property takes only a POINT"),
        Some(Shape::Line) => Err("the property takes only a LINESTRING"),
        Some(Shape::Polygon) => Err("the property takes only a POLYGON"),
    }
}

/// Whether only the server's own arithmetic can tell if it is valid: no sides of a polygon may cross on the
/// sphere, and no step of a line may lead to the exact opposite point.
pub fn needs_proof(geography: &Geography) -> bool {
    let opposite = |[x0, y0]: Point, [x1, y1]: Point| same([(x0 - x1).abs(), y0], [180.0, -y1]);
    match geography {
        Geography::Point(_) => false,
        Geography::Line(line) => line.windows(2).any(|step| opposite(step[0], step[1])),
        Geography::Polygon(_) => true,
    }
}

/// Appends text that gives the same bits, here and in graphd.
pub fn print(geography: &Geography, out: &mut Vec<u8>) {
    match geography {
        Geography::Point(point) => {
            out.extend_from_slice(b"POINT");
            print_points(&[*point], out);
        }
        Geography::Line(line) => {
            out.extend_from_slice(b"LINESTRING");
            print_points(line, out);
        }
        Geography::Polygon(rings) => {
            out.extend_from_slice(b"POLYGON");
            print_list(rings, out, |ring, out| print_points(ring, out));
        }
    }
}

/// No less than the bytes that it takes as nGQL.
pub fn most_text(geography: &Geography) -> usize {
    const PER_POINT: usize = 64;
    let points = match geography {
        Geography::Point(_) => 1,
        Geography::Line(line) => line.len(),
        Geography::Polygon(rings) => rings.iter().map(Vec::len).sum(),
    };
    (points + 1) * PER_POINT
}

fn same([x0, y0]: Point, [x1, y1]: Point) -> bool {
    (x0 - x1).abs() < NEAR && (y0 - y1).abs() < NEAR
}

fn tidy(points: &mut Vec<Point>, fewest: usize, too_few: &'static str) -> Result<(), &'static str> {
    check_range(points)?;
    points.dedup_by(|next, kept| same(*next, *kept));
    if points.len() < fewest { Err(too_few) } else { Ok(()) }
}

fn check_range(points: &[Point]) -> Result<(), &'static str> {
    let on_earth = points.iter().all(|[x, y]| x.abs() <= 180.0 && y.abs() <= 90.0);
    if on_earth { Ok(()) } else { Err("a point is a longitude from -180 to 180, then a latitude from -90 to 90") }
}

fn print_points(points: &[Point], out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    print_list(points, out, |point, out| {
        for (at, degrees) in point.iter().enumerate() {
            let text = buffer.format(*degrees);
            out.extend((at > 0).then_some(b' '));
            out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
        }
    });
}

fn print_list<T>(items: &[T], out: &mut Vec<u8>, mut print: impl FnMut(&T, &mut Vec<u8>)) {
    out.push(b'(');
    for (at, item) in items.iter().enumerate() {
        if at > 0 {
            out.extend_from_slice(b", ");
        }
        print(item, out);
    }
    out.push(b')');
}

/// What is left to read.
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    fn geography(mut self) -> Option<Geography> {
        let word = self.word();
        let geography = if word.eq_ignore_ascii_case(b"POINT") {
            self.take(b'(')?;
            let point = self.point()?;
            self.take(b')')?;
            Geography::Point(point)
        } else if word.eq_ignore_ascii_case(b"LINESTRING") {
            Geography::Line(self.list(Self::point)?)
        } else if word.eq_ignore_ascii_case(b"POLYGON") {
            Geography::Polygon(self.list(|text| text.list(Self::point))?)
        } else {
            return None;
        };
        self.0.trim_ascii().is_empty().then_some(geography)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.take(b'(')?;
        let mut items = vec![item(self)?];
        while self.take(b',').is_some() {
            items.push(item(self)?);
        }
        self.take(b')').map(|()| items)
    }

    fn point(&mut self) -> Option<Point> {
        Some([parse::double(self.word())?, parse::double(self.word())?])
    }

    fn word(&mut self) -> &'a [u8] {
        let text = self.0.trim_ascii_start();
        let end = text.iter().position(|byte| byte.is_ascii_whitespace() || matches!(byte, b'(' | b')' | b','));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn take(&mut self, mark: u8) -> Option<()> {
        self.0 = self.0.trim_ascii_start().strip_prefix(&[mark])?;
        Some(())
    }
}
