//! Conditions on rows, as the caller states them.

use std::ops::Not;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int32Array, Int64Array, StringArray, UInt64Array,
};

/// A condition on a table's rows. A scan uses it to skip partitions and blocks, and gives exactly the rows
/// for which it is true.
///
/// As in SQL, a comparison with NULL is never true, and neither is its negation. NaN equals NaN and is greater
/// than any number; `-0.0` equals `0.0`.
///
/// ```
/// use firndb::Filter;
///
/// let late = Filter::lt("due", "2026-01-01").and(!Filter::eq("status", "paid"));
/// ```
#[derive(Clone, Debug)]
pub struct Filter(pub(super) Condition);

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Compare(String, Comparison, ArrayRef),
    In { column: String, values: ArrayRef, negated: bool },
    Null { column: String, negated: bool },
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// One value, in a [`Filter`], in a key or as a column's default: a number, text, bytes, a boolean, or an Arrow array of one element.
///
/// It is cast to its column's type, which must hold it exactly. Text is parsed, so it can give a date.
#[derive(Clone, Debug)]
pub struct Value(ArrayRef);

impl Value {
    /// The value in a column's type.
    pub(crate) fn into_one_of(self, column: &firndb_format::log::Column) -> crate::Result<ArrayRef> {
        let value = in_column_type(&self.0, column)?;
        if value.len() == 1 {
            Ok(value)
        } else {
            Err(refusal(column, &format!("it is {} values", value.len())))
        }
    }
}

/// Values in a column's type, which must hold them exactly. Text is parsed.
pub(crate) fn in_column_type(
    values: &ArrayRef,
    column: &firndb_format::log::Column,
) -> crate::Result<ArrayRef> {
    super::predicate::in_type_of(values, column).map_err(|cause| refusal(column, &cause))
}

fn refusal(column: &firndb_format::log::Column, cause: &str) -> crate::Error {
    crate::Error::invalid(format!("Column {} can't take this value: {cause}", column.field.name()))
}

macro_rules! values {
    ($($native:ty => $array:ty),+) => {$(
        impl From<$native> for Value {
            fn from(value: $native) -> Self {
                Self(Arc::new(<$array>::from(vec![value])))
            }
        }
    )+};
}
values!(
    i32 => Int32Array, i64 => Int64Array, u64 => UInt64Array, f64 => Float64Array, bool => BooleanArray,
    &str => StringArray, String => StringArray, &[u8] => BinaryArray
);

impl From<&String> for Value {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

impl From<ArrayRef> for Value {
    fn from(value: ArrayRef) -> Self {
        Self(value)
    }
}

macro_rules! comparisons {
    ($($name:ident $comparison:ident $sign:literal),+) => {$(
        #[doc = concat!("`column ", $sign, " value`.")]
        pub fn $name(column: &str, value: impl Into<Value>) -> Self {
            Self(Condition::Compare(column.to_owned(), Comparison::$comparison, value.into().0))
        }
    )+};
}

impl Filter {
    comparisons!(eq Equal "=", ne NotEqual "<>", lt Less "<", le AtMost "<=", gt Greater ">", ge AtLeast ">=");

    /// True for every row.
    pub fn all() -> Self {
        Self(Condition::All(Vec::new()))
    }

    /// `column IN (values)`.
    pub fn is_in(column: &str, values: ArrayRef) -> Self {
        Self(Condition::In { column: column.to_owned(), values, negated: false })
    }

    /// `column IS NULL`.
    pub fn is_null(column: &str) -> Self {
        Self(Condition::Null { column: column.to_owned(), negated: false })
    }

    /// True where both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let mut all = if let Condition::All(all) = self.0 { all } else { vec![self.0] };
        if let Condition::All(more) = other.0 {
            all.extend(more)
        } else {
            all.push(other.0)
        }
        Self(Condition::All(all))
    }

    /// True where either is.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let mut any = if let Condition::Any(any) = self.0 { any } else { vec![self.0] };
        if let Condition::Any(more) = other.0 {
            any.extend(more)
        } else {
            any.push(other.0)
        }
        Self(Condition::Any(any))
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// Negation is pushed down to the leaves. The nodes above them then need not tell NULL from false.
impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        match self {
            Self::Compare(column, comparison, value) => {
                let opposite = match comparison {
                    Equal => NotEqual,
                    NotEqual => Equal,
                    Less => AtLeast,
                    AtMost => Greater,
                    Greater => AtMost,
                    AtLeast => Less,
                };
                Self::Compare(column, opposite, value)
            }
            Self::In { column, values, negated } => Self::In { column, values, negated: !negated },
            Self::Null { column, negated } => Self::Null { column, negated: !negated },
            Self::All(all) => Self::Any(all.into_iter().map(Not::not).collect()),
            Self::Any(any) => Self::All(any.into_iter().map(Not::not).collect()),
        }
    }
}
