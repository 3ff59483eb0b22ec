//! The rows of a small commit.

use firndb_format::ColumnId;
use firndb_format::inline::{self, Rows};

use crate::sealed::{assert_valid, selections};

pub fn run(input: &[u8]) {
    let Ok(rows) = Rows::parse(input) else { return };
    for ranges in selections(rows.rows()) {
        for column in (0..4).map(ColumnId) {
            if let Ok(Some(array)) = inline::read(&[(rows.clone(), &ranges)], column) {
                assert_valid(&array, &ranges);
            }
        }
    }
}
