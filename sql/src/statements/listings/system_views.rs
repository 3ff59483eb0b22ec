//! The views of `INFORMATION_SCHEMA` and `SNOWFLAKE.ACCOUNT_USAGE`.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use firndb::ObjectKind::{Database, ExternalTable, Schema, Stream, Table, View};
use firndb::{Name, Snapshot, code};
use firndb_query::Raise;
use firndb_query::syntax::TableForm;

use super::columns::{ColumnEntry, type_name};
use super::entry::{Entry, OWNER, Scope, StreamEntry};
use super::keys;
use crate::execution::listing::{Listing, either};
use crate::objects::lookup;
use crate::objects::reserved::{ACCOUNT_USAGE, holder};
use crate::session::Session;
use crate::{Error, Result};

/// The views that Snowflake's `INFORMATION_SCHEMA` has and Firn's lacks. No other name exists in either.
#[rustfmt::skip]
const LACKING_VIEWS: &[&str] = &[
    "APPLICABLE_ROLES", "APPLICATION_SPECIFICATIONS", "CLASSES", "CLASS_INSTANCES", "CLASS_INSTANCE_FUNCTIONS",
    "CLASS_INSTANCE_PROCEDURES", "CURRENT_PACKAGES_POLICY", "ELEMENT_TYPES", "ENABLED_ROLES", "EVENT_TABLES",
    "EXTERNAL_TABLES", "FIELDS", "FILE_FORMATS", "FUNCTIONS", "HYBRID_TABLES", "INDEXES", "INDEX_COLUMNS",
    "INFORMATION_SCHEMA_CATALOG_NAME", "LOAD_HISTORY", "MODEL_VERSIONS", "OBJECT_PRIVILEGES", "PACKAGES", "PIPES",
    "PROCEDURES", "REPLICATION_DATABASES", "REPLICATION_GROUPS", "SEMANTIC_VIEWS",
    "SEQUENCES", "SERVICES", "STAGES", "TABLE_PRIVILEGES", "TABLE_STORAGE_METRICS",
    "USAGE_PRIVILEGES",
];

/// The rows of a view of `INFORMATION_SCHEMA` or `SNOWFLAKE.ACCOUNT_USAGE`, if this full name is one's.
pub(crate) fn system_view(
    session: &Session,
    snapshot: &Snapshot,
    name: &Name,
) -> Result<Option<RecordBatch>> {
    let [database, schema, view] = name.parts() else { return Ok(None) };
    let Some(schema) = holder(snapshot, Schema, &Name::from_parts([database, schema]))? else {
        return Ok(None);
    };
    let is_history = schema.object() == ACCOUNT_USAGE;
    let scope = Scope { session, snapshot, within: &schema.parts()[..usize::from(!is_history)], is_history };
    let view = view.to_uppercase();
    let batch = match view.as_str() {
        "DATABASES" => databases(Scope { within: &[], ..scope }),
        "SCHEMATA" => schemata(scope),
        "TABLES" => tables(scope),
        "VIEWS" => views(scope),
        "COLUMNS" => columns(scope),
        "TABLE_CONSTRAINTS" if !is_history => keys::table_constraints(scope),
        "REFERENTIAL_CONSTRAINTS" if !is_history => keys::referential_constraints(scope),
        "STREAMS" if is_history => streams(scope),
        _ if is_history || LACKING_VIEWS.contains(&view.as_str()) => {
            Err(Error::unsupported(format_args!("{}.{view}", schema.object())))
        }
        _ => {
            let hint =
                if view == "STREAMS" { " Use SHOW STREAMS, or SNOWFLAKE.ACCOUNT_USAGE.STREAMS." } else { "" };
            Err(Error::new(
                code::NOT_FOUND,
                format!("Object '{schema}.{view}' does not exist or not authorized.{hint}"),
            ))
        }
    };
    batch.map(Some)
}

/// The columns that follow what is particular to each kind of object.
fn times_and_comment<'a>(listing: Listing<'a, Entry>, scope: Scope) -> Listing<'a, Entry> {
    listing
        .time("CREATED", Entry::created)
        .time("LAST_ALTERED", Entry::altered)
        .when(scope.is_history, |listing| listing.time("DELETED", |entry| entry.object.dropped()))
        .text("COMMENT", Entry::comment)
}

fn is_transient(entry: &Entry) -> String {
    either(entry.is_transient(), "YES", "NO")
}

