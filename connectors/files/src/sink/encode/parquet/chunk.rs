//! The pages of one column of one row group.

use std::ops::Range;

use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bits;

const PAGE_ROWS: usize = 32 * 1024;

/// A column chunk of an optional column that is not nested.
pub struct Chunk {
    rows: usize,
    nulls: Option<NullBuffer>,
    out: TrackedWrite<Vec<u8>>,
    /// The page being built.
    page: Vec<u8>,
    snappy: snap::raw::Encoder,
    encodings: Vec<Encoding>,
    dictionary_bytes: usize,
    uncompressed_bytes: usize,
}

impl Chunk {
    pub fn new(rows: usize, nulls: Option<NullBuffer>) -> Self {
        Self {
            rows,
            nulls,
            out: TrackedWrite::new(Vec::new()),
            page: Vec::new(),
            snappy: snap::raw::Encoder::new(),
            encodings: vec![Encoding::RLE],
            dictionary_bytes: 0,
            uncompressed_bytes: 0,
        }
    }

    pub fn null_count(&self) -> Option<u64> {
        Some(self.nulls.as_ref().map_or(0, NullBuffer::null_count) as u64)
    }

    /// Writes the dictionary, which comes first. `encode` appends its plain entries.
    pub fn dictionary(&mut self, entries: usize, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
        encode(&mut self.page);
        self.flush(|buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
        self.encodings.push(encoding);
        self.dictionary_bytes = self.out.bytes_written();
        Ok(())
    }

    /// Writes all the rows. `encode` appends a range of the values that are not null.
    pub fn data(&mut self, encoding: Encoding, mut encode: impl FnMut(&mut Vec<u8>, Range<usize>)) -> Result<()> {
        let mut done = 0;
        for start in (0..self.rows).step_by(PAGE_ROWS) {
            let rows = PAGE_ROWS.min(self.rows - start);
            let nulls =
                self.nulls.as_ref().map(|nulls| nulls.slice(start, rows)).filter(|nulls| nulls.null_count() > 0);
            let values = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
            bits::push_levels(&mut self.page, rows, nulls.as_ref());
            encode(&mut self.page, done..done + values);
            done += values;
            self.flush(|buf| Page::DataPage {
                buf,
                num_values: rows as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            })?;
        }
        self.encodings.push(encoding);
        Ok(())
    }

    fn flush(&mut self, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let compressed = self.snappy.compress_vec(&self.page).map_err(|cause| ParquetError::External(cause.into()))?;
        let page = CompressedPage::new(page(compressed.into()), self.page.len());
        self.uncompressed_bytes += SerializedPageWriter::new(&mut self.out).write_page(page)?.uncompressed_size;
        self.page.clear();
        Ok(())
    }

    /// The chunk's bytes, and what the footer says of them. `text_bytes` lets a reader size its batches.
    pub fn finish(
        self,
        column: ColumnDescPtr,
        statistics: Statistics,
        text_bytes: Option<usize>,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let bytes = self.out.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(self.encodings)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_unencoded_byte_array_data_bytes(text_bytes.map(|bytes| bytes as i64))
            .set_statistics(statistics)
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes.into(), close))
    }
}
