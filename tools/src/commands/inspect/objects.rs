//! The objects of a database, a list for each kind.

use anyhow::Result;
use firndb::layer::definitions::{self, Typed};
use firndb::{IndexKind, ObjectInfo, ObjectKind, Snapshot, StreamInfo, TableInfo, property};
use firndb_format::objects::{
    Envelope, ExternalTable, FileFormat, Function, NumberSequence, Pipe, Procedure, Pull, Push, Stage, Task,
    View,
};
use serde_json::{Value, json};

use crate::commands::report::{Report, maybe_time, shortened, time};

/// The most characters of a definition's field that people are shown.
const FIELD_WIDTH: usize = 60;

/// A kind of object that has a typed definition.
struct Defined {
    list: &'static str,
    kind: ObjectKind,
    read: fn(&ObjectInfo) -> Result<Value>,
    /// The fields that people are shown. JSON has them all.
    shown: &'static [&'static str],
}

impl Defined {
    const fn of<T: Typed>(list: &'static str, kind: ObjectKind, shown: &'static [&'static str]) -> Self {
        Self { list, kind, read: fields::<T>, shown }
    }

    /// A definition that can't be read, such as a later release's, hides neither its object nor the others.
    fn describe(&self, object: &ObjectInfo, report: &Report) -> Value {
        let (mut row, fields) = (named(object), (self.read)(object));
        #[cfg(feature = "sql")]
        let fields = fields.and_then(|fields| add_progress(object, report, &mut row).map(|()| fields));
        let problem = fields.as_ref().err().map(ToString::to_string);
        let fields = fields.unwrap_or_default();
        if report.is_json() {
            row["definition"] = fields;
        } else {
            for &name in self.shown {
                let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
                let text = fields[name].as_str().map(|text| shortened(&one_line(text), FIELD_WIDTH));
                row[name] = text.map_or_else(|| fields[name].clone(), Value::from);
            }
        }
        row["problem"] = problem.into();
        row
    }
}

const DEFINED: &[Defined] = &[
    Defined::of::<View>("views", ObjectKind::View, &["query"]),
    Defined::of::<Stage>("stages", ObjectKind::Stage, &["url"]),
    Defined::of::<FileFormat>("file_formats", ObjectKind::FileFormat, &[]),
    Defined::of::<ExternalTable>("external_tables", ObjectKind::ExternalTable, &["path", "table_format"]),
    Defined::of::<Pipe>("pipes", ObjectKind::Pipe, &["is_paused", "copy"]),
    Defined::of::<Task>("tasks", ObjectKind::Task, &["schedule", "body"]),
    Defined::of::<Pull>("pulls", ObjectKind::Pull, &["url", "slot"]),
    Defined::of::<Push>("pushes", ObjectKind::Push, &["url"]),
    Defined::of::<Procedure>("procedures", ObjectKind::Procedure, &[]),
    Defined::of::<Function>("functions", ObjectKind::Function, &[]),
    Defined::of::<NumberSequence>("sequences", ObjectKind::Sequence, &["next", "step"]),
];

/// Adds to the row of a pull or a push how far it has come.
#[cfg(feature = "sql")]
fn add_progress(object: &ObjectInfo, report: &Report, row: &mut Value) -> Result<()> {
    if !matches!(object.kind(), ObjectKind::Pull | ObjectKind::Push) {
        return Ok(());
    }
    let status = firndb_sql::health::TransferStatus::of(object, std::time::SystemTime::now())?;
    let brief = |text: String| if report.is_json() { text } else { shortened(&text, FIELD_WIDTH) };
    let tables = report.names(status.tables.iter().map(ToString::to_string).collect());
    row["tables"] = tables.as_str().map_or_else(|| tables.clone(), |names| brief(names.to_owned()).into());
    row["rows"] = status.rows.into();
    row["lag_seconds"] = status.lag.map(|lag| lag.as_millis() as f64 / 1000.0).into();
    row["error"] = status.error.map(brief).into();
    Ok(())
}

fn fields<T: Typed>(object: &ObjectInfo) -> Result<Value> {
    Ok(Envelope::of(&definitions::read::<T>(object)?).to_json()?)
}

/// Adds the lists to `value`. After an error, `value` keeps those that were read before it.
pub fn list(snapshot: &Snapshot, report: &Report, value: &mut Value) -> Result<()> {
    for (list, kind) in [("databases", ObjectKind::Database), ("schemas", ObjectKind::Schema)] {
        value[list] = snapshot.objects(kind).iter().map(named).collect();
    }
    let tables = snapshot.tables();
    value["tables"] = tables.iter().map(|it| table(it, report)).collect();
    let mut indexes = Vec::new();
    for table in &tables {
        indexes.extend(table.indexes()?.into_iter().map(|index| {
            json!({
                "table": table.name().to_string(),
                "name": index.name,
                "kind": index.kind.to_string(),
                "columns": report.names(index.columns),
                "bytes": index.bytes,
            })
        }));
    }
    value["indexes"] = indexes.into();
    value["streams"] = snapshot.streams().iter().map(stream).collect::<Result<_>>()?;
    for defined in DEFINED {
        let objects = snapshot.objects(defined.kind);
        value[defined.list] = objects.iter().map(|object| defined.describe(object, report)).collect();
    }
    // A kind that only a later release knows has no list of its own.
    value["other_objects"] = snapshot.objects(ObjectKind::Other).iter().map(named).collect();
    Ok(())
}

fn named(object: &ObjectInfo) -> Value {
    json!({"name": object.name().to_string(), "id": format!("{:016x}", object.id()), "created": time(object.created())})
}

fn table(table: &TableInfo, report: &Report) -> Value {
    json!({
        "name": table.name().to_string(),
        "id": format!("{:016x}", table.id()),
        "form": form(table),
        "key": report.names(table.key()),
        "version": table.version(),
        "rows": table.rows(),
        "files": table.files(),
        "bytes": table.bytes(),
        "changed": time(table.changed()),
    })
}

/// The word by which SQL creates such a table.
fn form(table: &TableInfo) -> &'static str {
    let is_on = |key| table.properties().get(key).is_some_and(|value| value == "true");
    let is_hybrid = definitions::declared_indexes(table)
        .iter()
        .any(|index| matches!(index.kind, IndexKind::PrimaryKey | IndexKind::Unique));
    let forms = [
        (is_on("firn.interactive"), "interactive"),
        (table.is_dynamic(), "dynamic"),
        (is_on(property::EVENT), "event"),
        (is_hybrid, "hybrid"),
        (is_on("transient"), "transient"),
    ];
    forms.into_iter().find(|(applies, _)| *applies).map_or("standard", |(_, form)| form)
}

fn stream(stream: &StreamInfo) -> Result<Value> {
    let status = stream.status()?;
    Ok(json!({
        "name": stream.name().to_string(),
        "source": stream.table().map(|name| name.to_string()),
        "pending_rows": status.pending_rows,
        "stale_after": maybe_time(status.stale_after),
        "readable": status.problem.is_none(),
    }))
}
