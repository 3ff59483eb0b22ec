//! The rows, and what each store does with them.

use anyhow::Result;

pub struct Order {
    pub key: String,
    pub customer: i64,
    pub cents: i64,
    pub note: String,
}

/// A bijection that scatters numbers.
pub fn mix(number: u64) -> u64 {
    let step = |n: u64, factor: u64| (n ^ (n >> 31)).wrapping_mul(factor);
    let mixed = step(step(number.wrapping_add(1), 0x9e37_79b9_7f4a_7c15), 0xbf58_476d_1ce4_e5b9);
    mixed ^ (mixed >> 29)
}

pub fn key_of(number: u64) -> String {
    format!("{:016x}", mix(number))
}

impl Order {
    pub fn new(number: u64, revision: u64) -> Self {
        let random = mix(mix(number) ^ revision);
        let (customer, cents) = ((random % 1_000_000) as i64, (random >> 40) as i64 % 100_000);
        Self {
            key: key_of(number),
            customer,
            cents,
            note: format!("deliver to door {} by {:02}:00", random % 9973, random % 24),
        }
    }
}

/// A number that every value of a row goes into, so that each store must read them all.
pub fn checksum(key: &str, customer: i64, cents: i64, note: &str) -> u64 {
    let ends = |text: &str| text.len() as u64 + text.bytes().next_back().map_or(0, u64::from);
    ends(key) + customer as u64 + cents as u64 + ends(note)
}

/// Each call is one transaction or one snapshot. A read gives the sum of its rows' checksums.
pub trait Store {
    fn get(&mut self, orders: &[Order]) -> Result<u64>;
    /// Reads the first `rows` rows from each order's key on. A row's checksum is weighted by its place.
    fn ranges(&mut self, orders: &[Order], rows: usize) -> Result<u64>;
    /// Writes each order by a call of its own, and commits durably.
    fn upsert(&mut self, orders: &[Order]) -> Result<()>;
    /// Waits for work in the background, so that the next store's time has none of it.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}
