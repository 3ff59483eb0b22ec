//! Sort keys order rows as their values do, and an order index gives them back in that order.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::ArrayRef;
use firndb_format::order_index::{OrderIndex, build};
use firndb_format::testing::{Choices, drawn, for_all, random_array, random_type};
use firndb_format::values::{Bound, SortKeys, has_order};
use firndb_format::{PartitionId, Source};

fn key(rng: &mut Choices) -> Vec<ArrayRef> {
    let rows = rng.one_of(&[1, 2, 63, 64, 65, 300]);
    let types: Vec<_> = (0..=rng.below(3)).map(|_| random_type(rng, 0)).collect();
    let types = types.into_iter().map(|it| if has_order(&it) { it } else { arrow_schema::DataType::Int64 });
    types.map(|data_type| random_array(rng, &data_type, rows)).collect()
}

fn by_values(columns: &[ArrayRef], first: usize, second: usize) -> Ordering {
    let in_column = |column: &ArrayRef| match (Bound::of(column, first), Bound::of(column, second)) {
        (Some(first), Some(second)) => first.compare(&second).unwrap(),
        (first, second) => first.is_none().cmp(&second.is_none()),
    };
    columns.iter().map(in_column).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

#[test]
fn an_index_gives_the_rows_in_the_order_of_their_values() {
    for_all(200, drawn(key), |columns| {
        let (keys, id) = (SortKeys::of(&columns).unwrap(), PartitionId::default());
        let rows = keys.len() as u32;
        let index = OrderIndex::open(Source::Memory(build(id, 7, &keys).into()), id, 7, rows, Arc::default())
            .unwrap();
        let mut wanted: Vec<u32> = (0..rows).collect();
        wanted.sort_by(|a, b| by_values(&columns, *a as usize, *b as usize));
        let mut given = Vec::new();
        for ranks in [0..rows / 3, rows / 3..rows] {
            let read = index.read(ranks, |key, position| {
                assert_eq!(key, keys.get(position as usize));
                given.push(position);
            });
            read.unwrap();
        }
        assert_eq!(given, wanted);
        for row in (0..keys.len()).step_by(37) {
            let less = (0..keys.len()).filter(|other| by_values(&columns, *other, row).is_lt()).count();
            assert_eq!(index.rank(keys.get(row)).unwrap() as usize, less);
        }
    });
}
