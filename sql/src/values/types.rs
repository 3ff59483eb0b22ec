//! SQL's types, as Arrow holds them.

use std::fmt;

use arrow::datatypes::{DataType, Field};
use datafusion::sql::sqlparser::ast;

use crate::Result;

/// The type of a column or an expression.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Type {
    /// Any type that a table can have, since not every table was made in SQL.
    pub arrow: DataType,
    /// The most characters of a VARCHAR, or bytes of a BINARY, if it declares any.
    pub length: Option<u32>,
}

/// The types that SQL tells apart. Several of Arrow's may be of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Time,
    TimestampNtz,
    TimestampLtz,
    TimestampTz,
    /// Lists, structs, maps and the like, which SQL passes through and compares.
    Other,
}

impl Type {
    pub const BOOLEAN: Self = Self { arrow: DataType::Boolean, length: None };
    pub const INTEGER: Self = Self { arrow: DataType::Int64, length: None };
    pub const FLOAT: Self = Self { arrow: DataType::Float64, length: None };
    pub const TEXT: Self = Self { arrow: DataType::Utf8, length: None };

    /// The type that a script names.
    pub fn declared(_name: &ast::DataType) -> Result<Self> {
        todo!()
    }

    /// The type of a table's column.
    pub fn of(_field: &Field) -> Self {
        todo!()
    }

    /// A column of this type, with the metadata from which [`Self::of`] gets the type back.
    pub fn field(&self, _name: &str, _nullable: bool) -> Field {
        todo!()
    }

    pub fn kind(&self) -> Kind {
        todo!()
    }
}

impl From<DataType> for Type {
    fn from(arrow: DataType) -> Self {
        Self { arrow, length: None }
    }
}

/// As DESCRIBE shows it: `NUMBER(38,0)`, `VARCHAR(16777216)`.
impl fmt::Display for Type {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
