//! VARIANT, OBJECT and ARRAY, whose values are canonical JSON (see [`firndb_files::variant`]).

mod conversion;
pub(crate) mod flatten;
pub(crate) mod json;
mod order;
pub(crate) mod path;

use arrow::array::{Array, ArrayRef, StringArray};
use firndb_files::variant::canonical;
pub(crate) use firndb_files::variant::{Holds, quote};

pub(crate) use conversion::{convert, to_json};
pub(crate) use order::{common_type, comparable, from_key, key, ordered};

use super::long_text::text_array;
use super::{Kind, Type};
use crate::error::code::INTERNAL;
use crate::{Error, Result};

/// Snowflake's codes for faults of semi-structured values.
pub(crate) mod code {
    pub const BAD_JSON: &str = "100069";
    pub const FAILED_CAST: &str = "100071";
    pub const BAD_PATH: &str = "100073";
    pub const DUPLICATE_KEY: &str = "100103";
}

impl Type {
    pub fn variant() -> Self {
        Holds::Variant.data_type().into()
    }

    pub fn object() -> Self {
        Holds::Object.data_type().into()
    }

    pub fn array() -> Self {
        Holds::Array.data_type().into()
    }
}

impl Kind {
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
pub(crate) fn texts(array: &dyn Array) -> Result<StringArray> {
    firndb_files::variant::texts(array)
        .ok_or_else(|| Error::new(INTERNAL, format!("{} is taken for a VARIANT.", array.data_type())))
}
