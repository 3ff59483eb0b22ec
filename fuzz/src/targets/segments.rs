//! Damage to a log of several segments, which must then give a prefix of its commits or an error.
//!
//! The first byte holds options. Each five after it are one damage: its kind, the record, two for the place in it, and a byte.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch};
use firndb::testing::Disk;
use firndb::{Database, Result};
use firndb_format::SegmentNumber;
use firndb_format::log::{HEADER_BYTES, Header, Identity, SEGMENT_HEADER_BYTES, SegmentId};
use firndb_format::testing::Choices;

use super::recovery::{examine, options};
use crate::record::Record;

pub const COMMITS: i64 = 12;
const MOST_DAMAGE: usize = 8;

// The options.
const WITHOUT_CHECKPOINT: u8 = 1;
const WITHOUT_HEAD: u8 = 2;
const PLAIN_READS: u8 = 4;

type Files = BTreeMap<String, Vec<u8>>;

/// Where a record lies in the undamaged log.
struct Place {
    segment: SegmentId,
    header: Header,
    bytes: Range<usize>,
}

static WHOLE: LazyLock<(Files, Vec<Place>)> = LazyLock::new(|| {
    let files = write_database();
    let records = records_of(&files);
    (files, records)
});

fn name_of(segment: SegmentId) -> String {
    format!("log/{:016x}.log", segment.number.0)
}

/// A row in each commit, too random to compress. The simulated disk gives the same bytes in every process.
fn write_database() -> Files {
    let (disk, mut random) = (Disk::new(0), Choices::seeded(0));
    let db = disk.open(options()).unwrap();
    for id in 0..COMMITS {
        let noise = Vec::from_iter((0..24 << 10).map(|_| random.below(256) as u8));
        let columns: [(_, ArrayRef); 2] = [
            ("id", Arc::new(Int64Array::from(vec![id]))),
            ("noise", Arc::new(BinaryArray::from_iter_values([noise]))),
        ];
        let row = RecordBatch::try_from_iter(columns).unwrap();
        db.write(|tx| {
            if id == 0 {
                tx.create_table("t", &row.schema())?;
                tx.create_stream("s", "t")?;
            }
            tx.append("t", [&row])
        })
        .unwrap();
        if id == 3 {
            db.maintain().unwrap();
        }
    }
    drop(db);
    disk.names("").into_iter().map(|name| (name.clone(), disk.read(&name))).collect()
}

fn records_of(files: &Files) -> Vec<Place> {
    let (database, mut records) = (Identity::decode(&files["database"]).unwrap().database, Vec::new());
    for segment in (1..).map(|number| SegmentId { database, number: SegmentNumber(number) }) {
        let (Some(file), mut start) = (files.get(&name_of(segment)), SEGMENT_HEADER_BYTES as usize) else {
            break;
        };
        while let Some(header) = Header::parse(&file[start..], segment, start as u64) {
            let bytes = start..start + header.record_bytes();
            start = bytes.end;
            records.push(Place { segment, header, bytes });
        }
    }
    records
}

/// Does one damage, and says whether it made the record's checksums fit again.
fn damage(files: &mut Files, [kind, record, low, high, byte]: [u8; 5]) -> bool {
    let (whole, records) = &*WHOLE;
    let place = |number: u8| &records[usize::from(number) % records.len()];
    let (Place { segment, header, bytes }, offset) =
        (place(record), usize::from(u16::from_le_bytes([low, high])));
    let (name, at) = (name_of(*segment), bytes.start + offset % bytes.len());
    let Some(file) = files.get_mut(&name).filter(|file| file.len() >= bytes.end) else { return false };
    match kind % 10 {
        0 => file[at] ^= byte,
        1 => file[offset % SEGMENT_HEADER_BYTES as usize] ^= byte,
        2 => file[at..bytes.end].fill(0),
        3 => file[at..].fill(0),
        4 => file.truncate(at),
        5 => _ = files.remove(&name),
        6 => *file = whole[&name_of(place(byte).segment)].clone(),
        forgery => {
            let mut payload =
                whole[&name][bytes.start + HEADER_BYTES..][..header.payload_bytes() as usize].to_vec();
            let (mut sequence, mut synced, length) = (header.sequence.0, header.synced.0, payload.len());
            match forgery {
                7 => (sequence, synced) = (sequence ^ u64::from(low), synced ^ u64::from(high)),
                // A commit's links and counts are at both ends of its payload, around the rows.
                8 if length > 0 => payload[offset % length] = byte,
                9 if length > 0 => payload[length - 1 - offset % length] = byte,
                _ => {}
            }
            let is_compressed = whole[&name][bytes.start + 29] & 1 == 1;
            let record = Record { kind: header.kind, is_compressed, sequence, synced, payload: &payload };
            file[bytes.clone()].copy_from_slice(&record.frame(*segment, bytes.start as u64));
            return true;
        }
    }
    false
}

/// Makes the database that `input` stands for in `folder`, and says whether it has a forged record.
pub fn lay_out(input: &[u8], folder: &Path) -> bool {
    let (mut files, mut is_forged) = (WHOLE.0.clone(), false);
    for bytes in input[1..].as_chunks().0.iter().take(MOST_DAMAGE) {
        is_forged |= damage(&mut files, *bytes);
    }
    files.retain(|name, _| input[0] & WITHOUT_CHECKPOINT == 0 || !name.starts_with("checkpoints/"));
    if input[0] & WITHOUT_HEAD != 0 {
        files.insert("head".to_owned(), Vec::new());
    }
    for (name, bytes) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    is_forged
}

/// The IDs that the table has, in order.
pub fn stored_ids(folder: &Path) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    for batch in Database::open_with(folder, options().read_only(true))?.snapshot()?.scan("t")? {
        ids.extend(batch?["id"].as_primitive::<Int64Type>().values());
    }
    ids.sort_unstable();
    Ok(ids)
}

pub fn run(input: &[u8]) {
    let Some(&choices) = input.first() else { return };
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().join("damaged");
    if !lay_out(input, &folder)
        && let Ok(ids) = stored_ids(&folder)
    {
        // The head says that every commit was durable. Without it, the last ones may pass for a torn write.
        let count = if choices & WITHOUT_HEAD == 0 { COMMITS } else { ids.len() as i64 };
        assert_eq!(ids, Vec::from_iter(0..count));
    }
    examine(&folder, choices & PLAIN_READS != 0);
}
