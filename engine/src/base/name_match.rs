//! The one rule by which a name finds an object, a column or an alias.

use super::Name;

/// What a name matches among some candidates: those with exactly that name, or else those that differ only in case.
///
/// ```
/// use firndb::layer::NameMatch;
///
/// let columns = [("id", 0), ("Price", 1), ("PRICE", 2)];
/// assert_eq!(NameMatch::find("ID", columns.into_iter()), NameMatch::One(0));
/// assert_eq!(NameMatch::find("PRICE", columns.into_iter()), NameMatch::One(2));
/// assert_eq!(NameMatch::find("price", columns.into_iter()), NameMatch::Several);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameMatch<T> {
    /// No candidate matches.
    None,
    /// One candidate matches.
    One(T),
    /// Several candidates match equally well.
    Several,
}

impl<T> NameMatch<T> {
    /// Looks for `wanted` among candidates, each of which comes with its name.
    pub fn find<'a>(wanted: &str, candidates: impl Iterator<Item = (&'a str, T)> + Clone) -> Self {
        match Self::of(candidates.clone().filter(|(name, _)| *name == wanted)) {
            Self::None => Self::of(candidates.filter(|(name, _)| Name::same_but_for_case(name, wanted))),
            exact => exact,
        }
    }

    /// The first candidate with exactly the name, or else the only one that `is_alike`. It looks no further than an exact
    /// match, so it suits candidates whose names are unique.
    pub fn first<'a>(
        wanted: &str,
        candidates: impl Iterator<Item = (&'a str, T)> + Clone,
        is_alike: impl Fn(&str, &str) -> bool,
    ) -> Option<T> {
        if let Some((_, exact)) = candidates.clone().find(|(name, _)| *name == wanted) {
            return Some(exact);
        }
        match Self::of(candidates.filter(|(name, _)| is_alike(name, wanted))) {
            Self::One(only) => Some(only),
            Self::None | Self::Several => None,
        }
    }

    fn of<'a>(mut matches: impl Iterator<Item = (&'a str, T)>) -> Self {
        match (matches.next(), matches.next()) {
            (None, _) => Self::None,
            (Some((_, only)), None) => Self::One(only),
            (Some(_), Some(_)) => Self::Several,
        }
    }
}
