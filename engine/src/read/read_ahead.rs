//! Bringing a scan's next file from the disk while the present one is decoded.
//!
//! A batch takes a little of every column, so its page faults look random, and the system answers each with a short read.
//! A thread that touches whole columns in order gets long ones, and does the waiting.

use std::sync::Arc;

use firndb_format::ColumnId;

use crate::Result;
use crate::partitions::{Selection, Store};

/// A smaller file is read before a thread could help.
const SMALLEST_FILE: u64 = 2 << 20;

/// Passes `selections` on, and starts to page in the `columns` of each one step before it is given.
pub(super) fn reading_ahead(
    store: Arc<Store>,
    columns: Vec<ColumnId>,
    selections: impl Iterator<Item = Result<Selection>>,
) -> impl Iterator<Item = Result<Selection>> {
    let columns: Arc<[ColumnId]> = columns.into();
    let started = selections.inspect(move |selection| {
        if let Ok(selection) = selection {
            start(&store, &columns, selection);
        }
    });
    let mut started = started.peekable();
    std::iter::from_fn(move || {
        let next = started.next()?;
        if next.as_ref().is_ok_and(is_most_of_a_large_file) {
            started.peek();
        }
        Some(next)
    })
}

fn is_most_of_a_large_file(selection: &Selection) -> bool {
    selection.partition.stored_bytes() >= SMALLEST_FILE
        && selection.rows() * 2 >= selection.partition.rows as usize
}

/// A failure to open the file or to start a thread is passed over, since the read itself goes on or reports it.
fn start(store: &Store, columns: &Arc<[ColumnId]>, selection: &Selection) {
    if !columns.is_empty()
        && store.files.are_mapped()
        && is_most_of_a_large_file(selection)
        && let Ok(file) = store.open(&selection.partition)
    {
        let (columns, thread) =
            (Arc::clone(columns), std::thread::Builder::new().name("firn-read".to_owned()));
        let _ = thread.spawn(move || file.reader.page_in(&columns));
    }
}
