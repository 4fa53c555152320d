//! The type of a column, from all of its values.
//!
//! A [`Guess`] is the set of readings that fit every value so far. Guesses of different stretches
//! merge in any grouping to the same result, so inference runs in parallel.

use graphferry_connector::Remark;
use graphferry_model::{Type, parse};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::block::Cell;
use super::options::Settings;
use super::spelling::{DateFormat, Spelling, UNCLEAR_MARK};

/// A set of readings.
type Readings = u16;

const BOOL: Readings = 1;
const LONG: Readings = 1 << 1;
const DOUBLE: Readings = 1 << 2;
const LONG_POINT: Readings = 1 << 3;
const DOUBLE_POINT: Readings = 1 << 4;
const LONG_COMMA: Readings = 1 << 5;
const DOUBLE_COMMA: Readings = 1 << 6;
const ISO: Readings = 1 << 7;
const NAMED: Readings = 1 << 8;
const DAY_FIRST: Readings = 1 << 9;
const MONTH_FIRST: Readings = 1 << 10;
const PATTERN: Readings = 1 << 11;

const POINT: Readings = LONG_POINT | DOUBLE_POINT;
const COMMA: Readings = LONG_COMMA | DOUBLE_COMMA;
const LONGS: Readings = LONG | LONG_POINT | LONG_COMMA;
const NUMBERS: Readings = LONG | DOUBLE | POINT | COMMA;
const DATES: Readings = ISO | NAMED | DAY_FIRST | MONTH_FIRST;

/// What some value was.
type Seen = u16;

const VALUE: Seen = 1;
/// A value that fitted a reading, other than `NaN` or an infinity.
const TYPED: Seen = 1 << 1;
const DAY: Seen = 1 << 2;
const LOCAL_TIME: Seen = 1 << 3;
const ZONED_TIME: Seen = 1 << 4;
/// A value in a file with semicolons, where a point may well mark thousands.
const EUROPEAN: Seen = 1 << 5;
const DELIMITED: Seen = 1 << 6;
const JSON_STRING: Seen = 1 << 7;
const JSON_NUMBER: Seen = 1 << 8;
const JSON_BOOL: Seen = 1 << 9;
const JSON_ARRAY: Seen = 1 << 10;
const JSON_OBJECT: Seen = 1 << 11;
const JSON: Seen = JSON_STRING | JSON_NUMBER | JSON_BOOL | JSON_ARRAY | JSON_OBJECT;

/// What a column's values can be.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Guess {
    readings: Readings,
    /// For a declared type, its readings. A value that fits none is a bad row, and says nothing.
    declared: Readings,
    /// The declared type holds whole numbers.
    whole: bool,
    /// JSON values of several kinds are text, and not JSON.
    mixes_as_text: bool,
    seen: Seen,
    /// The last value that ruled out every reading, or else the first that needs a local spelling.
    telling: Option<String>,
    /// The items of JSON arrays.
    items: Option<Box<Guess>>,
}

/// How to read a column.
#[derive(Debug, Clone)]
pub struct Verdict {
    pub ty: Type,
    pub spelling: Spelling,
    /// What the user may not expect.
    pub remark: Option<Remark>,
}

impl Guess {
    /// For a column of any type.
    pub fn open(settings: &Settings) -> Self {
        let numbers = match settings.decimal {
            Some(b',') => LONG | COMMA,
            Some(_) => LONG | DOUBLE | POINT,
            None => NUMBERS,
        };
        let dates = match settings.date_format {
            Some(DateFormat::DayFirst) => ISO | NAMED | DAY_FIRST,
            Some(DateFormat::MonthFirst) => ISO | NAMED | MONTH_FIRST,
            Some(DateFormat::Pattern(_) | DateFormat::Java(..)) => ISO | PATTERN,
            None => DATES,
        };
        Self { readings: BOOL | numbers | dates, ..Self::default() }
    }

    /// For ids, which are whole numbers or text.
    pub fn id() -> Self {
        Self { readings: LONG, ..Self::default() }
    }

