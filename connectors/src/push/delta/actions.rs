//! The actions of Delta's log, with the fields that a push reads or must hand on.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) type Properties = BTreeMap<String, Option<String>>;

/// A line of a commit, or a row of a checkpoint.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    pub add: Option<Add>,
    pub remove: Option<Remove>,
    pub meta_data: Option<Metadata>,
    pub protocol: Option<Protocol>,
    pub txn: Option<Txn>,
    pub commit_info: Option<Value>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Add {
    pub path: String,
    #[serde(default)]
    pub partition_values: Properties,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Vector>,
}

impl Add {
    /// The rows in the file, deleted ones too, if its statistics tell.
    pub fn rows(&self) -> Option<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: u64,
        }
        serde_json::from_str::<Count>(self.stats.as_ref()?).ok().map(|it| it.num_records)
    }

    pub fn deleted_rows(&self) -> u64 {
        self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    pub fn removal(&self, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now()),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(Properties::new()),
            size: Some(self.size),
            deletion_vector: self.deletion_vector.clone(),
        }
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<Properties>,
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Vector>,
}

/// Where a file's deletion vector is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Vector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub format: Value,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: Properties,
    pub created_time: Option<i64>,
}

impl Metadata {
    /// That of a new table, with no columns yet.
    pub fn new() -> Self {
        Self {
            id: uuid_text(new_uuid()),
            name: None,
            description: None,
            format: json!({"provider": "parquet", "options": {}}),
            schema_string: String::new(),
            partition_columns: Vec::new(),
            configuration: Properties::new(),
            created_time: Some(now()),
        }
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.configuration.get(name)?.as_deref()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.property(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A property such as `interval 1 week 2 days`. One that can't be read is for ever, so that nothing goes too early.
    pub fn duration(&self, name: &str, default: Duration) -> Duration {
        let Some(text) = self.property(name).map(str::to_lowercase) else { return default };
        let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
        let part = |pair: &[&str]| {
            let unit = match pair.get(1)?.trim_end_matches('s') {
                "millisecond" => Duration::from_millis(1),
                "second" => Duration::from_secs(1),
                "minute" => Duration::from_mins(1),
                "hour" => Duration::from_hours(1),
                "day" => Duration::from_hours(24),
                "week" => Duration::from_hours(7 * 24),
                _ => return None,
            };
            unit.checked_mul(pair[0].parse().ok()?)
        };
        let sum = words.chunks(2).try_fold(Duration::ZERO, |sum, pair| sum.checked_add(part(pair)?));
        sum.filter(|_| !words.is_empty()).unwrap_or(Duration::MAX)
    }
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    pub min_reader_version: u32,
    pub min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Txn {
    pub app_id: String,
    pub version: i64,
    pub last_updated: Option<i64>,
}

/// The time, as the log has it.
pub(super) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A random UUID, of version 4.
pub(super) fn new_uuid() -> [u8; 16] {
    let mut uuid: [u8; 16] = rand::random();
    uuid[6] = uuid[6] & 0x0f | 0x40;
    uuid[8] = uuid[8] & 0x3f | 0x80;
    uuid
}

pub(super) fn uuid_text(uuid: [u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&uuid[part])).join("-")
}

/// The path of the file that an action's URI names, if it lies within the table's folder.
pub(super) fn path_within(uri: &str) -> Option<String> {
    let path = object_store::path::Path::from_url_path(uri).ok()?;
    (!uri.starts_with('/') && !uri.contains(':')).then(|| path.into())
}
