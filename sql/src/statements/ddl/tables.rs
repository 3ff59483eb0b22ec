//! The statements that make a table of any form.

use arrow::datatypes::Field;
use firndb::layer::definitions::{self, DynamicTable, ExternalTable, TableFormat};
use firndb::{IndexKind, ObjectInfo, ObjectKind, TableInfo, column};
use firndb_query::syntax::{ConstraintKind, TableForm};
use firndb_query::values::Type;

use super::spelling::{Writer, clause, identifier, identifiers, options, string};
use crate::Result;
use crate::objects::constraints::{self, Declared, Referred};
use crate::objects::dynamic_tables::Dynamic;
use crate::objects::properties::{self, key};
use crate::objects::table_forms::{form_of, has_form};
use crate::objects::{clustering, external_tables};
use crate::statements::kinds::dynamic_tables::options::{mode_word, shown_lag};
use crate::statements::listings::keys::kind_phrase;

fn column_name(field: &Field) -> String {
    identifier(field.name())
        + &clause("COMMENT ", field.metadata().get(column::COMMENT).map(|text| string(text)))
}

fn column_definition(field: &Field) -> String {
    let metadata = field.metadata();
    let identity = metadata.get(column::IDENTITY).and_then(|it| it.split_once(','));
    [
        format!("{} {}", identifier(field.name()), Type::of(field)),
        clause("NOT NULL", (!field.is_nullable()).then_some("")),
        clause("DEFAULT ", metadata.get(column::DEFAULT)),
        clause("AUTOINCREMENT ", identity.map(|(start, step)| format!("START {start} INCREMENT {step}"))),
        clause("AS ", metadata.get(external_tables::EXPRESSION)),
        clause("COMMENT ", metadata.get(column::COMMENT).map(|text| string(text))),
    ]
    .concat()
}

fn bracketed(elements: &[String]) -> String {
    if elements.is_empty() { String::new() } else { format!(" (\n\t{}\n)", elements.join(",\n\t")) }
}

/// The properties that no option sets.
fn other_properties(table: &TableInfo) -> String {
    let is_other = |name: &str| {
        !key::is_internal(name) && properties::options_of(ObjectKind::Table).all(|it| it != name)
    };
    let others = table.properties().iter().filter(|(name, _)| is_other(name));
    let pairs: Vec<_> = others.map(|(name, value)| format!("{}={}", string(name), string(value))).collect();
    clause("TBLPROPERTIES ", (!pairs.is_empty()).then(|| format!("({})", pairs.join(", "))))
}

impl Writer<'_> {
    /// Absent for a foreign key whose parent is gone.
    fn constraint(&self, table: &TableInfo, it: &Declared) -> Option<String> {
        let is_made_up =
            it.name.starts_with("SYS_CONSTRAINT_") || (it.is_enforced && it.name == "primary_key");
        let name = if is_made_up { String::new() } else { format!("CONSTRAINT {} ", identifier(&it.name)) };
        let start = format!("{name}{} ({})", kind_phrase(it.kind), identifiers(&it.columns, ", "));
        if it.kind != ConstraintKind::Foreign {
            return Some(start);
        }
        let (parent, columns) = it.parent(self.snapshot, table)?;
        let columns =
            (!matches!(it.referred, Referred::Key)).then(|| format!("({})", identifiers(&columns, ", ")));
        Some(format!("{start} REFERENCES {}{}", self.name(&parent.name()), clause("", columns)))
    }

    /// The table's statements. A foreign key to a table that `is_later` goes to `afterwards`.
    pub fn table(
        &self,
        table: &TableInfo,
        is_later: impl Fn(u64) -> bool,
        afterwards: &mut Vec<String>,
    ) -> Result<String> {
        let (name, schema, form) = (self.name(&table.name()), table.schema(), form_of(table));
        // The types that a dynamic table declared are casts in its query.
        let spell = if table.is_dynamic() { column_name } else { column_definition };
        let mut elements: Vec<_> = schema.fields().iter().map(|field| spell(field)).collect();
        let mut declared = constraints::of(table)?;
        declared.sort_by_cached_key(|it| {
            (it.kind != ConstraintKind::Primary, kind_phrase(it.kind), it.columns.clone())
        });
        for constraint in &declared {
            let Some(text) = self.constraint(table, constraint) else { continue };
            match constraint.references.is_some_and(|parent| is_later(parent.0)) {
                true => afterwards.push(format!("alter table {name} add {text};")),
                false => elements.push(text),
            }
        }
        let dynamic = table.is_dynamic().then(|| Dynamic::required(table)).transpose()?;
        let has_comments = schema.fields().iter().any(|field| field.metadata().contains_key(column::COMMENT));
        let follows_query = dynamic.as_ref().is_some_and(|it| it.definition.columns.is_empty());
        if form == Some(TableForm::Event) || (follows_query && !has_comments && declared.is_empty()) {
            elements.clear();
        }
        let kind = form.or(has_form(table, TableForm::Hybrid).then_some(TableForm::Hybrid));
        let mut text = [
            self.start(&kind.map_or("TABLE", TableForm::phrase).to_lowercase(), table),
            bracketed(&elements),
            clause("CLUSTER BY ", clustering::text(table).map(|keys| format!("({keys})"))),
            options(table),
            other_properties(table),
        ]
        .concat();
        if let Some(dynamic) = dynamic {
            text += &refreshing(&dynamic.definition);
        } else if form == Some(TableForm::Interactive) {
            // This form is made only from a query.
            text += &format!("\nas select {} where false", vec!["null"; schema.fields().len()].join(", "));
        }
        text.push(';');
        for index in definitions::declared_indexes(table).iter().filter(|it| it.kind == IndexKind::Secondary)
        {
            let (index, columns) = (identifier(&index.name), identifiers(&index.columns, ", "));
            text += &format!("\ncreate index {index} on {name} ({columns});");
        }
        Ok(text)
    }

    pub fn external_table(&self, object: &ObjectInfo) -> Result<String> {
        let definition: ExternalTable = definitions::read(object)?;
        let stage = external_tables::ExternalTable::of(object)?.location.stage().name();
        let columns = external_tables::columns(object)?;
        let is_declared =
            |field: &Field| !definition.infers_columns && !external_tables::is_reserved(field.name());
        let declared = columns.fields().iter().filter(|field| is_declared(field));
        let table_format = |format| if format == TableFormat::Delta { "DELTA" } else { "ICEBERG" };
        Ok([
            self.start("external table", object),
            bracketed(&declared.map(|field| column_definition(field)).collect::<Vec<_>>()),
            format!(" LOCATION={}", string(&format!("@{}/{}", self.name(&stage), definition.path))),
            clause("PATTERN=", definition.pattern.as_deref().map(string)),
            self.file_format(definition.format.clone()),
            clause("TABLE_FORMAT=", definition.table_format.map(table_format)),
            options(object) + ";",
        ]
        .concat())
    }
}

/// A dynamic table's own options, and its query.
fn refreshing(definition: &DynamicTable) -> String {
    let lag = shown_lag(definition).map(|lag| format!("TARGET_LAG={}", string(&lag)));
    format!(
        " {} REFRESH_MODE={} INITIALIZE={}{}\nas {}",
        lag.as_deref().unwrap_or("SCHEDULER=DISABLE"),
        mode_word(definition.mode),
        if definition.is_filled_on_schedule { "ON_SCHEDULE" } else { "ON_CREATE" },
        clause("WAREHOUSE=", definition.warehouse.as_deref().map(string)),
        definition.query,
    )
}
