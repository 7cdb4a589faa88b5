//! The time that workers spend inside handlers.

use crate::plan::Reading;
use parking_lot::{Mutex, MutexGuard};
use std::time::Instant;

pub struct Meter {
    began: Instant,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    reading: Reading,
    running: u32,
}

impl Meter {
    pub fn new() -> Self {
        Self { began: Instant::now(), totals: Mutex::default() }
    }

    pub fn enter(&self) {
        self.until_now().running += 1;
    }

    pub fn leave(&self) {
        let mut totals = self.until_now();
        totals.running -= 1;
        totals.reading.tasks += 1;
    }

    pub fn read(&self) -> Reading {
        self.until_now().reading
    }

    fn until_now(&self) -> MutexGuard<'_, Totals> {
        let mut totals = self.totals.lock();
        let now = self.began.elapsed().as_secs_f64();
        totals.reading.busy_seconds += f64::from(totals.running) * (now - totals.reading.seconds);
        totals.reading.seconds = now;
        totals
    }
}
