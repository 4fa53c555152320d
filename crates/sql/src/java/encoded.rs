//! Text in Base64, by way of one of Java's character sets.

use arrow::array::{ArrayRef, AsArray, StringArray};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use datafusion::common::{Result, exec_datafusion_err};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::Call;
use super::text::as_java_prints;

/// By their names, `encoding_rs` would take the first two for others.
enum Charset {
    Latin1,
    /// Big-endian, unless its byte order mark says otherwise.
    Utf16,
    Other(&'static Encoding),
}

impl Charset {
    fn named(name: &str) -> Result<Self> {
        match name.to_uppercase().as_str() {
            "ISO-8859-1" | "LATIN1" => Ok(Self::Latin1),
            "UTF-16" => Ok(Self::Utf16),
            _ => Encoding::for_label_no_replacement(name.as_bytes())
                .map(Self::Other)
                .ok_or_else(|| exec_datafusion_err!("unknown character set `{name}`")),
        }
    }

    fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let units = text.encode_utf16();
        match *self {
            Self::Latin1 => text.chars().map(|character| character.try_into().ok()).collect(),
            Self::Utf16 => {
                Some((!text.is_empty()).then_some(0xFEFF).into_iter().chain(units).flat_map(u16::to_be_bytes).collect())
            }
            Self::Other(encoding) if encoding == UTF_16BE => Some(units.flat_map(u16::to_be_bytes).collect()),
            Self::Other(encoding) if encoding == UTF_16LE => Some(units.flat_map(u16::to_le_bytes).collect()),
            Self::Other(encoding) => {
                let (bytes, _, is_lossy) = encoding.encode(text);
                (!is_lossy).then(|| bytes.into_owned())
            }
        }
    }

    fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (encoding, mark) = match *self {
            Self::Latin1 => return Some(bytes.iter().copied().map(char::from).collect()),
            Self::Utf16 => Encoding::for_bom(bytes).unwrap_or((UTF_16BE, 0)),
            Self::Other(encoding) => (encoding, 0),
        };
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).map(String::from)
    }
}

pub fn to_base64(call: &Call) -> Result<ArrayRef> {
    if let Some(bytes) = call.arguments[0].as_binary_opt::<i32>() {
        return call.each::<StringArray, _>(|row| Ok(Some(BASE64_STANDARD.encode(bytes.value(row)))));
    }
    let texts = as_java_prints(&call.arguments[0]);
    call.each::<StringArray, _>(|row| {
        let (text, name) = (texts.value(row), call.text(1, row));
        let bytes = Charset::named(name)?.encode(text);
        Ok(Some(BASE64_STANDARD.encode(bytes.ok_or_else(|| exec_datafusion_err!("{name} cannot hold `{text}`"))?)))
    })
}

pub fn from_base64(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let (digits, name) = (call.text(0, row), call.text(1, row));
        let (charset, bytes) = (Charset::named(name)?, BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')));
        let text = bytes.ok().and_then(|bytes| charset.decode(&bytes));
        text.map(Some).ok_or_else(|| exec_datafusion_err!("`{digits}` is not the Base64 of text in {name}"))
    })
}
