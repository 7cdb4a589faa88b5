//! What a unit knows of each id.

use crate::TaskId;
use rustc_hash::FxHashMap;

/// A record that the unit has loaded. Indexing the unit with it mutably marks the record as changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task(pub(super) u32);

/// Neighbouring ids are mostly used together, so they share a lookup.
const PAGE: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Known {
    #[default]
    Nothing,
    Absent,
    Damaged,
    Loaded(Task),
}

impl Known {
    #[inline]
    pub fn task(self) -> Option<Task> {
        if let Self::Loaded(task) = self { Some(task) } else { None }
    }
}

#[derive(Default)]
pub(super) struct Ids {
    pages: Vec<[Known; PAGE as usize]>,
    by_number: FxHashMap<u64, usize>,
    /// The number and the index of the page that was used last.
    recent: Option<(u64, usize)>,
}

impl Ids {
    #[inline]
    pub fn of(&mut self, id: TaskId) -> &mut Known {
        let page = match self.recent {
            Some((number, page)) if number == id.0 / PAGE => page,
            _ => self.turn_to(id.0 / PAGE),
        };
        &mut self.pages[page][(id.0 % PAGE) as usize]
    }

    fn turn_to(&mut self, number: u64) -> usize {
        let page = *self.by_number.entry(number).or_insert(self.pages.len());
        if page == self.pages.len() {
            self.pages.push(Default::default());
        }
        self.recent = Some((number, page));
        page
    }
}
