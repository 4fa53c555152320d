//! The functions that DataX's jobs need.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use datafusion::common::{Result, ScalarValue, exec_err, internal_err, plan_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, create_udf,
};
use graphferry_model::Type;
use graphferry_model::cast::DataX;

pub fn functions() -> Vec<Arc<ScalarUDF>> {
    let three = || Signature::any(3, Volatility::Immutable);
    let sha1 = create_udf("sha1", vec![DataType::Utf8], DataType::Utf8, Volatility::Immutable, Arc::new(sha1));
    [ScalarUDF::from(Cast(three())), ScalarUDF::from(Ensure(three())), sha1].map(Arc::new).into()
}

/// In hexadecimal digits, as `md5` is.
fn sha1(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let hex = |text: &str| -> String {
        digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    };
    let texts = ColumnarValue::values_to_arrays(arguments)?;
    let digests: StringArray = texts[0].as_string::<i32>().iter().map(|text| text.map(hex)).collect();
    Ok((Arc::new(digests) as ArrayRef).into())
}

fn constant(argument: &ColumnarValue) -> Option<&ScalarValue> {
    if let ColumnarValue::Scalar(scalar) = argument { Some(scalar) } else { None }
}

fn text(scalar: Option<&ScalarValue>) -> Result<&str> {
    scalar.and_then(|scalar| scalar.try_as_str()?).ok_or_else(|| plan_datafusion_err!("expected text in quotes"))
}

/// `datax_cast(value, type, zone)`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Cast(Signature);

fn rules(ty: Option<&ScalarValue>, zone: Option<&ScalarValue>) -> Result<(Type, DataX)> {
    let ty = text(ty)?.parse().map_err(|cause| plan_datafusion_err!("{cause}"))?;
    Ok((ty, DataX::in_zone(text(zone)?).map_err(|error| plan_datafusion_err!("{}", error.message))?))
}

impl ScalarUDFImpl for Cast {
    fn name(&self) -> &str {
        "datax_cast"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type is an argument")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let (ty, _) = rules(call.scalar_arguments[1], call.scalar_arguments[2])?;
        Ok(Arc::new(Field::new(self.name(), ty.arrow(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (to, datax) = rules(constant(&call.args[1]), constant(&call.args[2]))?;
        let values = call.args[0].to_array(call.number_rows)?;
        let converted = datax.convert(&values, &Type::of(values.data_type()), &to);
        converted.errors.first().map_or(Ok(converted.array.into()), |error| exec_err!("{}", error.reason))
    }
}

/// `ensure(value, condition, reason)` is the value, or an error where the condition is false.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Ensure(Signature);

impl ScalarUDFImpl for Ensure {
    fn name(&self) -> &str {
        "ensure"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let is_right = arguments[1] == DataType::Boolean;
        is_right.then(|| arguments[0].clone()).ok_or_else(|| plan_datafusion_err!("`ensure` needs a condition"))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match call.args[1].to_array(call.number_rows)?.as_boolean().false_count() {
            0 => Ok(call.args[0].clone()),
            _ => exec_err!("{}", text(constant(&call.args[2]))?),
        }
    }
}
