//! Copying tables under a slot's snapshot. A table that has rows already gets only what differs.

use std::io::BufRead;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema};
use firndb::layer::definitions::{self, ObjectId, Pull, PulledTable};
use firndb::{Counts, Error, Name, ObjectKind, Result, RowEdit, TableOptions, Transaction, code};
use postgres::{Client, CopyOutReader};

use super::catalog::{self, SourceTable};
use super::ledger::{Ledger, Target, table_of};
use super::matching::StoredRows;
use super::slot::{TemporarySlot, execute, stopped};
use super::values::BatchBuilder;
use super::{PullOptions, columns, text};
use crate::postgres::{Server, failure, identifier, literal};
use crate::transfer::{Control, Step, outage};

const BATCH_ROWS: usize = 65_536;
const BATCH_BYTES: usize = 8 << 20;

/// A table to copy, with its place among the pull's tables if it has one.
pub(super) struct Wanted {
    pub source: SourceTable,
    pub place: Option<usize>,
}

/// Copies the tables in the ledger's transaction, and leaves that open. `current` is a connection outside any transaction.
pub(super) fn copy_tables(
    ledger: &mut Ledger,
    (server, current): (&Server, &mut Client),
    slot: &TemporarySlot,
    wanted: &[Wanted],
    options: &PullOptions,
    control: &Control,
) -> Result<()> {
    let mut client = server.connect()?;
    let list = Vec::from_iter(wanted.iter().map(|it| it.source.only())).join(", ");
    let sql = format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; LOCK {list} IN ACCESS SHARE MODE",
        literal(&slot.snapshot)
    );
    execute(&mut client, "start the copy", &sql)?;

    // A table that was rewritten between the snapshot and the lock would look empty.
    let relations: Vec<_> = wanted.iter().map(|it| it.source.relation).collect();
    let (then, now) = (catalog::describe(&mut client, &relations)?, catalog::describe(current, &relations)?);
    let is_resync = ledger.pull.server.is_none();
    for Wanted { source, place } in wanted {
        let is_unaltered = |it: &&SourceTable| {
            (it.relation, &it.columns, &it.storage) == (source.relation, &source.columns, &source.storage)
        };
        let Some((source, _)) = then.iter().find(is_unaltered).zip(now.iter().find(is_unaltered)) else {
            return Err(outage(format!("Table {source} was altered while its copy was starting.")));
        };
        for heir in &source.heirs {
            control.tell(Step::Notice(format!(
                "Table {heir} inherits from {source}. Its rows come only if it is pulled too, into a table of its own."
            )));
        }
        for column in &source.generated_columns {
            control
                .tell(Step::Notice(format!("Column {column} of {source} is generated, and so is left out.")));
        }
        let known = place.map(|place| ledger.pull.tables[place].clone());
        let tx = ledger.tx()?;
        let (mut pulled, version) =
            match known.and_then(|known| Some((table_of(tx, &known)?.version(), known))) {
                Some((version, known)) => (known, Some(version)),
                None => new_table(ledger, source, options)?,
            };
        let takes_over = is_resync || pulled.columns.is_empty();
        let tx = ledger.tx()?;
        columns::follow(tx, &mut pulled, source, takes_over)?;
        pulled.copied_at = slot.position;
        let counts = copy_rows(tx, &mut client, source, &Target::of(tx, &pulled)?, control)?;
        ledger.adopt(pulled.relation, version);
        ledger.wrote(pulled.relation, counts);
        ledger.saw(source);
        match place {
            Some(place) => ledger.pull.tables[*place] = pulled,
            None => ledger.pull.tables.push(pulled),
        }
    }
    Ok(())
}

