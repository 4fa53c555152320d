//! The elements of a page. Ids and values stay the JSON that they are, borrowed from the reply.
//!
//! Pages are cut up by hand, since serde takes as long for that as all the rest of an export.

use std::borrow::Cow;

use graphferry_model::{Error, Result};
use serde::de::IgnoredAny;

use super::values::unquoted;

#[derive(Default)]
pub struct Element<'a> {
    pub id: Json<'a>,
    pub label: Cow<'a, str>,
    pub from: Json<'a>,
    pub from_label: Cow<'a, str>,
    pub to: Json<'a>,
    pub to_label: Cow<'a, str>,
    pub properties: Vec<(Cow<'a, str>, Json<'a>)>,
}

#[derive(Default)]
pub struct Json<'a>(pub Cow<'a, str>);

impl Element<'_> {
    /// The JSON of a property.
    #[inline]
    pub fn get(&self, property: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| is_same(name, property)).map(|(_, json)| &*json.0)
    }
}

/// Names are short, so this is quicker than the call that `==` makes.
#[inline(always)]
pub fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

/// Gives the elements of a page to `take`, so few at a time that they stay in the processor's cache.
pub fn parse<'a>(body: &'a [u8], mut take: impl FnMut(&mut Vec<Element<'a>>) -> Result<()>) -> Result<()> {
    const TILE: usize = 768;
    let garbled = |at| Error::transient(format!("cannot read HugeGraph's reply at byte {at}"));
    let text = simdutf8::compat::from_utf8(body).map_err(|cause| garbled(cause.valid_up_to()))?;
    let (mut page, mut elements, mut taken) = (Page { text, at: 0 }, None, Ok(()));
    let whole = page.fields(|page, name| match &*name {
        "vertices" | "edges" => {
            let (elements, mut spare) = (elements.insert(Vec::with_capacity(TILE)), Vec::<Vec<_>>::new());
            page.items(*b"[]", |page| {
                if elements.len() == TILE {
                    taken = take(elements);
                    spare.extend(elements.drain(..).map(|element| element.properties));
                }
                taken.as_ref().ok()?;
                let mut properties = spare.pop().unwrap_or_default();
                properties.clear();
                page.element(elements.push_mut(Element { properties, ..Element::default() }))
            })
        }
        _ => page.value().map(drop),
    });
    taken?;
    take(&mut whole.and(elements).ok_or_else(|| garbled(page.at))?)
}

