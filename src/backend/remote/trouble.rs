//! Why a request to a server has no answer, and whether it may have run.

use crate::Error;

pub(crate) enum Trouble {
    /// The connection broke, so the request may have run, or may yet.
    Lost(Error),
    /// It did not run, but may on a new connection in a moment.
    NotNow(Error),
    /// It did not run, because the server takes no writes for now. Reads still work.
    #[cfg(feature = "redis")]
    NoWrites(Error),
    /// It did not run, because another node of the cluster has our keys.
    #[cfg(feature = "redis")]
    Moved(super::host::Host, Error),
    /// Its transaction met another and was aborted. The connection is still good.
    #[cfg(feature = "postgres")]
    Conflict(Conflict, Error),
    /// It did not run, and trying again will not help.
    Final(Error),
}

/// Why a transaction was aborted.
#[cfg(feature = "postgres")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    Deadlock,
    LockTimeout,
    Serialization,
    /// Another has inserted a row with the same unique key.
    Duplicate,
    /// One of our own SQL functions found that it must not commit.
    TurnedDown,
}

pub(crate) type Tried<T> = Result<T, Trouble>;

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Lost(error) | Trouble::NotNow(error) | Trouble::Final(error) => error,
            #[cfg(feature = "redis")]
            Trouble::NoWrites(error) | Trouble::Moved(_, error) => error,
            #[cfg(feature = "postgres")]
            Trouble::Conflict(_, error) => error,
        }
    }
}
