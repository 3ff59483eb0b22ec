//! What the source's catalog says about its tables.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use arrow::datatypes::DataType;
use firndb::{Error, Result, code};
use postgres::{Client, Row};

use super::values;
use crate::postgres::{failure, identifier};

/// The number of the file that has the rows of a table, or of each of its partitions, by OID. A rewrite changes it.
pub(super) type Storage = BTreeMap<u32, u32>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SourceTable {
    pub relation: u32,
    pub schema: String,
    pub name: String,
    pub is_partitioned: bool,
    /// The columns that PostgreSQL publishes, in order.
    pub columns: Vec<SourceColumn>,
    pub generated_columns: Vec<String>,
    pub dropped_columns: Vec<u64>,
    pub storage: Storage,
    /// It changes whenever a column is altered, even to what it was.
    pub columns_stamp: String,
    /// By the name of each publication that has the table. It changes if the table leaves and comes back, or the publication is altered.
    pub publication_stamps: HashMap<String, String>,
    /// The tables that inherit from it without being its partitions.
    pub heirs: Vec<String>,
    /// The partitions that have never had a row.
    pub unused: Vec<u32>,
    /// Why the table can't be pulled, and what to do about it.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SourceColumn {
    pub number: u64,
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
    pub type_name: String,
    pub data_type: DataType,
    /// Whether changes find their row by it. If no column is so, they find it by all of them.
    pub is_key: bool,
    /// Whether it is part of the primary key.
    pub is_primary: bool,
    /// Whether the table, or one of its partitions, has a value for the rows that are older than the column.
    pub has_fill: bool,
    /// That value, if it is the table's own.
    pub fill: Option<String>,
}

impl SourceTable {
    pub fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    /// The table in SQL, without the tables that inherit from it.
    pub fn only(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "ONLY " }, self.quoted())
    }

    pub fn check_pullable(&self) -> Result<()> {
        let Some(obstacle) = &self.obstacle else { return Ok(()) };
        Err(Error::coded(code::EXECUTION, format!("Table {self} can't be pulled: {obstacle}")))
    }
}

impl fmt::Display for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

pub(super) fn query(
    client: &mut Client,
    sql: &str,
    values: &[&(dyn postgres::types::ToSql + Sync)],
) -> Result<Vec<Row>> {
    client.query(sql, values).map_err(|error| failure("read PostgreSQL's catalog", &error))
}

/// The tables of a pull that names none. Partitions come with their roots, and an extension's tables are its own affair.
pub(super) fn all_tables(client: &mut Client) -> Result<Vec<u32>> {
    let sql = "SELECT c.oid FROM pg_class c
               WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition AND c.oid >= 16384
                 AND relnamespace <> 'information_schema'::regnamespace
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
               ORDER BY 1";
    Ok(query(client, sql, &[])?.iter().map(|row| row.get(0)).collect())
}

/// The table that has this name, as psql spells it.
pub(super) fn find(client: &mut Client, name: &str) -> Result<Option<u32>> {
    let row = client.query_one("SELECT to_regclass($1)::oid", &[&name]);
    Ok(row.map_err(|error| failure(&format!("find table {name}"), &error))?.get(0))
}

