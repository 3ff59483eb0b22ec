//! A query as a dynamic table keeps it: bound once, and run against any later snapshot.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use firndb::layer::definitions::{self, RefreshProgress, View};
use firndb::layer::dynamic_tables::{self, DefinitionStamp, LINEAGE_COLUMN};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, code};

use super::tracking::{Purpose, Tracking};
use super::{Binder, Namespace};
use crate::incremental::{Circuit, Tracer};
use crate::{Error, Raise, Result};

/// A dynamic table's query. It keeps no snapshot.
pub struct MaintainedQuery {
    /// The table's columns.
    pub columns: Schema,
    /// The columns of the plan and of the circuit: the table's, and then its lineage.
    pub stored_columns: SchemaRef,
    /// The plan for all the rows, once it has [its tables](crate::incremental::with_tables).
    pub plan: LogicalPlan,
    /// The rules for its change, or the construct that has none.
    pub circuit: Result<Circuit, String>,
    /// Whether its rows can change while its tables stay the same, as with CURRENT_DATE.
    pub is_unstable: bool,
    /// The IDs of the tables that it reads, also through views.
    pub sources: Vec<u64>,
    /// Differs between two queries if the state or the rows of one may be wrong for the other.
    pub fingerprint: u64,
    under: Vec<(Name, DefinitionStamp)>,
    functions: Vec<(Name, DefinitionStamp)>,
}

impl MaintainedQuery {
    /// Whether binding it again in this snapshot would give the same.
    pub fn is_current(&self, snapshot: &Snapshot) -> bool {
        let is_same = |(name, stamp): &(Name, DefinitionStamp)| {
            snapshot.find(name).ok().flatten().is_some_and(|object| DefinitionStamp::of(&object) == *stamp)
        };
        let is_same_function = |(name, stamp): &(Name, DefinitionStamp)| {
            snapshot.object(ObjectKind::Function, name).is_ok_and(|it| DefinitionStamp::of(&it) == *stamp)
        };
        !self.is_unstable && self.under.iter().all(is_same) && self.functions.iter().all(is_same_function)
    }
}

impl Binder<'_> {
    /// Binds the query of the dynamic table `table`, whose first columns get the `names`.
    pub fn maintained(&mut self, table: &Name, query: &str, names: &[String]) -> Result<MaintainedQuery> {
        // A refresh is the same in every session, so no temporary object hides a table from it.
        let start = Tracking {
            purpose: Purpose::DynamicTable,
            followed: Some(BTreeSet::new()),
            ..Tracking::default()
        };
        let bind = |binder: &mut Binder, source: &crate::syntax::Source| {
            binder.query(&*source.parser().parse_query()?)
        };
        let (relation, tracking) =
            self.bind_tracking(start, |binder| binder.stored(query, Namespace::of(table), bind))?;
        let (plan, columns) = self.output(relation.renamed(names)?)?;
        let tables: HashMap<_, _> = tracking
            .scans
            .iter()
            .map(|(scan, table)| (scan.clone(), dynamic_tables::with_lineage(table)))
            .collect();
        let plan = Tracer::new(&tables).traced(plan, true)?;
        let (circuit, spelled) = match &tracking.unstable {
            Some(construct) => (Err(construct.clone()), String::new()),
            None => self.circuit_of(&plan)?,
        };

        let mut identity = format!("{query}\n{names:?}\n{}\n{spelled}", self.context.zone_name);
        identity += &tracking.bodies;
        let mut sources = Vec::new();
        for object in &tracking.objects {
            identity += &describe(object, circuit.as_ref().ok())?;
            sources.extend(object.as_table().map(|table| table.id()));
        }
        let lineage = Arc::new(Field::new(LINEAGE_COLUMN, DataType::UInt64, true));
        Ok(MaintainedQuery {
            stored_columns: Arc::new(Schema::new(
                columns.fields().iter().cloned().chain([lineage]).collect::<Vec<_>>(),
            )),
            columns: Schema::clone(&columns),
            plan,
            circuit,
            is_unstable: tracking.unstable.is_some(),
            sources,
            fingerprint: xxhash_rust::xxh3::xxh3_64(identity.as_bytes()),
            functions: tracking.functions.iter().map(|it| (it.name(), DefinitionStamp::of(it))).collect(),
            under: tracking
                .objects
                .iter()
                .map(|object| (object.name(), DefinitionStamp::of(object)))
                .collect(),
        })
    }

    /// Refuses to read a dynamic table that waits for its first refresh, since no rows would pass for an answer.
    pub(super) fn require_filled(&self, object: &ObjectInfo) -> Result<()> {
        let is_dynamic = object.as_table().is_some_and(|table| table.is_dynamic());
        if !is_dynamic || self.is_described || self.tracking.is_some() {
            return Ok(());
        }
        if definitions::attached::<RefreshProgress>(object)?.is_some_and(|progress| progress.plan.is_some()) {
            return Ok(());
        }
        let name = object.name();
        let message = format!(
            "Dynamic table {name} is not initialized. Run ALTER DYNAMIC TABLE {name} REFRESH, or wait for a runner."
        );
        Err(Error::new(code::NOT_INITIALIZED, message))
    }

    /// The rules for a traced plan, and the plan that they were made from as text.
    fn circuit_of(&self, plan: &LogicalPlan) -> Result<(Result<Circuit, String>, String)> {
        let built =
            self.environment.simplified(plan.clone()).and_then(|plan| Ok((Circuit::new(&plan, true)?, plan)));
        match built {
            Ok((circuit, plan)) => Ok((Ok(circuit), plan.display_indent_schema().to_string())),
            Err(error) if error.class() == code::UNSUPPORTED => {
                Ok((Err(error.cause().to_owned()), String::new()))
            }
            Err(error) => Err(error),
        }
    }
}

/// What of a table or a view the query's rows depend on. The columns that a circuit doesn't read don't count.
fn describe(object: &ObjectInfo, circuit: Option<&Circuit>) -> Result<String> {
    let Some(table) = object.as_table() else {
        return Ok(definitions::read::<View>(object)?.query);
    };
    let (table, mut text) = (dynamic_tables::with_lineage(&table), format!("\n{:x}", object.id()));
    let read = circuit.map(Circuit::columns_read);
    for field in table.schema().fields() {
        if read.as_ref().is_none_or(|read| read.contains(&(object.id(), field.name().as_str()))) {
            text += &dynamic_tables::column_identity(&table, field.name())?;
        }
    }
    Ok(text)
}
