//! The whole product against a plain model, through random lives of a database.
//!
//! Each feature has tests of its own. This one looks for what goes wrong where two features meet. A step takes one of
//! several handles and one schema, and does one [operation](operations) to both the database and the [`model`].
//! After every step the two must agree, and the folder must verify.
//!
//! A failure prints its seed and its steps. `FIRN_SEEDS=7` replays that seed, `FIRN_SEEDS=0..50` plays many, and
//! `FIRN_LONG_TESTS=1` plays more and longer lives. A long life starts as the short one of its seed does.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a helper fails as its test would"
)]

mod model;
mod operations;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::prelude::*;

use operations::{FAMILIES, Operation};
use world::World;

/// How often each operation ran, and each outcome was seen.
type Tally = BTreeMap<&'static str, usize>;

/// Lives that are played side by side.
const THREADS: u64 = 2;
/// How many more lives may be played to reach an operation or an outcome that the usual ones missed.
const SPARE_SEEDS: u64 = 8;

#[test]
fn the_database_agrees_with_the_model_all_its_life() {
    let is_long = std::env::var_os("FIRN_LONG_TESTS").is_some_and(|value| value == "1");
    let (usual, steps) = if is_long { (16, 600) } else { (2, 330) };
    let mut tally = Tally::new();
    if let Some(seeds) = chosen_seeds() {
        return play_all(seeds, steps, &mut tally);
    }
    play_all(0..usual, steps, &mut tally);
    for seed in (usual..usual + SPARE_SEEDS).step_by(THREADS as usize) {
        if !missing(&tally).is_empty() {
            println!("not reached yet: {:?}", missing(&tally));
            play_all(seed..seed + THREADS, steps, &mut tally);
        }
    }
    println!("{tally:#?}");
    assert_eq!(missing(&tally), [""; 0], "these never happened");
}

fn chosen_seeds() -> Option<Range<u64>> {
    let given = std::env::var("FIRN_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("FIRN_SEEDS is a number, or a range such as 0..50");
    Some(match given.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&given)..number(&given) + 1,
    })
}

fn missing(tally: &Tally) -> Vec<&'static str> {
    let operations = FAMILIES.iter().flat_map(|family| family.operations).map(|operation| operation.name);
    let outcomes = FAMILIES.iter().flat_map(|family| family.outcomes).copied();
    operations.chain(outcomes).filter(|name| !tally.contains_key(name)).collect()
}

fn play_all(seeds: Range<u64>, steps: usize, tally: &mut Tally) {
    let lives: Vec<_> = std::thread::scope(|scope| {
        let share = |nth| seeds.clone().filter(move |seed| seed % THREADS == nth);
        let threads: Vec<_> = (0..THREADS)
            .map(share)
            .map(|seeds| scope.spawn(move || seeds.map(|seed| (seed, play(seed, steps))).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let mut failed = Vec::new();
    for (seed, life) in lives {
        failed.extend(life.is_none().then_some(seed));
        for (name, count) in life.into_iter().flatten() {
            *tally.entry(name).or_default() += count;
        }
    }
    assert!(failed.is_empty(), "the seeds {failed:?} failed: replay one with FIRN_SEEDS");
}

/// One life. It gives `None` if it fails.
fn play(seed: u64, steps: usize) -> Option<Tally> {
    let mut world = World::new(seed);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        operations::start(&mut world);
        let (mut deck, mut done) = (Vec::new(), 0);
        while done < steps {
            if deck.is_empty() {
                deck = shuffled_deck(&mut world.random);
            }
            done += usize::from(step(&mut world, done, deck.pop().unwrap()));
        }
        operations::finish(&mut world);
    }));
    if let Err(panic) = outcome {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        println!("The steps of seed {seed}:\n{}\nSeed {seed} failed: {message}\n", world.journal.join("\n"));
        return None;
    }
    Some(world.tally)
}

/// Each operation as many times as its weight. Drawing from a deck leaves none out for long.
fn shuffled_deck(random: &mut StdRng) -> Vec<&'static Operation> {
    let operations = FAMILIES.iter().flat_map(|family| family.operations);
    let mut deck: Vec<_> = operations.flat_map(|operation| vec![operation; operation.weight]).collect();
    deck.shuffle(random);
    deck
}

/// Whether the operation found something to work on.
fn step(world: &mut World, number: usize, operation: &Operation) -> bool {
    world.choose_place();
    let start = world.journal.len();
    world.journal.push(format!("{number}. {} in {}", operation.name, world.here));
    if (operation.run)(world).is_none() {
        assert_eq!(world.journal.len(), start + 1, "{} gave up halfway", operation.name);
        world.journal.truncate(start);
        return false;
    }
    world.saw(operation.name);
    for family in FAMILIES {
        (family.check)(world);
    }
    true
}
