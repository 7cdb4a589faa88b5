//! Calls the functions of `sql/tasks_incoming.sql`.

use super::commit::shown;
use crate::backend::postgres::rows::Rows;
use crate::backend::postgres::statement::Statement;
use crate::backend::remote::tasks::{IncomingAnswer, IncomingQuery};
use crate::store::{Columns, IncomingRow};
use crate::task::Name;
use crate::{Error, Limit, Result};

pub(super) fn statement(query: &IncomingQuery, space: i32) -> Statement {
    match query {
        IncomingQuery::First(kinds) => {
            Statement::new("SELECT unnest({schema}.incoming_ids($1, 1))").array(names(kinds))
        }
        IncomingQuery::Waiting { kinds, most_rows, most_bytes } => Statement::new(
            "SELECT its_id, version, its_kind, texts, integers[1], integers[2], seconds[1], seconds[2], seconds[3] \
            FROM {schema}.read_incoming($1, $2, $3, $4)",
        )
        .array(names(kinds))
        .bind(*most_rows as u64)
        .bind(*most_bytes as u64)
        .bind(IncomingRow::LARGEST as u64),
        IncomingQuery::Resolve(verdicts) => Statement::new("SELECT * FROM {schema}.resolve_incoming($1, $2, $3, $4)")
            .bind(space)
            .array(verdicts.iter().map(|verdict| verdict.id))
            .array(verdicts.iter().map(|verdict| verdict.version))
            .array(verdicts.iter().map(|verdict| verdict.rejection.as_deref().map(shown))),
    }
}

/// No row has a kind with a NUL in it, and the server would refuse to compare one.
fn names(kinds: &[Name]) -> impl Iterator<Item = &str> {
    kinds.iter().map(|kind| &**kind).filter(|kind| !kind.contains('\0'))
}

pub(super) fn answer(query: &IncomingQuery, rows: &Rows) -> Result<IncomingAnswer> {
    let mut answer = IncomingAnswer::default();
    match query {
        IncomingQuery::First(_) | IncomingQuery::Resolve(_) => answer.ids = rows.all()?,
        IncomingQuery::Waiting { .. } => answer.rows = waiting(rows)?,
    }
    Ok(answer)
}

fn waiting(rows: &Rows) -> Result<Vec<IncomingRow>> {
    type Texts = Option<Vec<Option<String>>>;
    let mut waiting = Vec::new();
    for row in rows.all::<(_, _, &str, Texts, _, _, _, _, _)>()? {
        let (id, version, kind, texts, priority, max_attempts, run_at, delay_seconds, timeout_seconds) = row;
        let columns = match texts.and_then(|texts| <[_; 3]>::try_from(texts).ok()) {
            Some([input, key, group_name]) => {
                Ok(Columns { input, key, group_name, priority, run_at, delay_seconds, max_attempts, timeout_seconds })
            }
            None => Err(Error::TooLarge(Limit::Payload).to_string()),
        };
        waiting.push(IncomingRow { id, version, kind: kind.into(), columns });
    }
    Ok(waiting)
}
