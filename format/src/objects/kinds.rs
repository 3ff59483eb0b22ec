//! The list of the kinds of definition.

use std::fmt;

use serde_json::Value;

use super::fields::Field;
use super::{
    Constraints, DynamicTable, Envelope, ExternalTable, FileFormat, Function, NumberSequence, Pipe,
    Procedure, Pull, Push, RefreshProgress, Stage, Task, TaskOptions, TaskProgress, TransferProgress, View,
};
use crate::wire::{Cursor, Wire};
use crate::{Error, Result};

/// The number of a kind of definition. A later Firn may have kinds that have no constant here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(pub u32);

/// A definition that an [`Envelope`] can hold.
pub trait Typed: Field {
    /// Its kind.
    const KIND: Kind;
    /// The version that this build writes, and the latest that it reads.
    const VERSION: u32;
}

macro_rules! kinds {
    ($($constant:ident = $number:literal, $name:literal: $type:ident, version $version:literal;)+) => {
        $(impl Typed for $type {
            const KIND: Kind = Kind::$constant;
            const VERSION: u32 = $version;
        })+

        impl Kind {
            $(
                #[doc = concat!("The kind of a [`", stringify!($type), "`].")]
                pub const $constant: Self = Self($number);
            )+

            /// What it is called, if this build knows it. An attached definition has this name under its owner.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$constant => Some($name),)+
                    _ => None,
                }
            }

            pub(super) fn latest_version(self) -> Option<u32> {
                match self {
                    $(Self::$constant => Some($version),)+
                    _ => None,
                }
            }
        }

        impl Envelope {
            /// Decodes a definition of any known kind, and gives its fields by name, for people to read.
            pub fn to_json(&self) -> Result<Value> {
                match self.kind {
                    $(Kind::$constant => Ok(self.open::<$type>()?.to_json()),)+
                    unknown => Err(Error::Newer(format!("a {unknown}"))),
                }
            }
        }
    };
}

kinds! {
    VIEW = 1, "view": View, version 1;
    STAGE = 2, "stage": Stage, version 1;
    FILE_FORMAT = 3, "file format": FileFormat, version 1;
    EXTERNAL_TABLE = 4, "external table": ExternalTable, version 1;
    PIPE = 5, "pipe": Pipe, version 1;
    TASK = 6, "task": Task, version 1;
    CONSTRAINTS = 7, "constraints": Constraints, version 1;
    TASK_PROGRESS = 8, "progress": TaskProgress, version 1;
    DYNAMIC_TABLE = 9, "dynamic table": DynamicTable, version 1;
    REFRESH_PROGRESS = 10, "refresh progress": RefreshProgress, version 1;
    PULL = 11, "pull": Pull, version 1;
    PUSH = 12, "push": Push, version 1;
    TRANSFER_PROGRESS = 13, "transfer progress": TransferProgress, version 1;
    PROCEDURE = 14, "procedure": Procedure, version 1;
    FUNCTION = 15, "function": Function, version 1;
    SEQUENCE = 16, "sequence": NumberSequence, version 1;
    TASK_OPTIONS = 17, "task options": TaskOptions, version 1;
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "definition of kind {}", self.0),
        }
    }
}

impl Wire for Kind {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        input.get().map(Self)
    }
}
