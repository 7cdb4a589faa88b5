//! A connection inside a transaction, whose errors name the file.

use super::database::Database;
use crate::Result;
use rusqlite::{CachedStatement, Connection, Params};

#[derive(Clone, Copy)]
pub(crate) struct Sql<'a> {
    pub database: &'a Database,
    pub connection: &'a Connection,
}

impl<'a> Sql<'a> {
    pub fn execute(self, statement: &str, params: impl Params) -> Result<()> {
        self.checked(self.prepare(statement)?.execute(params)).map(drop)
    }

    pub fn prepare(self, statement: &str) -> Result<CachedStatement<'a>> {
        self.checked(self.connection.prepare_cached(statement))
    }

    pub fn checked<T>(self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| self.database.error(error))
    }
}

pub(crate) fn blob<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}
