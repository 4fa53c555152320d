//! Functions that take Java's patterns of dates, and time zones.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use chrono::{DateTime, NaiveDateTime, NaiveTime};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use graphferry_dates::{Moment, Pattern, Zone};
use graphferry_model::{Error, Type};

use crate::error::wrap;

pub fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let parsers = [Type::Date, Type::Time, Type::DateTime, Type::Timestamp]
        .into_iter()
        .flat_map(|ty| [(format!("parse_{ty}"), ty.clone()), (format!("try_parse_{ty}"), ty)]);
    let others = [("format_time", Type::Text), ("to_zone", Type::DateTime), ("from_zone", Type::Timestamp)];
    let all = parsers.chain(others.map(|(name, ty)| (name.to_owned(), ty)));
    all.map(|(name, ty)| Function { name, ty, signature: Signature::user_defined(Volatility::Immutable) })
        .map(|function| Arc::new(function.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    ty: Type,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let first = match (self.name(), given) {
            ("to_zone", [_, _]) => Type::Timestamp.arrow(),
            ("from_zone", [_, _]) => Type::DateTime.arrow(),
            ("format_time", [first, _] | [first, _, _]) if first.is_temporal() => first.clone(),
            ("format_time", [DataType::Utf8 | DataType::Null, _, ..]) if given.len() <= 3 => Type::DateTime.arrow(),
            (name, [_, _] | [_, _, _]) if name.contains("parse") => DataType::Utf8,
            (name, _) => return plan_err!("'{name}' has no such signature"),
        };
        Ok([vec![first], vec![DataType::Utf8; given.len() - 1]].concat())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.ty.arrow())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        // A wrong pattern or zone is a mistake in the job, and not in each row.
        for (index, constant) in call.scalar_arguments.iter().enumerate().skip(1) {
            match constant.and_then(|constant| constant.try_as_str()?) {
                Some(text) if index == 2 || self.name.ends_with("zone") => text.parse::<Zone>().map(drop),
                Some(text) => text.parse::<Pattern>().map(drop),
                None => Ok(()),
            }
            .map_err(wrap)?;
        }
        Ok(Arc::new(Field::new(self.name(), self.ty.arrow(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        if self.name.ends_with("zone") {
            let zone: Zone = self.constant(&call.args[1])?;
            let shift = |micros| {
                let clock = DateTime::from_timestamp_micros(micros).map(|clock| clock.naive_utc());
                let shifted = match self.ty {
                    Type::Timestamp => clock.and_then(|clock| zone.to_utc(clock)),
                    _ => clock.and_then(|clock| Some(Moment::at(clock, zone)?.local())),
                };
                shifted.map(micros_of).ok_or_else(|| exec_datafusion_err!("the year is too large"))
            };
            let micros = cast(&values, &DataType::Int64)?;
            return self.typed(micros.as_primitive::<Int64Type>().try_unary(shift)?);
        }
        let pattern: Pattern = self.constant(&call.args[1])?;
        let zone = call.args.get(2).map_or(Ok(Zone::default()), |zone| self.constant(zone))?;
        if self.ty == Type::Text {
            return Ok(ColumnarValue::Array(Arc::new(pattern.write_all(&values, zone).map_err(wrap)?)));
        }
        let parse = |text: &str| match self.parse(text, &pattern, zone) {
            None if !self.name.starts_with("try") => {
                Err(exec_datafusion_err!("`{text}` is not a date like `{pattern}`"))
            }
            parsed => Ok(parsed),
        };
        self.typed(values.as_string::<i32>().iter().map(|text| text.map_or(Ok(None), parse)).collect::<Result<_>>()?)
    }
}

impl Function {
    fn constant<T: std::str::FromStr<Err = Error>>(&self, argument: &ColumnarValue) -> Result<T> {
        match argument {
            ColumnarValue::Scalar(ScalarValue::Utf8(Some(text))) => text.parse().map_err(wrap),
            _ => plan_err!("the pattern and zone of `{}` must be constant text", self.name),
        }
    }

    /// Days for a date, and otherwise microseconds.
    fn parse(&self, text: &str, pattern: &Pattern, zone: Zone) -> Option<i64> {
        let moment = pattern.read(text.trim_ascii().as_bytes(), zone)?;
        match self.ty {
            Type::Date => Some((moment.local().date() - NaiveDateTime::default().date()).num_days()),
            Type::Time => (moment.local().time() - NaiveTime::MIN).num_microseconds(),
            Type::DateTime if moment.zone.is_none() => Some(micros_of(moment.local())),
            Type::DateTime => Some(micros_of(Moment::at(moment.utc(zone)?, zone)?.local())),
            _ => moment.utc(zone).map(micros_of),
        }
    }

    fn typed(&self, ticks: Int64Array) -> Result<ColumnarValue> {
        let ticks: ArrayRef = if self.ty == Type::Date { cast(&ticks, &DataType::Int32)? } else { Arc::new(ticks) };
        Ok(ColumnarValue::Array(cast(&ticks, &self.ty.arrow())?))
    }
}

fn micros_of(clock: NaiveDateTime) -> i64 {
    clock.and_utc().timestamp_micros()
}
