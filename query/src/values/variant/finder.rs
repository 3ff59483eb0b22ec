//! Follows several paths into a value in one pass over its text, which skips what no path enters.

use super::json;
use super::path::{Step, follow};
use crate::Result;

/// The pass recurses once for each step, so longer paths are followed one at a time.
const MOST_STEPS: usize = 64;

/// Some paths, as a tree in which those that begin alike share their first nodes.
pub(super) struct Finder {
    paths: Vec<Vec<Step>>,
    /// The root comes first. There are none if a path is too long.
    nodes: Vec<Node>,
    /// For each path, the node where it ends.
    ends: Vec<usize>,
}

#[derive(Default)]
struct Node {
    is_end: bool,
    /// The nodes below, by key. They are sorted by [`key_order`].
    members: Vec<(String, usize)>,
    /// The nodes below, by index, in order.
    elements: Vec<(usize, usize)>,
}

/// Most keys differ in length, which is quicker to compare.
fn key_order(key: &[u8]) -> (usize, &[u8]) {
    (key.len(), key)
}

impl Finder {
    pub fn new(paths: Vec<Vec<Step>>) -> Self {
        if paths.iter().any(|steps| steps.len() > MOST_STEPS) {
            return Self { ends: (0..paths.len()).collect(), paths, nodes: Vec::new() };
        }
        let (mut nodes, mut ends) = (vec![Node::default()], Vec::new());
        for steps in &paths {
            let mut at = 0;
            for step in steps {
                let new = nodes.len();
                at = nodes[at].child(step, new);
                nodes.extend((at == new).then(Node::default));
            }
            nodes[at].is_end = true;
            ends.push(at);
        }
        Self { paths, nodes, ends }
    }

    pub fn pass<'a>(&self) -> Pass<'_, 'a> {
        let slots = self.nodes.len().max(self.paths.len());
        Pass { finder: self, json: "", found: vec![None; slots] }
    }
}

impl Node {
    /// The node that the step leads to. If there is none yet, it becomes `new`.
    fn child(&mut self, step: &Step, new: usize) -> usize {
        match step {
            Step::Key(key) => match self.find_member(key.as_bytes()) {
                Ok(at) => self.members[at].1,
                Err(at) => {
                    self.members.insert(at, (key.clone(), new));
                    new
                }
            },
            Step::Index(index) => match self.elements.binary_search_by_key(index, |(index, _)| *index) {
                Ok(at) => self.elements[at].1,
                Err(at) => {
                    self.elements.insert(at, (*index, new));
                    new
                }
            },
        }
    }

    fn find_member(&self, key: &[u8]) -> Result<usize, usize> {
        self.members.binary_search_by(|(own, _)| key_order(own.as_bytes()).cmp(&key_order(key)))
    }
}

/// A [`Finder`] at work on one value after another.
pub(super) struct Pass<'f, 'a> {
    finder: &'f Finder,
    json: &'a str,
    /// For each node that the value has, its text. Only the ends of paths are sure to have all of theirs.
    found: Vec<Option<&'a str>>,
}

