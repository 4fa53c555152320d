//! A schema as boxes and arrows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use graphferry_model::Role;
use indicatif::HumanCount;
use maud::{Markup, PreEscaped, html};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::chart::tenths;
use super::layout::{Point, arrange};
use super::sections::Entry;
use super::text;

/// The most that is drawn. Laying out takes time by the square.
const MAX_BOXES: usize = 300;
const MAX_ARROWS: usize = 900;
/// Up to so many boxes list their properties.
const DETAILED: usize = 10;
/// Up to so many arrows show their names. With more, a name shows while the pointer is on one of its ends.
const CAPTIONED: usize = 32;
const MAX_LINES: usize = 7;
const MAX_COLUMNS: usize = 30;
/// The size of a character in the style sheet's fixed-width font.
const CHARACTER: Point = Point { x: 7.3, y: 16.0 };

/// A box, or the caption of an arrow.
struct Card {
    class: &'static str,
    /// The entry that it leads to.
    entry: Option<usize>,
    /// What stands at the left and at the right of each line.
    lines: Vec<(String, String)>,
}

/// All that leads from one box to another.
struct Arrow {
    ends: [usize; 2],
    caption: Card,
}

#[derive(Default)]
struct Diagram<'a> {
    boxes: Vec<Card>,
    /// The box of each label, and that of missing vertices.
    named: BTreeMap<Option<&'a str>, usize>,
    arrows: Vec<Arrow>,
    is_partial: bool,
}

pub fn draw(entries: &[Entry]) -> Markup {
    let Diagram { boxes, arrows, is_partial, .. } = Diagram::of(entries);
    let is_captioned = arrows.len() <= CAPTIONED;
    let mut sizes: Vec<_> = boxes.iter().map(Card::size).collect();
    let mut joints = Vec::new();
    for Arrow { ends: [from, to], caption } in &arrows {
        if is_captioned {
            joints.extend([(*from, sizes.len()), (sizes.len(), *to)]);
            sizes.push(caption.size());
        } else {
            joints.push((*from, *to));
        }
    }
    let (centres, whole) = arrange(&sizes, &joints, if is_captioned { 44.0 } else { 24.0 });
    let middle = |index: usize| match arrows[index].ends {
        _ if is_captioned => centres[boxes.len() + index],
        [from, to] if from == to => centres[from] - Point::new(0.0, sizes[from].y / 2.0 + 18.0),
        // Bent, so that an arrow is apart from the one that comes back.
        [from, to] => (centres[from] + centres[to]) * 0.5 + (centres[to] - centres[from]).across() * 0.08,
    };
    let classes = |index: usize| format!("a{} a{}", arrows[index].ends[0], arrows[index].ends[1]);
    let neighbours = |index: usize| {
        let touching = arrows.iter().filter(|arrow| arrow.ends.contains(&index));
        let mut classes: Vec<_> = touching.flat_map(|arrow| arrow.ends).chain([index]).collect();
        classes.sort_unstable();
        classes.dedup();
        classes.iter().map(|index| format!("a{index}")).collect::<Vec<_>>().join(" ")
    };
    let lit = (0..boxes.len()).map(|index| format!(".diagram:has(#box{index}:hover) .a{index}")).collect::<Vec<_>>();
    // Captions that appear can reach past the boxes.
    let margin = if is_captioned { Point::new(4.0, 4.0) } else { Point::new(50.0, 30.0) };
    let view = whole + margin * 2.0;
    html! {
        style { (PreEscaped(lit.join(","))) "{--lit:1;--line:var(--edge)}" }
        @if view.x > 400.0 { label.zoom.fits[view.x <= 1200.0] { input type="checkbox"; " Full size" } }
        div.frame {
            svg.diagram.crowded[!is_captioned] width=(view.x.ceil()) height=(view.y.ceil())
                viewBox={ (-margin.x) " " (-margin.y) " " (view.x.ceil()) " " (view.y.ceil()) }
            {
                @for (index, arrow) in arrows.iter().enumerate() {
                    g class={ "arrow " (classes(index)) } {
                        @let ends = arrow.ends.map(|end| (centres[end], sizes[end]));
                        (line(ends, middle(index), arrow.ends[0] == arrow.ends[1]))
                    }
                }
                @for (index, card) in boxes.iter().enumerate() {
                    g id={ "box" (index) } class={ "box " (neighbours(index)) } { (card.draw(centres[index], entries)) }
                }
                @for (index, arrow) in arrows.iter().enumerate() {
                    g class={ "caption " (classes(index)) } { (arrow.caption.draw(middle(index), entries)) }
                }
            }
        }
        p.dim {
            @if is_partial { "Only the largest labels are drawn; all are listed below. " }
            @if !is_captioned { "Point at a label to see its edges. " }
            @if boxes.iter().any(|card| card.class == "edges") {
                "Edges without an arrow join labels that are not known. "
            }
            @if entries.iter().any(|entry| entry.links().len() > 1) {
                "* The count is that of all the label's arrows together. "
            }
            @if boxes.iter().any(|card| card.class == "absent") { "A dashed box is not among the labels below." }
        }
    }
}