    /// For JSON as Spark reads it, in which a string is never a date.
    pub fn as_spark() -> Self {
        Self { readings: BOOL | LONG | DOUBLE, mixes_as_text: true, ..Self::default() }
    }

    /// For a declared type, of which only the spelling is open.
    pub fn declared(ty: &Type, settings: &Settings) -> Self {
        let family = match ty {
            Type::List(item) | Type::Set(item) => return Self::declared(item, settings),
            _ if ty.is_integer() => NUMBERS,
            Type::Float32 | Type::Float64 | Type::Decimal(..) => NUMBERS,
            Type::Date | Type::DateTime | Type::Timestamp => DATES | PATTERN,
            _ => 0,
        };
        let readings = Self::open(settings).readings & family;
        Self { readings, declared: readings, whole: ty.is_integer(), ..Self::default() }
    }

    pub fn has_values(&self) -> bool {
        self.seen & VALUE != 0
    }

    /// Whether some value was a JSON string.
    pub fn has_strings(&self) -> bool {
        self.seen & JSON_STRING != 0
    }

    /// Whether every value so far is a plain whole number.
    pub fn is_long(&self) -> bool {
        self.readings & LONG != 0
    }

    /// Takes in values of delimited text. `european` says that semicolons delimit them.
    #[inline]
    pub fn observe<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>, european: bool, settings: &Settings) {
        if self.readings == 0 && self.has_values() {
            return;
        }
        let mut texts = texts.filter(|text| !text.is_empty());
        let (format, mut plain) = (settings.date_format.as_ref(), String::new());
        let (mut readings, mut seen) = (self.readings, self.seen);
        while let Some(text) = texts.next() {
            let (fitting, shows) = fit(text, readings, format, &mut plain);
            seen |= VALUE | DELIMITED | shows | if european { EUROPEAN } else { 0 };
            if fitting == readings && fitting != 0 {
                continue;
            }
            if self.declared != 0 && fit(text, self.declared, format, &mut plain).0 == 0 {
                continue;
            }
            if fitting == 0 || (self.telling.is_none() && fitting & (BOOL | LONG | ISO) == 0) {
                self.telling = Some(String::from_utf8_lossy(text).chars().take(40).collect());
            }
            if fitting == 0 {
                // A column of numbers that starts with `n/a` deserves the same remark as one that ends so.
                let mut next = texts.take(4).peekable();
                if next.peek().is_some() && next.all(|text| fit(text, readings, format, &mut plain).0 != 0) {
                    seen |= TYPED;
                }
                readings = 0;
                break;
            }
            readings = fitting;
        }
        (self.readings, self.seen) = (readings, seen);
    }

    /// Takes in a JSON value. Its syntax says what it is, but for dates.
    #[inline]
    pub fn observe_json(&mut self, cell: Cell, settings: &Settings) {
        let (kind, possible) = match cell.text.first() {
            _ if cell.quoted && settings.date_format.is_some() => (JSON_STRING, DATES | PATTERN),
            _ if cell.quoted => (JSON_STRING, ISO),
            Some(b'{') => (JSON_OBJECT, 0),
            Some(b'[') => (JSON_ARRAY, 0),
            Some(b't' | b'f') => (JSON_BOOL, BOOL),
            _ => (JSON_NUMBER, LONG | DOUBLE),
        };
        let (fitting, shows) =
            fit(cell.text, self.readings & possible, settings.date_format.as_ref(), &mut String::new());
        (self.readings, self.seen) = (fitting, self.seen | VALUE | kind | shows);
        if kind == JSON_ARRAY && self.seen & JSON == JSON_ARRAY {
            let items =
                self.items.get_or_insert_with(|| Box::new(Self { readings: BOOL | LONG | DOUBLE, ..Self::default() }));
            if items.seen & (JSON_ARRAY | JSON_OBJECT) != 0 {
                return;
            }
            for item in serde_json::from_slice::<Vec<&RawValue>>(cell.text).unwrap_or_default() {
                match item.get().as_bytes() {
                    b"null" => {}
                    [b'[', ..] => items.seen |= VALUE | JSON_ARRAY,
                    text => items.observe_json(Cell { text, quoted: text.starts_with(b"\"") }, settings),
                }
            }
        }
    }

    pub fn merge(&mut self, later: &Self) {
        if self.telling.is_none() || (self.readings != 0 && later.readings == 0) {
            self.telling.clone_from(&later.telling);
        }
        self.readings &= later.readings;
        self.seen |= later.seen;
        match (&mut self.items, &later.items) {
            (Some(items), Some(later)) => items.merge(later),
            (items @ None, later) => items.clone_from(later),
            _ => {}
        }
    }

    /// The readings that this column shows its table not to use.
    pub fn rules_out(&self) -> Readings {
        let sides =
            [(DOUBLE | POINT, COMMA), (COMMA, DOUBLE | POINT), (DAY_FIRST, MONTH_FIRST), (MONTH_FIRST, DAY_FIRST)];
        let decided =
            |(own, other): &&(Readings, Readings)| self.readings & own != 0 && self.readings & (other | LONG) == 0;
        sides.iter().find(decided).filter(|_| self.seen & DELIMITED != 0).map_or(0, |(_, other)| *other)
    }

    /// How to read the column. `ruled_out` by the table's other columns settles what is ambiguous.
    pub fn verdict(&self, ruled_out: Readings) -> Verdict {
        let verdict = |ty, spelling| Verdict { ty, spelling, remark: None };
        let text =
            |why: Option<String>| Verdict { remark: why.map(Remark::Type), ..verdict(Type::Text, Spelling::Plain) };
        let value = self.telling.as_deref().unwrap_or_default().escape_debug();
        match self.seen & JSON {
            _ if self.seen & DELIMITED != 0 => {}
            JSON_ARRAY => return verdict(self.list_type(), Spelling::Plain),
            0 | JSON_STRING | JSON_NUMBER | JSON_BOOL => {}
            _ if self.mixes_as_text => return text(None),
            kinds => {
                let why = (kinds != JSON_OBJECT).then(|| "is json because its values are of several kinds".to_owned());
                return Verdict { remark: why.map(Remark::Type), ..verdict(Type::Json, Spelling::Plain) };
            }
        }
        if self.seen & TYPED == 0 {
            return text(None);
        }
        let has = |readings: Readings, wanted: Readings| readings & wanted != 0;
        let doubt = |readings: Readings| {
            // Elsewhere, `1.234` is a fraction, unless it must be whole: then `1,234` is the clear one.
            let points = has(readings, POINT) && (self.seen & EUROPEAN != 0 || has(readings, DOUBLE) == self.whole);
            if has(readings, PATTERN | LONG | NAMED | ISO) {
                None
            } else if points && has(readings, COMMA) {
                Some(UNCLEAR_MARK)
            } else if has(readings, DAY_FIRST) && has(readings, MONTH_FIRST) {
                Some("could start with the day or the month; set the option `date_format` to `dmy` or `mdy`")
            } else {
                None
            }
        };
        let readings = match (doubt(self.readings), self.readings & !ruled_out) {
            (None, _) => self.readings,
            (Some(_), left) if left != 0 && doubt(left).is_none() => left,
            (Some(doubt), _) => {
                let spelling = if self.declared & NUMBERS != 0 { Spelling::Unclear } else { Spelling::Plain };
                let remark = Some(Remark::Spelling(format!("is ambiguous: `{value}` {doubt}")));
                return Verdict { ty: Type::Text, spelling, remark };
            }
        };
        let moment = match self.seen & (DAY | LOCAL_TIME | ZONED_TIME) {
            DAY => Type::Date,
            seen if seen & ZONED_TIME == 0 => Type::DateTime,
            seen if seen == ZONED_TIME || self.declared != 0 => Type::Timestamp,
            _ => Type::Text,
        };
        let choices = [
            (PATTERN, moment.clone(), Spelling::Pattern, None),
            (BOOL, Type::Bool, Spelling::Plain, None),
            (LONG, Type::Int64, Spelling::Plain, None),
            (DOUBLE, Type::Float64, Spelling::Plain, None),
            (LONG_POINT, Type::Int64, Spelling::Point, Some("thousands marks")),
            (DOUBLE_POINT, Type::Float64, Spelling::Point, Some("thousands marks")),
            (LONG_COMMA, Type::Int64, Spelling::Comma, Some("thousands marks")),
            (DOUBLE_COMMA, Type::Float64, Spelling::Comma, Some("a decimal comma")),
            (ISO, moment.clone(), Spelling::Plain, None),
            (NAMED, moment.clone(), Spelling::Named, None),
            (DAY_FIRST, moment.clone(), Spelling::DayFirst, Some("the day first")),
            (MONTH_FIRST, moment, Spelling::MonthFirst, Some("the month first")),
        ];
        match choices.into_iter().find(|(reading, ..)| has(readings, *reading)) {
            None => text(
                self.telling.as_ref().filter(|_| self.declared == 0).map(|_| format!("is text because of `{value}`")),
            ),
            Some((_, Type::Text, ..)) => text(Some("is text because only some of its times have a zone".to_owned())),
            Some((DOUBLE, ty, ..)) if has(readings, LONG_COMMA) => Verdict {
                remark: Some(Remark::Spelling(format!(
                    "is read with a decimal point; if `{value}` means thousands, set `decimal` to `,`"
                ))),
                ..verdict(ty, Spelling::Plain)
            },
            Some((_, ty, spelling, how)) => {
                Verdict { ty, spelling, remark: how.map(|how| Remark::Spelling(format!("is read with {how}"))) }
            }
        }
    }

    fn list_type(&self) -> Type {
        let Some(items) = &self.items else { return Type::Json };
        match (items.seen & JSON, items.verdict(0).ty) {
            (0 | JSON_STRING, _) => Type::List(Box::new(Type::Text)),
            (JSON_NUMBER | JSON_BOOL, item) if item != Type::Text => Type::List(Box::new(item)),
            _ => Type::Json,
        }
    }
}

