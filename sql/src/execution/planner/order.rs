//! The cheapest tree for a graph of joins: among all trees if it has few relations, and otherwise a join at a time.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, Projection};

use super::Planned;
use super::estimate::{Estimate, Spread, joined_rows};
use super::graph::{Graph, Set};

/// Trying every tree takes three to the power of this many steps.
const MOST_SEARCHED: usize = 11;
/// What it costs to put a row in a hash table and to look one up, where giving a row costs 1.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.5;

struct Tree {
    set: Set,
    rows: f64,
    cost: f64,
    /// A lone relation has none.
    sides: Option<[Rc<Tree>; 2]>,
}

/// The graph as a plan, given the plan of each of its relations.
pub(super) fn cheapest(graph: &Graph, relations: Vec<Planned>) -> Result<Planned> {
    let costs = Costs::new(graph, &relations);
    let leaf = |(at, (_, estimate)): (usize, &Planned)| {
        Rc::new(Tree { set: 1 << at, rows: estimate.rows, cost: 0.0, sides: None })
    };
    let leaves: Vec<_> = relations.iter().enumerate().map(leaf).collect();
    let searched = (leaves.len() <= MOST_SEARCHED).then(|| costs.best_of_all(&leaves)).flatten();
    let tree = searched.or_else(|| costs.greedy(leaves));
    let tree = tree.ok_or_else(|| internal_datafusion_err!("some joins have no order"))?;
    let (plan, estimate) = planned(graph, &relations, &tree)?;
    Ok(over(
        LogicalPlan::Projection(Projection::try_new(graph.outputs.clone(), Arc::new(plan))?),
        &[estimate],
    ))
}

fn is_within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

/// Whether a condition that reads these relations belongs to the join of these two trees, and to none under it.
fn is_due(reads: Set, left: &Tree, right: &Tree) -> bool {
    let is_done = |side: &Tree| side.sides.is_some() && is_within(reads, side.set);
    is_within(reads, left.set | right.set) && !is_done(left) && !is_done(right)
}

/// Which of a pair of keys is the left one, if each reads just one of the trees.
fn left_key(pair: &[(Set, Expr); 2], left: &Tree, right: &Tree) -> Option<usize> {
    let is_of = |at: usize, side: &Tree| pair[at].0 != 0 && is_within(pair[at].0, side.set);
    (0..2).find(|at| is_of(*at, left) && is_of(1 - at, right))
}

fn attachment_of<'a>(graph: &'a Graph, tree: &Tree) -> Option<&'a (Join, Set)> {
    graph.relations[tree.set.trailing_zeros() as usize].attachment.as_ref().filter(|_| tree.sides.is_none())
}

/// The estimates of a graph's conditions, in the graph's order.
struct Costs<'a> {
    graph: &'a Graph,
    equal_keys: Vec<Vec<(Set, Spread)>>,
    other_keys: Vec<[Spread; 2]>,
    filters: Vec<f64>,
    /// The keys of each relation's own join, and the share that meets its filter.
    attachments: Vec<(Vec<[Spread; 2]>, f64)>,
}

impl<'a> Costs<'a> {
    fn new(graph: &'a Graph, relations: &[Planned]) -> Self {
        let all = Estimate::side_by_side(relations.iter().map(|(_, estimate)| estimate), &graph.schema);
        let group =
            |keys: &Vec<(usize, Expr)>| keys.iter().map(|(at, key)| (1 << at, all.spread(key))).collect();
        let attachment = |(join, _): &(Join, Set)| {
            let keys = join.on.iter().map(|(left, right)| [all.spread(left), all.spread(right)]);
            (keys.collect(), all.share_in_join(join.filter.as_ref()))
        };
        Self {
            graph,
            equal_keys: graph.equal_keys.iter().map(group).collect(),
            other_keys: graph
                .other_keys
                .iter()
                .map(|pair| pair.each_ref().map(|it| all.spread(&it.1)))
                .collect(),
            filters: graph.filters.iter().map(|(_, filter)| all.share_in_join(Some(filter))).collect(),
            attachments: (graph.relations.iter())
                .map(|relation| relation.attachment.as_ref().map(attachment).unwrap_or_default())
                .collect(),
        }
    }

