//! A wrong rule is reported with a small value.

use arrow_array::{Array, ArrayRef};
use firndb_format::testing::{Choices, drawn, drawn_list, random_array, random_type, smallest_failure};
use proptest::prelude::Strategy;

fn first_failure<S: Strategy>(strategy: S, rule: impl Fn(S::Value)) -> S::Value {
    (0..100).find_map(|seed| smallest_failure(seed, &strategy, &rule)).unwrap().1
}

#[test]
fn the_rule_that_no_array_has_a_null_shrinks_to_a_few_rows() {
    let arrays = drawn(|rng| {
        let (rows, data_type) = (1 + rng.below(500), random_type(rng, 3));
        random_array(rng, &data_type, rows)
    });
    let array = first_failure(arrays, |array: ArrayRef| assert!(array.len() < 2 || array.null_count() == 0));
    assert!(array.len() <= 3 && array.null_count() > 0, "{array:?}");
}

#[test]
fn a_list_shrinks_to_the_items_that_matter_and_those_to_their_least() {
    let numbers = drawn_list(300, |rng| rng.below(50));
    let rule = |numbers: Vec<usize>| assert!(numbers.iter().filter(|number| **number >= 37).count() < 3);
    assert_eq!(first_failure(numbers, rule), [37; 3]);
}

#[test]
fn both_parts_of_a_pair_shrink() {
    let number = || drawn(|rng| rng.below(60));
    assert_eq!(first_failure((number(), number()), |(a, b)| assert!(a < 7 || b < 11)), (7, 11));
}

#[test]
fn each_byte_of_a_fuzzer_is_one_choice() {
    let mut choices = Choices::of_bytes(&[0, 128, 255, 255, 100]);
    assert_eq!([(); 3].map(|()| choices.below(10)), [0, 5, 9]);
    assert!(choices.chance(0.01) && choices.has_bytes());
    assert_eq!((choices.weighted(&[1, 1, 2]), choices.has_bytes()), (1, false));
}
