//! Steps of the engine's two models. The first byte picks the model, and each three after it decide one step.

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::model::generate::Size;
use crate::model::{past, world};

const MOST_STEPS: usize = 100;

pub fn run(input: &[u8]) {
    let Some((model, steps)) = input.split_first() else { return };
    // Each step has a seed of its own, so that a mutation of one leaves the others alike.
    let seeded =
        |step: &[u8; 3]| StdRng::seed_from_u64(u32::from_le_bytes([step[0], step[1], step[2], 0]).into());
    let steps = steps.as_chunks::<3>().0.iter().take(MOST_STEPS).map(seeded);
    match model % 8 {
        0..3 => transactions(Size::Log, steps),
        3 => transactions(Size::SmallFiles, steps),
        4 => transactions(Size::LargeFiles, steps),
        seed => passing_time(seed.into(), steps),
    }
}

fn transactions(size: Size, steps: impl Iterator<Item = StdRng>) {
    let mut world = world::World::new(0, size);
    for random in steps {
        world.generator.random = random;
        world.step();
    }
    world.finish();
}

fn passing_time(seed: u64, steps: impl Iterator<Item = StdRng>) {
    let mut world = past::world::World::new(seed);
    for random in steps {
        world.random = random;
        world.step();
    }
    world.finish();
}