    /// The join of two trees, if they may be joined, and whether any condition links them.
    fn joined(&self, left: &Rc<Tree>, right: &Rc<Tree>) -> Option<(Tree, bool)> {
        if attachment_of(self.graph, left).is_some() {
            return attachment_of(self.graph, right).is_none().then(|| self.joined(right, left)).flatten();
        }
        let (mut keys, mut share, mut is_linked, sizes) = (Vec::new(), 1.0, false, [left.rows, right.rows]);
        for ((reads, _), own) in self.graph.filters.iter().zip(&self.filters) {
            if is_due(*reads, left, right) {
                share *= own;
                is_linked |= reads & left.set != 0 && reads & right.set != 0;
            }
        }
        let rows = if let Some((join, needs)) = attachment_of(self.graph, right) {
            if !is_within(*needs, left.set) {
                return None;
            }
            let (own_keys, own_share) = &self.attachments[right.set.trailing_zeros() as usize];
            (keys, is_linked) = (own_keys.clone(), true);
            (joined_rows(join.join_type, sizes, &keys, *own_share) * share).max(1.0)
        } else {
            for group in &self.equal_keys {
                let spread = |side: &Tree| {
                    group.iter().filter(|(set, _)| set & side.set != 0).map(|it| it.1).reduce(Spread::meet)
                };
                keys.extend(spread(left).and_then(|own| Some([own, spread(right)?])));
            }
            for (pair, spreads) in self.graph.other_keys.iter().zip(&self.other_keys) {
                keys.extend(left_key(pair, left, right).map(|at| [spreads[at], spreads[1 - at]]));
            }
            joined_rows(JoinType::Inner, sizes, &keys, share)
        };
        let work = match keys.is_empty() {
            true => left.rows * right.rows,
            false => BUILD_COST * left.rows.min(right.rows) + PROBE_COST * left.rows.max(right.rows),
        };
        let (set, cost) = (left.set | right.set, left.cost + right.cost + work + rows);
        let sides = Some([Rc::clone(left), Rc::clone(right)]);
        Some((Tree { set, rows, cost, sides }, is_linked || !keys.is_empty()))
    }

    /// The cheapest tree in which a condition links the sides of every join, if there is one. The best tree for each set of
    /// relations is made of the best for two smaller sets.
    fn best_of_all(&self, leaves: &[Rc<Tree>]) -> Option<Rc<Tree>> {
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
        for leaf in leaves {
            best[leaf.set as usize] = Some(Rc::clone(leaf));
        }
        for set in 1..best.len() {
            // Each split is met once, with the set's first relation on the left.
            let others = set & (set - 1);
            let mut part = others;
            while part != 0 {
                if let (Some(left), Some(right)) = (&best[set ^ part], &best[part])
                    && best[set].as_ref().is_none_or(|known| left.cost + right.cost < known.cost)
                    && let Some((tree, true)) = self.joined(left, right)
                    && best[set].as_ref().is_none_or(|known| tree.cost < known.cost)
                {
                    best[set] = Some(Rc::new(tree));
                }
                part = (part - 1) & others;
            }
        }
        best.pop().flatten()
    }

    /// Joins the two trees that give the fewest rows, again and again. Unlinked trees are joined last.
    fn greedy(&self, mut trees: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
        while trees.len() > 1 {
            let pairs = (1..trees.len()).flat_map(|right| (0..right).map(move |left| (left, right)));
            let joins = pairs.filter_map(|(left, right)| self.joined(&trees[left], &trees[right]));
            let (tree, _) = joins.min_by(|(a, a_is_linked), (b, b_is_linked)| {
                b_is_linked.cmp(a_is_linked).then(a.rows.total_cmp(&b.rows)).then(a.cost.total_cmp(&b.cost))
            })?;
            trees.retain(|part| part.set & tree.set == 0);
            trees.push(Rc::new(tree));
        }
        trees.pop()
    }
}

