//! Functions that give what Java gives, for the jobs of tools that are written in it.

mod ciphers;
mod encoded;
mod json;
mod nested;
mod numbers;
mod pairs;
mod patterns;
mod text;
mod times;
mod vectors;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use graphferry_model::{Type, cast};

use Takes::{Any, Long, Moment, Number, Regex, Text, Vector};

/// What an argument must be.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Takes {
    Any,
    Text,
    Regex,
    Long,
    Number,
    Moment,
    Vector,
}

/// A name, the arguments, the type of the result for theirs, and the code.
type Definition = (&'static str, &'static [Takes], fn(&[DataType]) -> DataType, fn(&Call) -> Result<ArrayRef>);

const DEFINITIONS: &[Definition] = &[
    ("add_micros", &[Moment, Long], times::with_time, times::add_micros),
    ("add_months", &[Moment, Long, Long], |given| given[0].clone(), times::add_months),
    ("aes_decrypt", &[Text, Text], |_| DataType::Utf8, ciphers::aes_decrypt),
    ("aes_decrypt_with", &[Text, Text, Text], |_| DataType::Utf8, ciphers::aes_decrypt),
    ("aes_encrypt", &[Text, Text], |_| DataType::Utf8, ciphers::aes_encrypt),
    ("aes_encrypt_with", &[Text, Text, Text], |_| DataType::Utf8, ciphers::aes_encrypt),
    ("debezium_time", &[Any, Text], times::text_for_integers, times::spell_ticks),
    ("declared_json", &[Text, Text], |_| DataType::Utf8, json::declared),
    ("des_decrypt", &[Text, Text], |_| DataType::Utf8, ciphers::des_decrypt),
    ("des_encrypt", &[Text, Text], |_| DataType::Utf8, ciphers::des_encrypt),
    ("from_base64", &[Text, Text], |_| DataType::Utf8, encoded::from_base64),
    ("get_json_object", &[Text, Text], |_| DataType::Utf8, json::get),
    ("java_find", &[Text, Regex, Long, Long, Long], |_| DataType::Utf8, patterns::find),
    ("java_hex", &[Any], |_| DataType::Utf8, text::hex),
    ("java_index", &[Text, Text, Long], |_| DataType::Int32, text::index),
    ("java_listed", &[Any], |_| DataType::Utf8, nested::listed),
    ("java_matches", &[Text, Regex], |_| DataType::Boolean, patterns::matches),
    ("java_mod", &[Number, Number], |given| given[1].clone(), numbers::remainder),
    ("java_number", &[Number], numbers::promoted, numbers::promote),
    ("java_random", &[Long], |_| DataType::Float64, numbers::random),
    ("java_replace", &[Text, Regex, Text, Long], |_| DataType::Utf8, patterns::replace),
    ("java_round", &[Any, Long, Text], |given| given[0].clone(), numbers::round),
    ("java_split", &[Text, Regex, Long], |_| Type::List(Box::new(Type::Text)).arrow(), patterns::split),
    ("java_text", &[Any], |_| DataType::Utf8, |call| Ok(Arc::new(text::as_java_prints(&call.arguments[0])))),
    ("java_time", &[Any, Text], times::text_for_integers, times::spell_integers),
    ("java_unhex", &[Text], |_| DataType::Utf8, text::unhex),
    ("micros_between", &[Moment, Moment], |_| DataType::Int64, times::micros_between),
    ("months_between", &[Moment, Moment], |_| DataType::Int64, times::months_between),
    ("murmur64", &[Text], |_| DataType::Int64, text::murmur64),
    ("pair_firsts", &[Any, Any], |given| given[0].clone(), pairs::firsts),
    ("pair_seconds", &[Any, Any], |given| given[1].clone(), pairs::seconds),
    ("separated_json", &[Text, Text], |_| DataType::Utf8, nested::separated_json),
    ("separated_text", &[Any, Text, Text, Text], |_| DataType::Utf8, nested::separated_text),
    ("soundex", &[Text], |_| DataType::Utf8, text::soundex),
    ("to_base64", &[Any, Text], |_| DataType::Utf8, encoded::to_base64),
    ("vector_compare", &[Vector, Vector, Text], |_| DataType::Float64, vectors::compare),
    ("vector_norm", &[Vector], |_| DataType::Float64, vectors::norm),
    ("vector_normalize", &[Vector], |_| vectors::data_type(), vectors::normalize),
    ("vector_reduce", &[Vector, Long, Text], |_| vectors::data_type(), vectors::reduce),
];

pub fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let function = |index| Function { index, signature: Signature::user_defined(Volatility::Immutable) };
    (0..DEFINITIONS.len()).map(move |index| Arc::new(function(index).into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    index: usize,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        DEFINITIONS[self.index].0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let (name, takes, ..) = DEFINITIONS[self.index];
        let coerced = takes.iter().zip(given).map(|(takes, given)| match takes {
            Any => Some(Type::of(given).arrow()),
            Text | Regex => Some(DataType::Utf8),
            Long => Some(DataType::Int64),
            Number if given.is_numeric() => Some(given.clone()),
            Number => (given.is_null() || given.is_string()).then_some(DataType::Float64),
            Moment => times::in_micros(given),
            Vector => (given.is_null() || matches!(given, DataType::List(item) if item.data_type().is_numeric()))
                .then(vectors::data_type),
        });
        match coerced.collect::<Option<_>>().filter(|_| takes.len() == given.len()) {
            Some(types) => Ok(types),
            None => plan_err!("'{name}' has no such signature"),
        }
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(DEFINITIONS[self.index].2(given))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        // A wrong regular expression is a mistake in the job, and not in each row.
        for (takes, constant) in DEFINITIONS[self.index].1.iter().zip(call.scalar_arguments) {
            if let (Regex, Some(Some(pattern))) = (takes, constant.and_then(|constant| constant.try_as_str())) {
                patterns::compile(pattern)?;
            }
        }
        let given: Vec<DataType> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        Ok(Arc::new(Field::new(self.name(), self.return_type(&self.coerce_types(&given)?)?, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<_>>()?;
        let call = Call { arguments, result: call.return_type().clone() };
        DEFINITIONS[self.index].3(&call).map(ColumnarValue::Array)
    }
}

/// One batch of arguments.
struct Call {
    arguments: Vec<ArrayRef>,
    result: DataType,
}

impl Call {
    /// A value for each row that has all of its arguments.
    fn each<Values, Value>(&self, mut value: impl FnMut(usize) -> Result<Option<Value>>) -> Result<ArrayRef>
    where
        Values: Array + FromIterator<Option<Value>> + 'static,
    {
        let rows = (0..self.arguments[0].len()).map(|row| if self.is_whole(row) { value(row) } else { Ok(None) });
        Ok(Arc::new(rows.collect::<Result<Values>>()?))
    }

    fn is_whole(&self, row: usize) -> bool {
        self.arguments.iter().all(|argument| argument.is_valid(row))
    }

    fn text(&self, argument: usize, row: usize) -> &str {
        self.arguments[argument].as_string::<i32>().value(row)
    }

    fn long(&self, argument: usize, row: usize) -> i64 {
        self.arguments[argument].as_primitive::<Int64Type>().value(row)
    }

    /// `values` in the type of the result.
    fn typed(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let converted = cast::exact(values, &Type::of(values.data_type()), &Type::of(&self.result));
        match converted.errors.into_iter().next() {
            Some(error) => datafusion::common::exec_err!("{}", error.reason),
            None => Ok(converted.array),
        }
    }
}
