//! What a statement returned, read from the binary format.

use crate::{BoxError, Error, Result, StoreFault};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::DataRowBody;
use postgres_protocol::types;

#[derive(Default)]
pub(super) struct Rows(pub Vec<DataRowBody>);

impl Rows {
    /// Each row as a tuple, or as one value if it has one column. Bytes and text may be borrowed.
    pub fn all<'a, T: FromRow<'a>>(&'a self) -> Result<Vec<T>> {
        self.0.iter().map(read).collect()
    }

    pub fn first<'a, T: FromRow<'a>>(&'a self) -> Result<Option<T>> {
        self.0.first().map(read).transpose()
    }

    /// The first row, which must be there.
    pub fn one<'a, T: FromRow<'a>>(&'a self) -> Result<T> {
        self.first()?.ok_or_else(|| unreadable("it has no row".into()))
    }
}

fn read<'a, T: FromRow<'a>>(row: &'a DataRowBody) -> Result<T> {
    let mut ranges = row.ranges();
    let mut next_column = || {
        let range = ranges.next()?.ok_or("it has too few columns")?;
        Ok(range.and_then(|range| row.buffer().get(range)))
    };
    T::from_row(&mut next_column).map_err(unreadable)
}

fn unreadable(why: BoxError) -> Error {
    Error::store(StoreFault::Unusable, format_args!("a reply from PostgreSQL is not as expected: {why}"))
}

/// The bytes of a column or of an array's item, unless it is NULL.
type Raw<'a> = Option<&'a [u8]>;

pub(super) trait Column<'a>: Sized {
    fn from_raw(raw: Raw<'a>) -> Result<Self, BoxError>;
}

macro_rules! column {
    ($rust:ty, $read:expr) => {
        impl<'a> Column<'a> for $rust {
            fn from_raw(raw: Raw<'a>) -> Result<Self, BoxError> {
                raw.ok_or_else(|| "a value is NULL".into()).and_then($read)
            }
        }
    };
}

column!(bool, types::bool_from_sql);
column!(i16, types::int2_from_sql);
column!(i32, types::int4_from_sql);
column!(i64, types::int8_from_sql);
column!(u64, |bytes| types::int8_from_sql(bytes).map(i64::cast_unsigned));
column!(f64, types::float8_from_sql);
column!(&'a [u8], Ok);
column!(Vec<u8>, |bytes| Ok(bytes.to_vec()));
column!(&'a str, types::text_from_sql);
column!(String, |bytes| types::text_from_sql(bytes).map(String::from));

impl<'a, T: Column<'a>> Column<'a> for Option<T> {
    fn from_raw(raw: Raw<'a>) -> Result<Self, BoxError> {
        raw.map(|bytes| T::from_raw(Some(bytes))).transpose()
    }
}

/// An array.
impl<'a, T: Column<'a>> Column<'a> for Vec<T> {
    fn from_raw(raw: Raw<'a>) -> Result<Self, BoxError> {
        types::array_from_sql(raw.ok_or("an array is NULL")?)?.values().map(T::from_raw).collect()
    }
}

pub(super) trait FromRow<'a>: Sized {
    fn from_row(next_column: &mut impl FnMut() -> Result<Raw<'a>, BoxError>) -> Result<Self, BoxError>;
}

impl<'a, T: Column<'a>> FromRow<'a> for T {
    fn from_row(next_column: &mut impl FnMut() -> Result<Raw<'a>, BoxError>) -> Result<Self, BoxError> {
        T::from_raw(next_column()?)
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<'a, $first: Column<'a>, $($rest: Column<'a>),+> FromRow<'a> for ($first, $($rest),+) {
            fn from_row(next_column: &mut impl FnMut() -> Result<Raw<'a>, BoxError>) -> Result<Self, BoxError> {
                Ok(($first::from_raw(next_column()?)?, $($rest::from_raw(next_column()?)?),+))
            }
        }
        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H I J);
