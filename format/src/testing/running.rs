//! Running properties from fixed seeds, so that CI tests the same values each time.

use std::ops::Range;

use proptest::prelude::Strategy;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

/// The first `count` seeds, or 50 times as many under `FIRN_LONG_TESTS=1`, or only the one in `FIRN_SEED`.
pub fn seeds(count: u64) -> Range<u64> {
    if let Ok(seed) = std::env::var("FIRN_SEED") {
        let seed: u64 = seed.parse().expect("FIRN_SEED is a number");
        return seed..seed + 1;
    }
    let is_long = std::env::var_os("FIRN_LONG_TESTS").is_some_and(|value| value == "1");
    0..if is_long { 50 * count } else { count }
}

/// Runs `test` on the value of one seed. If it panics, gives the message and the simplest value that still panics.
pub fn smallest_failure<S: Strategy>(
    seed: u64,
    strategy: &S,
    test: impl Fn(S::Value),
) -> Option<(String, S::Value)> {
    let config = Config {
        cases: 1,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: u32::MAX - 1,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(strategy, |value| {
        test(value);
        Ok(())
    });
    match outcome.err()? {
        TestError::Fail(reason, value) => Some((reason.to_string(), value)),
        TestError::Abort(reason) => panic!("no value could be made: {reason}"),
    }
}

/// Runs `test` on the value of one seed, and fails with the seed and the simplest failing value.
#[track_caller]
pub fn check_seed<S: Strategy>(seed: u64, strategy: &S, test: impl Fn(S::Value)) {
    if let Some((reason, value)) = smallest_failure(seed, strategy, test) {
        panic!("FIRN_SEED={seed} fails: {reason}\nThe simplest input that fails is {value:#?}");
    }
}

/// Runs [`check_seed`] for each of the [`seeds`].
#[track_caller]
pub fn for_all<S: Strategy>(count: u64, strategy: S, test: impl Fn(S::Value)) {
    for seed in seeds(count) {
        check_seed(seed, &strategy, &test);
    }
}
