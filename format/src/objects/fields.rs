//! The values that definitions are made of, and the macros that declare a definition once for writing, reading and showing.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Envelope;
use crate::wire::{Cursor, Wire};
use crate::{ColumnId, Error, ObjectId, Result};

/// About 190,000 years. Date libraries panic on some times that an i64 of microseconds can hold.
const FURTHEST_MICROS: u64 = 6_000_000_000_000_000_000;

/// Gathers the bytes and the references of one definition.
#[derive(Default)]
pub struct Writer {
    pub(super) bytes: Vec<u8>,
    pub(super) references: Vec<ObjectId>,
}

/// Reads the fields of one definition.
pub struct Reader<'a> {
    input: Cursor<'a>,
    references: &'a [ObjectId],
    pub(super) version: u32,
}

impl<'a> Reader<'a> {
    pub(super) fn new(envelope: &'a Envelope) -> Self {
        let input = Cursor::new(&envelope.fields, 0);
        Self { input, references: &envelope.references, version: envelope.version }
    }

    pub(super) fn corrupt(&self, reason: impl Into<String>) -> Error {
        self.input.corrupt(reason)
    }

    pub(super) fn finish(self) -> Result<()> {
        self.input.finish()
    }
}

/// A definition, or a part of one.
pub trait Field: Sized {
    fn write(&self, out: &mut Writer);
    fn read(input: &mut Reader<'_>) -> Result<Self>;
    fn to_json(&self) -> Value;
}

/// Values that have the same form here as elsewhere in the log.
macro_rules! plain_fields {
    ($($type:ty),+) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Writer) {
                self.put(&mut out.bytes);
            }
            fn read(input: &mut Reader<'_>) -> Result<Self> {
                input.input.get()
            }
            fn to_json(&self) -> Value {
                self.to_owned().into()
            }
        }
    )+};
}
plain_fields!(bool, u8, u32, u64, i64, String);

impl Field for ColumnId {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        u32::read(input).map(Self)
    }

    fn to_json(&self) -> Value {
        self.0.into()
    }
}

/// A reference, stored as its place in the envelope's list.
impl Field for ObjectId {
    fn write(&self, out: &mut Writer) {
        (out.references.len() as u64).write(out);
        out.references.push(*self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        let place = usize::try_from(u64::read(input)?).ok();
        let id = place.and_then(|place| input.references.get(place));
        id.copied().ok_or_else(|| input.corrupt("a reference lies past the end of the list of references"))
    }

    fn to_json(&self) -> Value {
        self.to_string().into()
    }
}

/// Whole microseconds since 1970, within the range that a definition can hold.
pub(super) fn micros(time: SystemTime) -> i64 {
    let clamped = |span: Duration| span.as_micros().min(FURTHEST_MICROS.into()) as i64;
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => clamped(after),
        Err(before) => -clamped(before.duration()),
    }
}

/// The time so many microseconds after 1970, unless a definition can't hold it.
pub(super) fn time_at(micros: i64) -> Option<SystemTime> {
    if micros.unsigned_abs() > FURTHEST_MICROS {
        return None;
    }
    let span = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(span)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(span)
    }
}

impl Field for SystemTime {
    fn write(&self, out: &mut Writer) {
        micros(*self).put(&mut out.bytes);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        time_at(input.input.get()?).ok_or_else(|| input.corrupt("a time is out of range"))
    }

    fn to_json(&self) -> Value {
        micros(*self).into()
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut Writer) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        if bool::read(input)? { T::read(input).map(Some) } else { Ok(None) }
    }

    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }
}

impl<T: Field> Field for Vec<T> {
    fn write(&self, out: &mut Writer) {
        (self.len() as u64).write(out);
        for item in self {
            item.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        (0..input.input.count()?).map(|_| T::read(input)).collect()
    }

    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    fn write(&self, out: &mut Writer) {
        (self.len() as u64).write(out);
        for (key, value) in self {
            key.write(out);
            value.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        (0..input.input.count()?).map(|_| Ok((String::read(input)?, T::read(input)?))).collect()
    }

    fn to_json(&self) -> Value {
        self.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
    }
}

/// Declares a struct whose form is its fields in order. A field that ends in `= since N` is stored from version `N` of the
/// definition on, and has its default in earlier ones.
macro_rules! record {
    ($(#[$about:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* pub $field:ident: $type:ty $(= since $since:literal)?,)+
    }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)+
        }

        impl $crate::objects::fields::Field for $name {
            fn write(&self, out: &mut $crate::objects::fields::Writer) {
                $($crate::objects::fields::Field::write(&self.$field, out);)+
            }

            fn read(input: &mut $crate::objects::fields::Reader<'_>) -> $crate::Result<Self> {
                Ok(Self {$(
                    $field: match input.version {
                        $(version if version < $since => Default::default(),)?
                        _ => $crate::objects::fields::Field::read(input)?,
                    },
                )+})
            }

            fn to_json(&self) -> serde_json::Value {
                let fields = [$((stringify!($field), $crate::objects::fields::Field::to_json(&self.$field)),)+];
                fields.into_iter().collect()
            }
        }
    };
}
pub(super) use record;

/// Declares an enum that is stored as one byte, in a definition or in a column. A new value needs a new version of either.
macro_rules! coded {
    ($(#[$about:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)+
        }

        impl $name {
            /// The value that is stored as `code`. The code of a value is the value `as u8`.
            pub fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl $crate::objects::fields::Field for $name {
            fn write(&self, out: &mut $crate::objects::fields::Writer) {
                $crate::objects::fields::Field::write(&(*self as u8), out);
            }

            fn read(input: &mut $crate::objects::fields::Reader<'_>) -> $crate::Result<Self> {
                let code = $crate::objects::fields::Field::read(input)?;
                Self::from_code(code)
                    .ok_or_else(|| input.corrupt(format!("no {} has the code {code}", stringify!($name))))
            }

            fn to_json(&self) -> serde_json::Value {
                match self {
                    $(Self::$variant => stringify!($variant).into(),)+
                }
            }
        }
    };
}
pub(super) use coded;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::Kind;

    record! {
        pub struct Grown {
            pub first: u64,
            pub second: Option<String> = since 2,
        }
    }

    #[test]
    fn a_field_has_its_default_in_the_versions_before_it() {
        let read = |version, fields: &'static [u8]| {
            let envelope = Envelope { kind: Kind(0), version, references: Vec::new(), fields: fields.into() };
            Grown::read(&mut Reader::new(&envelope)).ok()
        };
        assert_eq!(read(1, &[7]), Some(Grown { first: 7, second: None }));
        assert_eq!(read(2, &[7, 1, 1, b'x']), Some(Grown { first: 7, second: Some("x".to_owned()) }));
        assert_eq!(read(2, &[7]), None);
    }
}
