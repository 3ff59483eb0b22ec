//! Which of Delta's features a table has, which it needs, and which a push can respect.

use super::actions::{Metadata, Protocol};

pub(super) const VECTORS: &str = "deletionVectors";
pub(super) const LOCAL_TIMESTAMPS: &str = "timestampNtz";
pub(super) const FEED_PROPERTY: &str = "delta.enableChangeDataFeed";
pub(super) const VECTORS_PROPERTY: &str = "delta.enableDeletionVectors";
const FEED: &str = "changeDataFeed";
const MAPPING: &str = "columnMapping";

/// Before writer version 7 a protocol lists no features, and has all of these up to its version.
const IMPLIED: [(u32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, FEED),
    (4, "generatedColumns"),
    (5, MAPPING),
    (6, "identityColumns"),
];
/// With those above, the features that ask nothing more of a push unless a property or a column uses them.
const RESPECTED: [&str; 4] = [VECTORS, LOCAL_TIMESTAMPS, "vacuumProtocolCheck", "variantType"];

pub(super) fn has_feature(protocol: &Protocol, name: &str) -> bool {
    protocol.reader_features.iter().flatten().any(|feature| feature == name)
}

/// The lowest protocol that has all of `current`, the change feed, and the `needed` features of readers.
pub(super) fn raised(current: Option<&Protocol>, needed: &[&str]) -> Protocol {
    let lowest = Protocol {
        min_reader_version: 1,
        min_writer_version: 1,
        reader_features: None,
        writer_features: None,
    };
    let mut protocol = current.cloned().unwrap_or(lowest);
    let version = protocol.min_writer_version;
    if needed.is_empty() && version < 7 {
        return Protocol { min_writer_version: version.max(4), ..protocol };
    }
    let include = |features: &mut Option<Vec<String>>, name: &str| {
        let features = features.get_or_insert_default();
        if !features.iter().any(|feature| feature == name) {
            features.push(name.into());
        }
    };
    for (_, name) in IMPLIED.iter().filter(|(since, _)| (*since..7).contains(&version)) {
        include(&mut protocol.writer_features, name);
    }
    include(&mut protocol.writer_features, FEED);
    protocol.min_writer_version = 7;
    for name in needed {
        if protocol.min_reader_version == 2 {
            include(&mut protocol.reader_features, MAPPING);
        }
        protocol.min_reader_version = 3;
        include(&mut protocol.reader_features, name);
        include(&mut protocol.writer_features, name);
    }
    protocol
}

/// What the table has that a push would break, if anything.
pub(super) fn obstacle(protocol: &Protocol, metadata: &Metadata) -> Option<String> {
    let is_known = |name: &str| RESPECTED.contains(&name) || IMPLIED.iter().any(|(_, it)| *it == name);
    let mut features = protocol.reader_features.iter().chain(&protocol.writer_features).flatten();
    if let Some(feature) = features.find(|name| !is_known(name)) {
        return Some(format!("the feature {feature}"));
    }
    let obstacles = [
        (protocol.min_reader_version > 3 || protocol.min_writer_version > 7, "a newer protocol"),
        (!metadata.partition_columns.is_empty(), "partition columns"),
        (metadata.property("delta.columnMapping.mode").is_some_and(|mode| mode != "none"), "column mapping"),
        (metadata.is_on("delta.appendOnly"), "the property delta.appendOnly"),
        (
            metadata.configuration.keys().any(|name| name.starts_with("delta.constraints.")),
            "a CHECK constraint",
        ),
    ];
    obstacles.iter().find(|(is_there, _)| *is_there).map(|(_, what)| (*what).into())
}
