//! Converting a value from one type to another.
//!
//! DataFusion's own cast serves where it can't fail or lose anything, since filters and key lookups see
//! through it. Every other conversion is a kernel with Snowflake's rules and errors.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::compute::kernels::cast::{CastOptions, can_cast_types, cast_with_options};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, cast};
use firndb::code::{self, TYPE_MISMATCH};

use super::long_text::text_array;
use super::numbers::{exacts, spell_float, to_exact, to_float, widens};
use super::{Context, Conversion, Kernel, Kind, Type, Value, excerpt, temporal, variant};
use crate::{Error, Raise, Result};

impl Conversion {
    /// What becomes of one value, which may be NULL or may have failed to convert.
    pub(crate) fn outcome<T>(self, converted: Option<Result<T>>) -> Result<Option<T>> {
        match converted {
            Some(Err(_)) if self == Self::Try => Ok(None),
            converted => converted.transpose(),
        }
    }
}

impl Kind {
    /// Whether Snowflake converts to the other kind without being asked.
    pub(crate) fn coerces_to(self, to: Self) -> bool {
        match (self, to) {
            _ if self == to => true,
            (Self::Null, _) => true,
            (Self::Variant, _) => to != Self::Null,
            (Self::Object | Self::Array, _) => matches!(to, Self::Variant | Self::Other),
            (Self::Other, _) => to.is_semi_structured(),
            (_, Self::Variant) => self.is_numeric() || self == Self::Boolean,
            (_, Self::Object | Self::Array) => false,
            (Self::Binary, _) | (_, Self::Binary | Self::Other | Self::Null) => false,
            (Self::Text, _) | (_, Self::Text) => true,
            _ if self.is_numeric() => to.is_numeric() || to == Self::Boolean,
            (Self::Date, _) => to.is_timestamp(),
            _ => self.is_timestamp() && to.is_temporal(),
        }
    }
}

impl Value {
    /// The value in another type. A constant that doesn't fit fails only when it is evaluated.
    pub fn convert(self, to: &Type, how: Conversion, context: &Context) -> Result<Self> {
        let kinds = (self.ty.kind(), to.kind());
        if how == Conversion::Assign && !kinds.0.coerces_to(kinds.1) && kinds != (Kind::Text, Kind::Binary) {
            return Err(mismatch(&self.ty, to, how));
        }
        let is_constant = self.as_constant().is_some();
        let converted = match (kinds.0, to.length) {
            (Kind::Null, _) if is_constant => return Self::null(to),
            (_, Some(most)) if how != Conversion::Assign && self.ty.length.is_none_or(|own| own > most) => {
                let usual = self.retyped(&Type { length: None, ..to.usual() }, how, context)?;
                let name = format!("{how:?}_to_length_{most}");
                usual.map(name, to.usual(), move |array| limited(array, most, how)).cast(to)
            }
            _ => self.retyped(to, how, context)?,
        };
        let converted = Self::new(converted.expr, to.clone());
        Ok(if is_constant { converted.folded() } else { converted })
    }

    /// As [`convert`](Self::convert), but each error of the conversion passes through `explain`, now or as rows are read.
    pub fn convert_explaining(
        self,
        to: &Type,
        how: Conversion,
        context: &Context,
        explain: impl Fn(Error) -> Error + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let original = self.expr.clone();
        let Self { expr, ty } = self.convert(to, how, context).map_err(&explain)?;
        let explained = expr.transform_down(|mut step| {
            if step == original {
                return Ok(Transformed::new(step, false, TreeNodeRecursion::Jump));
            }
            if let Expr::ScalarFunction(call) = &mut step
                && let Some(kernel) = call.func.inner().downcast_ref::<Kernel>()
            {
                call.func = Arc::new(kernel.explaining(explain.clone()).into());
            }
            Ok(Transformed::yes(step))
        });
        Ok(Self::new(explained?.data, ty))
    }

    /// The value in the type that SQL computes with.
    pub fn into_usual(self) -> Self {
        let usual = self.ty.usual();
        self.cast(&usual)
    }

    /// DataFusion's cast, for a conversion that loses nothing.
    pub fn cast(self, to: &Type) -> Self {
        let expr = match self.as_constant().map(|constant| constant.cast_to(&to.arrow)) {
            _ if self.ty.arrow == to.arrow => self.expr,
            Some(Ok(constant)) => Expr::Literal(constant, None),
            _ => cast(self.expr, to.arrow.clone()),
        };
        Self::new(expr, to.clone())
    }

