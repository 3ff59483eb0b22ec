//! Generators as proptest strategies.

use std::fmt::{self, Debug};
use std::sync::Arc;

use proptest::prelude::{Rng, Strategy};
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::TestRunner;

use super::Choices;
use super::shrinking::{Record, Search};

/// A strategy for what `generator` gives.
pub fn drawn<T: Debug>(generator: impl Fn(&mut Choices) -> T) -> impl Strategy<Value = T> {
    Drawn { generator: Arc::new(generator), length: 1, may_drop_items: false }
        .prop_map(|mut items| items.remove(0))
}

/// A strategy for `length` values of `generator`. It shrinks by leaving values out, and then by simplifying the rest.
pub fn drawn_list<T: Debug>(
    length: usize,
    generator: impl Fn(&mut Choices) -> T,
) -> impl Strategy<Value = Vec<T>> {
    Drawn { generator: Arc::new(generator), length, may_drop_items: true }
}

struct Drawn<G> {
    generator: Arc<G>,
    length: usize,
    may_drop_items: bool,
}

impl<G> Debug for Drawn<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drawn").field("length", &self.length).finish_non_exhaustive()
    }
}

impl<T: Debug, G: Fn(&mut Choices) -> T> Strategy for Drawn<G> {
    type Tree = Tree<G>;
    type Value = Vec<T>;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(Tree {
            generator: Arc::clone(&self.generator),
            seeds: (0..self.length).map(|_| runner.rng().next_u64()).collect(),
            may_drop_items: self.may_drop_items,
            search: None,
            proposal: None,
        })
    }
}

struct Tree<G> {
    generator: Arc<G>,
    seeds: Vec<u64>,
    may_drop_items: bool,
    /// Absent until a test fails, so that one which passes never pays for a record.
    search: Option<Search>,
    /// The record under test.
    proposal: Option<Record>,
}

impl<T: Debug, G: Fn(&mut Choices) -> T> Tree<G> {
    fn propose(&mut self) {
        let generator = &*self.generator;
        let search = self.search.get_or_insert_with(|| {
            let record = self.seeds.iter().map(|seed| Choices::seeded(*seed).record(generator));
            Search::new(record.collect(), self.may_drop_items)
        });
        self.proposal = search.propose(|choices| Choices::replaying(choices).record(generator));
    }
}

impl<T: Debug, G: Fn(&mut Choices) -> T> ValueTree for Tree<G> {
    type Value = Vec<T>;

    fn current(&self) -> Vec<T> {
        let generate = |mut choices| (self.generator)(&mut choices);
        match self.proposal.as_ref().or(self.search.as_ref().map(|search| &search.best)) {
            Some(record) => record.iter().map(|choices| generate(Choices::replaying(choices))).collect(),
            None => self.seeds.iter().map(|seed| generate(Choices::seeded(*seed))).collect(),
        }
    }

    /// Proptest calls this after the current value failed.
    fn simplify(&mut self) -> bool {
        if let (Some(search), Some(failed)) = (&mut self.search, self.proposal.take()) {
            search.accept(failed);
        }
        self.propose();
        self.proposal.is_some()
    }

    /// Proptest calls this after the current value passed. With no proposal left, the value goes back to the best one.
    /// That counts as a step, so that an enclosing strategy goes on to shrink its other parts.
    fn complicate(&mut self) -> bool {
        let had_proposal = self.proposal.is_some();
        if had_proposal {
            self.propose();
        }
        had_proposal
    }
}
