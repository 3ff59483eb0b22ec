//! Each encoding is chosen for the values that it suits, and gives them back exactly.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::i256;
use firndb_format::testing::Choices;
use firndb_format::values::Stats;
use rand::prelude::*;

use super::{FIRST, assert_holds, file_of, open, sentence};
use crate::seeded::for_seeds;

/// Checks that the arrays that `make` gives come back, under encodings whose description starts with `expected`.
#[track_caller]
fn check<A: Array + 'static>(expected: &str, favour_size: bool, make: impl Fn(&mut Choices, usize) -> A) {
    for_seeds(5, |rng| {
        let rows = *[2047, 2048, 2049, rng.random_range(2050..5000)].choose(rng).unwrap();
        let array: ArrayRef = Arc::new(make(rng, rows));
        let encodings = assert_holds(rng, &file_of(std::slice::from_ref(&array), favour_size), &array);
        assert!(encodings.starts_with(expected), "{encodings} is not {expected}");
    });
}

fn bits_per_value(array: impl Array + 'static) -> f64 {
    let rows = array.len() as f64;
    open(file_of(&[Arc::new(array)], false)).unwrap().describe(FIRST).unwrap().stored_bytes as f64 * 8.0
        / rows
}

fn draw<T, A: From<Vec<T>>>(rng: &mut Choices, rows: usize, mut value: impl FnMut(&mut Choices) -> T) -> A {
    (0..rows).map(|_| value(rng)).collect::<Vec<_>>().into()
}

#[test]
fn constant() {
    check("constant", false, |rng, rows| Int64Array::from_value(rng.random(), rows));
    check("constant with NULLs constant", false, |_, rows| Int16Array::new_null(rows));
}

#[test]
fn packed_at_every_width() {
    let rng = &mut Choices::seeded(0);
    for width in 1..=64 {
        let base = rng.random::<i64>() >> 1;
        let array: Int64Array = draw(rng, 1100, |rng| base.wrapping_add(rng.random::<i64>() >> (64 - width)));
        assert_eq!(assert_holds(rng, &file_of(&[Arc::new(array.clone())], false), &array), "packed");
    }
}

#[test]
fn blocks_that_rise_fall_or_jump() {
    check("blocks", false, |rng, rows| {
        let (mut value, step) = (rng.random::<u64>(), *[1000, -1000, 1 << 40].choose(rng).unwrap());
        draw::<_, UInt64Array>(rng, rows, |rng| {
            value = value.wrapping_add_signed(step + rng.random_range(0..9));
            value
        })
    });
    check("blocks", false, |rng, rows| {
        Int64Array::from_iter_values(
            (0..rows as i64).map(|row| ((row / 1024) << 50) + rng.random_range(0..2000)),
        )
    });
}

#[test]
fn consecutive_row_ids_cost_almost_nothing() {
    assert!(bits_per_value(UInt64Array::from_iter_values(1 << 40..(1 << 40) + 50_000)) < 0.5);
}

#[test]
fn dictionary_of_integers() {
    check("dictionary(", false, |rng, rows| {
        let few: Vec<i64> = (0..rng.random_range(2..200)).map(|_| rng.random()).collect();
        draw::<_, Int64Array>(rng, rows, |rng| *few.choose(rng).unwrap())
    });
}

#[test]
fn runs() {
    check("runs(", false, |rng, rows| {
        let (mut values, longest) = (Vec::<i32>::new(), *[20, 300].choose(rng).unwrap());
        while values.len() < rows {
            values.resize(rows.min(values.len() + rng.random_range(1..longest)), rng.random());
        }
        Int32Array::from(values)
    });
    check("runs(", false, |rng, rows| {
        BooleanArray::from_iter((0..rows).map(|row| row == 1024 || rng.random_ratio(1, 900)))
    });
}

#[test]
fn scaled() {
    check("scaled(", false, |rng, rows| {
        draw::<_, TimestampNanosecondArray>(rng, rows, |rng| {
            rng.random_range(-9_000_000..9_000_000) * 1_000_000_000
        })
    });
}

#[test]
fn alp_for_decimals() {
    check("alp(packed, constant)", false, |rng, rows| {
        draw::<_, Float64Array>(rng, rows, |rng| f64::from(rng.random_range(-99_999..999_999)) / 100.0)
    });
    check("alp(packed, constant)", false, |rng, rows| {
        draw::<_, Float32Array>(rng, rows, |rng| f32::from(rng.random::<i16>()) / 10.0)
    });
}