/// Whether a value is a number or a date in some spelling, and so unlikely as a column's name.
pub fn is_typed(text: &[u8]) -> bool {
    fit(text, BOOL | NUMBERS | DATES, None, &mut String::new()).1 & TYPED != 0
}

/// Those of `readings` that fit a value, and what it shows.
#[inline(always)]
fn fit(text: &[u8], readings: Readings, format: Option<&DateFormat>, plain: &mut String) -> (Readings, Seen) {
    // Once a column has settled, one check decides.
    let (settled, seen) = if readings & !NUMBERS == 0 && readings != 0 {
        match plain_number(text) {
            whole if whole == LONG | DOUBLE => (readings, TYPED),
            LONG => (readings & LONGS, TYPED),
            DOUBLE if readings & COMMA == 0 => (readings & !LONGS, TYPED),
            _ => (0, 0),
        }
    } else if readings & !DATES == 0 && readings != 0 {
        moment(text).map_or((0, 0), |seen| (readings, seen))
    } else {
        (0, 0)
    };
    if settled != 0 || readings == 0 { (settled, seen) } else { fit_each(text, readings, format, plain) }
}

fn fit_each(text: &[u8], readings: Readings, format: Option<&DateFormat>, plain: &mut String) -> (Readings, Seen) {
    if readings & BOOL != 0 && parse::boolean(text).is_some() {
        return (BOOL, TYPED);
    }
    let special = [&b"NaN"[..], b"nan", b"inf", b"Inf", b"Infinity"].contains(&text.strip_prefix(b"-").unwrap_or(text));
    if special {
        return (readings & NUMBERS & !LONGS, 0);
    }
    let (mut fitting, mut seen) = (plain_number(text), 0);
    if fitting & DOUBLE != 0 {
        fitting |= DOUBLE_POINT;
    }
    // `192.168.100.200` is no number, though it could be.
    let is_address =
        text.len() <= 15 && !text.contains(&b',') && text.iter().filter(|byte| **byte == b'.').count() == 3;
    for (spelling, long, double) in
        [(Spelling::Point, LONG_POINT, DOUBLE_POINT), (Spelling::Comma, LONG_COMMA, DOUBLE_COMMA)]
    {
        let wanted = readings & (long | double) != 0 && !(is_address && readings & DOUBLE != 0);
        if wanted && spelling.respell(text, None, plain).is_some() {
            let found = plain_number(plain.as_bytes());
            fitting |= if found & LONG != 0 { long } else { 0 } | if found & DOUBLE != 0 { double } else { 0 };
        }
    }
    if let Some(shows) = moment(text).filter(|_| readings & DATES != 0) {
        (fitting, seen) = (fitting | DATES, shows);
    }
    let spellings = [
        (NAMED, Spelling::Named),
        (DAY_FIRST, Spelling::DayFirst),
        (MONTH_FIRST, Spelling::MonthFirst),
        (PATTERN, Spelling::Pattern),
    ];
    for (reading, spelling) in spellings {
        if readings & reading != 0
            && spelling.respell(text, format, plain).is_some()
            && let Some(shows) = moment(plain.as_bytes())
        {
            (fitting, seen) = (fitting | reading, seen | shows);
        }
    }
    if fitting & readings == 0 { (0, 0) } else { (fitting & readings, seen | TYPED) }
}

