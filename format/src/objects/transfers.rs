//! Pulls from other databases, and pushes to them. No definition here holds a password.

use std::time::SystemTime;

use super::definitions::RunError;
use super::fields::record;
use crate::{ColumnId, ObjectId};

record! {
    /// Tables that are kept equal to those of a PostgreSQL database.
    #[derive(Default)]
    pub struct Pull {
        /// The source.
        pub url: String,
        /// The name of its replication slot there.
        pub slot: String,
        /// The name of its publication there.
        pub publication: String,
        /// Whether it takes every table, and not only some that were named.
        pub has_all_tables: bool,
        /// The system identifier of the server that has the slot. Absent until the slot is made.
        pub server: Option<String>,
        /// The tables that have been copied.
        pub tables: Vec<PulledTable>,
    }
}

record! {
    /// One table of a pull.
    pub struct PulledTable {
        /// Its schema in the source.
        pub schema: String,
        /// Its name there.
        pub name: String,
        /// Its OID there.
        pub relation: u64,
        /// The table that has its rows.
        pub table: ObjectId,
        /// The source's position as of which it was last copied. Changes before that are in the copy.
        pub copied_at: u64,
        /// Its columns.
        pub columns: Vec<PulledColumn>,
    }
}

record! {
    /// One column of a pulled table.
    pub struct PulledColumn {
        /// Its number in the source, which lasts through renames.
        pub number: u64,
        /// Its name there.
        pub name: String,
        /// The OID of its type there.
        pub type_id: u64,
        /// That type's modifier, plus one, so that none is 0.
        pub modifier: u64,
        /// Whether it is part of the table's replica identity.
        pub is_key: bool,
        /// The column that has its values.
        pub column: ColumnId,
    }
}

record! {
    /// A table elsewhere that is kept equal to a table or a view.
    pub struct Push {
        /// The target.
        pub url: String,
        /// The table or the view.
        pub source: ObjectId,
        /// The stream that holds the changes which the target has yet to get.
        pub stream: ObjectId,
        /// The columns by which the target's rows are found. Empty if they are found by their row IDs.
        pub key: Vec<String>,
        /// Whether a Delta target is kept without deletion vectors.
        pub is_plain: bool,
    }
}

record! {
    /// How far a pull or a push has come. It is attached to that.
    #[derive(Default)]
    pub struct TransferProgress {
        /// For a pull, the source's position after the last transaction that is in its tables. For a push, its stream's offset.
        pub position: u64,
        /// The time up to which it has all of its source's changes, as far as is known.
        pub data_time: Option<SystemTime>,
        /// For a pull, how many bytes of the source's log it was behind when this was written.
        pub bytes_behind: u64,
        /// How many rows it has copied, inserted, updated and deleted in all.
        pub rows: u64,
        /// Why it last failed, unless it has succeeded since.
        pub error: Option<RunError>,
    }
}
