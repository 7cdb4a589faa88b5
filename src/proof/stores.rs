//! The stores by themselves, against a plain map.

use super::site::{Backend, Site};
use super::{Run, seeds};
use crate::backend::memory::tasks::MemoryTasks;
use crate::rules::{Unit, cancel, feed, query, submit};
use crate::store::{Key, Space, Store, Value, Walk, Writes};
use crate::task::Direction;
use crate::time::Time;
use crate::{Error, Kind, Status};
use fastrand::Rng;
use std::collections::BTreeMap;

/// Mostly short and close together, and now and then as long as a key can be.
fn key(rng: &mut Rng) -> Key {
    let padding = if rng.u8(..20) == 0 { rng.usize(..2100) } else { 0 };
    Key::new([Space::Key, Space::Place][rng.usize(..2)]).bytes(&vec![0; padding]).number(rng.u64(..3000))
}

fn walk(rng: &mut Rng) -> Walk {
    let from = key(rng);
    let to = if rng.bool() { Key::from_bytes(&from[..1]).end_of_prefix() } else { from.clone().successor() };
    let direction = if rng.bool() { Direction::Forward } else { Direction::Backward };
    Walk { from, to, direction, limit: rng.usize(1..400) }
}

#[test]
fn cells_read_as_they_were_written_while_they_grow_and_shrink() {
    for (backend, seed) in Backend::shared().iter().flat_map(|backend| seeds(2).map(move |seed| (backend, seed))) {
        let (_run, mut rng) = (Run(format!("PROOF_SEED={seed}")), Rng::with_seed(seed));
        let (site, mut model) = (Site::new(backend), BTreeMap::<Key, Value>::new());
        for step in 0..60 {
            let (mut cells, count) = (BTreeMap::new(), [1, 10, 1000][rng.usize(..3)]);
            if step % 20 < 12 {
                let value = |rng: &mut Rng| Value::from_elem(rng.u8(..), [0, 4, 4, 300][rng.usize(..4)]);
                cells.extend((0..count).map(|_| (key(&mut rng), Some(value(&mut rng)))));
            } else {
                cells.extend(model.range(key(&mut rng)..).take(count).map(|(key, _)| (key.clone(), None)));
            }
            cells.insert(key(&mut rng), None);
            let writes = |_| Writes { cells: cells.clone(), ..Writes::default() };
            site.store().write(&mut |source| source.now(Time::now()).map(writes)).unwrap();
            for (key, value) in cells {
                _ = match value {
                    Some(value) => model.insert(key, value),
                    None => model.remove(&key),
                };
            }

            let (keys, walks) = ([(); 50].map(|()| key(&mut rng)), [(); 10].map(|()| walk(&mut rng)));
            let walked = walks.iter().map(|Walk { from, to, direction, limit }| {
                let cells = model.range::<Key, _>(from..to).map(|(key, value)| (key.clone(), value.clone()));
                match direction {
                    Direction::Forward => Vec::from_iter(cells.take(*limit)),
                    Direction::Backward => Vec::from_iter(cells.rev().take(*limit)),
                }
            });
            let expected = (Vec::from_iter(keys.iter().map(|key| model.get(key).cloned())), Vec::from_iter(walked));
            let checked = site.store().read(&mut |source| {
                assert!((source.cells(&keys)?, source.walk(&walks)?) == expected, "they differ after step {step}");
                Ok(())
            });
            checked.unwrap();
        }
    }
}

#[test]
fn a_unit_that_is_abandoned_leaves_the_records_in_memory_as_they_were() {
    let store = MemoryTasks::default();
    let (tasks, mut ids) = ([(); 100].map(|()| Kind::<()>::new("job").task(()).encode().unwrap()), Vec::new());
    let stored = store.write(&mut |source| {
        let mut unit = Unit::new(source, Time::now(), false)?;
        unit.settle()?;
        let stored = submit::submit(&mut unit, tasks.iter().map(|task| (None, task)), u64::MAX)?;
        ids.extend(stored.iter().map(|stored| stored.id));
        Ok(unit.finish()?.0)
    });
    stored.unwrap();
    let abandoned = store.write(&mut |source| {
        let mut unit = Unit::new(source, Time::now(), false)?;
        let tasks = unit.indexed(ids.iter().copied())?;
        assert_eq!(cancel::cancel(&mut unit, &tasks[..50], None)?, 50);
        Err(Error::Closed)
    });
    assert!(abandoned.is_err());
    for &id in ids.iter().chain(&ids) {
        let read = store.read(&mut |source| {
            let record = query::get(&mut Unit::new(source, Time::now(), false)?, id)?;
            assert_eq!(record.map(|record| record.status()), Some(Status::Queued));
            Ok(())
        });
        read.unwrap();
    }
}

#[test]
fn a_watch_too_many_is_refused_and_the_others_are_still_renewed() {
    for backend in Backend::shared() {
        Site::new(&backend).write(|unit| {
            let mut watch = |n| feed::watch(unit, u64::MAX - n, true);
            (0..2048).try_for_each(|n| watch(n).map(drop))?;
            assert!(matches!(watch(2048), Err(Error::Invalid(_))));
            watch(0)?;
            feed::close(unit).map(drop)
        });
    }
}
