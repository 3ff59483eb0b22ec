//! The trees of the statements about objects and settings.

use firndb::ObjectKind;
use sqlparser::ast::{self, Ident, ObjectName};

use super::Setting;

pub enum Command {
    Create(Box<Create>),
    Drop {
        target: Target,
        restrict: bool,
    },
    Undrop(Target),
    CreateIndex {
        table: ObjectName,
        index: IndexDefinition,
        if_taken: IfTaken,
    },
    DropIndex {
        table: ObjectName,
        index: Ident,
        if_exists: bool,
    },
    Restore {
        table: ObjectName,
        to: Box<ast::TableVersion>,
    },
    /// LIST, REMOVE, PUT or GET.
    Files(super::FileCommand),
    /// A refresh of the files under a path of a stage or an external table.
    Refresh {
        target: Target,
        path: String,
    },
    /// A refresh of dynamic tables, or with EXPLAIN what it would do.
    RefreshTables {
        targets: Vec<Target>,
        is_explained: bool,
    },
    /// `SYSTEM$LOG`.
    Log {
        level: Box<ast::Expr>,
        message: Box<ast::Expr>,
    },
    Optimize(ObjectName),
    Vacuum {
        table: Option<ObjectName>,
        is_dry_run: bool,
    },
    Alter {
        target: Target,
        change: Alteration,
    },
    Use {
        kind: ObjectKind,
        name: ObjectName,
    },
    Show(Show),
    ShowParameters {
        like: Option<String>,
        /// Absent for the session's. With no name, it is the current object of that kind.
        within: Option<(ObjectKind, Option<ObjectName>)>,
    },
    ShowProperties {
        table: ObjectName,
        key: Option<String>,
    },
    DescribeHistory {
        table: ObjectName,
        limit: Option<usize>,
    },
    Describe(Target),
    Set {
        names: Vec<Ident>,
        values: Assigned,
    },
    Unset(Vec<Ident>),
    AlterSession(Vec<Setting>),
    Task(super::TaskCommand),
    Pipe(super::PipeCommand),
    Routine(super::RoutineCommand),
    /// A statement about warehouses, roles, users or grants, by its first words.
    NoEffect(String),
}

/// An object that a statement changes. The account's name has no parts.
pub struct Target {
    pub kind: ObjectKind,
    pub form: Option<TableForm>,
    pub name: ObjectName,
    pub if_exists: bool,
}

impl Target {
    pub fn new(kind: ObjectKind, name: ObjectName, if_exists: bool) -> Self {
        Self { kind, form: None, name, if_exists }
    }
}

/// The word before TABLE. An interactive table with a lag is also a dynamic one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TableForm {
    Dynamic,
    Event,
    Interactive,
    Hybrid,
}

impl TableForm {
    pub const PHRASES: [(&str, Self); 4] = [
        ("DYNAMIC TABLE", Self::Dynamic),
        ("EVENT TABLE", Self::Event),
        ("INTERACTIVE TABLE", Self::Interactive),
        ("HYBRID TABLE", Self::Hybrid),
    ];

    pub fn phrase(self) -> &'static str {
        Self::PHRASES[self as usize].0
    }
}

pub struct Create {
    pub kind: ObjectKind,
    pub form: Option<TableForm>,
    pub name: ObjectName,
    pub if_taken: IfTaken,
    pub lifetime: Lifetime,
    pub options: Options,
    pub body: Body,
}

