//! Functions of our own, as DataFusion calls them.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::schema_name_from_exprs;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Subquery, Volatility,
};
use datafusion::physical_expr::create_physical_expr;

use super::long_text::{check_batch_size, rows_per_slice};
use super::{Type, Value};
use crate::Result;

/// Arguments with more nodes than this are named by a hash.
const MOST_SPELLED_NODES: usize = 64;

type Body = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync;

/// A function over whole arrays. Two are the same if their names and result types are, so a name must
/// spell out whatever the body captures.
pub(crate) struct Kernel {
    name: String,
    result: DataType,
    signature: Signature,
    body: Arc<Body>,
    digest: Option<u64>,
    /// The types of its arguments, as they were first planned.
    parameters: OnceLock<Vec<DataType>>,
}

impl Kernel {
    /// Calls `body` on the arguments, which it gets as arrays of one length.
    pub fn call(
        name: impl Into<String>,
        arguments: impl IntoIterator<Item = Expr>,
        result: Type,
        body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Value {
        let body = Box::new(move |arrays: &[ArrayRef], _| body(arrays));
        Self::applied(name.into(), arguments.into_iter().collect(), result, Volatility::Immutable, body)
    }

    /// Calls a function that gives another value each time. `body` also gets the number of rows.
    pub fn call_volatile(
        name: impl Into<String>,
        arguments: impl IntoIterator<Item = Expr>,
        result: Type,
        body: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Value {
        Self::applied(
            name.into(),
            arguments.into_iter().collect(),
            result,
            Volatility::Volatile,
            Box::new(body),
        )
    }

    fn applied(
        name: String,
        arguments: Vec<Expr>,
        result: Type,
        volatility: Volatility,
        body: Box<Body>,
    ) -> Value {
        let signature = match arguments.len() {
            0 => Signature::nullary(volatility),
            _ => Signature::user_defined(volatility),
        };
        let (digest, parameters) = (digest(&arguments), OnceLock::new());
        let kernel =
            Self { name, result: result.arrow.clone(), signature, body: body.into(), digest, parameters };
        Value::new(ScalarUDF::from(kernel).call(arguments), result)
    }

    /// The same function, whose errors pass through `explain`. It stays equal to this one, as its values are.
    pub(super) fn explaining(
        &self,
        explain: impl Fn(crate::Error) -> crate::Error + Send + Sync + 'static,
    ) -> Self {
        let body = Arc::clone(&self.body);
        Self {
            name: self.name.clone(),
            result: self.result.clone(),
            signature: self.signature.clone(),
            body: Arc::new(move |arrays, rows| body(arrays, rows).map_err(&explain)),
            digest: self.digest,
            parameters: self.parameters.clone(),
        }
    }

    /// The body gets each constant repeated for every row, so with long ones it gets a few rows at a time.
    fn in_slices(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
        let constant_bytes = |argument: &ColumnarValue| match argument {
            ColumnarValue::Scalar(constant) => constant.size(),
            ColumnarValue::Array(_) => 0,
        };
        let step = rows_per_slice(arguments.iter().map(constant_bytes).sum()).min(rows);
        let arrays =
            arguments.iter().map(|argument| argument.to_array(step)).collect::<Result<Vec<_>, _>>()?;
        if step == rows {
            return (self.body)(&arrays, rows);
        }
        let (mut results, mut bytes) = (Vec::new(), 0);
        for start in (0..rows).step_by(step) {
            let length = step.min(rows - start);
            let slice = |(argument, array): (&ColumnarValue, &ArrayRef)| match argument {
                ColumnarValue::Scalar(_) => array.slice(0, length),
                ColumnarValue::Array(_) => array.slice(start, length),
            };
            let result = (self.body)(&arguments.iter().zip(&arrays).map(slice).collect::<Vec<_>>(), length)?;
            bytes += result.to_data().get_slice_memory_size()?;
            check_batch_size(bytes)?;
            results.push(result);
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}

/// DataFusion spells out a call's arguments at every level each time that it asks for a type, which for a long sum
/// takes cubic time.
fn digest(arguments: &[Expr]) -> Option<u64> {
    let mut nodes = 0;
    let mut is_past_limit = |_: &Expr| {
        nodes += 1;
        Ok(nodes > MOST_SPELLED_NODES)
    };
    arguments.iter().any(|argument| argument.exists(&mut is_past_limit).unwrap_or(false)).then(|| {
        let mut hasher = DefaultHasher::new();
        arguments.hash(&mut hasher);
        hasher.finish()
    })
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> datafusion::common::Result<String> {
        Ok(match self.digest {
            Some(digest) => format!("{}(#{digest:x})", self.name),
            None => format!("{}({})", self.name, schema_name_from_exprs(arguments)?),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// To learn whether a condition drops NULLs, the optimiser tries it on a column that has no type. The body must get
    /// the types that it was made for even then.
    fn coerce_types(&self, given: &[DataType]) -> datafusion::common::Result<Vec<DataType>> {
        let parameters = self.parameters.get_or_init(|| given.to_vec());
        Ok(given
            .iter()
            .zip(parameters)
            .map(|(given, own)| if given.is_null() { own } else { given }.clone())
            .collect())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let is_constant = self.signature.volatility != Volatility::Volatile
            && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { call.number_rows };
        let values = self.in_slices(&call.args, rows)?;
        Ok(match is_constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?),
            false => ColumnarValue::Array(values),
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.result == other.result
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Works out an expression that needs no row and no query. Gives `None` for any other.
pub(crate) fn fold(expr: &Expr) -> Result<Option<ScalarValue>> {
    if let Expr::Literal(value, _) = expr {
        return Ok(Some(value.clone()));
    }
    let needs_plan = |expr: &Expr| {
        let reads_rows = matches!(
            expr,
            Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::AggregateFunction(_)
                | Expr::WindowFunction(_)
        );
        Ok(reads_rows || subquery_of(expr).is_some())
    };
    if expr.exists(needs_plan)? {
        return Ok(None);
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
    Ok(Some(ScalarValue::try_from_array(&evaluate(expr, &row)?, 0)?))
}

/// Works out an expression for each row of a batch.
pub fn evaluate(expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
    evaluate_over(expr, &DFSchema::try_from(rows.schema())?, rows)
}

/// Evaluates an expression that knows the batch's columns by the names in `schema`.
pub fn evaluate_over(expr: &Expr, schema: &DFSchema, rows: &RecordBatch) -> Result<ArrayRef> {
    let physical = create_physical_expr(expr, schema, &ExecutionProps::new(), &Default::default())?;
    Ok(physical.evaluate(rows)?.into_array(rows.num_rows())?)
}

/// The subquery that this very node of an expression holds, in whichever of the four forms.
pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::Exists(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        _ => None,
    }
}
