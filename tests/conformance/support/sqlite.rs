//! Looking at a SQLite store from outside the library, and at how it fails.

use super::{Backend, Error, PATIENCE};
use std::fmt::Debug;
use taskloom::StoreFault;
use taskloom::rusqlite::Connection;

pub fn connect(backend: &Backend) -> Connection {
    let connection = Connection::open(backend.location()).unwrap();
    connection.busy_timeout(PATIENCE).unwrap();
    connection
}

#[track_caller]
pub fn number(connection: &Connection, sql: &str) -> u64 {
    connection.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap().cast_unsigned()
}

#[track_caller]
pub fn fault<T: Debug>(result: taskloom::Result<T>) -> StoreFault {
    match result {
        Err(Error::Store(error)) => error.fault(),
        other => panic!("the store did not fail: {other:?}"),
    }
}
