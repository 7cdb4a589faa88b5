//! Watching a queue: the JSON form of records, the bridge, logging and metrics.

mod wire;
