//! Drawing a sequence's numbers. Each is reserved by a commit of its own before it is used, so that neither a rollback
//! nor a kill gives it out again.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::Int64Array;
use firndb::layer::definitions::{self, NumberSequence, ObjectId};
use firndb::{Database, Name, ObjectInfo, Snapshot, code};
use firndb_query::Raise;
use firndb_query::binder::Numbers;
use parking_lot::Mutex;

use crate::{Error, Result};

/// Numbers that are reserved and not yet given: the `left` ones before `stored.next`.
struct Block {
    stored: NumberSequence,
    left: usize,
}

/// What a session has reserved, by the sequences' IDs.
#[derive(Clone, Default)]
pub(crate) struct Reserved(Arc<Mutex<HashMap<u64, Block>>>);

impl Reserved {
    /// A source of the sequence's numbers, which reserves at least `fewest` at a time.
    pub fn numbers(&self, database: &Database, sequence: &ObjectInfo, fewest: usize) -> Numbers {
        let (blocks, database, id, name) = (self.clone(), database.clone(), sequence.id(), sequence.name());
        Box::new(move |count| {
            if count == 0 {
                return Ok(Int64Array::from_iter_values([]));
            }
            let mut blocks = blocks.0.lock();
            // Once another has drawn or the step has changed, what is left would come out of order.
            let present = read(&database.snapshot()?, id, &name)?.1;
            let mut block = match blocks.remove(&id) {
                Some(block) if block.stored == present && block.left >= count => block,
                old => reserve(&database, (id, &name), old.as_ref(), count.max(fewest))?,
            };
            let NumberSequence { next, step, .. } = block.stored;
            let before_next = |places: usize| (i128::from(next) - places as i128 * i128::from(step)) as i64;
            let numbers = Int64Array::from_iter_values((0..count).map(|nth| before_next(block.left - nth)));
            block.left -= count;
            blocks.insert(id, block);
            Ok(numbers)
        })
    }
}

fn read(snapshot: &Snapshot, id: u64, name: &Name) -> Result<(ObjectInfo, NumberSequence)> {
    let dropped = || Error::new(code::NOT_FOUND, format!("Sequence '{name}' has been dropped or replaced."));
    let object = definitions::referent(snapshot, ObjectId(id)).ok_or_else(dropped)?;
    Ok((object.clone(), definitions::read(&object)?))
}

/// A block of `count` numbers, which starts with what is left of the `old` one if nothing came between.
fn reserve(
    database: &Database,
    (id, name): (u64, &Name),
    old: Option<&Block>,
    count: usize,
) -> Result<Block> {
    let work = |transaction: &mut firndb::Transaction| -> Result<Block> {
        let (object, mut stored) = read(transaction, id, name)?;
        let kept = old.filter(|old| old.stored == stored).map_or(0, |old| old.left);
        let end = i128::from(stored.next) + count.saturating_sub(kept) as i128 * i128::from(stored.step);
        stored.next = end.try_into().map_err(|_| {
            Error::new(code::OUT_OF_RANGE, format!("Sequence '{name}' has run out of 64-bit numbers."))
        })?;
        definitions::replace(transaction, &object, &stored)?;
        Ok(Block { stored, left: count.max(kept) })
    };
    Ok(database.write(|transaction| Ok(work(transaction)?))?)
}