/// Creates the table for a source. A resync takes over one that has the name, and then this gives its version too.
fn new_table(
    ledger: &mut Ledger,
    source: &SourceTable,
    options: &PullOptions,
) -> Result<(PulledTable, Option<u64>)> {
    let own: Vec<_> = ledger.pull.tables.iter().map(|table| table.table).collect();
    let tx = ledger.tx()?;
    let schema = options.into.clone().unwrap_or_else(|| Name::from_parts([&source.schema]));
    if tx.object(ObjectKind::Schema, &schema).is_err() {
        tx.create_schema(&schema)?;
    }
    let schema = tx.object(ObjectKind::Schema, &schema)?.name();
    let name = Name::from_parts(schema.parts().iter().chain([&source.name]));
    // Two tables of one source may differ only in case.
    let taken = tx
        .table(&name)
        .ok()
        .filter(|it| it.name().object() == source.name || !own.contains(&ObjectId(it.id())));
    let (table, version) = match taken {
        Some(table) => {
            let mut is_pulled = own.contains(&ObjectId(table.id()));
            for pull in tx.objects(ObjectKind::Pull) {
                is_pulled |=
                    definitions::read::<Pull>(&pull)?.tables.iter().any(|it| it.table.0 == table.id());
            }
            if is_pulled || !options.resync {
                let other_way = if is_pulled {
                    ""
                } else {
                    ", or resync (--resync) to make that table equal to its source"
                };
                let message = format!(
                    "{source} can't be pulled into {}, which exists. Pull into another schema{other_way}.",
                    table.name()
                );
                return Err(Error::coded(code::ALREADY_EXISTS, message));
            }
            let version = table.version();
            (table, Some(version))
        }
        None => {
            let fields = source.columns.iter().map(|it| Field::new(&it.name, it.data_type.clone(), true));
            let names: Vec<_> = source.columns.iter().map(|it| it.name.clone()).collect();
            let options = TableOptions::default().key(&columns::declared_key(source, &names));
            tx.create_table_with(&name, &Schema::new(Vec::from_iter(fields)), options)?;
            (tx.table(Name::exact(name))?, None)
        }
    };
    let pulled = PulledTable {
        schema: source.schema.clone(),
        name: source.name.clone(),
        relation: source.relation.into(),
        table: ObjectId(table.id()),
        copied_at: 0,
        columns: Vec::new(),
    };
    Ok((pulled, version))
}

fn copy_rows(
    tx: &mut Transaction,
    client: &mut Client,
    source: &SourceTable,
    target: &Target,
    control: &Control,
) -> Result<Counts> {
    let list = Vec::from_iter(source.columns.iter().map(|it| identifier(&it.name))).join(", ");
    let reader = client.copy_out(&format!("COPY (SELECT {list} FROM {}) TO STDOUT", source.only()));
    let mut copied = CopiedRows {
        reader: reader.map_err(|error| failure(&format!("copy {source}"), &error))?,
        builder: BatchBuilder::new(&target.name, target.fields.clone())?,
        source,
        control,
        rows: 0,
        has_ended: false,
    };
    let batches = std::iter::from_fn(|| copied.next_batch().transpose());
    let names: Vec<_> = target.fields.iter().map(|field| field.name().as_str()).collect();
    let key: Vec<_> =
        names.iter().zip(&source.columns).filter(|(_, it)| it.is_key).map(|(name, _)| *name).collect();
    let name = &target.name;
    if tx.table(name)?.rows() == 0 {
        return tx.append(name, batches);
    }
    let (mut counts, surplus);
    if key.is_empty() {
        let mut stored = StoredRows::read(tx.scan(name)?.columns(&names)?)?;
        let missing = batches.map(|batch| -> Result<_> {
            let batch = batch?;
            let is_missing: Vec<_> = stored.pair(batch.columns())?.iter().map(Option::is_none).collect();
            Ok(filter_record_batch(&batch, &BooleanArray::from(is_missing))?)
        });
        counts = tx.append(name, missing)?;
        surplus = stored.unpaired();
    } else {
        counts = tx.mirror(name, &key, batches)?;
        // A declared key isn't enforced, so a write in Firn may have repeated one.
        let has_repeats = tx.table(name)?.rows() > copied.rows;
        surplus =
            if has_repeats { StoredRows::read(tx.scan(name)?.columns(&key)?)?.repeats() } else { Vec::new() };
    }
    if !surplus.is_empty() {
        counts += tx.edit_rows(name, None, [Ok(RowEdit::Delete(surplus.into()))])?;
    }
    Ok(counts)
}

struct CopiedRows<'a> {
    reader: CopyOutReader<'a>,
    builder: BatchBuilder,
    source: &'a SourceTable,
    control: &'a Control,
    rows: u64,
    has_ended: bool,
}

impl CopiedRows<'_> {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.control.is_stopped() {
            return Err(stopped());
        }
        let (mut line, mut scratch, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        while !self.has_ended && rows < BATCH_ROWS && bytes < BATCH_BYTES {
            line.clear();
            bytes += self.reader.read_until(b'\n', &mut line).map_err(|error| {
                let action = format!("copy {}", self.source);
                match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(cause) => failure(&action, cause),
                    None => outage(format!("Could not {action}: {error}")),
                }
            })?;
            self.has_ended = line.pop().is_none();
            if !self.has_ended {
                for (column, field) in line.split(|byte| *byte == b'\t').enumerate() {
                    self.builder.push(column, text::copied(field, &mut scratch))?;
                }
                rows += 1;
            }
        }
        if rows == 0 {
            return Ok(None);
        }
        self.rows += rows as u64;
        self.control.tell(Step::Copying { table: self.source.to_string(), rows: self.rows });
        self.builder.finish().map(Some)
    }
}