#[inline(always)]
fn moment(text: &[u8]) -> Option<Seen> {
    const LONGEST_DATE: usize = "2024-01-31".len();
    let zoned = parse::moment(text).filter(|_| text[0].is_ascii_digit())?.zoned;
    let kind = if zoned { ZONED_TIME } else { LOCAL_TIME };
    Some(TYPED | if text.len() <= LONGEST_DATE { DAY } else { kind })
}

/// Whether `LONG` and `DOUBLE` hold a number without changing it.
#[inline(always)]
fn plain_number(text: &[u8]) -> Readings {
    /// A double keeps any number of this many digits.
    const SAFE_DIGITS: usize = 15;
    let count_digits = |text: &[u8]| text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len());
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if let [b'1'..=b'9', rest @ ..] = unsigned
        && rest.len() >= SAFE_DIGITS
        && let Some(value) = parse::integer(text)
    {
        return if value.unsigned_abs() <= 1 << 53 { LONG | DOUBLE } else { LONG };
    }
    let whole = count_digits(unsigned);
    if (whole == 0 && !unsigned.starts_with(b".")) || (whole > 1 && unsigned[0] == b'0') {
        return 0;
    }
    match &unsigned[whole..] {
        [] if text == b"-0" => DOUBLE,
        [] if whole <= SAFE_DIGITS => LONG | DOUBLE,
        [] | [b'.'] => 0,
        [b'.', fraction @ ..] if whole + fraction.len() <= SAFE_DIGITS && count_digits(fraction) == fraction.len() => {
            DOUBLE
        }
        [b'.' | b'e' | b'E', ..] if survives_double(text) => DOUBLE,
        _ => 0,
    }
}

/// Whether the nearest double prints with the same digits.
fn survives_double(text: &[u8]) -> bool {
    fn digits(number: &[u8]) -> impl Iterator<Item = &u8> {
        let mantissa = number.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or_default();
        let end = mantissa.iter().rposition(|byte| matches!(byte, b'1'..=b'9')).map_or(0, |last| last + 1);
        mantissa[..end].iter().filter(|byte| byte.is_ascii_digit()).skip_while(|byte| **byte == b'0')
    }
    parse::double(text).is_some_and(|value| digits(text).eq(digits(ryu::Buffer::new().format(value).as_bytes())))
}