    /// Changes the Arrow type, and leaves lengths unchecked.
    fn retyped(self, to: &Type, how: Conversion, context: &Context) -> Result<Self> {
        if self.ty.arrow == to.arrow || self.ty.kind() == Kind::Null {
            return Ok(self.cast(to));
        } else if let DataType::Dictionary(_, values) = &self.ty.arrow {
            let plain = Type::from(values.as_ref().clone());
            return self.cast(&plain).retyped(to, how, context);
        } else if let DataType::Dictionary(_, values) = &to.arrow {
            return Ok(self.retyped(&values.as_ref().clone().into(), how, context)?.cast(to));
        }
        let (name, target) = (format!("{how:?}_to_{:?}", to.kind()), to.clone());
        Ok(match (self.ty.kind(), to.kind()) {
            (from, kind) if from.is_semi_structured() || kind.is_semi_structured() => {
                let refusal = mismatch(&self.ty, to, how);
                variant::convert(self, to, how, context)?.ok_or(refusal)?
            }
            (from, Kind::Text) if from.is_temporal() => {
                temporal::convert(self, &Type::TEXT, how, context)?.cast(to)
            }
            (Kind::Text, kind) if kind.is_temporal() => {
                temporal::convert(self.into_usual(), to, how, context)?
            }
            (from, kind) if from.is_temporal() || kind.is_temporal() => {
                temporal::convert(self, to, how, context)?
            }
            (Kind::Text, Kind::Text) | (Kind::Integer | Kind::Float, Kind::Float) => self.cast(to),
            (Kind::Integer | Kind::Boolean, Kind::Text) => self.cast(to),
            (Kind::Binary, Kind::Binary) if *to == to.usual() => self.cast(to),
            _ if widens(&self.ty, to) => self.cast(to),
            (Kind::Boolean, kind) if kind.is_numeric() => {
                self.cast(&Type::INTEGER).retyped(to, how, context)?
            }
            (from, Kind::Integer | Kind::Decimal) if from.is_numeric() || from == Kind::Text => {
                self.into_usual().map(name, to.clone(), move |array| to_exact(array, &target, how))
            }
            (Kind::Text | Kind::Decimal, Kind::Float) => {
                self.into_usual().map(name, Type::FLOAT, move |array| to_float(array, how)).cast(to)
            }
            (Kind::Decimal | Kind::Float | Kind::Binary, Kind::Text) => {
                self.into_usual().map("to_text", Type::TEXT, to_text).cast(to)
            }
            (from, Kind::Boolean) if from.is_numeric() || from == Kind::Text => {
                self.into_usual().map(name, Type::BOOLEAN, move |array| to_boolean(array, how))
            }
            (Kind::Text, Kind::Binary) => {
                let bytes = self.into_usual().map(name, Type::BINARY, move |array| from_hex(array, how));
                bytes.retyped(to, how, context)?
            }
            (Kind::Other, Kind::Other | Kind::Text) | (Kind::Binary, Kind::Binary)
                if can_cast_types(&self.ty.arrow, &to.arrow) =>
            {
                let options = CastOptions { safe: how == Conversion::Try, ..CastOptions::default() };
                self.map(name, to.clone(), move |array| {
                    Ok(cast_with_options(array, &target.arrow, &options)?)
                })
            }
            _ => return Err(mismatch(&self.ty, to, how)),
        })
    }

    /// A kernel of this one argument.
    pub fn map(
        self,
        name: impl Into<String>,
        result: Type,
        body: impl Fn(&dyn Array) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Kernel::call(name, [self.expr], result, move |arrays| body(&arrays[0]))
    }
}

fn mismatch(from: &Type, to: &Type, how: Conversion) -> Error {
    match how {
        Conversion::Assign => Error::new(
            TYPE_MISMATCH,
            format!("Expression type does not match column data type, expecting {to} but got {from}"),
        ),
        _ => Error::new(code::INVALID_CAST, format!("A value of type {from} can't be converted to {to}")),
    }
}

fn limited(array: &dyn Array, most: u32, how: Conversion) -> Result<ArrayRef> {
    let most = most as usize;
    let is_long = match array.as_string_opt::<i32>() {
        Some(texts) => {
            BooleanArray::from_unary(texts, |text| text.len() > most && text.chars().count() > most)
        }
        None => BooleanArray::from_unary(array.as_binary::<i32>(), |bytes| bytes.len() > most),
    };
    match is_long.iter().position(|is_long| is_long == Some(true)).filter(|_| how != Conversion::Try) {
        Some(row) => {
            let shown = to_text(&array.slice(row, 1))?;
            let shown = excerpt(shown.as_string::<i32>().value(0));
            Err(Error::new(code::TOO_LONG, format!("String '{shown}' is too long and would be truncated")))
        }
        None => Ok(nullif(array, &is_long)?),
    }
}

fn to_text(array: &dyn Array) -> Result<ArrayRef> {
    let texts: StringArray = match array.data_type() {
        DataType::Utf8 => array.as_string().clone(),
        DataType::Binary => {
            text_array(array.as_binary::<i32>().iter().map(|bytes| Ok(bytes.map(hex::encode_upper))))?
        }
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().map(|x| x.map(spell_float)).collect(),
        _ => exacts(array).map(|exact| exact.map(|exact| exact.to_string())).collect(),
    };
    Ok(Arc::new(texts))
}

fn to_boolean(array: &dyn Array, how: Conversion) -> Result<ArrayRef> {
    let parse = |text: &str| {
        let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
        if is_true || is_among(["false", "f", "no", "n", "off", "0"]) {
            return Ok(is_true);
        }
        Err(Error::new(code::NOT_A_BOOLEAN, format!("Boolean value '{}' is not recognized", excerpt(text))))
    };
    let booleans: BooleanArray = match array.data_type() {
        DataType::Utf8 => {
            array.as_string::<i32>().iter().map(|text| how.outcome(text.map(parse))).collect::<Result<_>>()?
        }
        DataType::Float64 => BooleanArray::from_unary(array.as_primitive::<Float64Type>(), |x| x != 0.0),
        _ => exacts(array).map(|exact| exact.map(|exact| exact.unscaled != 0)).collect(),
    };
    Ok(Arc::new(booleans))
}

fn from_hex(array: &dyn Array, how: Conversion) -> Result<ArrayRef> {
    let decode = |text: &str| {
        hex::decode(text).map_err(|_| {
            let message =
                format!("The following string is not a legal hex-encoded value: '{}'", excerpt(text));
            Error::new(code::NOT_HEX, message)
        })
    };
    let bytes = array.as_string::<i32>().iter().map(|text| how.outcome(text.map(decode)));
    Ok(Arc::new(bytes.collect::<Result<BinaryArray>>()?))
}
