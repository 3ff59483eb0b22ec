//! Whatever a table declares and however it was written, its reads give what a plain map of its rows does.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, StringArray};
use firndb::{ACTION_COLUMN, Filter, Result, RowEdit, Snapshot, TableOptions, Transaction};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const IDS: i64 = 6000;

type Rows = BTreeMap<i64, Option<String>>;

/// Text with ties, NULLs, the bytes that sort keys escape, and a shared start that is longer than statistics keep.
fn text(number: i64) -> Option<String> {
    let number = (number * 7919) % 1500;
    let start = ["", "a\0", "a\u{1}", "a", "a start of more than thirty-two bytes/"][number as usize % 5];
    (number % 23 != 0).then(|| format!("{start}{number}"))
}

fn rows_of(rows: &[(i64, Option<String>)]) -> RecordBatch {
    let texts = StringArray::from_iter(rows.iter().map(|(_, v)| v.as_deref()));
    RecordBatch::try_from_iter_with_nullable([
        ("id", integers(rows.iter().map(|(id, _)| *id)), false),
        ("v", Arc::new(texts) as _, true),
        ("padding", crate::support::texts(rows.iter().map(|(id, _)| format!("{id:40}"))), true),
    ])
    .unwrap()
}

fn listed(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<(i64, Option<String>)> {
    let of = |batch: RecordBatch| {
        let ids = batch["id"].as_primitive::<Int64Type>().values().to_vec();
        ids.into_iter()
            .zip(batch["v"].as_string::<i32>().iter().map(|v| v.map(str::to_owned)))
            .collect::<Vec<_>>()
    };
    collect(batches).into_iter().flat_map(of).collect()
}

#[derive(Clone, Debug)]
enum Step {
    /// Upserts `count` scattered rows in calls of `each`, and may compact before it commits.
    Merge {
        seed: i64,
        count: i64,
        each: usize,
        compacts: bool,
    },
    DeleteRange(i64, i64),
    DeleteById(i64),
    Cluster(&'static [&'static str]),
    Optimize,
    Reopen,
    Consume,
}

fn step() -> impl Strategy<Value = Step> {
    let size = prop_oneof![(1..40_i64, 1..3_usize), (1500..4000_i64, Just(usize::MAX))];
    prop_oneof![
        5 => (0..IDS, size, any::<bool>()).prop_map(|(seed, (count, each), compacts)| Step::Merge { seed, count, each, compacts }),
        1 => (0..IDS, 0..300_i64).prop_map(|(start, length)| Step::DeleteRange(start, start + length)),
        1 => (0..IDS).prop_map(Step::DeleteById),
        1 => prop::sample::select(vec![&[][..], &["v"], &["v", "id"], &["id"]]).prop_map(Step::Cluster),
        2 => Just(Step::Optimize),
        1 => Just(Step::Reopen),
        1 => Just(Step::Consume),
    ]
}

fn declarations() -> [TableOptions; 4] {
    let keyed = TableOptions::default().key(&["id"]);
    let enforced = TableOptions::default().primary_key(&["id"]);
    [
        keyed.clone(),
        keyed.cluster_by(&["v", "id"]),
        enforced.clone().index("by_v", &["v", "id"]),
        enforced.cluster_by(&["v"]),
    ]
}

fn play(db: &mut Fixture, rows: &mut Rows, replica: &mut Rows, step: &Step) {
    match *step {
        Step::Merge { seed, count, each, compacts } => {
            let new: Vec<_> = (0..count).map(|nth| ((seed + nth * 2459) % IDS, text(seed + nth))).collect();
            let mut tx = db.begin().unwrap();
            for some in new.chunks(each) {
                tx.merge("t", &["id"], [rows_of(some)]).unwrap();
            }
            rows.extend(new);
            check(&tx, rows, seed);
            if compacts {
                db.optimize("t").unwrap();
            }
            tx.commit().unwrap();
        }
        Step::DeleteRange(start, end) => {
            db.commit(|tx| tx.delete("t", Filter::ge("id", start).and(Filter::lt("id", end))));
            rows.retain(|id, _| !(start..end).contains(id));
        }
        Step::DeleteById(from) => {
            let Some(id) = rows.range(from..).next().map(|(id, _)| *id) else { return };
            let delete = |tx: &mut Transaction| {
                tx.edit_rows("t", None, [Ok(RowEdit::Delete(vec![row_id(tx, id)].into()))])
            };
            db.commit(delete);
            rows.remove(&id);
        }
        Step::Cluster(columns) => db.commit(|tx| tx.cluster_by("t", columns)),
        Step::Optimize => _ = db.optimize("t").unwrap(),
        Step::Reopen => db.reopen(),
        Step::Consume => {
            let changes = collect(consume(db, "s"));
            let actions = changes.iter().flat_map(|batch| batch[ACTION_COLUMN].as_string::<i32>());
            let (mut inserts, mut deletes) = (Vec::new(), Vec::new());
            for (action, row) in actions.zip(listed(changes.iter().cloned().map(Ok))) {
                if action == Some("INSERT") { inserts.push(row) } else { deletes.push(row) }
            }
            deletes.into_iter().for_each(|(id, v)| assert_eq!(replica.remove(&id), Some(v)));
            inserts.into_iter().for_each(|(id, v)| assert_eq!(replica.insert(id, v), None));
            assert!(replica == rows, "the stream's changes don't lead to the table");
        }
    }
}

