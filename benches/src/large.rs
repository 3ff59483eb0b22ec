//! The same number of changes, in a table and in one ten times larger.

use std::path::Path;

use anyhow::Result;
use arrow::array::RecordBatch;
use firndb::Database;

use crate::check::{self, Change};
use crate::orders::{self, KEY, STREAM, TABLE};
use crate::workloads::{median, merge_rows, timed};

const READS: usize = 21;
/// More than any key of the generated orders.
const KEY_SHIFT: i64 = 1 << 32;

#[derive(clap::Args)]
pub struct Large {
    /// How many orders the smaller table has
    #[arg(long, default_value_t = crate::FULL_ROWS, value_parser = crate::row_count())]
    rows: usize,
}

impl Large {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let table: Vec<_> = orders::generate(self.rows).collect::<Result<_, _>>()?;
        println!("| rows | merge | first read | later reads | bytes of a read |\n|--:|--:|--:|--:|--:|");
        let (small, large) =
            (measure(&table, 1, &scratch.join("small"))?, measure(&table, 10, &scratch.join("large"))?);
        let [merge, first, later, bytes] = std::array::from_fn(|index| large[index] / small[index]);
        println!("| ratio | {merge:.2}× | {first:.2}× | {later:.2}× | {bytes:.2}× |");
        Ok(())
    }
}

/// The table is `copies` of the orders under later and later keys, and the changes are spread over all of them.
fn measure(table: &[RecordBatch], copies: i64, folder: &Path) -> Result<[f64; 4]> {
    let (db, rows) = (Database::open(folder)?, orders::count(table));
    let copied = (0..copies)
        .flat_map(|copy| table.iter().map(move |batch| orders::with_later_keys(batch, copy * KEY_SHIFT)));
    let mut tx = db.begin()?;
    tx.create_table(TABLE, &table[0].schema())?;
    tx.append(TABLE, copied)?;
    tx.commit()?;
    db.write(|tx| tx.create_stream(STREAM, TABLE))?;

    let positions = orders::scattered(rows, merge_rows(rows));
    let shares = positions.chunks(positions.len().div_ceil(copies as usize)).zip(0..);
    let old =
        shares.map(|(share, copy)| orders::with_later_keys(&orders::pick(table, share)?, copy * KEY_SHIFT));
    let old: Vec<_> = old.collect::<Result<_, _>>()?;
    let change = Change {
        new: old.iter().map(|batch| orders::with_clerk(batch, "merged")).collect::<Result<_, _>>()?,
        old,
    };
    let (merge, _) = timed(|| Ok(db.write(|tx| tx.merge(TABLE, &[KEY], &change.new))?))?;

    let read = || Ok(db.snapshot()?.read_stream(STREAM)?.into_iter().collect::<Result<Vec<_>, _>>()?);
    let before = db.io_stats().bytes_read;
    let (first, delta) = timed(read)?;
    let bytes = db.io_stats().bytes_read - before;
    let later = median((0..READS).map(|_| Ok(timed(read)?.0)).collect::<Result<_>>()?);
    check::delta(&delta, &change)?;
    println!(
        "| {} | {:.2} ms | {:.2} ms | {:.2} ms | {bytes} |",
        rows * copies as usize,
        merge * 1e3,
        first * 1e3,
        later * 1e3
    );
    Ok([merge, first, later, bytes as f64])
}
