//! A wrong rule, planted beside each model, is reported with a few operations.

use firndb::testing::{Disk, Model, Operation, Size, operations};
use firndb_format::testing::smallest_failure;
use proptest::strategy::Strategy;

use super::past;

/// The history that is left of the first one to break `rule`.
fn shrunk<T>(histories: impl Strategy<Value = Vec<T>>, rule: impl Fn(Vec<T>)) -> Vec<T> {
    let (reason, history) = (0..20).find_map(|seed| smallest_failure(seed, &histories, &rule)).unwrap();
    assert!(reason.contains("the planted rule"), "{reason}");
    history
}

#[test]
fn the_rule_that_a_table_never_loses_rows_shrinks_to_a_few_operations() {
    let history = shrunk(operations(Size::Log, 200), |history: Vec<Operation>| {
        let disk = Disk::new(0);
        let (mut model, mut before) = (Model::new(move |options| disk.open(options)), 0);
        for operation in &history {
            model.apply(operation);
            let rows = model.rows("plain").num_rows();
            assert!(rows >= before, "the planted rule");
            before = rows;
        }
    });
    // The least is a write that adds a row, one that takes it out, and their two commits.
    assert!((4..=5).contains(&history.len()), "{history:#?}");
}

#[test]
fn the_rule_that_no_file_is_ever_collected_shrinks_to_a_few_operations() {
    let history =
        shrunk(past::operations(16), |history| assert!(past::play(false, &history) == 0, "the planted rule"));
    assert!((1..=4).contains(&history.len()), "{history:#?}");
}
