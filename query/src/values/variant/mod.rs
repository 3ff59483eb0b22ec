//! VARIANT, OBJECT and ARRAY, whose values are canonical JSON (see [`firndb_files::variant`]).

mod conversion;
mod extraction;
mod finder;
pub(crate) mod flatten;
pub mod json;
mod order;
pub(crate) mod path;

use arrow::array::{Array, ArrayRef, StringArray};
use firndb::code::{self, INTERNAL};
pub use firndb_files::variant::Holds;
use firndb_files::variant::canonical;
pub(crate) use firndb_files::variant::quote;

pub(crate) use conversion::convert;
pub use conversion::to_json;
pub use extraction::SharedPaths;
pub(crate) use extraction::followed;
pub(crate) use order::{common_type, comparable, from_key, key, key_of, ordered};

use super::long_text::text_array;
use super::{Kind, Type};
use crate::{Error, Raise, Result};

impl Type {
    /// VARIANT.
    pub fn variant() -> Self {
        Holds::Variant.data_type().into()
    }

    /// OBJECT.
    pub fn object() -> Self {
        Holds::Object.data_type().into()
    }

    /// ARRAY.
    pub fn array() -> Self {
        Holds::Array.data_type().into()
    }
}

impl Kind {
    /// Whether it is VARIANT, OBJECT or ARRAY.
    pub fn is_semi_structured(self) -> bool {
        matches!(self, Self::Variant | Self::Object | Self::Array)
    }
}

/// The canonical JSON for a text, or `None` if it is blank.
pub(crate) fn parse(text: &str) -> Result<Option<String>> {
    let parsed = (!text.trim_ascii().is_empty()).then(|| canonical(text)).transpose();
    parsed.map_err(|cause| Error::new(code::BAD_JSON, format!("Error parsing JSON: {cause}")))
}

/// JSON texts as an array of VARIANT.
pub(crate) fn from_json(texts: &StringArray) -> Result<ArrayRef> {
    Ok(Holds::Variant.array(text_array(texts.iter().map(|text| text.map_or(Ok(None), parse)))?))
}

/// The JSON of each row of an array of VARIANT, OBJECT or ARRAY.
pub fn texts(array: &dyn Array) -> Result<StringArray> {
    firndb_files::variant::texts(array)
        .ok_or_else(|| Error::new(INTERNAL, format!("{} is taken for a VARIANT.", array.data_type())))
}
