//! The parsers of what PostgreSQL and its users send, without a connection, for the fuzzers.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use firndb::Result;

use crate::postgres::Server;
use crate::pull::{BatchBuilder, copied, data_type};

/// A PostgreSQL URL as a pull or a push stores it.
pub fn stored_url(url: &str) -> Result<String> {
    Ok(Server::parse(url)?.stored_url())
}

/// One field of COPY's text format, as a value of the type with this ID and modifier, or as an array of those.
pub fn copied_value(type_id: u32, modifier: i32, is_array: bool, field: &[u8]) -> Result<RecordBatch> {
    let element = data_type(type_id, modifier);
    let data_type = if is_array { DataType::new_list(element, true) } else { element };
    let mut builder = BatchBuilder::new("t", [Arc::new(Field::new("value", data_type, true))])?;
    builder.push(0, copied(field, &mut Vec::new()))?;
    builder.finish()
}