fn databases(scope: Scope) -> Result<RecordBatch> {
    let entries = scope.entries(&[Database]);
    let listing = Listing::of(&entries)
        .when(scope.is_history, |listing| listing.number("DATABASE_ID", Entry::id))
        .text("DATABASE_NAME", Entry::name)
        .same(&["DATABASE_OWNER"], OWNER)
        .text("IS_TRANSIENT", is_transient);
    times_and_comment(listing, scope)
        .number("RETENTION_TIME", Entry::retention_days)
        .text("TYPE", Entry::shown_kind)
        .batch()
}

fn schemata(scope: Scope) -> Result<RecordBatch> {
    let entries = scope.entries(&[Schema]);
    let listing = Listing::of(&entries)
        .when(scope.is_history, |listing| listing.number("SCHEMA_ID", Entry::id))
        .text("CATALOG_NAME", Entry::database)
        .text("SCHEMA_NAME", Entry::name)
        .same(&["SCHEMA_OWNER"], OWNER)
        .text("IS_TRANSIENT", is_transient)
        .same(&["IS_MANAGED_ACCESS"], "NO")
        .number("RETENTION_TIME", Entry::retention_days)
        .null(&[
            "DEFAULT_CHARACTER_SET_CATALOG",
            "DEFAULT_CHARACTER_SET_SCHEMA",
            "DEFAULT_CHARACTER_SET_NAME",
        ])
        .null(&["SQL_PATH"]);
    times_and_comment(listing, scope).batch()
}

fn table_names<'a>(entries: &'a [Entry], scope: Scope) -> Listing<'a, Entry> {
    Listing::of(entries)
        .when(scope.is_history, |listing| listing.number("TABLE_ID", Entry::id))
        .text("TABLE_CATALOG", Entry::database)
        .text("TABLE_SCHEMA", Entry::schema)
        .text("TABLE_NAME", Entry::name)
        .same(&["TABLE_OWNER"], OWNER)
}

fn tables(scope: Scope) -> Result<RecordBatch> {
    let entries = scope.entries(&[Table, View, ExternalTable]);
    let table_type = |entry: &Entry| match entry.kind {
        Table if entry.has_form(TableForm::Event) => "EVENT TABLE".to_owned(),
        Table => either(entry.object.is_temporary(), "TEMPORARY TABLE", "BASE TABLE"),
        other => lookup::keyword(other),
    };
    let listing = table_names(&entries, scope)
        .text("TABLE_TYPE", table_type)
        .text("IS_TRANSIENT", |entry| (entry.kind == Table).then(|| is_transient(entry)))
        .text("CLUSTERING_KEY", Entry::cluster_by)
        .number("ROW_COUNT", Entry::rows)
        .number("BYTES", Entry::bytes)
        .number("RETENTION_TIME", |entry| (entry.kind == Table).then(|| entry.retention_days()))
        .null(&["SELF_REFERENCING_COLUMN_NAME", "REFERENCE_GENERATION", "USER_DEFINED_TYPE_CATALOG"])
        .null(&["USER_DEFINED_TYPE_SCHEMA", "USER_DEFINED_TYPE_NAME"])
        .same(&["IS_INSERTABLE_INTO", "IS_TYPED"], "YES")
        .null(&["COMMIT_ACTION"]);
    times_and_comment(listing, scope)
        .text("AUTO_CLUSTERING_ON", |entry| either(entry.is_clustered(), "YES", "NO"))
        .text("IS_TEMPORARY", |entry| either(entry.object.is_temporary(), "YES", "NO"))
        .same(&["IS_ICEBERG"], "NO")
        .text("IS_DYNAMIC", |entry| either(entry.has_form(TableForm::Dynamic), "YES", "NO"))
        .same(&["IS_IMMUTABLE"], "NO")
        .text("IS_HYBRID", |entry| either(entry.has_form(TableForm::Hybrid), "YES", "NO"))
        .batch()
}

fn views(scope: Scope) -> Result<RecordBatch> {
    let entries = scope.entries(&[View]);
    let listing = table_names(&entries, scope)
        .text("VIEW_DEFINITION", Entry::view_text)
        .same(&["CHECK_OPTION"], "NONE")
        .same(&["IS_UPDATABLE", "INSERTABLE_INTO"], "NO")
        .text("IS_SECURE", |entry| either(entry.is_secure(), "YES", "NO"));
    times_and_comment(listing, scope).batch()
}

