//! Parquet, a row group for each piece. The tail joins their footers, with the offsets moved.

mod bits;
mod chunk;
mod flat;

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use graphferry_model::{Column, Error, Result, Type};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescPtr;

use super::{Encoder, Piece, Placed};
use crate::columnar::guarded;

const MAGIC: &[u8] = b"PAR1";
/// The footer's length and the magic, which end a file.
const TRAILER_BYTES: usize = 8;

/// Writes Parquet with Snappy, which every reader has.
pub struct ParquetEncoder {
    schema: SchemaRef,
    leaves: SchemaDescPtr,
    properties: WriterPropertiesPtr,
}

impl ParquetEncoder {
    /// An encoder of rows with these columns.
    pub fn new(columns: &[Column]) -> Result<Self> {
        let schema = Schema::new(columns.iter().map(|column| column.ty.field(&column.name)).collect::<Vec<_>>());
        let leaves = ArrowSchemaConverter::new().convert(&schema).map_err(failed)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        Ok(Self { schema: Arc::new(schema), leaves: Arc::new(leaves), properties: Arc::new(properties.build()) })
    }

    /// Whether Parquet has a form for this type. The library knows, but only tells by failing.
    pub fn holds(ty: &Type) -> bool {
        let write_null = || {
            let encoder = Self::new(&[Column::new("probe", ty.clone())])?;
            let row = RecordBatch::try_new(encoder.schema.clone(), vec![new_null_array(&ty.arrow(), 1)])?;
            Ok(encoder.encode(&[row])?)
        };
        !matches!(ty, Type::Arrow(_) | Type::Decimal(..) | Type::List(_) | Type::Set(_)) || guarded(write_null).is_ok()
    }

    /// A whole file of one row group.
    fn file(&self, rows: &[RecordBatch]) -> Result<Vec<u8>, ParquetError> {
        let mut file = SerializedFileWriter::new(Vec::new(), self.leaves.root_schema_ptr(), self.properties.clone())?;
        let factory = ArrowRowGroupWriterFactory::new(&file, self.schema.clone());
        let all_flat = self.schema.fields().iter().all(|field| flat::takes(field.data_type()));
        let mut spare = if all_flat { Vec::new() } else { factory.create_column_writers(0)? }.into_iter();
        let mut group = file.next_row_group()?;
        let mut first_leaf = 0;
        for (index, field) in self.schema.fields().iter().enumerate() {
            let later = first_leaf..self.leaves.num_columns();
            let leaves = later.take_while(|&leaf| self.leaves.get_column_root_idx(leaf) == index).count();
            let mut writers: Vec<_> = spare.by_ref().take(leaves).collect();
            if flat::takes(field.data_type()) {
                let arrays: Vec<_> = rows.iter().map(|rows| rows.column(index).as_ref()).collect();
                let (bytes, chunk) = flat::encode(&arrays, self.leaves.column(first_leaf))?;
                group.append_column(&bytes, chunk)?;
            } else {
                for rows in rows {
                    let leaves = compute_leaves(field, rows.column(index))?;
                    writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
                }
                writers.into_iter().try_for_each(|writer| writer.close()?.append_to_row_group(&mut group))?;
            }
            first_leaf += leaves;
        }
        group.close()?;
        file.into_inner()
    }

    fn footer(&self, pieces: &[Placed]) -> Result<Vec<u8>, ParquetError> {
        let mut groups = Vec::new();
        for piece in pieces {
            for group in ParquetMetaDataReader::decode_metadata(&piece.layout)?.row_groups() {
                groups.push(self.moved(group, groups.len(), piece.start as i64 - MAGIC.len() as i64)?);
            }
        }
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let types = KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&self.schema));
        let writer = concat!("graphferry version ", env!("CARGO_PKG_VERSION"), " (build release)").to_owned();
        let file = FileMetaData::new(1, rows, Some(writer), Some(vec![types]), self.leaves.clone(), None);
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        Ok(footer)
    }

    fn moved(&self, group: &RowGroupMetaData, ordinal: usize, by: i64) -> Result<RowGroupMetaData, ParquetError> {
        let too_many = |_| ParquetError::General("a file holds at most 32768 row groups; raise --memory".into());
        let chunks = group.columns().iter().map(|chunk| {
            let moved = chunk.clone().into_builder().clear_page_encoding_stats();
            moved
                .set_data_page_offset(chunk.data_page_offset() + by)
                .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|offset| offset + by))
                .build()
        });
        RowGroupMetaData::builder(self.leaves.clone())
            .set_column_metadata(chunks.collect::<Result<_, _>>()?)
            .set_num_rows(group.num_rows())
            .set_total_byte_size(group.total_byte_size())
            .set_file_offset(MAGIC.len() as i64 + by)
            .set_ordinal(ordinal.try_into().map_err(too_many)?)
            .build()
    }
}

impl Encoder for ParquetEncoder {
    fn head(&self) -> &[u8] {
        MAGIC
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let mut bytes = self.file(rows).map_err(failed)?;
        let trailer = bytes.split_off(bytes.len() - TRAILER_BYTES);
        let footer_length = u32::from_le_bytes([trailer[0], trailer[1], trailer[2], trailer[3]]);
        let layout = bytes.split_off(bytes.len() - footer_length as usize);
        bytes.drain(..MAGIC.len());
        Ok(Piece { bytes, layout })
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        self.footer(pieces).map_err(failed)
    }
}

fn failed(cause: ParquetError) -> Error {
    Error::failed(format!("cannot encode Parquet: {cause}"))
}
