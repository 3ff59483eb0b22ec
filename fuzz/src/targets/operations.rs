//! Histories of the engine's two models. The first byte picks the model. Each later one is one choice of an operation: its
//! kind, its table, its number of rows and so on. So a mutation that reaches new code is kept, and built upon.

use firndb::Database;
use firndb::testing::internals::draw_operation;
use firndb::testing::{Model, Size};
use firndb_format::testing::Choices;

use crate::past;

const MOST_OPERATIONS: usize = 100;

pub fn run(input: &[u8]) {
    let Some((model, bytes)) = input.split_first() else { return };
    match model % 8 {
        0..3 => transactions(Size::Log, bytes),
        3 => transactions(Size::SmallFiles, bytes),
        4 => transactions(Size::LargeFiles, bytes),
        other => _ = past::play(other == 6, &history(bytes, past::Operation::draw)),
    }
}

fn history<T>(bytes: &[u8], draw: impl Fn(&mut Choices) -> T) -> Vec<T> {
    let mut choices = Choices::of_bytes(bytes);
    std::iter::from_fn(|| choices.has_bytes().then(|| draw(&mut choices))).take(MOST_OPERATIONS).collect()
}

fn transactions(size: Size, bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let mut model = Model::new(move |options| Database::open_with(folder.path(), options));
    history(bytes, |choices| draw_operation(choices, size))
        .iter()
        .for_each(|operation| model.apply(operation));
    model.finish();
}
