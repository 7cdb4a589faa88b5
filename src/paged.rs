//! Reading a listing of any length, a page at a time.

use crate::Result;

/// A listing that a public type can hold.
pub(crate) type Listing<T> = Box<dyn Iterator<Item = Result<T>> + Send + Sync>;

/// Yields the items of one page after another, and ends after a page that cannot be read.
///
/// `read` returns a page and, if there may be another, its cursor. It gets `None` for the first.
pub(crate) fn paged<T, Cursor>(
    mut read: impl FnMut(Option<Cursor>) -> Result<(Vec<Result<T>>, Option<Cursor>)>,
) -> impl Iterator<Item = Result<T>> {
    let mut next = Some(None);
    let pages = std::iter::from_fn(move || match read(next.take()?) {
        Ok((items, cursor)) => {
            next = cursor.map(Some);
            Some(items)
        }
        Err(error) => Some(vec![Err(error)]),
    });
    pages.flatten()
}