impl<'a> Pass<'_, 'a> {
    /// What each path leads to in this value.
    pub fn find(&mut self, json: Option<&'a str>) -> Result<impl Iterator<Item = Option<&'a str>>> {
        self.found.fill(None);
        if let Some(json) = json {
            json::shape(json)?;
            self.json = json;
            if self.finder.nodes.is_empty() || self.visit(0, 0, false).is_none() {
                // The slower reader knows escapes and spaces, and says what is wrong with a damaged value.
                for (steps, end) in self.finder.paths.iter().zip(&self.finder.ends) {
                    self.found[*end] = follow(json, steps)?;
                }
            }
        }
        Ok(self.finder.ends.iter().map(|end| self.found[*end]))
    }

    /// Follows the node's paths into the value at `start`. Gives the value's end if `needs_end`, and may stop short otherwise.
    /// Gives nothing for a text that is not compact JSON, or that has an escape in a key on the way.
    fn visit(&mut self, at: usize, start: usize, needs_end: bool) -> Option<usize> {
        let (node, bytes) = (self.finder.nodes.get(at)?, self.json.as_bytes());
        let needs_end = needs_end || node.is_end;
        let end = match bytes.get(start)? {
            b'{' if !node.members.is_empty() => self.visit_members(node, start + 1, needs_end)?,
            b'[' if !node.elements.is_empty() => self.visit_elements(node, start + 1, needs_end)?,
            _ => value_end(bytes, start)?,
        };
        self.found[at] = Some(self.json.get(start..end)?);
        Some(end)
    }

    fn visit_members(&mut self, node: &Node, mut at: usize, needs_end: bool) -> Option<usize> {
        let (bytes, mut missing) = (self.json.as_bytes(), node.members.len());
        if *bytes.get(at)? == b'}' {
            return Some(at + 1);
        }
        loop {
            let key_end = quote_or_escape(bytes, at + 1)?;
            if *bytes.get(at)? != b'"' || bytes.get(key_end..key_end + 2)? != b"\":" {
                return None;
            }
            let child = node.find_member(bytes.get(at + 1..key_end)?).ok().map(|at| node.members[at].1);
            at = match child.filter(|child| self.found[*child].is_none()) {
                Some(child) => {
                    missing -= 1;
                    self.visit(child, key_end + 2, needs_end || missing > 0)?
                }
                None => value_end(bytes, key_end + 2)?,
            };
            match bytes.get(at)? {
                _ if missing == 0 => return if needs_end { container_end(bytes, at) } else { Some(at) },
                b',' => at += 1,
                b'}' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    fn visit_elements(&mut self, node: &Node, mut at: usize, needs_end: bool) -> Option<usize> {
        let (bytes, mut missing, mut index) = (self.json.as_bytes(), node.elements.as_slice(), 0);
        if *bytes.get(at)? == b']' {
            return Some(at + 1);
        }
        loop {
            at = match missing {
                [(wanted, child), later @ ..] if *wanted == index => {
                    missing = later;
                    self.visit(*child, at, needs_end || !later.is_empty())?
                }
                _ => value_end(bytes, at)?,
            };
            match bytes.get(at)? {
                _ if missing.is_empty() => {
                    return if needs_end { container_end(bytes, at) } else { Some(at) };
                }
                b',' => (at, index) = (at + 1, index + 1),
                b']' => return Some(at + 1),
                _ => return None,
            }
        }
    }
}

/// Where the value that begins at `start` ends.
#[inline]
fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    match bytes.get(start)? {
        b'"' => string_end(bytes, start + 1),
        b'{' | b'[' => container_end(bytes, start + 1),
        _ => {
            // Numbers, `true`, `false` and `null` have only bytes in these ranges.
            let is_past = |byte: &u8| !matches!(byte, b'-'..=b'9' | b'a'..=b'z' | b'E' | b'+');
            bytes
                .get(start..)?
                .iter()
                .position(is_past)
                .filter(|length| *length > 0)
                .map(|length| start + length)
        }
    }
}

/// Where the object or array ends that `at` is inside.
fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 1_usize;
    while depth > 0 {
        at += 1;
        match bytes.get(at - 1)? {
            b'"' => at = string_end(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Some(at)
}

/// Where the string ends that `at` is inside.
#[inline]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = quote_or_escape(bytes, at)?;
        if *bytes.get(at)? == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The first quote or backslash from `at` on. This looks at eight bytes at a time.
#[inline]
fn quote_or_escape(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is in the first byte that equals `byte`.
    let marks = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    while let Some(word) = bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes) {
        let found = marks(word, b'"') | marks(word, b'\\');
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    bytes.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|length| at + length)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    const KEYS: [&str; 6] = ["a", "b", "", "a longer key", "é", "q\"\\"];
    const SCALARS: [&str; 7] =
        ["null", "true", "-1.5e+30", "7", r#""""#, r#""],}:{[ and so on""#, r#""\\\"é\\""#];

    /// Keys may repeat and come in any order, and `space` follows each comma and colon.
    fn document(random: &mut StdRng, depth: usize, keys: &[&str], space: &str) -> String {
        let (shape, mut parts) = (random.random_range(0..if depth == 0 { 1 } else { 4 }), Vec::new());
        if shape == 0 {
            return (*SCALARS.choose(random).unwrap()).to_owned();
        }
        for _ in 0..random.random_range(0..5) {
            let (key, value) =
                (json::string(keys.choose(random).unwrap()), document(random, depth - 1, keys, space));
            parts.push(if shape == 1 { value } else { format!("{key}:{space}{value}") });
        }
        let parts = parts.join(&format!(",{space}"));
        if shape == 1 { format!("[{parts}]") } else { format!("{{{parts}}}") }
    }

    fn paths(random: &mut StdRng) -> Vec<Vec<Step>> {
        let step = |random: &mut StdRng| match random.random_range(0..3) {
            0 => Step::Index(random.random_range(0..3)),
            _ => Step::Key((*KEYS.choose(random).unwrap()).to_owned()),
        };
        let path = |random: &mut StdRng| (0..random.random_range(1..4)).map(|_| step(random)).collect();
        (0..random.random_range(1..9)).map(|_| path(random)).collect()
    }

    #[test]
    fn one_pass_finds_what_each_path_alone_does() {
        let (mut random, mut hits) = (StdRng::seed_from_u64(1), 0);
        for round in 0..6000 {
            let (keys, space) = [(&KEYS[..5], ""), (&KEYS[..], ""), (&KEYS[..], " ")][round % 3];
            let (json, paths) = (document(&mut random, 4, keys, space), paths(&mut random));
            let expected: Vec<_> = paths.iter().map(|steps| follow(&json, steps).unwrap()).collect();
            let finder = Finder::new(paths);
            let found: Vec<_> = finder.pass().find(Some(&json)).unwrap().collect();
            assert_eq!(found, expected, "{:?} in {json}", finder.paths);
            hits += found.iter().flatten().count();
            if round % 3 == 0 && json.starts_with(['{', '[']) {
                let mut pass = finder.pass();
                pass.json = &json;
                assert!(pass.visit(0, 0, false).is_some(), "{json} took the slower reader");
            }
        }
        assert!(hits > 1000, "{hits}");
    }

    #[test]
    fn a_text_that_is_cut_anywhere_gives_no_panic_and_no_other_value() {
        let (json, key) = (r#"{"a":{"b":[1,"é\"",{}]},"é":"}"}"#, |key: &str| Step::Key(key.to_owned()));
        let finder = Finder::new(vec![vec![key("a"), key("b"), Step::Index(1)], vec![key("é")]]);
        let found: Vec<_> = finder.pass().find(Some(json)).unwrap().collect();
        assert_eq!(found, [Some(r#""é\"""#), Some(r#""}""#)]);
        for (end, _) in json.char_indices() {
            if let Ok(parts) = finder.pass().find(Some(&json[..end])) {
                assert!(parts.zip(&found).all(|(part, whole)| part.is_none() || part == *whole), "{end}");
            }
        }
    }

    #[test]
    fn a_very_long_path_needs_no_deep_stack() {
        let json = format!("{}1{}", "[".repeat(200), "]".repeat(200));
        let finder = Finder::new(vec![vec![Step::Index(0); 200], vec![Step::Index(0); 100_000]]);
        assert_eq!(finder.pass().find(Some(&json)).unwrap().collect::<Vec<_>>(), [Some("1"), None]);
    }
}