#[test]
fn alp_corrects_near_misses() {
    check("alp(packed, packed)", false, |rng, rows| {
        draw::<_, Float64Array>(rng, rows, |rng| f64::from(rng.random_range(1..999_999)) * 0.01 + 0.1)
    });
}

#[test]
fn alp_keeps_nan_payloads_and_negative_zero() {
    check("alp(packed, runs(", false, |rng, rows| {
        let mut values: Vec<f64> = draw(rng, rows, |rng| f64::from(rng.random_range(0..999_999)) / 1000.0);
        let payload = f64::from_bits(0x7ff0_0000_0000_0001 | rng.random::<u64>());
        for odd in [-0.0, payload, f64::INFINITY, f64::MIN, 5e-324, std::f64::consts::PI] {
            values[rng.random_range(0..rows)] = odd;
        }
        Float64Array::from(values)
    });
}

#[test]
fn zstd_for_integers_that_stay_wide() {
    check("packed+zstd", false, |rng, rows| {
        draw::<_, Int64Array>(rng, rows, |rng| {
            if rng.random_ratio(1, 50) { i64::MIN } else { rng.random_range(0..1 << 20) }
        })
    });
}

#[test]
fn zstd_for_narrow_integers_only_when_size_is_favoured() {
    let periodic = |rng: &mut Choices, rows| {
        let mut period: Vec<u8> = (0..=255).collect();
        period.shuffle(rng);
        UInt8Array::from_iter_values(period.into_iter().cycle().take(rows))
    };
    check("packed+zstd", true, periodic);
    assert!(bits_per_value(periodic(&mut Choices::seeded(0), 5000)) > 7.0);
}

#[test]
fn wide_decimals_that_fit_64_bits_cost_no_more_than_integers() {
    let values: Vec<i64> = draw(&mut Choices::seeded(0), 5000, |rng| rng.random_range(-1 << 30..1 << 30));
    let decimals = Decimal128Array::from_iter_values(values.iter().map(|&value| value.into()));
    assert_eq!(bits_per_value(decimals), bits_per_value(Int64Array::from(values)));
    check("packed + constant + constant + constant", false, |rng, rows| {
        draw::<_, Decimal256Array>(rng, rows, |rng| i256::from_i128(rng.random::<i32>().into()))
    });
    check("packed + packed", false, |rng, rows| {
        draw::<_, Decimal128Array>(rng, rows, |rng| rng.random::<i128>() >> 9)
    });
}

#[test]
fn validity_and_booleans() {
    check("packed with NULLs packed", false, |rng, rows| {
        draw::<_, BooleanArray>(rng, rows, |rng| rng.random_bool(0.6).then(|| rng.random::<bool>()))
    });
}

#[test]
fn many_scattered_nulls_are_left_out() {
    fn check_sparse<T, A: Array + From<Vec<Option<T>>> + 'static>(value: impl Fn(&mut Choices) -> T) {
        for_seeds(5, |rng| {
            let (rows, share) = (*[512, 513, 767, 5000].choose(rng).unwrap(), rng.random_range(0.05..0.6));
            let array: A = draw(rng, rows + 3, |rng| rng.random_bool(share).then(|| value(rng)));
            let array = array.slice(3, rows);
            let encodings = assert_holds(rng, &file_of(std::slice::from_ref(&array), false), &array);
            assert!(encodings.ends_with("with NULLs left out"), "{encodings}");
        });
    }
    check_sparse::<_, Int8Array>(|rng| rng.random::<i8>());
    check_sparse::<_, UInt16Array>(|rng| rng.random::<u16>());
    check_sparse::<_, Float32Array>(|rng| f32::from_bits(rng.random()));
    check_sparse::<_, Int64Array>(|rng| rng.random::<i64>());
    check_sparse::<_, Decimal128Array>(|rng| rng.random::<i128>() >> 9);
    check_sparse::<_, Decimal256Array>(|rng| i256::from_parts(rng.random(), rng.random::<i128>() >> 9));
    // Few of them make a dictionary.
    for words in [1, 9] {
        check_sparse::<_, StringArray>(|rng| sentence(rng, words));
        check_sparse::<_, LargeStringArray>(|rng| sentence(rng, words));
        check_sparse::<_, StringViewArray>(|rng| sentence(rng, words));
    }
    check_sparse::<_, StringArray>(|_| "");
}

#[test]
fn a_null_costs_about_a_bit_or_less() {
    let rng = &mut Choices::seeded(0);
    let scattered: Int32Array = draw(rng, 100_000, |rng| rng.random_bool(0.25).then(|| rng.random::<i32>()));
    assert!(bits_per_value(scattered) < 32.0 / 4.0 + 1.4);
    let together = (0..100_000).map(|row| (row < 1000).then(|| rng.random::<i32>()));
    assert!(bits_per_value(together.collect::<Int32Array>()) < 0.8);
}

