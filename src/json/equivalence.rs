//! Whether two texts stand for the same value.

use super::Json;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

impl Json {
    /// White space and the order of an object's keys do not count: a `HashMap` has another order in each
    /// process. Numbers are compared digit for digit.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        are_equivalent(self.as_str(), other.as_str())
    }
}

fn are_equivalent(a: &str, b: &str) -> bool {
    fn both<'a, T: serde::Deserialize<'a>>(a: &'a str, b: &'a str) -> Option<(T, T)> {
        Some((serde_json::from_str(a).ok()?, serde_json::from_str(b).ok()?))
    }
    if a == b {
        return true;
    }
    if let Some((a, b)) = both::<BTreeMap<String, &RawValue>>(a, b) {
        return a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| are_equivalent(a.get(), b.get()));
    }
    if let Some((a, b)) = both::<Vec<&RawValue>>(a, b) {
        return a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| are_equivalent(a.get(), b.get()));
    }
    both::<String>(a, b).is_some_and(|(a, b)| a == b)
}
