//! COPY INTO a stage.
//!
//! The files are written aside, and go into the stage only once the query has ended. They are there, and synced,
//! before the transaction that consumes a stream commits.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use firndb::{ErrorKind, Transaction, code};
use firndb_connectors::stages::Placement;
use firndb_files::{Codec, CsvStyle, UnloadFormat, UnloadWriter, UnloadedFile};
use firndb_query::Raise;
use firndb_query::binder::settings::Given;
use firndb_query::binder::{Binder, Input, Relation};
use firndb_query::syntax::Unload;
use firndb_query::values::Type;
use firndb_query::values::by_row::by_row;
use firndb_query::values::temporal::Format;

use super::options::CopyOptions;
use crate::execution::Rows;
use crate::objects::file_formats::{FileFormat, with_options};
use crate::objects::stages;
use crate::session::Session;
use crate::statements::writing;
use crate::{Error, Result};

const USUAL_FILE_BYTES: u64 = 16 << 20;

const OPTIONS: &[&str] =
    &["FILE_FORMAT", "HEADER", "SINGLE", "OVERWRITE", "MAX_FILE_SIZE", "INCLUDE_QUERY_ID", "VALIDATION_MODE"];

#[rustfmt::skip]
const OTHER_OPTIONS: &[(&str, &str)] = &[
    ("DETAILED_OUTPUT", "FALSE"), ("ENCRYPTION", ""), ("STORAGE_INTEGRATION", ""),
];

pub(crate) fn unload(session: &mut Session, input: Input, statement: &Unload) -> Result<Rows> {
    let mut placed = None;
    let outcome = session.write(|session, transaction| {
        // After a conflict, the rows of the last attempt's files may be another transaction's to deliver.
        placed.take().map_or(Ok(()), Placement::take_back)?;
        attempt(session, &mut Binder::new(session, transaction, input), transaction, statement, &mut placed)
    });
    match (outcome, placed) {
        // A commit that may stand may have consumed a stream, whose rows are then in these files alone.
        (Err(error), Some(placed)) if error.kind() != ErrorKind::OutcomeUnknown => match placed.take_back() {
            Ok(()) => Err(error),
            Err(undoing) => Err(Error::new(error.class(), format!("{error}\n{undoing}"))),
        },
        (outcome, _) => outcome,
    }
}

fn attempt(
    session: &Session,
    binder: &mut Binder,
    transaction: &mut Transaction,
    statement: &Unload,
    placed: &mut Option<Placement>,
) -> Result<Rows> {
    let (given, location) = (Given(&statement.settings), stages::location(binder, &statement.to)?);
    given.check(binder, OPTIONS, OTHER_OPTIONS)?;
    let format = given.format(binder, &location)?;
    let (is_single, overwrites) = (given.is_on(binder, "SINGLE")?, given.is_on(binder, "OVERWRITE")?);
    let is_unique = given.is_on(binder, "INCLUDE_QUERY_ID")?;
    if is_unique && (is_single || overwrites) {
        return Err(Error::compilation("INCLUDE_QUERY_ID can't be used with SINGLE or OVERWRITE."));
    }
    let positive = |text: &str| text.parse::<u64>().ok().filter(|bytes| *bytes > 0);
    let most_bytes = given.parsed(binder, ("MAX_FILE_SIZE", "a number of bytes"), positive)?;
    let (layout, codec, extension) = layout(&format, given.is_on(binder, "HEADER")?);
    let relation = binder.factor(&statement.from)?;
    if given
        .parsed(binder, ("VALIDATION_MODE", "RETURN_ROWS"), |it| (it == "RETURN_ROWS").then_some(()))?
        .is_some()
    {
        return session.executor.query(binder, relation);
    }
    let relation = shown(binder, relation, &format)?;
    let rows = session.executor.query(binder, relation)?;
    writing::consume(transaction, &binder.streams)?;
    let split = if is_single { u64::MAX } else { most_bytes.unwrap_or(USUAL_FILE_BYTES) };
    let parts = write(rows, &layout, codec, split).map_err(|error| error.in_file("Can't unload"))?;
    if is_single && parts.iter().any(|part| most_bytes.is_some_and(|most| part.output_bytes > most)) {
        return Err(Error::new(
            code::EXECUTION,
            "The rows take more than MAX_FILE_SIZE, and SINGLE allows one file.",
        ));
    }

    let prefix = location.prefix();
    let stem =
        if prefix.is_empty() || prefix.ends_with('/') { format!("{prefix}data") } else { prefix.to_owned() };
    let unique = if is_unique { format!("_{:032x}", rand::random::<u128>()) } else { String::new() };
    let name = |at| if is_single { stem.clone() } else { format!("{stem}{unique}_0_0_{at}.{extension}") };
    for path in (0..parts.len()).map(name).filter(|_| !overwrites) {
        if location.find(&path)?.is_some() {
            let message = format!(
                "Files already existing at the unload destination: {}. Use overwrite option to force unloading.",
                location.shown(&path)
            );
            return Err(Error::new(code::FILES_EXIST, message));
        }
    }
    let placed = placed.insert(Placement::new(&location)?);
    for (at, part) in parts.iter().enumerate() {
        placed.put(&name(at), &part.path, overwrites)?;
    }
    if let Some(note) = UnloadedFile::note(&parts) {
        session.notice(note.message(with_options));
    }
    let sum = |count: fn(&UnloadedFile) -> u64| parts.iter().map(count).sum::<u64>();
    let rows = sum(|part| part.rows);
    let bytes =
        [("input_bytes", sum(|part| part.input_bytes)), ("output_bytes", sum(|part| part.output_bytes))];
    Rows::counts(&[("rows_unloaded", rows), bytes[0], bytes[1]], rows)
}