fn over(step: LogicalPlan, inputs: &[Estimate]) -> Planned {
    let estimate = Estimate::of(&step, inputs);
    (step, estimate)
}

#[recursive::recursive]
fn planned(graph: &Graph, relations: &[Planned], tree: &Tree) -> Result<Planned> {
    let Some([left, right]) = &tree.sides else {
        return Ok(relations[tree.set.trailing_zeros() as usize].clone());
    };
    let (left_plan, left_estimate) = planned(graph, relations, left)?;
    let (right_plan, right_estimate) = planned(graph, relations, right)?;
    let attachment = attachment_of(graph, right).map(|(join, _)| join);
    let due = graph.filters.iter().filter(|(reads, _)| is_due(*reads, left, right));
    let (mut filters, mut on): (Vec<_>, _) =
        (due.map(|(_, it)| it.clone()).collect(), keys(graph, left, right));
    for pair in graph.other_keys.iter().filter(|[a, b]| is_due(a.0 | b.0, left, right)) {
        match left_key(pair, left, right).filter(|_| attachment.is_none()) {
            Some(at) => on.push((pair[at].1.clone(), pair[1 - at].1.clone())),
            None => filters.push(pair[0].1.clone().eq(pair[1].1.clone())),
        }
    }
    let (plans, estimates) = ([left_plan, right_plan].map(Arc::new), [left_estimate, right_estimate]);
    let Some(own) = attachment else {
        let ([left, right], kind, nulls) = (plans, JoinType::Inner, NullEquality::NullEqualsNothing);
        let join =
            Join::try_new(left, right, on, conjunction(filters), kind, JoinConstraint::On, nulls, false)?;
        return Ok(over(LogicalPlan::Join(join), &estimates));
    };
    let (plan, estimate) = over(LogicalPlan::Join(between(plans, own.clone())?), &estimates);
    // These came from above the outer join, and must see the NULLs that it adds.
    Ok(match conjunction(filters) {
        Some(filter) => over(LogicalPlan::Filter(Filter::try_new(filter, Arc::new(plan))?), &[estimate]),
        None => (plan, estimate),
    })
}

/// The pairs of keys that make each group's keys in both trees equal.
fn keys(graph: &Graph, left: &Tree, right: &Tree) -> Vec<(Expr, Expr)> {
    let mut on = Vec::new();
    for group in &graph.equal_keys {
        // Keys of several relations were made equal when those were joined, so one stands for them all.
        let keys_in = |side: &Tree| {
            let own: Vec<_> = group.iter().filter(|(at, _)| side.set >> at & 1 == 1).collect();
            let count = if own.iter().all(|(at, _)| *at == own[0].0) { own.len() } else { 1 };
            own.into_iter().take(count).map(|(_, key)| key).collect::<Vec<_>>()
        };
        if let ([first, rest @ ..], others @ [other, ..]) = (&keys_in(left)[..], &keys_in(right)[..]) {
            on.extend(others.iter().map(|other| (Expr::clone(first), Expr::clone(other))));
            on.extend(rest.iter().map(|own| (Expr::clone(own), Expr::clone(other))));
        }
    }
    on
}

/// The same kind of join on the same conditions, between other sides.
pub(super) fn between([left, right]: [Arc<LogicalPlan>; 2], like: Join) -> Result<Join> {
    let Join { on, filter, join_type, null_equality, null_aware, null_aware_value_keys, .. } = like;
    let join =
        Join::try_new(left, right, on, filter, join_type, JoinConstraint::On, null_equality, null_aware)?;
    Ok(join.with_null_aware_value_keys(null_aware_value_keys))
}
