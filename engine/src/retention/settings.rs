//! The two retention settings, of which the nearest wins.

use firndb_format::{ObjectId, Timestamp};

use crate::property;
use crate::state::Catalog;

const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retention {
    pub days: u8,
    pub extension_days: u8,
}

impl Retention {
    const DEFAULT: Self = Self { days: 1, extension_days: 14 };

    pub fn in_force(catalog: &Catalog, id: ObjectId) -> Self {
        let nearest =
            |key: &str| catalog.lineage(catalog.get(id)?).find_map(|o| o.properties.get(key)?.parse().ok());
        Self {
            days: nearest(property::RETENTION_DAYS).unwrap_or(Self::DEFAULT.days),
            extension_days: nearest(property::EXTENSION_DAYS).unwrap_or(Self::DEFAULT.extension_days),
        }
    }

    /// Until when a version that was replaced at `time` can be read, or an object dropped then can be undropped.
    pub fn deadline(self, time: Timestamp) -> Timestamp {
        Timestamp(time.0.saturating_add(i64::from(self.days) * DAY_MICROS))
    }

    /// Until when a stream may leave a change that was committed at `time` unconsumed.
    pub fn stream_deadline(self, time: Timestamp) -> Timestamp {
        Timestamp(time.0.saturating_add(i64::from(self.days.max(self.extension_days)) * DAY_MICROS))
    }
}