/// How the files are written, and how their names end.
fn layout(format: &FileFormat, has_header: bool) -> (UnloadFormat, Codec, String) {
    let is_parquet = format.type_name() == "PARQUET";
    let (codec, ending) = match format.text("COMPRESSION") {
        Some("NONE") => (Codec::None, ""),
        Some("ZSTD") => (Codec::Zstd, ".zst"),
        Some("GZIP") => (Codec::Gzip, ".gz"),
        _ if is_parquet => (Codec::Snappy, ".snappy"),
        _ => (Codec::Gzip, ".gz"),
    };
    if is_parquet {
        return (
            UnloadFormat::Parquet,
            codec,
            format!("{ending}.parquet").trim_start_matches('.').to_owned(),
        );
    }
    let character = |name, usual| format.text(name).map_or(Some(usual), |text| text.parse().ok());
    let (layout, extension) = match format.type_name() {
        "JSON" => (UnloadFormat::Json, "json"),
        _ => {
            let style = CsvStyle {
                separator: character("FIELD_DELIMITER", ','),
                quote: character("FIELD_OPTIONALLY_ENCLOSED_BY", '"'),
                keeps_empty_fields: format.flag("EMPTY_FIELD_AS_NULL") == Some(false),
                escapes: format.escapes(),
                line_end: format.text("RECORD_DELIMITER").unwrap_or("\n").to_owned(),
                null: format
                    .texts("NULL_IF")
                    .map_or("\\N".into(), |nulls| nulls.first().cloned().unwrap_or_default()),
                has_header,
                guards_formulas: format.syntax().is_none(),
            };
            (UnloadFormat::Csv(style), "csv")
        }
    };
    let extension = format.text("FILE_EXTENSION").map_or(extension, |given| given.trim_start_matches('.'));
    (layout, codec, format!("{extension}{ending}"))
}

/// Starts the query, with dates and times spelled as the format says.
fn shown(binder: &mut Binder, mut relation: Relation, format: &FileFormat) -> Result<Relation> {
    let is_utf8 = |name: &str| name.replace('-', "").eq_ignore_ascii_case("utf8");
    firndb_query::binder::refuse_clauses(&[
        (!format.text("ENCODING").is_none_or(is_utf8), "unloading with an ENCODING other than UTF-8"),
        (format.text("DECIMAL_MARK") == Some(","), "unloading with a decimal comma"),
    ])?;
    for attribute in &mut relation.attributes {
        if let Some(spelling) = format.time_format(attribute.value.ty.kind()).map(Format::new).transpose()? {
            let (name, values) = (format!("unload_{}", attribute.name), vec![attribute.value.clone()]);
            attribute.value = by_row(&name, values, Type::TEXT, &binder.context, move |row| {
                Ok(Some(spelling.write(row.moment(0)?)))
            });
        }
    }
    Ok(relation)
}

/// Writes temporary files, and starts another whenever one has about `most_bytes`.
fn write(rows: Rows, format: &UnloadFormat, codec: Codec, most_bytes: u64) -> Result<Vec<UnloadedFile>> {
    let failed =
        |error: firndb_files::Error| Error::new(code::EXECUTION, error.diagnostic().message(with_options));
    let (schema, mut parts, mut open): (Arc<Schema>, _, Option<UnloadWriter>) =
        (rows.schema(), Vec::new(), None);
    for batch in rows {
        let batch: RecordBatch = batch?;
        let row_bytes = (crate::execution::batch_bytes(&batch) / batch.num_rows().max(1)).max(1);
        let step = usize::try_from(most_bytes / 8).unwrap_or(usize::MAX).div_ceil(row_bytes).max(1);
        for start in (0..batch.num_rows()).step_by(step) {
            let mut part =
                open.take().map_or_else(|| UnloadWriter::new(format, codec, &schema), Ok).map_err(failed)?;
            part.add(&batch.slice(start, step.min(batch.num_rows() - start))).map_err(failed)?;
            match part.bytes() >= most_bytes {
                true => parts.push(part.finish().map_err(failed)?),
                false => open = Some(part),
            }
        }
    }
    parts.extend(open.map(UnloadWriter::finish).transpose().map_err(failed)?);
    Ok(parts)
}
