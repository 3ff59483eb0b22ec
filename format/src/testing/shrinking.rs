//! The search for a simpler record of choices that still fails.
//!
//! A record is a list of items, each with the choices that made it. The search goes through its passes again and again,
//! until none of them helps. Every record that it keeps is shorter than the last, or as long and lower, so it ends.

use std::ops::Range;

pub(super) type Record = Vec<Vec<u64>>;

/// The search stops after this many edits, since a record may have a million choices.
const MOST_EDITS: usize = 20_000;
/// The first choices of an item tend to decide its shape, and so how many more it has.
const LEADING_CHOICES: usize = 16;
const PASSES: usize = 5;

#[derive(Clone)]
enum Edit {
    DropItems(Range<usize>),
    /// Takes `choice >> shift` off a choice.
    Lower {
        item: usize,
        at: usize,
        shift: u32,
    },
    /// Takes 1 off a small choice.
    Decrement {
        item: usize,
        at: usize,
    },
    Zero {
        item: usize,
        choices: Range<usize>,
    },
    DropChoices {
        item: usize,
        choices: Range<usize>,
    },
}

impl Edit {
    /// The edited record, and the item that changed in it. Gives `None` if the edit no longer fits the record.
    fn apply(&self, record: &Record) -> Option<(Record, Option<usize>)> {
        let with = |item: usize, range: Range<usize>, new: &[u64]| {
            (record.get(item)?.get(range.clone())? != new).then(|| {
                let mut edited = record.clone();
                edited[item].splice(range, new.iter().copied());
                (edited, Some(item))
            })
        };
        let choice = |item: usize, at: usize| record.get(item)?.get(at).copied();
        match self.clone() {
            Self::DropItems(items) => {
                Some(([record.get(..items.start)?, record.get(items.end..)?].concat(), None))
            }
            Self::Lower { item, at, shift } => {
                choice(item, at).and_then(|old| with(item, at..at + 1, &[old - (old >> shift)]))
            }
            Self::Decrement { item, at } => {
                let old = choice(item, at).filter(|old| (2..64).contains(old))?;
                with(item, at..at + 1, &[old - 1])
            }
            Self::Zero { item, choices } => with(item, choices.clone(), &vec![0; choices.len()]),
            Self::DropChoices { item, choices } => with(item, choices, &[]),
        }
    }
}

/// The halves of `0..length`, then its quarters and so on down to `shortest`. Each size goes from back to front, so
/// that dropping one block leaves the others in place.
fn blocks(length: usize, shortest: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes = std::iter::successors(Some(length.next_power_of_two()), |size| Some(size / 2));
    sizes.take_while(move |size| *size >= shortest).flat_map(move |size| {
        (0..length.div_ceil(size)).rev().map(move |block| block * size..length.min((block + 1) * size))
    })
}

pub(super) struct Search {
    /// The simplest record that is known to fail.
    pub best: Record,
    may_drop_items: bool,
    /// What is left of the present pass. Its next edit is the last.
    edits: Vec<Edit>,
    last_edit: Option<Edit>,
    passes_begun: usize,
    passes_without_gain: usize,
    edits_tried: usize,
}

impl Search {
    pub fn new(best: Record, may_drop_items: bool) -> Self {
        Self {
            best,
            may_drop_items,
            edits: Vec::new(),
            last_edit: None,
            passes_begun: 0,
            passes_without_gain: 0,
            edits_tried: 0,
        }
    }

    /// The next record to test. `replay` gives the choices that the generator really makes from an edited item's.
    pub fn propose(&mut self, replay: impl Fn(&[u64]) -> Vec<u64>) -> Option<Record> {
        while self.edits_tried < MOST_EDITS {
            let edit = self.next_edit()?;
            let Some((mut record, item)) = edit.apply(&self.best) else { continue };
            self.edits_tried += 1;
            if let Some(item) = item {
                record[item] = replay(&record[item]);
                if (record[item].len(), &record[item]) >= (self.best[item].len(), &self.best[item]) {
                    continue;
                }
            }
            self.last_edit = Some(edit);
            return Some(record);
        }
        None
    }

    /// Keeps the last proposal, which failed too. A choice that could be lowered is lowered again.
    pub fn accept(&mut self, record: Record) {
        (self.best, self.passes_without_gain) = (record, 0);
        let again = self.last_edit.take();
        self.edits.extend(again.filter(|edit| matches!(edit, Edit::Lower { .. } | Edit::Decrement { .. })));
    }

    fn next_edit(&mut self) -> Option<Edit> {
        while self.edits.is_empty() && self.passes_without_gain < PASSES {
            self.edits = self.pass(self.passes_begun % PASSES);
            self.edits.reverse();
            self.passes_begun += 1;
            self.passes_without_gain += 1;
        }
        self.edits.pop()
    }

    fn pass(&self, number: usize) -> Vec<Edit> {
        if number == 0 {
            let items = if self.may_drop_items { self.best.len() } else { 0 };
            // Two neighbours often belong together, as a write and its commit do.
            let pairs = (1..items).rev().map(|last| last - 1..last + 1);
            return blocks(items, 1).chain(pairs).map(Edit::DropItems).collect();
        }
        let mut edits = Vec::new();
        for (item, choices) in self.best.iter().enumerate() {
            let length = choices.len().min(MOST_EDITS);
            let lower = |at| {
                (0..3).map(move |shift| Edit::Lower { item, at, shift }).chain([Edit::Decrement { item, at }])
            };
            let drop = |at| [1, 2].map(|count| Edit::DropChoices { item, choices: at..at + count });
            match number {
                1 => edits.extend((0..length.min(LEADING_CHOICES)).flat_map(lower)),
                2 => edits.extend(blocks(choices.len(), 8).map(|choices| Edit::Zero { item, choices })),
                3 => edits.extend((LEADING_CHOICES..length).flat_map(lower)),
                _ => edits.extend((0..length).rev().flat_map(drop)),
            }
        }
        edits
    }
}
