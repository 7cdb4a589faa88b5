//! Runs user code so that its panics cannot take one of our threads down.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `code`, and turns a panic into its message.
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(message_of)
}

/// Runs `code` whose failure nobody can be told of, and logs a panic as that of `who`.
pub(crate) fn shield<T>(who: &str, code: impl FnOnce() -> T) -> Option<T> {
    catch(code).inspect_err(|message| warn(format_args!("{who} panicked: {message:?}"))).ok()
}

/// Logs at warn. The logger is user code too.
pub(crate) fn warn(line: std::fmt::Arguments<'_>) {
    let _ = catch(|| log::warn!(target: "taskloom", "{line}"));
}

fn message_of(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    let message = text.unwrap_or("(no message)").to_owned();
    // The payload's own `Drop` may panic, and so may that panic's payload, without end.
    if let Err(next) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(next);
    }
    message
}

/// A user's value whose `Drop` may panic, on whichever thread lets go of it last.
pub(crate) struct Shielded<T: ?Sized>(Option<Box<T>>);

impl<T: ?Sized> Shielded<T> {
    pub fn new(value: Box<T>) -> Self {
        Self(Some(value))
    }
}

impl<T: ?Sized> std::ops::Deref for Shielded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().expect("the value is taken only by `drop`")
    }
}

impl<T: ?Sized> std::ops::DerefMut for Shielded<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_deref_mut().expect("the value is taken only by `drop`")
    }
}

impl<T: ?Sized> Drop for Shielded<T> {
    fn drop(&mut self) {
        shield("a destructor", || drop(self.0.take()));
    }
}
