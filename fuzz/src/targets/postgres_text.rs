//! A byte that picks a type, four of its modifier, and then text: a value of that type, and also a URL. Nothing connects.

use firndb_connectors::parsers::{copied_value, stored_url};

/// bool, bytea, int8, int2, int4, text, float4, float8, date, time, timestamp, timestamptz, numeric and jsonb.
const TYPES: [u32; 14] = [16, 17, 20, 21, 23, 25, 700, 701, 1082, 1083, 1114, 1184, 1700, 3802];

pub fn run(input: &[u8]) {
    is_accepted(input);
}

/// Runs the input, and says whether it was a value or a URL.
pub fn is_accepted(input: &[u8]) -> bool {
    let Some((&[which, modifier @ ..], text)) = input.split_first_chunk::<5>() else { return false };
    let type_id = TYPES[usize::from(which & 127) % TYPES.len()];
    let value = copied_value(type_id, i32::from_le_bytes(modifier), which >= 128, text);
    if let Ok(batch) = &value {
        assert_eq!(batch.num_rows(), 1);
        batch.column(0).to_data().validate_full().unwrap();
    }
    // A later run finds its pull by the stored URL, so that must be read back as it is.
    let url = stored_url(&String::from_utf8_lossy(text));
    if let Ok(stored) = &url {
        assert_eq!(&stored_url(stored).unwrap(), stored);
    }
    value.is_ok() || url.is_ok()
}
