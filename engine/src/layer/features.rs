//! The features that only a layer above the engine can know a commit to need.

use crate::Transaction;
pub use crate::catalog::Feature;

/// Records with the commit that the database has a feature, so that a release which lacks it refuses the folder.
pub fn require(transaction: &mut Transaction, feature: Feature) {
    transaction.require_feature(feature);
}
