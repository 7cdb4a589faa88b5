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
pub(crate) struct Guarded<T>(Option<T>);

/// A guarded trait object.
pub(crate) type Shielded<T> = Guarded<Box<T>>;

impl<T> Guarded<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the value is taken only by `drop`")
    }
}

impl<T> std::ops::DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("the value is taken only by `drop`")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if std::mem::needs_drop::<T>() {
            shield("a destructor", || drop(self.0.take()));
        }
    }
}