#[test]
fn plain_strings() {
    check("plain(", false, |rng, rows| {
        LargeBinaryArray::from_iter_values(
            (0..rows).map(|row| draw::<u8, Vec<_>>(rng, 3 + row % 30, |rng| rng.random())),
        )
    });
}

#[test]
fn fsst() {
    let text = |rng: &mut Choices| (!rng.random_ratio(1, 30)).then(|| sentence(rng, 9));
    check("fsst(", false, |rng, rows| draw::<_, StringArray>(rng, rows, text));
    check("fsst(", false, |rng, rows| draw::<_, StringViewArray>(rng, rows, text));
}

#[test]
fn fsst_escapes_the_escape_byte() {
    check("fsst(", false, |rng, rows| {
        BinaryArray::from_iter_values((0..rows).map(|row| {
            let mut value = sentence(rng, 12).into_bytes();
            if row % 700 == 0 {
                value.extend([0xff; 3]);
            }
            value
        }))
    });
}

#[test]
fn text_that_drifts_within_a_partition_is_compressed_throughout() {
    let rng = &mut Choices::seeded(0);
    let words: Vec<_> = (0..6000).map(|_| sentence(rng, 9)).collect();
    let digits: Vec<_> = (0..6000).map(|_| format!("{:040}", rng.random::<u128>())).collect();
    for halves in [[&words, &digits], [&digits, &words]] {
        let array = StringArray::from_iter_values(halves.into_iter().flatten());
        let file = file_of(&[Arc::new(array.clone())], false);
        assert!(assert_holds(rng, &file, &array).starts_with("fsst("));
        // Either half would double if the symbols were those of the other.
        assert!(file.len() < array.value_data().len() / 2);
    }
}

#[test]
fn a_dictionary_gives_each_block_its_exact_bounds() {
    for_seeds(5, |rng| {
        let few: Vec<_> = (0..30).map(|nth| sentence(rng, nth % 10)).collect();
        let values: Vec<_> = (0..5000).map(|row| &few[row / 500 + rng.random_range(0..20)]).collect();
        let array = StringArray::from_iter_values(values);
        let file = file_of(&[Arc::new(array.clone())], false);
        assert!(assert_holds(rng, &file, &array).starts_with("dictionary("));
        let blocks =
            (0..5000).step_by(1024).map(|start| Stats::of(&array.slice(start, 1024.min(5000 - start))));
        assert_eq!(open(file).unwrap().block_stats(FIRST).unwrap(), blocks.collect::<Vec<_>>());
    });
}

#[test]
fn dictionary_of_strings() {
    for words in [1, 8] {
        let few = |rng: &mut Choices, rows| {
            let few: Vec<_> = (0..40).map(|_| sentence(rng, words)).chain([String::new()]).collect();
            draw::<_, Vec<_>>(rng, rows, |rng| few.choose(rng).unwrap().clone())
        };
        check("dictionary(plain(", false, |rng, rows| StringArray::from(few(rng, rows)));
        check("dictionary(plain(", false, |rng, rows| StringViewArray::from(few(rng, rows)));
    }
}

#[test]
fn a_dictionary_tells_apart_short_strings_that_differ_in_one_byte() {
    let with_one =
        |length| (0..=length).map(move |place| (0..length).map(|at| u8::from(at == place)).collect());
    let distinct: Vec<Vec<u8>> = (0..=16).flat_map(with_one).collect();
    check("dictionary(", false, |_, rows| {
        BinaryArray::from_iter_values(distinct.iter().cycle().take(rows).collect::<Vec<_>>())
    });
}

#[test]
fn large_dictionaries_are_compressed() {
    check("dictionary(fsst(", false, |rng, rows| {
        let many: Vec<_> = (0..700).map(|_| sentence(rng, 24)).collect();
        draw::<_, LargeStringArray>(rng, rows, |rng| many.choose(rng).unwrap().clone())
    });
}

#[test]
fn zstd_for_long_strings_or_when_size_is_favoured() {
    let repetitive = |words| {
        move |rng: &mut Choices, rows| {
            let common = sentence(rng, words);
            draw::<_, StringArray>(rng, rows, |rng| format!("{}{common}", rng.random::<u16>()))
        }
    };
    check("plain+zstd(", false, repetitive(70));
    check("plain+zstd(", true, repetitive(30));
}
