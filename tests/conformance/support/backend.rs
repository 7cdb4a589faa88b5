//! The backends, and the macros that make a test of a function for each of them.

use super::builder;
use std::any::Any;
use std::env;
use taskloom::{Builder, Queue};

/// Makes each `fn name(backend: &Backend)` inside it a test for every backend.
macro_rules! on_every_backend {
    ($($tests:tt)*) => { crate::support::for_backends!([memory] $($tests)*); };
}

/// Like [`on_every_backend`], for tests that open the store more than once, which memory cannot.
macro_rules! on_shared_backends {
    ($($tests:tt)*) => { crate::support::for_backends!([] $($tests)*); };
}

/// The one list of the shared backends. Each name is a constructor of [`Backend`].
macro_rules! for_backends {
    ($unshared:tt $($(#[$meta:meta])* fn $test:ident($backend:ident: &Backend) $body:block)*) => {$(
        $(#[$meta])*
        fn $test($backend: &crate::support::Backend) $body

        $(#[$meta])*
        mod $test {
            crate::support::for_backends!(@tests $test $unshared);
            crate::support::for_backends!(@tests $test [sqlite]);
            #[cfg(feature = "redis")]
            crate::support::for_backends!(@tests $test [redis]);
            #[cfg(feature = "postgres")]
            crate::support::for_backends!(@tests $test [postgres]);
        }
    )*};
    (@tests $test:ident [$($backend:ident)*]) => {$(
        #[test]
        fn $backend() {
            super::$test(&crate::support::Backend::$backend())
        }
    )*};
}
pub(crate) use {for_backends, on_every_backend, on_shared_backends};

/// Tells a child process where its parent's store is.
pub(super) const LOCATION: &str = "TASKLOOM_TEST_LOCATION";

/// An empty store, which goes when this is dropped.
pub struct Backend {
    location: Option<String>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Backend {
    pub fn memory() -> Self {
        Self { location: None, _owner: Box::new(()) }
    }

    pub fn sqlite() -> Self {
        Self::shared(|| {
            let dir = tempfile::tempdir().unwrap();
            (dir.path().join("tasks.db").to_str().unwrap().to_owned(), dir)
        })
    }

    #[cfg(feature = "redis")]
    pub fn redis() -> Self {
        Self::shared(|| {
            let server = super::redis::Server::start("appendfsync always");
            (server.url(), server)
        })
    }

    #[cfg(feature = "postgres")]
    pub fn postgres() -> Self {
        Self::shared(|| (super::postgres::empty_store(), ()))
    }

    /// `create` gives a location and whatever owns it. A child process joins its parent's store instead.
    fn shared<T: Any + Send + Sync>(create: impl FnOnce() -> (String, T)) -> Self {
        if let Ok(location) = env::var(LOCATION) {
            return Self { location: Some(location), _owner: Box::new(()) };
        }
        let (location, owner) = create();
        Self { location: Some(location), _owner: Box::new(owner) }
    }

    /// The path or URL of a shared store.
    pub fn location(&self) -> &str {
        self.location.as_deref().expect("the memory store has no location")
    }

    /// Opens a node. In memory, each is a store of its own.
    #[track_caller]
    pub fn open(&self, builder: Builder) -> Queue {
        match &self.location {
            Some(location) => builder.open(location),
            None => builder.in_memory(),
        }
        .unwrap()
    }

    /// Opens a node with this many workers and nothing else set.
    #[track_caller]
    pub fn queue(&self, workers: usize) -> Queue {
        self.open(builder(workers))
    }
}
