//! Finds the steps in a cron pattern that do not mean what they say.
//!
//! A step starts again with each cycle of its field. So in the minutes, `*/90` fires every hour.

/// The values of one field.
#[derive(Clone, Copy)]
struct Field {
    count: u32,
    /// Months differ in length, so no step in the days is one whole cycle.
    has_fixed_length: bool,
}

/// From the last field to the first, since only the seconds can be left out.
const FIELDS: [Field; 6] = [
    Field { count: 7, has_fixed_length: true },
    Field { count: 12, has_fixed_length: true },
    Field { count: 31, has_fixed_length: false },
    Field { count: 24, has_fixed_length: true },
    Field { count: 60, has_fixed_length: true },
    Field { count: 60, has_fixed_length: true },
];

/// The first such entry of a valid pattern whose names have been replaced by numbers.
pub(super) fn misleading(pattern: &str) -> Option<&str> {
    let mut fields = pattern.split_whitespace().rev().zip(FIELDS);
    fields.find_map(|(entries, field)| entries.split(',').find(|entry| field.is_misled_by(entry)))
}

impl Field {
    fn is_misled_by(self, entry: &str) -> bool {
        let Some((range, step)) = entry.split_once('/') else { return false };
        let step = number_in(step);
        if step == 1 || (step == self.count && self.has_fixed_length) {
            return false;
        }
        // Such a step never gets past its first value.
        match range.split_once('-') {
            Some((start, end)) => number_in(start) + step > number_in(end),
            None => step >= self.count,
        }
    }
}

/// A weekday may have a `+` before it, and `#2` or `L` after it.
fn number_in(text: &str) -> u32 {
    text.split(['#', 'L']).next().and_then(|number| number.parse().ok()).unwrap_or(0)
}
