//! Properties whose names and types differ from row to row, and come as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use graphferry_model::{Error, Result, RowError, Type, cast};
use serde::Deserialize;
use serde_json::value::RawValue;

const TYPES: [Type; 6] = [Type::Text, Type::Int32, Type::Int64, Type::Float32, Type::Float64, Type::Bool];

/// One value of one property, or a list of those.
#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    properties: Option<Vec<Entry<'a>>>,
    k: Option<String>,
    t: Option<String>,
    #[serde(borrow)]
    v: Option<&'a RawValue>,
    c: Option<String>,
}

/// The values that a batch gives one property in one type: a list for each row.
pub struct Spread {
    pub name: String,
    pub is_set: bool,
    pub ty: Type,
    pub lists: ArrayRef,
}

/// By name, by whether they join a set, and by the index of their type: each value's text, after its row.
type Found = BTreeMap<(String, bool, usize), Vec<(usize, String)>>;

/// The properties in some columns of JSON, and the rows that cannot be read. Without `sets`, a key has one value.
pub fn spread(columns: &[StringArray], rows: usize, sets: bool) -> Result<(Vec<Spread>, Vec<RowError>)> {
    let (mut found, mut errors) = (Found::new(), Vec::new());
    for row in 0..rows {
        for json in columns.iter().filter(|column| column.is_valid(row)).map(|column| column.value(row)) {
            errors.extend(read(json, row, sets, &mut found).err().map(|reason| RowError::new(row, reason)));
        }
    }
    let mut all = Vec::new();
    for ((name, is_set, ty), values) in found {
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(values.iter().map(|(_, text)| text)));
        let items = cast::DataX::in_zone("+00:00")?.convert(&texts, &Type::Text, &TYPES[ty]);
        // DataX would cut the fraction off a column, but not off these.
        let items = if TYPES[ty].is_integer() { cast::exact(&texts, &Type::Text, &TYPES[ty]) } else { items };
        let in_row = |error: RowError| RowError { row: values[error.row].0, ..error }.in_column(&name);
        errors.extend(items.errors.into_iter().map(in_row));
        let mut lengths = vec![0; rows];
        values.iter().for_each(|(row, _)| lengths[*row] += 1);
        let field = Field::new_list_field(TYPES[ty].arrow(), true);
        let lists = ListArray::try_new(field.into(), OffsetBuffer::from_lengths(lengths), items.array, None);
        let ty = Type::List(TYPES[ty].clone().into());
        all.push(Spread { name, is_set, ty, lists: Arc::new(lists.map_err(Error::from)?) });
    }
    Ok((all, errors))
}

fn read(json: &str, row: usize, sets: bool, found: &mut Found) -> Result<(), String> {
    let mut whole: Entry =
        serde_json::from_str(json).map_err(|cause| format!("the properties are bad JSON: {cause}"))?;
    if whole.properties.is_none() && whole.t.is_none() {
        return Err("the JSON has no list `properties`".to_owned());
    }
    for Entry { k, t, v, c, .. } in whole.properties.take().unwrap_or_else(|| vec![whole]) {
        let Some(value) = v else { continue };
        let name = k.filter(|name| !name.is_empty()).ok_or_else(|| format!("the value {value} has no key `k`"))?;
        let ty = t.and_then(|ty| ty.parse().ok()).and_then(|ty: Type| TYPES.iter().position(|known| *known == ty));
        let ty = ty.ok_or_else(|| format!("`t` of `{name}` is not string, int, long, float, double or boolean"))?;
        let is_set = sets && c.is_some_and(|cardinality| cardinality == "set");
        let values = found.entry((name, is_set, ty)).or_default();
        values.pop_if(|(earlier, _)| *earlier == row && !is_set);
        values.push((row, serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())));
    }
    Ok(())
}