/// One statement reads all of it, so that the columns and the files are those of one moment.
const DESCRIBE: &str = "
    WITH RECURSIVE tree(root, member) AS (
        SELECT oid, oid FROM pg_class WHERE oid = ANY($1)
        UNION ALL
        SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member JOIN pg_class ON oid = inhrelid WHERE relispartition
    ), members AS (
        SELECT root, member, relkind, relfilenode, relpersistence, relreplident,
               ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                     WHERE indrelid = member AND indimmediate AND attnum = ANY(indkey[0:indnkeyatts - 1])
                       AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END
                     ORDER BY 1) AS key
        FROM tree JOIN pg_class ON oid = member
    )
    SELECT json_build_object(
        'relation', c.oid::int8, 'schema', nspname, 'name', relname, 'kind', relkind,
        'columns_stamp', (SELECT coalesce(sum(xmin::text::int8), 0)::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
        'publication_stamps', (SELECT coalesce(json_object_agg(pubname, r.oid || ' ' || p.xmin::text), '{}')
                               FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid),
        'heirs', ARRAY(SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'r' ORDER BY 1),
        'members', (SELECT json_agg(json_build_object(
                        'relation', member::int8, 'name', member::regclass::text, 'kind', m.relkind, 'file', m.relfilenode::int8,
                        'persistence', m.relpersistence, 'identity', m.relreplident, 'key', key,
                        'is_unused', CASE WHEN member <> root AND m.relfilenode = member
                                          THEN coalesce(pg_relation_size(member) = 0, false) ELSE false END))
                    FROM members m WHERE root = c.oid),
        'columns', ARRAY(SELECT json_build_object(
                        'number', attnum, 'name', attname, 'type_id', atttypid::int8, 'modifier', atttypmod, 'dimensions', attndims,
                        'type_name', format_type(atttypid, atttypmod), 'is_dropped', attisdropped, 'is_generated', attgenerated <> '',
                        'is_primary', EXISTS (SELECT FROM pg_index
                                          WHERE indrelid = c.oid AND indisprimary AND attnum = ANY(indkey[0:indnkeyatts - 1])),
                        'has_fill', atthasmissing OR c.relkind = 'p' AND EXISTS (
                            SELECT FROM tree JOIN pg_attribute p ON p.attrelid = member
                            WHERE root = c.oid AND p.attname = a.attname AND p.atthasmissing),
                        'fill', CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END)
                    FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY($1) ORDER BY c.oid";

#[derive(serde::Deserialize)]
struct TableRow {
    relation: u32,
    schema: String,
    name: String,
    kind: char,
    columns_stamp: String,
    publication_stamps: HashMap<String, String>,
    heirs: Vec<String>,
    members: Vec<Member>,
    columns: Vec<ColumnRow>,
}

/// A table, or one of the partitions under it.
#[derive(serde::Deserialize)]
struct Member {
    relation: u32,
    name: String,
    kind: char,
    file: u32,
    persistence: char,
    identity: char,
    key: Vec<String>,
    is_unused: bool,
}

#[derive(serde::Deserialize)]
struct ColumnRow {
    number: u64,
    name: String,
    type_id: u32,
    modifier: i32,
    dimensions: i32,
    type_name: String,
    is_dropped: bool,
    is_generated: bool,
    is_primary: bool,
    has_fill: bool,
    fill: Option<String>,
}

/// Those of the tables that exist, by OID.
pub(super) fn describe(client: &mut Client, relations: &[u32]) -> Result<Vec<SourceTable>> {
    let rows = query(client, DESCRIBE, &[&relations])?;
    let tables = rows.iter().map(|row| serde_json::from_str(row.get(0)).map_err(Error::external));
    let tables: Vec<TableRow> = tables.collect::<Result<_>>()?;
    let types =
        Types::read(client, tables.iter().flat_map(|table| &table.columns).map(|it| it.type_id).collect())?;
    Ok(tables.into_iter().map(|table| table.into_table(&types)).collect())
}

impl TableRow {
    fn into_table(self, types: &Types) -> SourceTable {
        let live = || self.columns.iter().filter(|column| !column.is_dropped);
        let generated_columns: Vec<_> =
            live().filter(|it| it.is_generated).map(|it| it.name.clone()).collect();
        let root = self.members.iter().find(|member| member.relation == self.relation);
        let key = root.map(|root| root.key.as_slice()).unwrap_or_default();
        let key = if key.iter().any(|name| generated_columns.contains(name)) { &[] } else { key };
        let columns = live().filter(|column| !column.is_generated).map(|column| SourceColumn {
            number: column.number,
            name: column.name.clone(),
            type_id: column.type_id,
            modifier: column.modifier,
            type_name: column.type_name.clone(),
            data_type: match types.data_type(column.type_id, column.modifier) {
                DataType::List(_) if column.dimensions > 1 => DataType::Utf8,
                other => other,
            },
            is_key: key.contains(&column.name),
            is_primary: column.is_primary,
            has_fill: column.has_fill,
            fill: column.fill.clone(),
        });
        let leaves = || self.members.iter().filter(|member| member.kind != 'p');
        SourceTable {
            relation: self.relation,
            is_partitioned: self.kind == 'p',
            columns: columns.collect(),
            dropped_columns: self.columns.iter().filter(|it| it.is_dropped).map(|it| it.number).collect(),
            storage: leaves().map(|leaf| (leaf.relation, leaf.file)).collect(),
            unused: leaves().filter(|leaf| leaf.is_unused).map(|leaf| leaf.relation).collect(),
            obstacle: root.into_iter().chain(leaves()).find_map(|member| member.obstacle(key)),
            generated_columns,
            columns_stamp: self.columns_stamp,
            publication_stamps: self.publication_stamps,
            heirs: self.heirs,
            schema: self.schema,
            name: self.name,
        }
    }
}

impl Member {
    fn obstacle(&self, key: &[String]) -> Option<String> {
        let name = &self.name;
        if !matches!(self.kind, 'r' | 'p') {
            Some(format!(
                "{name} is not a plain or a partitioned table, so PostgreSQL logs no changes of it."
            ))
        } else if self.persistence != 'p' {
            Some(format!("PostgreSQL logs no changes of {name}. Run: ALTER TABLE {name} SET LOGGED"))
        } else if self.identity != 'f' && (key.is_empty() || self.key != key) {
            Some(format!(
                "{name} has no replica identity that a pull can use, and publishing it could make its updates and deletes fail. \
                 Give it a primary key, or run: ALTER TABLE {name} REPLICA IDENTITY FULL"
            ))
        } else {
            None
        }
    }
}

/// The domains and arrays among some types, each with the type that it is made of.
struct Types(HashMap<u32, Derived>);

enum Derived {
    Domain { base: u32, modifier: i32 },
    Array { element: u32 },
}

impl Types {
    fn read(client: &mut Client, ids: Vec<u32>) -> Result<Self> {
        let sql = "WITH RECURSIVE used(id) AS (
                       SELECT unnest($1::oid[])
                       UNION SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END FROM used JOIN pg_type ON oid = id)
                   SELECT id, typtype = 'd', typbasetype, typtypmod, typelem FROM used JOIN pg_type ON oid = id
                   WHERE typtype = 'd' OR (typoutput = 'array_out'::regproc AND typdelim = ',')";
        let derived = |row: &Row| match row.get(1) {
            true => Derived::Domain { base: row.get(2), modifier: row.get(3) },
            false => Derived::Array { element: row.get(4) },
        };
        Ok(Self(query(client, sql, &[&ids])?.iter().map(|row| (row.get(0), derived(row))).collect()))
    }

    fn data_type(&self, id: u32, modifier: i32) -> DataType {
        match self.0.get(&id) {
            Some(Derived::Domain { base, modifier }) => self.data_type(*base, *modifier),
            Some(Derived::Array { element }) => DataType::new_list(self.data_type(*element, modifier), true),
            None => values::data_type(id, modifier),
        }
    }
}
