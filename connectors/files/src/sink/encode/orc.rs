//! ORC, a stripe for each piece. A stripe holds no offsets, so only the file's footer is ours to write.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::datatypes::{Field, Schema, SchemaRef, TimestampMicrosecondType, TimestampNanosecondType};
use bytes::Bytes;
use graphferry_model::{Column, Error, Result, RowError, Type};
use orc_rust::ArrowWriterBuilder;
use orc_rust::compression::CompressionType;
use orc_rust::proto::{CompressionKind, Footer, PostScript, StripeInformation};
use orc_rust::reader::metadata::read_metadata;
use prost::Message;

use super::{Encoder, Piece, Placed};

const MAGIC: &[u8] = b"ORC";
const BLOCK_BYTES: usize = 256 << 10;

/// Writes ORC with Snappy.
pub struct OrcEncoder {
    schema: SchemaRef,
}

impl OrcEncoder {
    /// An encoder of rows with these columns.
    pub fn new(columns: &[Column]) -> Self {
        let fields = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())) }
    }

    /// Whether the library can write this type. It panics on the others.
    pub fn holds(ty: &Type) -> bool {
        use Type as T;
        match ty {
            T::Bool | T::Float32 | T::Float64 | T::Text | T::Bytes | T::Date | T::DateTime | T::Timestamp => true,
            T::Arrow(DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
                zone.as_deref().is_none_or(|zone| zone == "UTC")
            }
            other => other.is_integer(),
        }
    }

    /// The rows with a time in the last second of 1969, most of which the format cannot tell from 1970.
    pub fn refusals(rows: &RecordBatch) -> Vec<RowError> {
        let mut errors = Vec::new();
        for (array, field) in rows.columns().iter().zip(rows.schema_ref().fields()) {
            let (values, second) = match array.data_type() {
                DataType::Timestamp(TimeUnit::Microsecond, _) => {
                    (array.as_primitive::<TimestampMicrosecondType>().values(), 1_000_000)
                }
                DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                    (array.as_primitive::<TimestampNanosecondType>().values(), 1_000_000_000)
                }
                _ => continue,
            };
            let lost = second / 1000 - second..0;
            let refused = (0..array.len()).filter(|&row| lost.contains(&values[row]) && array.is_valid(row));
            let reason = "ORC cannot hold a time from 1969-12-31T23:59:59.001 to the end of that second";
            errors.extend(refused.map(|row| RowError::new(row, reason).in_column(field.name())));
        }
        errors.sort_by_key(|error| error.row);
        errors.dedup_by_key(|error| error.row);
        errors
    }

    /// The footer and postscript that the library gives a file without rows.
    fn empty_tail(&self) -> Result<(Footer, PostScript)> {
        let mut file = Vec::new();
        ArrowWriterBuilder::new(&mut file, self.schema.clone()).try_build().map_err(failed)?.close().map_err(failed)?;
        let end = file.len() - 1;
        let (before, postscript) = file[..end].split_at(end - usize::from(file[end]));
        let postscript = PostScript::decode(postscript).map_err(failed)?;
        let footer = Footer::decode(&before[before.len() - postscript.footer_length() as usize..]).map_err(failed)?;
        Ok((footer, postscript))
    }
}

impl Encoder for OrcEncoder {
    fn head(&self) -> &[u8] {
        MAGIC
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let mut file = Vec::new();
        let mut writer = ArrowWriterBuilder::new(&mut file, self.schema.clone())
            .with_compression(CompressionType::Snappy)
            .with_compression_block_size(BLOCK_BYTES)
            .try_build()
            .map_err(failed)?;
        for rows in rows {
            writer.write(&RecordBatch::try_new(self.schema.clone(), rows.columns().to_vec())?).map_err(failed)?;
        }
        writer.close().map_err(failed)?;
        let mut file = Bytes::from(file);
        let metadata = read_metadata(&mut file).map_err(failed)?;
        let stripes = metadata.stripe_metadatas().iter().map(|stripe| StripeInformation {
            offset: Some(stripe.offset() - MAGIC.len() as u64),
            index_length: Some(stripe.index_length()),
            data_length: Some(stripe.data_length()),
            footer_length: Some(stripe.footer_length()),
            number_of_rows: Some(stripe.number_of_rows()),
            ..StripeInformation::default()
        });
        let layout = Footer { stripes: stripes.collect(), ..Footer::default() };
        let length = layout.stripes.last().map_or(0, end_of) as usize;
        Ok(Piece { bytes: file[MAGIC.len()..][..length].to_vec(), layout: layout.encode_to_vec() })
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        let (mut footer, mut postscript) = self.empty_tail()?;
        for piece in pieces {
            for stripe in Footer::decode(&*piece.layout).map_err(failed)?.stripes {
                footer.stripes.push(StripeInformation { offset: Some(piece.start + stripe.offset()), ..stripe });
            }
        }
        footer.number_of_rows = Some(footer.stripes.iter().map(StripeInformation::number_of_rows).sum());
        footer.content_length = Some(footer.stripes.last().map_or(MAGIC.len() as u64, end_of));
        let mut tail = Vec::new();
        for block in footer.encode_to_vec().chunks(BLOCK_BYTES) {
            // A block's header is its length, and a low bit that says it is not compressed.
            tail.extend(&((block.len() as u32) << 1 | 1).to_le_bytes()[..3]);
            tail.extend(block);
        }
        postscript.footer_length = Some(tail.len() as u64);
        postscript.metadata_length = Some(0);
        postscript.compression_block_size = Some(BLOCK_BYTES as u64);
        postscript.set_compression(CompressionKind::Snappy);
        tail.extend(postscript.encode_to_vec());
        tail.push(postscript.encoded_len() as u8);
        Ok(tail)
    }
}

fn end_of(stripe: &StripeInformation) -> u64 {
    stripe.offset() + stripe.index_length() + stripe.data_length() + stripe.footer_length()
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot encode ORC: {cause}"))
}
