//! Two functions that share a table: one gives each distinct row of keys a number, and the other gives the keys back.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::{interleave, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, UInt32Type};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;
use parking_lot::Mutex;

use super::few_keys::FewKeys;

#[derive(Clone)]
pub(super) struct CodeBook {
    fields: Vec<FieldRef>,
    entries: Arc<Mutex<Entries>>,
}

struct Entries {
    codes: Box<dyn GroupValues>,
    /// The keys in the order of their codes: for each batch that brought new ones, the first code and the columns.
    pages: Vec<(usize, Vec<ArrayRef>)>,
}

impl CodeBook {
    /// Whether keys of this type can have codes. Floats can't, as equal ones may differ.
    pub fn takes(data_type: &DataType) -> bool {
        data_type.is_string()
            || data_type.is_integer()
            || matches!(data_type, DataType::Date32 | DataType::Decimal128(..))
    }

    pub fn new(fields: Vec<FieldRef>) -> Result<Self> {
        let codes = new_group_values(Arc::new(Schema::new(fields.clone())), &GroupClustering::None)?;
        Ok(Self { fields, entries: Arc::new(Mutex::new(Entries { codes, pages: Vec::new() })) })
    }

    pub fn encoded(&self, keys: Vec<Expr>) -> Expr {
        self.call(None, keys)
    }

    /// The key at `part` of those that have this code.
    pub fn decoded(&self, code: Expr, part: usize) -> Expr {
        self.call(Some(part), vec![code])
    }

    fn call(&self, part: Option<usize>, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        ScalarUDF::from(Coding { book: self.clone(), part, signature }).call(arguments)
    }

    /// Threads take turns at the table, so a batch with few distinct keys brings only those.
    fn encode(&self, keys: &[ArrayRef]) -> Result<ArrayRef> {
        let Some(FewKeys { firsts, mut places }) = FewKeys::of(keys) else {
            return Ok(Arc::new(UInt32Array::from(self.codes_of(keys)?)));
        };
        let codes = self.codes_of(&take_arrays(keys, &UInt32Array::from(firsts), None)?)?;
        for place in &mut places {
            *place = codes[*place as usize];
        }
        Ok(Arc::new(UInt32Array::from(places)))
    }

    fn codes_of(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let (mut entries, mut codes) = (self.entries.lock(), Vec::new());
        let known = entries.codes.len();
        entries.codes.intern(keys, &mut codes)?;
        u32::try_from(entries.codes.len()).map_err(|_| exec_datafusion_err!("There are too many groups."))?;
        let mut new_rows = vec![0; entries.codes.len() - known];
        if !new_rows.is_empty() {
            for (row, code) in (0..).zip(&codes).filter(|(_, code)| **code >= known) {
                new_rows[code - known] = row;
            }
            entries.pages.push((known, take_arrays(keys, &UInt32Array::from(new_rows), None)?));
        }
        Ok(codes.into_iter().map(|code| code as u32).collect())
    }

    fn decode(&self, codes: &ArrayRef, part: usize) -> Result<ArrayRef> {
        if codes.is_empty() {
            return Ok(new_empty_array(self.fields[part].data_type()));
        }
        let (firsts, pages): (Vec<_>, Vec<_>) =
            self.entries.lock().pages.iter().map(|(first, keys)| (*first, Arc::clone(&keys[part]))).unzip();
        let place = |code: &u32| {
            let page = firsts.partition_point(|first| *first <= *code as usize) - 1;
            (page, *code as usize - firsts[page])
        };
        let places: Vec<_> = codes.as_primitive::<UInt32Type>().values().iter().map(place).collect();
        Ok(interleave(&pages.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
    }
}

struct Coding {
    book: CodeBook,
    /// The key that it decodes. With none, it encodes.
    part: Option<usize>,
    signature: Signature,
}

impl Coding {
    fn result(&self) -> FieldRef {
        let code = || Arc::new(Field::new("code", DataType::UInt32, false));
        self.part.map_or_else(code, |part| Arc::clone(&self.book.fields[part]))
    }

    fn identity(&self) -> (*const Mutex<Entries>, Option<usize>) {
        (Arc::as_ptr(&self.book.entries), self.part)
    }
}

impl ScalarUDFImpl for Coding {
    fn name(&self) -> &str {
        if self.part.is_some() { "key_of_code" } else { "code_of_keys" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result().data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.result())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = call.args.iter().map(|it| it.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(match self.part {
            Some(part) => self.book.decode(&arrays[0], part)?,
            None => self.book.encode(&arrays)?,
        }))
    }
}

impl PartialEq for Coding {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Coding {}

impl Hash for Coding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