struct Page<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Page<'a> {
    fn element(&mut self, element: &mut Element<'a>) -> Option<()> {
        let start = self.at;
        self.usual_element(element).or_else(|| {
            (self.at, *element) = (start, Element::default());
            self.any_element(element)
        })
    }

    /// One whose fields come as the server writes them, so that their names need not be read.
    #[inline(always)]
    fn usual_element(&mut self, element: &mut Element<'a>) -> Option<()> {
        element.id.0 = self.after(br#"{"id":"#)?.value()?.into();
        element.label = self.after(br#","label":"#)?.text()?;
        if self.after(br#","type":"vertex""#).is_none() {
            element.from.0 = self.after(br#","type":"edge","outV":"#)?.value()?.into();
            element.from_label = self.after(br#","outVLabel":"#)?.text()?;
            element.to.0 = self.after(br#","inV":"#)?.value()?.into();
            element.to_label = self.after(br#","inVLabel":"#)?.text()?;
        }
        self.after(br#","properties":"#)?.properties(element)?;
        self.pass(b'}')
    }

    #[inline(always)]
    fn after<const N: usize>(&mut self, expected: &[u8; N]) -> Option<&mut Self> {
        (self.text.as_bytes().get(self.at..)?.first_chunk()? == expected).then(|| self.at += N).map(|()| self)
    }

    #[inline(always)]
    fn properties(&mut self, element: &mut Element<'a>) -> Option<()> {
        self.fields(|page, name| {
            element.properties.push((name, Json(page.value()?.into())));
            Some(())
        })
    }

    #[cold]
    fn any_element(&mut self, element: &mut Element<'a>) -> Option<()> {
        self.fields(|page, name| {
            match &*name {
                "id" => element.id.0 = page.value()?.into(),
                "outV" => element.from.0 = page.value()?.into(),
                "inV" => element.to.0 = page.value()?.into(),
                "label" => element.label = page.text()?,
                "outVLabel" => element.from_label = page.text()?,
                "inVLabel" => element.to_label = page.text()?,
                "properties" => page.properties(element)?,
                _ => drop(page.value()?),
            }
            Some(())
        })?;
        (!element.id.0.is_empty() && !element.label.is_empty()).then_some(())
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                ..=b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn pass(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn items(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.pass(open)?;
        if self.peek()? != close {
            while item(self).map(|()| self.pass(b','))?.is_some() {}
        }
        self.pass(close)
    }

    #[inline(always)]
    fn fields(&mut self, mut field: impl FnMut(&mut Self, Cow<'a, str>) -> Option<()>) -> Option<()> {
        self.items(*b"{}", |page| {
            let name = page.text()?;
            page.pass(b':')?;
            field(page, name)
        })
    }

    /// The text of a string.
    #[inline(always)]
    fn text(&mut self) -> Option<Cow<'a, str>> {
        let start = self.peek().filter(|first| *first == b'"').map(|_| self.at)?;
        match self.plain_string() {
            Some(()) => self.text.get(start + 1..self.at - 1).map(Cow::Borrowed),
            None => self.any_value().map(unquoted),
        }
    }

    /// The JSON of a value.
    #[inline(always)]
    fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' if self.plain_string().is_some() => {}
            b'-' | b'0'..=b'9' if self.number().is_some() => {}
            _ => return self.any_value(),
        }
        self.text.get(start..self.at)
    }

    /// Passes a string if it has no escapes.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<()> {
        let end = self.find(|word| equal(word, b'"') | equal(word, b'\\'))?;
        (self.text.as_bytes()[end] == b'"').then(|| self.at = end + 1)
    }

    /// Passes a number if a `,` or `}` follows at once.
    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let end = self.find(|word| below(word, b'-') | equal(word, b'}') | equal(word, b']'))?;
        matches!(self.text.as_bytes()[end], b',' | b'}').then(|| self.at = end)
    }

    /// The place of the first byte after this one that `marks` marks, eight bytes at a time.
    #[inline(always)]
    fn find(&self, marks: impl Fn(u64) -> u64) -> Option<usize> {
        let mut end = self.at + 1;
        loop {
            let found = marks(u64::from_le_bytes(*self.text.as_bytes().get(end..)?.first_chunk()?));
            end += found.trailing_zeros() as usize / 8;
            if found != 0 {
                return Some(end);
            }
        }
    }

    fn any_value(&mut self) -> Option<&'a str> {
        let rest = self.text.get(self.at..)?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        self.at += values.byte_offset();
        rest.get(..values.byte_offset())
    }
}

const ONES: u64 = u64::MAX / 255;

/// Sets the top bit of the first byte of a word that is less than `byte`, and of none before it.
#[inline(always)]
fn below(word: u64, byte: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(byte)) & !word & (ONES << 7)
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"{"edges":[{"id":"S1>2>>S\"é\\","label":"a\u0026b","type":"edge","outV":-7,"outVLabel":"x",
        "inV": "12345678" , "inVLabel":"é","properties":{"k\"":[1,{"a":"]}"}],"t":true,"n":1.5E-3,"e":""}},
        {"id":1,"label":"v","properties":{}}],"page": "AB"}"#;

    fn parse(body: &[u8]) -> Result<Vec<Element<'_>>> {
        let mut all = Vec::new();
        let keep = |elements: &mut _| {
            all.append(elements);
            Ok(())
        };
        super::parse(body, keep).map(|()| all)
    }

    #[test]
    fn a_page_is_cut_into_its_values() {
        let elements = parse(PAGE.as_bytes()).unwrap();
        let [edge, bare] = elements.as_slice() else { panic!("two elements") };
        let fields = [&edge.id.0, &edge.label, &edge.from.0, &edge.from_label, &edge.to.0, &edge.to_label];
        assert_eq!(fields, [r#""S1>2>>S\"é\\""#, "a&b", "-7", "x", r#""12345678""#, "é"]);
        let values = ["k\"", "t", "n", "e"].map(|name| edge.get(name).unwrap());
        assert_eq!(values, [r#"[1,{"a":"]}"}]"#, "true", "1.5E-3", r#""""#]);
        assert_eq!((&*bare.id.0, &*bare.label, bare.properties.len()), ("1", "v", 0));
    }

    #[test]
    fn white_space_changes_nothing() {
        let edge = r#"{"id":"e","label":"l","type":"edge","outV":1,"outVLabel":"a","inV":-123456789,"inVLabel":"b","#;
        let vertex = r#"{"id":7,"label":"v","type":"vertex","#;
        let properties = r#""properties":{"n":1.0E+10,"m":2}}"#;
        let page = format!(r#"{{"edges":[{edge}{properties},{vertex}{properties}]}}"#);
        let values = |page: &str| -> Vec<String> {
            let texts = |it: &Element| {
                let ends = [&it.id.0, &it.label, &it.from.0, &it.from_label, &it.to.0, &it.to_label];
                format!("{ends:?} {} {:?}", it.properties.len(), [it.get("n"), it.get("m")])
            };
            parse(page.as_bytes()).unwrap().iter().map(texts).collect()
        };
        assert_eq!(values(&page)[0], r#"["\"e\"", "l", "1", "a", "-123456789", "b"] 2 [Some("1.0E+10"), Some("2")]"#);
        for (at, _) in page.match_indices([',', '}']) {
            assert_eq!(values(&format!("{} {}", &page[..at], &page[at..])), values(&page));
        }
    }

    #[test]
    fn a_page_that_is_cut_short_or_is_none_is_an_error() {
        assert!((0..PAGE.len()).all(|length| parse(&PAGE.as_bytes()[..length]).is_err()));
        assert!(parse(b"{}").is_err() && parse(br#"{"edges":[{"label":"v"}]}"#).is_err());
        assert!(parse(br#"{"vertices":[]}"#).unwrap().is_empty());
    }

    #[test]
    fn a_damaged_page_is_an_error() {
        let usual = r#"{"vertices":[{"id":-7,"label":"v","type":"vertex","properties":{"n":1.0E+10,"s":"é\n"}}]}"#;
        graphferry_damage::survives(&[PAGE, usual], 10_000, |page| parse(page).is_ok());
    }
}
