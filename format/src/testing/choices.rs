//! Where a generator gets its decisions.

use rand::RngCore;

/// A replay that runs past its record gets this many zeros, and then random numbers. A generator that draws until it
/// likes the result would never end on zeros alone.
const MOST_ZEROS: usize = 1024;

enum Source {
    Seed,
    Bytes(std::vec::IntoIter<u8>),
    Replay(std::vec::IntoIter<u64>),
}

/// The decisions of a generator. Each is a number, and 0 should be the one that gives the simplest value.
pub struct Choices {
    source: Source,
    /// The state of a SplitMix64 sequence, which is quick even in an unoptimised build.
    state: u64,
    zeros: usize,
    made: Option<Vec<u64>>,
}

impl Choices {
    /// Random choices, which are the same for the same seed.
    pub fn seeded(seed: u64) -> Self {
        Self { source: Source::Seed, state: seed, zeros: 0, made: None }
    }

    /// One choice for each byte of a fuzzer's input. A higher byte gives a higher choice.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self { source: Source::Bytes(Vec::from(bytes).into_iter()), ..Self::seeded(0) }
    }

    pub(super) fn replaying(record: &[u64]) -> Self {
        Self { source: Source::Replay(Vec::from(record).into_iter()), ..Self::seeded(0) }
    }

    /// The choices that `generator` makes.
    pub(super) fn record<T>(mut self, generator: impl FnOnce(&mut Self) -> T) -> Vec<u64> {
        self.made = Some(Vec::new());
        generator(&mut self);
        self.made.unwrap_or_default()
    }

    /// Whether a fuzzer's input has bytes left.
    pub fn has_bytes(&self) -> bool {
        matches!(&self.source, Source::Bytes(bytes) if bytes.len() > 0)
    }

    /// A number below `end`, which must not be 0.
    pub fn below(&mut self, end: usize) -> usize {
        self.choose(end as u64 - 1, |word| scale(word, end as u64)) as usize
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        if probability <= 0.0 || probability >= 1.0 {
            return probability >= 1.0;
        }
        self.choose(1, |word| u64::from((!word as f64) < probability * u64::MAX as f64)) == 1
    }

    /// An index into `weights`, each as likely as its weight.
    pub fn weighted(&mut self, weights: &[u64]) -> usize {
        let index = |word| {
            let (roll, mut sum) = (scale(word, weights.iter().sum()), 0);
            let is_passed = |weight: &&u64| {
                sum += **weight;
                sum <= roll
            };
            weights.iter().take_while(is_passed).count() as u64
        };
        self.choose(weights.len() as u64 - 1, index) as usize
    }

    /// One of `items`, of which the first should be the simplest.
    pub fn one_of<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// A choice up to `most`. `of_word` makes one from 64 random bits.
    fn choose(&mut self, most: u64, of_word: impl FnOnce(u64) -> u64) -> u64 {
        let choice = match &mut self.source {
            Source::Seed => of_word(self.random_word()),
            Source::Bytes(bytes) => match bytes.next() {
                Some(byte) => of_word(u64::from_le_bytes([byte; 8])),
                None => of_word(self.word_past_the_end()),
            },
            Source::Replay(record) => match record.next() {
                Some(recorded) => recorded.min(most),
                None => of_word(self.word_past_the_end()),
            },
        };
        if let Some(made) = &mut self.made {
            made.push(choice);
        }
        choice
    }

    fn word_past_the_end(&mut self) -> u64 {
        self.zeros += 1;
        if self.zeros <= MOST_ZEROS { 0 } else { self.random_word() }
    }

    fn random_word(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    }
}

/// Maps all words evenly, and in order, to the numbers below `end`.
fn scale(word: u64, end: u64) -> u64 {
    ((u128::from(word) * u128::from(end)) >> 64) as u64
}

/// Lets a generator use `rand`'s ranges and distributions too.
impl RngCore for Choices {
    fn next_u32(&mut self) -> u32 {
        self.choose(u32::MAX.into(), |word| word >> 32) as u32
    }

    fn next_u64(&mut self) -> u64 {
        self.choose(u64::MAX, |word| word)
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        bytes.fill_with(|| self.below(256) as u8);
    }
}
