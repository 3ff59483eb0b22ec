//! Which dynamic tables read which, and so must be refreshed together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use firndb::layer::dynamic_tables;
use firndb::{ObjectInfo, Snapshot, TableInfo};
use firndb_query::binder::MaintainedQuery;

use super::queries::query_of;
use crate::Error;
use crate::objects::dynamic_tables::Dynamic;
use crate::session::Session;

pub(crate) struct Member {
    pub table: Dynamic,
    /// The IDs of the tables that it reads, dynamic or not.
    pub sources: Vec<u64>,
    /// Its query, if finding the sources took binding it, and that succeeded.
    pub query: Option<Arc<MaintainedQuery>>,
}

/// All the dynamic tables of a snapshot.
pub(crate) struct Graph {
    pub members: BTreeMap<u64, Member>,
    /// Those whose definitions this build can't read.
    pub unreadable: Vec<(ObjectInfo, Error)>,
    /// For each table's ID, the scheduled dynamic tables that read it.
    readers: BTreeMap<u64, Vec<u64>>,
}

impl Graph {
    /// The sources are those of each table's last refresh, which needs no binding. Only the tables that are `rebound`, and those
    /// that have none or have lost one, get those of their queries.
    pub fn of(session: &Session, snapshot: &Snapshot, rebound: impl Fn(u64) -> bool) -> Self {
        Self::of_listed(session, snapshot, dynamic_tables::all(snapshot), rebound)
    }

    /// The same, for a caller that has listed the snapshot's dynamic tables already.
    pub fn of_listed(
        session: &Session,
        snapshot: &Snapshot,
        tables: Vec<TableInfo>,
        rebound: impl Fn(u64) -> bool,
    ) -> Self {
        let mut graph = Self { members: BTreeMap::new(), unreadable: Vec::new(), readers: BTreeMap::new() };
        for object in tables {
            let table = match Dynamic::required(&object) {
                Ok(table) => table,
                Err(error) => {
                    graph.unreadable.push((ObjectInfo::clone(&object), error));
                    continue;
                }
            };
            let followed = table.followed();
            let needs_binding = rebound(table.id()) || followed.is_none();
            let query = needs_binding.then(|| query_of(session, snapshot, &table).ok()).flatten();
            let sources = query.as_ref().map(|query| query.sources.clone()).or(followed).unwrap_or_default();
            for source in sources.iter().filter(|_| table.definition.is_scheduled) {
                graph.readers.entry(*source).or_default().push(table.id());
            }
            graph.members.insert(table.id(), Member { table, sources, query });
        }
        graph
    }

    /// These tables, and all the scheduled ones that `next` leads to from them. No step leads out of an unscheduled one.
    fn reach(
        &self,
        start: impl IntoIterator<Item = u64>,
        next: impl Fn(&Member) -> Vec<u64>,
    ) -> BTreeSet<u64> {
        let scheduled = |id: &u64| self.members.get(id).filter(|member| member.table.definition.is_scheduled);
        let mut found: BTreeSet<u64> = start.into_iter().filter(|id| self.members.contains_key(id)).collect();
        let mut pending: Vec<&Member> = found.iter().filter_map(scheduled).collect();
        while let Some(member) = pending.pop() {
            pending.extend(
                next(member).iter().filter_map(scheduled).filter(|member| found.insert(member.table.id())),
            );
        }
        found
    }

    fn readers_of(&self, member: &Member) -> Vec<u64> {
        self.readers.get(&member.table.id()).cloned().unwrap_or_default()
    }

    /// These tables, and those that they read at any depth.
    pub fn upstream(&self, tables: impl IntoIterator<Item = u64>) -> BTreeSet<u64> {
        self.reach(tables, |member| member.sources.clone())
    }

    /// These tables, and all that are connected to them.
    pub fn connected(&self, tables: impl IntoIterator<Item = u64>) -> BTreeSet<u64> {
        self.reach(tables, |member| [member.sources.clone(), self.readers_of(member)].concat())
    }

    /// The tables that are suspended, and those that read one at any depth. Those that are `needed` count as running.
    pub fn held_back(&self, needed: &BTreeSet<u64>) -> BTreeSet<u64> {
        let is_suspended = |(id, member): &(&u64, &Member)| {
            member.table.definition.suspension.is_some() && !needed.contains(id)
        };
        self.reach(self.members.iter().filter(is_suspended).map(|(id, _)| *id), |member| {
            self.readers_of(member)
        })
    }

    /// Each of these tables after those that it reads, and then the rest: those in a cycle, or behind one.
    pub fn in_order(&self, mut tables: BTreeSet<u64>) -> (Vec<&Member>, Vec<&Member>) {
        let mut ordered = Vec::new();
        loop {
            let waiting = tables.iter().filter_map(|id| self.members.get(id));
            let (mut ready, rest): (Vec<_>, Vec<_>) =
                waiting.partition(|member| member.sources.iter().all(|source| !tables.contains(source)));
            if ready.is_empty() {
                return (ordered, rest);
            }
            ready.sort_by_cached_key(|member| member.table.table.name());
            tables = rest.iter().map(|member| member.table.id()).collect();
            ordered.extend(ready);
        }
    }
}
