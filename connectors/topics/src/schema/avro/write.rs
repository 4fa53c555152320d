//! From JSON to a message.

use std::borrow::Cow;

use arrow::datatypes::i256;
use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_model::parse;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Avro, MAX_DEPTH, Node};
use crate::schema::unrounded;

impl Avro {
    pub(super) fn write(&self, node: usize, json: &str, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let misfit = || format!("{json:.80} does not fit its type in the schema");
        let members = || serde_json::from_str::<IndexMap<String, &RawValue>>(json).map_err(|_| misfit());
        match &self.nodes[node] {
            _ if depth > MAX_DEPTH => Err("the value is nested too deep".to_owned()),
            Node::Record(fields) => {
                let mut members = members()?;
                for (name, node) in fields {
                    let value = members.swap_remove(name).map_or("null", RawValue::get);
                    self.write(*node, value, depth + 1, out).map_err(|why| format!("`{name}`: {why}"))?;
                }
                members.keys().next().map_or(Ok(()), |name| Err(format!("the schema has no field `{name}`")))
            }
            Node::Array(item) => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| misfit())?;
                block(items.into_iter(), out, |value, out| self.write(*item, value.get(), depth + 1, out))
            }
            Node::Map(item) => block(members()?.into_iter(), out, |(key, value), out| {
                counted(key.as_bytes(), out);
                self.write(*item, value.get(), depth + 1, out)
            }),
            Node::Union(branches) => {
                let (start, mut reason) = (out.len(), None);
                for (index, branch) in (0..).zip(branches) {
                    long(index, out);
                    let Err(why) = self.write(*branch, json, depth + 1, out) else { return Ok(()) };
                    reason = if matches!(self.nodes[*branch], Node::Null) { reason } else { Some(why) };
                    out.truncate(start);
                }
                Err(reason.unwrap_or_else(misfit))
            }
            node => scalar(node, json, out).ok_or_else(misfit),
        }
    }
}

fn scalar(node: &Node, json: &str, out: &mut Vec<u8>) -> Option<()> {
    let string = || match json.contains('\\') {
        true => serde_json::from_str(json).ok().map(Cow::Owned),
        false => json.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed),
    };
    // `NaN` and the infinities are in quotes.
    let number = if let "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\"" = json { json.trim_matches('"') } else { json };
    let ticks = |micros: i64, rate: i64| {
        let scaled = i128::from(micros) * i128::from(rate);
        i64::try_from(scaled / 1_000_000).ok().filter(|_| scaled % 1_000_000 == 0)
    };
    match *node {
        Node::Null => (json == "null").then_some(())?,
        Node::Boolean => out.push(json.parse::<bool>().ok()?.into()),
        Node::Int => long(json.parse::<i32>().ok()?.into(), out),
        Node::Long => long(json.parse().ok()?, out),
        Node::Float => out.extend(unrounded::<f32>(number)?.to_le_bytes()),
        Node::Double => out.extend(unrounded::<f64>(number)?.to_le_bytes()),
        Node::String => counted(string()?.as_bytes(), out),
        Node::Bytes(None) => counted(&BASE64_STANDARD.decode(&*string()?).ok()?, out),
        Node::Bytes(Some(size)) => out.extend(BASE64_STANDARD.decode(&*string()?).ok().filter(|it| it.len() == size)?),
        Node::Decimal { size, precision, scale } => {
            let wide = parse::decimal::<i256>(string().as_deref().unwrap_or(json).as_bytes(), precision, scale)?;
            let (wide, sign) = (wide.to_be_bytes(), if wide.is_negative() { 0xff } else { 0 });
            let spare = wide.windows(2).take_while(|pair| pair[0] == sign && (pair[1] ^ sign) < 0x80).count();
            match size {
                None => long((wide.len() - spare) as i64, out),
                Some(size) => out.extend(std::iter::repeat_n(sign, size.checked_sub(wide.len() - spare)?)),
            }
            out.extend(&wide[spare..]);
        }
        Node::Date => long(parse::date(string()?.as_bytes())?.into(), out),
        Node::Time(rate) => long(ticks(parse::time(string()?.as_bytes())?, rate)?, out),
        Node::Moment { rate, .. } => long(ticks(parse::moment(string()?.as_bytes())?.micros, rate)?, out),
        Node::Enum(ref symbols) => {
            let symbol = string()?;
            long(symbols.iter().position(|known| *known == symbol)? as i64, out);
        }
        Node::Array(_) | Node::Map(_) | Node::Union(_) | Node::Record(_) => return None,
    }
    Some(())
}

/// The items of an array or map as one run, and the count of 0 that ends all runs.
fn block<T>(
    mut items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    if items.len() > 0 {
        long(items.len() as i64, out);
    }
    items.try_for_each(|item| write(item, out))?;
    out.push(0);
    Ok(())
}

fn counted(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
