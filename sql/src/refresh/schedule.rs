//! When a runner should refresh each graph of dynamic tables.
//!
//! A graph is due once a change has waited for half of the lag of a table that depends on it. The other half is for the refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use firndb::ObjectInfo;
use firndb::layer::dynamic_tables;

use super::graph::{Graph, Member};
use super::method::plan_hash;
use crate::objects::dynamic_tables::Dynamic;

/// A query that can change by itself, as with CURRENT_DATE, is run no more often than this unless its sources change.
const UNSTABLE_INTERVAL: Duration = Duration::from_secs(60);
/// A failed refresh is tried again after this long, and after four times as long with each further failure.
const FIRST_RETRY: Duration = Duration::from_secs(4);

/// A graph that has something to do.
pub(crate) struct Due {
    /// The table whose lock stands for the graph.
    pub leader: ObjectInfo,
    pub tables: Vec<u64>,
    pub time: SystemTime,
    /// Whether something has changed that no refresh has tried yet.
    pub has_news: bool,
}

/// Why a table needs a refresh.
#[derive(Clone, Copy)]
struct Need {
    /// Since when its rows may differ from its query's.
    since: SystemTime,
    /// The earliest time at which a refresh is of use.
    not_before: SystemTime,
    is_news: bool,
}

/// Since when a table lacks changes of its own sources, if it does.
pub(crate) fn stale_since(table: &Dynamic) -> Option<SystemTime> {
    let streams = dynamic_tables::source_streams(&table.table);
    let oldest = |stream: &firndb::StreamInfo| {
        let since = stream.status().ok().and_then(|status| status.oldest_pending);
        since.or(table.progress.data_time).unwrap_or(SystemTime::UNIX_EPOCH)
    };
    streams.iter().filter(|stream| stream.has_data()).map(oldest).min()
}

fn need_of(Member { table, query, .. }: &Member) -> Option<Need> {
    let (progress, long_ago) = (&table.progress, SystemTime::UNIX_EPOCH);
    let filled = progress.data_time.unwrap_or(long_ago);
    let news = |since| Need { since, not_before: long_ago, is_news: true };
    if let Some(ended) = progress.error.as_ref().and(progress.ended) {
        let streams = dynamic_tables::source_streams(&table.table);
        let sources = streams.iter().filter_map(|stream| stream.source()?.as_table());
        if let Some(changed) = sources.map(|source| source.changed()).filter(|changed| *changed > ended).min()
        {
            return Some(news(changed));
        }
        let pause = FIRST_RETRY * 4_u32.pow(progress.failures.clamp(1, 5) as u32 - 1);
        return Some(Need { since: ended, not_before: ended.checked_add(pause)?, is_news: false });
    }
    match query {
        Some(query) if progress.plan == Some(plan_hash(table, query)) => {
            let is_clone = !query.sources.is_empty() && table.followed().is_none();
            let by_itself = || {
                Some(Need {
                    since: filled,
                    not_before: filled.checked_add(UNSTABLE_INTERVAL)?,
                    is_news: false,
                })
            };
            stale_since(table)
                .or(is_clone.then_some(filled))
                .map(news)
                .or_else(|| by_itself().filter(|_| query.is_unstable))
        }
        _ => Some(news(filled)),
    }
}

/// Every query of the graph must have been rebound.
pub(crate) fn due_refreshes(graph: &Graph) -> Vec<Due> {
    let held_back = graph.held_back(&BTreeSet::new());
    let running = || {
        graph
            .members
            .iter()
            .filter(|(id, member)| member.table.definition.is_scheduled && !held_back.contains(id))
    };
    let mut needs: BTreeMap<u64, Need> =
        running().filter_map(|(id, member)| Some((*id, need_of(member)?))).collect();
    // A table that waits for a failed one has nothing to gain before that is tried again.
    needs.retain(|id, _| {
        let has_failed =
            |id: &u64| graph.members.get(id).is_some_and(|member| member.table.progress.error.is_some());
        !has_failed(id)
            || !graph
                .upstream([*id])
                .iter()
                .any(|other| other != id && has_failed(other) && !graph.upstream([*other]).contains(id))
    });
    let mut all: BTreeMap<u64, Due> = BTreeMap::new();
    for (id, member) in running().filter(|_| !needs.is_empty()) {
        let Some(lag) = member.table.lag() else { continue };
        let due_at =
            |need: &Need| Some((need.since.checked_add(lag / 2)?.max(need.not_before), need.is_news));
        let upstream = graph.upstream([*id]);
        let times = upstream.iter().filter_map(|table| due_at(needs.get(table)?));
        let Some((time, has_news)) = times.reduce(|first, next| (first.0.min(next.0), first.1 || next.1))
        else {
            continue;
        };
        let tables = graph.connected([*id]);
        let Some(leader) = tables.first().and_then(|first| graph.members.get(first)) else { continue };
        let due = all.entry(leader.table.id()).or_insert_with(|| Due {
            leader: ObjectInfo::clone(&leader.table.table),
            tables: tables.iter().copied().collect(),
            time,
            has_news,
        });
        (due.time, due.has_news) = (due.time.min(time), due.has_news || has_news);
    }
    all.into_values().collect()
}
