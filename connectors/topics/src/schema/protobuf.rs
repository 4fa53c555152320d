//! Protocol Buffers, by way of their mapping to JSON.

use graphferry_model::{Error, Result, Type};
use indexmap::IndexMap;
use prost_reflect::prost::Message as _;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, SerializeOptions};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Schema, list_of, unrounded};

const FILE: &str = "schema.proto";

const AS_JSON: SerializeOptions =
    SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false).stringify_64_bit_integers(false);

pub struct Protobuf(MessageDescriptor);

impl Protobuf {
    /// The message of this name in the text of a `.proto` file, or its only one.
    pub fn new(text: &str, name: Option<&str>) -> Result<Self> {
        let wrong = |why: String| Error::usage(format!("the Protobuf schema is not valid: {why}"));
        // The debug form has the line and column.
        let file = protox_parse::parse(FILE, text).map_err(|cause| wrong(format!("{cause:?}")))?;
        let mut pool = DescriptorPool::global();
        if let Some(import) = file.dependency.iter().find(|import| pool.get_file_by_name(import).is_none()) {
            return Err(wrong(format!("it imports {import}")).help("copy the messages that it needs into it"));
        }
        pool.add_file_descriptor_proto(file).map_err(|cause| wrong(cause.to_string()))?;
        let mut own: Vec<_> = pool.get_file_by_name(FILE).iter().flat_map(|file| file.messages()).collect();
        let Some(name) = name else {
            let several = || Error::usage("the option `message` must say which of the schema's messages is meant");
            return own.pop().filter(|_| own.is_empty()).map(Self).ok_or_else(several);
        };
        let found = own.iter().find(|message| message.name() == name).cloned().or(pool.get_message_by_name(name));
        found.map(Self).ok_or_else(|| Error::unknown("message", name, own.iter().map(MessageDescriptor::name)))
    }
}

impl Schema for Protobuf {
    fn fields(&self) -> Vec<(String, Type)> {
        let ty = |field: &FieldDescriptor| if field.is_list() { list_of(ty(&field.kind())) } else { ty(&field.kind()) };
        self.0.fields().map(|field| (field.name().to_owned(), ty(&field))).collect()
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, String> {
        let message = DynamicMessage::decode(self.0.clone(), bytes).map_err(|cause| cause.to_string())?;
        let mut json = serde_json::Serializer::new(Vec::new());
        message.serialize_with_options(&mut json, &AS_JSON).map_err(|cause| cause.to_string())?;
        String::from_utf8(json.into_inner()).map_err(|cause| cause.to_string())
    }

    fn encode(&self, json: &str, bytes: &mut Vec<u8>) -> Result<(), String> {
        let row: Value = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        check_rounding(json, &Kind::Message(self.0.clone()))?;
        let message = DynamicMessage::deserialize(self.0.clone(), &row).map_err(|cause| {
            let is_wrong = |(name, value): &(&String, &Value)| {
                DynamicMessage::deserialize(self.0.clone(), Value::from_iter([(*name, (*value).clone())])).is_err()
            };
            let field = row.as_object().and_then(|row| row.iter().find(is_wrong));
            field.map_or_else(|| cause.to_string(), |(name, _)| format!("`{name}`: {cause}"))
        })?;
        message.encode(bytes).map_err(|cause| cause.to_string())
    }

    /// The header ends with the message's place in its file, as a list.
    fn after_header<'a>(&self, message: &'a [u8]) -> Option<&'a [u8]> {
        let mut rest = message.strip_prefix(&[0])?.get(4..)?;
        let count = decode_varint(&mut rest).ok()? / 2;
        (0..count).try_for_each(|_| decode_varint(&mut rest).ok().map(drop))?;
        Some(rest)
    }
}

fn ty(kind: &Kind) -> Type {
    match kind {
        Kind::Double => Type::Float64,
        Kind::Float => Type::Float32,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int32,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::Int64,
        Kind::Uint64 | Kind::Fixed64 => Type::Decimal(20, 0),
        Kind::Bool => Type::Bool,
        Kind::String | Kind::Enum(_) => Type::Text,
        Kind::Bytes => Type::Bytes,
        Kind::Message(message) if message.full_name() == "google.protobuf.Timestamp" => Type::Timestamp,
        Kind::Message(message) => match message.get_field(1).filter(|_| is_wrapper(message)) {
            Some(value) => ty(&value.kind()),
            None => Type::Json,
        },
    }
}

/// Whether JSON has only its one field's value in its place.
fn is_wrapper(message: &MessageDescriptor) -> bool {
    message.parent_file().name() == "google/protobuf/wrappers.proto"
}

/// The library reads a fraction as the nearest `double`, and takes the nearest `float` to that.
fn check_rounding(json: &str, kind: &Kind) -> Result<(), String> {
    let inner = |message: &MessageDescriptor, number| message.get_field(number).map(|field| field.kind());
    let check = |json: &str, kind: Option<Kind>| kind.map_or(Ok(()), |kind| check_rounding(json, &kind));
    let is_exact = match (json.bytes().next(), kind) {
        (Some(b'['), _) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            return items.iter().try_for_each(|item| check_rounding(item.get(), kind));
        }
        (_, Kind::Message(message)) if is_wrapper(message) => return check(json, inner(message, 1)),
        (Some(b'{'), Kind::Message(message)) => {
            let members: IndexMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
            return members.iter().try_for_each(|(name, value)| {
                let field = || message.get_field_by_name(name).map(|field| field.kind());
                let kind = if message.is_map_entry() { inner(message, 2) } else { field() };
                check(value.get(), kind).map_err(|why| format!("`{name}`: {why}"))
            });
        }
        (Some(b'-' | b'0'..=b'9'), Kind::Float) => unrounded::<f32>(json).is_some(),
        (Some(b'-' | b'0'..=b'9'), _) if *kind == Kind::Double || json.contains('.') => {
            unrounded::<f64>(json).is_some()
        }
        _ => true,
    };
    if is_exact { Ok(()) } else { Err(format!("{json} would be rounded")) }
}