impl<'a> Diagram<'a> {
    fn of(entries: &[Entry<'a>]) -> Self {
        let mut diagram = Self::default();
        let mut ranked: Vec<_> = entries.iter().enumerate().collect();
        ranked.sort_by_key(|(_, entry)| Reverse(entry.rows));
        let (edges, others): (Vec<_>, Vec<_>) = ranked.into_iter().partition(|(_, it)| it.table.role == Role::Edges);
        for &(index, entry) in &others {
            let mut lines = vec![heading(entry)];
            if others.len() <= DETAILED {
                lines.extend(entry.table.properties().map(|column| (column.name.clone(), column.ty.to_string())));
            }
            let class = if entry.table.role == Role::Vertices { "vertices" } else { "rows" };
            diagram.named_box(Some(&entry.table.name), Card { class, entry: Some(index), lines });
        }
        for &(index, entry) in &others {
            for key in &entry.table.foreign_keys {
                diagram.join(
                    [Some(&entry.table.name), Some(&key.table)],
                    index,
                    (key.columns.join(", "), String::new()),
                );
            }
        }
        for (index, entry) in edges {
            for link in entry.links() {
                diagram.join([link.from.as_deref(), link.to.as_deref()], index, heading(entry));
            }
            if entry.links().is_empty() {
                diagram.add(Card { class: "edges", entry: Some(index), lines: vec![heading(entry)] });
            }
        }
        diagram
    }

    fn add(&mut self, card: Card) -> Option<usize> {
        let index = Some(self.boxes.len()).filter(|index| *index < MAX_BOXES);
        self.boxes.extend(index.map(|_| card));
        self.is_partial |= index.is_none();
        index
    }

    /// The box of a label, which is `card` unless it has one already.
    fn named_box(&mut self, label: Option<&'a str>, card: Card) -> Option<usize> {
        let index = self.named.get(&label).copied().or_else(|| self.add(card))?;
        self.named.insert(label, index);
        Some(index)
    }

    fn join(&mut self, labels: [Option<&'a str>; 2], entry: usize, line: (String, String)) {
        let ends = labels.map(|label| {
            let lines = vec![(label.unwrap_or("missing vertex").to_owned(), String::new())];
            self.named_box(label, Card { class: "absent", entry: None, lines })
        });
        let [Some(from), Some(to)] = ends else { return };
        if let Some(Arrow { caption, .. }) = self.arrows.iter_mut().find(|arrow| arrow.ends == [from, to]) {
            if !caption.lines.contains(&line) {
                caption.lines.push(line);
            }
        } else if self.arrows.len() < MAX_ARROWS {
            let caption = Card { class: "edges", entry: Some(entry), lines: vec![line] };
            self.arrows.push(Arrow { ends: [from, to], caption });
        } else {
            self.is_partial = true;
        }
    }
}

fn heading(entry: &Entry) -> (String, String) {
    let mark = if entry.links().len() > 1 { "*" } else { "" };
    (entry.table.name.clone(), entry.rows.map(|rows| format!("{}{mark}", HumanCount(rows))).unwrap_or_default())
}

impl Card {
    /// The lines as they are drawn.
    fn shown(&self) -> Vec<(String, String)> {
        let kept = if self.lines.len() > MAX_LINES { MAX_LINES - 1 } else { self.lines.len() };
        let rest = (kept < self.lines.len()).then(|| (String::new(), format!("and {} more", self.lines.len() - kept)));
        self.lines[..kept].iter().map(|(left, right)| (clip(left), clip(right))).chain(rest).collect()
    }

    fn size(&self) -> Point {
        let lines = self.shown();
        let widths = lines.iter().map(|(left, right)| left.width() + right.width() + usize::from(!right.is_empty()));
        let columns = widths.max().unwrap_or(0);
        Point::new(columns as f64 * CHARACTER.x + 22.0, lines.len() as f64 * CHARACTER.y + 2.0 * self.padding())
    }

    fn padding(&self) -> f64 {
        if self.class == "edges" { 3.0 } else { 7.0 }
    }

    fn draw(&self, centre: Point, entries: &[Entry]) -> Markup {
        let size = self.size();
        let corner = centre - size * 0.5;
        html! {
            a class=(self.class) href=[self.entry.map(|index| format!("#label{index}"))]
                transform={ "translate(" (at(corner)) ")" }
            {
                @if let Some(index) = self.entry { title { (text(&entries[index].table.name)) } }
                rect width=(tenths(size.x)) height=(size.y) rx=(if self.class == "edges" { 11 } else { 5 }) {}
                @for (index, (left, right)) in self.shown().iter().enumerate() {
                    @let y = self.padding() + 12.0 + index as f64 * CHARACTER.y;
                    text.first[index == 0] x="9" y=(y) { (left) }
                    text.dim x=(tenths(size.x - 9.0)) y=(y) text-anchor="end" { (right) }
                }
            }
        }
    }
}

fn clip(name: &str) -> String {
    let name = text(name);
    let mut width = 0;
    let end = name.char_indices().find(|(_, character)| {
        width += character.width().unwrap_or(0);
        width >= MAX_COLUMNS
    });
    match end {
        Some((end, _)) if name.width() > MAX_COLUMNS => format!("{}…", &name[..end]),
        _ => name,
    }
}

/// A curve through `middle` from the border of one box to that of another, each a centre and a size, and its tip.
fn line([from, to]: [(Point, Point); 2], middle: Point, is_loop: bool) -> Markup {
    let heading = if is_loop { (middle - from.0).across() } else { to.0 - from.0 }.unit();
    let reach = |(centre, _): (Point, Point)| match (middle - centre).length() {
        distance if is_loop => (0.3 * distance).clamp(16.0, 44.0),
        distance => 0.4 * distance,
    };
    let (before, after) = (middle - heading * reach(from), middle + heading * reach(to));
    let (start, end) = (border(from, before), border(to, after));
    let aim = if (after - to.0).length() > (end - to.0).length() + 4.0 { end - after } else { to.0 - end }.unit();
    let (base, side) = (end - aim * 9.0, aim.across() * 3.5);
    html! {
        path d={ "M" (at(start)) "Q" (at(before)) " " (at(middle)) "Q" (at(after)) " " (at(base)) } {}
        path.tip d={ "M" (at(end)) "L" (at(base + side)) "L" (at(base - side)) "z" } {}
    }
}

/// Where the way from the centre of a box towards a point leaves the box.
fn border((centre, size): (Point, Point), towards: Point) -> Point {
    let way = (towards - centre).unit();
    centre + way * (0.5 / (way.x.abs() / size.x).max(way.y.abs() / size.y).max(1e-9))
}

fn at(point: Point) -> String {
    format!("{},{}", tenths(point.x), tenths(point.y))
}
