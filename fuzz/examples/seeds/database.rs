//! Writes `database/`, and its log as the seeds of `recovery`.

use std::fs;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field};
use firndb::{Database, Filter, ObjectKind, StreamOptions, TableOptions, property};
use firndb_format::SegmentNumber;
use firndb_format::log::{HEADER_BYTES, Header, Identity, SEGMENT_HEADER_BYTES, SegmentId};
use firndb_fuzz::targets::recovery::{self, SEGMENT, SEPARATOR, WITH_CHECKPOINT, WITH_HEAD};

use crate::{Outcome, save};

fn rows(ids: std::ops::Range<i64>, text: &str) -> Outcome<RecordBatch> {
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(ids.clone().map(|_| text)));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    Ok(RecordBatch::try_from_iter([("id", ids), ("v", texts)])?)
}

fn make_history(db: &Database) -> Outcome {
    let (first, second, third) = (rows(0..6, "a")?, rows(4..8, "b")?, rows(7..9, "c")?);
    db.write(|tx| {
        tx.create_table_with("t", &first.schema(), TableOptions::default().key(&["id"]))?;
        tx.append("t", [&first])?;
        tx.create_stream("s", "t")?;
        tx.create_stream_with("appends", "t", StreamOptions::default().append_only(true))
    })?;
    db.write(|tx| tx.merge("t", &["id"], [&second]))?;
    db.maintain()?;
    db.write(|tx| tx.consume("s").and_then(|_| tx.delete("t", Filter::eq("id", 1))))?;
    db.write(|tx| tx.set_property(ObjectKind::Table, "t", property::RETENTION_DAYS, Some("3")))?;
    db.write(|tx| tx.merge("t", &["id"], [&third]))?;
    db.write(|tx| tx.clone_object(ObjectKind::Table, "copy", "t", None))?;
    db.write(|tx| tx.add_column("t", &Field::new("n", DataType::Int64, true), Some(7_i64.into())))?;
    Ok(db.write(|tx| tx.drop_table("copy"))?)
}

pub fn save_with_log() -> Outcome {
    let (temporary, kept) = (tempfile::tempdir()?, recovery::kept_folder());
    let folder = temporary.path();
    make_history(&Database::open_with(folder, recovery::options())?)?;
    if kept.exists() {
        fs::remove_dir_all(&kept)?;
    }
    for name in ["partitions", "checkpoints"] {
        recovery::copy_files(&folder.join(name), &kept.join(name));
    }
    let identity = fs::read(folder.join("database"))?;
    fs::write(kept.join("database"), &identity)?;

    let segment = SegmentId { database: Identity::decode(&identity)?.database, number: SegmentNumber(1) };
    let (log, mut offset) = (fs::read(folder.join(SEGMENT))?, SEGMENT_HEADER_BYTES as usize);
    let mut records = Vec::<u8>::new();
    while let Some(header) = Header::parse(&log[offset..], segment, offset as u64) {
        let length = u32::from_le_bytes(log[offset + 4..offset + 8].try_into()?) as usize;
        records.extend([SEPARATOR, &[0], &log[offset + HEADER_BYTES..][..length]].concat());
        offset += header.record_bytes();
    }
    save("recovery", "log-alone", &[&[0], &records])?;
    save("recovery", "with-checkpoint", &[&[WITH_CHECKPOINT | WITH_HEAD], &records])
}
