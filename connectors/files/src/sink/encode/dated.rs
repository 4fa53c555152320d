//! Dates and times in the user's patterns, as text for another encoder.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use graphferry_connector::Options;
use graphferry_dates::{Pattern, Zone};
use graphferry_model::{Column, Error, Result, Type};

use super::{Encoder, Piece, Placed};
use crate::format::Format;

/// The options that say how to write dates and times.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dates {
    date: Option<Pattern>,
    time: Option<Pattern>,
    datetime: Option<Pattern>,
    zone: Option<Zone>,
}

impl Dates {
    pub fn new(format: Format, options: &mut Options) -> Result<Self> {
        let dates = Self {
            date: options.take("date_format")?,
            time: options.take("time_format")?,
            datetime: options.take("datetime_format")?,
            zone: options.take("time_zone")?,
        };
        if matches!(format, Format::Parquet | Format::Orc) && dates != Self::default() {
            return Err(Error::usage("Parquet and ORC store dates as such, and take no pattern or time zone"));
        }
        Ok(dates)
    }

    /// The encoder that `plain` makes for these columns once their dates are text.
    pub fn encoder(
        &self,
        columns: &[Column],
        plain: impl FnOnce(&[Column]) -> Result<Box<dyn Encoder>>,
    ) -> Result<Box<dyn Encoder>> {
        let pattern = |column: &Column| match column.ty {
            Type::Date => self.date.clone(),
            Type::Time => self.time.clone(),
            Type::Timestamp if self.datetime.is_none() => self.zone.and("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX".parse().ok()),
            Type::DateTime | Type::Timestamp => self.datetime.clone(),
            _ => None,
        };
        let patterns: Vec<_> = columns.iter().map(pattern).collect();
        if patterns.iter().all(Option::is_none) {
            return plain(columns);
        }
        let mut columns = columns.to_vec();
        columns.iter_mut().zip(&patterns).filter(|pair| pair.1.is_some()).for_each(|pair| pair.0.ty = Type::Text);
        Ok(Box::new(Dated { inner: plain(&columns)?, patterns, zone: self.zone.unwrap_or_default() }))
    }
}

struct Dated {
    inner: Box<dyn Encoder>,
    patterns: Vec<Option<Pattern>>,
    zone: Zone,
}

impl Dated {
    fn written(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for ((field, values), pattern) in rows.schema_ref().fields().iter().zip(rows.columns()).zip(&self.patterns) {
            let texts = pattern.as_ref().map(|pattern| pattern.write_all(values, self.zone)).transpose()?;
            columns.push((field.name(), texts.map_or_else(|| values.clone(), |texts| Arc::new(texts) as ArrayRef)));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

impl Encoder for Dated {
    fn head(&self) -> &[u8] {
        self.inner.head()
    }

    fn joint(&self) -> &[u8] {
        self.inner.joint()
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        self.inner.encode(&rows.iter().map(|rows| self.written(rows)).collect::<Result<Vec<_>>>()?)
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        self.inner.tail(pieces)
    }
}
