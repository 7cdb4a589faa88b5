//! The stores by themselves, against a plain map.

use super::fixture::{self, Backend, Fixture};
use super::for_each_seed;
use crate::rules::life::{cancel, submit};
use crate::rules::{feed, query};
use crate::store::{Address, CellRange, Family, Value, Writes};
use crate::{Error, Kind, Status};
use fastrand::Rng;
use std::collections::BTreeMap;

fn family(rng: &mut Rng) -> Address {
    Address::all([Family::TaskKey, Family::Lock, Family::SharedMap][rng.usize(..3)])
}

/// Mostly short and close together, and now and then as long as an address can be.
fn address(rng: &mut Rng) -> Address {
    let padding = if rng.u8(..20) == 0 { rng.usize(..2100) } else { 0 };
    family(rng).item(&"\0".repeat(padding)).number(rng.u64(..3000))
}

fn range(rng: &mut Rng) -> CellRange {
    let prefix = if rng.bool() { family(rng) } else { address(rng) };
    CellRange::under(prefix, rng.usize(1..400)).after(rng.bool().then(|| address(rng)))
}

fn listed(cells: &BTreeMap<Address, Value>, range: &CellRange) -> Vec<(Address, Value)> {
    let from_prefix = cells.range(range.prefix.clone()..);
    let under = from_prefix.take_while(|(address, _)| address.as_ref().starts_with(range.prefix.as_ref()));
    let after = under.filter(|(address, _)| Some(*address) > range.after.as_ref());
    after.take(range.limit).map(|(address, value)| (address.clone(), value.clone())).collect()
}

fn grow_and_shrink(backend: &Backend, rng: &mut Rng) {
    let fixture = Fixture::new(backend);
    let mut expected = BTreeMap::<Address, Value>::new();
    for step in 0..60 {
        let mut writes = BTreeMap::new();
        let count = [1, 10, 1000][rng.usize(..3)];
        if step % 20 < 12 {
            let value = |rng: &mut Rng| Value::from_elem(rng.u8(..), [0, 4, 4, 300][rng.usize(..4)]);
            writes.extend((0..count).map(|_| (address(rng), Some(value(rng)))));
        } else {
            writes.extend(expected.range(address(rng)..).take(count).map(|(address, _)| (address.clone(), None)));
        }
        writes.insert(address(rng), None);
        for (address, value) in writes.clone() {
            _ = match value {
                Some(value) => expected.insert(address, value),
                None => expected.remove(&address),
            };
        }

        let addresses = [(); 50].map(|()| address(rng));
        let ranges = [(); 10].map(|()| range(rng));
        let values: Vec<_> = addresses.iter().map(|address| expected.get(address).cloned()).collect();
        let lists: Vec<_> = ranges.iter().map(|range| listed(&expected, range)).collect();
        let compare = |transaction: &mut dyn crate::store::Transaction| {
            assert!(transaction.cells(&addresses)? == values, "cells differ in step {step}");
            assert!(transaction.list_cells(&ranges)? == lists, "listings differ in step {step}");
            Ok(())
        };
        let stored = fixture.store().write(&mut |transaction| {
            writes.iter().for_each(|(address, value)| transaction.put_cell(address.clone(), value.clone()));
            compare(transaction)?;
            transaction.save(Writes::default()).map(drop)
        });
        stored.unwrap();
        fixture.store().read(&mut { compare }).unwrap();
    }
}

#[test]
fn cells_read_as_they_were_written_while_they_grow_and_shrink() {
    for backend in Backend::shared() {
        for_each_seed(1, |rng| grow_and_shrink(&backend, rng));
    }
}

#[test]
fn a_unit_that_is_abandoned_leaves_the_records_as_they_were() {
    let task = Kind::<()>::new("job").task(()).encode().unwrap();
    for backend in Backend::shared() {
        let fixture = Fixture::new(&backend);
        fixture.write(|unit| submit::submit(unit, [(submit::Id::Any, &task); 100].into_iter(), u64::MAX).map(drop));
        let ids: Vec<_> = fixture.audit().iter().map(|record| record.id()).collect();
        let abandoned = fixture::write(fixture.store(), |unit| {
            let tasks = ids[..50].iter().map(|&id| unit.named(id)).collect::<Result<Vec<_>, _>>()?;
            assert_eq!(cancel::cancel(unit, &tasks, None)?, 50);
            assert_eq!(query::counts(unit, std::slice::from_ref(&task.kind))?.cancelled, 50);
            Err(Error::Closed)
        });
        assert!(abandoned.is_err());
        assert!(fixture.audit().iter().map(|record| record.status()).eq([Status::Queued; 100]));
    }
}

#[test]
fn a_watch_too_many_is_refused_and_the_others_are_still_renewed() {
    for backend in Backend::shared() {
        Fixture::new(&backend).write(|unit| {
            let mut watch = |n| feed::watch(unit, u64::MAX - n, true);
            (0..2048).try_for_each(|n| watch(n).map(drop))?;
            assert!(matches!(watch(2048), Err(Error::Invalid(_))));
            watch(0).map(drop)
        });
    }
}
