//! The error that hands a task back when the queue has no room for it.

use super::NewTask;
use crate::Error;
use std::fmt;

/// Why [`Queue::try_submit`](crate::Queue::try_submit) did not store a task.
///
/// `?` turns it into an [`Error`], which drops the task. It also goes into a boxed error or `anyhow`'s, task and
/// all, if the task's input is `Send + Sync + 'static`.
#[non_exhaustive]
pub enum TrySubmitError<I, O> {
    /// There is no room now. Here is the task.
    Full(Box<NewTask<I, O>>),
    /// It failed as [`Queue::submit`](crate::Queue::submit) would have.
    Other(Error),
}

impl<I, O> From<Error> for TrySubmitError<I, O> {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl<I, O> From<TrySubmitError<I, O>> for Error {
    fn from(error: TrySubmitError<I, O>) -> Self {
        match error {
            TrySubmitError::Full(_) => Self::QueueFull,
            TrySubmitError::Other(error) => error,
        }
    }
}

impl<I, O> fmt::Debug for TrySubmitError<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(task) => f.debug_tuple("Full").field(task).finish(),
            Self::Other(error) => f.debug_tuple("Other").field(error).finish(),
        }
    }
}

impl<I, O> fmt::Display for TrySubmitError<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => Error::QueueFull.fmt(f),
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl<I, O> std::error::Error for TrySubmitError<I, O> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Full(_) => None,
            Self::Other(error) => error.source(),
        }
    }
}