fn columns(scope: Scope) -> Result<RecordBatch> {
    Listing::of(&ColumnEntry::all(scope, &scope.entries(&[Table, View, ExternalTable])))
        .when(scope.is_history, |listing| listing.number("TABLE_ID", |column| column.table.id()))
        .text("TABLE_CATALOG", |column| column.table.database())
        .text("TABLE_SCHEMA", |column| column.table.schema())
        .text("TABLE_NAME", |column| column.table.name())
        .text("COLUMN_NAME", ColumnEntry::name)
        .number("ORDINAL_POSITION", |column| column.position)
        .text("COLUMN_DEFAULT", ColumnEntry::default)
        .text("IS_NULLABLE", |column| either(column.field.is_nullable(), "YES", "NO"))
        .text("DATA_TYPE", |column| type_name(&column.ty))
        .number("CHARACTER_MAXIMUM_LENGTH", ColumnEntry::length)
        .number("CHARACTER_OCTET_LENGTH", ColumnEntry::byte_length)
        .number("NUMERIC_PRECISION", ColumnEntry::precision)
        .number("NUMERIC_PRECISION_RADIX", |column| column.precision().map(|_| 10))
        .number("NUMERIC_SCALE", ColumnEntry::scale)
        .number("DATETIME_PRECISION", ColumnEntry::time_precision)
        .null(&["INTERVAL_TYPE", "INTERVAL_PRECISION", "CHARACTER_SET_CATALOG", "CHARACTER_SET_SCHEMA"])
        .null(&["CHARACTER_SET_NAME", "COLLATION_CATALOG", "COLLATION_SCHEMA", "COLLATION_NAME"])
        .null(&["DOMAIN_CATALOG", "DOMAIN_SCHEMA", "DOMAIN_NAME", "UDT_CATALOG", "UDT_SCHEMA", "UDT_NAME"])
        .null(&["SCOPE_CATALOG", "SCOPE_SCHEMA", "SCOPE_NAME", "MAXIMUM_CARDINALITY", "DTD_IDENTIFIER"])
        .same(&["IS_SELF_REFERENCING"], "NO")
        .text("IS_IDENTITY", |column| either(column.identity().is_some(), "YES", "NO"))
        .text("IDENTITY_GENERATION", |column| column.identity().map(|_| "BY DEFAULT".to_owned()))
        .text("IDENTITY_START", |column| column.identity().map(|(start, _)| start.to_owned()))
        .text("IDENTITY_INCREMENT", |column| column.identity().map(|(_, step)| step.to_owned()))
        .null(&["IDENTITY_MAXIMUM", "IDENTITY_MINIMUM", "IDENTITY_CYCLE"])
        .text("IDENTITY_ORDERED", |column| column.identity().map(|_| "YES".to_owned()))
        .text("COMMENT", ColumnEntry::comment)
        .when(scope.is_history, |listing| listing.time("DELETED", |column| column.table.object.dropped()))
        .null(&["DATA_TYPE_ALIAS"])
        .batch()
}

fn streams(scope: Scope) -> Result<RecordBatch> {
    let entries = scope.entries(&[Stream]);
    let streams = entries.iter().filter_map(|entry| entry.object.as_stream());
    let live: Vec<_> = streams.filter(|stream| stream.dropped().is_none()).collect();
    let ids = live.iter().map(|stream| stream.id());
    let bytes: BTreeMap<u64, u64> = ids.zip(scope.snapshot.bytes_kept_by(&live)?).collect();
    Listing::of(&StreamEntry::all(scope.session, &entries)?)
        .number("STREAM_ID", |stream| stream.entry.id())
        .text("STREAM_NAME", |stream| stream.entry.name())
        .text("STREAM_SCHEMA", |stream| stream.entry.schema())
        .text("STREAM_CATALOG", |stream| stream.entry.database())
        .same(&["STREAM_OWNER"], OWNER)
        .text("TABLE_NAME", |stream| stream.table.clone())
        .text("SOURCE_TYPE", |stream| stream.source_type.clone())
        .text("BASE_TABLES", |stream| stream.base_tables.clone())
        .same(&["TYPE"], "DELTA")
        .text("MODE", |stream| stream.mode.clone())
        .text("STALE", StreamEntry::stale)
        .time("STALE_AFTER", StreamEntry::stale_after)
        .text("INVALID_REASON", StreamEntry::invalid_reason)
        .time("CREATED", |stream| stream.entry.created())
        .time("DELETED", |stream| stream.entry.object.dropped())
        .text("COMMENT", |stream| stream.entry.comment())
        .number("PENDING_ROWS", |stream| stream.status.as_ref().map(|status| status.pending_rows))
        .time("OLDEST_PENDING", |stream| stream.status.as_ref()?.oldest_pending)
        .number("BYTES_KEPT", |stream| bytes.get(&stream.entry.object.id()).copied())
        .batch()
}
