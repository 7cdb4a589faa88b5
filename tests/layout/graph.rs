//! Who imports what from whom, and the cycles in that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// For each importer and each of its sources, the names that are imported.
#[derive(Default)]
pub struct Graph(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

impl Graph {
    pub fn add(&mut self, from: &str, to: &str, name: &str) {
        if from != to {
            self.0.entry(from.into()).or_default().entry(to.into()).or_default().insert(name.into());
        }
    }

    pub fn edges(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|(from, sources)| sources.keys().map(move |to| (from.as_str(), to.as_str())))
    }

    pub fn describe(&self, from: &str, to: &str) -> String {
        let names: Vec<&str> = self.0[from][to].iter().map(String::as_str).collect();
        format!("{from} -> {to} ({})", names.join(", "))
    }

    /// The shortest cycle through each node that is on any, with one import to a line.
    pub fn cycles(&self) -> Vec<String> {
        let mut cycles = BTreeSet::new();
        for mut cycle in self.0.keys().filter_map(|node| self.shortest_cycle(node)) {
            // The same cycle is found from each of its nodes, so all are made to begin alike.
            let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap();
            cycle.rotate_left(first);
            cycle.push(cycle[0]);
            let steps = cycle.windows(2).map(|step| format!("\n    {}", self.describe(step[0], step[1])));
            cycles.insert(format!("cycle:{}", steps.collect::<String>()));
        }
        cycles.into_iter().collect()
    }

    fn shortest_cycle<'a>(&'a self, start: &'a str) -> Option<Vec<&'a str>> {
        let mut seen = BTreeSet::new();
        let mut routes = VecDeque::from([vec![start]]);
        while let Some(route) = routes.pop_front() {
            for next in self.0.get(*route.last()?).into_iter().flat_map(BTreeMap::keys) {
                if next == start {
                    return Some(route);
                }
                if seen.insert(next) {
                    routes.push_back([route.as_slice(), &[next.as_str()]].concat());
                }
            }
        }
        None
    }
}
