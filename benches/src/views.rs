//! Reading a stream on a join, beside running the view.

use std::path::Path;

use anyhow::{Result, ensure};
use firndb::TableOptions;
use firndb_sql::Connection;

use crate::orders::{self, TABLE};
use crate::workloads::{load, median, timed};
use crate::{FULL_ROWS, row_count};

const CHANGED_ROWS: usize = 100;
const ORDERS_PER_CUSTOMER: usize = 10;
const RUNS: usize = 5;

#[derive(clap::Args)]
pub struct Views {
    /// How many orders to generate. There are a tenth as many customers
    #[arg(long, default_value_t = FULL_ROWS, value_parser = row_count())]
    rows: usize,
}

impl Views {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let table: Vec<_> = orders::generate(self.rows).collect::<Result<_, _>>()?;
        let database = load(&scratch.join("views.firn"), &table, TableOptions::default())?;
        drop(table);
        let (sql, customers) = (&mut Connection::new(&database)?, self.rows.div_ceil(ORDERS_PER_CUSTOMER));
        count(
            sql,
            &format!(
                "create table customers as select c_custkey, 'Customer#' || c_custkey as c_name, \
                 md5(c_custkey::text) as c_address, c_custkey % 25 as c_nationkey \
                 from (select seq8() + 1 as c_custkey from table(generator(rowcount => {customers})))"
            ),
        )?;
        count(
            sql,
            &format!("create view sales as select * from {TABLE} join customers on o_custkey = c_custkey"),
        )?;
        database.maintain()?;

        println!(
            "| {CHANGED_ROWS} rows updated in | stream's rows | first read | later reads | the view | ratio |"
        );
        println!("|---|--:|--:|--:|--:|--:|");
        for (table, key, column) in
            [(TABLE, orders::KEY, orders::CLERK), ("customers", "c_custkey", "c_address")]
        {
            count(sql, "create or replace stream changes on view sales")?;
            let scattered = format!("select {key} from {table} order by hash({key}) limit {CHANGED_ROWS}");
            count(sql, &format!("update {table} set {column} = 'changed' where {key} in ({scattered})"))?;
            let expected = 2 * count(sql, &format!("select 1 from sales where {column} = 'changed'"))?;
            let first = seconds(sql, "changes", expected)?;
            let mut typical = |source, rows| -> Result<f64> {
                Ok(median((0..RUNS).map(|_| seconds(sql, source, rows)).collect::<Result<_>>()?))
            };
            let (stream, view) = (typical("changes", expected)?, typical("sales", self.rows)?);
            let times = [first, stream, view].map(|seconds| format!("{:.1} ms", seconds * 1e3)).join(" | ");
            println!("| {table} | {expected} | {times} | {:.1} |", view / stream);
        }
        Ok(())
    }
}

/// Runs a statement to its end, and counts its rows.
fn count(connection: &mut Connection, sql: &str) -> Result<usize> {
    connection.execute(sql, &[])?.map(|batch| Ok(batch?.num_rows())).sum()
}

fn seconds(connection: &mut Connection, source: &str, expected: usize) -> Result<f64> {
    let (seconds, rows) = timed(|| count(connection, &format!("select * from {source}")))?;
    ensure!(rows == expected, "{source} gave {rows} rows, and should have given {expected}");
    Ok(seconds)
}
