//! What is known of a column without reading it. The footer holds this, and so does the log.

use arrow_schema::DataType;
use bytes::Bytes;

use crate::values::Stats;
use crate::wire::{Cursor, Wire, put_blob};
use crate::{ColumnId, Result};

/// One column of one partition, in brief.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSummary {
    /// Which column this is.
    pub id: ColumnId,
    /// The type that it was written in.
    pub data_type: DataType,
    /// Its counts and bounds.
    pub stats: Stats,
    /// Whether it holds integers, times, decimals or byte strings, each greater than the one before, and no NULL.
    pub strictly_increasing: bool,
}

impl ColumnSummary {
    fn parse_details(id: ColumnId, input: &mut Cursor<'_>) -> Result<Self> {
        let details = input.blob()?;
        let mut input = Cursor::new(details, input.offset() - details.len() as u64);
        let summary =
            Self { id, data_type: input.get()?, stats: input.get()?, strictly_increasing: input.get()? };
        input.finish().map(|()| summary)
    }
}

/// All but the ID sits in a blob, so that other columns can be skipped unparsed.
impl Wire for ColumnSummary {
    fn put(&self, out: &mut Vec<u8>) {
        let mut details = Vec::new();
        self.data_type.put(&mut details);
        self.stats.put(&mut details);
        self.strictly_increasing.put(&mut details);
        self.id.put(out);
        put_blob(&details, out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Self::parse_details(input.get()?, input)
    }
}

/// The bytes that the log keeps of a partition, to skip it unopened.
pub fn encode_summary(columns: &[ColumnSummary]) -> Bytes {
    let mut out = Vec::new();
    (columns.len() as u64).put(&mut out);
    columns.iter().for_each(|column| column.put(&mut out));
    out.into()
}

/// One column of what [`encode_summary`] wrote, or `None` if the partition lacks it.
pub fn find_in_summary(summary: &[u8], column: ColumnId) -> Result<Option<ColumnSummary>> {
    let mut input = Cursor::new(summary, 0);
    for _ in 0..input.count()? {
        if input.get::<ColumnId>()? == column {
            return ColumnSummary::parse_details(column, &mut input).map(Some);
        }
        input.blob()?;
    }
    Ok(None)
}
