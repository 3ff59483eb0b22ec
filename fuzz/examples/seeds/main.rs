//! Writes `seeds/` with the real encoders, so that each fuzzer starts from inputs that decode.
//!
//! With `--database` it first writes a new `database/`, which the findings among the seeds of `recovery` then no longer fit.

mod database;
mod messages;
mod recipes;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::Int16Type;
use arrow_array::*;
use firndb_format::log::*;
use firndb_format::partition::{self, ColumnData, WriteOptions};
use firndb_format::*;
use firndb_fuzz::sealed::unseal;

// Instrumented code links only with libFuzzer.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|_input| {});

type Outcome<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn save(target: &str, name: &str, parts: &[&[u8]]) -> Outcome {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join(name), parts.concat())?)
}

fn mix(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn arrays() -> Outcome<Vec<(&'static str, ArrayRef)>> {
    let words = ["snow ", "névé ", "glacier ", "slowly ", "under ", "ice "];
    let sentence =
        |row: u64| (0..12).map(|word| words[(mix(row) >> (word * 5)) as usize % 6]).collect::<String>();
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for (row, word) in words.iter().enumerate() {
        map.keys().append_value(word);
        map.values().append_option((row != 2).then_some(row as i32));
        map.append(row != 4)?;
    }
    let lists = (0..9).map(|row| (row != 3).then(|| (0..row).map(Some)));
    Ok(vec![
        ("blocks", Arc::new(UInt64Array::from_iter_values((0..1100).map(|row| row * 7 + row % 2)))),
        ("runs", Arc::new(Int32Array::from_iter((0..1100).map(|row| (row < 900).then_some(row / 100 * 77))))),
        (
            "sparse",
            Arc::new(UInt16Array::from_iter(
                (0..600).map(|row| (mix(row) >> 62 == 0).then_some(mix(row) as u16)),
            )),
        ),
        ("dictionary", Arc::new(UInt64Array::from_iter_values((0..60).map(|row| mix(row % 5 + 1))))),
        (
            "scaled",
            Arc::new(Decimal128Array::from_iter_values(
                (0..60).map(|row| i128::from(mix(row) >> 56) * 10_000),
            )),
        ),
        ("alp", Arc::new(Float64Array::from_iter_values((0..60).map(|row| (mix(row) >> 50) as f64 * 0.01)))),
        ("string-dictionary", Arc::new(StringViewArray::from_iter_values((0..60).map(|row| words[row % 6])))),
        ("fsst", Arc::new(StringArray::from_iter_values((0..200).map(sentence)))),
        ("zstd", Arc::new(BinaryArray::from_iter_values(words.map(|word| word.repeat(600))))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int16Type, _, _>(lists))),
        ("map", Arc::new(map.finish())),
    ])
}

fn main() -> Outcome {
    let (id, column) = (PartitionId::default(), ColumnId(1));
    let mut partitions = Vec::new();
    for (name, array) in arrays()? {
        let columns = [ColumnData { id: column, chunks: vec![array.clone()] }];
        let written = partition::write(id, &columns, WriteOptions::default())?;
        save("partition", name, &[&unseal(&written.parts.concat())])?;
        if ["alp", "string-dictionary", "list", "map"].contains(&name) {
            let rows = inline::encode(&[(column, array.slice(0, 6))])?;
            save("inline_rows", name, &[&rows])?;
            let summary = partition::encode_summary(&written.columns);
            let body = if name == "list" {
                Body::Inline(rows)
            } else {
                Body::File { length: 99, checksum: 1, summary }
            };
            let row_ids = RowIds::Fresh { first: RowId(6 * partitions.len() as u64) };
            partitions.push(Arc::new(Partition {
                order: None,
                rest: None,
                id,
                rows: 6,
                plain_bytes: 48,
                row_ids,
                body,
                origin: None,
            }));
        }
    }

    let hashes: Vec<_> = (0..40).map(mix).collect();
    save("key_index", "forty", &[&[40], &unseal(&key_index::build(id, 0, &hashes))])?;
    save("order_index", "one-byte", &[b"d\0\x7f"])?;
    save("encodings", "floats", &[&[3, 203, 130], b"a few words to stretch into values"])?;
    save("encodings", "text", &[&[134, 31, 130], b"a few words to stretch into values"])?;
    save_log(partitions)?;
    if std::env::args().any(|argument| argument == "--database") {
        database::save_with_log()?;
    }
    recipes::save_all()?;
    messages::save_all()
}

fn save_log(partitions: Vec<Arc<Partition>>) -> Outcome {
    let (table, time, next_row_id) = (ObjectId(1), Timestamp(1), RowId(24));
    let removal =
        Removal { key: partitions[0].key(), positions: [1, 4].into(), source: Some(partitions[0].clone()) };
    let version = NewVersion {
        number: Version(1),
        earlier: vec![Link::default()],
        operations: Operations::MERGE,
        counts: Counts::default(),
        totals: Totals::default(),
        old_images: Vec::new(),
    };
    let change = TableChange {
        table,
        version: Some(version),
        added: partitions.clone(),
        removed: vec![removal],
        retirement: None,
    };
    let edits = vec![Edit::Change(change.into()), Edit::Expire(table, Box::default()), Edit::Purge(table)];
    let commit = Commit { time, transaction: TransactionId(1), next_row_id, edits };
    let (segment, mut record) = (SegmentId { database: DatabaseId(0), number: SegmentNumber(0) }, Vec::new());
    Payload::of(&commit)?.frame(segment, 0, Sequence(1), Sequence(0), &mut record);
    let length = u32::from_le_bytes(record[4..8].try_into()?) as usize;
    save("log_record", "change", &[&[0], &record[HEADER_BYTES..][..length]])?;

    let live = |partition| LivePartition { partition, deleted: Some(Arc::new([2].into())) };
    let tables = vec![SavedTable {
        id: table,
        head: TableHead::default(),
        partitions: partitions.into_iter().map(live).collect(),
    }];
    let checkpoint = Checkpoint {
        sequence: Sequence(1),
        time,
        end: Address::default(),
        next_row_id,
        objects: Vec::new(),
        tables,
    };
    let file = checkpoint.encode(DatabaseId(0))?;
    save("checkpoint", "table", &[&file[PREFIX_BYTES + 8..file.len() - 4]])
}
