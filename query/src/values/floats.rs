//! In SQL all NaNs are one value, and so are the two zeros. Arrow and DataFusion often go by a float's bits.
//!
//! A NaN is made plain wherever it arises: in a scan, a parameter or a kernel. A zero keeps its sign, which shows in a
//! result, and loses it only in a key.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::common::float_semantics::{has_float_leaf, normalize_floats};
use datafusion::logical_expr::Expr;

use super::{Kernel, Value};
use crate::Result;

/// The array with one NaN in place of all others, at any depth.
pub(crate) fn with_plain_nans(array: &ArrayRef) -> Result<ArrayRef> {
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match array.data_type() {
        DataType::Float16 => replacing_nans::<Float16Type>(array, Half::is_nan, Half::NAN),
        DataType::Float32 => replacing_nans::<Float32Type>(array, f32::is_nan, f32::NAN),
        DataType::Float64 => replacing_nans::<Float64Type>(array, f64::is_nan, f64::NAN),
        nested if has_float_leaf(nested) => {
            let data = array.to_data();
            let plain = |child: &_| Ok(with_plain_nans(&make_array(Clone::clone(child)))?.to_data());
            let children = data.child_data().iter().map(plain).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}

fn replacing_nans<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    is_nan: impl Fn(T::Native) -> bool,
    nan: T::Native,
) -> ArrayRef {
    let floats = array.as_primitive::<T>();
    // A pass with no early exit is vectorised.
    if !floats.values().iter().fold(false, |has_nan, float| has_nan | is_nan(*float)) {
        return Arc::clone(array);
    }
    Arc::new(floats.unary::<_, T>(|float| if is_nan(float) { nan } else { float }))
}

impl Value {
    /// A value that the caller of a statement gave.
    pub(crate) fn parameter(given: &ScalarValue) -> Result<Self> {
        if !has_float_leaf(&given.data_type()) {
            return Ok(Self::constant(given.clone()));
        }
        Ok(Self::constant(ScalarValue::try_from_array(&with_plain_nans(&given.to_array()?)?, 0)?))
    }

    /// The values that the caller of a statement gave for one mark, as [`Self::parameter`] would hold each.
    pub fn parameters(given: ArrayRef) -> Result<ArrayRef> {
        Ok(if has_float_leaf(given.data_type()) { with_plain_nans(&given)? } else { given })
    }

    /// The value with 0.0 in place of -0.0.
    pub(crate) fn with_one_zero(self) -> Self {
        const NAME: &str = "one_zero";
        let is_done = matches!(&self.expr, Expr::ScalarFunction(call) if call.name() == NAME);
        if is_done || !has_float_leaf(&self.ty.arrow) {
            return self;
        }
        let is_constant = self.as_constant().is_some();
        let value = Kernel::call(NAME, [self.expr], self.ty, |arrays| Ok(normalize_floats(&arrays[0])));
        if is_constant { value.folded() } else { value }
    }
}
