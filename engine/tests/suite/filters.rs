//! Skipping partitions and blocks never changes an answer: each filter is checked against every row.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};
use firndb::Filter;
use rand::prelude::*;

use crate::support::*;

/// Stores each group of values by itself, in the log and in a file, and tries every comparison with `probes`.
fn check<T: Clone + std::fmt::Debug>(
    groups: &[Vec<Option<T>>],
    probes: &[T],
    array: impl Fn(Vec<Option<T>>) -> ArrayRef,
    order: impl Fn(&T, &T) -> Ordering,
) {
    let (db, mut all) = (Fixture::empty(), Vec::new());
    let rows = |first: usize, values: Vec<Option<T>>| {
        let id = integers((first as i64..).take(values.len()));
        batch([("id", id), ("padding", texts(vec![" ".repeat(700); values.len()])), ("x", array(values))])
    };
    db.create(&rows(0, Vec::new()));
    for (group, size) in groups.iter().flat_map(|group| [(group, group.len()), (group, 100)]) {
        let values: Vec<_> = group.iter().cycle().take(size).cloned().collect();
        db.commit(|tx| tx.append("t", [rows(all.len(), values.clone())]));
        all.extend(values);
    }
    assert_eq!(db.now().table("t").unwrap().files(), groups.len() as u64);

    for _compacted in [false, true] {
        let scan = db.now().scan("t").unwrap().columns(&["id"]).unwrap();
        let rows_where = |holds: &dyn Fn(&Option<T>) -> bool| -> Vec<i64> {
            (0..).zip(&all).filter(|(_, value)| holds(value)).map(|(id, _)| id).collect()
        };
        let passing = |filter| ids(scan.clone().filter(filter).unwrap());
        for probe in probes {
            let value = array(vec![Some(probe.clone())]);
            type Passes = fn(Ordering) -> bool;
            let comparisons: [(Filter, Passes); 4] = [
                (Filter::eq("x", value.clone()), Ordering::is_eq),
                (Filter::lt("x", value.clone()), Ordering::is_lt),
                (Filter::le("x", value.clone()), Ordering::is_le),
                (Filter::is_in("x", value.clone()), Ordering::is_eq),
            ];
            for (filter, holds) in comparisons {
                for (filter, wanted) in [(filter.clone(), true), (!filter, false)] {
                    let expected =
                        rows_where(&|x| x.as_ref().is_some_and(|x| holds(order(x, probe)) == wanted));
                    assert!(passing(filter.clone()) == expected, "{filter:?}");
                }
            }
            let equal = rows_where(&|x| x.as_ref().is_some_and(|x| order(x, probe).is_eq()));
            assert!(
                ids(scan.clone().matching(&batch([("x", value)])).unwrap()) == equal,
                "the key {probe:?}"
            );
            let with_null = Filter::is_in("x", array(vec![Some(probe.clone()), None]));
            assert!(
                passing(with_null.clone()) == equal && passing(!with_null).is_empty(),
                "{probe:?} or NULL"
            );
        }
        assert_eq!(passing(Filter::is_null("x")), rows_where(&Option::is_none));
        assert_eq!(passing(!Filter::is_null("x")), rows_where(&Option::is_some));
        assert_eq!(
            ids(scan.matching(&batch([("x", array(vec![None]))])).unwrap()),
            rows_where(&Option::is_none)
        );
        db.maintain().unwrap();
    }
}

#[test]
fn nan_is_greatest_and_the_zeros_are_equal() {
    let probes = [f64::NAN, -f64::NAN, -0.0, 0.0, 1.5, f64::INFINITY, f64::NEG_INFINITY];
    let mut groups: Vec<_> = probes.iter().map(|value| vec![Some(*value)]).collect();
    groups.extend([vec![None], vec![Some(1.0), Some(-f64::NAN), None], vec![Some(-1.0), Some(-0.0)]]);
    let order = |a: &f64, b: &f64| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    check(&groups, &probes, |values| Arc::new(Float64Array::from(values)), order);
}

#[test]
fn long_strings_may_differ_only_at_their_ends() {
    let long = |letter: char, end: &str| letter.to_string().repeat(100) + end;
    let probes =
        [String::new(), long('p', ""), long('p', "a"), long('p', "b"), long('é', "a"), long(char::MAX, "a")];
    let mut groups: Vec<_> = probes.iter().map(|value| vec![Some(value.clone())]).collect();
    groups.extend([vec![None], vec![Some(long('p', "a")), None, Some(long('p', "c"))]]);
    check(&groups, &probes, |values| Arc::new(StringArray::from(values)), Ord::cmp);
}

#[test]
fn random_mixtures_of_awkward_values_are_never_skipped() {
    fn groups<T: Clone>(values: &[T], rng: &mut StdRng) -> Vec<Vec<Option<T>>> {
        // One place past the end stands for NULL.
        let mut group =
            |size| (0..size).map(|_| values.get(rng.random_range(0..=values.len())).cloned()).collect();
        [1, 2, 2, 3, 4].map(&mut group).into()
    }
    let floats = [f64::NAN, -f64::NAN, -0.0, 0.0, -1.5, f64::INFINITY];
    let ends = [('p', ""), ('p', "a"), ('p', "b"), ('é', "a"), (char::MAX, "a")];
    for seed in 0..scaled(1, 50) {
        let mut rng = StdRng::seed_from_u64(seed);
        let order = |a: &f64, b: &f64| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        check(&groups(&floats, &mut rng), &floats, |values| Arc::new(Float64Array::from(values)), order);
        let length = rng.random_range(1..100);
        let strings = ends.map(|(letter, end)| letter.to_string().repeat(length) + end);
        check(&groups(&strings, &mut rng), &strings, |values| Arc::new(StringArray::from(values)), Ord::cmp);
    }
}