/// What a CREATE sets, wherever among its clauses.
#[derive(Default)]
pub struct Options {
    pub settings: Vec<Setting>,
    /// The settings in TBLPROPERTIES.
    pub properties: Vec<Setting>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfTaken {
    Fail,
    Replace,
    Keep,
    Alter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Permanent,
    Transient,
    Temporary,
}

/// What a new object is made from.
pub enum Body {
    /// An object that has only options, such as a schema.
    Empty,
    Table(TableBody),
    /// A dynamic table, or an interactive one with a lag.
    Dynamic(TableBody),
    EventTable,
    View(ViewBody),
    Stage,
    ExternalTable(super::ExternalBody),
    Stream {
        /// What ON says that the source is.
        source: Target,
        start: Option<ast::TableVersion>,
    },
    Clone {
        source: ObjectName,
        at: Option<ast::TableVersion>,
    },
}

#[derive(Default)]
pub struct TableBody {
    pub columns: Vec<ColumnDefinition>,
    /// The constraints, including those that are written beside a column.
    pub constraints: Vec<Constraint>,
    /// Whether its keys are enforced.
    pub is_hybrid: bool,
    pub indexes: Vec<IndexDefinition>,
    /// The text of its expressions.
    pub cluster_by: Option<String>,
    pub like: Option<ObjectName>,
    /// The query after USING TEMPLATE, which describes the columns.
    pub template: Option<Box<ast::Query>>,
    pub query: Option<Box<ast::Query>>,
    pub query_text: String,
}

pub struct IndexDefinition {
    pub name: Ident,
    pub columns: Vec<Ident>,
}

pub struct ViewBody {
    /// The names of the columns, each with its comment.
    pub columns: Vec<(Ident, Option<String>)>,
    pub is_secure: bool,
    pub query: Box<ast::Query>,
    pub text: String,
}

#[derive(Clone)]
pub struct ColumnDefinition {
    pub name: Ident,
    /// The column's type, unless a query gives it.
    pub data_type: Option<ast::DataType>,
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
    pub comment: Option<String>,
}

#[derive(Clone)]
pub enum ColumnDefault {
    Expression { expr: Box<ast::Expr>, text: String },
    Identity { start: i64, step: i64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConstraintKind {
    Primary,
    Unique,
    Foreign,
}

impl ConstraintKind {
    pub const PHRASES: [(&str, Self); 3] =
        [("PRIMARY KEY", Self::Primary), ("UNIQUE", Self::Unique), ("FOREIGN KEY", Self::Foreign)];

    pub fn phrase(self) -> &'static str {
        Self::PHRASES[self as usize].0
    }
}

pub struct Constraint {
    pub name: Option<Ident>,
    pub kind: ConstraintKind,
    pub columns: Vec<Ident>,
    /// A foreign key's table, and its columns if they are named.
    pub references: Option<(ObjectName, Vec<Ident>)>,
    /// The property, such as NOT ENFORCED, that asks for no check at the end of each statement.
    pub waiver: Option<&'static str>,
}

pub enum Alteration {
    Rename(ObjectName),
    Swap(ObjectName),
    Settings(Vec<Setting>),
    /// SET or UNSET TBLPROPERTIES.
    Properties {
        properties: Vec<Setting>,
        must_exist: bool,
    },
    ClusterBy(Option<String>),
    /// SUSPEND or RESUME, of a dynamic table.
    Suspended(bool),
    AddColumns(Vec<NewColumn>),
    DropColumns {
        names: Vec<Ident>,
        if_exists: bool,
    },
    RenameColumn(Ident, Ident),
    Columns(Vec<(Ident, ColumnChange)>),
    AddConstraint(Constraint),
    DropConstraint(Ident),
    /// A primary key needs no columns to be told from others.
    DropKey(ConstraintKind, Vec<Ident>),
}

pub enum ColumnChange {
    Comment(Option<String>),
    Type(ast::DataType),
    Nullable(bool),
    Default(Option<ColumnDefault>),
}

pub struct NewColumn {
    pub definition: ColumnDefinition,
    pub constraints: Vec<Constraint>,
    pub if_not_exists: bool,
}

pub struct Show {
    pub subject: Subject,
    pub is_terse: bool,
    /// Whether what can be undropped is shown too.
    pub has_history: bool,
    pub like: Option<String>,
    /// What follows IN: a kind, a name or both.
    pub within: (Option<ObjectKind>, Option<ObjectName>),
    pub starts_with: Option<String>,
    pub limit: Option<usize>,
    /// `LIMIT n FROM 'name'`
    pub after: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Databases,
    Schemas,
    Tables,
    TablesOf(TableForm),
    Views,
    Streams,
    Stages,
    ExternalTables,
    Objects,
    Columns,
    PrimaryKeys,
    UniqueKeys,
    ImportedKeys,
    ExportedKeys,
    Indexes,
    FileFormats,
    Variables,
    Tasks,
    Pipes,
    Sequences,
    /// Functions or procedures.
    Routines(ObjectKind),
}

/// The right side of a SET.
pub enum Assigned {
    Expressions(Vec<ast::Expr>),
    /// A query that gives one row, with a column for each variable.
    Row(Box<ast::Query>),
}