fn check(now: &Snapshot, rows: &Rows, seed: i64) {
    for id in (0..4).map(|nth| (seed + nth * 2459) % IDS) {
        assert_eq!(listed(now.get("t", id).transpose()).pop().map(|(_, v)| v).as_ref(), rows.get(&id));
    }
    let word = |nth: i64| (seed + nth..).find_map(text).unwrap();
    let (a, b) = (word(0), word(700));
    let (low, high) = (a.clone().min(b.clone()), a.clone().max(b.clone()));
    type Test<'a> = Box<dyn Fn(i64, Option<&String>) -> bool + 'a>;
    let filters: [(Filter, Test); 7] = [
        (Filter::all(), Box::new(|_, _| true)),
        (Filter::gt("v", &low), Box::new(|_, v| v > Some(&low))),
        (
            Filter::ge("v", &low).and(Filter::le("v", &high)),
            Box::new(|_, v| (Some(&low)..=Some(&high)).contains(&v)),
        ),
        (Filter::eq("v", &a).or(Filter::eq("v", &b)), Box::new(|_, v| v == Some(&a) || v == Some(&b))),
        (Filter::eq("v", &a).and(Filter::gt("id", 3000)), Box::new(|id, v| v == Some(&a) && id > 3000)),
        (Filter::is_in("id", integers(seed..seed + 9)), Box::new(|id, _| (seed..seed + 9).contains(&id))),
        (
            Filter::lt("id", seed).and(Filter::ge("id", seed - 90)),
            Box::new(|id, _| (seed - 90..seed).contains(&id)),
        ),
    ];
    for (nth, (filter, test)) in (0..).zip(filters) {
        let mut wanted: Vec<_> =
            rows.iter().filter(|(id, v)| test(**id, v.as_ref())).map(|(id, v)| (*id, v.clone())).collect();
        let scan = now.scan("t").unwrap().columns(&["id", "v"]).unwrap().filter(filter.clone()).unwrap();
        assert_eq!(ids(scan.clone()), wanted.iter().map(|(id, _)| *id).collect::<Vec<_>>(), "{filter:?}");
        let (is_by_v, is_reversed) = ((seed + nth) % 3 != 0, (seed / 3 + nth) % 2 == 0);
        let limit = [1, 37, 100, usize::MAX][(seed / 6 + nth) as usize % 4];
        assert_eq!(count(scan.clone().limit(limit)), wanted.len().min(limit));
        if is_by_v {
            wanted.sort_by(|(id, v), (other_id, other)| {
                (v.is_none(), v, id).cmp(&(other.is_none(), other, other_id))
            });
        }
        let mut ordered = scan.order_by(if is_by_v { &["v", "id"] } else { &["id"] }).unwrap().limit(limit);
        if is_reversed {
            wanted.reverse();
            ordered = ordered.reversed();
        }
        wanted.truncate(limit);
        assert!(
            listed(ordered) == wanted,
            "{filter:?}, by v: {is_by_v}, reversed: {is_reversed}, limit: {limit}"
        );
    }
}

proptest! {
    #![proptest_config(Config {
        cases: scaled(10, 1000),
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    })]

    #[test]
    fn reads_and_streams_agree_with_a_map(declared in 0..4_usize, steps in prop::collection::vec(step(), 1..12)) {
        let (mut db, mut rows, mut replica) = (Fixture::empty(), Rows::new(), Rows::new());
        db.commit(|tx| {
            tx.create_table_with("t", &rows_of(&[]).schema(), declarations()[declared].clone())?;
            tx.create_stream("s", "t")
        });
        let load = Step::Merge { seed: 1, count: 3000, each: usize::MAX, compacts: false };
        for (nth, step) in (0..).zip([&load, &Step::Optimize, &Step::Consume].into_iter().chain(&steps).chain([&Step::Consume])) {
            play(&mut db, &mut rows, &mut replica, step);
            if matches!(step, Step::Optimize | Step::DeleteRange(..) | Step::Cluster(_)) {
                check(&db.now(), &rows, nth * 409);
            }
        }
        prop_assert!(firndb::verify(db.path()).unwrap().damage.is_empty());
    }
}

#[test]
fn rows_that_change_during_a_clustering_compaction_are_found_in_its_output() {
    let db = Fixture::with_options(firndb::Options::default());
    let mut rows: Rows = (0..IDS).map(|id| (id, text(id))).collect();
    db.commit(|tx| {
        tx.create_table_with("t", &rows_of(&[]).schema(), declarations()[3].clone())?;
        tx.append("t", [rows_of(&rows.clone().into_iter().collect::<Vec<_>>())])
    });
    for orders in [&["v"][..], &[], &["v", "id"], &["padding"]] {
        db.commit(|tx| tx.cluster_by("t", orders));
        std::thread::scope(|scope| {
            let compaction = scope.spawn(|| db.optimize("t").unwrap());
            while !compaction.is_finished() && rows.len() > 3000 {
                let id = *rows.keys().nth(rows.len() * 3 / 7).unwrap();
                db.commit(|tx| tx.delete("t", Filter::eq("id", id)));
                rows.remove(&id);
            }
        });
        check(&db.now(), &rows, 5);
    }
}
