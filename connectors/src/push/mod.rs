//! Keeping a table elsewhere equal to a table or a view.
//!
//! A push is a stream and a target. `driver` moves changes from the one to the other, and `target` says what it asks of a target.

mod address;
mod columns;
mod delta;
mod driver;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stored;
mod target;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use firndb::{Database, Name, Result, StreamInfo, StreamOptions, Transaction};

use self::address::{Address, invalid};
use self::driver::Driver;
pub use self::stored::{remove, remove_named};
use self::target::Target;
use crate::transfer::Control;

/// Choices for a push. A later run may leave them out, and is refused if it contradicts them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PushOptions {
    /// The columns by which the target's rows are found. The default is the enforced primary key, or else a further column with the
    /// rows' IDs.
    pub key: Vec<String>,
    /// The push's name. The default is made of the source's name and the kind of target.
    pub name: Option<Name>,
    /// The table's name in PostgreSQL or SQLite. The default is the source's name.
    pub target_table: Option<String>,
    /// Whether a Delta table is kept without deletion vectors.
    pub is_plain: bool,
    /// Whether this run starts by comparing all rows and writing the difference, whatever the target has.
    pub resync: bool,
}

/// What a run of a push did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pushed {
    /// The push's name.
    pub name: Name,
    /// How many rows the run inserted, updated and deleted.
    pub rows: u64,
}

/// A read of a stream, in the form of [`firndb::Changes`].
#[doc(hidden)]
pub struct StreamRows {
    pub schema: SchemaRef,
    /// No work is done until the first is asked for.
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
}

impl StreamRows {
    pub fn new(schema: SchemaRef, rows: impl IntoIterator<Item = Result<RecordBatch>> + 'static) -> Self {
        Self { schema, batches: Box::new(std::iter::once(rows).flatten()) }
    }
}

/// Creates and reads the streams of pushes. Those on views take SQL, which this crate lacks.
#[doc(hidden)]
pub trait Streams {
    /// Creates a standard stream with initial rows.
    fn create(&self, transaction: &mut Transaction, name: &Name, source: &Name) -> Result<()>;

    fn read(&self, stream: &StreamInfo) -> Result<StreamRows>;
}

/// The engine's own streams, which are on tables and dynamic tables.
#[doc(hidden)]
pub struct TableStreams;

impl Streams for TableStreams {
    fn create(&self, transaction: &mut Transaction, name: &Name, source: &Name) -> Result<()> {
        transaction.create_stream_with(name, source, StreamOptions::default().initial_rows(true))
    }

    fn read(&self, stream: &StreamInfo) -> Result<StreamRows> {
        stream.changes().map(|changes| StreamRows::new(changes.schema(), changes))
    }
}

/// Runs the push of `source` to `url`, which it first creates if need be. Programs call `firndb_sql::Connection::push`.
#[doc(hidden)]
pub fn push(
    database: &Database,
    streams: &dyn Streams,
    source: &Name,
    url: &str,
    options: &PushOptions,
    control: &Control,
) -> Result<Pushed> {
    let address = &Address::parse(url)?;
    let is_delta = matches!(address, Address::Delta(_));
    if options.is_plain && !is_delta {
        return Err(invalid("Only a Delta table has a plain form."));
    }
    if options.target_table.is_some() && is_delta {
        return Err(invalid("A Delta table has no name but its URL, so it takes no target table."));
    }
    let (stored, is_untried) = database
        .write(|transaction| stored::find_or_create(transaction, streams, source, address, options))?;
    let stored = stored.at(&database.snapshot()?)?;
    let mut driver = Driver {
        database,
        streams,
        address,
        options,
        control,
        stored,
        is_untried,
        has_stepped: false,
        rows: 0,
    };
    driver.run()?;
    Ok(Pushed { name: driver.stored.object.name(), rows: driver.rows })
}

#[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), expect(unused_variables))]
fn open(address: &Address, table: &str, is_plain: bool) -> Result<Box<dyn Target>> {
    match address {
        Address::Delta(location) => delta::open(location, is_plain),
        #[cfg(feature = "postgres")]
        Address::Postgres { given, .. } => postgres::open(given, table),
        #[cfg(feature = "sqlite")]
        Address::Sqlite(path) => sqlite::open(path, table),
        #[cfg(not(feature = "sqlite"))]
        Address::Sqlite(_) => Err(not_built("sqlite")),
    }
}

#[cfg_attr(all(feature = "postgres", feature = "sqlite"), allow(dead_code))]
fn not_built(feature: &str) -> firndb::Error {
    let message =
        format!("This build of Firn can't push there. Build it with the cargo feature `{feature}`.");
    firndb::Error::coded(firndb::code::UNSUPPORTED, message)
}
