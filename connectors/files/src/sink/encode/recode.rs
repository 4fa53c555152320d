//! Text in another encoding than UTF-8.

use arrow::array::RecordBatch;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use graphferry_model::Result;

use super::{Encoder, Piece, Placed};

pub struct Recoded {
    text: Box<dyn Encoder>,
    encoding: &'static Encoding,
    head: Vec<u8>,
    joint: Vec<u8>,
}

impl Recoded {
    pub fn new(text: Box<dyn Encoder>, encoding: &'static Encoding) -> Self {
        let mark = if is_utf16(encoding) { "\u{feff}" } else { "" };
        let head = recode(&[mark.as_bytes(), text.head()].concat(), encoding);
        Self { head, joint: recode(text.joint(), encoding), text, encoding }
    }

    /// Whether the encoding has every character of a text.
    pub fn holds(encoding: &'static Encoding, text: &str) -> bool {
        text.is_ascii() || is_utf16(encoding) || !encoding.encode(text).2
    }
}

impl Encoder for Recoded {
    fn head(&self) -> &[u8] {
        &self.head
    }

    fn joint(&self) -> &[u8] {
        &self.joint
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let piece = self.text.encode(rows)?;
        Ok(Piece { bytes: recode(&piece.bytes, self.encoding), ..piece })
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        Ok(recode(&self.text.tail(pieces)?, self.encoding))
    }
}

fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

fn recode(utf8: &[u8], encoding: &'static Encoding) -> Vec<u8> {
    let text = String::from_utf8_lossy(utf8);
    if !is_utf16(encoding) {
        return encoding.encode(&text).0.into_owned();
    }
    text.encode_utf16().flat_map(if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes }).collect()
}
