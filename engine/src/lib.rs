//! An embedded storage engine whose tables know what changed.
