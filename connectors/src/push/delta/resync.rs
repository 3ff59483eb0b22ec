//! Making the table equal to its source, whatever it holds, by writing the difference.
//!
//! Both sides' keys are sorted together, each with a hash of its row. The source's rows wait in a temporary file.

use std::fs::File;
use std::io::{BufReader, Seek};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use firndb::Result;
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_128;

use super::draft::{Deleted, Draft};
use super::keys::{self, Sorter, spill_fault};
use super::reading::{Origin, Reading, select};
use super::types::Shape;
use super::vectors;
use super::writing::Writer;
use crate::push::target::{ChangeKind, Layout, Resync, duplicate_key};

/// The source counts as file 0, so that its row comes first among those of a key. The table's files follow.
const SOURCE: usize = 0;

/// The rows of a file that the other side lacks.
#[derive(Clone, Default)]
struct Differing {
    all: RoaringTreemap,
    /// Those whose key the other side has.
    updated: RoaringTreemap,
}

/// Puts the difference into the draft, and counts it.
pub(super) fn apply(draft: &mut Draft, resync: Resync<'_>) -> Result<u64> {
    let (store, shape, mut sorter) = (draft.store, draft.shape, Sorter::default());
    let source = spool(shape, resync.rows, &mut sorter)?;
    let (files, keeps_files) = (Vec::from_iter(draft.files.values().cloned()), draft.keeps_schema());
    let reading = Reading::by_name(
        &shape.schema,
        if keeps_files { Origin::Stored } else { Origin::StoredIfConvertible },
    );
    for (at, file) in files.iter().enumerate() {
        let deleted = vectors::read(store, file)?;
        reading
            .visit(store, file, |first, rows| note(shape, &rows, (at + 1, first), &deleted, &mut sorter))?;
    }
    let differing = compare(sorter, files.len() + 1, resync.layout)?;
    let (arriving, leaving) = (&differing[SOURCE], &differing[SOURCE + 1..]);
    let removed: u64 = leaving.iter().map(|it| it.all.len()).sum();

    let mut changes = (removed > 0 || !keeps_files).then(|| Writer::of_changes(shape));
    let mut record =
        |draft: &mut Draft, rows: &RecordBatch, first: u64, of: &Differing, kinds: [ChangeKind; 2]| {
            let Some(changes) = &mut changes else { return Ok(()) };
            let numbers = (first..first + rows.num_rows() as u64).filter(|row| of.all.contains(*row));
            let kinds = Vec::from_iter(numbers.map(|row| kinds[usize::from(of.updated.contains(row))]));
            changes.write_changes(
                &mut draft.new,
                &select(rows, first, |row| of.all.contains(row))?,
                kinds.into_iter(),
            )
        };
    let mut deleted = Deleted::new();
    for (file, leaving) in files.iter().zip(leaving).filter(|(_, leaving)| !leaving.all.is_empty()) {
        reading.visit(store, file, |first, rows| {
            record(draft, &rows, first, leaving, [ChangeKind::Delete, ChangeKind::BeforeUpdate])
        })?;
        deleted.insert(file.path.clone(), vectors::read(store, file)? | &leaving.all);
    }
    if keeps_files {
        draft.delete(deleted)?;
    } else {
        draft.files.clear();
    }
    let (mut data, mut first) = (draft.data_writer(), 0);
    for rows in StreamReader::try_new(BufReader::new(source), None).map_err(spill_fault)? {
        let rows = rows.map_err(spill_fault)?;
        record(draft, &rows, first, arriving, [ChangeKind::Insert, ChangeKind::AfterUpdate])?;
        data.write(&mut draft.new, &select(&rows, first, |row| !keeps_files || arriving.all.contains(row))?)?;
        first += rows.num_rows() as u64;
    }
    let added = data.finish(&mut draft.new)?;
    draft.add(added);
    if let Some(mut changes) = changes {
        draft.changes = changes.finish_some(&mut draft.new)?;
    }
    Ok(removed + arriving.all.len() - arriving.updated.len())
}

fn spool(
    shape: &Shape,
    rows: &mut dyn Iterator<Item = Result<RecordBatch>>,
    sorter: &mut Sorter,
) -> Result<File> {
    let mut file = tempfile::tempfile().map_err(spill_fault)?;
    let mut writer = StreamWriter::try_new_buffered(&file, &shape.schema).map_err(spill_fault)?;
    let mut first = 0;
    for rows in rows {
        let rows = shape.hold(&rows?)?;
        note(shape, &rows, (SOURCE, first), &RoaringTreemap::new(), sorter)?;
        writer.write(&rows).map_err(spill_fault)?;
        first += rows.num_rows() as u64;
    }
    writer.finish().and_then(|()| writer.flush()).map_err(spill_fault)?;
    drop(writer);
    file.rewind().map_err(spill_fault)?;
    Ok(file)
}

/// Gives the sorter each live row's key, followed by its file (8 bytes), its number (8) and its hash (16).
fn note(
    shape: &Shape,
    rows: &RecordBatch,
    (file, first): (usize, u64),
    deleted: &RoaringTreemap,
    sorter: &mut Sorter,
) -> Result<()> {
    let (key, mut whole) = (shape.key_of(rows), Vec::new());
    for (row, number) in (0..rows.num_rows()).zip(first..).filter(|(_, number)| !deleted.contains(*number)) {
        whole.clear();
        keys::encode(rows.columns(), row, &mut whole);
        sorter.push_with(|out| {
            keys::encode(&key, row, out);
            out.extend((file as u64).to_be_bytes());
            out.extend(number.to_be_bytes());
            out.extend(xxh3_128(&whole).to_be_bytes());
        })?;
    }
    Ok(())
}

fn compare(sorter: Sorter, files: usize, layout: &Layout) -> Result<Vec<Differing>> {
    let mut differing = vec![Differing::default(); files];
    // The source's last key, and its row and hash until one of the table's rows is paired with it.
    let (mut source_key, mut unpaired) = (Vec::new(), None);
    sorter.drain(|record| {
        let (key, rest) = record.split_at(record.len() - 32);
        let [file, row, hash @ ..] = [0, 1, 2, 3].map(|at| u64::from_be_bytes(rest.as_chunks().0[at]));
        if file as usize == SOURCE {
            if key == source_key {
                return Err(duplicate_key(layout, None));
            }
            key.clone_into(&mut source_key);
            if let Some((inserted, _)) = unpaired.replace((row, hash)) {
                differing[SOURCE].all.insert(inserted);
            }
            return Ok(());
        }
        match unpaired.take_if(|_| key == source_key) {
            Some((_, source_hash)) if source_hash == hash => {}
            Some((source_row, _)) => {
                for (file, row) in [(SOURCE, source_row), (file as usize, row)] {
                    differing[file].all.insert(row);
                    differing[file].updated.insert(row);
                }
            }
            None => differing[file as usize].all.extend([row]),
        }
        Ok(())
    })?;
    differing[SOURCE].all.extend(unpaired.map(|(inserted, _)| inserted));
    Ok(differing)
}
