//! storaged's requests that update and delete. It trusts their shape as it does that of an insert.

use std::collections::BTreeMap;

use graphferry_model::Role;

use super::Value;
use super::connection::Request;
use super::thrift::{Malformed, Parsed, Reader, Wire, Writer};
use crate::values::Key;

/// Where a vertex's tag is kept, or one copy of an edge.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub part: u32,
    /// The label's id, which is negative for the copy that an edge's target keeps.
    pub label: i32,
    pub key: Key<'a>,
}

/// New values for some properties, as a list of `UpdatedProp`.
pub struct Settings(Vec<u8>);

impl Settings {
    /// `None` if there is a line or a polygon among the values.
    pub fn new<'a>(values: impl ExactSizeIterator<Item = (&'a str, &'a Value<'a>)>) -> Option<Self> {
        const CONSTANT: u8 = 0;
        let mut out = Vec::new();
        out.list(Wire::Struct, values.len());
        for (name, value) in values {
            let (mut binary, mut expression) = (Vec::new(), vec![CONSTANT]);
            value.write(&mut binary);
            compact(&mut Reader::new(&binary), &mut expression).ok()?;
            out.field(1, Wire::Binary).binary(name.as_bytes()).field(2, Wire::Binary).binary(&expression).stop();
        }
        Some(Self(out))
    }
}

pub(super) fn update(space: i32, role: Role, place: &Place, Settings(settings): &Settings) -> Request {
    Request::of_struct(if role == Role::Edges { "updateEdge" } else { "updateVertex" }, |out| {
        out.field(1, Wire::I32).i32(space).field(2, Wire::I32).i32(place.part.cast_signed()).field(3, Wire::Struct);
        if role == Role::Edges {
            place.key.write_thrift(place.label, out);
            out.field(4, Wire::List).raw(settings)
        } else {
            place.key.from.write_thrift(out);
            out.field(4, Wire::I32).i32(place.label).field(5, Wire::List).raw(settings)
        }
    })
}

pub(super) fn delete<'a>(space: i32, role: Role, places: impl Iterator<Item = &'a Place<'a>>) -> Request {
    let mut parts = BTreeMap::<u32, Vec<&Place>>::new();
    places.for_each(|place| parts.entry(place.part).or_default().push(place));
    Request::of_struct(if role == Role::Edges { "deleteEdges" } else { "deleteTags" }, |out| {
        out.field(1, Wire::I32).i32(space).field(2, Wire::Map).map(Wire::List, parts.len());
        for (part, places) in parts {
            out.i32(part.cast_signed()).list(Wire::Struct, places.len());
            for Place { label, key, .. } in places {
                if role == Role::Edges {
                    key.write_thrift(*label, out);
                } else {
                    key.from.write_thrift(out.field(1, Wire::Struct));
                    out.field(2, Wire::List).list(Wire::I32, 1).i32(*label).stop();
                }
            }
        }
        out
    })
}

/// Rewrites a struct that holds no list in the compact protocol, which is that of expressions.
fn compact<'o>(reader: &mut Reader, out: &'o mut Vec<u8>) -> Parsed<&'o mut Vec<u8>> {
    while let Some((id, wire)) = reader.field()? {
        let id = i64::from(id);
        match wire {
            Wire::Bool => out.raw(&[2 - reader.byte()?]).zigzag(id),
            Wire::Byte => out.raw(&[3]).zigzag(id).raw(&reader.array::<1>()?),
            Wire::I16 => out.raw(&[4]).zigzag(id).zigzag(reader.i16()?.into()),
            Wire::I32 => out.raw(&[5]).zigzag(id).zigzag(reader.i32()?.into()),
            Wire::I64 => out.raw(&[6]).zigzag(id).zigzag(reader.i64()?),
            Wire::Double => out.raw(&[7]).zigzag(id).raw(&reader.array::<8>()?),
            Wire::Binary => {
                reader.binary().map(|bytes| out.raw(&[8]).zigzag(id).varint(bytes.len() as u64).raw(bytes))?
            }
            Wire::Struct => compact(reader, out.raw(&[12]).zigzag(id))?,
            Wire::Map | Wire::Set | Wire::List => return Err(Malformed),
        };
    }
    Ok(out.stop())
}
